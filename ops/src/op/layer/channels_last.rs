//! Convolutions and their transposes whose `layout` puts the channels last, in the data and in the weight.

use crate::attributes::Unread;
use crate::op::prelude::*;

const LAYOUTS: [&str; 3] = ["NWC", "NHWC", "NDHWC"];

/// It is a type of its own, so that nothing takes it for the layer that has its channels first.
#[derive(Debug)]
struct WithChannelsLast {
    layer: Op,
    layout: &'static str,
}

/// Reads a layer in any layout, by a parser that knows those with the channels first.
pub(super) fn in_any_layout<T: Into<Op>>(
    unread: &mut Unread<'_>,
    parse: fn(&mut Unread<'_>) -> Result<T>,
) -> Result<Op> {
    let is_given = |layout: &&str| unread.pairs.iter().any(|&(key, text)| key == "layout" && text.trim() == *layout);
    let Some(layout) = LAYOUTS.into_iter().find(is_given) else { return Ok(parse(unread)?.into()) };
    unread.ignore(&["layout"]);
    Ok(WithChannelsLast { layer: parse(unread)?.into(), layout }.into())
}

impl WithChannelsLast {
    /// The order of axes that brings the channels first, and the one that takes them back.
    fn orders(&self, shape: &Shape) -> Result<[Vec<usize>; 2]> {
        let last = self.layout.len() - 1;
        ensure!(shape.len() == last + 1, "its layout {} does not fit shape {shape}", self.layout);
        Ok([[0, last].into_iter().chain(1..last).collect(), [0].into_iter().chain(2..=last).chain([1]).collect()])
    }
}

impl Attributes for WithChannelsLast {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        [self.layer.attributes(), vec![("layout", self.layout.into())]].concat()
    }
}

impl Recipe for WithChannelsLast {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let mut operands: Vec<_> = (0..g.inputs().len()).map(Input).collect();
        for operand in &mut operands[..2] {
            *operand = g.permuted(*operand, &self.orders(&g.shape(*operand))?[0])?;
        }
        let y = g.apply(&self.layer, &operands)?;
        g.permuted(y, &self.orders(&g.shape(y))?[1])
    }
}

impl Operator for WithChannelsLast {
    fn name(&self) -> &'static str {
        self.layer.name()
    }

    fn ports(&self) -> Ports<'_> {
        self.layer.ports()
    }

    fn properties(&self) -> Properties {
        self.layer.properties()
    }

    fn check(&self) -> Result<()> {
        self.layer.check()
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        let [to_first, to_last] = self.orders(data)?;
        let mut shapes = self.layer.weight_shapes(&to_first.iter().map(|&axis| data[axis]).collect())?;
        shapes[0] = to_last.iter().map(|&axis| shapes[0][axis]).collect();
        Ok(shapes)
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}
