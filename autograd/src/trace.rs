//! Runs a function on stand-ins for its inputs, and gets the symbol of what it did.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mxrs_graph::Symbol;
use mxrs_ops::{Error, Op, Result, bail, ensure, op};
use mxrs_storage::{Context, Spec};
use smallvec::SmallVec;

use crate::mode::{Mode, TRACING};
use crate::ndarray::{NDArray, Traced, Value};
use crate::variable::Variable;

/// How a symbol file marks a frozen parameter. MXNet passes over it.
pub const GRAD_REQ_NOTE: &str = "__grad_req__";

/// What a variable of a traced symbol stands for.
#[derive(Clone, Debug)]
pub enum Captured {
    /// An input of the function.
    Input(usize),
    /// Whatever this holds when the symbol is run.
    Variable(Variable),
    /// An array that the function found elsewhere.
    Constant(NDArray),
}

/// A traced function.
#[derive(Debug)]
pub struct Trace {
    /// Its graph.
    pub symbol: Symbol,
    /// What each of the graph's [variables](Symbol::variables) is.
    pub captured: Vec<(String, Captured)>,
    /// Whether a tape would lead back to each. It does not through `pause` or `detach`.
    pub(crate) linked: Vec<bool>,
}

struct Tracer {
    id: u64,
    context: Context,
    /// The mode at the start. What runs in another one is marked in the graph.
    mode: Mode,
    /// Whether operators keep both their behaviours, as a file needs, or only the one of the mode that they ran in.
    for_export: bool,
    /// The symbols that were chosen for variables, by their id.
    chosen: HashMap<usize, Symbol>,
    stand_ins: HashMap<usize, NDArray>,
    /// Each with the index of its stand-in.
    captured: HashMap<String, (Captured, usize)>,
    /// For each stand-in, the earlier ones that a tape would link it to.
    links: Vec<SmallVec<[usize; 3]>>,
    /// How many nodes have asked for each name.
    names: HashMap<String, usize>,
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
    with_tracer(None, || crate::mode::pause(body)).0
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
        static TRACES: AtomicU64 = AtomicU64::new(0);
        let mut tracer = Tracer {
            id: TRACES.fetch_add(1, Ordering::Relaxed),
            context,
            mode: Mode::current(),
            for_export: for_export.is_some(),
            chosen: for_export.unwrap_or_default(),
            stand_ins: HashMap::new(),
            captured: HashMap::new(),
            links: Vec::new(),
            names: HashMap::new(),
        };
        let taken =
            tracer.chosen.values().chain(inputs.iter().map(|(symbol, _)| symbol)).flat_map(Symbol::list_outputs);
        for name in taken {
            ensure!(tracer.names.insert(name.clone(), 1).is_none(), "two inputs or parameters are named {name:?}");
        }
        let stand_in = |(index, (symbol, spec)): (usize, &(Symbol, Spec))| {
            tracer.declare(Captured::Input(index), symbol.clone(), spec, context)
        };
        let stand_ins: Vec<_> = inputs.iter().enumerate().map(stand_in).collect();

        let (outputs, tracer) = with_tracer(Some(tracer), || forward(&stand_ins));
        let mut tracer = tracer.ok_or_else(interrupted)?;
        let (outputs, ends): (Vec<_>, Vec<_>) =
            outputs?.iter().map(|output| tracer.look_up(output)).collect::<Result<_>>()?;
        ensure!(!outputs.is_empty(), "a hybridized block must have an output");
        let symbol = Symbol::group(&outputs);
        let names = symbol.variables().into_iter().flat_map(|variable| variable.list_outputs());
        let is_linked = tracer.linked_from(ends);
        let take = |name: String| {
            let (captured, index) = tracer.captured.remove(&name).ok_or_else(interrupted)?;
            Ok(((name, captured), is_linked[index]))
        };
        let (captured, linked) = names.map(take).collect::<Result<_>>()?;
        Ok(Self { symbol, captured, linked })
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
    TRACER.with_borrow_mut(|tracer| tracer.as_mut().ok_or_else(interrupted)?.apply(name, op, context, inputs))
}

impl Tracer {
    fn stand_in(&mut self, symbol: Symbol, spec: &Spec, context: Context, links: &[usize]) -> NDArray {
        let index = self.links.len();
        self.links.push(if spec.dtype().is_float() { links.into() } else { SmallVec::new() });
        NDArray::new(Value::Traced(Traced { spec: spec.clone(), context, symbol, trace: self.id, index }), None)
    }

    fn linked_from(&self, mut pending: Vec<usize>) -> Vec<bool> {
        let mut linked = vec![false; self.links.len()];
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut linked[index], true) {
                pending.extend(&self.links[index]);
            }
        }
        linked
    }

    fn declare(&mut self, source: Captured, variable: Symbol, spec: &Spec, context: Context) -> NDArray {
        self.captured.extend(variable.list_outputs().pop().map(|name| (name, (source, self.links.len()))));
        self.stand_in(variable, spec, context, &[])
    }

    /// `wanted`, with a number after it if it is taken or if it must be `numbered`.
    fn unique_name(&mut self, wanted: &str, numbered: bool) -> String {
        loop {
            let count = self.names.entry(wanted.into()).or_default();
            *count += 1;
            if *count == 1 && !numbered {
                return wanted.into();
            }
            let name = format!("{wanted}{}", *count - 1);
            if !self.names.contains_key(&name) {
                self.names.insert(name.clone(), 1);
                return name;
            }
        }
    }

    fn capture(&mut self, source: Captured, array: &NDArray) -> NDArray {
        let (id, kind) = match &source {
            Captured::Variable(variable) => (variable.id(), "weight"),
            _ => (Arc::as_ptr(&array.0).addr(), "constant"),
        };
        if let Some(known) = self.stand_ins.get(&id) {
            return known.clone();
        }
        // An array that is no parameter must not start to learn when the exported model is trained.
        let variable = self.chosen.remove(&id).unwrap_or_else(|| {
            let (dtype, shape) = (array.dtype().code().to_string(), array.shape().to_string());
            let notes = [("__dtype__", dtype), ("__shape__", shape), (GRAD_REQ_NOTE, "null".into())];
            let plain = Symbol::variable(self.unique_name(kind, true));
            notes.into_iter().fold(plain, |symbol, (key, text)| symbol.with_attr(key, text).unwrap_or(symbol))
        });
        let stand_in = self.declare(source, variable, array.spec(), array.context());
        self.stand_ins.insert(id, stand_in.clone());
        stand_in
    }

    /// The symbol and the index of the array's stand-in.
    fn look_up(&mut self, array: &NDArray) -> Result<(Symbol, usize)> {
        let (own, device) = (self.context, array.context());
        ensure!(device == own, "a hybridized block's input is on {own}, but an array that it uses is on {device}");
        match &array.0.value {
            Value::Traced(traced) if traced.trace == self.id => Ok((traced.symbol.clone(), traced.index)),
            Value::Traced(_) => {
                bail!("a hybridized block uses an array that was kept from an earlier call of its forward")
            }
            Value::Real(_) => {
                let stand_in = self.capture(Captured::Constant(array.clone()), array);
                self.look_up(&stand_in)
            }
        }
    }

    fn apply(&mut self, name: Option<&str>, op: &Op, context: Context, inputs: &[&NDArray]) -> Result<Vec<NDArray>> {
        let mode = Mode::current();
        let running = op.in_mode(mode.training);
        running.check_devices(context, inputs.iter().map(|input| input.context()))?;
        let specs = running.outputs(&inputs.iter().map(|input| input.spec()).collect::<Vec<_>>())?;
        ensure!(!specs.is_empty(), "{} only writes in place, which a hybridized block cannot do", op.name());
        let (symbols, mut links): (Vec<_>, Vec<_>) =
            inputs.iter().map(|input| self.look_up(input)).collect::<Result<_>>()?;

        // A node whose weight is `features.0.weight` is called `features.0`.
        let weight = symbols
            .get(1)
            .and_then(|weight| weight.list_outputs().pop())
            .filter(|name| self.captured.contains_key(name));
        let name = match name.or_else(|| Some(weight.as_ref()?.rsplit_once('.')?.0)) {
            Some(name) => self.unique_name(name, false),
            None => self.unique_name(op.name().to_lowercase().trim_start_matches('_'), true),
        };
        let node =
            Symbol::apply(&name, if self.for_export { op } else { &running }, &symbols.iter().collect::<Vec<_>>())?;
        let mut outputs = node.outputs();
        if self.mode.recording && !mode.recording {
            links.clear();
            for output in &mut outputs {
                *output = Symbol::apply(&self.unique_name("pause", true), op::BlockGrad::new(), &[output])?;
            }
        }
        Ok(outputs.into_iter().zip(&specs).map(|(symbol, spec)| self.stand_in(symbol, spec, context, &links)).collect())
    }
}
