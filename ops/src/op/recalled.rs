//! A hidden output as a gradient rule reads it. Read directly it is a constant, which would make a second-order
//! gradient wrong.

use super::prelude::*;

/// Gives its first input, and has the gradient of these operators on its second.
#[derive(Debug)]
struct Recalled(Vec<Op>);

impl Rule<'_> {
    /// `kept`, which but for a constant is what `ops` give one after another from `source`.
    pub(super) fn recalled(&mut self, kept: Slot, source: Slot, ops: Vec<Op>) -> Result<Slot> {
        self.apply(Recalled(ops), &[kept, source])
    }
}

impl Attributes for Recalled {}

impl Operator for Recalled {
    fn name(&self) -> &'static str {
        "_mxrs_recalled"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["kept", "source"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::View)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let again = g.chain(Input(1), &self.0)?;
        g.back_from(vec![(again, Head(0))], &[])
    }
}
