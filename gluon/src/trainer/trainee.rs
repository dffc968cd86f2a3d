//! One parameter of a trainer, and what is known of its replicas.

use mxrs_autograd::{GradReq, NDArray, Result};

use super::memory::Memory;
use crate::parameter::Parameter;

pub(super) struct Trainee {
    pub(super) name: String,
    pub(super) parameter: Parameter,
    /// From its first step on.
    pub(super) memory: Option<Memory>,
    pub(super) sharing: Sharing,
}

/// What a trainer knows of the other replicas of one parameter.
#[derive(Default)]
pub(super) struct Sharing {
    /// Whether the ranks have been given rank 0's values.
    pub(super) is_broadcast: bool,
    /// Those of a state's replicas when they were last made alike.
    pub(super) versions: Vec<u64>,
    /// Whether its first replica holds a sum of gradients that no update has used.
    pub(super) is_due: bool,
}

pub(super) fn versions(parameter: &Parameter) -> Result<Vec<u64>> {
    parameter.replicas().iter().map(|replica| Ok(replica.array()?.version())).collect()
}

impl Trainee {
    pub(super) fn description(&self) -> String {
        let Self { name, parameter, .. } = self;
        let Some(array) = parameter.stored() else {
            return format!("parameter {name:?} with no values yet (calling the block once gives it some)");
        };
        let is_frozen = parameter.grad_req() == GradReq::Null && !parameter.is_state();
        format!("{}parameter {name:?} of {}", if is_frozen { "frozen " } else { "" }, array.spec())
    }

    /// Whether each replica has something to add: a new gradient or, for a state, values that have moved.
    pub(super) fn take_news(&self) -> Result<Vec<bool>> {
        let Self { parameter, sharing, .. } = self;
        if !(parameter.is_state() && parameter.dtype().is_float()) {
            return Ok(parameter.replicas().iter().map(NDArray::take_fresh_grad).collect());
        }
        Ok(versions(parameter)?.iter().map(|version| !sharing.versions.contains(version)).collect())
    }

    /// What each replica adds to the sum: its gradient, or a copy of a state, or zeros if it has no news.
    pub(super) fn terms(&self, news: &[bool]) -> Result<Vec<NDArray>> {
        let term = |(replica, &is_new): (&NDArray, &bool)| {
            let term = if self.parameter.is_state() { replica.copy() } else { replica.grad() }?;
            if is_new { Ok(term) } else { term.fill(0.0).map(|()| term) }
        };
        self.parameter.replicas().iter().zip(news).map(term).collect()
    }
}

/// Whether it has values that the ranks have not been given.
pub(super) fn is_new(trainee: &Trainee) -> bool {
    !trainee.sharing.is_broadcast && trainee.parameter.stored().is_some()
}
