//! The graph that an import builds for inputs of certain shapes.
//!
//! Nothing is computed unless an operator needs the values, as a reshape does those of its second input.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Op, Result, op};
use mxrs_storage::{Context, DType, Spec};

use super::model::Model;

/// Loops and functions are written out, so a small file can stand for any number.
const MOST_VALUES: usize = 1 << 20;
/// What may be computed from the model alone, in all.
const MOST_COMPUTED_BYTES: usize = 1 << 30;

/// A value's place in its graph. It comes after those that it is made of.
pub(super) type Id = usize;

#[derive(Clone)]
pub(super) enum Made {
    /// One of the model's inputs.
    Input(usize),
    /// One of its tensors.
    Stored(usize),
    /// The import has worked it out.
    Literal,
    /// The first output of an operator. The others follow it.
    Applied(Op, Vec<Id>),
    /// A further output of the operator that gave this value.
    Beside(Id),
    /// ONNX's list of tensors.
    Sequence(Rc<[Id]>),
}

/// What a value follows from, in rising order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reads {
    /// Shapes and small tensors.
    Constants,
    Weights,
    /// Or random numbers.
    Inputs,
}

#[derive(Clone)]
pub(super) struct Slot {
    /// That of the ONNX node which it belongs to.
    pub(super) name: Rc<str>,
    /// Whether it is that node's result, and no step towards it.
    pub(super) is_result: bool,
    pub(super) spec: Spec,
    pub(super) made: Made,
    pub(super) reads: Reads,
    pub(super) array: Option<Array>,
}

/// What is known about a value of a quantised model, so that its readers can take the int8 kernels.
#[derive(Clone)]
pub(super) enum Hint {
    /// Integers that stand for these floats, by a scale and a zero point.
    Levels { floats: Id, grid: [f64; 2] },
    /// Integers that stand for these floats, by a scale and a zero point that span them.
    Spanning { floats: Id, scale: Id, zero: Id },
    /// Stored integers times a scale for all, or one for each place along an axis.
    Weights { levels: Id, scale: Id, axis: Option<usize> },
    /// A layer's sums of such integers and stored ones. The data's scale and the weights' are still to be applied.
    Sums { layer: Op, floats: Id, scale: Id, levels: Id },
}

pub(super) struct Graph<'m> {
    pub(super) model: &'m Model,
    /// The values of the model's tensors, as far as they are at hand.
    arrays: &'m [Option<Array>],
    slots: RefCell<Vec<Slot>>,
    stored: RefCell<HashMap<usize, Id>>,
    pub(super) hints: RefCell<HashMap<Id, Hint>>,
    /// The node that is being imported.
    name: RefCell<Rc<str>>,
    steps: Cell<usize>,
    computed_bytes: Cell<usize>,
}

impl<'m> Graph<'m> {
    pub(super) fn new(model: &'m Model, arrays: &'m [Option<Array>]) -> Self {
        let (slots, stored, hints, name, steps, computed_bytes) = Default::default();
        Self { model, arrays, slots, stored, hints, name, steps, computed_bytes }
    }

    pub(super) fn read<R>(&self, id: Id, read: impl FnOnce(&Slot) -> R) -> R {
        read(&self.slots.borrow()[id])
    }

    pub(super) fn into_slots(self) -> Vec<Slot> {
        self.slots.into_inner()
    }

    /// Counts some work, of which there is a limit.
    pub(super) fn spend(&self, steps: usize) -> Result<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        ensure!(!self.is_spent(), "with its loops and functions written out, the graph has over {MOST_VALUES} steps");
        Ok(())
    }

    /// About how much memory it has filled so far.
    pub(super) fn spent_bytes(&self) -> usize {
        self.computed_bytes.get().saturating_add(self.steps.get().saturating_mul(size_of::<Slot>()))
    }

    pub(super) fn is_spent(&self) -> bool {
        self.steps.get() > MOST_VALUES
    }

    /// Counts memory that is about to be filled.
    pub(super) fn spend_bytes(&self, bytes: usize) -> Result<()> {
        let total = self.computed_bytes.get().saturating_add(bytes);
        ensure!(
            total <= MOST_COMPUTED_BYTES,
            "the model's constants take over {MOST_COMPUTED_BYTES} bytes to work out"
        );
        self.computed_bytes.set(total);
        Ok(())
    }

    /// What is added from now on belongs to this node. Returns the first place that it can have.
    pub(super) fn begin_node(&self, name: &str) -> Id {
        self.name.replace(name.into());
        self.slots.borrow().len()
    }

    pub(super) fn mark_result(&self, id: Id) {
        self.slots.borrow_mut()[id].is_result = true;
    }

    pub(super) fn add(&self, spec: Spec, made: Made, reads: Reads, array: Option<Array>) -> Result<Id> {
        self.spend(1)?;
        let mut slots = self.slots.borrow_mut();
        slots.push(Slot { name: self.name.borrow().clone(), is_result: false, spec, made, reads, array });
        Ok(slots.len() - 1)
    }

    pub(super) fn literal(&self, array: Array, reads: Reads) -> Result<Id> {
        self.add(array.spec().clone(), Made::Literal, reads, Some(array))
    }

    pub(super) fn sequence(&self, items: Rc<[Id]>) -> Result<Id> {
        self.spend(items.len() / 16)?;
        self.add(Spec::new([0], DType::Bool)?, Made::Sequence(items), Reads::Inputs, None)
    }

    /// One of the model's tensors, as it is kept.
    pub(super) fn stored(&self, at: usize) -> Result<Id> {
        if let Some(&id) = self.stored.borrow().get(&at) {
            return Ok(id);
        }
        let tensor = &self.model.tensors[at];
        let reads = if tensor.is_constant() { Reads::Constants } else { Reads::Weights };
        let id = self.add(tensor.spec.clone(), Made::Stored(at), reads, self.arrays[at].clone())?;
        Ok(*self.stored.borrow_mut().entry(at).or_insert(id))
    }

    /// An operator's outputs. One whose shapes depend on values is computed at once.
    pub(super) fn apply(&self, op: &Op, inputs: &[Id]) -> Result<Vec<Id>> {
        let (specs, read): (Vec<_>, Vec<_>) =
            inputs.iter().map(|&id| self.read(id, |it| (it.spec.clone(), it.reads))).unzip();
        let is_sequence = |&id: &Id| self.read(id, |slot| matches!(slot.made, Made::Sequence(_)));
        ensure!(!inputs.iter().any(is_sequence), "it takes tensors, and no sequence");
        let mut outputs = op.outputs(&Vec::from_iter(&specs))?;
        outputs.truncate(op.ports().output_count);
        let is_random = op.in_mode(false).properties().is_random;
        let reads = if is_random { Reads::Inputs } else { read.into_iter().max().unwrap_or(Reads::Constants) };
        if op.properties().decided_by.is_some() {
            let arrays: Vec<_> = inputs.iter().map(|&input| self.array(input)).collect::<Result<_>>()?;
            if reads != Reads::Inputs {
                outputs.iter().try_for_each(|spec| self.spend_bytes(spec.bytes()))?;
            }
            return op.invoke(&Vec::from_iter(&arrays))?.into_iter().map(|array| self.literal(array, reads)).collect();
        }
        let first = self.slots.borrow().len();
        let made = |at| if at == 0 { Made::Applied(op.clone(), inputs.into()) } else { Made::Beside(first) };
        outputs.into_iter().enumerate().map(|(at, spec)| self.add(spec, made(at), reads, None)).collect()
    }

    /// Whether a range lies within so many steps before a value. It may then be one number at this size alone.
    pub(super) fn follows_a_range(&self, id: Id, steps: usize) -> bool {
        let is_single = self.read(id, |slot| slot.spec.size() == 1 && slot.reads == Reads::Constants);
        let Made::Applied(op, inputs) = self.read(id, |slot| slot.made.clone()) else { return false };
        let is_earlier = || steps > 0 && inputs.iter().take(2).any(|&input| self.follows_a_range(input, steps - 1));
        is_single && (op.is::<op::Arange>() || is_earlier())
    }

    /// Computes a value, and what it is made of.
    pub(super) fn array(&self, wanted: Id) -> Result<Array> {
        let mut pending = vec![wanted];
        loop {
            let id = pending.last().copied().unwrap_or(wanted);
            let (made, array, reads) = self.read(id, |slot| (slot.made.clone(), slot.array.clone(), slot.reads));
            match (array, made) {
                (Some(array), _) if pending.pop().is_none() => return array.wait().map(|()| array),
                (Some(_), _) => {}
                (None, Made::Beside(first)) => pending.push(first),
                (None, Made::Applied(op, inputs)) => {
                    let lacking = pending.len();
                    pending.extend(inputs.iter().filter(|&&input| self.read(input, |slot| slot.array.is_none())));
                    if pending.len() == lacking {
                        self.compute(id, &op.in_mode(false), &inputs, reads)?;
                    }
                }
                (None, Made::Input(at)) => bail!(
                    "the values of the input {:?} decide a shape or a setting, so only `mxrs run` and \
                     OnnxModel::import_for_arrays can take the model",
                    self.model.inputs[at].name
                ),
                (None, Made::Stored(at)) => {
                    bail!("the weight {:?} decides a shape; load the file again", self.model.tensors[at].name)
                }
                (None, Made::Literal | Made::Sequence(_)) => bail!("it takes a tensor, and no sequence"),
            }
        }
    }

    fn compute(&self, first: Id, op: &Op, inputs: &[Id], reads: Reads) -> Result<()> {
        ensure!(!op.has_effects(), "random numbers decide a shape or a setting");
        if reads != Reads::Inputs {
            let bytes = |id| self.read(id, |slot| slot.spec.bytes());
            (first..first + op.ports().output_count).try_for_each(|id| self.spend_bytes(bytes(id)))?;
        }
        let arrays: Vec<_> = inputs.iter().filter_map(|&input| self.read(input, |slot| slot.array.clone())).collect();
        let outputs = op.invoke_on(Context::default(), &Vec::from_iter(&arrays))?;
        self.slots.borrow_mut()[first..].iter_mut().zip(outputs).for_each(|(slot, array)| slot.array = Some(array));
        Ok(())
    }
}
