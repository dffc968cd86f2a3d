//! What a trainer remembers of one parameter.

use mxrs_autograd::{NDArray, Result, Shape, op};
use mxrs_base::ensure;

use crate::devices::conform;
use crate::optim::{Optimizer, State};

pub(super) struct Memory {
    /// The weight's.
    pub(super) shape: Shape,
    pub(super) steps: u64,
    pub(super) last_rate: f64,
    pub(super) states: Vec<NDArray>,
    /// A float16 weight in float32, in which small steps add up.
    pub(super) master: Option<NDArray>,
}

impl Memory {
    /// Makes the memory if there is none, and has it follow a weight that was moved or cast.
    pub(super) fn fit<'a>(
        slot: &'a mut Option<Self>,
        optimizer: &dyn Optimizer,
        weight: &NDArray,
    ) -> Result<&'a mut Self> {
        let (shape, context, is_narrow) = (weight.shape(), weight.context(), weight.dtype().is_half());
        let dtype = weight.dtype().widened();
        let memory = match slot {
            Some(memory) => memory,
            None => {
                let create = |state: State| NDArray::full(state.shape, state.initial_value, dtype, context);
                let states = optimizer.states(shape).into_iter().map(create).collect::<Result<_>>()?;
                slot.insert(Self { shape: shape.clone(), steps: 0, last_rate: 0.0, states, master: None })
            }
        };
        ensure!(memory.shape == *shape, "it has shape {shape}, but the trainer's states are for {}", memory.shape);
        for state in &mut memory.states {
            *state = conform(state, dtype, context)?;
        }
        let master = is_narrow.then(|| conform(memory.master.as_ref().unwrap_or(weight), dtype, context));
        memory.master = master.transpose()?;
        Ok(memory)
    }

    /// Has `update` change the weight or its master, given that and the gradient in the same data type.
    pub(super) fn in_full_precision(
        &self,
        weight: &NDArray,
        update: impl FnOnce(&NDArray, &NDArray) -> Result<()>,
    ) -> Result<()> {
        let Some(master) = &self.master else { return update(weight, &weight.grad()?) };
        NDArray::invoke(op::RefreshMaster, &[weight, master])?;
        update(master, &weight.grad()?.astype(master.dtype())?)?;
        weight.assign(&master.astype(weight.dtype())?)
    }
}
