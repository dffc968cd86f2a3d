use mxrs_base::geometry::Geometry;

use crate::kernel::Conv;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["FullyConnected"], FullyConnected::parse);
}

attributes! {
    /// `FullyConnected`: `data * weight^T + bias`.
    FullyConnected {
        required { num_hidden: usize }
        optional {
            /// Leaves out the bias.
            no_bias: bool = false,
            /// Takes all of each item of the batch as one row. Otherwise a row is the last axis. The default is true.
            flatten: bool = true,
        }
        inner {
            /// Whether the bias may be a column, as a row-sparse one must be.
            takes_column: bool,
        }
    }
}

impl Recipe for FullyConnected {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let bias = g.flattened(Input(2))?;
        g.apply(self.clone(), &[Input(0), Input(1), bias])
    }
}

impl FullyConnected {
    fn has_column(&self, inputs: &[&Spec]) -> bool {
        self.takes_column && inputs.get(2).is_some_and(|bias| bias.shape() == [self.num_hidden, 1])
    }

    fn conv(&self, data: &Shape) -> Result<Conv> {
        axis_of(0, data)?;
        let (rows, row) = data.split_at(if self.flatten { 1 } else { data.len() - 1 });
        items_not_empty(data, 0..rows.len())?;
        let geometry = Geometry::dense(rows.iter().product(), row.iter().product(), self.num_hidden);
        Ok(Conv::forward(geometry, !self.no_bias, rows.iter().copied().chain([self.num_hidden]).collect()))
    }
}

impl Operator for FullyConnected {
    fn name(&self) -> &'static str {
        "FullyConnected"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.no_bias { &["data", "weight"] } else { &["data", "weight", "bias"] })
    }

    fn properties(&self) -> Properties {
        Properties::LAYER
    }

    fn check(&self) -> Result<()> {
        ensure!(self.num_hidden > 0, "its num_hidden must not be zero");
        Ok(())
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[self.num_hidden, self.conv(data)?.geometry.channels].into(), [self.num_hidden].into()])
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        (variant == Variant::Tolerant).then(|| Self { takes_column: true, ..*self }.into())
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(if self.has_column(inputs) { Definition::Recipe(self) } else { self.conv(inputs[0].shape())?.into() })
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        if self.has_column(inputs) {
            return Definition::Recipe(self).infer(inputs);
        }
        check_weights(self, inputs)?;
        output(self.conv(inputs[0].shape())?.shape, same_float(inputs)?)
    }
}
