//! The one way in for every operator, which runs it, records it or traces it.

use std::ops::Range;
use std::sync::Arc;

use mxrs_base::ensure;
use mxrs_graph::Symbol;
use mxrs_ops::{Array, Error, Op, Result, op};
use mxrs_storage::Context;
use smallvec::SmallVec;

use crate::mode::{Mode, is_tracing, is_training, pause};
use crate::ndarray::{NDArray, Value};
use crate::tape::{Links, Node, Rule};
use crate::turns::Call;
use crate::views::mark_copies;
use crate::{observe, trace};

/// Where the inputs' gradients go, if this thread is recording and any of them has one.
pub(crate) fn recorded_links(inputs: &[&NDArray]) -> Option<Links> {
    let links: Links = Mode::current().recording.then(|| inputs.iter().map(|input| input.link()).collect())?;
    links.iter().any(Option::is_some).then_some(links)
}

/// Wraps a call's outputs, and puts the call on the tape if it has a `record`.
pub(crate) fn wrap(outputs: Vec<Array>, record: Option<(Links, Rule)>) -> Vec<NDArray> {
    let node = record.map(|(links, rule)| Node::new(links, rule, &outputs));
    let linked = |(index, output)| NDArray::new(Value::Real(output), node.as_ref().and_then(|node| node.link(index)));
    outputs.into_iter().enumerate().map(linked).collect()
}

/// A by-product depends on the inputs in a way that no rule knows, so a gradient that reaches it must not vanish.
pub(crate) fn by_product(name: &str, array: Array, inputs: &Links) -> NDArray {
    let reason = format!("{name} has no second-order gradient");
    wrap(vec![array], Some((inputs.clone(), Rule::Missing(reason)))).remove(0)
}

/// Runs one step of the gradient of the operator `name`, and returns all its outputs, by-products included.
pub(crate) fn invoke_step(name: &str, step: &Op, context: Context, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
    let arrays: SmallVec<[_; 5]> = inputs.iter().map(NDArray::array).collect::<Result<_>>()?;
    let mut outputs = step.invoke_all(context, &arrays)?;
    let Some(links) = recorded_links(&inputs.iter().collect::<SmallVec<[_; 5]>>()) else {
        return Ok(wrap(outputs, None));
    };
    let rule = match Rule::of_operator(step, &links, &arrays, &outputs) {
        // The user never called this step.
        Rule::Missing(_) => Rule::Missing(format!("{name} has no second-order gradient")),
        rule => rule,
    };
    let hidden = outputs.split_off(step.ports().output_count.min(outputs.len()));
    let hidden: Vec<_> = hidden.into_iter().map(|output| by_product(name, output, &links)).collect();
    Ok(wrap(outputs, Some((links, rule))).into_iter().chain(hidden).collect())
}

fn call(
    name: Option<&str>,
    op: &Op,
    context: Context,
    inputs: &[&NDArray],
    run: impl FnOnce(&Op, &[&Array]) -> Result<Vec<Array>>,
) -> Result<Vec<NDArray>> {
    if is_tracing() {
        return trace::apply(name, op, context, inputs);
    }
    let op = op.in_mode(Mode::current().training);
    let arrays: SmallVec<[_; 5]> = inputs.iter().map(|input| input.array()).collect::<Result<_>>()?;
    let op = op.settled(&arrays)?.unwrap_or(op);
    inputs.iter().rev().take(op.ports().updated_count).try_for_each(|updated| updated.refuse_lost_write())?;
    let mut outputs = run(&op, &arrays)?;
    let record = recorded_links(inputs).map(|links| {
        let rule = Rule::of_operator(&op, &links, &arrays, &outputs);
        (links, rule)
    });
    outputs.truncate(op.ports().output_count);
    if observe::is_observed() {
        observe::note(name, &op, &arrays, &outputs);
    }
    let outputs = wrap(outputs, record);
    // A symbol's outputs are arrays of their own, as they are from a plan.
    if name.is_none() {
        mark_copies(&op, inputs, &outputs);
    }
    Ok(outputs)
}

pub(crate) fn invoke(name: Option<&str>, op: &Op, otherwise: Context, inputs: &[&NDArray]) -> Result<Vec<NDArray>> {
    let context = inputs.first().map_or(otherwise, |input| input.context());
    let mode = Mode::current();
    // The gradient of a draw with arrays for parameters must see the very noise that was drawn.
    if mode.recording
        && op.properties().is_random
        && !is_tracing()
        && let specs = Vec::from_iter(inputs.iter().map(|input| input.spec()))
        && let Some(steps) = op.outputs(&specs).ok().and_then(|_| op.in_mode(mode.training).expansion(&specs))
    {
        let inputs: Vec<_> = inputs.iter().copied().cloned().collect();
        return Ok(vec![
            steps
                .replay(&inputs, |step, operands| invoke(Some(op.name()), step, context, &Vec::from_iter(operands)))?,
        ]);
    }
    let run = if mode.recording { Op::invoke_all } else { Op::invoke_on_lasting_weights };
    call(name, op, context, inputs, |op, arrays| run(op, context, arrays))
}

/// All the elements of a layer's weights as one vector, which must not be written.
///
/// Inference on a CPU keeps it until a weight changes, and with it the vector's packed form.
pub fn join_weights(weights: &[NDArray]) -> Result<NDArray> {
    #[derive(Clone, PartialEq)]
    struct Joining;

    let join = || {
        let vectors: Vec<_> = weights.iter().map(|array| array.reshape([-1])).collect::<Result<_>>()?;
        NDArray::concat(&Vec::from_iter(&vectors), 0)
    };
    let is_on_gpu = weights.iter().any(|array| array.context().is_gpu());
    if Mode::current().recording || is_tracing() || observe::is_observed() || is_on_gpu {
        return join();
    }
    let arrays: Vec<_> = weights.iter().map(NDArray::array).collect::<Result<_>>()?;
    Ok(Array::derived(&arrays, &Arc::new(Joining), || Ok(vec![join()?.array()?.clone()]))?.remove(0).into())
}

fn first(op: &Op, outputs: Vec<NDArray>) -> Result<NDArray> {
    outputs.into_iter().next().ok_or_else(|| Error::Invalid(format!("{} has no output; use invoke", op.name())))
}

/// Runs a symbol operator by operator, so that it is recorded or traced as any other code is.
///
/// `variable` gives each variable's array. Operators without inputs run on `context`.
pub fn evaluate(
    symbol: &Symbol,
    context: Context,
    mut variable: impl FnMut(&str) -> Result<NDArray>,
) -> Result<Vec<NDArray>> {
    let (_call, limits) = (Call::begin(), symbol.limits());
    // The shapes and the mode are looked at only where they matter, so that an export keeps just those limits.
    if limits.predicts_only() {
        limits.check_mode(is_training())?;
    }
    let checked = |name: &str| {
        let array = variable(name)?;
        limits.check_shape(name, array.shape()).map(|()| array)
    };
    symbol.evaluate(checked, |name, op, inputs| {
        invoke(Some(name), op, context, &inputs.iter().collect::<SmallVec<[_; 5]>>())
    })
}

impl NDArray {
    /// Applies any operator, and returns all its outputs.
    pub fn invoke(op: impl Into<Op>, inputs: &[&Self]) -> Result<Vec<Self>> {
        invoke(None, &op.into(), Context::default(), inputs)
    }

    /// Applies an operator to this array and then `others`, and returns its first output.
    pub fn apply(&self, op: impl Into<Op>, others: &[&Self]) -> Result<Self> {
        let (op, inputs): (_, SmallVec<[_; 5]>) =
            (op.into(), [self].into_iter().chain(others.iter().copied()).collect());
        first(&op, invoke(None, &op, self.context(), &inputs)?)
    }

    /// Applies an operator that has no inputs.
    pub fn generate(op: impl Into<Op>, context: Context) -> Result<Self> {
        let op = op.into();
        first(&op, invoke(None, &op, context, &[])?)
    }

    /// A view of a range along the first axis. Writing to it writes to this array.
    pub fn slice(&self, rows: Range<usize>) -> Result<Self> {
        let position = |row: usize| isize::try_from(row).unwrap_or(isize::MAX);
        let op = op::SliceAxis::new(0, position(rows.start), Some(position(rows.end))).into();
        if is_tracing() {
            return first(&op, trace::view(&op, self)?);
        }
        first(&op, call(None, &op, self.context(), &[self], |_, arrays| Ok(vec![arrays[0].slice(rows)?]))?)
    }

    /// The same memory without its history: no gradient passes back through it.
    pub fn detach(&self) -> Result<Self> {
        if is_tracing() {
            let op = op::BlockGrad::new().into();
            return first(&op, pause(|| trace::view(&op, self))?);
        }
        let view = Self::from(self.array()?.clone());
        view.set_copied_by(self.copied_by());
        Ok(view)
    }

    /// This array if it is on `context`, and otherwise a copy there, through which gradients pass back.
    pub fn as_in_context(&self, context: Context) -> Result<Self> {
        if context == self.context() {
            return Ok(self.clone());
        }
        ensure!(
            !is_tracing(),
            "a hybridized block runs on one device, and cannot copy from {} to {context}",
            self.context()
        );
        let copy = self.array()?.copy_to(context)?;
        Ok(wrap(vec![copy], recorded_links(&[self]).map(|links| (links, Rule::Transfer(self.context())))).remove(0))
    }
}
