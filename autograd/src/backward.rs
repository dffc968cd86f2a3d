//! The ways to ask for gradients.

use mxrs_base::ensure;
use mxrs_ops::{Error, Result};
use smallvec::smallvec;

use crate::attached::Attached;
use crate::invoke::wrap;
use crate::mode::{Mode, pause};
use crate::ndarray::NDArray;
use crate::returned::Returned;
use crate::rule::Record;
use crate::tape::{Link, Rule};
use crate::walk::walk;

impl NDArray {
    /// Computes the gradient of this array's sum for every array with [`attach_grad`](Self::attach_grad) behind it.
    ///
    /// It frees the record. [`Backward`] can keep it.
    pub fn backward(&self) -> Result<()> {
        Backward::of(self).run()
    }

    /// Like [`backward`](Self::backward), where `head` is the gradient at this array.
    pub fn backward_with(&self, head: &Self) -> Result<()> {
        backward(&[(self, head)])
    }
}

/// A backward pass from several outputs, each paired with its head gradient.
pub fn backward(outputs: &[(&NDArray, &NDArray)]) -> Result<()> {
    Backward::with_heads(outputs).run()
}

/// Returns the gradient of `output`'s sum for each of `variables`. See [`Backward::grad`].
pub fn grad(output: &NDArray, variables: &[&NDArray]) -> Result<Vec<NDArray>> {
    Backward::of(output).grad(variables)
}

/// A backward pass with options. It checks the whole record before it changes any gradient.
///
/// ```
/// use mxrs_autograd::{Backward, Context, GradReq, NDArray, record};
///
/// let x = NDArray::from_slice(&[1.0f32, 2.0], [2], Context::cpu(0))?;
/// x.attach_grad(GradReq::Write)?;
/// let cube = record(|| x.square()? * &x)?;
/// let slope = Backward::of(&cube).create_graph(true).grad(&[&x])?.remove(0);
/// assert_eq!(slope.to_vec::<f32>()?, [3.0, 12.0]);
/// slope.backward()?;
/// assert_eq!(x.grad()?.to_vec::<f32>()?, [6.0, 12.0]);
/// # Ok::<(), mxrs_autograd::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is computed until `run` or `grad`"]
pub struct Backward {
    /// Each with its head gradient, unless that is ones.
    outputs: Vec<(NDArray, Option<NDArray>)>,
    retain_graph: bool,
    create_graph: bool,
}

impl Backward {
    /// From the sum of this array's elements.
    pub fn of(output: &NDArray) -> Self {
        Self::with_heads(&[]).and(output)
    }

    /// From several outputs, each paired with the gradient at it.
    pub fn with_heads(outputs: &[(&NDArray, &NDArray)]) -> Self {
        let outputs = outputs.iter().map(|&(output, head)| (output.clone(), Some(head.clone()))).collect();
        Self { outputs, retain_graph: false, create_graph: false }
    }

    /// Also from the sum of another array's elements.
    pub fn and(mut self, output: &NDArray) -> Self {
        self.outputs.push((output.clone(), None));
        self
    }

    /// Keeps the record for another pass. A hybridized block then needs a copy of its arena during this one.
    pub fn retain_graph(self, retain_graph: bool) -> Self {
        Self { retain_graph, ..self }
    }

    /// Keeps the record and records the pass itself, so that what [`grad`](Self::grad) returns can be differentiated.
    ///
    /// A hybridized block takes its forward pass again for that, operator by operator. An operator whose gradient has
    /// no gradient, such as a fused recurrent layer, is an error in the next pass.
    pub fn create_graph(self, create_graph: bool) -> Self {
        Self { create_graph, ..self }
    }

    /// Fills the gradient of every array with [`attach_grad`](NDArray::attach_grad) behind the outputs.
    pub fn run(self) -> Result<()> {
        ensure!(!self.create_graph, "attached gradients have no history; with create_graph, call grad and not run");
        let mut attached = Attached::default();
        walk(self.starts()?, self.record(), &mut attached)?;
        attached.finish()
    }

    /// Returns a new array with the gradient of each of `variables`, and changes no attached gradient.
    ///
    /// A variable is an array with a gradient attached, or any that was recorded on the way to the outputs.
    pub fn grad(self, variables: &[&NDArray]) -> Result<Vec<NDArray>> {
        let unrecorded =
            |index| Error::Invalid(format!("variable {index} of grad is not recorded; call attach_grad first"));
        let links =
            variables.iter().enumerate().map(|(index, variable)| variable.link().ok_or_else(|| unrecorded(index)));
        let (links, starts) = (links.collect::<Result<Vec<_>>>()?, self.starts()?);
        let mut returned = Returned::new(starts.iter().map(|(link, _)| link), &links)?;
        walk(starts, self.record(), &mut returned)?;

        let result = |(variable, link): (&&NDArray, Link)| {
            // A copy, since one array may be the gradient of several variables, or the user's own head.
            let gradient = returned.gradient(&link).map_or_else(|| filled_like(variable, 0.0), NDArray::copy)?;
            if !self.create_graph || gradient.is_recorded() {
                return Ok(gradient);
            }
            Ok(wrap(vec![gradient.array()?.clone()], Some((smallvec![Some(link)], Rule::Constant))).remove(0))
        };
        Mode { recording: self.create_graph, training: true }
            .during(|| variables.iter().zip(links).map(result).collect())
    }

    fn record(&self) -> Record {
        match (self.create_graph, self.retain_graph) {
            (true, _) => Record::Extended,
            (false, true) => Record::Retained,
            (false, false) => Record::Freed,
        }
    }

    fn starts(&self) -> Result<Vec<(Link, NDArray)>> {
        let mut starts = Vec::new();
        for (output, head) in &self.outputs {
            let array = output.array()?;
            let head = head.clone().map_or_else(|| filled_like(output, 1.0), Ok)?;
            let alike = head.spec() == output.spec() && head.context() == output.context();
            ensure!(alike, "the head gradient of {array:?} must be like it, but is {:?}", head.array()?);
            starts.extend(output.link().map(|link| (link, head)));
        }
        ensure!(
            !starts.is_empty(),
            "there is nothing to differentiate: compute inside record(), from arrays with attach_grad"
        );
        Ok(starts)
    }
}

fn filled_like(array: &NDArray, value: f64) -> Result<NDArray> {
    pause(|| NDArray::full(array.shape(), value, array.dtype(), array.context()))
}
