//! The pointers in MXNet's signatures, by what each is for.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use mxrs_base::{Error, Result, ensure};

fn is_null() -> Error {
    Error::Invalid("an argument of the C API is a null pointer".into())
}

/// A length as one of C's integer types.
pub trait Count: Copy {
    fn count(self) -> Result<usize>;
}

impl<T: TryInto<usize> + Copy> Count for T {
    fn count(self) -> Result<usize> {
        self.try_into().map_err(|_| Error::Invalid("a length or an index is negative".into()))
    }
}

/// An array, whose length is another argument.
#[repr(transparent)]
pub struct List<T>(pub(super) *const T);

impl<T> List<T> {
    pub const NULL: Self = Self(null());

    pub fn of(items: &'static [T]) -> Self {
        Self(items.as_ptr())
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn items(&self, len: impl Count) -> Result<&[T]> {
        match len.count()? {
            0 => Ok(&[]),
            _ if self.is_null() => Err(is_null()),
            // SAFETY: the caller gives that many, and leaves them alone during the call.
            len => Ok(unsafe { std::slice::from_raw_parts(self.0, len) }),
        }
    }
}

impl List<Text> {
    pub fn texts(&self, len: impl Count) -> Result<Vec<&str>> {
        self.items(len)?.iter().map(Text::read).collect()
    }

    /// These as keys, each with its value.
    pub fn paired<'a>(&'a self, values: &'a Self, len: impl Count) -> Result<Vec<(&'a str, &'a str)>> {
        Ok(self.texts(len)?.into_iter().zip(values.texts(len)?).collect())
    }
}

impl<T> List<Handle<T>> {
    pub fn objects(&self, len: impl Count) -> Result<Vec<&T>> {
        self.items(len)?.iter().map(Handle::get).collect()
    }
}

impl<T> Clone for List<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<T> {}

/// Memory of the caller's that is to be filled.
#[repr(transparent)]
pub struct ListMut<T>(*mut T);

impl<T: Copy> ListMut<T> {
    pub fn fill(self, values: &[T]) -> Result<()> {
        if !values.is_empty() {
            ensure!(!self.0.is_null(), "{}", is_null());
            // SAFETY: the function has checked the length that the caller gave against that of `values`.
            unsafe { self.0.copy_from(values.as_ptr(), values.len()) };
        }
        Ok(())
    }
}

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(&self, value: T) -> Result<()> {
        ensure!(!self.0.is_null(), "{}", is_null());
        // SAFETY: the caller gives room for one.
        unsafe { self.0.write(value) };
        Ok(())
    }

    /// For a result that the caller may decline with a null pointer.
    pub fn offer(&self, value: T) -> Result<()> {
        if self.0.is_null() { Ok(()) } else { self.set(value) }
    }

    pub fn set_count(&self, count: usize) -> Result<()>
    where
        T: TryFrom<usize>,
    {
        self.set(count.try_into().map_err(|_| Error::Invalid(format!("{count} is too large for the C API")))?)
    }

    /// What the caller has put there, where the argument goes both ways.
    pub fn given(&self) -> Result<T>
    where
        T: Copy,
    {
        // SAFETY: the caller has initialised it.
        unsafe { self.0.as_ref() }.copied().ok_or_else(is_null)
    }
}

impl<T> Out<List<T>> {
    /// For items that belong to an object of the caller's, and last until it frees that.
    pub fn point_to(&self, items: &[T]) -> Result<()> {
        self.set(List(items.as_ptr()))
    }
}

impl<T> Out<Handle<T>> {
    /// Hands a new object to the caller, who frees it.
    pub fn give(&self, object: impl Into<T>) -> Result<()> {
        ensure!(!self.0.is_null(), "{}", is_null());
        self.set(Handle::new(object.into()))
    }
}

/// A string that ends in a zero byte.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(pub(super) *const c_char);

// SAFETY: one that is shared was made by `of`, and is constant.
unsafe impl Sync for Text {}
// SAFETY: as above.
unsafe impl Send for Text {}

impl Text {
    pub const NULL: Self = Self(null());

    pub const fn of(text: &'static CStr) -> Self {
        Self(text.as_ptr())
    }

    pub fn optional(&self) -> Result<Option<&str>> {
        (!self.0.is_null()).then(|| self.read()).transpose()
    }

    pub fn read(&self) -> Result<&str> {
        ensure!(!self.0.is_null(), "{}", is_null());
        // SAFETY: the caller gives a string, and leaves it alone during the call.
        let text = unsafe { CStr::from_ptr(self.0) };
        text.to_str().map_err(|_| Error::Invalid(format!("the text {:?} is not UTF-8", text.to_string_lossy())))
    }
}

/// An object of the library's that the caller holds.
#[repr(transparent)]
pub struct Handle<T>(*const T);

impl<T> Handle<T> {
    pub const NULL: Self = Self(null());

    pub fn new(object: T) -> Self {
        Self::sharing(Arc::new(object))
    }

    pub fn sharing(object: Arc<T>) -> Self {
        Self(Arc::into_raw(object))
    }

    /// For what is never freed, such as an operator.
    pub fn of(object: &'static T) -> Self {
        Self(object)
    }

    pub fn optional(&self) -> Option<&T> {
        // SAFETY: it came from one of the functions above, and the caller has not freed it.
        unsafe { self.0.as_ref() }
    }

    pub fn get(&self) -> Result<&T> {
        self.optional().ok_or_else(is_null)
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

/// A [`Handle`] that the caller gives back.
#[repr(transparent)]
pub struct Owned<T>(*const T);

impl<T> Owned<T> {
    pub fn free(self) -> Result<()> {
        if !self.0.is_null() {
            // SAFETY: it came from `Handle::sharing`, and the caller frees it once.
            drop(unsafe { Arc::from_raw(self.0) });
        }
        Ok(())
    }
}

/// A pointer of the caller's, which goes back to its callbacks unread.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Opaque(*mut c_void);

// SAFETY: the library never reads through it, and MXNet too calls callbacks from any thread.
unsafe impl Send for Opaque {}
// SAFETY: as above.
unsafe impl Sync for Opaque {}

impl Opaque {
    pub const NULL: Self = Self(null_mut());
}
