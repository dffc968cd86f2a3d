//! An operator with its attributes, of any kind.

use std::sync::Arc;

use mxrs_autograd::{NDArray, front_end, is_recording, is_training};
use mxrs_base::{Error, Result, bail, ensure};
use mxrs_graph::control::{Flow, Wiring};
use mxrs_ops::operator::Variant;
use mxrs_ops::{Array, Op};
use mxrs_storage::Context;

use super::custom::Custom;
use super::eager::{Call, Eager};
use super::signatures::Signature;
use super::{glue, optimizers};
use crate::attributes::Attributes;

#[derive(Clone)]
pub enum Operation {
    Native(Op),
    Eager(Arc<Eager>),
    /// The front end's own.
    Custom(Arc<Custom>),
    /// A loop or a branch, whose node has the subgraphs.
    Control(Arc<Wiring>),
}

type Family = fn(&str, &Attributes) -> Result<Option<Eager>>;

const EAGER_FAMILIES: [Family; 2] = [optimizers::find, glue::find];

impl Operation {
    pub fn of(signature: &Signature, attributes: &Attributes) -> Result<Self> {
        Self::read(signature, attributes, false)
    }

    /// For a node, which may leave lengths open.
    pub fn of_node(signature: &Signature, attributes: &Attributes) -> Result<Self> {
        Self::read(signature, attributes, ["_zeros", "_ones", "_full"].contains(&signature.name))
    }

    fn read(signature: &Signature, attributes: &Attributes, may_be_open: bool) -> Result<Self> {
        let name = signature.name;
        if name == "Custom" {
            return Ok(Self::Custom(Custom::new(attributes)?.into()));
        }
        if Flow::subgraph_count(name).is_some() {
            return Ok(Self::Control(Wiring::parse(name, &|key| attributes.text(key))?.into()));
        }
        for find in EAGER_FAMILIES {
            if let Some(eager) = find(name, attributes).map_err(|error| error.in_operator(name, &[]))? {
                let unknown = attributes.own().find(|(key, _)| !signature.attributes.contains(key));
                return unknown
                    .map_or(Ok(Self::Eager(eager.into())), |(key, _)| bail!("{name} has no attribute {key:?}"));
            }
        }
        // An operator that makes an array gets the lengths that it leaves open when its graph is compiled.
        let is_open = |key: &str, text: &str| may_be_open && key == "shape" && text.contains('-');
        let own = || {
            attributes
                .own()
                .filter(|(key, _)| *key != "ctx")
                .map(|(key, text)| (key, if is_open(key, text) { "(0,)" } else { text }))
        };
        // MXNet does not look at what is given to an operator that has no attributes.
        let parse = if signature.attributes.is_empty() { Op::parse_node(name, own()) } else { Op::parse(name, own()) };
        match parse {
            Err(Error::UnknownOperators(_)) => bail!("mxrs does not have MXNet's operator {name}"),
            op => op.map(|op| Self::Native(op.variant(Variant::Tolerant).unwrap_or(op))),
        }
    }

    pub fn as_native(&self) -> Option<&Op> {
        if let Self::Native(op) = self { Some(op) } else { None }
    }

    pub fn input_count(&self) -> usize {
        match self {
            Self::Native(op) => op.ports().input_count,
            Self::Eager(eager) => eager.inputs,
            Self::Custom(custom) => custom.inputs.len(),
            Self::Control(wiring) => wiring.input_count,
        }
    }

    /// How many of the last inputs are auxiliary states.
    pub fn state_count(&self) -> usize {
        match self {
            Self::Native(op) => op.ports().state_count,
            Self::Eager(_) | Self::Control(_) => 0,
            Self::Custom(custom) => custom.state_count,
        }
    }

    /// How many of the last inputs are moving statistics.
    pub fn statistics_count(&self) -> usize {
        self.as_native().map_or(0, |op| op.ports().state_count.min(op.ports().updated_count))
    }

    pub fn output_count(&self) -> usize {
        match self {
            Self::Native(op) => op.ports().output_count,
            Self::Eager(eager) => eager.outputs,
            Self::Custom(custom) => custom.outputs.len(),
            Self::Control(wiring) => wiring.output_count,
        }
    }

    /// The keywords by which a symbol's inputs can be given.
    pub fn input_names(&self, signature: &Signature) -> Vec<String> {
        let count = self.input_count();
        let names = match self {
            Self::Custom(custom) => return custom.inputs.clone(),
            Self::Native(op) => op.ports().inputs.get(..count).filter(|names| match signature.is_variadic() {
                true => names.iter().any(|name| ["weight", "crop_like"].contains(name)),
                false => names[..count - self.state_count()].iter().all(|name| signature.inputs.contains(name)),
            }),
            Self::Eager(_) | Self::Control(_) => None,
        };
        match names.or(signature.inputs.get(..count).filter(|_| !signature.is_variadic())) {
            Some(names) => names.iter().map(|name| name.to_string()).collect(),
            None => (0..count).map(|index| format!("arg{index}")).collect(),
        }
    }

    pub fn output_name(&self, index: usize) -> String {
        match self {
            Self::Native(op) => op.ports().output_name(index),
            Self::Eager(_) | Self::Control(_) if self.output_count() == 1 => "output".into(),
            Self::Eager(_) | Self::Control(_) => format!("output{index}"),
            Self::Custom(custom) => custom.outputs[index].clone(),
        }
    }

    /// Runs it, and records it if this thread is recording. A result may be a view of an input, or one of `targets`.
    pub fn run(&self, name: &str, context: Context, inputs: &[NDArray], targets: &[Array]) -> Result<Vec<NDArray>> {
        let (needed, given) = (self.input_count(), inputs.len());
        match self {
            Self::Native(op) => front_end::apply(op, context, &Vec::from_iter(inputs)),
            _ if needed != given => bail!("{name} takes {needed} inputs, not {given}"),
            Self::Eager(eager) => {
                let results =
                    (eager.run)(&Call { context, inputs, targets }).map_err(|error| error.in_operator(name, &[]))?;
                ensure!(results.len() == eager.outputs, "{name} gave {} outputs for {}", results.len(), eager.outputs);
                Ok(results)
            }
            Self::Custom(custom) => custom.run(context, inputs),
            Self::Control(_) => bail!("{name} is only for symbols"),
        }
    }
}

/// On a CPU, MXNet's training mode moves no statistics unless it is recorded. GluonCV counts on that when it feeds
/// zeros to a pretrained detector for its anchors. So copies then take these `places` among the inputs.
pub fn spare_statistics(context: Context, inputs: &mut [NDArray], places: impl Iterator<Item = usize>) -> Result<()> {
    if is_training() && !is_recording() && !context.is_gpu() {
        for place in places {
            inputs[place] = inputs[place].copy()?;
        }
    }
    Ok(())
}
