//! DLPack's tensors, by which libraries lend each other arrays in host memory.

use std::ffi::{c_int, c_void};
use std::ops::{Deref, DerefMut};
use std::ptr::{NonNull, fn_addr_eq, null};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_base::{Result, bail, ensure};
use mxrs_engine::Access;
use mxrs_engine::fork::lock;
use mxrs_ops::launch::Launch;
use mxrs_ops::{Array, Loan};
use mxrs_storage::{Buffer, DType, HostArray, Shape, Spec};

use super::callbacks::is_front_end_gone;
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
    loan: Loan,
}

fn element(dtype: DType) -> [u8; 2] {
    match dtype {
        DType::I8 | DType::I32 | DType::I64 => [0, 8 * dtype.size() as u8],
        DType::U8 => [1, 8],
        DType::Bool => [1, 1],
        DType::BF16 => [4, 16],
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
        let loan = Loan::of(array);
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
        Ok(Self(Box::into_raw(Box::new(Exported { managed, shape, loan })).cast()))
    }

    /// An array over the tensor's memory. On success the tensor goes back to its owner when that array has gone.
    ///
    /// If it `is_transient`, only the memory lasts beyond this call, and its description does not.
    pub fn into_array(self, is_transient: bool) -> Result<Array> {
        let list = List(self.0.cast_const());
        let managed = &list.items(1)?[0];
        if managed.deleter.is_some_and(|deleter| fn_addr_eq(deleter, free_exported as Deleter)) {
            let array = List(self.0.cast_const().cast::<Exported>()).items(1)?[0].loan.array().clone();
            self.free();
            return Ok(array);
        }
        let (spec, start) = managed.elements()?;
        // SAFETY: it is valid, and holds nothing that is dropped.
        let description = is_transient.then(|| Box::new(unsafe { self.0.read() }));
        let borrowed = Borrowed { start, len: spec.bytes(), owner: Some(Owner { tensor: self, description }) };
        Ok(HostArray::new(spec, Buffer::foreign(borrowed))?.into())
    }

    pub fn free(self) {
        // SAFETY: the caller gives a tensor that has not been freed, or null.
        if let Some(deleter) = unsafe { self.0.as_ref() }.and_then(|managed| managed.deleter) {
            deleter(self.0);
        }
    }
}

impl Managed {
    fn elements(&self) -> Result<(Spec, NonNull<u8>)> {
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
        let start =
            NonNull::new(self.data.cast_mut()).map(|data| data.as_ptr().wrapping_add(self.byte_offset as usize));
        match start.and_then(NonNull::new) {
            _ if spec.bytes() == 0 => Ok((spec, NonNull::dangling())),
            Some(start) if start.addr().get().is_multiple_of(dtype.size()) => Ok((spec, start)),
            _ => bail!("DLPack's tensor must have memory that is aligned for {dtype}; give a copy of it"),
        }
    }
}

/// What it takes to give a tensor back.
struct Owner {
    tensor: Tensor,
    /// Takes the place of one that has not lasted.
    description: Option<Box<Managed>>,
}

/// The memory of another library's tensor.
struct Borrowed {
    start: NonNull<u8>,
    len: usize,
    owner: Option<Owner>,
}

// SAFETY: DLPack lets any thread use a tensor and give it back.
unsafe impl Send for Owner {}
// SAFETY: as above.
unsafe impl Send for Borrowed {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for Borrowed {}

impl Deref for Borrowed {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the memory lasts until it is given back. Programs keep the lender's writes apart from ours.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Borrowed {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

/// A deleter may take Python's lock and run any code, which one of the engine's threads must not. So it waits here.
static UNUSED: Mutex<Vec<Owner>> = Mutex::new(Vec::new());
static ANY_UNUSED: AtomicBool = AtomicBool::new(false);

impl Drop for Borrowed {
    fn drop(&mut self) {
        lock(&UNUSED).extend(self.owner.take());
        ANY_UNUSED.store(true, Ordering::Release);
    }
}

/// Gives back the tensors that no array uses any more. It is called on the front end's threads.
pub(super) fn give_back_unused() {
    if !ANY_UNUSED.load(Ordering::Relaxed) || !ANY_UNUSED.swap(false, Ordering::Acquire) || is_front_end_gone() {
        return;
    }
    let unused = std::mem::take(&mut *lock(&UNUSED));
    for Owner { tensor, mut description } in unused {
        description.as_deref_mut().map_or(tensor, |description| Tensor(description)).free();
    }
}
