//! What an `NDArrayHandle` points to.

use std::fs::File;
use std::sync::{Arc, Mutex};

use mxrs_autograd::{NDArray, front_end};
use mxrs_base::{Error, Result, ensure};
use mxrs_engine::fork::lock;
use mxrs_graph::GradReq;
use mxrs_ops::operator::Attribute;
use mxrs_ops::{Array, Op, Snapshot};
use mxrs_storage::{Context, DType, HostArray, Shape, Spec, StorageType};

#[cfg(unix)]
use crate::boundary::shared_memory;
use crate::device::Device;
use crate::sparse::Sparse;

/// A handle. A recorded write gives it a new history, which other handles to the same memory do not get.
pub struct Tensor(Mutex<Value>);

/// An array with all that MXNet knows about it. Clones share its memory.
#[derive(Clone)]
pub struct Value {
    pub array: NDArray,
    pub device: Device,
    /// `None` if it is dense.
    pub sparse: Option<Arc<Sparse>>,
    pub gradient: Option<Arc<Gradient>>,
    /// Whether a backward pass has reached it since a trainer last said otherwise.
    pub has_fresh_gradient: bool,
    /// Whether it is a variable or was recorded from one, even one that takes no gradient.
    pub is_tracked: bool,
    /// Whether it only waits for an operator to give it a shape and values.
    pub is_placeholder: bool,
    /// What other processes map to reach its memory.
    pub shared: Option<Arc<File>>,
}

/// Where a variable's gradient goes.
pub struct Gradient {
    pub value: Value,
    pub grad_req: GradReq,
}

impl Tensor {
    pub fn value(&self) -> Value {
        lock(&self.0).clone()
    }

    pub fn set(&self, value: Value) {
        // Dropping the old one may call the front end, which must not happen under the lock.
        let old = std::mem::replace(&mut *lock(&self.0), value);
        drop(old);
    }
}

impl<T: Into<Value>> From<T> for Tensor {
    fn from(value: T) -> Self {
        Self(Mutex::new(value.into()))
    }
}

impl From<NDArray> for Value {
    fn from(array: NDArray) -> Self {
        Self {
            device: array.context().into(),
            array,
            sparse: None,
            gradient: None,
            has_fresh_gradient: false,
            is_tracked: false,
            is_placeholder: false,
            shared: None,
        }
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        NDArray::from(array).into()
    }
}

pub fn dtype_of(code: i32) -> Result<DType> {
    DType::from_code(code)
        .ok_or_else(|| Error::Invalid(format!("mxrs has no arrays of the data type with code {code}")))
}

pub fn numbers(array: &NDArray) -> Result<Vec<f64>> {
    array.detach()?.astype(DType::F64)?.to_vec()
}

/// With exactly these lengths, which may be zero.
pub fn reshaped<T: Clone>(array: &NDArray, lengths: &[T]) -> Result<NDArray>
where
    Vec<T>: Attribute,
{
    array.apply(Op::parse("_np_reshape", [("newshape", &lengths.to_vec().write()[..])])?, &[])
}

impl Value {
    pub fn empty(spec: Spec, device: Device) -> Result<Self> {
        #[cfg(unix)]
        if device == Device::SHARED {
            return Self::mapping(shared_memory::create(spec.bytes())?, spec);
        }
        Ok(Self { device, ..Array::allocate(spec, device.context())?.into() })
    }

    /// An array in the shared memory of this file.
    #[cfg(unix)]
    pub fn mapping(file: File, spec: Spec) -> Result<Self> {
        let array = Array::from(HostArray::new(spec.clone(), shared_memory::map(&file, spec.bytes())?)?);
        Ok(Self { device: Device::SHARED, shared: shared_memory::can_keep(&file).then(|| file.into()), ..array.into() })
    }

    /// A result on the device's context, as an array of that device.
    pub fn on(self, device: Device) -> Result<Self> {
        if device != Device::SHARED {
            return Ok(Self { device, ..self });
        }
        let shared = Self::empty(self.spec().clone(), device)?;
        shared.copy_from(self.memory()?).map(|()| shared.stored_as(self.stype()))
    }

    /// Zeros, since a program that reads before it writes must not see another array's values.
    pub fn zeros(shape: impl Into<Shape>, dtype: DType, device: Device, stype: StorageType) -> Result<Self> {
        let zeros = Self::empty(Spec::new(shape, dtype)?, device)?;
        zeros.memory()?.fill(0.0).map(|()| zeros.stored_as(stype))
    }

    pub fn stored_as(self, stype: StorageType) -> Self {
        Self { sparse: Sparse::of(stype), ..self }
    }

    pub fn stype(&self) -> StorageType {
        self.sparse.as_ref().map_or(StorageType::Dense, |sparse| sparse.stype())
    }

    pub fn spec(&self) -> &Spec {
        self.array.spec()
    }

    pub fn memory(&self) -> Result<&Array> {
        self.array.array()
    }

    /// The same memory without a history or a gradient.
    pub fn detached(&self) -> Result<Self> {
        let Self { device, sparse, shared, .. } = self;
        Ok(Self { device: *device, sparse: sparse.clone(), shared: shared.clone(), ..self.memory()?.clone().into() })
    }

    /// What an operator gets. As in MXNet, an array whose record a backward pass has freed is a constant.
    pub fn operand(&self) -> Result<NDArray> {
        self.sparse.iter().try_for_each(|sparse| sparse.check(&self.array))?;
        if front_end::is_spent(&self.array) { self.array.detach() } else { Ok(self.array.clone()) }
    }

    /// The operand of work on `context`. MXNet's CPU contexts can read each other's arrays.
    pub fn operand_on(&self, context: Context) -> Result<NDArray> {
        let (operand, own) = (self.operand()?, self.array.context());
        if own.is_gpu() || context.is_gpu() { Ok(operand) } else { operand.as_in_context(context) }
    }

    /// A part or another shape of its memory.
    pub fn view(&self, make: impl FnOnce(&NDArray) -> Result<NDArray>) -> Result<Self> {
        let is_tracked = self.is_tracked && mxrs_autograd::is_recording();
        Ok(Self { device: self.device, is_tracked, ..make(&self.operand()?)?.into() })
    }

    /// The same memory as a variable, whose gradient goes to `gradient`. That of bools stays as it is.
    pub fn marked(&self, gradient: &Self, grad_req: GradReq) -> Result<Self> {
        Snapshot::outlast_writes();
        let (own, its) = (self.spec(), gradient.spec());
        ensure!(own.shape() == its.shape(), "an array of {own} cannot have a gradient of {its}");
        let attached = Gradient { value: gradient.detached()?, grad_req };
        let mut variable = Self { gradient: Some(attached.into()), is_tracked: true, ..self.detached()? };
        if own.dtype().is_float() || (own == its && own.dtype() != DType::Bool) {
            variable.array = front_end::variable(self.memory()?, gradient.memory()?, grad_req)?;
        }
        Ok(variable)
    }

    /// It as the gradient at `output`, which may be of another data type or on another device.
    pub fn as_head_of(&self, output: &NDArray) -> Result<NDArray> {
        let head = self.operand()?.as_in_context(output.context())?;
        let head = if head.dtype() == output.dtype() { head } else { head.astype(output.dtype())? };
        match head.shape() == output.shape() {
            true => Ok(head),
            false if head.spec().size() == output.spec().size() => head.reshape_like(&output.detach()?),
            // MXNet never looks at the head of a shape or a size.
            false if !output.dtype().is_float() => output.detach()?.zeros_like(),
            false => Ok(head),
        }
    }

    /// Overwrites the values, from any device and data type.
    pub fn copy_from(&self, source: &Array) -> Result<()> {
        let (target, dtype) = (self.memory()?, self.spec().dtype());
        let fits = source.shape() == target.shape() || [source, target].iter().all(|it| it.spec().size() == 1);
        ensure!(fits, "an array of shape {} cannot be written to one of {}", source.shape(), target.shape());
        if source.coincides_with(target) {
            return Ok(());
        }
        let source = NDArray::from(source.reshape(target.shape())?);
        let source = if source.dtype() == dtype { source } else { source.astype(dtype)? };
        target.assign(source.array()?)
    }
}
