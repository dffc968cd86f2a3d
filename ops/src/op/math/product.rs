//! Matrix products.

use mxrs_cpu::tensor::product::Products;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["batch_dot"], BatchDot::parse);
    registry.add(&["dot"], Dot::parse);
    registry.add(&["_linalg_gemm2", "linalg_gemm2"], Gemm2::parse);
}

/// Some products, whatever the shapes of the arrays that hold the factors, and the shape that the result is given.
#[derive(Debug)]
struct Multiply(Products, Shape);

impl Attributes for Multiply {}

impl Operator for Multiply {
    fn name(&self) -> &'static str {
        "_mxrs_multiply"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.1, same_float(inputs)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => kernels.multiply(call.context, &self.0, [call.input(0), call.input(1)], call.output()))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let Products { outer, middle, rows, depth, columns, transposed: [left, right], scale } = self.0;
        let matrices = |array: &Tensor, (rows, columns), transposed| match transposed {
            true => array.reshaped(&[outer, columns, middle, rows]).permuted(&[0, 2, 3, 1]),
            false => array.reshaped(&[outer, rows, middle, columns]).permuted(&[0, 2, 1, 3]),
        };
        let all = [
            matrices(&inputs[0], (rows, depth), left),
            matrices(&inputs[1], (depth, columns), right),
            matrices(&outputs[0], (rows, columns), false),
        ];
        // A batch has one axis, so the shorter of the two is a loop.
        for position in 0..outer.min(middle) {
            let [a, b, c] = all.each_ref().map(|matrices| matrices.at(usize::from(middle < outer), position));
            work.multiply([&a, &b], scale, &c);
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (head, a, b) = (Head(0), Input(0), Input(1));
        let Products { rows: m, depth: k, columns: n, transposed: [left, right], .. } = self.0;
        let of_a = if left { ([k, n, m], [right, true], [b, head]) } else { ([m, n, k], [false, !right], [head, b]) };
        let of_b = if right { ([n, m, k], [true, left], [head, a]) } else { ([k, m, n], [!left, false], [a, head]) };
        let gradient = |(input, ([rows, depth, columns], transposed, factors)): (Slot, ([usize; 3], _, [Slot; 2]))| {
            g.apply(Self(Products { rows, depth, columns, transposed, ..self.0 }, g.shape(input)), &factors).map(Some)
        };
        [(a, of_a), (b, of_b)].into_iter().map(gradient).collect()
    }

    fn flops(&self, _: &[&Spec]) -> f64 {
        2.0 * self.1.size() as f64 * self.0.depth as f64
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Products(self.0))
    }
}

fn same_depth(left: usize, right: usize) -> Result<usize> {
    ensure!(left == right, "it cannot sum along axes of lengths {left} and {right}");
    Ok(left)
}

/// The products of matrices that have their rows along `axis` and their columns along the last.
fn batched([a, b]: [&Shape; 2], axis: isize, transposed: [bool; 2], scale: f64) -> Result<Multiply> {
    ensure!(a.len() == b.len() && a.len() > 1, "its inputs must have the same number of axes, and at least 2");
    let (axis, last) = (axis_of(axis, a)?, a.len() - 1);
    ensure!(axis != last, "its axis must not be the last");
    let alike = (0..last).all(|at| at == axis || a[at] == b[at]);
    ensure!(alike, "its inputs may differ only in axes {axis} and {last}");
    let sides = |x: &Shape, transposed| if transposed { (x[last], x[axis]) } else { (x[axis], x[last]) };
    let ((rows, left), (right, columns)) = (sides(a, transposed[0]), sides(b, transposed[1]));
    let (outer, middle, mut shape) = (a[..axis].iter().product(), a[axis + 1..last].iter().product(), a.clone());
    (shape[axis], shape[last]) = (rows, columns);
    Ok(Multiply(Products { outer, middle, rows, depth: same_depth(left, right)?, columns, transposed, scale }, shape))
}

attributes! {
    /// `dot`: sums products along the last axis of the first input and the first axis of the second.
    Dot {
        optional {
            /// Sums along the first input's first axis instead.
            transpose_a: bool = false,
            /// Sums along the second input's last axis instead.
            transpose_b: bool = false,
        }
        ignored { "forward_stype" }
    }
}

impl Dot {
    fn resolved(&self, lhs: &Spec, rhs: &Spec) -> Result<Multiply> {
        fn parted(shape: &Shape, first: bool) -> Result<(&usize, &[usize])> {
            (if first { shape.split_first() } else { shape.split_last() })
                .map_or_else(|| bail!("an input has no axes"), Ok)
        }
        let (left, down) = parted(lhs.shape(), self.transpose_a)?;
        let (right, across) = parted(rhs.shape(), !self.transpose_b)?;
        let (rows, depth, columns) = (down.iter().product(), same_depth(*left, *right)?, across.iter().product());
        let transposed = [self.transpose_a, self.transpose_b];
        let products = Products { outer: 1, middle: 1, rows, depth, columns, transposed, scale: 1.0 };
        Ok(Multiply(products, without_axes(&[down, across].concat(), |_| false)))
    }
}

impl Operator for Dot {
    fn name(&self) -> &'static str {
        "dot"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::NONE }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0], inputs[1])?.into())
    }
}

attributes! {
    /// `batch_dot`: the product of each pair of matrices, which are the last two axes.
    BatchDot {
        optional {
            /// Transposes the first input's matrices.
            transpose_a: bool = false,
            /// Transposes the second input's matrices.
            transpose_b: bool = false,
        }
        ignored { "forward_stype" }
    }
}

impl BatchDot {
    fn resolved(&self, lhs: &Spec, rhs: &Spec) -> Result<Multiply> {
        ensure!(lhs.shape().len() > 2, "its inputs must have at least 3 axes");
        batched([lhs.shape(), rhs.shape()], -2, [self.transpose_a, self.transpose_b], 1.0)
    }
}

impl Operator for BatchDot {
    fn name(&self) -> &'static str {
        "batch_dot"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"])
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0], inputs[1])?.into())
    }
}

attributes! {
    /// `linalg_gemm2`: `alpha` times the product of each pair of matrices, whose columns are the last axis.
    Gemm2 {
        optional {
            /// Transposes the first input's matrices.
            transpose_a: bool = false,
            /// Transposes the second input's matrices.
            transpose_b: bool = false,
            /// The default is 1.
            alpha: f64 = 1.0,
            /// The axis of the matrices' rows. The default is -2.
            axis: isize = -2,
        }
    }
}

impl Gemm2 {
    fn resolved(&self, a: &Spec, b: &Spec) -> Result<Multiply> {
        batched([a.shape(), b.shape()], self.axis, [self.transpose_a, self.transpose_b], self.alpha)
    }
}

impl Operator for Gemm2 {
    fn name(&self) -> &'static str {
        "_linalg_gemm2"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A", "B"])
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0], inputs[1])?.into())
    }
}
