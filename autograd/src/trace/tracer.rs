//! Builds a graph from the operators that are applied to stand-ins.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mxrs_base::{bail, ensure};
use mxrs_graph::Symbol;
use mxrs_ops::{Op, Result, op};
use mxrs_storage::{Context, Spec, WatchedSpec};
use smallvec::SmallVec;

use super::names::Names;
use crate::mode::{Chosen, Mode};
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

/// The place of a stand-in among those of its trace.
pub(super) type Index = usize;

/// What is known about a stand-in.
struct Known {
    symbol: Symbol,
    /// The earlier ones that a tape would link it to.
    links: SmallVec<[Index; 3]>,
    origin: Origin,
    /// Whether it was computed in a pause, and its symbol behind a `BlockGrad` once that has been needed.
    paused: (bool, Option<Symbol>),
    /// Whether its shape depends on values, so that its lengths here mean nothing.
    is_unsettled: bool,
}

enum Origin {
    /// One of the symbol's variables, with the number of nodes that have updated it.
    Variable {
        updates: usize,
    },
    /// It shares a variable's memory, and so shows the updates that come after its `symbol` was made.
    View {
        op: Op,
        source: Index,
        variable: Index,
        updates: usize,
    },
    Computed,
}

/// A node whose place in the program's order may matter.
pub(super) struct Ordered {
    symbol: Symbol,
    has_effects: bool,
    variables: SmallVec<[Index; 5]>,
}

/// A subgraph that is being traced.
pub(super) struct Scope {
    /// Its first stand-in.
    pub(super) start: Index,
    /// Its first among the ordered nodes.
    pub(super) ordered: usize,
    /// The stand-ins from outside that it has used, each with its variable inside.
    pub(super) outer: Vec<(Index, Symbol)>,
}

pub(super) struct Tracer {
    id: u64,
    pub(super) context: Context,
    /// The mode at the start. What runs in another one is marked in the graph.
    mode: Mode,
    /// Whether operators keep both their behaviours, as a file needs, or only the one of the mode that they ran in.
    pub(super) for_export: bool,
    /// The symbols that were chosen for variables, by their id.
    chosen: HashMap<usize, Symbol>,
    stand_ins: HashMap<usize, NDArray>,
    pub(super) captured: HashMap<String, (Captured, Index)>,
    known: Vec<Known>,
    /// What the function sees of each stand-in.
    pub(super) watched: Vec<WatchedSpec>,
    specs: Vec<Spec>,
    pub(super) ordered: Vec<Ordered>,
    /// The innermost is last.
    pub(super) scopes: Vec<Scope>,
    /// The stand-ins of the subgraphs that have ended.
    closed: Vec<Range<Index>>,
    pub(super) names: Names,
    /// Whether the function began a record of its own.
    pub(super) records_inside: bool,
}

impl Tracer {
    pub(super) fn new(context: Context, for_export: Option<HashMap<usize, Symbol>>) -> Self {
        static TRACES: AtomicU64 = AtomicU64::new(0);
        Self {
            id: TRACES.fetch_add(1, Ordering::Relaxed),
            context,
            mode: Mode::current(),
            for_export: for_export.is_some(),
            chosen: for_export.unwrap_or_default(),
            stand_ins: HashMap::new(),
            captured: HashMap::new(),
            known: Vec::new(),
            watched: Vec::new(),
            specs: Vec::new(),
            ordered: Vec::new(),
            scopes: Vec::new(),
            closed: Vec::new(),
            names: Names::default(),
            records_inside: false,
        }
    }

    fn stand_in(&mut self, known: Known, spec: &Spec, context: Context) -> NDArray {
        self.known.push(known);
        self.watched.push(WatchedSpec::new(spec));
        self.specs.push(spec.clone());
        self.stand_in_on(self.known.len() - 1, context)
    }

    fn stand_in_on(&self, index: Index, context: Context) -> NDArray {
        let (spec, watched) = (self.specs[index].clone(), self.watched[index].clone());
        NDArray::new(Value::Traced(Traced { spec, watched, context, trace: self.id, index }), None)
    }

    pub(super) fn stand_in_at(&self, index: Index) -> NDArray {
        self.stand_in_on(index, self.context)
    }

    /// A variable of a subgraph, for what an input of its node is in one step.
    pub(super) fn stand_in_for_step(&mut self, input: Index, spec: &Spec) -> NDArray {
        let (symbol, is_unsettled) =
            (Symbol::variable(self.names.unique("step", true)), self.known[input].is_unsettled);
        let known =
            Known { symbol, links: SmallVec::new(), origin: Origin::Computed, paused: (false, None), is_unsettled };
        self.stand_in(known, spec, self.context)
    }

    /// Ends the innermost subgraph, and gives its [`effects`](Self::effects).
    pub(super) fn end_scope(&mut self) -> (Scope, Vec<Symbol>) {
        let (effects, scope) = (self.effects(), self.scopes.pop().expect("a subgraph has begun"));
        self.ordered.truncate(scope.ordered);
        self.closed.push(scope.start..self.known.len());
        (scope, effects)
    }

    /// Whether the shape of a stand-in depends on values.
    pub(super) fn is_unsettled(&self, index: Index) -> bool {
        self.known[index].is_unsettled
    }

    fn is_variable(&self, index: Index) -> bool {
        matches!(self.known[index].origin, Origin::Variable { .. })
    }

    /// Whether a tape would lead back to each stand-in from these.
    pub(super) fn linked_from(&self, mut pending: Vec<Index>) -> Vec<bool> {
        let mut linked = vec![false; self.known.len()];
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut linked[index], true) {
                pending.extend(&self.known[index].links);
            }
        }
        linked
    }

    /// The nodes that have effects, or that read a variable which some node updates, in the order of the program. They
    /// are those of the innermost subgraph, if there is one. An export has none.
    pub(super) fn effects(&self) -> Vec<Symbol> {
        let matters = |node: &&Ordered| node.has_effects || node.variables.iter().any(|&it| self.updates(it) > 0);
        let first = self.scopes.last().map_or(0, |scope| scope.ordered);
        self.ordered[first..]
            .iter()
            .filter(|_| !self.for_export)
            .filter(matters)
            .map(|node| node.symbol.clone())
            .collect()
    }

    fn updates(&self, variable: Index) -> usize {
        if let Origin::Variable { updates } = self.known[variable].origin { updates } else { 0 }
    }

    /// The variable whose memory a stand-in has.
    fn variable_of(&self, index: Index) -> Option<Index> {
        match self.known[index].origin {
            Origin::Variable { .. } => Some(index),
            Origin::View { variable, .. } => Some(variable),
            Origin::Computed => None,
        }
    }

    pub(super) fn declare(&mut self, source: Captured, symbol: Symbol, spec: &Spec, context: Context) -> NDArray {
        self.captured.extend(symbol.list_outputs().pop().map(|name| (name, (source, self.known.len()))));
        let origin = Origin::Variable { updates: 0 };
        self.stand_in(
            Known { symbol, links: SmallVec::new(), origin, paused: (false, None), is_unsettled: false },
            spec,
            context,
        )
    }

    pub(super) fn capture(&mut self, source: Captured, array: &NDArray) -> NDArray {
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
            let plain = Symbol::variable(self.names.unique(kind, true));
            notes.into_iter().fold(plain, |symbol, (key, text)| symbol.with_attr(key, text).unwrap_or(symbol))
        });
        let stand_in = self.declare(source, variable, array.spec(), array.context());
        self.stand_ins.insert(id, stand_in.clone());
        stand_in
    }

    pub(super) fn index_of(&mut self, array: &NDArray) -> Result<Index> {
        let (own, device) = (self.context, array.context());
        ensure!(device == own, "a hybridized block's input is on {own}, but an array that it uses is on {device}");
        match &array.0.value {
            Value::Traced(Traced { trace, index, .. }) if *trace == self.id => {
                let has_escaped = !self.is_variable(*index) && self.closed.iter().any(|inner| inner.contains(index));
                ensure!(
                    !has_escaped,
                    "an array from inside a loop or a branch is used after it; make it an output or a state"
                );
                Ok(*index)
            }
            Value::Traced(_) => {
                bail!("a hybridized block uses an array that was kept from an earlier call of its forward")
            }
            Value::Real(_) => {
                let stand_in = self.capture(Captured::Constant(array.clone()), array);
                self.index_of(&stand_in)
            }
        }
    }

    pub(super) fn symbol_for(&mut self, array: &NDArray) -> Result<Symbol> {
        self.index_of(array).and_then(|index| self.symbol_of(index, false))
    }

    /// The symbol for a stand-in's values as they are now. Outside a pause, no gradient passes back into one.
    pub(super) fn symbol_of(&mut self, index: Index, in_pause: bool) -> Result<Symbol> {
        let is_variable = self.is_variable(index);
        if let Some(Scope { outer, .. }) = self.scopes.last_mut().filter(|scope| index < scope.start || is_variable) {
            let at = outer.iter().position(|(known, _)| *known == index).unwrap_or_else(|| {
                outer.push((index, Symbol::variable(self.known[index].symbol.list_outputs().concat())));
                outer.len() - 1
            });
            return Ok(outer[at].1.clone());
        }
        if let Origin::View { op, source, variable, updates } = &self.known[index].origin
            && *updates != self.updates(*variable)
        {
            let (op, source, variable) = (op.clone(), *source, *variable);
            let input = self.symbol_of(source, self.known[index].paused.0)?;
            let symbol = Symbol::apply(&self.names.unique("view", true), &op, &[&input])?;
            let origin = Origin::View { op, source, variable, updates: self.updates(variable) };
            let known = &mut self.known[index];
            (known.symbol, known.origin, known.paused.1) = (symbol, origin, None);
        }
        let Known { symbol, paused: (paused, blocked), .. } = &mut self.known[index];
        if in_pause || !*paused {
            return Ok(symbol.clone());
        }
        let block = || Symbol::apply(&self.names.unique("pause", true), op::BlockGrad::new(), &[symbol]);
        let symbol = blocked.take().map_or_else(block, Ok)?;
        Ok(blocked.insert(symbol).clone())
    }

    /// A node whose weight is `features.0.weight` is called `features.0`.
    fn node_name(&mut self, name: Option<&str>, op: &Op, inputs: &[Symbol]) -> String {
        let weight = inputs.get(1).and_then(|weight| weight.list_outputs().pop());
        let weight = weight.filter(|name| self.captured.contains_key(name));
        match name.or_else(|| Some(weight.as_ref()?.rsplit_once('.')?.0)) {
            Some(name) => self.names.unique(name, false),
            None => self.names.unique(op.name().to_lowercase().trim_start_matches('_'), true),
        }
    }

    /// With `is_view`, the output would share the input's memory if the operator ran.
    pub(super) fn apply(
        &mut self,
        name: Option<&str>,
        (op, is_view): (&Op, bool),
        context: Context,
        inputs: &[&NDArray],
    ) -> Result<Vec<NDArray>> {
        let (mode, chosen) = (Mode::current(), Chosen::current());
        let running = op.in_mode(mode.training);
        running.check_devices(context, inputs.iter().map(|input| input.context()))?;
        let specs = running.outputs(&inputs.iter().map(|input| input.spec_for_checks()).collect::<Vec<_>>())?;
        ensure!(!specs.is_empty(), "{} only writes in place, which a hybridized block cannot do", op.name());
        self.records_inside |= mode.recording && !self.mode.recording;
        // An exported graph may be trained later.
        let in_pause = !mode.recording && (self.mode.recording || self.for_export && chosen.recording);

        let indices: SmallVec<[_; 3]> = inputs.iter().map(|input| self.index_of(input)).collect::<Result<_>>()?;
        let symbols: Vec<_> = indices.iter().map(|&index| self.symbol_of(index, in_pause)).collect::<Result<_>>()?;
        let name = self.node_name(name, op, &symbols);
        let in_graph = match (self.for_export, chosen.training) {
            (false, _) => running.clone(),
            (true, false) => op.clone(),
            (true, true) => op.in_mode_for_good(mode.training).map_or_else(|| refuse_mode(&name, op, mode), Ok)?,
        };
        let outputs = Symbol::apply(&name, in_graph, &symbols.iter().collect::<Vec<_>>())?.outputs();

        let variables: SmallVec<[_; 5]> = indices.iter().filter_map(|&index| self.variable_of(index)).collect();
        let viewed = indices.first().filter(|_| is_view).and_then(|&source| Some((source, self.variable_of(source)?)));
        if let Some(symbol) = outputs.first().filter(|_| running.has_effects() || !variables.is_empty()) {
            self.ordered.push(Ordered { symbol: symbol.clone(), has_effects: running.has_effects(), variables });
        }
        for &state in indices.iter().rev().take(running.ports().updated_count) {
            if let Origin::Variable { updates } = &mut self.known[state].origin {
                *updates += 1;
            }
        }
        let is_unsettled =
            op.properties().decided_by.is_some() || indices.iter().any(|&index| self.is_unsettled(index));
        let stand_in = |(symbol, spec): (Symbol, &Spec)| {
            let links = if spec.dtype().is_float() && !in_pause { indices.clone() } else { SmallVec::new() };
            let origin = viewed.map_or(Origin::Computed, |(source, variable)| Origin::View {
                op: running.clone(),
                source,
                variable,
                updates: self.updates(variable),
            });
            // A `BlockGrad` needs no second one behind it.
            let paused = (in_pause, op.is::<op::BlockGrad>().then(|| symbol.clone()));
            self.stand_in(Known { symbol, links, origin, paused, is_unsettled }, spec, context)
        };
        Ok(outputs.into_iter().zip(&specs).map(stand_in).collect())
    }
}

fn refuse_mode(node: &str, op: &Op, mode: Mode) -> Result<Op> {
    let (word, scopes) = if mode.training { ("training", "train_mode") } else { ("predict", "predict_mode or pause") };
    bail!(
        "node {node:?} ({}) always runs in {word} mode, which a symbol file cannot say of that operator; \
         take it out of the {scopes} in the block's forward, and choose the mode where the model is called",
        op.name()
    )
}
