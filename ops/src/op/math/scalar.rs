//! Arithmetic and comparisons on an array and a number.

use mxrs_cpu::elementwise::{copy, for_chunks, map};

use super::rules::ops;
use super::{Arithmetic, Gate, Unary};
use crate::attributes::{Attribute, Unread};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    KINDS.iter().for_each(|&(kind, names, _)| registry.add(&names, move |unread| Scalar::parse(kind, unread)));
}

macro_rules! kinds {
    ($($kind:ident = $name:literal | $old_name:literal, $doc:literal: $arithmetic:ident;)*) => {
        /// What a [`Scalar`] computes from an element `x` and the number `s`, as [`Arithmetic`] defines it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ScalarKind {
            $(#[doc = $doc] $kind,)*
        }

        const KINDS: &[(ScalarKind, [&str; 2], Arithmetic)] =
            &[$((ScalarKind::$kind, [$name, $old_name], Arithmetic::$arithmetic),)*];
    };
}

kinds! {
    Plus = "_plus_scalar" | "_PlusScalar", "`x + s`": Add;
    Minus = "_minus_scalar" | "_MinusScalar", "`x - s`": Sub;
    RMinus = "_rminus_scalar" | "_RMinusScalar", "`s - x`": Sub;
    Mul = "_mul_scalar" | "_MulScalar", "`x * s`": Mul;
    Div = "_div_scalar" | "_DivScalar", "`x / s`": Div;
    RDiv = "_rdiv_scalar" | "_RDivScalar", "`s / x`": Div;
    Mod = "_mod_scalar" | "_ModScalar", "`x` modulo `s`": Mod;
    RMod = "_rmod_scalar" | "_RModScalar", "`s` modulo `x`": Mod;
    Power = "_power_scalar" | "_PowerScalar", "`x` to the power of `s`": Power;
    RPower = "_rpower_scalar" | "_RPowerScalar", "`s` to the power of `x`": Power;
    Maximum = "_maximum_scalar" | "_MaximumScalar", "The larger": Maximum;
    Minimum = "_minimum_scalar" | "_MinimumScalar", "The smaller": Minimum;
    Hypot = "_hypot_scalar" | "_HypotScalar", "`sqrt(x² + s²)`": Hypot;
    Equal = "_equal_scalar" | "_EqualScalar", "`x == s`": Equal;
    NotEqual = "_not_equal_scalar" | "_NotEqualScalar", "`x != s`": NotEqual;
    Greater = "_greater_scalar" | "_GreaterScalar", "`x > s`": Greater;
    GreaterEqual = "_greater_equal_scalar" | "_GreaterEqualScalar", "`x >= s`": GreaterEqual;
    Lesser = "_lesser_scalar" | "_LesserScalar", "`x < s`": Lesser;
    LesserEqual = "_lesser_equal_scalar" | "_LesserEqualScalar", "`x <= s`": LesserEqual;
    LogicalAnd = "_logical_and_scalar" | "_LogicalAndScalar", "Whether neither is zero": LogicalAnd;
    LogicalOr = "_logical_or_scalar" | "_LogicalOrScalar", "Whether either is not zero": LogicalOr;
    LogicalXor = "_logical_xor_scalar" | "_LogicalXorScalar", "Whether exactly one is zero": LogicalXor;
}

impl ScalarKind {
    pub(crate) fn by(self, scalar: f64) -> Scalar {
        Scalar::new(self, scalar)
    }

    /// Whether the number is the left operand.
    pub fn is_reversed(self) -> bool {
        matches!(self, Self::RMinus | Self::RDiv | Self::RMod | Self::RPower)
    }

    /// The same function of two arrays.
    pub fn arithmetic(self) -> Arithmetic {
        KINDS[self as usize].2
    }

    fn compute<T: Number>(self, x: &[T], scalar: T, y: &mut [T]) {
        let kernel = self.arithmetic().kernel();
        match self {
            Self::Power if scalar.as_f64() == 1.0 => copy(x, y),
            Self::Power if scalar.as_f64() == 2.0 => map(x, y, |x| x.times(x)),
            Self::Power if scalar.as_f64() == 3.0 => map(x, y, |x| x.times(x).times(x)),
            _ if self.is_reversed() => {
                for_chunks(y, |start, y| kernel([0, 1], &[scalar], &x[start..], y));
            }
            _ => for_chunks(y, |start, y| kernel([1, 0], &x[start..], &[scalar], y)),
        }
    }
}

/// `_plus_scalar` and its kin. The number is first converted to the array's data type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    /// What it computes.
    pub kind: ScalarKind,
    /// The number.
    pub scalar: f64,
}

impl Scalar {
    /// The operator.
    pub fn new(kind: ScalarKind, scalar: f64) -> Self {
        Self { kind, scalar }
    }

    pub(crate) fn parse(kind: ScalarKind, unread: &mut Unread<'_>) -> Result<Self> {
        let scalar = unread.or("scalar", 1.0)?;
        unread.ignore(&["is_int"]);
        Ok(Self::new(kind, scalar))
    }

    fn bounds(&self) -> Option<(f64, f64)> {
        match self.kind {
            _ if self.scalar.is_nan() => None,
            ScalarKind::Maximum => Some((self.scalar, f64::INFINITY)),
            ScalarKind::Minimum => Some((f64::NEG_INFINITY, self.scalar)),
            _ => None,
        }
    }
}

impl Attributes for Scalar {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        vec![("scalar", self.scalar.write())]
    }

    fn equals(&self, other: &dyn std::any::Any) -> bool {
        same_fields(self, other)
    }
}

impl Operator for Scalar {
    fn name(&self) -> &'static str {
        KINDS[self.kind as usize].1[0]
    }

    fn properties(&self) -> Properties {
        Properties::ELEMENTWISE
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        self.kind.arithmetic().dtype_for(inputs)?;
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_number!(call.dtype(), T => self.kind.compute(call.input(0), T::from_f64(self.scalar), call.output()));
        Ok(())
    }

    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        let of_two =
            |operands: &str| format!("[](T a, T b) {{ return {}; }}({operands})", self.kind.arithmetic().text());
        let text = match self.kind {
            ScalarKind::Power if self.scalar == 2.0 => "times(a, a)".into(),
            ScalarKind::RMinus | ScalarKind::RDiv | ScalarKind::RMod | ScalarKind::RPower => of_two("p, a"),
            _ => of_two("a, p"),
        };
        Some(Expression::new(inputs, text).numbers([self.scalar]))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (head, x, y, s) = (Head(0), Input(0), Output(0), self.scalar);
        let gradient = match (self.kind, self.bounds()) {
            (kind, _) if kind.arithmetic().is_flat(g.spec(x).dtype()) => return Ok(Vec::new()),
            (ScalarKind::Power | ScalarKind::RPower, _) if s == 0.0 => return Ok(Vec::new()),
            (_, Some((low, high))) => g.apply(Gate::Within(low, high), &[head, x])?,
            (ScalarKind::RMinus, _) => g.scale(head, -1.0)?,
            (ScalarKind::Mul | ScalarKind::Div, _) => g.apply(*self, &[head])?,
            (ScalarKind::RDiv, _) => {
                let (scaled, quotient) = (g.div(head, x)?, g.apply(self.kind.by(-s), &[x])?);
                g.mul(scaled, quotient)?
            }
            (ScalarKind::RMod, _) => g.times_slope(x, ops![ScalarKind::RDiv.by(s), Unary::Floor, Unary::Negative])?,
            (ScalarKind::Power, _) => g.times_slope(x, ops![self.kind.by(s - 1.0), ScalarKind::Mul.by(s)])?,
            (ScalarKind::RPower, _) => g.times_slope(y, ops![ScalarKind::Mul.by(s.ln())])?,
            (ScalarKind::Hypot, _) => {
                let slope = g.one_for_zero(y).and_then(|length| g.div(x, length))?;
                g.mul(head, slope)?
            }
            _ => head,
        };
        Ok(vec![Some(gradient)])
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        match self.kind {
            ScalarKind::Plus => Some(Kernel::Affine(1.0, self.scalar)),
            ScalarKind::Minus => Some(Kernel::Affine(1.0, -self.scalar)),
            ScalarKind::Mul => Some(Kernel::Affine(self.scalar, 0.0)),
            ScalarKind::Div if (self.scalar as f32).is_normal() => Some(Kernel::Affine(self.scalar.recip(), 0.0)),
            _ => self.bounds().map(|(low, high)| Kernel::Pointwise(PostOp::Clip(low, high))),
        }
    }
}
