//! An imperative call with MXNet's meaning: no result is a view, and `out=` writes into an array that exists.

use mxrs_autograd::{NDArray, front_end, is_recording, is_training};
use mxrs_base::{Result, ensure};
use mxrs_ops::operator::Attribute;
use mxrs_ops::{Array, Op, op};
use mxrs_storage::{Context, StorageType};

use crate::attributes::Attributes;
use crate::device::Device;
use crate::dgl;
use crate::operators::{Operation, Signature, is_lazy, spare_statistics};
use crate::rows::{Lookup, Lookups, Rows, result_rows};
use crate::sparse::result_type;
use crate::tensor::{Tensor, Value};

/// Returns the results, or nothing if they have gone to `targets`.
pub fn invoke(
    signature: &Signature,
    mut attributes: Attributes,
    inputs: &[Value],
    targets: &[&Tensor],
) -> Result<Vec<Value>> {
    let given: Vec<_> = targets.iter().map(|target| target.value()).filter(|it| !it.is_placeholder).collect();
    complete(signature, &mut attributes, inputs, given.first());
    if dgl::is_for_graphs(signature.name) {
        let results =
            dgl::run(signature.name, &attributes, inputs).map_err(|it| it.in_operator(signature.name, &[]))?;
        let dense = results.iter().map(|result| result.array.clone()).collect();
        return if targets.is_empty() { Ok(results) } else { deliver(signature.name, dense, inputs, targets) };
    }
    let device = match (inputs.first(), given.first(), attributes.text("ctx").filter(|ctx| !["", "None"].contains(ctx)))
    {
        (Some(input), ..) => input.array.context().into(),
        (None, Some(target), _) => target.device,
        (None, None, ctx) => ctx.map_or(Ok(Context::default().into()), Device::parse)?,
    };
    let (operation, context) = (Operation::of(signature, &attributes)?, device.context());
    let mut operands: Vec<_> = inputs.iter().map(|input| input.operand_on(context)).collect::<Result<_>>()?;
    let count = operands.len();
    spare_statistics(context, &mut operands, count.saturating_sub(operation.statistics_count())..count)?;
    if let [keys, table, ..] = inputs
        && table.wants_rows()
        && let Some(lookup) = operation.as_native().and_then(|op| Lookup::of(op, keys.stype()))
        && table.must_watch(lookup)
    {
        let lookups = Lookups::default();
        lookups.note(lookup, &keys.array)?;
        operands[1] = lookups.watch(table, &operands[1])?;
    }
    let memories: Vec<_> = given.iter().map(|target| target.memory().cloned()).collect::<Result<_>>()?;
    let is_recorded = is_recording() && operands.iter().any(NDArray::is_recorded);
    given.iter().try_for_each(refuse_recorded_write)?;

    let stypes: Vec<_> = inputs.iter().map(Value::stype).collect();
    if let [_, gradient, ..] = inputs
        && is_lazy(signature.name, &attributes, &stypes)?
        && let [weight] = &memories[..]
    {
        return update_rows(&operation, signature.name, gradient, &operands, weight).map(|()| Vec::new());
    }
    let stype = result_type(signature.name, &attributes, &stypes);
    let rows = if stype == StorageType::RowSparse { result_rows(signature.name, inputs)? } else { Rows::new() };
    let is_direct = !is_recorded && !given.is_empty() && given.len() == targets.len();
    let values = match operation.as_native() {
        Some(op) if is_direct && write_directly(op, context, &operands, &memories)? => Vec::new(),
        _ => deliver(signature.name, operation.run(signature.name, context, &operands, &memories)?, inputs, targets)?,
    };
    let values: Vec<_> = values.into_iter().map(|value| value.stored_as(stype).on(device)).collect::<Result<_>>()?;
    values.iter().chain(&given).try_for_each(|value| value.keep_rows(&rows)).map(|()| values)
}

/// Adds the attributes that a front end leaves to the arrays.
fn complete(signature: &Signature, attributes: &mut Attributes, inputs: &[Value], target: Option<&Value>) {
    if let Some(counter) = signature.counter.filter(|counter| attributes.text(counter).is_none()) {
        attributes.set(counter, &inputs.len().to_string());
    }
    let Some(target) = target.filter(|_| inputs.is_empty()).map(Value::spec) else { return };
    let shape = target.shape().to_vec().write();
    for (key, text) in [("shape", &shape[..]), ("dtype", target.dtype().name())] {
        if signature.attributes.contains(&key)
            && attributes.text(key).is_none_or(|it| ["None", "()", "[]"].contains(&it))
        {
            attributes.set(key, text);
        }
    }
}

pub fn refuse_recorded_write(target: &Value) -> Result<()> {
    ensure!(
        !(is_recording() && target.array.is_recorded() && !front_end::is_spent(&target.array)),
        "an array that is in a computational graph cannot be written in place (+=, x[:] =, out=) while autograd \
         records; compute a new array, or write inside autograd.pause()"
    );
    Ok(())
}

/// Writes the results to `targets` if there are any, and otherwise returns them as arrays that share no input's memory.
pub fn deliver(name: &str, results: Vec<NDArray>, inputs: &[Value], targets: &[&Tensor]) -> Result<Vec<Value>> {
    let is_tracked = is_recording() && inputs.iter().any(|input| input.is_tracked);
    let own = |result: NDArray| {
        let memory = result.array()?;
        let is_view = inputs.iter().any(|input| input.memory().is_ok_and(|input| input.shares_memory_with(memory)));
        Ok(Value { is_tracked, ..if is_view { result.copy()? } else { result }.into() })
    };
    if targets.is_empty() {
        return results.into_iter().map(own).collect();
    }
    ensure!(results.len() == targets.len(), "{name} gives {} outputs, not {}", results.len(), targets.len());
    for (result, handle) in results.into_iter().zip(targets) {
        let target = handle.value();
        if target.is_placeholder {
            handle.set(own(result)?);
            continue;
        }
        let (from, to) = (result.dtype(), target.spec().dtype());
        ensure!(from == to, "{name} gives {from}, which cannot be written to an array of {to}");
        target.copy_from(result.array()?).map_err(|error| error.in_operator(name, &[]))?;
        if is_tracked {
            let source = result.as_in_context(target.array.context())?.reshape_like(&target.array)?;
            handle.set(Value { array: front_end::with_history_of(target.memory()?, &source)?, is_tracked, ..target });
        }
    }
    Ok(Vec::new())
}

/// Runs the operator straight into the targets, unless they need a copy from another device or shape.
fn write_directly(op: &Op, context: Context, operands: &[NDArray], targets: &[Array]) -> Result<bool> {
    let (op, inputs): (_, Vec<_>) =
        (op.in_mode(is_training()), operands.iter().map(NDArray::array).collect::<Result<_>>()?);
    if op.properties().decided_by.is_some() {
        return Ok(false);
    }
    let results = op.outputs(&inputs.iter().map(|input| input.spec()).collect::<Vec<_>>())?;
    let fits = |(target, result): (&Array, _)| target.spec() == result && target.context() == context;
    if targets.len() != op.ports().output_count || !targets.iter().zip(&results).all(fits) {
        return Ok(false);
    }
    let is_in_place = inputs.first().is_some_and(|input| input.coincides_with(&targets[0]));
    let slice =
        |begin: &Vec<_>, end: &Vec<_>, step: &Vec<_>| op::Slice::new(begin.clone(), end.clone()).step(step.clone());
    if let Some(assign) = op.downcast::<op::SliceAssign>().filter(|_| is_in_place) {
        targets[0].assign_slice(&slice(&assign.begin, &assign.end, &assign.step), inputs[1])?;
    } else if let Some(assign) = op.downcast::<op::SliceAssignScalar>().filter(|_| is_in_place) {
        let slice = slice(&assign.begin, &assign.end, &assign.step);
        let part = Op::from(slice.clone()).outputs(&[targets[0].spec()])?.remove(0);
        let values = Op::from(op::Full::new(part.shape().to_vec(), assign.scalar).dtype(part.dtype()));
        targets[0].assign_slice(&slice, &values.invoke_on(context, &[])?[0])?;
    } else {
        op.invoke_into(context, &inputs, &targets.iter().collect::<Vec<_>>())?;
    }
    Ok(true)
}

/// An optimizer's step on only the rows that a row-sparse gradient has.
fn update_rows(step: &Operation, name: &str, gradient: &Value, operands: &[NDArray], target: &Array) -> Result<()> {
    let Some(sparse) = &gradient.sparse else { return Ok(()) };
    let (context, weight) = (target.context(), operands[0].array()?);
    let rows = NDArray::from(sparse.part(&gradient.array, Some(0))?).as_in_context(context)?;
    if !target.coincides_with(weight) {
        target.assign(weight)?;
    }
    if rows.spec().size() == 0 {
        return Ok(());
    }
    let parts: Vec<_> = operands.iter().map(|whole| whole.detach()?.take(&rows, 0)).collect::<Result<_>>()?;
    step.run(name, context, &parts, std::slice::from_ref(parts[0].array()?))?;
    let put_back = |whole: &Array, part: &NDArray| whole.set_rows(rows.array()?, part.array()?);
    put_back(target, &parts[0])?;
    operands.iter().zip(&parts).skip(2).try_for_each(|(state, part)| put_back(state.array()?, part))
}
