//! Operators, and calls of them and of cached graphs.

use std::sync::Arc;

use super::prelude::*;
use crate::invoke::{deliver, invoke, refuse_recorded_write};
use crate::operators::{Signature, register};
use crate::runner::{Monitor, Runner};
use crate::sparse::code_of;

#[unsafe(no_mangle)]
extern "C" fn MXListAllOpNames(count: Out<c_uint>, names: Out<List<Text>>) -> Status {
    guard(|| count.set_count(Signature::names().count()).and(names.set(lend_texts(Signature::names()))))
}

#[unsafe(no_mangle)]
extern "C" fn NNGetOpHandle(name: Text, out: Out<Handle<Signature>>) -> Status {
    guard(|| out.set(Handle::of(Signature::named(name.read()?)?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXSymbolGetAtomicSymbolInfo(
    signature: Handle<Signature>,
    name: Out<Text>,
    description: Out<Text>,
    count: Out<c_uint>,
    names: Out<List<Text>>,
    types: Out<List<Text>>,
    descriptions: Out<List<Text>>,
    counter: Out<Text>,
    returns: Out<Text>,
) -> Status {
    guard(|| {
        let signature = signature.get()?;
        name.set(lend_text(signature.name))?;
        description.set(lend_text(&format!("MXNet 1.9.1's operator {}, on mxrs.", signature.name)))?;
        count.set_count(signature.arguments().count())?;
        names.set(lend_texts(signature.arguments().map(|(name, _)| name)))?;
        types.set(lend_texts(signature.arguments().map(|(_, kind)| kind)))?;
        descriptions.set(lend_texts(signature.arguments().map(|_| "")))?;
        counter.set(lend_text(signature.counter.unwrap_or_default()))?;
        returns.offer(Text::of(c""))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXCustomOpRegister(op_type: Text, creator: Option<callbacks::Creator>) -> Status {
    guard(|| {
        let Some(creator) = creator else { bail!("a custom operator needs a creator") };
        op_type.read().map(|op_type| register(op_type, creator))
    })
}

/// The outputs of a call: the caller's own arrays if it has put a list of them there, and otherwise new ones.
struct Outputs {
    count: Out<c_int>,
    tensors: Out<Tensors>,
    stypes: Out<List<c_int>>,
}

impl Outputs {
    fn fill(&self, call: impl FnOnce(&[&Tensor]) -> Result<Vec<Value>>) -> Result<()> {
        let given = self.tensors.given()?;
        let targets = if given.is_null() { Vec::new() } else { given.objects(self.count.given()?)? };
        let results = call(&targets)?;
        let stypes = targets.iter().map(|target| target.value().stype()).chain(results.iter().map(Value::stype));
        self.stypes.offer(lend(stypes.map(code_of).collect()))?;
        if targets.is_empty() {
            self.count.set_count(results.len()).and(self.tensors.set(lend_tensors(results)))
        } else {
            Ok(())
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn MXImperativeInvokeEx(
    signature: Handle<Signature>,
    input_count: c_int,
    inputs: Tensors,
    count: Out<c_int>,
    tensors: Out<Tensors>,
    attribute_count: c_int,
    keys: List<Text>,
    texts: List<Text>,
    stypes: Out<List<c_int>>,
) -> Status {
    guard(|| {
        let (attributes, inputs) = (attributes(&keys, &texts, attribute_count)?, values(&inputs, input_count)?);
        let signature = signature.get()?;
        Outputs { count, tensors, stypes }.fill(|targets| {
            crate::profiler::calling(signature.name, || invoke(signature, attributes, &inputs, targets))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXCreateCachedOpEx(
    symbol: Handle<Symbol>,
    count: c_int,
    keys: List<Text>,
    texts: List<Text>,
    out: Out<Handle<Runner>>,
) -> Status {
    guard(|| out.give(Runner::new(symbol.get()?, attributes(&keys, &texts, count)?.or("static_alloc", false)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXFreeCachedOp(runner: Owned<Runner>) -> Status {
    guard(|| runner.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXInvokeCachedOpEx(
    runner: Handle<Runner>,
    input_count: c_int,
    inputs: Tensors,
    count: Out<c_int>,
    tensors: Out<Tensors>,
    stypes: Out<List<c_int>>,
) -> Status {
    guard(|| {
        let (runner, inputs) = (runner.get()?, values(&inputs, input_count)?);
        let context = inputs.first().map(|input| input.array.context()).unwrap_or_default();
        Outputs { count, tensors, stypes }.fill(|targets| {
            targets.iter().try_for_each(|target| refuse_recorded_write(&target.value()))?;
            let results = runner.run(context, &inputs)?;
            let results = deliver("the cached graph", results, &inputs, targets)?;
            if inputs.iter().all(|input| input.sparse.is_none()) {
                return Ok(results);
            }
            let stypes = runner.storage_types(inputs.iter().map(Value::stype))?;
            Ok(results.into_iter().zip(stypes).map(|(result, stype)| result.stored_as(stype)).collect())
        })
    })
}

type Hook = extern "C" fn(Text, Text, Handle<Tensor>, Opaque);

#[unsafe(no_mangle)]
extern "C" fn MXCachedOpRegisterOpHook(runner: Handle<Runner>, hook: Option<Hook>, with_inputs: bool) -> Status {
    guard(|| {
        let monitor = |hook: Hook| Monitor {
            show: Arc::new(move |name, operator, array| {
                let name = lend_text(name);
                hook(name, lend_text(operator), Handle::new(array.clone().into()), Opaque::NULL);
            }),
            with_inputs,
            names_variables: false,
        };
        runner.get().map(|runner| runner.set_monitor(hook.map(monitor)))
    })
}
