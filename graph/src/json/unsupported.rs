//! Stands in for an operator that mxrs lacks, so that the rest of its graph can be looked at.

use std::collections::BTreeSet;

use mxrs_ops::operator::{Attributes, Call, Operator, Ports, Specs};
use mxrs_ops::{Error, Op, Result};
use mxrs_storage::Spec;

use crate::control::Control;
use crate::flat::Flat;
use crate::symbol::Symbol;

/// It takes as many inputs and gives as many outputs as the file uses, and cannot run.
#[derive(Debug)]
pub struct Unsupported {
    pub(super) name: String,
    pub(super) inputs: usize,
    pub(super) outputs: usize,
}

impl Unsupported {
    /// The name of the operator that `op` stands in for, if it does.
    pub fn name_of(op: &Op) -> Option<&str> {
        op.downcast::<Self>().map(|missing| missing.name.as_str())
    }

    fn error(&self) -> Error {
        Error::UnknownOperators(vec![self.name.clone()])
    }
}

impl Symbol {
    /// Fails as [`load`](Self::load) would have, if any operator is an [`Unsupported`].
    pub fn refuse_stand_ins(&self) -> Result<()> {
        let (mut names, mut pending) = (BTreeSet::new(), vec![self.clone()]);
        while let Some(symbol) = pending.pop() {
            for op in Flat::new(&symbol).nodes.iter().filter_map(|flat| flat.node.op.as_ref()) {
                names.extend(Unsupported::name_of(op).map(str::to_owned));
                pending
                    .extend(op.downcast().into_iter().flat_map(Control::subgraphs).map(|inner| inner.symbol.clone()));
            }
        }
        if names.is_empty() { Ok(()) } else { Err(Error::UnknownOperators(names.into_iter().collect())) }
    }
}

impl Attributes for Unsupported {}

impl Operator for Unsupported {
    fn name(&self) -> &'static str {
        "_mxrs_unsupported"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(self.inputs).with_output_count(self.outputs)
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        Err(self.error())
    }

    fn run(&self, _: Call<'_, '_>) -> Result<()> {
        Err(self.error())
    }
}
