//! Walks the tape from the outputs to the leaves, and frees it on the way.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use mxrs_graph::GradReq;
use mxrs_ops::{Array, Error, Op, Result, ensure, op};

use crate::lock;
use crate::ndarray::NDArray;
use crate::tape::{Leaf, Link, Node, Rule};

impl NDArray {
    /// Computes the gradient of this array's sum for every array with [`attach_grad`](Self::attach_grad) behind it.
    pub fn backward(&self) -> Result<()> {
        self.backward_with(&Array::full(self.shape(), 1.0, self.dtype(), self.context())?.into())
    }

    /// Like [`backward`](Self::backward), where `head` is the gradient at this array.
    pub fn backward_with(&self, head: &Self) -> Result<()> {
        backward(&[(self, head)])
    }
}

/// A backward pass from several outputs, each paired with its head gradient.
///
/// It frees the record that it uses. If it finds a fault, it fails before it changes any gradient.
pub fn backward(outputs: &[(&NDArray, &NDArray)]) -> Result<()> {
    let mut starts = Vec::new();
    for (output, head) in outputs {
        let (output_array, head) = (output.array()?, head.array()?);
        let alike = head.spec() == output.spec() && head.context() == output.context();
        ensure!(alike, "the head gradient of {output_array:?} must be like it, but is {head:?}");
        starts.extend(output.link().map(|link| (link, head.clone())));
    }
    ensure!(
        !starts.is_empty(),
        "there is nothing to differentiate: compute inside record(), from arrays with attach_grad"
    );

    let mut walk = Walk::survey(starts.iter().map(|(link, _)| link))?;
    walk.reads.extend(starts.iter().map(|(_, head)| head.version()));
    walk.set_aside_gradients_that_are_read()?;
    starts.into_iter().try_for_each(|(link, head)| walk.deliver(&link, head))?;
    while let Some((_, visit)) = walk.nodes.pop_last() {
        walk.step(visit)?;
    }
    for Arrival { leaf, delivered, aside, .. } in walk.leaves.values() {
        if !delivered && leaf.grad_req == GradReq::Write {
            leaf.gradient()?.fill(0.0)?;
        } else if let Some(aside) = aside {
            leaf.gradient()?.assign(aside)?;
        }
        leaf.mark_fresh();
    }
    Ok(())
}

struct Visit {
    node: Arc<Node>,
    /// Whether any gradient will arrive. A node behind a `BlockGrad` gets none.
    reached: bool,
    heads: Vec<Option<Array>>,
}

struct Arrival {
    leaf: Arc<Leaf>,
    /// How many gradients are on their way to it.
    expected: usize,
    delivered: bool,
    /// Takes the gradient's place until the end, if the pass itself reads the old one.
    aside: Option<Array>,
}

impl Arrival {
    fn target(&self) -> Result<Array> {
        self.aside.clone().map_or_else(|| self.leaf.gradient(), Ok)
    }
}

#[derive(Default)]
struct Walk {
    /// By order, so that the last is ready: every node that reads it has been visited.
    nodes: BTreeMap<u64, Visit>,
    leaves: HashMap<*const Leaf, Arrival>,
    /// The versions of the heads and of the arrays that the rules read.
    reads: HashSet<u64>,
}

fn already_freed() -> Error {
    Error::Invalid(
        "an earlier backward pass has freed this record; record again, or detach what is carried over".into(),
    )
}

impl Walk {
    /// Finds every node and leaf, and checks that the pass can be made.
    fn survey<'a>(starts: impl Iterator<Item = &'a Link>) -> Result<Self> {
        let (mut walk, mut below) = (Self::default(), u64::MAX);
        starts.for_each(|link| walk.note(link, true));
        while let Some((&order, visit)) = walk.nodes.range(..below).next_back() {
            let (node, reached) = (visit.node.clone(), visit.reached);
            below = order;
            match &*lock(&node.body) {
                None if reached => return Err(already_freed()),
                None => {}
                Some(body) => {
                    if reached {
                        body.rule.check()?;
                        body.rule.note_reads(&mut walk.reads);
                    }
                    for (index, link) in body.inputs.iter().enumerate() {
                        link.iter().for_each(|link| walk.note(link, reached && body.rule.reaches(index)));
                    }
                }
            }
        }
        Ok(walk)
    }

    fn set_aside_gradients_that_are_read(&mut self) -> Result<()> {
        for arrival in self.leaves.values_mut().filter(|arrival| arrival.expected > 0) {
            let gradient = arrival.leaf.gradient()?;
            if self.reads.contains(&gradient.version()) {
                arrival.aside = Some(gradient.copy_to(gradient.context())?);
            }
        }
        Ok(())
    }

    fn note(&mut self, link: &Link, reached: bool) {
        match link {
            Link::Leaf(leaf) => self.arrival(leaf).expected += usize::from(reached),
            Link::Node(node, _) => self.visit(node).reached |= reached,
        }
    }

    fn arrival(&mut self, leaf: &Arc<Leaf>) -> &mut Arrival {
        self.leaves.entry(Arc::as_ptr(leaf)).or_insert_with(|| Arrival {
            leaf: leaf.clone(),
            expected: 0,
            delivered: false,
            aside: None,
        })
    }

    fn visit(&mut self, node: &Arc<Node>) -> &mut Visit {
        let new = || Visit { node: node.clone(), reached: false, heads: vec![None; node.output_count()] };
        self.nodes.entry(node.order).or_insert_with(new)
    }

    fn step(&mut self, Visit { node, reached, heads }: Visit) -> Result<()> {
        if !reached {
            return Ok(());
        }
        let body = lock(&node.body).take().ok_or_else(already_freed)?;
        let mut targets = Vec::new();
        for link in body.inputs.iter().filter(|_| matches!(body.rule, Rule::Plan(_))) {
            targets.push(match link {
                Some(Link::Leaf(leaf)) if leaf.grad_req == GradReq::Write && self.arrival(leaf).expected == 1 => {
                    Some(self.arrival(leaf).target()?)
                }
                _ => None,
            });
        }
        let gradients = body.rule.run(&node, &heads, &targets)?;
        drop(heads);
        for (index, (link, gradient)) in body.inputs.iter().zip(gradients).enumerate() {
            match (link, gradient) {
                (Some(Link::Leaf(leaf)), Some(_)) if targets.get(index).is_some_and(Option::is_some) => {
                    self.arrival(leaf).delivered = true
                }
                (Some(link), Some(gradient)) => self.deliver(link, gradient)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn deliver(&mut self, link: &Link, gradient: Array) -> Result<()> {
        match link {
            Link::Leaf(leaf) => {
                let first = !std::mem::replace(&mut self.arrival(leaf).delivered, true);
                let target = self.arrival(leaf).target()?;
                if first && leaf.grad_req == GradReq::Write {
                    target.assign(&gradient)
                } else {
                    target.accumulate(&gradient)
                }
            }
            Link::Node(node, output) => {
                // Never in place: the earlier gradient may be another node's too, or the user's own head.
                let head = &mut self.visit(node).heads[*output];
                *head = match head.take() {
                    Some(sum) => Op::from(op::Binary::elemwise(op::Arithmetic::Add)).invoke(&[&sum, &gradient])?.pop(),
                    None => Some(gradient),
                };
                Ok(())
            }
        }
    }
}
