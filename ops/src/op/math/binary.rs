//! Arithmetic and comparisons on two arrays.

use mxrs_cpu::elementwise::accumulate;
use mxrs_cpu::strided::{Walk, broadcast};

use super::{Arithmetic, Gate, ScalarKind, Unary};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    for &(kind, [elemwise, broadcast]) in Arithmetic::NAMES {
        registry.add(elemwise, move |_| Ok(Binary::elemwise(kind)));
        registry.add(broadcast, move |_| Ok(Binary::broadcast(kind)));
    }
}

/// `elemwise_add`, `broadcast_add` and their kin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binary {
    /// What it computes.
    pub kind: Arithmetic,
    broadcast: bool,
}

impl Binary {
    /// On two arrays of one shape.
    pub fn elemwise(kind: Arithmetic) -> Self {
        Self { kind, broadcast: false }
    }

    /// On two arrays whose shapes broadcast, as in NumPy.
    pub fn broadcast(kind: Arithmetic) -> Self {
        Self { kind, broadcast: true }
    }
}

impl Attributes for Binary {
    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for Binary {
    fn name(&self) -> &'static str {
        Arithmetic::NAMES[self.kind as usize].1[usize::from(self.broadcast)][0]
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"])
    }

    fn properties(&self) -> Properties {
        Properties { is_elementwise: !self.broadcast, items: Items::Apart, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (dtype, a, b) = (self.kind.dtype_for(inputs)?, inputs[0].shape(), inputs[1].shape());
        if !self.broadcast {
            same_shape(inputs)?;
        }
        let (mut shape, shorter) = if a.len() >= b.len() { (a.clone(), b) } else { (b.clone(), a) };
        for (len, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
            ensure!(*len == other || *len == 1 || other == 1, "shapes {a} and {b} do not broadcast");
            *len = if *len == 1 { other } else { *len };
        }
        output(shape, dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let shape = call.outputs[0].spec().shape();
        let [left, right] = [0, 1].map(|input| broadcast(call.shape(input), shape.len()));
        let walk = Walk::new(shape, [&left, &right]);
        with_number!(call.dtype(), T => {
            walk.combine::<T>(call.input(0), call.input(1), call.output(), self.kind.kernel());
        });
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        Some(Expression::new(inputs, self.kind.text()))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (head, a, b, y) = (Head(0), Input(0), Input(1), Output(0));
        let (left, right) = match self.kind {
            kind if kind.is_flat(g.spec(a).dtype()) => return Ok(Vec::new()),
            Arithmetic::Mul => (g.mul(head, b)?, g.mul(head, a)?),
            Arithmetic::Div => {
                let (quotient, ratio) = (g.div(head, b)?, g.div(a, b)?);
                (quotient, g.mul(quotient, ratio)?)
            }
            Arithmetic::Mod => {
                let ratio = g.div(a, b)?;
                let times = g.apply(Unary::Floor, &[ratio])?;
                (head, g.mul(head, times)?)
            }
            Arithmetic::Power => {
                // Where `b` or `a` is zero the slope is too, and must not come out as zero times infinity.
                let lowered = g.apply(ScalarKind::NotEqual.by(0.0), &[b]).and_then(|one| g.sub(b, one))?;
                let slope = g.binary(Arithmetic::Power, a, lowered).and_then(|power| g.mul(power, b))?;
                let log = g.one_for_zero(a).and_then(|base| g.apply(Unary::Log, &[base]))?;
                (g.mul(head, slope)?, g.mul(y, log).and_then(|slope| g.mul(head, slope))?)
            }
            Arithmetic::Maximum | Arithmetic::Minimum => {
                let (high, low) = if self.kind == Arithmetic::Maximum { (a, b) } else { (b, a) };
                let left = g.binary(Arithmetic::GreaterEqual, high, low)?;
                let right = g.binary(Arithmetic::Lesser, high, low)?;
                (g.apply(Gate::Positive, &[head, left])?, g.apply(Gate::Positive, &[head, right])?)
            }
            Arithmetic::Hypot => {
                let scaled = g.one_for_zero(y).and_then(|length| g.div(head, length))?;
                (g.mul(scaled, a)?, g.mul(scaled, b)?)
            }
            _ => (head, head),
        };
        let (left, mut right) = (g.sum_to(left, g.shape(a))?, g.sum_to(right, g.shape(b))?);
        if matches!(self.kind, Arithmetic::Sub | Arithmetic::Div | Arithmetic::Mod) {
            right = g.apply(Unary::Negative, &[right])?;
        }
        Ok(vec![Some(left), Some(right)])
    }

    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        match self.kind {
            Arithmetic::Add if inputs[0] == inputs[1] => Some(Kernel::Pointwise(PostOp::Add)),
            Arithmetic::Add => Some(Kernel::Add),
            Arithmetic::Mul => Some(Kernel::Multiply),
            _ => inputs.iter().all(|input| input.shape().len() == 4).then(|| Kernel::images(*self, 2)),
        }
    }
}

/// Adds the first input to the second, in place.
#[derive(Debug)]
pub struct Accumulate;

impl Attributes for Accumulate {}

impl Operator for Accumulate {
    fn name(&self) -> &'static str {
        "_mxrs_accumulate"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["addend", "sum"]).with_updated_count(1).with_outputs(&[])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_number(inputs)?;
        same_shape(inputs)?;
        Ok(Specs::new())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_number!(call.dtype(), T => accumulate(call.input::<T>(0), call.output()));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        Map::over(&outputs[0])
            .read("addend", &inputs[0])
            .update("sum", &outputs[0])
            .run(work, "sum = plus(sum, addend);");
        Ok(())
    }
}
