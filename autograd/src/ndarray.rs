//! The array type: making one, reading it and writing to it.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use mxrs_base::{bail, ensure};
use mxrs_engine::fork::lock;
use mxrs_graph::GradReq;
use mxrs_ops::{Array, Error, Result};
use mxrs_storage::{Context, DType, Element, Shape, Spec, WatchedSpec};

use crate::mode::{Mode, is_tracing};
use crate::tape::{Leaf, Link, Linked};

/// An array on a device, which remembers how it was computed while [`record`](crate::record) is on.
///
/// Clones are the same array. Calls return at once and compute in the background, and reading waits.
///
/// [`slice`](Self::slice) and the reshapes give views, through which a write reaches the source. Other slices, splits,
/// transposes, reversals and broadcasts are copies, which refuse a write so that it is not lost.
///
/// Integers with a whole number of their type stay integers, and the result fails if it overflows. A division, or any
/// other number, gives float32 for uint8 and int8, and float64 for int32 and int64.
#[derive(Clone)]
pub struct NDArray(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) value: Value,
    link: Mutex<Option<Link>>,
    /// The operator that made it, if that gave a copy where NumPy gives a view.
    copied_by: OnceLock<&'static str>,
}

pub(crate) enum Value {
    Real(Array),
    Traced(Traced),
}

/// A stand-in for an array: it has a shape but no values.
pub(crate) struct Traced {
    pub(crate) spec: Spec,
    /// What the traced function sees of `spec`.
    pub(crate) watched: WatchedSpec,
    pub(crate) context: Context,
    pub(crate) trace: u64,
    /// Its place among that trace's stand-ins.
    pub(crate) index: usize,
}

impl From<Array> for NDArray {
    fn from(array: Array) -> Self {
        Self::new(Value::Real(array), None)
    }
}

impl NDArray {
    pub(crate) fn new(value: Value, link: Option<Link>) -> Self {
        Self(Arc::new(Inner { value, link: Mutex::new(link), copied_by: OnceLock::new() }))
    }

    pub(crate) fn from_linked((array, link): Linked) -> Self {
        Self::new(Value::Real(array), link)
    }

    pub(crate) fn into_linked(self) -> Result<Linked> {
        Ok((self.array()?.clone(), self.link()))
    }

    /// A copy of `values`, which are in row-major order.
    pub fn from_slice<T: Element>(values: &[T], shape: impl Into<Shape>, context: Context) -> Result<Self> {
        Ok(Array::from_slice(values, shape, context)?.into())
    }

    /// The shape and data type.
    pub fn spec(&self) -> &Spec {
        match &self.0.value {
            Value::Real(array) => array.spec(),
            Value::Traced(traced) => traced.watched.spec(),
        }
    }

    /// [`spec`](Self::spec) for code whose graph does not depend on the lengths, and so ties an export to none.
    pub fn spec_for_checks(&self) -> &Spec {
        match &self.0.value {
            Value::Real(array) => array.spec(),
            Value::Traced(traced) => &traced.spec,
        }
    }

    /// The length along each axis.
    pub fn shape(&self) -> &Shape {
        self.spec().shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.spec_for_checks().dtype()
    }

    /// The device that holds it.
    pub fn context(&self) -> Context {
        match &self.0.value {
            Value::Real(array) => array.context(),
            Value::Traced(traced) => traced.context,
        }
    }

    /// The same memory without its history, as executors and checkpoints take it.
    ///
    /// While a block is being hybridized this fails, and so does every other way to read or write values: the plan
    /// would repeat what was done with them once, whatever the input.
    pub fn array(&self) -> Result<&Array> {
        match &self.0.value {
            _ if is_tracing() => bail!("a hybridized block cannot read or overwrite an array's values in its forward"),
            Value::Real(array) => Ok(array),
            Value::Traced(_) => bail!("this array stood in for others while a block was hybridized, and has no values"),
        }
    }

    /// Waits until the values are there, and returns the error of the work that computes them, if it failed.
    pub fn wait(&self) -> Result<()> {
        self.array()?.wait()
    }

    /// The values in row-major order. Fails unless `T` is the array's data type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.array()?.to_vec()
    }

    /// The value of an array with one element.
    pub fn to_scalar<T: Element>(&self) -> Result<T> {
        ensure!(self.spec().size() == 1, "an array of shape {} is not one value", self.shape());
        Ok(self.to_vec()?[0])
    }

    /// Overwrites the values with those of `source`, which has the same shape and data type, on any device.
    pub fn assign(&self, source: &Self) -> Result<()> {
        self.writable(source)?.assign(source.array()?)
    }

    /// Adds an array of the same shape in place.
    pub fn accumulate(&self, addend: &Self) -> Result<()> {
        self.writable(addend)?.accumulate(addend.array()?)
    }

    /// Sets every element to `value`. An integer type must be able to hold it.
    pub fn fill(&self, value: f64) -> Result<()> {
        self.writable(self)?.fill(value)
    }

    fn writable(&self, source: &Self) -> Result<&Array> {
        let recorded = Mode::current().recording && (self.is_recorded() || source.is_recorded());
        ensure!(!recorded, "a write in place cannot be recorded; compute a new array, or write inside pause()");
        self.refuse_lost_write()?;
        self.array()
    }

    pub(crate) fn refuse_lost_write(&self) -> Result<()> {
        let Some(operator) = self.copied_by() else { return Ok(()) };
        bail!(
            "this array is a copy that {operator} made, so a write to it would not reach its source; write to the \
             source with set(), or to a slice() of its rows, or else to a copy() of this array"
        )
    }

    pub(crate) fn copied_by(&self) -> Option<&'static str> {
        self.0.copied_by.get().copied()
    }

    pub(crate) fn set_copied_by(&self, operator: Option<&'static str>) {
        if let Some(operator) = operator {
            self.0.copied_by.get_or_init(|| operator);
        }
    }

    /// Gives the array a gradient of zeros, which [`backward`](Self::backward) fills, and forgets its history.
    ///
    /// [`GradReq::Null`] takes the gradient away.
    pub fn attach_grad(&self, grad_req: GradReq) -> Result<()> {
        let array = self.array()?;
        let leaf = if grad_req == GradReq::Null {
            None
        } else {
            ensure!(self.dtype().is_float(), "an array of {} cannot have a gradient; cast it first", self.dtype());
            Some(Link::Leaf(Arc::new(Leaf::new(array, grad_req))))
        };
        *lock(&self.0.link) = leaf;
        Ok(())
    }

    /// The gradient. It stays the same array from one backward pass to the next.
    pub fn grad(&self) -> Result<Self> {
        match self.link() {
            Some(Link::Leaf(leaf)) => Ok(leaf.gradient()?.into()),
            _ => Err(Error::Invalid("the array has no gradient; call attach_grad before recording".into())),
        }
    }

    /// Whether gradients can pass back through it: it has one attached, or was recorded from an array that has.
    pub fn is_recorded(&self) -> bool {
        self.link().is_some()
    }

    /// Whether a backward pass has reached this array since the last time that this was asked.
    #[doc(hidden)]
    pub fn take_fresh_grad(&self) -> bool {
        matches!(self.link(), Some(Link::Leaf(leaf)) if leaf.take_fresh())
    }

    pub(crate) fn link(&self) -> Option<Link> {
        lock(&self.0.link).clone()
    }
}

impl fmt::Debug for NDArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NDArray({} on {})", self.spec(), self.context())
    }
}
