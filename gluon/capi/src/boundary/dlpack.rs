//! DLPack's tensors, by which libraries lend each other arrays in host memory.

use std::ffi::{c_int, c_void};
use std::ptr::{fn_addr_eq, null};

use mxrs_base::{Result, bail, ensure};
use mxrs_engine::Access;
use mxrs_ops::Array;
use mxrs_ops::launch::Launch;
use mxrs_storage::{Context, DType, Shape, Spec, View};

use super::pointers::{Count, List};

const CPU: c_int = 1;

type Deleter = extern "C" fn(*mut Managed);

/// `DLManagedTensor`.
#[repr(C)]
pub struct Managed {
    data: *const u8,
    device: [c_int; 2],
    rank: c_int,
    /// The kind of number, and its bits.
    element: [u8; 2],
    lanes: u16,
    shape: List<i64>,
    strides: List<i64>,
    byte_offset: u64,
    owner: *mut c_void,
    deleter: Option<Deleter>,
}

/// One of ours, with what its pointers point into.
#[repr(C)]
struct Exported {
    managed: Managed,
    shape: Vec<i64>,
    array: Array,
}

fn element(dtype: DType) -> [u8; 2] {
    match dtype {
        DType::I8 | DType::I32 | DType::I64 => [0, 8 * dtype.size() as u8],
        DType::U8 => [1, 8],
        DType::Bool => [1, 1],
        DType::F16 | DType::F32 | DType::F64 => [2, 8 * dtype.size() as u8],
    }
}

extern "C" fn free_exported(managed: *mut Managed) {
    // SAFETY: only `Tensor::lending` gives out this deleter, with the first field of such a box.
    drop(unsafe { Box::from_raw(managed.cast::<Exported>()) });
}

/// A pointer to a [`Managed`].
#[repr(transparent)]
pub struct Tensor(*mut Managed);

impl Tensor {
    /// Lends the array's own memory, once all work on it has ended.
    pub fn lending(array: &Array) -> Result<Self> {
        ensure!(!array.context().is_gpu(), "DLPack takes only arrays on a CPU; copy this one there first");
        // The borrower may write, so what was derived from the old values must go.
        let mut write = Launch::new("to_dlpack");
        write.write(array, Access::Update);
        write.push(|_, _| Ok(()))?;
        let data = Array::read_all(&[array], |views| Ok(views[0].bytes().as_ptr()))?;
        let shape: Vec<_> = array.shape().iter().map(|&len| len as i64).collect();
        let managed = Managed {
            data,
            device: [CPU, array.context().id() as c_int],
            rank: shape.len() as c_int,
            element: element(array.dtype()),
            lanes: 1,
            shape: List(shape.as_ptr()),
            strides: List(null()),
            byte_offset: 0,
            owner: std::ptr::null_mut(),
            deleter: Some(free_exported),
        };
        Ok(Self(Box::into_raw(Box::new(Exported { managed, shape, array: array.clone() })).cast()))
    }

    /// The array that was lent if it is ours, and otherwise a copy. On success the tensor is given back to its owner.
    pub fn into_array(self) -> Result<Array> {
        let list = List(self.0.cast_const());
        let managed = &list.items(1)?[0];
        let array = if managed.deleter.is_some_and(|deleter| fn_addr_eq(deleter, free_exported as Deleter)) {
            List(self.0.cast_const().cast::<Exported>()).items(1)?[0].array.clone()
        } else {
            managed.copy()?
        };
        self.free();
        Ok(array)
    }

    pub fn free(self) {
        // SAFETY: the caller gives a tensor that has not been freed, or null.
        if let Some(deleter) = unsafe { self.0.as_ref() }.and_then(|managed| managed.deleter) {
            deleter(self.0);
        }
    }
}

impl Managed {
    fn copy(&self) -> Result<Array> {
        ensure!(self.device[0] == CPU, "DLPack's tensor must be on a CPU, not on device type {}", self.device[0]);
        let Some(&dtype) = DType::ALL.iter().find(|&&dtype| element(dtype) == self.element && self.lanes == 1) else {
            bail!("arrays cannot hold DLPack's type {:?} with {} lanes", self.element, self.lanes)
        };
        let shape: Shape = self.shape.items(self.rank)?.iter().map(|len| len.count()).collect::<Result<_>>()?;
        let spec = Spec::new(&shape, dtype)?;
        if !self.strides.is_null() {
            let mut axes = self.strides.items(self.rank)?.iter().enumerate().filter(|(axis, _)| shape[*axis] > 1);
            let is_dense = axes.all(|(axis, &stride)| stride == shape[axis + 1..].iter().product::<usize>() as i64);
            ensure!(is_dense, "DLPack's tensor must be contiguous, in row-major order");
        }
        let bytes = List(self.data.wrapping_add(self.byte_offset.count()?));
        Array::from_view(View::new(&spec, bytes.items(spec.bytes())?)?, Context::default())
    }
}
