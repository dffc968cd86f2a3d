//! The predict API of `include/mxnet/c_predict_api.h`, on a [`Predictor`].

use std::sync::{Arc, Mutex};

use mxrs_autograd::NDArray;
use mxrs_engine::fork::lock;
use mxrs_graph::{Array, Checkpoint, Context, DType, Predictor, Shape, Spec};
use mxrs_storage::file::ArrayFile;

use super::arrays::{copy_in, copy_out, shape_of};
use super::files::loaded;
use super::prelude::*;

/// A model for fixed shapes. The handles that were made together share it.
struct Model {
    /// Kept for other shapes.
    checkpoint: Checkpoint,
    context: Context,
    predictor: Predictor,
    inputs: Vec<(String, Spec)>,
}

struct Session {
    model: Arc<Model>,
    inputs: Mutex<Vec<Array>>,
    outputs: Mutex<Vec<Array>>,
    output_shapes: Vec<Vec<c_uint>>,
}

fn named_arrays(params: &[u8]) -> Result<Vec<(String, Array)>> {
    let arrays = ArrayFile::from_params(params)?.into_arrays().into_iter();
    arrays.map(|(name, stored)| Ok((name, loaded(stored)?.memory()?.clone()))).collect()
}

fn checkpoint(symbol: &Text, params: &[u8]) -> Result<Checkpoint> {
    let bare = |name: String| name.strip_prefix("arg:").or(name.strip_prefix("aux:")).unwrap_or(&name).to_owned();
    let arrays = named_arrays(params)?.into_iter().map(|(name, array)| (bare(name), array));
    Ok(Checkpoint::new(mxrs_graph::Symbol::from_json(symbol.read()?)?, arrays))
}

fn shapes(
    names: &List<Text>,
    starts: &List<c_uint>,
    lengths: &List<c_uint>,
    count: c_uint,
) -> Result<Vec<(String, Shape)>> {
    names
        .texts(count)?
        .into_iter()
        .zip(ragged(lengths, starts, count)?)
        .map(|(name, lengths)| Ok((name.into(), shape_of(lengths)?)))
        .collect()
}

impl Model {
    fn new(checkpoint: Checkpoint, shapes: Vec<(String, Shape)>, context: Context) -> Result<Arc<Self>> {
        let shared = Checkpoint::new(checkpoint.symbol.clone(), checkpoint.arrays.clone());
        let predictor = Predictor::new(shared, shapes, context)?;
        let inputs = predictor.inputs().map(|(name, spec)| (name.into(), spec.clone())).collect();
        Ok(Arc::new(Self { checkpoint, context, predictor, inputs }))
    }

    /// With inputs of zeros. It runs on them, which gives the outputs' shapes and warms the caches.
    fn session(self: &Arc<Self>) -> Result<Session> {
        let zeros = |(_, spec): &(String, Spec)| Array::full(spec.shape(), 0.0, spec.dtype(), self.context);
        let inputs = Mutex::new(self.inputs.iter().map(zeros).collect::<Result<_>>()?);
        let session = Session { model: self.clone(), inputs, outputs: Mutex::default(), output_shapes: Vec::new() };
        session.forward()?;
        let output_shapes = lock(&session.outputs).iter().map(lengths_of).collect::<Result<_>>()?;
        Ok(Session { output_shapes, ..session })
    }
}

impl Session {
    fn forward(&self) -> Result<()> {
        let inputs = lock(&self.inputs).clone();
        let outputs = self.model.predictor.forward(&inputs.iter().collect::<Vec<_>>())?;
        *lock(&self.outputs) = outputs;
        Ok(())
    }

    fn output(&self, index: c_uint) -> Result<Array> {
        let outputs = lock(&self.outputs);
        outputs
            .get(index as usize)
            .cloned()
            .ok_or_else(|| Error::Invalid(format!("a model of {} outputs has no output {index}", outputs.len())))
    }
}

fn cast(array: Array, dtype: DType) -> Result<Array> {
    if array.dtype() == dtype { Ok(array) } else { NDArray::from(array).astype(dtype)?.array().cloned() }
}

fn lengths_of(array: &Array) -> Result<Vec<c_uint>> {
    array.shape().iter().map(|&len| len.try_into().map_err(Error::other)).collect()
}

#[unsafe(no_mangle)]
extern "C" fn MXPredCreate(
    symbol: Text,
    params: List<u8>,
    len: c_int,
    kind: c_int,
    id: c_int,
    count: c_uint,
    names: List<Text>,
    starts: List<c_uint>,
    lengths: List<c_uint>,
    out: Out<Handle<Session>>,
) -> Status {
    guard(|| {
        out.give(
            Model::new(
                checkpoint(&symbol, params.items(len)?)?,
                shapes(&names, &starts, &lengths, count)?,
                Device::new(kind, id)?.context(),
            )?
            .session()?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXPredCreatePartialOut(
    symbol: Text,
    params: List<u8>,
    len: c_int,
    kind: c_int,
    id: c_int,
    count: c_uint,
    names: List<Text>,
    starts: List<c_uint>,
    lengths: List<c_uint>,
    output_count: c_uint,
    outputs: List<Text>,
    out: Out<Handle<Session>>,
) -> Status {
    guard(|| {
        let (whole, layers) = (checkpoint(&symbol, params.items(len)?)?, outputs.texts(output_count)?);
        let checkpoint = if layers.is_empty() { whole } else { whole.up_to(layers)? };
        out.give(
            Model::new(checkpoint, shapes(&names, &starts, &lengths, count)?, Device::new(kind, id)?.context())?
                .session()?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXPredCreateEx(
    symbol: Text,
    params: List<u8>,
    len: c_int,
    kind: c_int,
    id: c_int,
    count: c_uint,
    names: List<Text>,
    starts: List<c_uint>,
    lengths: List<c_uint>,
    type_count: c_uint,
    type_names: List<Text>,
    types: List<c_int>,
    out: Out<Handle<Session>>,
) -> Status {
    guard(|| {
        let model = Model::new(
            checkpoint(&symbol, params.items(len)?)?,
            shapes(&names, &starts, &lengths, count)?,
            Device::new(kind, id)?.context(),
        )?;
        for (name, &code) in type_names.texts(type_count)?.into_iter().zip(types.items(type_count)?) {
            let (dtype, own) =
                (dtype_of(code)?, model.inputs.iter().find(|input| input.0 == name).map(|input| input.1.dtype()));
            ensure!(own.is_none_or(|own| own == dtype), "the model does not take {name:?} as {dtype}");
        }
        out.give(model.session()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXPredCreateMultiThread(
    symbol: Text,
    params: List<u8>,
    len: c_int,
    kind: c_int,
    id: c_int,
    count: c_uint,
    names: List<Text>,
    starts: List<c_uint>,
    lengths: List<c_uint>,
    threads: c_int,
    out: ListMut<Handle<Session>>,
) -> Status {
    guard(|| {
        let model = Model::new(
            checkpoint(&symbol, params.items(len)?)?,
            shapes(&names, &starts, &lengths, count)?,
            Device::new(kind, id)?.context(),
        )?;
        let sessions: Vec<_> = (0..threads).map(|_| model.session()).collect::<Result<_>>()?;
        out.fill(&sessions.into_iter().map(Handle::new).collect::<Vec<_>>())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXPredReshape(
    count: c_uint,
    names: List<Text>,
    starts: List<c_uint>,
    lengths: List<c_uint>,
    session: Handle<Session>,
    out: Out<Handle<Session>>,
) -> Status {
    guard(|| {
        let (Model { checkpoint, context, inputs, .. }, new) =
            (&*session.get()?.model, shapes(&names, &starts, &lengths, count)?);
        let kept = inputs
            .iter()
            .filter(|old| new.iter().all(|new| new.0 != old.0))
            .map(|(name, spec)| (name.clone(), spec.shape().clone()));
        let shapes = kept.chain(new.iter().cloned()).collect();
        out.give(
            Model::new(Checkpoint::new(checkpoint.symbol.clone(), checkpoint.arrays.clone()), shapes, *context)?
                .session()?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXPredSetInput(session: Handle<Session>, name: Text, bytes: List<u8>, size: c_uint) -> Status {
    guard(|| {
        let (session, name) = (session.get()?, name.read()?);
        let Some(at) = session.model.inputs.iter().position(|input| input.0 == name) else {
            bail!("the model has no input {name:?}")
        };
        let input = copy_in(&session.model.inputs[at].1, &bytes, size as usize)?;
        let input =
            if input.context() == session.model.context { input } else { input.copy_to(session.model.context)? };
        lock(&session.inputs)[at] = input;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXPredForward(session: Handle<Session>) -> Status {
    guard(|| session.get()?.forward())
}

/// A plan is one step.
#[unsafe(no_mangle)]
extern "C" fn MXPredPartialForward(session: Handle<Session>, _step: c_int, steps_left: Out<c_int>) -> Status {
    guard(|| session.get()?.forward().and(steps_left.set(0)))
}

#[unsafe(no_mangle)]
extern "C" fn MXPredGetOutputShape(
    session: Handle<Session>,
    index: c_uint,
    lengths: Out<List<c_uint>>,
    rank: Out<c_uint>,
) -> Status {
    guard(|| {
        let shape =
            session.get()?.output(index).and(session.get()).map(|session| &session.output_shapes[index as usize])?;
        rank.set_count(shape.len()).and(lengths.point_to(shape))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXPredGetOutputType(session: Handle<Session>, index: c_uint, dtype: Out<c_int>) -> Status {
    guard(|| dtype.set(session.get()?.output(index)?.dtype().code()))
}

#[unsafe(no_mangle)]
extern "C" fn MXPredGetOutput(session: Handle<Session>, index: c_uint, bytes: ListMut<u8>, size: c_uint) -> Status {
    guard(|| copy_out(&session.get()?.output(index)?, bytes, size as usize))
}

#[unsafe(no_mangle)]
extern "C" fn MXPredFree(session: Owned<Session>) -> Status {
    guard(|| session.free())
}

/// The arrays of a file, each with its name and its shape, as float32.
struct ArrayList(Vec<(std::ffi::CString, Vec<f32>, Vec<c_uint>)>);

#[unsafe(no_mangle)]
extern "C" fn MXNDListCreate(bytes: List<u8>, len: c_int, out: Out<Handle<ArrayList>>, count: Out<c_uint>) -> Status {
    guard(|| {
        let entry = |(name, array): (String, Array)| {
            Ok((
                std::ffi::CString::new(name).map_err(Error::other)?,
                cast(array.clone(), DType::F32)?.to_vec()?,
                lengths_of(&array)?,
            ))
        };
        let list: Vec<_> = named_arrays(bytes.items(len)?)?.into_iter().map(entry).collect::<Result<_>>()?;
        count.set_count(list.len()).and(out.give(ArrayList(list)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDListGet(
    list: Handle<ArrayList>,
    index: c_uint,
    name: Out<List<u8>>,
    values: Out<List<f32>>,
    lengths: Out<List<c_uint>>,
    rank: Out<c_uint>,
) -> Status {
    guard(|| {
        let Some(entry) = list.get()?.0.get(index as usize) else { bail!("the list has no array {index}") };
        name.point_to(entry.0.as_bytes_with_nul())?;
        values.point_to(&entry.1).and(lengths.point_to(&entry.2)).and(rank.set_count(entry.2.len()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDListFree(list: Owned<ArrayList>) -> Status {
    guard(|| list.free())
}
