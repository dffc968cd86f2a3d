//! A trainer's state as named arrays.

use std::collections::BTreeMap;
use std::path::Path;

use mxrs_autograd::{Context, Element, Error, NDArray, Result, Shape};
use mxrs_base::{bail, ensure, some_of};

use super::{LossScale, Memory, Progress, Trainee, Trainer};
use crate::optim::Optimizer;

const PREFIX: &str = "trainer:";
const VERSION: i64 = 1;

impl Trainer {
    /// Writes [`to_arrays`](Self::to_arrays) to a file, in the format that its ending names or else in MXNet's.
    ///
    /// A failure leaves an older file whole.
    pub fn save_states(&self, path: impl AsRef<Path>) -> Result<()> {
        mxrs_autograd::save(path, &self.named_arrays()?)
    }

    /// [`load_arrays`](Self::load_arrays) from a file. MXNet's own `.states` are pickles, which are refused.
    pub fn load_states(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.restore(mxrs_autograd::load(&path)?).map_err(|error| match error {
            Error::Invalid(reason) => mxrs_storage::Error::file(path.as_ref(), reason).into(),
            other => other,
        })
    }

    /// A copy of all that training has changed in the trainer. Each name starts with `trainer:`, and goes on:
    ///
    /// | Name | Holds |
    /// |---|---|
    /// | `version` | 1 |
    /// | `optimizer` | its name, as bytes |
    /// | `learning_rate` | the rate before any schedule |
    /// | `updates` | `begin_num_update`, and the steps since |
    /// | `scalars` | the optimizer's numbers, if it has any |
    /// | `loss_scale` | if losses are scaled: the factor, and the steps since it changed |
    /// | `steps:PARAMETER` | that parameter's steps. If it has had none, the rest are left out |
    /// | `rate:PARAMETER`, `shape:PARAMETER` | its last learning rate, and its shape |
    /// | `state:PARAMETER:STATE` | each of the optimizer's states |
    /// | `master:PARAMETER` | a float16 weight's float32 copy |
    ///
    /// The weights, the optimizer's other settings and the schedule are not among them.
    pub fn to_arrays(&self) -> Result<Vec<(String, NDArray)>> {
        copies(&self.named_arrays()?)
    }

    /// Continues from what [`to_arrays`](Self::to_arrays) gave, and passes over names that lack its prefix.
    ///
    /// With the same weights, settings and schedule, the next steps give the same bits. The parameters need no values
    /// yet, and may be on any device. If anything does not fit, nothing changes.
    pub fn load_arrays(&mut self, arrays: &[(impl AsRef<str>, NDArray)]) -> Result<()> {
        self.restore(copies(arrays)?)
    }

    fn named_arrays(&self) -> Result<Vec<(String, NDArray)>> {
        let Progress { base_rate, begin_num_update, steps, scalars, loss_scale } = &self.progress;
        let mut arrays = vec![
            ("version".into(), vector(&[VERSION])?),
            ("optimizer".into(), vector(self.optimizer.name().as_bytes())?),
            ("learning_rate".into(), vector(&[*base_rate])?),
            ("updates".into(), counts([*begin_num_update, *steps])?),
        ];
        if !scalars.is_empty() {
            arrays.push(("scalars".into(), vector(scalars)?));
        }
        if let Some(LossScale { scale, age }) = loss_scale {
            arrays.push(("loss_scale".into(), vector(&[*scale, *age])?));
        }
        for Trainee { name, memory, .. } in &self.trainees {
            arrays.push((format!("steps:{name}"), counts([memory.as_ref().map_or(0, |memory| memory.steps)])?));
            let Some(memory) = memory.as_ref().filter(|memory| memory.steps > 0) else { continue };
            arrays.push((format!("rate:{name}"), vector(&[memory.last_rate])?));
            arrays.push((format!("shape:{name}"), counts(memory.shape.iter().map(|&len| len as u64))?));
            for (state, array) in self.optimizer.states(&memory.shape).iter().zip(&memory.states) {
                arrays.push((format!("state:{name}:{}", state.name), array.clone()));
            }
            arrays.extend(memory.master.clone().map(|master| (format!("master:{name}"), master)));
        }
        Ok(arrays.into_iter().map(|(key, array): (String, _)| (format!("{PREFIX}{key}"), array)).collect())
    }

    fn restore(&mut self, arrays: Vec<(String, NDArray)>) -> Result<()> {
        let mut unread = Unread(arrays.into_iter().filter(|(name, _)| name.starts_with(PREFIX)).collect());
        ensure!(!unread.0.is_empty(), "there is no trainer's state here: no array's name starts with {PREFIX:?}");
        let [version] = unread.exactly::<i64, 1>("version")?;
        ensure!(version <= VERSION, "the trainer's state has version {version}, which needs a newer mxrs than this");
        ensure!(version == VERSION, "the trainer's state has version {version}, which never existed");
        let (saved, own) = (unread.values::<u8>("optimizer")?, self.optimizer.name());
        ensure!(
            saved == own.as_bytes(),
            "the state is that of optimizer {:.80?}, not {own:?}",
            String::from_utf8_lossy(&saved)
        );

        let [base_rate] = unread.exactly("learning_rate")?;
        let [begin_num_update, steps] = unread.counts("updates")?;
        let needed = self.progress.scalars.len();
        // A Nadam that counted its momentum over all the weights saved one. Each weight's now follows from its steps.
        if own == "nadam" && needed == 0 {
            unread.0.remove(&format!("{PREFIX}scalars"));
        }
        let scalars = if needed == 0 { Vec::new() } else { unread.values("scalars")? };
        ensure!(scalars.len() == needed, "the state has {} scalars, but {own} keeps {needed}", scalars.len());
        let loss_scale = self.progress.loss_scale.map(|_| unread.exactly("loss_scale")).transpose()?;
        let loss_scale = loss_scale.map(|[scale, age]| LossScale { scale, age });
        ensure!(loss_scale.is_none_or(LossScale::is_valid), "array \"{PREFIX}loss_scale\" is out of range");
        let memories = self.trainees.iter().map(|trainee| unread.memory(trainee, &self.optimizer));
        let memories: Vec<_> = memories.collect::<Result<_>>()?;
        let extra = some_of(unread.0.keys());
        ensure!(extra.is_empty(), "the state is for other parameters or settings: this trainer has no use for {extra}");

        self.progress = Progress { base_rate, begin_num_update, steps, scalars, loss_scale };
        self.trainees.iter_mut().zip(memories).for_each(|(trainee, memory)| trainee.memory = memory);
        Ok(())
    }
}

fn vector<T: Element>(values: &[T]) -> Result<NDArray> {
    NDArray::from_slice(values, [values.len()], Context::default())
}

fn counts(values: impl IntoIterator<Item = u64>) -> Result<NDArray> {
    vector(&values.into_iter().map(|value| i64::try_from(value).unwrap_or(i64::MAX)).collect::<Vec<_>>())
}

/// Copies of the arrays that are a trainer's.
fn copies(arrays: &[(impl AsRef<str>, NDArray)]) -> Result<Vec<(String, NDArray)>> {
    let own = arrays.iter().filter(|(name, _)| name.as_ref().starts_with(PREFIX));
    own.map(|(name, array)| Ok((name.as_ref().into(), array.detach()?.copy()?))).collect()
}

/// The arrays of a state that nothing has claimed yet. Its methods take names without the prefix.
struct Unread(BTreeMap<String, NDArray>);

impl Unread {
    fn take(&mut self, key: &str) -> Result<NDArray> {
        let Some(array) = self.0.remove(&format!("{PREFIX}{key}")) else {
            bail!("the state is incomplete, or for other parameters or settings: it has no array \"{PREFIX}{key}\"");
        };
        array.wait()?;
        Ok(array)
    }

    fn values<T: Element>(&mut self, key: &str) -> Result<Vec<T>> {
        let array = self.take(key)?;
        ensure!(array.dtype() == T::DTYPE, "array \"{PREFIX}{key}\" is {}, not {}", array.dtype(), T::DTYPE);
        array.to_vec()
    }

    fn exactly<T: Element, const N: usize>(&mut self, key: &str) -> Result<[T; N]> {
        let wrong = |values: Vec<T>| format!("array \"{PREFIX}{key}\" has {} values, not {N}", values.len());
        self.values(key)?.try_into().map_err(|values| Error::Invalid(wrong(values)))
    }

    fn counts<const N: usize>(&mut self, key: &str) -> Result<[u64; N]> {
        let counts = self.exactly::<i64, N>(key)?;
        ensure!(counts.iter().all(|&count| count >= 0), "array \"{PREFIX}{key}\" has a negative count");
        Ok(counts.map(i64::unsigned_abs))
    }

    fn floats(&mut self, key: &str, shape: &Shape) -> Result<NDArray> {
        let array = self.take(key)?;
        let fits = array.dtype().is_float() && array.shape() == shape;
        ensure!(fits, "array \"{PREFIX}{key}\" is {}, but must be floating-point with shape {shape}", array.spec());
        Ok(array)
    }

    fn memory(&mut self, trainee: &Trainee, optimizer: &dyn Optimizer) -> Result<Option<Memory>> {
        let name = &trainee.name;
        let [steps] = self.counts(&format!("steps:{name}"))?;
        if steps == 0 {
            return Ok(None);
        }
        let [last_rate] = self.exactly(&format!("rate:{name}"))?;
        let lengths = self.values::<i64>(&format!("shape:{name}"))?.into_iter().map(usize::try_from);
        let Ok(lengths) = lengths.collect::<Result<Vec<_>, _>>() else {
            bail!("array \"{PREFIX}shape:{name}\" has a negative length");
        };
        let shape = Shape::from(&lengths[..]);
        trainee.parameter.check_shape(&shape).map_err(|error| crate::parameters::about(name, error))?;
        let states = optimizer.states(&shape).into_iter();
        let states = states.map(|state| self.floats(&format!("state:{name}:{}", state.name), &state.shape));
        let states = states.collect::<Result<_>>()?;
        let has_master = self.0.contains_key(&format!("{PREFIX}master:{name}"));
        let master = has_master.then(|| self.floats(&format!("master:{name}"), &shape)).transpose()?;
        Ok(Some(Memory { shape, steps, last_rate, states, master }))
    }
}
