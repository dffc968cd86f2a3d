use mxrs_cpu::reduce::Reduction;

use super::{Arithmetic, Gate, ScalarKind, Unary};
use crate::op::prelude::*;
use crate::op::{BroadcastTo, Like, Where};

pub(super) fn register(registry: &mut Registry) {
    for &(kind, names) in NAMES {
        registry.add(names, move |unread| Ok(Reduce { kind, ..Reduce::parse(unread)? }));
    }
}

/// What a [`Reduce`] computes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReduceKind {
    /// `sum`
    #[default]
    Sum,
    /// `mean`
    Mean,
    /// `nansum`
    NanSum,
    /// `prod`
    Prod,
    /// `nanprod`
    NanProd,
    /// `max`
    Max,
    /// `min`
    Min,
}

const NAMES: &[(ReduceKind, &[&str])] = &[
    (ReduceKind::Sum, &["sum", "sum_axis"]),
    (ReduceKind::Mean, &["mean"]),
    (ReduceKind::NanSum, &["nansum"]),
    (ReduceKind::Prod, &["prod"]),
    (ReduceKind::NanProd, &["nanprod"]),
    (ReduceKind::Max, &["max", "max_axis"]),
    (ReduceKind::Min, &["min", "min_axis"]),
];

attributes! {
    /// `sum`, `max` and their kin, over some axes. A CPU adds and multiplies floats in f64. Reducing every axis gives
    /// shape `(1,)`.
    Reduce {
        optional {
            /// The axes to reduce. The default is all.
            axis: Vec<isize> = Vec::new(),
            /// Keeps the reduced axes, with length one.
            keepdims: bool = false,
            /// Reduces the axes that are not named.
            exclude: bool = false,
        }
        inner {
            /// What it computes.
            pub kind: ReduceKind,
        }
    }
}

macro_rules! constructors {
    ($($(#[$doc:meta])* $name:ident = $kind:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name() -> Self {
            Self { kind: ReduceKind::$kind, ..Self::new() }
        }
    )*};
}

impl Reduce {
    constructors! {
        /// `sum`
        sum = Sum;
        /// `mean`
        mean = Mean;
        /// `nansum`, in which a NaN counts as zero.
        nansum = NanSum;
        /// `prod`
        prod = Prod;
        /// `nanprod`, in which a NaN counts as one.
        nanprod = NanProd;
        /// `max`, which is a NaN if any element is. Each element that equals it gets the whole gradient.
        max = Max;
        /// `min`, which is a NaN if any element is. Each element that equals it gets the whole gradient.
        min = Min;
    }

    /// Whether each axis is reduced.
    pub(super) fn reduced(&self, shape: &Shape) -> Result<Vec<bool>> {
        Ok(named_axes(&self.axis, shape)?.iter().map(|&named| self.axis.is_empty() || named != self.exclude).collect())
    }

    pub(super) fn reduction(&self, shape: &Shape) -> Result<Reduction> {
        Ok(Reduction::new(shape, &self.reduced(shape)?))
    }

    pub(super) fn kept_shape(&self, shape: &Shape) -> Result<Shape> {
        Ok(shape.iter().zip(self.reduced(shape)?).map(|(&len, reduced)| if reduced { 1 } else { len }).collect())
    }

    fn compute<T: Number>(&self, reduction: &Reduction, arrays: (&[T], &mut [T])) {
        let (zero, one) = (T::Wide::default(), T::Wide::from_i64(1));
        let divisor = T::Wide::from_i64(if self.kind == ReduceKind::Mean { reduction.population as i64 } else { 1 });
        let finish = |total: T::Wide| total.over(divisor).convert();
        let nan_as = |neutral: T::Wide| move |x: T| if x.is_not_a_number() { neutral } else { x.convert() };
        match self.kind {
            ReduceKind::NanSum if const { T::DTYPE.is_float() } => {
                reduction.fold(arrays, zero, nan_as(zero), T::Wide::plus, finish);
            }
            ReduceKind::NanProd if const { T::DTYPE.is_float() } => {
                reduction.fold(arrays, one, nan_as(one), T::Wide::times, finish);
            }
            ReduceKind::Sum | ReduceKind::Mean | ReduceKind::NanSum => {
                reduction.fold(arrays, zero, T::convert, T::Wide::plus, finish)
            }
            ReduceKind::Prod | ReduceKind::NanProd => reduction.fold(arrays, one, T::convert, T::Wide::times, finish),
            ReduceKind::Max => reduction.fold(arrays, T::from_f64(f64::NEG_INFINITY), |x| x, T::larger, |y| y),
            ReduceKind::Min => reduction.fold(arrays, T::from_f64(f64::INFINITY), |x| x, T::smaller, |y| y),
        }
    }

    /// For each element, the product of those that it is multiplied with. Dividing by it would fail for a zero.
    fn product_of_others(&self, g: &mut Rule<'_>, x: Slot) -> Result<Slot> {
        let along = |kind| Self { kind, keepdims: true, ..self.clone() };
        let sum_of_others = |g: &mut Rule<'_>, x| g.apply(along(ReduceKind::Sum), &[x]).and_then(|sum| g.sub(sum, x));
        let (is_zero, safe) = (g.apply(Unary::LogicalNot, &[x])?, g.one_for_zero(x)?);
        let product = g.apply(along(ReduceKind::Prod), &[safe]).and_then(|product| g.div(product, safe))?;
        let zeros = sum_of_others(g, is_zero)?;
        let (none, single) = (g.apply(Unary::LogicalNot, &[zeros])?, g.apply(ScalarKind::Equal.by(1.0), &[zeros])?);
        // A single zero stays a factor, for the second derivative's sake.
        let zero = g.apply(Gate::Positive, &[x, is_zero]).and_then(|zeros| sum_of_others(g, zeros))?;
        let factor = g.apply(Where::new(), &[single, zero, none])?;
        g.mul(product, factor)
    }
}

impl Operator for Reduce {
    fn name(&self) -> &'static str {
        NAMES[self.kind as usize].1[0]
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (shape, dtype) = (inputs[0].shape(), same_number(inputs)?);
        let (kept, reduced) = (self.kept_shape(shape)?, self.reduced(shape)?);
        if matches!(self.kind, ReduceKind::Max | ReduceKind::Min) && kept.size() > 0 {
            not_empty(shape)?;
        }
        output(if self.keepdims { kept } else { without_axes(shape, |axis| reduced[axis]) }, dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (dtype, reduction) = (call.dtype(), self.reduction(call.shape(0))?);
        let adds_floats = matches!(self.kind, ReduceKind::Sum | ReduceKind::Mean) && dtype.is_float();
        if let Some(channels) = reduction.as_channels().filter(|_| adds_floats) {
            let divisor = if self.kind == ReduceKind::Mean { reduction.population } else { 1 };
            let sums = with_kernels!(dtype, kernels => kernels.channel_sums(channels, call.input(0)));
            with_float!(dtype, T => {
                call.output().iter_mut().zip(sums).for_each(|(y, sum): (&mut T, _)| *y = T::from_f64(sum / divisor as f64));
            });
        } else {
            with_number!(dtype, T => self.compute::<T>(&reduction, (call.input(0), call.output())));
        }
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (x, y) = (&inputs[0], outputs[0].flat());
        let (total, terms) = match self.kind {
            ReduceKind::Sum | ReduceKind::Mean => (Total::Sum, "x"),
            ReduceKind::NanSum => (Total::Sum, "x == x ? x : 0"),
            ReduceKind::Prod => (Total::Product, "x"),
            ReduceKind::NanProd => (Total::Product, "x == x ? x : 1"),
            ReduceKind::Max => (Total::Highest, "x"),
            ReduceKind::Min => (Total::Lowest, "x"),
        };
        let wide = match (total, x.dtype().is_float()) {
            (Total::Sum | Total::Product, false) => DType::I64,
            (Total::Product, true) => DType::F64,
            _ => x.dtype(),
        };
        let totals = Map::new(&x.shape(), wide).read("x", x).fold(work, &self.reduced(&x.shape())?, total, terms);
        let divisor = if self.kind == ReduceKind::Mean { x.size() / y.size() } else { 1 };
        let map = Map::new(&y.shape(), wide).totals(&totals).write("y", &y).number("divisor", divisor as f64);
        map.run(work, "y = over(total.value, divisor);");
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (x, shape) = (Input(0), g.shape(Input(0)));
        let kept = self.kept_shape(&shape)?;
        let share = if self.kind == ReduceKind::Mean { kept.size() as f64 / shape.size() as f64 } else { 1.0 };
        let head = g.reshape(Head(0), kept.clone()).and_then(|head| g.scale(head, share))?;
        let head = g.apply(BroadcastTo::exactly(&shape), &[head])?;
        let is_number = g.binary(Arithmetic::Equal, x, x)?;
        let gradient = match self.kind {
            ReduceKind::Sum | ReduceKind::Mean => head,
            ReduceKind::NanSum => g.apply(Gate::Positive, &[head, is_number])?,
            ReduceKind::Prod => self.product_of_others(g, x).and_then(|slope| g.mul(head, slope))?,
            ReduceKind::NanProd => {
                let x = g.apply(Like::Ones, &[x]).and_then(|ones| g.apply(Where::new(), &[is_number, x, ones]))?;
                let gradient = self.product_of_others(g, x).and_then(|slope| g.mul(head, slope))?;
                g.apply(Gate::Positive, &[gradient, is_number])?
            }
            ReduceKind::Max | ReduceKind::Min => {
                let is_extreme = g.reshape(Output(0), kept).and_then(|y| g.binary(Arithmetic::Equal, x, y))?;
                g.apply(Gate::Positive, &[head, is_extreme])?
            }
        };
        Ok(vec![Some(g.reshape(gradient, shape)?)])
    }

    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        let is_sum = matches!(self.kind, ReduceKind::Sum | ReduceKind::Mean);
        self.reduction(inputs[0].shape()).ok()?.as_channels().filter(|_| is_sum).map(Kernel::ChannelSum)
    }
}
