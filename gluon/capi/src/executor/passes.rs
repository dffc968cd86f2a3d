//! An executor's forward and backward passes, which are a cached operator's on the tape.

use std::sync::{Arc, Mutex};

use mxrs_autograd::{Backward, NDArray, front_end, random};
use mxrs_base::{Result, ensure};
use mxrs_engine::fork::lock;
use mxrs_graph::GradReq;
use mxrs_ops::Snapshot;

use crate::device::Device;
use crate::rows::run_backward;
use crate::runner::Runner;
use crate::symbol::{Partial, Symbol, infer_shapes, settle_types};
use crate::tensor::Value;

/// What a variable is bound to.
#[derive(Clone)]
pub struct Bound {
    pub value: Value,
    pub gradient: Option<(Value, GradReq)>,
}

pub struct Executor {
    pub symbol: Symbol,
    pub runner: Arc<Runner>,
    pub device: Device,
    /// One for each variable.
    pub bound: Vec<Bound>,
    /// Each pass overwrites them. One whose shape depends on values is replaced.
    outputs: Mutex<Vec<Value>>,
    last: Mutex<Option<Pass>>,
}

/// A forward pass, and what it takes to repeat it.
struct Pass {
    training: bool,
    seed: Option<u64>,
    record: Option<Record>,
}

struct Record {
    variables: Vec<Value>,
    outputs: Vec<NDArray>,
}

impl Executor {
    pub fn new(symbol: &Symbol, runner: Arc<Runner>, device: Device, bound: Vec<Bound>) -> Result<Self> {
        Snapshot::outlast_writes();
        let graph = &runner.graph;
        let specs = || graph.variables.iter().copied().zip(bound.iter().map(|bound| bound.value.spec()));
        let types = settle_types(graph, &specs().map(|(at, spec)| (at, spec.dtype())).collect::<Vec<_>>())?;
        let shapes = infer_shapes(
            graph,
            &specs().map(|(at, spec)| (at, Partial::from(spec.shape()))).collect::<Vec<_>>(),
            &types,
        )?;
        for ((at, spec), (gradient, _)) in
            specs().zip(&bound).filter_map(|(own, bound)| Some((own, bound.gradient.as_ref()?)))
        {
            let (name, its) = (graph.name(at), gradient.spec());
            ensure!(its == spec, "the array for the gradient of {name:?} is {its}, but must be {spec}");
        }
        let stypes = runner.storage_types(bound.iter().map(|bound| bound.value.stype()))?;
        let output = |(&[at, output], stype): (&[usize; 2], _)| {
            Value::zeros(shapes[at][output].complete().unwrap_or([0].into()), types[at][output], device, stype)
        };
        let outputs = Mutex::new(graph.heads.iter().zip(stypes).map(output).collect::<Result<_>>()?);
        Ok(Self { symbol: symbol.clone(), runner, device, bound, outputs, last: Mutex::default() })
    }

    pub fn outputs(&self) -> Vec<Value> {
        lock(&self.outputs).clone()
    }

    /// For people, but for the third line from the end, in which `Module` reads the megabytes.
    pub fn describe(&self) -> String {
        let (graph, bytes) = (&self.runner.graph, self.bound.iter().map(|it| it.value.spec().bytes()).sum::<usize>());
        format!("{}Total {} MB in its variables\nTotal {} nodes\n", graph.describe(), bytes >> 20, graph.nodes.len())
    }

    fn set_last(&self, pass: Option<Pass>) -> Option<Pass> {
        std::mem::replace(&mut lock(&self.last), pass)
    }

    pub fn forward(&self, training: bool) -> Result<()> {
        drop(self.set_last(None));
        let may_repeat = self.bound.iter().any(|bound| bound.gradient.is_some());
        let draws = |operation: &crate::operators::Operation| {
            let is_control = matches!(operation, crate::operators::Operation::Control(_));
            is_control || operation.as_native().is_some_and(|op| op.in_mode(training).properties().is_random)
        };
        let is_random =
            may_repeat && self.runner.graph.nodes.iter().filter_map(|placed| placed.body.operation()).any(draws);
        let mut pass = Pass { training, seed: is_random.then(|| random::up_to(usize::MAX - 1) as u64), record: None };
        let (record, mut outputs) = (self.run(&pass, training && may_repeat, true)?, self.outputs());
        for (output, result) in outputs.iter_mut().zip(&record.outputs) {
            if output.spec() != result.spec() {
                *output = Value::zeros(result.shape(), result.dtype(), output.device, output.stype())?;
            }
            output.copy_from(result.array()?)?;
        }
        *lock(&self.outputs) = outputs;
        pass.record = (training && may_repeat).then_some(record);
        drop(self.set_last(Some(pass)));
        Ok(())
    }

    fn run(&self, pass: &Pass, recording: bool, updates_states: bool) -> Result<Record> {
        let (graph, context) = (&self.runner.graph, self.device.context());
        let variable = |(Bound { value, gradient }, &at): (&Bound, &usize)| match gradient {
            Some((gradient, grad_req)) if recording => value.marked(gradient, *grad_req),
            _ if graph.nodes[at].is_state && !updates_states => Ok(value.memory()?.copy_to(context)?.into()),
            _ => value.detached(),
        };
        let variables: Vec<_> = self.bound.iter().zip(&graph.variables).map(variable).collect::<Result<_>>()?;
        front_end::with_mode(recording, pass.training, || {
            // A variable of another group of devices comes over for the pass.
            let moved = |it: &Value| match it.array.context() == context {
                true => Ok(it.clone()),
                false => Ok(Value { gradient: it.gradient.clone(), ..it.operand()?.as_in_context(context)?.into() }
                    .stored_as(it.stype())),
            };
            let inputs: Vec<_> = variables.iter().map(moved).collect::<Result<_>>()?;
            let run = || self.runner.run(context, &inputs);
            let outputs = pass.seed.map_or_else(run, |seed| random::with_seed(seed, run))?;
            for ((bound, input), _) in self
                .bound
                .iter()
                .zip(&inputs)
                .zip(&graph.variables)
                .filter(|(_, at)| graph.nodes[**at].is_state && updates_states)
            {
                bound.value.copy_from(input.memory()?)?;
            }
            Ok(Record { variables, outputs })
        })
    }

    /// Outputs without a head get ones.
    ///
    /// Only a forward pass in training leaves a record, and for one backward pass. Any other repeats the forward pass
    /// first, in its mode and with its random numbers.
    pub fn backward(&self, heads: &[Value]) -> Result<()> {
        let mut pass = self.set_last(None).unwrap_or(Pass { training: true, seed: None, record: None });
        let record = pass.record.take().map_or_else(|| self.run(&pass, true, false), Ok);
        drop(self.set_last(Some(pass)));
        let Record { variables, outputs } = record?;
        let head = |(index, output): (usize, &NDArray)| match heads.get(index) {
            Some(head) => head.as_head_of(output),
            None => output.detach()?.ones_like(),
        };
        let heads: Vec<_> = outputs.iter().enumerate().map(head).collect::<Result<_>>()?;
        if outputs.iter().any(NDArray::is_recorded) {
            run_backward(Backward::with_heads(&outputs.iter().zip(&heads).collect::<Vec<_>>()))?;
        }
        for (bound, variable) in self.bound.iter().zip(&variables) {
            if let (Some((gradient, GradReq::Write)), false) = (&bound.gradient, variable.array.take_fresh_grad()) {
                gradient.memory()?.fill(0.0)?;
            }
        }
        Ok(())
    }
}
