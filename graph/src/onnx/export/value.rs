//! A tensor of the ONNX graph. Each method adds the nodes that it needs.

use std::ops;

use mxrs_storage::DType;

use super::graph::Value;
use crate::onnx::proto::Attribute;

/// A value, or a number that takes the data type of the value beside it.
pub(super) trait Operand<'g>: Copy {
    fn beside(self, other: Value<'g>) -> Value<'g>;
}

impl<'g> Operand<'g> for Value<'g> {
    fn beside(self, _: Value<'g>) -> Self {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Value<'g>) -> Value<'g> {
        other.graph.numbers(&[self], &[], other.dtype)
    }
}

impl<'g> Value<'g> {
    /// An operator on this value and others, whose output has this one's data type.
    pub(super) fn op(self, op: &'static str, others: &[Self]) -> Self {
        let inputs: Vec<_> = [&[self], others].concat().into_iter().map(Some).collect();
        self.graph.node(op, &inputs, &[self.dtype])[0]
    }

    pub(super) fn map(self, op: &'static str) -> Self {
        self.op(op, &[])
    }

    pub(super) fn binary(self, op: &'static str, other: impl Operand<'g>) -> Self {
        self.op(op, &[other.beside(self)])
    }

    /// An operator whose second input is a list, such as a shape or axes.
    pub(super) fn with_ints(self, op: &'static str, ints: &[i64]) -> Self {
        self.op(op, &[self.graph.ints(ints)])
    }

    /// Sets an attribute of the node that was added for this value.
    pub(super) fn set(self, name: &str, attribute: impl Into<Attribute>) -> Self {
        self.graph.set(self, Attribute { name: name.into(), ..attribute.into() });
        self
    }

    /// Corrects the data type after an operator that does not keep it.
    pub(super) fn typed(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    pub(super) fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype { self } else { self.map("Cast").set("to", dtype).typed(dtype) }
    }

    /// In a type that formulas can work in: float16 would lose their small terms, and few operators take bytes.
    pub(super) fn wide(self) -> Self {
        self.cast(match self.dtype {
            DType::F16 | DType::BF16 => DType::F32,
            DType::U8 | DType::I8 | DType::Bool => DType::I32,
            other @ (DType::F32 | DType::F64 | DType::I32 | DType::I64) => other,
        })
    }

    pub(super) fn number(self, number: f64) -> Self {
        number.beside(self)
    }

    /// A comparison, such as `Less`.
    pub(super) fn is(self, op: &'static str, other: impl Operand<'g>) -> Self {
        self.binary(op, other).typed(DType::Bool)
    }

    /// `yes` where this is not zero, and `no` elsewhere.
    pub(super) fn choose(self, yes: Self, no: impl Operand<'g>) -> Self {
        self.cast(DType::Bool).op("Where", &[yes, no.beside(yes)]).typed(yes.dtype)
    }

    pub(super) fn clip(self, low: impl Operand<'g>, high: impl Operand<'g>) -> Self {
        self.binary("Max", low).binary("Min", high)
    }

    /// 0 keeps the length of that axis, and -1 takes what is left over.
    pub(super) fn reshape(self, shape: &[i64]) -> Self {
        self.with_ints("Reshape", shape)
    }

    pub(super) fn unsqueeze(self, axes: impl IntoIterator<Item = i64>) -> Self {
        let axes: Vec<_> = axes.into_iter().collect();
        if axes.is_empty() { self } else { self.with_ints("Unsqueeze", &axes) }
    }

    pub(super) fn squeeze(self, axis: i64) -> Self {
        self.with_ints("Squeeze", &[axis])
    }

    pub(super) fn transpose(self, order: impl IntoIterator<Item = i64>) -> Self {
        let order: Vec<_> = order.into_iter().collect();
        if order.is_sorted() { self } else { self.map("Transpose").set("perm", order) }
    }

    /// Takes an axis out of a value with `rank` axes, and puts it back so that it is axis `to`.
    pub(super) fn move_axis(self, rank: i64, from: i64, to: i64) -> Self {
        let mut order: Vec<_> = (0..rank).filter(|&axis| axis != from).collect();
        order.insert(to as usize, from);
        self.transpose(order)
    }

    pub(super) fn slice(self, axis: i64, begin: i64, end: i64) -> Self {
        self.op("Slice", &[begin, end, axis].map(|int| self.graph.ints(&[int])))
    }

    pub(super) fn gather(self, axis: i64, indices: Self) -> Self {
        self.op("Gather", &[indices]).set("axis", axis)
    }

    /// A reduction such as `ReduceSum`, which keeps its axes.
    pub(super) fn reduce(self, op: &'static str, axes: impl IntoIterator<Item = i64>) -> Self {
        let axes: Vec<_> = axes.into_iter().collect();
        if axes.is_empty() { self } else { self.with_ints(op, &axes) }
    }

    /// The `count` largest or smallest along an axis, and their positions. Equal elements keep their order.
    pub(super) fn top(self, count: Self, axis: i64, largest: bool) -> (Self, Self) {
        let both = self.graph.node("TopK", &[Some(self), Some(count)], &[self.dtype, DType::I64]);
        (both[0].set("axis", axis).set("largest", largest), both[1])
    }

    pub(super) fn shape(self) -> Self {
        self.map("Shape").typed(DType::I64)
    }

    /// The length of an axis, as a list of one.
    pub(super) fn len(self, axis: i64) -> Self {
        self.shape().set("start", axis).set("end", axis + 1)
    }

    pub(super) fn expand(self, shape: Self) -> Self {
        self.op("Expand", &[shape])
    }

    /// 0, 1, 2 and so on, up to this list of one.
    pub(super) fn count_up(self) -> Self {
        self.number(0.0).op("Range", &[self.squeeze(0), self.number(1.0)])
    }

    pub(super) fn concat(parts: &[Self], axis: i64) -> Self {
        if let [part] = parts { *part } else { parts[0].op("Concat", &parts[1..]).set("axis", axis) }
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident),*) => {$(
        impl<'g, T: Operand<'g>> ops::$trait<T> for Value<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(stringify!($trait), other)
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);
