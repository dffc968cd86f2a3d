//! Runs a graph: as a compiled plan for each set of shapes, or node by node if some node cannot be a step of one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use mxrs_autograd::{CachedOp, NDArray, front_end, is_recording, is_training};
use mxrs_base::{Result, bail, ensure};
use mxrs_engine::fork::lock;
use mxrs_ops::operator::Attribute;
use mxrs_plan::{Builder, Plan, PlanInput, PlanOptions};
use mxrs_storage::{Context, StorageType};

use crate::native;
use crate::operators::{Operation, spare_statistics};
use crate::rows::{Lookup, Lookups};
use crate::sparse::result_type;
use crate::symbol::{Graph, Partial, Placed, Symbol, infer_shapes, settle_types};
use crate::tensor::Value;

/// Is given an array's name, its operator's name and the array.
type Show = dyn Fn(&str, &str, &NDArray) + Send + Sync;

/// Is shown the arrays of each pass.
#[derive(Clone)]
pub struct Monitor {
    pub show: Arc<Show>,
    pub with_inputs: bool,
    /// Whether an input that is a variable is also shown under its own name.
    pub names_variables: bool,
}

pub struct Runner {
    pub graph: Graph,
    static_alloc: bool,
    /// The one that was used last is last.
    programs: Mutex<Vec<Arc<Program>>>,
    monitor: Mutex<Option<Monitor>>,
    /// For each node, those of its subgraphs.
    inner: Vec<Vec<Runner>>,
}

/// A node that looks up rows of a variable whose gradient is row-sparse.
#[derive(PartialEq)]
struct Reader {
    node: usize,
    /// The variable's place among the inputs.
    table: usize,
    lookup: Lookup,
}

/// The graph for one kind of call.
struct Program {
    context: Context,
    training: bool,
    inputs: Vec<PlanInput>,
    /// The plan has their keys for further outputs.
    readers: Vec<Reader>,
    /// For each node that is no variable.
    operations: Vec<Option<Operation>>,
    plan: Option<Plan>,
}

/// The layers whose input a monitor shows by its number, which is how programs' patterns know it.
const NUMBERED_INPUT: [&str; 2] = ["Activation", "SoftmaxActivation"];

impl Runner {
    pub fn new(symbol: &Symbol, static_alloc: bool) -> Result<Self> {
        let graph = Graph::composed(symbol)?;
        let inside = |placed: &Placed| placed.body.subgraphs.iter().map(|inner| Self::new(inner, false)).collect();
        let inner = graph.nodes.iter().map(inside).collect::<Result<_>>()?;
        Ok(Self { graph, static_alloc, programs: Mutex::default(), monitor: Mutex::default(), inner })
    }

    pub fn set_monitor(&self, monitor: Option<Monitor>) {
        *lock(&self.monitor) = monitor;
    }

    /// The outputs' storage types, for those of the variables.
    pub fn storage_types(&self, inputs: impl Iterator<Item = StorageType>) -> Result<Vec<StorageType>> {
        self.show_storage_types(inputs, |_, _| {})
    }

    /// The same, and `show` gets each node with its inputs' types.
    fn show_storage_types(
        &self,
        inputs: impl Iterator<Item = StorageType>,
        mut show: impl FnMut(usize, &[StorageType]),
    ) -> Result<Vec<StorageType>> {
        self.graph.evaluate(inputs, |at, inputs| {
            let body = &self.graph.nodes[at].body;
            show(at, inputs);
            Ok(vec![result_type(body.kind(), &body.attributes, inputs); body.output_count()])
        })
    }

    fn readers(&self, variables: &[Value]) -> Result<Vec<Reader>> {
        let reader = |node: usize, stypes: &[StorageType]| {
            let placed = &self.graph.nodes[node];
            let lookup = Lookup::of(placed.body.operation()?.as_native()?, *stypes.first()?)?;
            let table = self.graph.variables.binary_search(&placed.inputs[1][0]).ok()?;
            variables[table].must_watch(lookup).then_some(Reader { node, table, lookup })
        };
        let mut readers = Vec::new();
        if variables.iter().any(Value::wants_rows) {
            self.show_storage_types(variables.iter().map(Value::stype), |at, stypes| {
                readers.extend(reader(at, stypes))
            })?;
        }
        Ok(readers)
    }

    /// The places of the variables that are moving statistics.
    fn statistics(&self) -> impl Iterator<Item = usize> {
        let count = |placed: &Placed| placed.body.operation().map_or(0, Operation::statistics_count);
        let ports = self.graph.nodes.iter().flat_map(move |placed| placed.inputs.iter().rev().take(count(placed)));
        ports.filter_map(|[at, _]| self.graph.variables.binary_search(at).ok())
    }

    /// Runs it in this thread's mode, on an array for each variable. An output may be a view of one of those.
    pub fn run(&self, context: Context, variables: &[Value]) -> Result<Vec<NDArray>> {
        let (needed, given) = (self.graph.variables.len(), variables.len());
        ensure!(needed == given, "the graph has {needed} variables, but was given {given} arrays");
        let mut inputs: Vec<_> = variables.iter().map(Value::operand).collect::<Result<_>>()?;
        if let Some((&at, input)) =
            self.graph.variables.iter().zip(&inputs).find(|(_, input)| input.context() != context)
        {
            bail!("the graph runs on {context}, but {:?} is on {}", self.graph.name(at), input.context())
        }
        spare_statistics(context, &mut inputs, self.statistics())?;
        let (program, monitor) =
            (self.program(context, &inputs, self.readers(variables)?)?, lock(&self.monitor).clone());
        let lookups: BTreeMap<_, _> = program.readers.iter().map(|it| (it.table, Lookups::default())).collect();
        for (&table, lookups) in &lookups {
            inputs[table] = lookups.watch(&variables[table], &inputs[table])?;
        }
        let note = |reader: &Reader, keys: &NDArray| lookups[&reader.table].note(reader.lookup, keys);
        if let (Some(plan), None) = (&program.plan, &monitor) {
            let mut outputs = front_end::run_plan(plan, &inputs.iter().collect::<Vec<_>>())?;
            let keys = outputs.split_off(self.graph.heads.len());
            return program.readers.iter().zip(&keys).try_for_each(|(it, keys)| note(it, keys)).map(|()| outputs);
        }
        self.graph.evaluate(inputs, |at, inputs| {
            program.readers.iter().filter(|it| it.node == at).try_for_each(|it| note(it, &inputs[0]))?;
            let (Some(operation), body) = (&program.operations[at], &self.graph.nodes[at].body) else {
                return Ok(Vec::new());
            };
            if let (Some(Monitor { show, with_inputs: true, names_variables }), Some((signature, _))) =
                (&monitor, &body.operator)
            {
                let is_numbered = NUMBERED_INPUT.contains(&signature.name);
                let names = if is_numbered { vec!["input0".into()] } else { operation.input_names(signature) };
                let ports = self.graph.nodes[at].inputs.iter().zip(names);
                for ((&[source, _], name), input) in ports.zip(inputs) {
                    if *names_variables && self.graph.nodes[source].body.operator.is_none() {
                        show(self.graph.name(source), body.kind(), input);
                    }
                    show(&format!("{}_{name}", body.name), body.kind(), input);
                }
            }
            let outputs = match operation {
                Operation::Control(wiring) => {
                    front_end::unroll(wiring.flow, inputs, &wiring.states, &mut |index, inputs| {
                        let variables = wiring.reads[index].iter().map(|&input| inputs[input].clone().into());
                        self.inner[at][index].run(context, &Vec::from_iter(variables))
                    })?
                }
                _ => operation.run(body.kind(), context, inputs, &[])?,
            };
            for (Monitor { show, .. }, (index, output)) in monitor.iter().cycle().zip(outputs.iter().enumerate()) {
                show(&body.output_name(index), body.kind(), output);
            }
            Ok(outputs)
        })
    }

    fn program(&self, context: Context, inputs: &[NDArray], readers: Vec<Reader>) -> Result<Arc<Program>> {
        let (recording, training) = (is_recording(), is_training());
        let wants_gradient = |input: &NDArray| recording && input.is_recorded();
        let fits = |program: &Arc<Program>| {
            let is_alike = |(old, new): (&PlanInput, &NDArray)| {
                old.spec == *new.spec() && old.wants_gradient == wants_gradient(new)
            };
            (program.context, program.training, &program.readers) == (context, training, &readers)
                && program.inputs.iter().zip(inputs).all(is_alike)
        };
        let mut programs = lock(&self.programs);
        if let Some(at) = programs.iter().rposition(fits) {
            let found = programs[at].clone();
            programs[at..].rotate_left(1);
            return Ok(found);
        }
        // Compiling may call the front end, and so may dropping a program.
        drop(programs);
        let describe =
            |input: &NDArray| PlanInput { spec: input.spec().clone(), wants_gradient: wants_gradient(input) };
        let program = Arc::new(self.compile(context, training, inputs.iter().map(describe).collect(), readers)?);
        let mut programs = lock(&self.programs);
        let here: Vec<_> = (0..programs.len()).filter(|&at| programs[at].context == context).collect();
        let oldest = (here.len() >= CachedOp::CAPACITY).then(|| programs.remove(here[0]));
        programs.push(program.clone());
        drop((programs, oldest));
        Ok(program)
    }

    fn compile(
        &self,
        context: Context,
        training: bool,
        inputs: Vec<PlanInput>,
        readers: Vec<Reader>,
    ) -> Result<Program> {
        let operations = self.operations(&inputs)?;
        let build = |builder: &mut Builder| {
            let mut keys = Vec::new();
            let heads = self.graph.evaluate(builder.inputs(), |at, inputs| {
                let Some(operation) = &operations[at] else { return Ok(Vec::new()) };
                keys.extend(readers.iter().filter(|reader| reader.node == at).map(|_| inputs[0]));
                let (op, inputs) = native::step(operation, &self.graph.nodes[at].body, inputs)?;
                builder.push(self.graph.name(at), &op, &inputs)
            })?;
            Ok([heads, keys].concat())
        };
        // Node by node, a real fault shows again, and a gradient that is missing only if a backward pass needs it.
        let (static_alloc, differentiates_integers) = (self.static_alloc, true);
        let options =
            PlanOptions { context, training, static_alloc, differentiates_integers, ..PlanOptions::default() };
        let plan = Plan::compile(&build, &inputs, options).ok();
        Ok(Program { context, training, inputs, readers, operations, plan })
    }

    /// Each node's operation, with the shapes that it left open filled in. A custom operator gets a state of its own.
    fn operations(&self, inputs: &[PlanInput]) -> Result<Vec<Option<Operation>>> {
        let (graph, mut shapes) = (&self.graph, Vec::new());
        if graph.nodes.iter().any(|placed| placed.body.open_shape().is_some()) {
            let specs = || graph.variables.iter().copied().zip(inputs.iter().map(|input| &input.spec));
            let types = settle_types(graph, &specs().map(|(at, spec)| (at, spec.dtype())).collect::<Vec<_>>())?;
            shapes = infer_shapes(
                graph,
                &specs().map(|(at, spec)| (at, Partial::from(spec.shape()))).collect::<Vec<_>>(),
                &types,
            )?;
        }
        let settled = |at: usize| {
            let body = &graph.nodes[at].body;
            let Some((signature, operation)) = &body.operator else { return Ok(None) };
            let mut attributes = body.attributes.clone();
            match (body.open_shape().map(|_| shapes[at][0].complete()), operation) {
                (Some(Some(shape)), _) if body.kind() == "_arange" => {
                    let count = shape.size() / attributes.or("repeat", 1usize)?.max(1);
                    let stop = attributes.or("start", 0.0)? + attributes.or("step", 1.0)? * (count as f64 - 0.5);
                    attributes.set("stop", &stop.write());
                }
                (Some(Some(shape)), _) => attributes.set("shape", &shape.to_vec().write()),
                (Some(None), _) => bail!("the shape of {:?} is only known to be {}", body.name, shapes[at][0]),
                (None, Operation::Custom(_)) => {}
                (None, _) => return Ok(Some(operation.clone())),
            }
            Operation::of(signature, &attributes).map(Some)
        };
        (0..graph.nodes.len()).map(settled).collect()
    }
}
