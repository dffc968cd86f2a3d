//! A tensor of the graph that an import builds. Each method adds the operators that it needs.

use mxrs_base::{bail, ensure};
use mxrs_ops::op::{self, Arithmetic, ScalarKind};
use mxrs_ops::{Array, Op, Result};
use mxrs_storage::{Context, DType, Element, Shape, Spec};

use super::graph::{Graph, Hint, Id, Made, Reads};

/// The most values that an attribute can be made of.
const LONGEST_LIST: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Value<'g> {
    pub(super) graph: &'g Graph<'g>,
    pub(super) id: Id,
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// A value, or a number that takes the data type of the value beside it.
pub(super) trait Operand<'g>: Copy {
    fn beside(self, other: Value<'g>) -> Result<Value<'g>>;
}

impl<'g> Operand<'g> for Value<'g> {
    fn beside(self, _: Value<'g>) -> Result<Self> {
        Ok(self)
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Value<'g>) -> Result<Value<'g>> {
        other.graph.scalar(self, other.dtype())
    }
}

pub(super) fn signed(lengths: &[usize]) -> Vec<isize> {
    lengths.iter().map(|&len| len.try_into().unwrap_or(isize::MAX)).collect()
}

/// An axis among so many, which may count from the end.
pub(super) fn axis_among(axis: i64, rank: usize) -> Result<usize> {
    let found = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&axis| axis < rank);
    found.map_or_else(|| bail!("there is no axis {axis} among {rank}"), Ok)
}

impl<'g> Graph<'g> {
    pub(super) fn value(&'g self, id: Id) -> Value<'g> {
        Value { graph: self, id }
    }

    pub(super) fn apply_many(&'g self, op: impl Into<Op>, inputs: &[Value<'g>]) -> Result<Vec<Value<'g>>> {
        let outputs = self.apply(&op.into(), &Vec::from_iter(inputs.iter().map(|input| input.id)))?;
        Ok(outputs.into_iter().map(|id| self.value(id)).collect())
    }

    pub(super) fn make(&'g self, op: impl Into<Op>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        Ok(self.apply_many(op, inputs)?[0])
    }

    pub(super) fn scalar(&'g self, number: f64, dtype: DType) -> Result<Value<'g>> {
        self.make(op::Full::new(Vec::new(), number).dtype(dtype), &[])
    }

    pub(super) fn full(&'g self, shape: &[usize], number: f64, dtype: DType) -> Result<Value<'g>> {
        self.scalar(number, dtype)?.broadcast_to(shape)
    }

    pub(super) fn constant<T: Element>(&'g self, values: &[T], shape: impl Into<Shape>) -> Result<Value<'g>> {
        Ok(self.value(self.literal(Array::from_slice(values, shape, Context::default())?, Reads::Constants)?))
    }

    /// A constant whose elements follow from their positions.
    pub(super) fn table<T: Element>(&'g self, shape: &[usize], element: impl FnMut(usize) -> T) -> Result<Value<'g>> {
        let spec = Spec::new(shape, T::DTYPE)?;
        self.spend_bytes(spec.bytes().saturating_mul(4))?;
        self.constant(&Vec::from_iter((0..spec.size()).map(element)), shape)
    }

    /// 0, 1, 2 and so on in int64, with so many axes of length one after them.
    pub(super) fn count_up(&'g self, count: usize, more_axes: usize) -> Result<Value<'g>> {
        self.make(op::Arange::new(0.0).stop(count as f64).dtype(DType::I64), &[])?.with_axes(0, more_axes)
    }

    pub(super) fn concat(&'g self, parts: &[Value<'g>], axis: usize) -> Result<Value<'g>> {
        if let [only] = parts { Ok(*only) } else { self.make(op::Concat::new(parts.len()).dim(axis as isize), parts) }
    }

    pub(super) fn stack(&'g self, parts: &[Value<'g>], axis: usize) -> Result<Value<'g>> {
        self.make(op::Stack::new(parts.len()).axis(axis as isize), parts)
    }
}

/// What is known of it.
impl<'g> Value<'g> {
    pub(super) fn shape(self) -> Shape {
        self.graph.read(self.id, |slot| slot.spec.shape().clone())
    }

    pub(super) fn dtype(self) -> DType {
        self.graph.read(self.id, |slot| slot.spec.dtype())
    }

    pub(super) fn rank(self) -> usize {
        self.shape().len()
    }

    pub(super) fn size(self) -> usize {
        self.shape().size()
    }

    pub(super) fn lengths<const N: usize>(self) -> Result<[usize; N]> {
        self.shape()[..].try_into().or_else(|_| bail!("an input must have {N} axes, not shape {}", self.shape()))
    }

    pub(super) fn axis(self, axis: i64) -> Result<usize> {
        axis_among(axis, self.rank())
    }

    pub(super) fn len(self, axis: i64) -> Result<usize> {
        Ok(self.shape()[self.axis(axis)?])
    }

    pub(super) fn reads(self) -> Reads {
        self.graph.read(self.id, |slot| slot.reads)
    }

    /// Whether it is the same in every call.
    pub(super) fn is_fixed(self) -> bool {
        self.reads() != Reads::Inputs
    }

    /// The operator that gave it, and that one's inputs.
    pub(super) fn producer(self) -> Option<(Op, Vec<Self>)> {
        let Made::Applied(op, inputs) = self.graph.read(self.id, |slot| slot.made.clone()) else { return None };
        Some((op, inputs.into_iter().map(|id| self.graph.value(id)).collect()))
    }

    /// Its tensors, if it is a sequence.
    pub(super) fn items(self) -> Option<Vec<Self>> {
        let Made::Sequence(items) = self.graph.read(self.id, |slot| slot.made.clone()) else { return None };
        Some(items.iter().map(|&id| self.graph.value(id)).collect())
    }

    pub(super) fn hint(self) -> Option<Hint> {
        self.graph.hints.borrow().get(&self.id).cloned()
    }

    pub(super) fn hinting(self, hint: impl Into<Option<Hint>>) -> Self {
        self.graph.hints.borrow_mut().extend(hint.into().map(|hint| (self.id, hint)));
        self
    }

    /// Its values, which the graph then depends on.
    fn values<T: Element>(self) -> Result<Vec<T>> {
        ensure!(self.size() <= LONGEST_LIST, "a setting has {} values, and the limit is {LONGEST_LIST}", self.size());
        self.graph.array(self.cast(T::DTYPE)?.id)?.to_vec()
    }

    pub(super) fn ints(self) -> Result<Vec<i64>> {
        self.values()
    }

    pub(super) fn floats(self) -> Result<Vec<f64>> {
        self.values()
    }

    fn only<T: Element>(self) -> Result<T> {
        ensure!(self.size() == 1, "an input must have one element, not shape {}", self.shape());
        Ok(self.values()?[0])
    }

    pub(super) fn int(self) -> Result<i64> {
        self.only()
    }

    pub(super) fn float(self) -> Result<f64> {
        self.only()
    }

    /// Its value, if it is a constant with one element.
    pub(super) fn number(self) -> Option<f64> {
        (self.size() == 1 && self.reads() == Reads::Constants).then(|| self.float().ok())?
    }
}

/// Arithmetic, which broadcasts.
impl<'g> Value<'g> {
    pub(super) fn op(self, op: impl Into<Op>, others: &[Self]) -> Result<Self> {
        self.graph.make(op, &[&[self], others].concat())
    }

    pub(super) fn map(self, op: impl Into<Op>) -> Result<Self> {
        self.op(op, &[])
    }

    /// One of NumPy's operators.
    pub(super) fn numpy(self, name: &str, attributes: &[(&str, &str)], others: &[Self]) -> Result<Self> {
        self.op(Op::parse(name, attributes.iter().copied())?, others)
    }

    pub(super) fn cast(self, dtype: DType) -> Result<Self> {
        if self.dtype() == dtype { Ok(self) } else { self.map(op::Cast::new(dtype)) }
    }

    /// In float32 if it is a narrower float, which would round between the steps of a formula.
    pub(super) fn widened(self) -> Result<Self> {
        self.cast(self.dtype().widened())
    }

    pub(super) fn binary(self, kind: Arithmetic, other: impl Operand<'g>) -> Result<Self> {
        let (a, b) = (self, other.beside(self)?);
        ensure!(a.dtype() == b.dtype(), "its inputs must have one data type, not {} and {}", a.dtype(), b.dtype());
        for (x, number, is_reversed) in [(a, b, false), (b, a, true)] {
            if x.dtype().is_float()
                && x.reads() != Reads::Constants
                && number.rank() <= x.rank()
                && let Some(kind) = with_number(kind, is_reversed)
                && !number.graph.follows_a_range(number.id, 8)
                && let Some(number) = number.number()
            {
                return x.map(op::Scalar::new(kind, number));
            }
        }
        // A plan keeps the channels last only if both are images.
        let is_on_images = a.rank().max(b.rank()) == 4;
        let aligned = |x: Self| if is_on_images && x.is_fixed() { x.with_axes(4 - x.rank(), 0) } else { Ok(x) };
        aligned(a)?.op(op::Binary::broadcast(kind), &[aligned(b)?])
    }

    pub(super) fn add(self, other: impl Operand<'g>) -> Result<Self> {
        self.binary(Arithmetic::Add, other)
    }

    pub(super) fn sub(self, other: impl Operand<'g>) -> Result<Self> {
        self.binary(Arithmetic::Sub, other)
    }

    pub(super) fn mul(self, other: impl Operand<'g>) -> Result<Self> {
        self.binary(Arithmetic::Mul, other)
    }

    pub(super) fn div(self, other: impl Operand<'g>) -> Result<Self> {
        self.binary(Arithmetic::Div, other)
    }

    pub(super) fn scale(self, factor: f64) -> Result<Self> {
        if factor == 1.0 { Ok(self) } else { self.mul(factor) }
    }

    pub(super) fn clip(self, low: f64, high: f64) -> Result<Self> {
        self.map(op::Clip::new(low, high))
    }

    /// A comparison, as bools.
    pub(super) fn is(self, kind: Arithmetic, other: impl Operand<'g>) -> Result<Self> {
        self.binary(kind, other)?.cast(DType::Bool)
    }

    /// `yes` where this is not zero, and `no` elsewhere.
    pub(super) fn choose(self, yes: Self, no: impl Operand<'g>) -> Result<Self> {
        let no = no.beside(yes)?;
        ensure!(yes.dtype() == no.dtype(), "it chooses between {} and {}", yes.dtype(), no.dtype());
        // A plan does the masking inside attention, if the mask is float32.
        let is_mask = yes.dtype() == DType::F32 && self.size() < yes.size().max(no.size());
        self.cast(if is_mask { DType::F32 } else { self.dtype() })?.numpy("_npi_where", &[], &[yes, no])
    }

    /// A reduction, which keeps its axes.
    pub(super) fn reduce(self, op: op::Reduce, axes: impl IntoIterator<Item = usize>) -> Result<Self> {
        let axes = signed(&Vec::from_iter(axes));
        if axes.is_empty() { Ok(self) } else { self.map(op.axis(axes).keepdims(true)) }
    }

    pub(super) fn sum(self, axes: impl IntoIterator<Item = usize>) -> Result<Self> {
        self.reduce(op::Reduce::sum(), axes)
    }

    pub(super) fn mean(self, axes: impl IntoIterator<Item = usize>) -> Result<Self> {
        self.reduce(op::Reduce::mean(), axes)
    }

    pub(super) fn matmul(self, other: Self) -> Result<Self> {
        self.numpy("_npi_matmul", &[], &[other])
    }
}

fn with_number(kind: Arithmetic, is_reversed: bool) -> Option<ScalarKind> {
    Some(match (kind, is_reversed) {
        (Arithmetic::Add, _) => ScalarKind::Plus,
        (Arithmetic::Mul, _) => ScalarKind::Mul,
        (Arithmetic::Sub, false) => ScalarKind::Minus,
        (Arithmetic::Sub, true) => ScalarKind::RMinus,
        (Arithmetic::Div, false) => ScalarKind::Div,
        (Arithmetic::Div, true) => ScalarKind::RDiv,
        (Arithmetic::Power, false) => ScalarKind::Power,
        _ => return None,
    })
}

/// Moving its elements. These add the same operators whatever the lengths are, so that graphs can be compared.
impl<'g> Value<'g> {
    pub(super) fn reshape(self, shape: &[usize]) -> Result<Self> {
        // MXNet 1.x has no scalars, and takes a zero for a code.
        if shape.is_empty() || shape.contains(&0) {
            let shape = mxrs_ops::operator::Attribute::write(&signed(shape));
            return self.numpy("_npx_reshape", &[("newshape", &shape)], &[]);
        }
        self.map(op::Reshape::new().shape(signed(shape)))
    }

    pub(super) fn flattened(self) -> Result<Self> {
        if self.rank() == 1 { Ok(self) } else { self.reshape(&[self.size()]) }
    }

    /// With more axes of length one, before its own and after them.
    pub(super) fn with_axes(self, before: usize, after: usize) -> Result<Self> {
        let axes = std::iter::repeat_n(0, before).chain(std::iter::repeat_n(-1, after));
        axes.into_iter().try_fold(self, |x, axis| x.map(op::ExpandDims::new(axis)))
    }

    pub(super) fn unsqueeze(self, axis: usize) -> Result<Self> {
        self.map(op::ExpandDims::new(axis as isize))
    }

    pub(super) fn squeeze(self, axes: &[usize]) -> Result<Self> {
        match axes.len() {
            0 => Ok(self),
            count if count < self.rank() => self.map(op::Squeeze::new().axis(signed(axes))),
            _ => self.map(op::Squeeze::new().axis(signed(axes)))?.reshape(&[]),
        }
    }

    /// Two in a row become one.
    pub(super) fn transpose(self, order: &[usize]) -> Result<Self> {
        let (rank, mut sorted) = (self.rank(), order.to_vec());
        sorted.sort_unstable();
        ensure!(sorted.into_iter().eq(0..rank), "the order {order:?} must name each of {rank} axes once");
        if order.is_sorted() {
            return Ok(self);
        }
        if let Some((op, inputs)) = self.producer()
            && let Some(earlier) = op.downcast::<op::Transpose>()
        {
            return inputs[0].transpose(&Vec::from_iter(order.iter().map(|&axis| earlier.axes[axis] as usize)));
        }
        self.map(op::Transpose::new().axes(signed(order)))
    }

    pub(super) fn move_axis(self, from: usize, to: usize) -> Result<Self> {
        let mut order: Vec<_> = (0..self.rank()).filter(|&axis| axis != from).collect();
        order.insert(to.min(order.len()), from);
        self.transpose(&order)
    }

    pub(super) fn slice(self, axis: usize, range: std::ops::Range<usize>) -> Result<Self> {
        let ends = signed(&[range.start, range.end]);
        self.map(op::SliceAxis::new(axis as isize, ends[0], Some(ends[1])))
    }

    /// What lies at one place along an axis, without that axis.
    pub(super) fn at(self, axis: usize, index: usize) -> Result<Self> {
        self.slice(axis, index..index + 1)?.squeeze(&[axis])
    }

    pub(super) fn reverse(self, axis: usize) -> Result<Self> {
        self.map(op::Reverse::new(vec![axis as isize]))
    }

    /// Adds axes in front, and repeats those of length one.
    pub(super) fn broadcast_to(self, shape: &[usize]) -> Result<Self> {
        let Some(more) = shape.len().checked_sub(self.rank()) else {
            bail!("shape {} does not broadcast to {}", self.shape(), Shape::from(shape));
        };
        if shape.is_empty() || shape.contains(&0) {
            let shape = mxrs_ops::operator::Attribute::write(&signed(shape));
            return self.numpy("_npi_broadcast_to", &[("shape", &shape)], &[]);
        }
        self.with_axes(more, 0)?.map(op::BroadcastTo::new(shape.to_vec()))
    }

    /// The slices at some indices, which are known to be in range.
    pub(super) fn take(self, axis: usize, indices: Self) -> Result<Self> {
        self.op(op::Take::new().axis(axis as isize), &[indices])
    }

    /// With so many elements more before and after each of the last axes.
    pub(super) fn pad(self, widths: &[[usize; 2]], fill: impl Operand<'g>) -> Result<Self> {
        let Some(first) = self.rank().checked_sub(widths.len()) else { bail!("it pads more axes than there are") };
        let all = [&vec![0; 2 * first], widths.as_flattened()].concat();
        let fill = fill.beside(self)?;
        if all.iter().all(|&width| width == 0) {
            return Ok(self);
        } else if let Some(fill) = fill.number().filter(|_| self.pads_as_image(&all)) {
            return self.map(op::Pad::new(op::PadMode::Constant, all).constant_value(fill));
        }
        let fill = fill.reshape(&[])?;
        (first..).zip(widths).try_fold(self, |x, (axis, &[before, after])| {
            let border = |width: usize| {
                let mut shape = x.shape();
                shape[axis] = width;
                (width > 0).then(|| fill.broadcast_to(&shape))
            };
            let parts: Vec<_> =
                [border(before), Some(Ok(x)), border(after)].into_iter().flatten().collect::<Result<_>>()?;
            x.graph.concat(&parts, axis)
        })
    }

    /// Whether [`op::Pad`] can add these widths.
    pub(super) fn pads_as_image(self, widths: &[usize]) -> bool {
        matches!(widths.len(), 8 | 10) && widths[..4] == [0; 4] && self.dtype().is_float() && self.size() > 0
    }
}
