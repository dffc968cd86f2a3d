//! The end of a backward pass that fills the gradients which are attached to arrays.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mxrs_graph::GradReq;
use mxrs_ops::{Array, Delta, Result};

use crate::ndarray::NDArray;
use crate::sink::Sink;
use crate::tape::Leaf;

#[derive(Default)]
pub(crate) struct Attached(HashMap<*const Leaf, Arrival>);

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

    fn is_written_once(&self) -> bool {
        self.leaf.grad_req == GradReq::Write && self.expected == 1
    }
}

impl Attached {
    fn arrival(&mut self, leaf: &Arc<Leaf>) -> &mut Arrival {
        let new = || Arrival { leaf: leaf.clone(), expected: 0, delivered: false, aside: None };
        self.0.entry(Arc::as_ptr(leaf)).or_insert_with(new)
    }

    pub(crate) fn finish(self) -> Result<()> {
        for Arrival { leaf, delivered, aside, .. } in self.0.values() {
            if !delivered && leaf.grad_req == GradReq::Write {
                leaf.gradient()?.fill(0.0)?;
            } else if let Some(aside) = aside {
                leaf.gradient()?.assign(aside)?;
            }
            leaf.mark_fresh();
        }
        Ok(())
    }
}

impl Sink for Attached {
    fn expect(&mut self, leaf: &Arc<Leaf>, reached: bool) {
        self.arrival(leaf).expected += usize::from(reached);
    }

    fn prepare(&mut self, reads: &HashSet<u64>) -> Result<()> {
        for arrival in self.0.values_mut().filter(|arrival| arrival.expected > 0) {
            let gradient = arrival.leaf.gradient()?;
            if reads.contains(&gradient.version()) {
                arrival.aside = Some(gradient.copy_to(gradient.context())?);
            }
        }
        Ok(())
    }

    fn target(&mut self, leaf: &Arc<Leaf>) -> Result<Option<Array>> {
        let arrival = self.arrival(leaf);
        arrival.is_written_once().then(|| arrival.target()).transpose()
    }

    fn receive(&mut self, leaf: &Arc<Leaf>, gradient: Delta<NDArray>) -> Result<()> {
        let arrival = self.arrival(leaf);
        let first = !std::mem::replace(&mut arrival.delivered, true);
        let (target, replaces) = (arrival.target()?, first && leaf.grad_req == GradReq::Write);
        match gradient {
            Delta::Dense(all) if arrival.is_written_once() && target.shares_memory_with(all.array()?) => Ok(()),
            Delta::Dense(all) if replaces => target.assign(all.array()?),
            Delta::Dense(all) => target.accumulate(all.array()?),
            Delta::Rows(rows) if replaces => target.assign_rows(&rows),
            Delta::Rows(rows) => target.accumulate_rows(&rows),
        }
    }
}
