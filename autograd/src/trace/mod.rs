//! Runs a function on stand-ins for its inputs, and gets the symbol of what it did.

mod names;
mod scopes;
mod tracer;

use std::cell::RefCell;
use std::collections::HashMap;

use mxrs_base::{bail, ensure};
use mxrs_graph::Symbol;
use mxrs_graph::control::Flow;
use mxrs_ops::{Error, Op, Result};
use mxrs_storage::{Context, Spec};

use self::tracer::Tracer;
pub use self::tracer::{Captured, GRAD_REQ_NOTE};
use crate::mode::{Chosen, TRACING, watch_mode};
use crate::ndarray::NDArray;
use crate::variable::Variable;

/// A traced function.
#[derive(Debug)]
pub struct Trace {
    /// Its graph. The function's outputs follow the `effects`.
    pub symbol: Symbol,
    /// How many of the graph's first outputs are there only to keep random and stateful nodes, in their order.
    /// An export has none.
    pub(crate) effects: usize,
    /// What each of the graph's [variables](Symbol::variables) is.
    pub captured: Vec<(String, Captured)>,
    /// Whether a tape would lead back to each. It does not through `pause` or `detach`.
    pub(crate) linked: Vec<bool>,
    /// Whether the graph does all that the function does. An export that does not is an error.
    pub(crate) is_whole: bool,
    /// The lengths that the function read, and so may have built its graph from.
    pub reads: Vec<LengthRead>,
    /// Whether it asked if it is training or recording.
    pub reads_mode: bool,
}

/// A length in the shape of a stand-in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LengthRead {
    /// The stand-in's place in the trace, and the axis.
    pub place: (usize, usize),
    /// The length.
    pub len: usize,
}

thread_local! {
    static TRACER: RefCell<Option<Tracer>> = const { RefCell::new(None) };
}

/// Makes `tracer` this thread's while `body` runs, and gives it back.
fn with_tracer<R>(tracer: Option<Tracer>, body: impl FnOnce() -> R) -> (R, Option<Tracer>) {
    struct Restore(Option<Tracer>);
    impl Drop for Restore {
        fn drop(&mut self) {
            TRACING.set(self.0.is_some());
            TRACER.set(self.0.take());
        }
    }
    TRACING.set(tracer.is_some());
    let _restore = Restore(TRACER.replace(tracer));
    (body(), TRACER.take())
}

/// Runs `body` for real, neither traced nor recorded, even in the middle of a trace.
pub fn untraced<R>(body: impl FnOnce() -> R) -> R {
    with_tracer(None, || mxrs_base::random::for_real(|| crate::mode::pause(body))).0
}

impl Trace {
    /// Traces `forward` on stand-ins with these variables' names and these shapes.
    ///
    /// A trace for export is given the symbol of each [`Variable`], by its id.
    pub fn of(
        context: Context,
        inputs: &[(Symbol, Spec)],
        for_export: Option<HashMap<usize, Symbol>>,
        forward: impl FnOnce(&[NDArray]) -> Result<Vec<NDArray>>,
    ) -> Result<Self> {
        let is_export = for_export.is_some();
        let given = for_export.iter().flat_map(HashMap::values).chain(inputs.iter().map(|(symbol, _)| symbol));
        let taken: Vec<_> = given.flat_map(Symbol::list_outputs).collect();
        let mut tracer = Tracer::new(context, for_export);
        for name in taken {
            ensure!(tracer.names.reserve(&name), "two inputs or parameters are named {name:?}");
        }
        let stand_in = |(index, (symbol, spec)): (usize, &(Symbol, Spec))| {
            tracer.declare(Captured::Input(index), symbol.clone(), spec, context)
        };
        let stand_ins: Vec<_> = inputs.iter().enumerate().map(stand_in).collect();

        let rehearse = || mxrs_base::random::rehearse(|| Chosen::default().during(|| forward(&stand_ins)));
        let (((outputs, draws_on_host), tracer), reads_mode) = watch_mode(|| with_tracer(Some(tracer), rehearse));
        let mut tracer = tracer.ok_or_else(interrupted)?;
        // The lengths that depend on values are only guesses, which the function may have read or stumbled over.
        let mut unsettled = (0..tracer.watched.len()).filter(|&index| tracer.is_unsettled(index));
        if unsettled.any(|index| outputs.is_err() || tracer.watched[index].reads().next().is_some()) {
            if !is_export {
                let (symbol, captured, linked, reads) = (Symbol::group([]), Vec::new(), Vec::new(), Vec::new());
                return Ok(Self { symbol, effects: 0, captured, linked, is_whole: false, reads, reads_mode });
            }
            ensure!(
                outputs.is_err(),
                "the block's forward reads a shape that depends on values, which a symbol file cannot hold"
            );
        }
        let ends: Vec<_> = outputs?.iter().map(|output| tracer.index_of(output)).collect::<Result<_>>()?;
        ensure!(!ends.is_empty(), "a hybridized block must have an output");
        if is_export && draws_on_host {
            bail!(
                "the block's forward calls a function of `random`, which a symbol file cannot hold; \
                 draw with an operator such as normal_like, and seed where the model is called"
            );
        }
        let outputs: Vec<_> = ends.iter().map(|&end| tracer.symbol_of(end, false)).collect::<Result<_>>()?;
        let effects = tracer.effects();
        let symbol = Symbol::group(effects.iter().chain(&outputs));
        let names = symbol.variables().into_iter().flat_map(|variable| variable.list_outputs());
        let is_linked = tracer.linked_from(ends);
        let take = |name: String| {
            let (captured, index) = tracer.captured.remove(&name).ok_or_else(interrupted)?;
            Ok(((name, captured), is_linked[index]))
        };
        let (captured, linked) = names.map(take).collect::<Result<_>>()?;
        let is_whole = !draws_on_host && !tracer.records_inside;
        let reads = tracer.watched.iter().enumerate().flat_map(|(index, watched)| {
            watched.reads().map(move |(axis, len)| LengthRead { place: (index, axis), len })
        });
        Ok(Self { symbol, effects: effects.len(), captured, linked, is_whole, reads: reads.collect(), reads_mode })
    }
}

fn interrupted() -> Error {
    Error::Invalid("the trace of a hybridized block was interrupted".into())
}

impl Variable {
    /// The first array. While a block is being hybridized, what stands for the one on that block's device.
    pub fn get(&self) -> Option<NDArray> {
        let context = TRACER.with_borrow(|tracer| Some(tracer.as_ref()?.context));
        let array = context.and_then(|context| self.stored_on(context)).or_else(|| self.stored())?;
        Some(self.captured(array))
    }

    /// The array on this device, or what stands for it while a block is being hybridized.
    pub fn get_on(&self, context: Context) -> Option<NDArray> {
        self.stored_on(context).map(|array| self.captured(array))
    }

    fn captured(&self, array: NDArray) -> NDArray {
        let stand_in = |tracer: &mut Tracer| tracer.capture(Captured::Variable(self.clone()), &array);
        TRACER.with_borrow_mut(|tracer| tracer.as_mut().map(stand_in)).unwrap_or(array)
    }
}

pub(crate) fn apply(name: Option<&str>, op: &Op, context: Context, inputs: &[&NDArray]) -> Result<Vec<NDArray>> {
    with_current(|tracer| tracer.apply(name, (op, op.properties().is_reshape), context, inputs))
}

/// For a method that gives a view where it is not traced, though `op` would copy.
pub(crate) fn view(op: &Op, source: &NDArray) -> Result<Vec<NDArray>> {
    with_current(|tracer| tracer.apply(None, (op, true), source.context(), &[source]))
}

/// Is given a subgraph's number and all the node's inputs as a step sees them, and gives that subgraph's outputs.
pub type Subgraphs<'a> = &'a mut dyn FnMut(usize, &[NDArray]) -> Result<Vec<NDArray>>;

/// A loop or a branch, whose subgraphs are traced once each.
pub(crate) fn control(flow: Flow, given: &[NDArray], states: &[usize], run: Subgraphs<'_>) -> Result<Vec<NDArray>> {
    let specs = flow.step_specs(&Vec::from_iter(given.iter().map(NDArray::spec_for_checks)))?;
    let mut inputs =
        with_current(|tracer| given.iter().map(|input| tracer.index_of(input)).collect::<Result<Vec<_>>>())?;
    let mut traced = Vec::new();
    for subgraph in 0..Flow::subgraph_count(flow.name()).unwrap_or(0) {
        let stand_ins = with_current(|tracer| Ok(tracer.open_scope(&inputs, &specs)))?;
        let outputs = run(subgraph, &stand_ins);
        traced.push(with_current(|tracer| tracer.close_scope(outputs, &stand_ins, &mut inputs))?);
    }
    with_current(|tracer| tracer.apply_control(flow, &inputs, states, traced))
}

fn with_current<R>(body: impl FnOnce(&mut Tracer) -> Result<R>) -> Result<R> {
    TRACER.with_borrow_mut(|tracer| body(tracer.as_mut().ok_or_else(interrupted)?))
}
