//! The borrowed memory that an operator runs on.

use bytemuck::Pod;
use mxrs_base::number::{Number, narrow, typed, typed_mut, with_stored};
use mxrs_base::random::Stream;
use mxrs_storage::{Context, DType, Shape, Spec, View, ViewMut};
use smallvec::SmallVec;

/// What an operator runs on.
pub struct Call<'a, 'b> {
    /// Whose pool gives the workspace.
    pub context: Context,
    /// The inputs, less those that the operator updates.
    pub inputs: &'b [View<'b>],
    /// The outputs, and then the updated inputs.
    pub outputs: &'b mut [ViewMut<'a>],
    /// Drawn when the work was pushed.
    pub random: Stream,
}

impl<'b> Call<'_, 'b> {
    /// The first input's data type.
    pub(crate) fn dtype(&self) -> DType {
        self.inputs[0].dtype()
    }

    pub(crate) fn specs(&self) -> SmallVec<[&'b Spec; 5]> {
        self.inputs.iter().map(View::spec).collect()
    }

    pub(crate) fn shape(&self, input: usize) -> &'b Shape {
        self.inputs[input].shape()
    }

    pub(crate) fn input<T: Pod>(&self, index: usize) -> &'b [T] {
        typed(self.inputs[index].bytes())
    }

    pub(crate) fn output<T: Pod>(&mut self) -> &mut [T] {
        typed_mut(self.outputs[0].bytes())
    }

    /// An input of any data type, as f64.
    pub(crate) fn numbers(&self, input: usize) -> Vec<f64> {
        numbers(self.inputs[input])
    }

    /// An input of any data type, as counts. What is negative counts as zero.
    pub(crate) fn counts(&self, input: usize) -> Vec<usize> {
        self.numbers(input).into_iter().map(|number| number as usize).collect()
    }

    /// Fills an output of any data type.
    pub(crate) fn set(&mut self, output: usize, values: &[f64]) {
        let output = &mut self.outputs[output];
        with_stored!(output.spec().dtype(), T => narrow::<T>(values, typed_mut(output.bytes())));
    }

    /// The first `N` outputs. Those that the operator does not have are empty.
    pub(crate) fn outputs<T: Pod, const N: usize>(&mut self) -> [&mut [T]; N] {
        let mut outputs = self.outputs.iter_mut();
        std::array::from_fn(|_| outputs.next().map_or(&mut [][..], |output| typed_mut(output.bytes())))
    }
}

/// Values of any data type, as f64.
pub(crate) fn numbers(view: View<'_>) -> Vec<f64> {
    with_stored!(view.dtype(), T => typed::<T>(view.bytes()).iter().map(|x| x.as_f64()).collect())
}
