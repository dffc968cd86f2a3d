//! Operators that the front end defines. They run on the calling thread, where they may wait and take Python's lock.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use mxrs_autograd::{NDArray, front_end, is_training};
use mxrs_base::{Error, Result, ensure};
use mxrs_engine::fork::lock;
use mxrs_ops::Array;
use mxrs_storage::{Context, DType, Shape, Spec};

use crate::attributes::Attributes;
use crate::boundary::callbacks::{Creator, Names, Operator, Properties, Tag};
use crate::boundary::{Count, Handle};
use crate::profiler::in_custom_operator;
use crate::tensor::{Tensor, dtype_of};

static CREATORS: Mutex<BTreeMap<String, Creator>> = Mutex::new(BTreeMap::new());

pub fn register(op_type: &str, creator: Creator) {
    lock(&CREATORS).insert(op_type.into(), creator);
}

pub struct Custom {
    op_type: String,
    properties: Properties,
    /// The arguments, and then the states.
    pub inputs: Vec<String>,
    pub state_count: usize,
    pub outputs: Vec<String>,
    /// It may keep something from one call to the next, so it is used again unless a backward pass still needs it.
    last: Mutex<Option<Created>>,
}

/// An operator, with the device and the inputs that it was made for.
type Created = (Context, Vec<Spec>, Arc<Operator>);

fn handles(groups: &[(Tag, &[NDArray])]) -> Result<Vec<(Tag, Handle<Tensor>)>> {
    let tagged = groups.iter().flat_map(|(tag, arrays)| arrays.iter().map(move |array| (*tag, array)));
    tagged.map(|(tag, array)| Ok((tag, Handle::new(array.array()?.clone().into())))).collect()
}

fn zeros(shape: impl Into<Shape>, dtype: DType, context: Context) -> Result<NDArray> {
    Ok(Array::full(shape, 0.0, dtype, context)?.into())
}

impl Custom {
    pub fn new(attributes: &Attributes) -> Result<Self> {
        let op_type: String = attributes.require("op_type").map_err(|error| error.in_operator("Custom", &[]))?;
        let creator = lock(&CREATORS).get(&op_type).copied();
        let creator = creator.ok_or_else(|| Error::Invalid(format!("no custom operator {op_type:?} is registered")))?;
        let create = || {
            let given: Vec<_> = attributes.own().filter(|(key, _)| *key != "op_type").collect();
            let properties = creator.create(&op_type, &given)?;
            let (states, outputs) = (properties.list(Names::States)?, properties.list(Names::Outputs)?);
            let (state_count, inputs) = (states.len(), [properties.list(Names::Arguments)?, states].concat());
            Ok(Self { op_type: op_type.clone(), properties, inputs, state_count, outputs, last: Mutex::default() })
        };
        create().map_err(|error: Error| error.in_operator(&op_type, &[]))
    }

    fn argument_count(&self) -> usize {
        self.inputs.len() - self.state_count
    }

    /// Has `infer` complete a list of the arguments, the outputs and the states. Returns the inputs and the outputs.
    fn complete<T: Clone>(
        &self,
        inputs: &[T],
        unknown: T,
        infer: impl FnOnce(Vec<T>) -> Result<Vec<T>>,
    ) -> Result<[Vec<T>; 2]> {
        let (arguments, states) = inputs.split_at(self.argument_count());
        let all = infer([arguments, &vec![unknown; self.outputs.len()], states].concat());
        let mut inputs = all.map_err(|error| error.in_operator(&self.op_type, &[]))?;
        let outputs = inputs.drain(arguments.len()..arguments.len() + self.outputs.len()).collect();
        Ok([inputs, outputs])
    }

    pub fn infer_shapes(&self, inputs: &[Vec<c_int>]) -> Result<[Vec<Vec<c_int>>; 2]> {
        self.complete(inputs, Vec::new(), |all| self.properties.infer_shapes(&all))
    }

    pub fn infer_types(&self, inputs: &[c_int]) -> Result<[Vec<c_int>; 2]> {
        self.complete(inputs, -1, |mut all| self.properties.infer_types(&mut all).map(|()| all))
    }

    fn operator(
        &self,
        context: Context,
        inputs: &[NDArray],
        shapes: &[Vec<c_int>],
        types: &[c_int],
    ) -> Result<Arc<Operator>> {
        let (specs, last): (Vec<_>, _) = (inputs.iter().map(|it| it.spec().clone()).collect(), lock(&self.last).take());
        let operator = match last {
            Some((place, was, idle)) if (place, &was) == (context, &specs) && Arc::strong_count(&idle) == 1 => idle,
            _ => self.properties.create_operator(&context.to_string(), &shapes[..self.argument_count()], types)?.into(),
        };
        let _other_threads = lock(&self.last).replace((context, specs, Arc::clone(&operator)));
        Ok(operator)
    }

    pub fn run(self: &Arc<Self>, context: Context, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        self.forward(context, inputs).map_err(|error| error.in_operator(&self.op_type, &[]))
    }

    fn forward(self: &Arc<Self>, context: Context, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let shapes: Vec<Vec<_>> =
            inputs.iter().map(|it| it.shape().iter().map(|&len| len as c_int).collect()).collect();
        let types: Vec<_> = inputs.iter().map(|input| input.dtype().code()).collect();
        let ([needed, output_shapes], [_, output_types]) = (self.infer_shapes(&shapes)?, self.infer_types(&types)?);
        ensure!(needed == shapes, "its inputs have the shapes {shapes:?}, but its infer_shape asks for {needed:?}");
        let output = |(shape, code): (Vec<c_int>, c_int)| {
            zeros(shape.into_iter().map(Count::count).collect::<Result<Shape>>()?, dtype_of(code)?, context)
        };
        let outputs: Vec<_> = output_shapes.into_iter().zip(output_types).map(output).collect::<Result<_>>()?;
        let (operator, training) = (self.operator(context, inputs, &shapes, &types)?, is_training());
        let (arguments, states) = inputs.split_at(self.argument_count());
        let arrays = handles(&[(Tag::Input, arguments), (Tag::Output, &outputs), (Tag::State, states)])?;
        let pass = || front_end::with_mode(false, training, || operator.forward(arrays, training));
        in_custom_operator(|| self.op_type.clone(), pass)?;

        let (saved, states, this) = ([arguments, &outputs].concat(), states.to_vec(), self.clone());
        let backward = move |heads: &[NDArray], saved: &[NDArray]| {
            let (arguments, outputs) = saved.split_at(this.argument_count());
            let gradients: Vec<_> =
                arguments.iter().map(|it| zeros(it.shape(), it.dtype(), it.context())).collect::<Result<_>>()?;
            let read = [(Tag::OutputGradient, heads), (Tag::Input, arguments), (Tag::Output, outputs)];
            let arrays = handles(&[&read[..], &[(Tag::InputGradient, &gradients), (Tag::State, &states)]].concat())?;
            let pass = || front_end::with_mode(false, training, || operator.backward(arrays, training));
            let pass = in_custom_operator(|| format!("_backward_{}", this.op_type), pass);
            pass.map_err(|error| error.in_operator(&this.op_type, &[]))?;
            Ok(gradients.into_iter().map(Some).collect())
        };
        front_end::record_function("Custom", arguments, outputs, &saved, Box::new(backward))
    }
}
