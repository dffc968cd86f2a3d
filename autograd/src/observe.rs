//! Lists the operators that a function runs.

use std::cell::RefCell;

use mxrs_ops::{Array, Op};
use mxrs_storage::Spec;

/// One call of an operator. Each array is given by the version of its memory, which views share, and its spec.
#[derive(Debug)]
pub struct Observed {
    /// Its node's name, if it is part of a symbol.
    pub name: Option<String>,
    /// The operator.
    pub op: Op,
    /// What it read.
    pub inputs: Vec<(u64, Spec)>,
    /// What it gave.
    pub outputs: Vec<(u64, Spec)>,
    /// The inputs that it also wrote, such as moving statistics.
    pub updated: Vec<Array>,
}

thread_local! {
    static LOG: RefCell<Option<Vec<Observed>>> = const { RefCell::new(None) };
}

/// Runs `body` operator by operator, hybridized blocks included, and returns the calls that it made.
pub fn observe<R>(body: impl FnOnce() -> R) -> (R, Vec<Observed>) {
    struct Restore(Option<Vec<Observed>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            LOG.set(self.0.take());
        }
    }
    let _restore = Restore(LOG.replace(Some(Vec::new())));
    (body(), LOG.take().unwrap_or_default())
}

pub(crate) fn is_observed() -> bool {
    LOG.try_with(|log| log.borrow().is_some()).unwrap_or(false)
}

pub(crate) fn note(name: Option<&str>, op: &Op, inputs: &[&Array], outputs: &[Array]) {
    let describe = |array: &Array| (array.version(), array.spec().clone());
    let updated = inputs.iter().rev().take(op.ports().updated_count).map(|&array| array.clone()).collect();
    let (inputs, outputs) = (inputs.iter().copied().map(describe).collect(), outputs.iter().map(describe).collect());
    LOG.with_borrow_mut(|log| {
        log.get_or_insert_default().push(Observed {
            name: name.map(str::to_owned),
            op: op.clone(),
            inputs,
            outputs,
            updated,
        });
    });
}
