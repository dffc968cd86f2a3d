//! Walks the tape from the outputs back to the leaves, and frees it on the way.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use mxrs_ops::{Delta, Error, Result};
use mxrs_plan::Saved;
use mxrs_storage::Context;

use crate::mode::Mode;
use crate::ndarray::NDArray;
use crate::replay::replay;
use crate::returned::Returned;
use crate::rule::Record;
use crate::sink::{Sink, add_to};
use crate::tape::{Link, Links, Node, Rule};

struct Visit {
    node: Arc<Node>,
    /// Whether any gradient will arrive. A node behind a `BlockGrad` gets none.
    reached: bool,
    heads: Vec<Option<NDArray>>,
}

struct Walk<'a, S> {
    /// By order, so that the last is ready: every node that reads it has been visited.
    nodes: BTreeMap<u64, Visit>,
    sink: &'a mut S,
    record: Record,
}

/// Carries each head gradient back from its link. It checks the whole record before it pushes any work.
pub(crate) fn walk(starts: Vec<(Link, NDArray)>, record: Record, sink: &mut impl Sink) -> Result<()> {
    let mut walk = Walk { nodes: BTreeMap::new(), sink, record };
    let reads = walk.survey(&starts)?;
    walk.sink.prepare(&reads)?;
    // In training mode an operator runs as it stands, which is how the rules have written their steps.
    Mode { recording: record == Record::Extended, training: true }.during(|| {
        starts.into_iter().try_for_each(|(link, head)| walk.deliver(&link, Delta::Dense(head)))?;
        while let Some((_, visit)) = walk.nodes.pop_last() {
            walk.step(visit)?;
        }
        Ok(())
    })
}

/// The recorded gradients of a plan's inputs.
fn through_replay(
    saved: &Saved,
    links: &Links,
    heads: &[Option<NDArray>],
    context: Context,
) -> Result<Vec<Option<Delta<NDArray>>>> {
    let (inputs, outputs) = replay(saved, links, context)?;
    let starts: Vec<_> =
        outputs.iter().zip(heads).filter_map(|(output, head)| output.link().zip(head.clone())).collect();
    let wanted: Vec<_> = inputs.iter().filter_map(NDArray::link).collect();
    let mut returned = Returned::of_any(starts.iter().map(|(link, _)| link), &wanted).0;
    walk(starts, Record::Extended, &mut returned)?;
    Ok(inputs.iter().map(|input| returned.gradient(&input.link()?).cloned().map(Delta::Dense)).collect())
}

fn already_freed() -> Error {
    Error::Invalid(
        "an earlier backward pass has freed this record; record again, detach what is carried over, or use retain_graph"
            .into(),
    )
}

impl<S: Sink> Walk<'_, S> {
    /// Finds every node and leaf, checks that the pass can be made, and returns the versions of what it will read.
    fn survey(&mut self, starts: &[(Link, NDArray)]) -> Result<HashSet<u64>> {
        let (mut reads, mut below) = (HashSet::new(), u64::MAX);
        for (link, head) in starts {
            self.note(link, true);
            reads.insert(head.array()?.version());
        }
        while let Some((&order, visit)) = self.nodes.range(..below).next_back() {
            let (node, reached) = (visit.node.clone(), visit.reached);
            below = order;
            match node.body() {
                _ if !self.sink.passes_through(&node) => {}
                None if reached => return Err(already_freed()),
                None => {}
                Some(body) => {
                    if reached {
                        body.rule.check(self.record)?;
                        body.rule.note_reads(&mut reads);
                    }
                    for (index, link) in body.inputs.iter().enumerate() {
                        link.iter().for_each(|link| self.note(link, reached && body.rule.reaches(index)));
                    }
                }
            }
        }
        Ok(reads)
    }

    fn note(&mut self, link: &Link, reached: bool) {
        match link {
            Link::Leaf(leaf) => self.sink.expect(leaf, reached),
            Link::Node(node, _) => self.visit(node).reached |= reached && link.takes_gradient(),
        }
    }

    fn visit(&mut self, node: &Arc<Node>) -> &mut Visit {
        let new = || Visit { node: node.clone(), reached: false, heads: vec![None; node.output_count()] };
        self.nodes.entry(node.order).or_insert_with(new)
    }

    fn step(&mut self, Visit { node, reached, heads }: Visit) -> Result<()> {
        self.sink.observe(&node, &heads);
        if !reached || !self.sink.passes_through(&node) {
            return Ok(());
        }
        let body = if self.record == Record::Freed { node.take_body() } else { node.body() };
        let body = body.ok_or_else(already_freed)?;
        let mut targets = Vec::new();
        for link in body.inputs.iter().filter(|_| matches!(body.rule, Rule::Plan(_))) {
            targets.push(if let Some(Link::Leaf(leaf)) = link { self.sink.target(leaf)? } else { None });
        }
        let gradients = match &body.rule {
            Rule::Plan(saved) if self.record == Record::Extended => {
                through_replay(saved, &body.inputs, &heads, node.context())?
            }
            rule => rule.run(&node, &body.inputs, &heads, &targets, self.record)?,
        };
        let inputs = body.inputs.clone();
        // What the rule kept goes before the sums take new memory.
        drop((heads, body));
        for (link, gradient) in inputs.iter().zip(gradients) {
            link.as_ref().zip(gradient).map_or(Ok(()), |(link, gradient)| self.deliver(link, gradient))?;
        }
        Ok(())
    }

    fn deliver(&mut self, link: &Link, gradient: Delta<NDArray>) -> Result<()> {
        match link {
            Link::Leaf(leaf) => self.sink.receive(leaf, gradient),
            Link::Node(..) if !link.takes_gradient() => Ok(()),
            Link::Node(node, output) => add_to(&mut self.visit(node).heads[*output], gradient.into_dense()?),
        }
    }
}
