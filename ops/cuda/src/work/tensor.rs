//! Arrays whose address is known only when their work runs.

use std::ops::Range;

use mxrs_base::Result;
use mxrs_base::geometry::{Channels, Selection};
use mxrs_storage::{DType, Shape, Spec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    /// The inputs and then the outputs.
    Operand(usize),
    Scratch,
    Notes,
}

/// So many bytes into a home.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub home: Home,
    pub offset: usize,
}

/// Elements of an operand or of scratch memory, at any strides.
#[derive(Clone, Debug)]
pub struct Tensor {
    start: Place,
    /// How many elements lie from `start` on. No view may reach past them.
    room: usize,
    dtype: DType,
    view: Selection,
}

impl Tensor {
    pub fn dense(home: Home, offset: usize, shape: &[usize], dtype: DType) -> Self {
        Self { start: Place { home, offset }, room: shape.iter().product(), dtype, view: Selection::whole(shape) }
    }

    pub fn specs(tensors: &[Self]) -> Result<Vec<Spec>> {
        tensors.iter().map(|tensor| Ok(Spec::new(tensor.shape(), tensor.dtype)?)).collect()
    }

    pub fn shape(&self) -> Shape {
        self.view.shape()
    }

    pub fn size(&self) -> usize {
        self.view.axes.iter().map(|axis| axis.0).product()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The type that kernels compute its elements in.
    pub fn computed(&self) -> DType {
        computed(self.dtype)
    }

    pub(super) fn axes(&self) -> &[(usize, isize)] {
        &self.view.axes
    }

    pub(super) fn room(&self) -> usize {
        self.room
    }

    /// Where its first element is.
    pub(crate) fn place(&self) -> Place {
        let (mut lowest, mut highest) = (self.view.first as isize, self.view.first as isize);
        for &(len, stride) in self.axes() {
            *(if stride < 0 { &mut lowest } else { &mut highest }) += (len as isize - 1) * stride;
        }
        assert!(self.size() == 0 || lowest >= 0 && highest < self.room as isize, "{self:?} leaves its memory");
        Place { offset: self.start.offset + self.view.first * self.dtype.size(), ..self.start }
    }

    /// Whether its elements follow each other in memory.
    pub(crate) fn is_dense(&self) -> bool {
        self.size() == 0 || Selection { first: 0, ..self.view.clone() }.is_whole(self.size())
    }

    /// Some elements of a dense tensor.
    pub fn selected(&self, selection: &Selection) -> Self {
        assert!(self.is_dense(), "{self:?} is not dense");
        Self { view: Selection { first: self.view.first + selection.first, ..selection.clone() }, ..self.clone() }
    }

    /// The first elements of a dense tensor, in any shape.
    pub fn reshaped(&self, shape: &[usize]) -> Self {
        self.selected(&Selection::whole(shape))
    }

    pub fn flat(&self) -> Self {
        self.reshaped(&[self.size()])
    }

    /// A dense tensor on three axes, with the channels in the middle.
    pub fn by_channel(&self, Channels { outer, count, inner }: Channels) -> Self {
        self.reshaped(&[outer, count, inner])
    }

    /// A vector that broadcasts along the middle of three axes.
    pub fn per_channel(&self) -> Self {
        self.reshaped(&[self.size(), 1])
    }

    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        part.view.narrow(axis, range.start, range.len(), 1);
        part
    }

    /// One position of an axis, without that axis.
    pub fn at(&self, axis: usize, position: usize) -> Self {
        let mut part = self.narrowed(axis, position..position + 1);
        part.view.axes.remove(axis);
        part
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        Self { view: self.view.permuted(order), ..self.clone() }
    }

    /// With its last two axes exchanged.
    pub fn transposed(&self) -> Self {
        let (mut other, rank) = (self.clone(), self.axes().len());
        other.view.axes.swap(rank - 2, rank - 1);
        other
    }
}

/// Kernels get f16 as f32.
pub(super) fn computed(dtype: DType) -> DType {
    dtype.widened()
}
