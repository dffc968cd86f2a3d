//! The tape: one node for each recorded call, owned by the arrays that came out of it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use mxrs_graph::{GradReq, Saved};
use mxrs_ops::internal::{Gradient, Slot};
use mxrs_ops::{Array, Error, Op, Result, ensure};
use mxrs_storage::{Context, Spec};
use smallvec::SmallVec;

use crate::lock;

/// Where an array's gradient goes.
#[derive(Clone)]
pub(crate) enum Link {
    Leaf(Arc<Leaf>),
    /// To an output of a node.
    Node(Arc<Node>, usize),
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
}

impl Leaf {
    pub(crate) fn new(array: &Array, grad_req: GradReq) -> Self {
        let (spec, context) = (array.spec().clone(), array.context());
        Self { spec, context, gradient: Mutex::default(), grad_req, fresh: AtomicBool::new(false) }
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
    outputs: SmallVec<[Spec; 1]>,
    context: Context,
    /// The backward pass takes it, which frees what it kept.
    pub(crate) body: Mutex<Option<Body>>,
}

pub(crate) struct Body {
    pub(crate) inputs: Links,
    pub(crate) rule: Rule,
}

/// How a node turns its outputs' gradients into its inputs'.
pub(crate) enum Rule {
    Operator {
        name: &'static str,
        steps: Gradient,
        kept: Vec<(Slot, Array, u64)>,
    },
    /// The operator has no gradient, which is an error only if one reaches it.
    Missing(String),
    Plan(Saved),
    /// A copy from this device.
    Transfer(Context),
}

impl Node {
    /// Records a call, and returns the link of each output.
    pub(crate) fn record(inputs: Links, rule: Rule, outputs: &[Array]) -> impl Iterator<Item = Option<Link>> + use<> {
        static ORDER: AtomicU64 = AtomicU64::new(0);
        let node = Arc::new(Self {
            order: ORDER.fetch_add(1, Ordering::Relaxed),
            outputs: outputs.iter().map(|output| output.spec().clone()).collect(),
            context: outputs.first().map(Array::context).unwrap_or_default(),
            body: Mutex::new(Some(Body { inputs, rule })),
        });
        (0..outputs.len())
            .map(move |index| node.outputs[index].dtype().is_float().then(|| Link::Node(node.clone(), index)))
    }

    pub(crate) fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// An output that no gradient reached has a gradient of zero.
    fn head(&self, heads: &[Option<Array>], index: usize) -> Result<Array> {
        heads[index].clone().map_or_else(|| zeros(&self.outputs[index], self.context), Ok)
    }
}

/// Unlinks in a loop, because dropping a long chain by recursion would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let inputs_of = |node: &mut Self| lock(&node.body).take().map(|body| body.inputs).unwrap_or_default();
        let mut orphans = inputs_of(self);
        while let Some(link) = orphans.pop() {
            if let Some(Link::Node(node, _)) = link
                && let Some(mut node) = Arc::into_inner(node)
            {
                orphans.extend(inputs_of(&mut node));
            }
        }
    }
}

impl Rule {
    /// Keeps only the arrays that the gradients of the linked inputs read.
    pub(crate) fn of_operator(op: &Op, links: &Links, inputs: &[&Array], outputs: &[Array]) -> Self {
        let input_specs: SmallVec<[_; 5]> = inputs.iter().map(|input| input.spec()).collect();
        let output_specs: SmallVec<[_; 3]> = outputs.iter().map(Array::spec).collect();
        let wanted: SmallVec<[_; 8]> = links.iter().map(Option::is_some).collect();
        match op.differentiate(&input_specs, &output_specs, &wanted) {
            Err(error) => Self::Missing(error.to_string()),
            Ok(steps) => {
                let inputs = inputs.iter().enumerate().map(|(index, &array)| (Slot::Input(index), array));
                let all = inputs.chain(outputs.iter().enumerate().map(|(index, array)| (Slot::Output(index), array)));
                let kept = all
                    .filter(|(slot, _)| steps.reads(*slot))
                    .map(|(slot, array)| (slot, array.clone(), array.version()));
                Self::Operator { name: op.name(), kept: kept.collect(), steps }
            }
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self {
            Self::Operator { name, kept, .. } => {
                let unchanged = kept.iter().all(|(_, array, version)| array.version() == *version);
                ensure!(
                    unchanged,
                    "{name} needs an array for its gradient that was overwritten after the forward pass"
                );
                Ok(())
            }
            Self::Missing(reason) => Err(Error::Invalid(reason.clone())),
            Self::Plan(saved) => saved.check_unchanged(),
            Self::Transfer(_) => Ok(()),
        }
    }

    /// Adds the versions of the arrays that it reads, which tell their memory from any other.
    pub(crate) fn note_reads(&self, versions: &mut impl Extend<u64>) {
        match self {
            Self::Operator { kept, .. } => versions.extend(kept.iter().map(|(_, _, version)| *version)),
            Self::Plan(saved) => versions.extend(saved.kept_versions()),
            Self::Missing(_) | Self::Transfer(_) => {}
        }
    }

    pub(crate) fn reaches(&self, input: usize) -> bool {
        match self {
            Self::Operator { steps, .. } => steps.reaches(input),
            Self::Plan(saved) => saved.reaches(input),
            Self::Missing(_) | Self::Transfer(_) => true,
        }
    }

    /// Pushes the work, and returns each input's gradient. A plan writes straight to the `targets` that it is given.
    pub(crate) fn run(
        self,
        node: &Node,
        heads: &[Option<Array>],
        targets: &[Option<Array>],
    ) -> Result<Vec<Option<Array>>> {
        match self {
            Self::Operator { steps, kept, .. } => {
                let fetch = |(): &mut (), slot| match slot {
                    Slot::Head(index) => node.head(heads, index),
                    _ => Ok(kept.iter().find(|kept| kept.0 == slot).expect("what the steps read was kept").1.clone()),
                };
                steps.replay(&mut (), fetch, |(), op, operands| {
                    op.invoke_all(node.context, &operands.iter().collect::<SmallVec<[_; 4]>>())
                })
            }
            Self::Missing(reason) => Err(Error::Invalid(reason)),
            Self::Plan(saved) => saved
                .backward(&(0..heads.len()).map(|index| node.head(heads, index)).collect::<Result<Vec<_>>>()?, targets),
            Self::Transfer(source) => Ok(vec![Some(node.head(heads, 0)?.copy_to(source)?)]),
        }
    }
}
