//! The tape: one node for each recorded call, owned by the arrays that came out of it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use mxrs_engine::fork::lock;
use mxrs_graph::GradReq;
use mxrs_ops::operator::{Gradient, Slot};
use mxrs_ops::{Array, Op, Result, Snapshot};
use mxrs_plan::Saved;
use mxrs_storage::{Context, DType, Spec};
use smallvec::SmallVec;

/// Where an array's gradient goes.
#[derive(Clone)]
pub(crate) enum Link {
    Leaf(Arc<Leaf>),
    /// To an output of a node.
    Node(Arc<Node>, usize),
}

impl Link {
    /// Differs between any two links that are alive.
    pub(crate) fn id(&self) -> (usize, usize) {
        match self {
            Self::Leaf(leaf) => (Arc::as_ptr(leaf).addr(), 0),
            Self::Node(node, output) => (Arc::as_ptr(node).addr(), *output),
        }
    }

    fn links_integers(&self) -> bool {
        match self {
            Self::Leaf(leaf) => leaf.links_integers,
            Self::Node(node, _) => node.links_integers,
        }
    }

    /// Bools take none. Their link only shows which leaves a pass must give zeros.
    pub(crate) fn takes_gradient(&self) -> bool {
        !matches!(self, Self::Node(node, output) if node.outputs[*output].0.dtype() == DType::Bool)
    }

    pub(crate) fn node(&self) -> Option<&Arc<Node>> {
        if let Self::Node(node, _) = self { Some(node) } else { None }
    }
}

pub(crate) type Links = SmallVec<[Option<Link>; 3]>;

/// An array that a gradient is attached to.
pub(crate) struct Leaf {
    spec: Spec,
    context: Context,
    /// Made when it is first needed, so a model that only predicts never pays for it.
    gradient: Mutex<Option<Array>>,
    pub(crate) grad_req: GradReq,
    fresh: AtomicBool,
    /// Whether its gradient passes through integers, as MXNet's do.
    links_integers: bool,
}

impl Leaf {
    pub(crate) fn new(array: &Array, grad_req: GradReq) -> Self {
        let (spec, context) = (array.spec().clone(), array.context());
        Self { spec, context, gradient: Mutex::default(), grad_req, fresh: false.into(), links_integers: false }
    }

    /// For another front end, which owns the gradient.
    pub(crate) fn of_front_end(gradient: &Array, grad_req: GradReq) -> Self {
        Self { gradient: Mutex::new(Some(gradient.clone())), links_integers: true, ..Self::new(gradient, grad_req) }
    }

    pub(crate) fn gradient(&self) -> Result<Array> {
        let mut gradient = lock(&self.gradient);
        let array = gradient.take().map_or_else(|| zeros(&self.spec, self.context), Ok)?;
        Ok(gradient.insert(array).clone())
    }

    pub(crate) fn mark_fresh(&self) {
        self.fresh.store(true, Ordering::Relaxed);
    }

    pub(crate) fn take_fresh(&self) -> bool {
        self.fresh.swap(false, Ordering::Relaxed)
    }
}

fn zeros(spec: &Spec, context: Context) -> Result<Array> {
    Array::full(spec.shape(), 0.0, spec.dtype(), context)
}

pub(crate) struct Node {
    /// Higher than that of every node that it reads.
    pub(crate) order: u64,
    outputs: SmallVec<[(Spec, Context); 1]>,
    /// Whether a leaf behind it does.
    links_integers: bool,
    /// A backward pass takes it, which frees what it kept.
    body: Mutex<Option<Arc<Body>>>,
}

pub(crate) struct Body {
    pub(crate) inputs: Links,
    pub(crate) rule: Rule,
}

/// How a node turns its outputs' gradients into its inputs'.
pub(crate) enum Rule {
    Operator {
        op: Op,
        steps: Gradient,
        kept: Vec<Kept>,
    },
    Function {
        name: &'static str,
        backward: Box<OwnBackward>,
        kept: Vec<Kept>,
    },
    /// There is no gradient, which is an error only if one reaches the node.
    Missing(String),
    /// The gradient is zero.
    Constant,
    Plan(Saved),
    /// A copy from this device.
    Transfer(Context),
}

/// An array of the forward pass that the gradient reads.
pub(crate) struct Kept {
    /// An output past the node's last is a by-product, which users did not get.
    pub(crate) slot: Slot,
    pub(crate) values: Snapshot,
}

impl Kept {
    pub(crate) fn new(slot: Slot, array: &Array) -> Self {
        Self { slot, values: Snapshot::of(array) }
    }
}

/// An array, and where its gradient goes.
pub(crate) type Linked = (Array, Option<Link>);

/// A user's backward pass, from the heads and the kept arrays.
pub(crate) type OwnBackward = dyn Fn(Vec<Linked>, Vec<Linked>) -> Result<Vec<Option<Linked>>> + Send + Sync;

impl Rule {
    /// Keeps only the arrays that the gradients of the linked inputs read.
    pub(crate) fn of_operator(op: &Op, links: &Links, inputs: &[&Array], outputs: &[Array]) -> Self {
        let input_specs: SmallVec<[_; 5]> = inputs.iter().map(|input| input.spec()).collect();
        let output_specs: SmallVec<[_; 3]> = outputs.iter().map(Array::spec).collect();
        let wanted: SmallVec<[_; 8]> = links.iter().map(|it| it.as_ref().is_some_and(Link::takes_gradient)).collect();
        match op.differentiate(&input_specs, &output_specs, &wanted) {
            // Integers change in steps, so zero is their true gradient.
            Err(_) if outputs.first().is_some_and(|output| !output.dtype().is_float()) => Self::Constant,
            Err(error) => Self::Missing(error.to_string()),
            Ok(steps) => {
                let inputs = inputs.iter().enumerate().map(|(index, &array)| (Slot::Input(index), array));
                let all = inputs.chain(outputs.iter().enumerate().map(|(index, array)| (Slot::Output(index), array)));
                let kept = all.filter(|(slot, _)| steps.reads(*slot)).map(|(slot, array)| Kept::new(slot, array));
                Self::Operator { op: op.clone(), kept: kept.collect(), steps }
            }
        }
    }
}

impl Node {
    /// Records a call.
    pub(crate) fn new(inputs: Links, rule: Rule, outputs: &[Array]) -> Arc<Self> {
        static ORDER: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            order: ORDER.fetch_add(1, Ordering::Relaxed),
            outputs: outputs.iter().map(|output| (output.spec().clone(), output.context())).collect(),
            links_integers: inputs.iter().flatten().any(Link::links_integers),
            body: Mutex::new(Some(Arc::new(Body { inputs, rule }))),
        })
    }

    pub(crate) fn link(self: &Arc<Self>, output: usize) -> Option<Link> {
        (self.links_integers || self.outputs[output].0.dtype().is_float()).then(|| Link::Node(self.clone(), output))
    }

    pub(crate) fn output_count(&self) -> usize {
        self.outputs.len()
    }

    pub(crate) fn context(&self) -> Context {
        self.outputs.first().map(|(_, context)| *context).unwrap_or_default()
    }

    /// Zeros like one of the outputs.
    pub(crate) fn zeros(&self, output: usize) -> Result<Array> {
        let (spec, context) = &self.outputs[output];
        zeros(spec, *context)
    }

    pub(crate) fn body(&self) -> Option<Arc<Body>> {
        lock(&self.body).clone()
    }

    pub(crate) fn take_body(&self) -> Option<Arc<Body>> {
        lock(&self.body).take()
    }
}

/// Unlinks in a loop, because dropping a long chain by recursion would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let inputs_of =
            |node: &Self| node.take_body().and_then(Arc::into_inner).map(|body| body.inputs).unwrap_or_default();
        let mut orphans = inputs_of(self);
        while let Some(link) = orphans.pop() {
            if let Some(Link::Node(node, _)) = link
                && let Some(node) = Arc::into_inner(node)
            {
                orphans.extend(inputs_of(&node));
            }
        }
    }
}
