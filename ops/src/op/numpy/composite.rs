//! The one operator type of this family: a name, attributes as text, and steps.

use std::fmt;

use crate::attributes::Reader;
use crate::attributes::Unread;
use crate::op::prelude::*;
use crate::op::recipe::{self, Recipe};

/// What an operator's inputs are, and what a plan may assume of it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// So many inputs.
    Takes(usize),
    /// As many inputs as `num_args` says.
    Variadic,
    /// One input, and its weights unless `weighted` is false.
    Weighted,
    /// One input, each element by itself.
    Elementwise,
    /// One input, in another shape.
    Reshape,
    /// No input, and a random stream.
    Random,
}

pub(super) type Steps = Box<dyn Fn(&mut Rule<'_>) -> Result<Slot> + Send + Sync>;

pub(super) fn steps(steps: impl Fn(&mut Rule<'_>) -> Result<Slot> + Send + Sync + 'static) -> Result<Steps> {
    Ok(Box::new(steps))
}

pub(super) struct Composite {
    name: &'static str,
    attributes: Vec<(&'static str, String)>,
    form: Form,
    inputs: usize,
    steps: Steps,
}

impl Composite {
    pub(super) fn parse(
        name: &'static str,
        form: Form,
        unread: &mut Unread<'_>,
        read: impl FnOnce(&mut Reader<'_, '_>) -> Result<Steps>,
    ) -> Result<Op> {
        let mut reader = Reader::new(unread);
        let inputs = match form {
            Form::Takes(count) => count,
            Form::Variadic => reader.require("num_args").and_then(|count| some_inputs(count).map(|()| count))?,
            Form::Weighted => 1 + usize::from(reader.get("weighted")?.unwrap_or(true)),
            Form::Elementwise | Form::Reshape => 1,
            Form::Random => 0,
        };
        let steps = read(&mut reader)?;
        Ok(Self { name, attributes: reader.into_texts(), form, inputs, steps }.into())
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
        (self.steps)(g)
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

    fn input_names(&self) -> &[&'static str] {
        match self.inputs {
            0 => &[],
            2 => &["lhs", "rhs"],
            _ => &["data"],
        }
    }

    fn input_count(&self) -> usize {
        self.inputs
    }

    fn is_elementwise(&self) -> bool {
        self.form == Form::Elementwise
    }

    fn is_reshape(&self) -> bool {
        self.form == Form::Reshape
    }

    fn is_view(&self, inputs: &[&Spec]) -> bool {
        recipe::is_view(self, inputs)
    }

    fn is_random(&self) -> bool {
        self.form == Form::Random
    }

    /// Each step widens for itself.
    fn takes_f16(&self) -> bool {
        true
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        recipe::infer(self, inputs)
    }

    recipe::recipe_methods!();
}
