//! Runs a graph in pieces, each of which starts at a node whose shapes depend on values. A call waits for those values,
//! and then knows all the shapes of that piece.

use std::sync::{Arc, Mutex};

use mxrs_engine::fork::lock;
use mxrs_ops::{Array, Delta, Op, Result, op};

use super::compile::{PlanInput, PlanOptions};
use super::graph::{Graph, Node, Value};
use super::run::{FixedPlan, FixedSaved, PlanStats};

/// The most plans that a piece keeps. The one that has gone unused longest makes room.
const CAPACITY: usize = 16;

pub(super) struct CutPlan {
    pieces: Arc<[Piece]>,
    /// For each value: whether it follows from an input that wants a gradient.
    is_wanted: Vec<bool>,
    options: PlanOptions,
}

struct Piece {
    graph: Graph,
    /// Its inputs, among the values of the whole.
    reads: Vec<Value>,
    /// Its outputs that later pieces read. The last piece gives the outputs of the whole instead.
    gives: Vec<Value>,
    /// The one that was used last is last.
    plans: Mutex<Vec<Compiled>>,
}

/// A piece's plan, after the settled first operator and the inputs that it is for.
type Compiled = (Option<Op>, Vec<PlanInput>, FixedPlan);

pub(super) struct CutSaved {
    pieces: Arc<[Piece]>,
    /// For each piece that has a backward pass. Its outputs' zeros stand in for heads that do not come.
    saved: Vec<Option<(FixedSaved, Vec<op::Full>)>>,
    input_count: usize,
    value_count: usize,
}

impl Piece {
    /// The nodes with values of their own, for those that they read from before and for the `outputs`.
    fn of(nodes: &[Node], outputs: &[Value], gives: Vec<Value>, first: Value) -> Self {
        let all = nodes.iter().flat_map(|node| &node.inputs).chain(outputs).copied();
        let mut reads: Vec<_> = all.filter(|&value| value < first).collect();
        reads.sort_unstable();
        reads.dedup();
        let own = |&value: &Value| reads.binary_search(&value).unwrap_or_else(|_| value - first + reads.len());
        let renumbered = |node: &Node| Node {
            inputs: node.inputs.iter().map(own).collect(),
            outputs: node.outputs.iter().map(own).collect(),
            ..node.clone()
        };
        let graph = Graph {
            input_count: reads.len(),
            value_count: reads.len() + nodes.iter().map(|node| node.outputs.len()).sum::<usize>(),
            nodes: nodes.iter().map(renumbered).collect(),
            outputs: outputs.iter().map(own).collect(),
        };
        Self { graph, reads, gives, plans: Mutex::default() }
    }

    fn plan(&self, arrays: &[&Array], inputs: Vec<PlanInput>, options: PlanOptions) -> Result<FixedPlan> {
        let Node { op, inputs: operands, origin, .. } = &self.graph.nodes[0];
        let operands: Vec<_> = operands.iter().map(|&value| arrays[value]).collect();
        let settled = op.settled(&operands).map_err(|error| error.in_node(origin))?;
        let mut plans = lock(&self.plans);
        let is_alike = |known: &Option<Op>| known.as_ref().zip(settled.as_ref()).is_none_or(|(a, b)| a.is_same_as(b));
        if let Some(at) = plans.iter().rposition(|(known, its, _)| *its == inputs && is_alike(known)) {
            plans[at..].rotate_left(1);
            return Ok(plans[plans.len() - 1].2.clone());
        }
        drop(plans);
        let mut graph = self.graph.clone();
        graph.nodes[0].op = settled.as_ref().unwrap_or(op).clone();
        let (plan, mut plans) = (FixedPlan::compile(&graph, &inputs, options)?, lock(&self.plans));
        if plans.len() == CAPACITY {
            plans.remove(0);
        }
        plans.push((settled, inputs, plan.clone()));
        Ok(plan)
    }
}

impl CutPlan {
    pub(super) fn new(graph: &Graph, inputs: &[PlanInput], options: PlanOptions) -> Self {
        let mut is_wanted: Vec<_> = inputs.iter().map(|input| input.wants_gradient).collect();
        let mut last_reader = vec![0; graph.value_count];
        for (at, node) in graph.nodes.iter().enumerate() {
            let is_reached = node.inputs.iter().any(|&input| is_wanted[input]);
            is_wanted.extend(node.outputs.iter().map(|_| is_reached));
            node.inputs.iter().for_each(|&input| last_reader[input] = at);
        }
        graph.outputs.iter().for_each(|&output| last_reader[output] = graph.nodes.len());

        let (mut pieces, mut end, mut first) = (Vec::new(), 0, graph.input_count);
        for nodes in graph.nodes.chunk_by(|_, next| next.op.properties().decided_by.is_none()) {
            end += nodes.len();
            let results = nodes.iter().flat_map(|node| &node.outputs).copied();
            let gives: Vec<_> = results.clone().filter(|&value| last_reader[value] >= end).collect();
            pieces.push(match end == graph.nodes.len() {
                true => Piece::of(nodes, &graph.outputs, Vec::new(), first),
                false => Piece::of(nodes, &gives, gives.clone(), first),
            });
            first += results.count();
        }
        // Each shape would keep an arena of its own.
        Self { pieces: pieces.into(), is_wanted, options: PlanOptions { static_alloc: false, ..options } }
    }

    pub(super) fn stats(&self) -> PlanStats {
        let latest = self.pieces.iter().filter_map(|piece| Some(lock(&piece.plans).last()?.2.stats()));
        latest.fold(PlanStats::default(), |sum, piece| PlanStats {
            arena_bytes: sum.arena_bytes + piece.arena_bytes,
            live_bytes: sum.live_bytes + piece.live_bytes,
            forward_steps: sum.forward_steps + piece.forward_steps,
            backward_steps: sum.backward_steps + piece.backward_steps,
            backward_jobs: sum.backward_jobs + piece.backward_jobs,
            host_steps: sum.host_steps + piece.host_steps,
        })
    }

    pub(super) fn forward(&self, inputs: &[&Array]) -> Result<(Vec<Array>, CutSaved)> {
        let mut values: Vec<_> = inputs.iter().map(|&input| Some(input.clone())).collect();
        values.resize(self.is_wanted.len(), None);
        let (mut outputs, mut saved) = (Vec::new(), Vec::new());
        for piece in self.pieces.iter() {
            let arrays: Vec<_> = piece.reads.iter().flat_map(|&value| &values[value]).collect();
            let describe = |(array, &value): (&&Array, &Value)| PlanInput {
                spec: array.spec().clone(),
                wants_gradient: self.is_wanted[value],
            };
            let plan = piece.plan(&arrays, arrays.iter().zip(&piece.reads).map(describe).collect(), self.options)?;
            let left;
            (outputs, left) = plan.forward(&arrays)?;
            let zeros = |output: &Array| op::Full::new(output.shape().to_vec(), 0.0).dtype(output.dtype());
            saved.push(left.map(|left| (left, outputs.iter().map(zeros).collect())));
            piece.gives.iter().zip(&outputs).for_each(|(&value, output)| values[value] = Some(output.clone()));
        }
        Ok((
            outputs,
            CutSaved { pieces: self.pieces.clone(), saved, input_count: inputs.len(), value_count: values.len() },
        ))
    }
}

impl CutSaved {
    pub(super) fn parts(&self) -> impl Iterator<Item = &FixedSaved> {
        self.saved.iter().flatten().map(|(saved, _)| saved)
    }

    pub(super) fn backward(
        &self,
        heads: &[Array],
        targets: &[Option<Array>],
        repeatable: bool,
    ) -> Result<Vec<Option<Delta>>> {
        let context = heads.first().map(Array::context).unwrap_or_default();
        let (mut sums, mut outer) = (vec![None::<Delta>; self.value_count], Some(heads));
        for (piece, saved) in self.pieces.iter().zip(&self.saved).rev() {
            let (outer, Some((saved, zeros))) = (outer.take(), saved) else { continue };
            if outer.is_none() && piece.gives.iter().all(|&value| sums[value].is_none()) {
                continue;
            }
            let head = |(&value, zeros): (&Value, &op::Full)| match sums[value].take() {
                Some(sum) => sum.into_dense(),
                None => Ok(Op::from(zeros.clone()).invoke_on(context, &[])?.remove(0)),
            };
            let heads =
                outer.map_or_else(|| piece.gives.iter().zip(zeros).map(head).collect(), |it| Ok(it.to_vec()))?;
            for (&value, gradient) in piece.reads.iter().zip(saved.backward(&heads, &[], repeatable)?) {
                let Some(gradient) = gradient else { continue };
                sums[value] = Some(match sums[value].take() {
                    None => gradient,
                    Some(sum) => {
                        let sum = sum.into_dense()?;
                        sum.accumulate(&gradient.into_dense()?).map(|()| Delta::Dense(sum))?
                    }
                });
            }
        }
        sums.truncate(self.input_count);
        for (sum, target) in sums.iter_mut().zip(targets) {
            if let (Some(Delta::Dense(sum)), Some(target)) = (sum, target) {
                target.assign(&std::mem::replace(sum, target.clone()))?;
            }
        }
        Ok(sums)
    }
}
