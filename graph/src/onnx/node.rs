//! An MXNet node as its translation sees it: attributes, inputs and shapes.

use std::cell::RefCell;
use std::collections::HashMap;

use mxrs_ops::internal::Attribute;
use mxrs_ops::{Error, Op, Result, bail, ensure};
use mxrs_storage::DType;

use super::graph::Graph;
use super::graph::Value;
use super::lengths::{Layout, Length};

/// For each length that varies, the first value that has it, and on which axis.
pub(super) type Known<'g> = HashMap<Length, (Value<'g>, i64)>;

/// Adds the nodes that stand for an operator. Its result is cast to the operator's data type afterwards.
///
/// An error continues the operator's name, as in "with mode=always".
pub(super) type Form = for<'a, 'g> fn(&Node<'a, 'g>) -> Result<Value<'g>>;

pub(super) struct Node<'a, 'g> {
    pub(super) op: &'a Op,
    pub(super) graph: &'g Graph,
    pub(super) inputs: Vec<Value<'g>>,
    layouts: Vec<&'a Layout>,
    outputs: &'a [Layout],
    known: &'a Known<'g>,
    /// Each with whether it was read. One that nothing reads would be lost, so it is refused.
    attributes: RefCell<Vec<(&'static str, String, bool)>>,
    later_outputs: RefCell<Vec<Value<'g>>>,
}

impl<'a, 'g> Node<'a, 'g> {
    pub(super) fn new(
        op: &'a Op,
        graph: &'g Graph,
        inputs: impl Iterator<Item = (Value<'g>, &'a Layout)>,
        outputs: &'a [Layout],
        known: &'a Known<'g>,
    ) -> Self {
        let attributes = RefCell::new(op.attributes().into_iter().map(|(key, text)| (key, text, false)).collect());
        let (inputs, layouts) = inputs.unzip();
        Self { op, graph, inputs, layouts, outputs, known, attributes, later_outputs: RefCell::default() }
    }

    /// Every output, in the data type that MXNet gives it.
    pub(super) fn translate(self, form: Form) -> Result<Vec<Value<'g>>> {
        let values = [vec![form(&self)?], self.later_outputs.take()].concat();
        if let Some((key, text, _)) = self.attributes.take().into_iter().find(|(_, _, read)| !read) {
            bail!("with {key}={text}");
        }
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

    /// An attribute, unless it has its default or is `None`.
    pub(super) fn get<T: Attribute>(&self, key: &str) -> Option<T> {
        let mut attributes = self.attributes.borrow_mut();
        let (_, text, read) = attributes.iter_mut().find(|(name, ..)| *name == key)?;
        let value = Option::<T>::read(text)?;
        *read = true;
        value
    }

    /// Whether an attribute was set to `None` in place of another default.
    pub(super) fn is_none(&self, key: &str) -> bool {
        self.word(key, "") == "None"
    }

    pub(super) fn word(&self, key: &str, default: &str) -> String {
        self.ignore(&[key]);
        self.attributes.borrow().iter().find(|(name, ..)| *name == key).map_or(default, |(_, text, _)| text).into()
    }

    /// Accepts attributes that mean nothing in inference, or that the output's shape and type already tell.
    pub(super) fn ignore(&self, keys: &[&str]) {
        self.attributes.borrow_mut().iter_mut().for_each(|(key, _, read)| *read |= keys.contains(key));
    }

    pub(super) fn flag(&self, key: &str) -> bool {
        self.get(key).unwrap_or(false)
    }

    pub(super) fn float(&self, key: &str, default: f64) -> f64 {
        self.get(key).unwrap_or(default)
    }

    /// A number that meets the [wide](Value::wide) data. Beside integers, it is first brought into their range.
    pub(super) fn scalar(&self, key: &str, default: f64) -> Value<'g> {
        let dtype = Some(self.data().dtype).filter(|&dtype| dtype != DType::F16).unwrap_or(DType::F32);
        self.graph.numbers(&[self.float(key, default)], &[], dtype).wide()
    }

    pub(super) fn maybe_int(&self, key: &str) -> Option<i64> {
        self.get::<isize>(key).map(|int| int as i64)
    }

    pub(super) fn int(&self, key: &str, default: i64) -> i64 {
        self.maybe_int(key).unwrap_or(default)
    }

    pub(super) fn ints(&self, key: &str) -> Vec<i64> {
        self.get::<Vec<isize>>(key).unwrap_or_default().into_iter().map(|int| int as i64).collect()
    }

    /// One number for each of `count` axes.
    pub(super) fn per_axis(&self, key: &str, count: usize, default: i64) -> Vec<i64> {
        let mut ints = self.ints(key);
        ints.resize(count, default);
        ints
    }

    /// An axis of the first input, counted from the front.
    pub(super) fn axis(&self, key: &str, default: i64) -> i64 {
        self.int(key, default).rem_euclid(self.rank(0).max(1))
    }

    pub(super) fn axes(&self, key: &str) -> Vec<i64> {
        self.ints(key).into_iter().map(|axis| axis.rem_euclid(self.rank(0).max(1))).collect()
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

    pub(super) fn output(&self) -> &'a Layout {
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
