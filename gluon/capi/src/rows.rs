//! The rows that a row-sparse array has. One may hold only zeros, and a lazy update must still decay it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use mxrs_autograd::{Backward, NDArray, front_end, is_recording};
use mxrs_base::Result;
use mxrs_engine::fork::lock;
use mxrs_graph::GradReq;
use mxrs_ops::{Op, SparseArray, op};
use mxrs_storage::StorageType::{self, Csr, RowSparse};

use crate::tensor::{Gradient, Value, numbers};

pub type Rows = BTreeSet<usize>;

impl Value {
    /// None, unless it is row-sparse.
    pub fn rows(&self) -> Result<Rows> {
        let Some(sparse) = self.sparse.as_ref().filter(|it| it.stype() == RowSparse) else { return Ok(Rows::new()) };
        Ok(sparse.parts(&self.array)?.host().indices().values::<i64>()?.iter().map(|&row| row as usize).collect())
    }

    /// Has these rows too until it is written again, if it is row-sparse.
    pub fn keep_rows(&self, rows: &Rows) -> Result<()> {
        let Some(sparse) = self.sparse.as_ref().filter(|it| it.stype() == RowSparse) else { return Ok(()) };
        let own = if rows.is_empty() { return Ok(()) } else { self.rows()? };
        let all: Vec<_> = own.union(rows).filter(|&&row| row < self.array.shape()[0]).map(|&row| row as i64).collect();
        if all.len() == own.len() {
            return Ok(());
        }
        let indices = NDArray::from_slice(&all, [all.len()], self.array.context())?;
        let data = self.array.detach()?.take(&indices, 0)?;
        sparse.remember(&self.array, Ok(SparseArray::row_sparse(data.array()?, indices.array()?, self.array.shape())?))
    }

    /// Whether a lookup in it must note the rows. Otherwise the backward pass writes only those, and so knows them.
    pub fn must_watch(&self, lookup: Lookup) -> bool {
        let is_rewritten = self.gradient.as_ref().is_some_and(|gradient| gradient.grad_req == GradReq::Write);
        let goes_by_rows =
            lookup == Lookup::Indices && !self.array.context().is_gpu() && !self.spec().dtype().is_half();
        self.wants_rows() && !(is_rewritten && goes_by_rows)
    }

    pub fn wants_rows(&self) -> bool {
        let is_row_sparse = |it: &Arc<Gradient>| it.value.stype() == RowSparse && it.grad_req != GradReq::Null;
        self.gradient.as_ref().is_some_and(is_row_sparse) && is_recording()
    }
}

/// The rows that an operator's row-sparse result has, whatever its values.
pub fn result_rows(operator: &str, inputs: &[Value]) -> Result<Rows> {
    match (operator, inputs) {
        ("zeros_like", _) => Ok(Rows::new()),
        ("_sparse_retain", [_, indices]) => Lookup::Indices.rows(&indices.array),
        ("dot", [first, _]) => Lookup::Columns.rows(&first.array),
        _ => inputs.iter().try_fold(Rows::new(), |all, input| Ok(&all | &input.rows()?)),
    }
}

/// How an operator's first input picks rows of its second, which are then the rows of that one's gradient.
#[derive(Clone, Copy, PartialEq)]
pub enum Lookup {
    Indices,
    /// By the columns in which a matrix has elements.
    Columns,
}

impl Lookup {
    pub fn of(op: &Op, first: StorageType) -> Option<Self> {
        let multiplies = op.downcast::<op::Dot>().is_some_and(|dot| !dot.transpose_a && !dot.transpose_b);
        if op.is::<op::Embedding>() {
            Some(Self::Indices)
        } else {
            (multiplies && first == Csr).then_some(Self::Columns)
        }
    }

    pub fn rows(self, keys: &NDArray) -> Result<Rows> {
        Ok(match self {
            Self::Indices => numbers(keys)?.into_iter().map(|index| index as usize).collect(),
            Self::Columns => {
                let sizes = numbers(&keys.detach()?.abs()?.sum_axes([0])?)?;
                (0..).zip(sizes).filter_map(|(column, size)| (size != 0.0).then_some(column)).collect()
            }
        })
    }
}

type Reached = Vec<(Arc<Gradient>, Rows)>;

thread_local! {
    /// During a backward pass that fills gradients: the rows that it has found for them so far.
    static REACHED: RefCell<Option<Reached>> = RefCell::default();
}

/// The lookups in one table during one call.
#[derive(Clone, Default)]
pub struct Lookups(Arc<Mutex<Vec<(Lookup, NDArray)>>>);

impl Lookups {
    pub fn note(&self, lookup: Lookup, keys: &NDArray) -> Result<()> {
        let keys = keys.detach()?.copy()?;
        lock(&self.0).push((lookup, keys));
        Ok(())
    }

    /// The operand of `table`, through which a backward pass finds the rows that are noted here.
    pub fn watch(&self, table: &Value, operand: &NDArray) -> Result<NDArray> {
        let (Some(gradient), lookups) = (table.gradient.clone(), self.clone()) else { return Ok(operand.clone()) };
        let backward = move |heads: &[NDArray], _: &[NDArray]| {
            let mut rows = if gradient.grad_req == GradReq::Add { gradient.value.rows()? } else { Rows::new() };
            let noted = lock(&lookups.0).clone();
            for (lookup, keys) in noted {
                rows.extend(lookup.rows(&keys)?);
            }
            REACHED.with_borrow_mut(|reached| reached.as_mut().map(|all| all.push((gradient.clone(), rows))));
            Ok(vec![Some(heads[0].clone())])
        };
        let operands = vec![operand.clone()];
        Ok(front_end::record_function("lookup", &operands, operands.clone(), &[], Box::new(backward))?.remove(0))
    }
}

/// Runs a pass, and leaves each row-sparse gradient with the rows that were looked up.
pub fn run_backward(pass: Backward) -> Result<()> {
    let outer = REACHED.replace(Some(Vec::new()));
    let (outcome, reached) = (pass.run(), REACHED.replace(outer));
    outcome?;
    reached.iter().flatten().try_for_each(|(gradient, rows)| gradient.value.keep_rows(rows))
}
