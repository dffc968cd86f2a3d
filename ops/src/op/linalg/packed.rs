//! Operators between matrices and their triangles, as vectors: a lower one row by row, and an upper one column by
//! column.

use super::square::square_side;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_linalg_extracttrian", "linalg_extracttrian"], PackedTriangle::parse);
    registry.add(&["_linalg_maketrian", "linalg_maketrian"], |unread| {
        PackedTriangle::parse(unread).map(PackedTriangle::unpack)
    });
}

attributes! {
    /// `linalg_extracttrian`: a triangle of each square matrix, as a vector. `linalg_maketrian` undoes it.
    PackedTriangle {
        optional {
            /// The diagonal where the triangle starts. It lies above one that is positive, and below a negative one.
            offset: isize = 0,
            /// With an offset of 0, whether it lies below. The default is true.
            lower: bool = true,
        }
        inner { unpacks: bool }
    }
}

impl PackedTriangle {
    /// Makes it `linalg_maketrian`, which puts zeros around the triangle.
    pub fn unpack(self) -> Self {
        Self { unpacks: true, ..self }
    }

    /// The triangle's places in a matrix.
    fn places(&self, side: usize) -> impl Iterator<Item = usize> {
        let (distance, is_lower) = (self.offset.unsigned_abs(), self.offset < 0 || (self.offset == 0 && self.lower));
        let place = move |line, along| if is_lower { line * side + along } else { along * side + line };
        (0..side).flat_map(move |line| (0..(line + 1).saturating_sub(distance)).map(move |along| place(line, along)))
    }
}

impl Operator for PackedTriangle {
    fn name(&self) -> &'static str {
        if self.unpacks { "_linalg_maketrian" } else { "_linalg_extracttrian" }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (shape, distance, dtype) = (inputs[0].shape(), self.offset.unsigned_abs(), same_float(inputs)?);
        if !self.unpacks {
            let short = square_side(inputs)?.saturating_sub(distance);
            ensure!(short > 0, "its matrices have no diagonal {}", self.offset);
            return output([&shape[..shape.len() - 2], &[short * (short + 1) / 2]].concat(), dtype);
        }
        let Some((&len, stack)) = shape.split_last().filter(|(len, _)| **len > 0) else {
            bail!("it takes vectors that are not empty")
        };
        let short = len.saturating_mul(2).isqrt();
        ensure!(short * (short + 1) / 2 == len, "no triangle has {len} elements");
        output([stack, &[short.saturating_add(distance); 2]].concat(), dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let matrices = if self.unpacks { call.outputs[0].spec() } else { call.inputs[0].spec() };
        let side = square_side(&[matrices])?;
        let places =
            (0..matrices.size()).step_by(side * side).flat_map(|start| self.places(side).map(move |at| start + at));
        with_float!(call.dtype(), T => {
            let (x, y) = (call.input::<T>(0), call.output::<T>());
            if self.unpacks {
                y.fill(0.0);
                places.zip(x).for_each(|(place, &x)| y[place] = x);
            } else {
                places.zip(y).for_each(|(place, y)| *y = x[place]);
            }
        });
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(Self { unpacks: !self.unpacks, ..*self }, &[Head(0)])?)])
    }
}
