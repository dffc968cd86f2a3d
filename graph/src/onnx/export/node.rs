//! An MXNet node as its translation sees it: its operator, inputs and shapes.

use std::cell::RefCell;
use std::collections::HashMap;

use mxrs_base::ensure;
use mxrs_ops::{Error, Op, Result};
use mxrs_storage::DType;

use super::graph::{Graph, Value};
use crate::analysis::open::{Length, Sampled};

/// For each length that varies, the first value that has it, and on which axis.
pub(super) type Known<'g> = HashMap<Length, (Value<'g>, i64)>;

pub(super) struct Node<'a, 'g> {
    pub(super) op: &'a Op,
    pub(super) graph: &'g Graph,
    pub(super) inputs: Vec<Value<'g>>,
    layouts: Vec<&'a Sampled>,
    outputs: &'a [Sampled],
    known: &'a Known<'g>,
    later_outputs: RefCell<Vec<Value<'g>>>,
}

impl<'a, 'g> Node<'a, 'g> {
    pub(super) fn new(
        op: &'a Op,
        graph: &'g Graph,
        inputs: impl Iterator<Item = (Value<'g>, &'a Sampled)>,
        outputs: &'a [Sampled],
        known: &'a Known<'g>,
    ) -> Self {
        let (inputs, layouts) = inputs.unzip();
        Self { op, graph, inputs, layouts, outputs, known, later_outputs: RefCell::default() }
    }

    /// Every output, in the data type that MXNet gives it.
    pub(super) fn finish(&self, first: Value<'g>) -> Result<Vec<Value<'g>>> {
        let values = [vec![first], self.later_outputs.take()].concat();
        ensure!(values.len() >= self.outputs.len(), "with {} outputs", self.outputs.len());
        Ok(values.into_iter().zip(self.outputs).map(|(value, layout)| value.cast(layout.dtype)).collect())
    }

    /// Ends the translation of an operator that has several outputs.
    pub(super) fn several(&self, values: impl IntoIterator<Item = Value<'g>>) -> Result<Value<'g>> {
        let mut values = values.into_iter();
        let first = values.next().ok_or_else(|| Error::Invalid("without outputs".into()));
        self.later_outputs.replace(values.collect());
        first
    }

    /// A number that meets the [wide](Value::wide) data. Beside integers, it is first brought into their range.
    pub(super) fn scalar(&self, number: f64) -> Value<'g> {
        let dtype = Some(self.data().dtype).filter(|&dtype| dtype != DType::F16).unwrap_or(DType::F32);
        self.graph.numbers(&[number], &[], dtype).wide()
    }

    /// An axis of the first input, counted from the front.
    pub(super) fn axis(&self, axis: isize) -> i64 {
        (axis as i64).rem_euclid(self.rank(0).max(1))
    }

    pub(super) fn axes(&self, axes: &[isize]) -> Vec<i64> {
        axes.iter().map(|&axis| self.axis(axis)).collect()
    }

    pub(super) fn data(&self) -> Value<'g> {
        self.inputs[0]
    }

    pub(super) fn shape(&self, input: usize) -> &'a [Length] {
        &self.layouts[input].shape
    }

    pub(super) fn rank(&self, input: usize) -> i64 {
        self.shape(input).len() as i64
    }

    pub(super) fn output(&self) -> &'a Sampled {
        &self.outputs[0]
    }

    pub(super) fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// The length of an input's axis, for a translation that must know it beforehand.
    pub(super) fn fixed(&self, input: usize, axis: i64) -> Result<i64> {
        let len = self.shape(input)[axis as usize].fixed();
        len.ok_or_else(|| Error::Invalid(format!("when the length of axis {axis} of its input is symbolic")))
    }

    pub(super) fn fixed_output(&self, axis: i64) -> Result<i64> {
        self.output().shape[axis as usize].fixed().ok_or_else(symbolic_output)
    }

    /// The length of an input's axis, as a list of one.
    pub(super) fn len(&self, input: usize, axis: i64) -> Value<'g> {
        self.fixed(input, axis).map_or_else(|_| self.inputs[input].len(axis), |len| self.graph.ints(&[len]))
    }

    /// Computes a length from an input's axis, from neighbouring axes, or else from any earlier value.
    fn measure(&self, wanted: &Length) -> Option<Value<'g>> {
        if let Some(len) = wanted.fixed() {
            return Some(self.graph.ints(&[len]));
        }
        for count in 1..=self.layouts.iter().map(|layout| layout.shape.len()).max().unwrap_or(0) {
            for (input, layout) in self.layouts.iter().enumerate() {
                let product = |axes: &[Length]| axes[1..].iter().fold(axes[0].clone(), |all, len| all.times(len));
                if let Some(first) = layout.shape.windows(count).position(|axes| product(axes) == *wanted) {
                    return (first..first + count).map(|axis| self.len(input, axis as i64)).reduce(|a, b| a * b);
                }
            }
        }
        self.known.get(wanted).map(|&(value, axis)| value.len(axis))
    }

    /// A shape as a list. With `may_leave_one`, a length that is hard to compute is -1.
    fn list(&self, shape: &[Length], may_leave_one: bool) -> Result<Value<'g>> {
        let fixed: Vec<_> = shape.iter().map(|len| len.fixed().unwrap_or(-1)).collect();
        let mut open = usize::from(may_leave_one && !fixed.contains(&0));
        if fixed.iter().filter(|&&len| len < 0).count() <= open {
            return Ok(self.graph.ints(&fixed));
        }
        let mut left_over = || (std::mem::take(&mut open) == 1).then(|| self.graph.ints(&[-1]));
        let lengths: Option<Vec<_>> = shape.iter().map(|len| self.measure(len).or_else(&mut left_over)).collect();
        Ok(Value::concat(&lengths.ok_or_else(symbolic_output)?, 0))
    }

    pub(super) fn lengths(&self, shape: &[Length]) -> Result<Value<'g>> {
        self.list(shape, false)
    }

    pub(super) fn output_shape(&self) -> Result<Value<'g>> {
        self.lengths(&self.output().shape)
    }

    pub(super) fn reshape(&self, value: Value<'g>, shape: &[Length]) -> Result<Value<'g>> {
        let reshaped = value.op("Reshape", &[self.list(shape, true)?]);
        Ok(if shape.iter().any(|len| len.fixed() == Some(0)) { reshaped.set("allowzero", true) } else { reshaped })
    }

    /// Gives a value with the right elements the output's shape.
    pub(super) fn fit(&self, value: Value<'g>) -> Result<Value<'g>> {
        self.reshape(value, &self.output().shape)
    }

    /// The same for a value of `rank` axes, which differs only where MXNet gives `(1,)` for a single number.
    pub(super) fn fit_rank(&self, value: Value<'g>, rank: i64) -> Result<Value<'g>> {
        if self.output().shape.len() as i64 == rank { Ok(value) } else { self.fit(value) }
    }
}

fn symbolic_output() -> Error {
    Error::Invalid("when the shape of its output depends on a symbolic axis in this way".into())
}
