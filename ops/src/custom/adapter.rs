//! Makes an operator of a user's code, and trusts none of its answers.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use mxrs_base::{Error, Result, bail, ensure};
use mxrs_storage::{Shape, Spec, View};

use super::interface::{Backward, CUSTOM, CustomOp, Forward};
use crate::attributes::Attributes;
use crate::call::Call;
use crate::operator::{Op, Operator, Ports, Properties, Rule, Slot, Slots, Specs, Variant};

/// Runs a user's code. However it fails, the error names their operator.
pub(super) fn guarded<T>(name: &str, inputs: &[&Spec], code: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        bail!("it panicked: {}", text.unwrap_or("with no message"))
    });
    outcome.map_err(|error| Error::Invalid(error.to_string()).in_operator(name, inputs))
}

#[derive(Clone)]
pub(super) struct Adapter {
    op_type: &'static str,
    /// Whether it is spelt as MXNet's `Custom`.
    as_custom: bool,
    attributes: Vec<(&'static str, String)>,
    inputs: Vec<&'static str>,
    outputs: Vec<&'static str>,
    training: bool,
    op: Arc<dyn CustomOp>,
}

impl Adapter {
    pub(super) fn new(
        op_type: &'static str,
        as_custom: bool,
        attributes: Vec<(&'static str, String)>,
        op: Arc<dyn CustomOp>,
    ) -> Result<Self> {
        let (inputs, outputs) = (op.input_names().to_vec(), op.output_names().to_vec());
        ensure!(!outputs.is_empty(), "it must name at least one output");
        for names in [&inputs, &outputs] {
            ensure!((0..names.len()).all(|at| !names[..at].contains(&names[at])), "its names {names:?} must differ");
        }
        Ok(Self { op_type, as_custom, attributes, inputs, outputs, training: true, op })
    }

    /// Runs a kernel on outputs of zeros, so that what it leaves alone does not come from recycled memory.
    fn kernel(&self, call: Call<'_, '_>, kernel: impl FnOnce(Call<'_, '_>) -> Result<()>) -> Result<()> {
        call.outputs.iter_mut().for_each(|output| output.bytes().fill(0));
        let inputs: Vec<_> = call.inputs[..self.inputs.len()].iter().map(View::spec).collect();
        guarded(self.op_type, &inputs, || kernel(call))
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.name(), self.attributes())
    }
}

impl Attributes for Adapter {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        let op_type = self.as_custom.then(|| ("op_type", self.op_type.into()));
        op_type.into_iter().chain(self.attributes.iter().cloned()).collect()
    }
}

impl Operator for Adapter {
    fn name(&self) -> &'static str {
        if self.as_custom { CUSTOM } else { self.op_type }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&self.inputs).with_outputs(&self.outputs)
    }

    fn properties(&self) -> Properties {
        Properties { is_opaque: true, ..Properties::NONE }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        guarded(self.op_type, &[], || {
            let (shapes, weights) = (self.op.weight_shapes(data)?, self.inputs.len().saturating_sub(1));
            ensure!(shapes.len() <= weights, "weight_shapes gives {} shapes for {weights} weights", shapes.len());
            Ok(shapes)
        })
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let shapes = inputs.first().map_or(Ok(Vec::new()), |data| self.weight_shapes(data.shape()))?;
        guarded(self.op_type, inputs, || {
            for ((weight, name), shape) in inputs.iter().zip(&self.inputs).skip(1).zip(shapes) {
                ensure!(*weight.shape() == shape, "its {name} must have shape {shape}, not {}", weight.shape());
            }
            let (specs, named) = (self.op.infer(inputs)?, self.outputs.len());
            ensure!(specs.len() == named, "infer gives {} outputs, but output_names has {named}", specs.len());
            Ok(specs.into())
        })
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        self.kernel(call, |Call { inputs, outputs, .. }| {
            self.op.forward(Forward { inputs, outputs, training: self.training })
        })
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (inputs, outputs) = (0..self.inputs.len(), 0..self.outputs.len());
        let operands = inputs.map(Slot::Input).chain(outputs.clone().map(Slot::Output)).chain(outputs.map(Slot::Head));
        let gradients = g.apply_many(BackwardPass(self.clone()), &operands.collect::<Vec<_>>())?;
        Ok(gradients.into_iter().map(Some).collect())
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Inference => Some(Self { training: false, ..self.clone() }.into()),
            _ => None,
        }
    }
}

/// From the inputs, the outputs and their gradients to the inputs' gradients.
#[derive(Debug)]
struct BackwardPass(Adapter);

impl Attributes for BackwardPass {}

impl Operator for BackwardPass {
    fn name(&self) -> &'static str {
        "_mxrs_custom_backward"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"])
            .with_input_count(self.0.inputs.len() + 2 * self.0.outputs.len())
            .with_outputs(&self.0.inputs)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(inputs[..self.0.inputs.len()].iter().copied().cloned().collect())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        self.0.kernel(call, |Call { inputs, outputs: input_gradients, .. }| {
            let (inputs, rest) = inputs.split_at(self.0.inputs.len());
            let (outputs, output_gradients) = rest.split_at(self.0.outputs.len());
            let training = self.0.training;
            self.0.op.backward(Backward { inputs, outputs, output_gradients, input_gradients, training })
        })
    }
}
