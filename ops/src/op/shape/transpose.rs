//! Operators that put all the elements in another order.

use mxrs_base::geometry::Selection;

use super::select::{Select, Selected, as_it_is};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["depth_to_space"], DepthToSpace::parse);
    registry.add(&["reverse", "flip"], Reverse::parse);
    registry.add(&["space_to_depth"], SpaceToDepth::parse);
    registry.add(&["SwapAxis", "swapaxes"], SwapAxis::parse);
    registry.add(&["transpose"], Transpose::parse);
}

attributes! {
    /// `transpose`: permutes the axes.
    Transpose {
        optional {
            /// For each axis of the output, the input's axis. The default reverses them.
            axes: Vec<isize> = Vec::new(),
        }
    }
}

impl Transpose {
    fn select(&self, shape: &Shape) -> Selected {
        let mut axes: Vec<_> = self.axes.iter().map(|&axis| axis_of(axis, shape)).collect::<Result<_>>()?;
        if axes.is_empty() {
            axes.extend((0..shape.len()).rev());
        }
        let complete = axes.len() == shape.len() && (0..shape.len()).all(|axis| axes.contains(&axis));
        ensure!(complete, "its axes {:?} must name each of the {} axes once", self.axes, shape.len());
        as_it_is(Selection::whole(shape).permuted(&axes))
    }
}

impl Operator for Transpose {
    fn name(&self) -> &'static str {
        "transpose"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}

attributes! {
    /// `SwapAxis`: exchanges two axes.
    SwapAxis {
        optional {
            /// One of them. The default is 0.
            dim1: isize = 0,
            /// The other. The default is 0.
            dim2: isize = 0,
        }
    }
}

impl SwapAxis {
    fn select(&self, shape: &Shape) -> Selected {
        let mut selection = Selection::whole(shape);
        selection.axes.swap(axis_of(self.dim1, shape)?, axis_of(self.dim2, shape)?);
        as_it_is(selection)
    }
}

impl Operator for SwapAxis {
    fn name(&self) -> &'static str {
        "SwapAxis"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}

attributes! {
    /// `reverse`: the elements in the opposite order along some axes.
    Reverse { required { axis: Vec<isize> } }
}

impl Reverse {
    fn select(&self, shape: &Shape) -> Selected {
        let (mut selection, named) = (Selection::whole(shape), named_axes(&self.axis, shape)?);
        (0..shape.len()).filter(|&axis| named[axis]).for_each(|axis| selection.reverse(axis));
        as_it_is(selection)
    }
}

impl Operator for Reverse {
    fn name(&self) -> &'static str {
        "reverse"
    }

    fn properties(&self) -> Properties {
        Properties {
            items: Items::ApartUnlessAlong(if self.axis.contains(&0) {
                0
            } else {
                self.axis.iter().copied().min().unwrap_or(0)
            }),
            ..Properties::MOVES
        }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}

attributes! {
    /// `depth_to_space`: moves channels of NCHW images into square blocks of pixels.
    DepthToSpace { required { block_size: usize } }
}

attributes! {
    /// `space_to_depth`: the inverse of [`DepthToSpace`].
    SpaceToDepth { required { block_size: usize } }
}

fn images_for_blocks(shape: &Shape, block: usize) -> Result<[usize; 4]> {
    ensure!((1..=1 << 15).contains(&block), "its block_size {block} must be from 1 to {}", 1 << 15);
    items_not_empty(shape, 0..1)?;
    shape[..].try_into().or_else(|_| bail!("it takes images with 4 axes, not {}", shape.len()))
}

impl DepthToSpace {
    fn select(&self, shape: &Shape) -> Selected {
        let (block, [batch, channels, height, width]) = (self.block_size, images_for_blocks(shape, self.block_size)?);
        ensure!(channels % (block * block) == 0, "{channels} channels do not fill blocks of {block} by {block}");
        let channels = channels / (block * block);
        let selection = Selection::whole(&[batch, block, block, channels, height, width]).permuted(&[0, 3, 4, 1, 5, 2]);
        Ok((selection, [batch, channels, height * block, width * block].into()))
    }
}

impl SpaceToDepth {
    fn select(&self, shape: &Shape) -> Selected {
        let (block, [batch, channels, height, width]) = (self.block_size, images_for_blocks(shape, self.block_size)?);
        ensure!(height % block == 0 && width % block == 0, "blocks of {block} do not fill {height} by {width} pixels");
        let (height, width) = (height / block, width / block);
        let selection = Selection::whole(&[batch, channels, height, block, width, block]).permuted(&[0, 3, 5, 1, 2, 4]);
        Ok((selection, [batch, channels * block * block, height, width].into()))
    }
}

impl Operator for DepthToSpace {
    fn name(&self) -> &'static str {
        "depth_to_space"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}

impl Operator for SpaceToDepth {
    fn name(&self) -> &'static str {
        "space_to_depth"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}
