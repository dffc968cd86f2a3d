//! Operators that only change the shape.

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["expand_dims"], ExpandDims::parse);
    registry.add(&["Flatten", "flatten"], Flatten::parse);
    registry.add(&["Reshape", "reshape"], Reshape::parse);
    registry.add(&["reshape_like"], ReshapeLike::parse);
    registry.add(&["squeeze"], Squeeze::parse);
}

attributes! {
    /// `Reshape`: the same elements in another shape.
    Reshape {
        optional {
            /// Lengths, or codes: 0 keeps an axis, -1 takes what is left over, -2 keeps all the remaining axes,
            /// -3 merges two, and -4 splits one into the next two lengths.
            shape: Vec<isize> = Vec::new(),
            /// Matches the codes to the axes from the right.
            reverse: bool = false,
            /// What files had before `shape`, with 0 for the length that is left over.
            target_shape: Vec<isize> = Vec::new(),
            /// With `target_shape`, keeps the first axis as it is.
            keep_highest: bool = false,
        }
    }
}

attributes! {
    /// `Flatten`: merges every axis but the first.
    Flatten {}
}

attributes! {
    /// `expand_dims`: inserts an axis of length one, which becomes `axis` of the output.
    ExpandDims { required { axis: isize } }
}

attributes! {
    /// `squeeze`: removes axes of length one. Removing every axis gives shape `(1,)`.
    Squeeze {
        optional {
            /// The axes to remove. The default is all that have length one.
            axis: Option<Vec<isize>> = None,
        }
    }
}

attributes! {
    /// `reshape_like`: the first input with a range of its axes replaced by a range of the second's.
    ReshapeLike {
        optional {
            /// The first axis that is replaced. The default is 0.
            lhs_begin: Option<isize> = None,
            /// The axis after the last that is replaced. The default is past the end.
            lhs_end: Option<isize> = None,
            /// The first axis that is taken. The default is 0.
            rhs_begin: Option<isize> = None,
            /// The axis after the last that is taken. The default is past the end.
            rhs_end: Option<isize> = None,
        }
    }
}

/// Takes exactly this shape.
#[derive(Debug, PartialEq)]
pub struct WithShape(pub Shape);

impl Attributes for WithShape {
    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Reshape {
    /// Before MXNet 0.7 the lengths were `target_shape`, where 0 took what was left over.
    fn codes(&self) -> Vec<isize> {
        if !self.shape.is_empty() {
            return self.shape.clone();
        }
        let code = |(axis, &len)| {
            if axis == 0 && self.keep_highest {
                0
            } else if len == 0 {
                -1
            } else {
                len
            }
        };
        self.target_shape.iter().enumerate().map(code).collect()
    }

    fn resolve(&self, input: &Shape) -> Result<Shape> {
        let (mut codes, mut axes) = (self.codes(), input.to_vec());
        ensure!(!codes.is_empty(), "attribute shape is missing");
        let misfit = format!("shape {} does not fit", crate::attributes::Attribute::write(&codes));
        if self.reverse {
            codes.reverse();
            axes.reverse();
        }
        let Some(mut lengths) = apply_codes(&codes, &axes, input.size()) else { bail!("{misfit}") };
        if self.reverse {
            lengths.reverse();
        }
        Ok(lengths.into())
    }
}

fn apply_codes(codes: &[isize], axes: &[usize], size: usize) -> Option<Vec<usize>> {
    // Beside an empty axis that is kept, any length would do. It gets the one that it has for any other batch.
    let as_if_not_empty = |open: usize| {
        let filled = Shape::from_iter(axes.iter().map(|&len| len.max(1)));
        axes.contains(&0).then(|| apply_codes(codes, &filled, filled.size()))?.map(|lengths| lengths[open])
    };
    let (mut codes, mut axes) = (codes.iter().copied(), axes.iter().copied());
    let (mut lengths, mut open) = (Vec::new(), None);
    while let Some(code) = codes.next() {
        match code {
            0 => lengths.push(axes.next()?),
            -2 => lengths.extend(axes.by_ref()),
            -3 => lengths.push(axes.next()? * axes.next()?),
            -4 => {
                let (whole, halves) = (axes.next()?, [codes.next()?, codes.next()?]);
                lengths.extend(apply_codes(&halves, &[], whole).filter(|parts| parts.len() == 2)?);
            }
            -1 if open.is_none() => {
                open = Some(lengths.len());
                lengths.push(1);
                axes.next();
            }
            _ => {
                lengths.push(code.try_into().ok()?);
                axes.next();
            }
        }
    }
    if let Some(open) = open {
        lengths[open] = size.checked_div(Shape::from(&lengths[..]).size()).or_else(|| as_if_not_empty(open))?;
    }
    (Shape::from(&lengths[..]).size() == size).then_some(lengths)
}

impl ExpandDims {
    fn resolve(&self, input: &Shape) -> Result<Vec<usize>> {
        let mut shape = input.to_vec();
        shape.insert(new_axis_of(self.axis, input)?, 1);
        Ok(shape)
    }
}

impl Squeeze {
    fn resolve(&self, input: &Shape) -> Result<Shape> {
        let Some(axes) = &self.axis else { return Ok(without_axes(input, |axis| input[axis] == 1)) };
        let named = named_axes(axes, input)?;
        if let Some(axis) = (0..input.len()).find(|&axis| named[axis] && input[axis] != 1) {
            bail!("axis {axis} has length {}, not 1", input[axis]);
        }
        Ok(without_axes(input, |axis| named[axis]))
    }
}

impl ReshapeLike {
    fn resolve(&self, lhs: &Shape, rhs: &Shape) -> Result<Shape> {
        let range = |shape: &Shape, begin: Option<isize>, end| {
            let (begin, rank) = (begin.unwrap_or(0), shape.len());
            range_of(begin, end, rank).map_or_else(|| bail!("shape {shape} has no such range of axes"), Ok)
        };
        let (old, new) = (range(lhs, self.lhs_begin, self.lhs_end)?, range(rhs, self.rhs_begin, self.rhs_end)?);
        let (replaced, taken) = (Shape::from(&lhs[old.clone()]), Shape::from(&rhs[new]));
        ensure!(replaced.size() == taken.size(), "shapes {replaced} and {taken} differ in size");
        Ok([&lhs[..old.start], &taken, &lhs[old.end..]].concat().into())
    }
}

impl Operator for Reshape {
    fn name(&self) -> &'static str {
        "Reshape"
    }

    fn properties(&self) -> Properties {
        Properties::RESHAPE
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(self.resolve(inputs[0].shape())?, inputs[0].dtype())
    }
}

impl Operator for Flatten {
    fn name(&self) -> &'static str {
        "Flatten"
    }

    fn properties(&self) -> Properties {
        Properties { is_proportional: true, ..Properties::RESHAPE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let data = inputs[0].shape();
        output([data.first().copied().unwrap_or(1), data.iter().skip(1).product()], inputs[0].dtype())
    }
}

impl Operator for ExpandDims {
    fn name(&self) -> &'static str {
        "expand_dims"
    }

    fn properties(&self) -> Properties {
        Properties::RESHAPE
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(self.resolve(inputs[0].shape())?, inputs[0].dtype())
    }
}

impl Operator for Squeeze {
    fn name(&self) -> &'static str {
        "squeeze"
    }

    fn properties(&self) -> Properties {
        Properties::RESHAPE
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(self.resolve(inputs[0].shape())?, inputs[0].dtype())
    }
}

impl Operator for ReshapeLike {
    fn name(&self) -> &'static str {
        "reshape_like"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"]).with_role(1, Role::Shape)
    }

    fn properties(&self) -> Properties {
        Properties::RESHAPE
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(self.resolve(inputs[0].shape(), inputs[1].shape())?, inputs[0].dtype())
    }
}

impl Operator for WithShape {
    fn name(&self) -> &'static str {
        "_mxrs_with_shape"
    }

    fn properties(&self) -> Properties {
        Properties::RESHAPE
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.0, inputs[0].dtype())
    }
}
