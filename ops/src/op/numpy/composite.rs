//! The one operator type of this family: a name, attributes as text, and steps.

use std::fmt;

use smallvec::SmallVec;

use super::function::NumpyFunction;
use crate::attributes::{Reader, Unread};
use crate::op::prelude::*;

/// What an operator's inputs are, and what a plan may assume of it.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// So many inputs.
    Takes(usize),
    /// As many inputs as `num_args` says.
    Variadic,
    /// One input, each element by itself.
    Elementwise,
    /// One input, in another shape.
    Reshape,
    /// A random stream, and an input for each of these attributes that is `None`.
    Draws(&'static [&'static str]),
    /// As many inputs as this makes of the attributes, and a random stream if `is_random`.
    Counted { count: fn(&mut Reader<'_, '_>) -> Result<usize>, is_random: bool },
}

type Outputs = SmallVec<[Slot; 3]>;
type Record = dyn Fn(&mut Rule<'_>) -> Result<Outputs> + Send + Sync;

pub(super) struct Steps {
    record: Box<Record>,
    outputs: usize,
    function: Option<NumpyFunction>,
}

pub(super) fn steps(record: impl Fn(&mut Rule<'_>) -> Result<Slot> + Send + Sync + 'static) -> Result<Steps> {
    steps_of(None, record)
}

/// [`steps`] with two outputs.
pub(super) fn steps_to_pair(
    record: impl Fn(&mut Rule<'_>) -> Result<[Slot; 2]> + Send + Sync + 'static,
) -> Result<Steps> {
    Ok(Steps { record: Box::new(move |g| record(g).map(|pair| pair[..].into())), outputs: 2, function: None })
}

/// [`steps`] that say what they compute.
pub(super) fn steps_of(
    function: impl Into<Option<NumpyFunction>>,
    record: impl Fn(&mut Rule<'_>) -> Result<Slot> + Send + Sync + 'static,
) -> Result<Steps> {
    Ok(Steps { record: Box::new(move |g| Ok(smallvec![record(g)?])), outputs: 1, function: function.into() })
}

/// Those that keep a batch's [items](Items) apart, and are not element-wise.
const KEEP_ITEMS_APART: &str = "_npi_add _npi_subtract _npi_multiply _npi_true_divide _npi_maximum _npi_minimum _npi_power \
    _npi_concatenate _npi_stack _npi_transpose _npi_sum _npi_mean _npi_max _npi_min _npi_argmax Concat";
/// Those that do so for their first input.
const KEEP_ITEMS_OF_DATA_APART: &str = "_npi_dot _image_to_tensor _image_normalize";

/// One of MXNet 2.0's `np` and `npx` operators. They are made [by name](Op::parse).
pub struct Composite {
    name: &'static str,
    attributes: Vec<(&'static str, String)>,
    form: Form,
    inputs: usize,
    items: Items,
    steps: Steps,
}

impl Composite {
    /// What it computes, if that is more than its steps tell.
    pub fn function(&self) -> Option<&NumpyFunction> {
        self.steps.function.as_ref()
    }

    pub(super) fn parse(
        name: &'static str,
        form: Form,
        unread: &mut Unread<'_>,
        read: &dyn Fn(&mut Reader<'_, '_>) -> Result<Steps>,
    ) -> Result<Op> {
        let mut reader = Reader::new(unread);
        let inputs = match form {
            Form::Takes(count) => count,
            Form::Variadic => reader.require("num_args").and_then(|count| some_inputs(count).map(|()| count))?,
            Form::Elementwise | Form::Reshape => 1,
            Form::Draws(keys) => {
                keys.iter().map(|key| Ok(usize::from(reader.get::<f64>(key)?.is_none()))).sum::<Result<_>>()?
            }
            Form::Counted { count, .. } => count(&mut reader)?,
        };
        let steps = read(&mut reader)?;
        let is_among = |names: &str| names.split(' ').any(|listed| listed == name);
        let items = match (is_among(KEEP_ITEMS_APART), is_among(KEEP_ITEMS_OF_DATA_APART)) {
            (true, _) => Items::Apart,
            (_, true) => Items::ApartInData,
            _ => Items::MayMix,
        };
        Ok(Self { name, attributes: reader.into_texts(), form, inputs, items, steps }.into())
    }
}

impl Registry {
    /// Adds an operator whose steps `read` makes from its attributes.
    pub(super) fn compose(
        &mut self,
        names: &[&'static str],
        form: Form,
        read: impl Fn(&mut Reader<'_, '_>) -> Result<Steps> + Send + Sync + 'static,
    ) {
        self.add_by_name(names, move |name, unread| Composite::parse(name, form, unread, &read));
    }
}

impl Recipe for Composite {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        Ok(self.outputs(g)?[0])
    }

    fn outputs(&self, g: &mut Rule<'_>) -> Result<Outputs> {
        (self.steps.record)(g)
    }
}

impl fmt::Debug for Composite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.name, self.attributes)
    }
}

impl Attributes for Composite {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        self.attributes.clone()
    }
}

impl Operator for Composite {
    fn name(&self) -> &'static str {
        self.name
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(match self.inputs {
            0 => &[],
            2 => &["lhs", "rhs"],
            _ => &["data"],
        })
        .with_input_count(self.inputs)
        .with_outputs(if self.steps.outputs == 1 { &["output"] } else { &["output0", "output1"] })
    }

    /// Each step widens for itself.
    fn properties(&self) -> Properties {
        Properties {
            is_elementwise: matches!(self.form, Form::Elementwise),
            is_reshape: matches!(self.form, Form::Reshape),
            is_random: matches!(self.form, Form::Draws(_) | Form::Counted { is_random: true, .. }),
            takes_half: true,
            items: self.items,
            ..Properties::NONE
        }
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}
