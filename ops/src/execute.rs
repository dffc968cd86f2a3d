//! Runs an operator's kernel on the host, in f32 where it takes no float of 16 bits.

use mxrs_base::Result;
use mxrs_base::number::{typed, typed_mut};
use mxrs_cpu::elementwise::map;
use mxrs_engine::Profile;
use mxrs_storage::{Buffer, DType, Spec, View, ViewMut, bf16, f16};
use smallvec::SmallVec;

use crate::call::Call;
use crate::operator::Op;

impl Op {
    /// Runs the kernel, on inputs and outputs that agree with [`outputs`](Self::outputs).
    pub fn execute(&self, node: Option<&str>, call: Call<'_, '_>) -> Result<()> {
        let inputs = call.inputs;
        let describe = || self.span(node, &inputs.iter().map(View::spec).collect::<Vec<_>>());
        Profile::span(self.name(), describe, || self.run_any_dtype(call))
    }

    /// Its name and its operations in a profile.
    pub(crate) fn span(&self, node: Option<&str>, inputs: &[&Spec]) -> (String, f64) {
        let shape = || inputs.first().map(|spec| spec.shape().to_string()).unwrap_or_default();
        (node.map_or_else(shape, str::to_owned), self.flops(inputs))
    }

    /// [`execute`](Self::execute), as a part of what a profile already shows.
    pub fn run_any_dtype(&self, call: Call<'_, '_>) -> Result<()> {
        if call.outputs.iter().all(|output| output.spec().size() == 0) {
            return Ok(());
        }
        let mut specs = call.inputs.iter().map(View::spec).chain(call.outputs.iter().map(ViewMut::spec));
        if specs.any(|spec| spec.dtype().is_half()) && !self.properties().takes_half {
            self.run_widened(call)
        } else {
            self.0.run(call)
        }
    }

    fn run_widened(&self, call: Call<'_, '_>) -> Result<()> {
        let widen = |view: View<'_>, copy: bool| -> Result<Option<(Spec, Buffer)>> {
            if !view.dtype().is_half() {
                return Ok(None);
            }
            let spec = Spec::new(view.shape(), DType::F32)?;
            let mut buffer = Buffer::new(call.context, spec.bytes())?;
            match view.dtype() {
                _ if !copy => {}
                DType::BF16 => map(typed(view.bytes()), typed_mut(&mut buffer), bf16::to_f32),
                _ => map(typed(view.bytes()), typed_mut(&mut buffer), f16::to_f32),
            }
            Ok(Some((spec, buffer)))
        };
        let first_updated = call.outputs.len() - self.ports().updated_count;
        let wide_inputs: Vec<_> = call.inputs.iter().map(|&view| widen(view, true)).collect::<Result<_>>()?;
        let wide_outputs =
            call.outputs.iter().enumerate().map(|(index, view)| widen(view.view(), index >= first_updated));
        let mut wide_outputs: Vec<_> = wide_outputs.collect::<Result<_>>()?;

        let mut inputs = SmallVec::<[_; 4]>::new();
        for (wide, &view) in wide_inputs.iter().zip(call.inputs) {
            inputs.push(wide.as_ref().map_or(Ok(view), |(spec, buffer)| View::new(spec, buffer))?);
        }
        let mut outputs = Vec::new();
        for (wide, view) in wide_outputs.iter_mut().zip(call.outputs.iter_mut()) {
            outputs.push(match wide {
                Some((spec, buffer)) => ViewMut::new(spec, buffer)?,
                None => ViewMut::new(view.spec(), view.bytes())?,
            });
        }
        self.0.run(Call { context: call.context, inputs: &inputs, outputs: &mut outputs, random: call.random })?;

        for (wide, view) in wide_outputs.iter().zip(call.outputs) {
            match (wide, view.spec().dtype()) {
                (None, _) => {}
                (Some((_, buffer)), DType::BF16) => map(typed(buffer), typed_mut(view.bytes()), bf16::from_f32),
                (Some((_, buffer)), _) => map(typed(buffer), typed_mut(view.bytes()), f16::from_f32),
            }
        }
        Ok(())
    }
}
