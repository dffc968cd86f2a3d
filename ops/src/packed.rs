//! Imperative inference on weights that are packed once, and kept in that form until they change.

use std::sync::Arc;

use mxrs_base::Result;
use mxrs_base::geometry::Geometry;
use mxrs_cpu::conv::Filter;
use mxrs_engine::{Access, Profile};
use mxrs_storage::{Context, DType, View};
use smallvec::SmallVec;

use crate::array::Array;
use crate::call::Call;
use crate::kernel::{Conv, Pack, PackRecurrence};
use crate::launch::Launch;
use crate::operator::{Kernel, Op};

/// Where both kinds of layer have their weights.
const WEIGHTS: usize = 1;

#[derive(Clone, PartialEq)]
enum Packing {
    Filters(Pack),
    Recurrence(PackRecurrence),
}

/// How a kernel's weights are packed, and the kernel that takes them so.
///
/// A dense layer has none. Its kernels on plain weights take little longer, and no more memory.
fn halves(kernel: Kernel) -> Option<(Packing, Op)> {
    match kernel {
        Kernel::Rnn(run) => Some((Packing::Recurrence(run.packing()), run.into())),
        Kernel::Conv(conv) => {
            let geometry @ Geometry { height, channels, filters, depth, .. } = conv.geometry;
            let is_dense = geometry == Geometry::dense(height.input, channels, filters);
            if is_dense || !conv.is_forward() || conv.packed.is_some() || depth.is_some() {
                return None;
            }
            // A plan's method would be hardly quicker here, and would round otherwise than a recorded call.
            let method = mxrs_cpu::for_f32().ok()?.convolution_method(&geometry, conv.precision, false);
            let filter = Filter::of(&geometry);
            let pack = Pack { filter, method: method.packing(), has_bias: false, folding: None, backward: None };
            Some((Packing::Filters(pack), Conv { packed: Some(method), ..conv }.into()))
        }
        _ => None,
    }
}

impl Op {
    /// As [`invoke_all`](Self::invoke_all), where the weights are likely to serve again before they change.
    #[doc(hidden)]
    pub fn invoke_on_lasting_weights(&self, context: Context, inputs: &[&Array]) -> Result<Vec<Array>> {
        self.invoke_by(context, inputs, |op, outputs| match op.halves_for(inputs, outputs) {
            Some(halves) => op.push_packed(halves, inputs, outputs),
            None => op.push(context, inputs, outputs, Access::Amend),
        })
    }

    fn halves_for(&self, inputs: &[&Array], outputs: &[Array]) -> Option<(Packing, Op)> {
        let (weights, properties) = (inputs.get(WEIGHTS)?, self.properties());
        let may_be_layer = !(properties.is_elementwise || properties.is_random);
        let is_tuned = weights.dtype() == DType::F32 && !weights.context().is_gpu();
        if !(may_be_layer && is_tuned && outputs.first()?.spec().size() > 0) {
            return None;
        }
        halves(self.lower(&SmallVec::<[_; 4]>::from_iter(inputs.iter().map(|array| array.spec())))?)
    }

    /// Errors and profiles still name this operator.
    fn push_packed(&self, (packing, run): (Packing, Op), inputs: &[&Array], outputs: &[Array]) -> Result<()> {
        let (weights, packing) = (&inputs[WEIGHTS..=WEIGHTS], Arc::new(packing));
        let pack = || match Packing::clone(&packing) {
            Packing::Filters(pack) => Op::from(pack).invoke(weights),
            Packing::Recurrence(pack) => Op::from(pack).invoke(weights),
        };
        let packed = Array::derived(weights, &packing, pack).map_err(|error| error.in_operator(self.name(), &[]))?;
        let (name, context, mut launch) = (self.name(), weights[0].context(), Launch::new(self.name()));
        for (index, input) in inputs.iter().enumerate() {
            if index == WEIGHTS { launch.read_resident(&packed[0]) } else { launch.read(input) }
        }
        outputs.iter().for_each(|array| launch.write(array, Access::Write));
        launch.push(move |inputs, outputs| {
            let describe = || run.span(None, &Vec::from_iter(inputs.iter().map(View::spec)));
            let call = Call { context, inputs, outputs, random: Default::default() };
            Profile::span(name, describe, || run.run_any_dtype(call))
        })
    }
}
