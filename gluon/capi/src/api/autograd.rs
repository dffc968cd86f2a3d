//! Recording, gradients and backward passes.

use std::sync::Arc;

use mxrs_autograd::{Backward, NDArray, front_end, is_recording, is_training};
use mxrs_storage::StorageType;

use super::prelude::*;
use crate::invoke::refuse_recorded_write;
use crate::rows::run_backward;

#[unsafe(no_mangle)]
extern "C" fn MXAutogradSetIsRecording(is_on: c_int, before: Out<c_int>) -> Status {
    guard(|| before.set(front_end::set_recording(is_on != 0).into()))
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradSetIsTraining(is_on: c_int, before: Out<c_int>) -> Status {
    guard(|| before.set(front_end::set_training(is_on != 0).into()))
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradIsRecording(is_on: Out<bool>) -> Status {
    guard(|| is_on.set(is_recording()))
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradIsTraining(is_on: Out<bool>) -> Status {
    guard(|| is_on.set(is_training()))
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradMarkVariables(
    count: c_uint,
    variables: Tensors,
    requests: List<c_uint>,
    gradients: Tensors,
) -> Status {
    guard(|| {
        for ((variable, gradient), &request) in
            variables.objects(count)?.into_iter().zip(values(&gradients, count)?).zip(requests.items(count)?)
        {
            variable.set(variable.value().marked(&gradient, grad_req_of(request)?)?);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetGrad(tensor: Handle<Tensor>, out: Out<Handle<Tensor>>) -> Status {
    guard(|| {
        tensor
            .get()?
            .value()
            .gradient
            .filter(|gradient| gradient.grad_req != mxrs_graph::GradReq::Null)
            .map_or_else(|| out.set(Handle::NULL), |gradient| out.give(gradient.value.clone()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayDetach(tensor: Handle<Tensor>, out: Out<Handle<Tensor>>) -> Status {
    guard(|| out.give(tensor.get()?.value().detached()?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetGradState(tensor: Handle<Tensor>, is_fresh: Out<c_int>) -> Status {
    guard(|| {
        let mut value = tensor.get()?.value();
        value.has_fresh_gradient |= value.array.take_fresh_grad();
        is_fresh.set(value.has_fresh_gradient.into())?;
        tensor.get().map(|tensor| tensor.set(value))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySetGradState(tensor: Handle<Tensor>, is_fresh: c_int) -> Status {
    guard(|| {
        let value = tensor.get()?.value();
        value.array.take_fresh_grad();
        tensor.get().map(|tensor| tensor.set(Value { has_fresh_gradient: is_fresh != 0, ..value }))
    })
}

/// `None` if the outputs were recorded, but only from variables that take no gradient.
fn backward_from(outputs: &[Value], heads: &Tensors) -> Result<Option<Backward>> {
    if outputs.iter().all(|output| output.is_tracked && !output.array.is_recorded()) {
        return Ok(None);
    }
    let heads = if heads.is_null() { &[] } else { heads.items(outputs.len())? };
    let head = |(index, output): (usize, &Value)| match heads.get(index).and_then(Handle::optional) {
        Some(head) => head.value().as_head_of(&output.array),
        None => output.array.detach()?.ones_like(),
    };
    let heads: Vec<_> =
        front_end::with_mode(true, true, || outputs.iter().enumerate().map(head).collect::<Result<_>>())?;
    Ok(Some(Backward::with_heads(&outputs.iter().map(|output| &output.array).zip(&heads).collect::<Vec<_>>())))
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradBackward(count: c_uint, outputs: Tensors, heads: Tensors, retains: c_int) -> Status {
    guard(|| {
        backward_from(&values(&outputs, count)?, &heads)?
            .map_or(Ok(()), |pass| run_backward(pass.retain_graph(retains != 0)))
    })
}

/// The pass differentiates what ran, so it has no use for a mode.
#[unsafe(no_mangle)]
extern "C" fn MXAutogradBackwardEx(
    count: c_uint,
    outputs: Tensors,
    heads: Tensors,
    variable_count: c_uint,
    variables: Tensors,
    retains: c_int,
    creates_graph: c_int,
    _training: c_int,
    gradients: Out<Tensors>,
    stypes: Out<List<c_int>>,
) -> Status {
    guard(|| {
        let pass = backward_from(&values(&outputs, count)?, &heads)?.map(|pass| pass.retain_graph(retains != 0));
        let variables = values(&variables, variable_count)?;
        let variables: Vec<_> = variables.iter().map(|variable| &variable.array).collect();
        let results = match pass {
            Some(pass) if variables.is_empty() => return run_backward(pass),
            Some(pass) => pass.create_graph(creates_graph != 0).grad(&variables)?,
            None => variables.iter().map(|variable| variable.detach()?.zeros_like()).collect::<Result<_>>()?,
        };
        stypes.offer(lend(vec![0; results.len()]))?;
        gradients
            .offer(lend_tensors(results.into_iter().map(|it| Value { is_tracked: creates_graph != 0, ..it.into() })))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXCustomFunctionRecord(
    input_count: c_int,
    inputs: Tensors,
    output_count: c_int,
    outputs: Tensors,
    list: List<callbacks::CallbackList>,
) -> Status {
    guard(|| {
        let (pass, inputs, handles) =
            (callbacks::Backward::of(list)?, values(&inputs, input_count)?, outputs.objects(output_count)?);
        let outputs: Vec<_> = handles.iter().map(|output| output.value()).collect();
        outputs.iter().try_for_each(refuse_recorded_write)?;
        let like_inputs: Vec<_> = inputs.iter().map(|input| (input.spec().clone(), input.device)).collect();
        let backward = move |heads: &[NDArray], _: &[NDArray]| {
            let zeros = |(spec, device): &(mxrs_storage::Spec, _)| {
                Value::zeros(spec.shape(), spec.dtype(), *device, StorageType::Dense)
            };
            let gradients: Vec<Arc<Tensor>> =
                like_inputs.iter().map(|like| Ok(Arc::new(zeros(like)?.into()))).collect::<Result<_>>()?;
            let heads = heads.iter().map(|head| Value { is_tracked: head.is_recorded(), ..head.clone().into() });
            let arrays: Vec<_> = heads
                .map(|head| Handle::new(head.into()))
                .chain(gradients.iter().cloned().map(Handle::sharing))
                .collect();
            pass.call(arrays.len() - gradients.len(), arrays, is_training())
                .map_err(|error| error.in_operator("autograd.Function", &[]))?;
            Ok(gradients.iter().map(|gradient| Some(gradient.value().array)).collect())
        };
        let operands: Vec<_> = inputs.iter().map(Value::operand).collect::<Result<_>>()?;
        let results = outputs.iter().map(|output| output.array.clone()).collect();
        let results = front_end::record_function("autograd.Function", &operands, results, &[], Box::new(backward))?;
        let is_tracked = inputs.iter().any(|input| input.is_tracked);
        for ((handle, output), array) in handles.into_iter().zip(outputs).zip(results) {
            handle.set(Value { array, is_tracked, ..output });
        }
        Ok(())
    })
}
