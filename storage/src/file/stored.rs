//! An array on its way out of a file or into one.

use super::elements::Encoding;
use crate::host_array::{HostArray, View};
use crate::shape::{Shape, Spec};
use crate::sparse::{SparseHostArray, StorageType};

/// An array of a file.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "either is small beside its elements")]
pub enum Stored {
    /// With all its elements.
    Dense(HostArray),
    /// Row-sparse or CSR.
    Sparse(SparseHostArray),
}

impl Stored {
    /// The shape and data type.
    pub fn spec(&self) -> &Spec {
        match self {
            Self::Dense(array) => array.spec(),
            Self::Sparse(array) => array.spec(),
        }
    }

    /// Dense, row-sparse or CSR.
    pub fn stype(&self) -> StorageType {
        if let Self::Sparse(array) = self { array.stype() } else { StorageType::Dense }
    }

    /// The bytes that it takes.
    pub fn bytes(&self) -> usize {
        if let Self::Sparse(array) = self { array.bytes() } else { self.spec().bytes() }
    }

    /// Borrows the array.
    pub fn view(&self) -> StoredView<'_> {
        match self {
            Self::Dense(array) => StoredView::Dense(array.view()),
            Self::Sparse(array) => StoredView::Sparse(array),
        }
    }
}

/// A borrowed array that can be saved.
#[derive(Clone, Copy, Debug)]
pub enum StoredView<'a> {
    /// With all its elements.
    Dense(View<'a>),
    /// Row-sparse or CSR.
    Sparse(&'a SparseHostArray),
}

impl<'a> From<View<'a>> for StoredView<'a> {
    fn from(array: View<'a>) -> Self {
        Self::Dense(array)
    }
}

impl<'a> From<&'a SparseHostArray> for StoredView<'a> {
    fn from(array: &'a SparseHostArray) -> Self {
        Self::Sparse(array)
    }
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) array: Stored,
    pub(super) form: Form,
}

impl Entry {
    pub(super) fn new(name: impl Into<String>, array: Stored) -> Self {
        Self { name: name.into(), array, form: Form::default() }
    }
}

/// An array on its way into a file.
pub(super) struct Record<'a> {
    pub(super) name: &'a str,
    pub(super) array: StoredView<'a>,
    pub(super) form: &'a Form,
}

/// What a file says about an array besides its values, kept so that it can be written again.
#[derive(Debug, Default)]
pub(super) struct Form {
    pub(super) has_name: bool,
    pub(super) is_v3: bool,
    /// The type that its elements had in the file.
    pub(super) encoding: Option<Encoding>,
    /// The type and the number of the device that it was saved from.
    pub(super) device: Option<[i32; 2]>,
    /// The shape of a sparse array's data. MXNet writes it without waiting for the array, so it can be stale.
    pub(super) data_shape: Option<Shape>,
    /// The storage type of a "none" array.
    pub(super) none: Option<i32>,
}
