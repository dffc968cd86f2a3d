//! Finds the operators that stand for a graph at several sizes, where its drafts differ only in lengths.

use mxrs_ops::{Array, Op, op};

use super::draft::Draft;
use super::graph::{Id, Made, Reads, Slot};

/// How one step of the drafts is done at any size.
pub(super) enum General {
    /// It is the same in all.
    Same,
    /// These operators in turn on its one input. Each may also read one of the model's inputs, for its shape.
    Like(Vec<(Op, Option<Id>)>),
    /// Numbers that count along an axis of one of the model's inputs.
    Counts(op::ArangeLike, Id),
}

/// `None` if the drafts differ in more than that.
///
/// With a `batch`, a reshape keeps the first axis wherever that has this length before it and after it.
pub(super) fn generalise(drafts: &[&Draft], batch: Option<usize>) -> Option<Vec<General>> {
    let first = drafts.first()?;
    drafts.iter().all(|draft| draft.slots.len() == first.slots.len() && draft.outputs == first.outputs).then_some(())?;
    (0..first.slots.len()).map(|id| Step { drafts, id }.general(batch)).collect()
}

/// The same place in each draft.
struct Step<'a> {
    drafts: &'a [&'a Draft],
    id: Id,
}

fn have_same_values(a: &Array, b: &Array) -> bool {
    let compare = || Array::read_all(&[a, b], |views| Ok(views[0].bytes() == views[1].bytes()));
    a.spec() == b.spec() && compare().unwrap_or(false)
}

fn is_constant(lengths: &[usize]) -> bool {
    lengths.iter().all(|&len| len == lengths[0])
}

impl Step<'_> {
    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.drafts.iter().map(|draft| &draft.slots[self.id])
    }

    /// The length of one of a value's axes in each draft.
    fn lengths(&self, id: Id, axis: usize) -> Option<Vec<usize>> {
        self.drafts.iter().map(|draft| draft.slots[id].spec.shape().get(axis).copied()).collect()
    }

    /// The axes of the model's inputs that are as long as one of this step's in every draft.
    fn inputs_like(&self, axis: usize) -> impl Iterator<Item = (Id, usize)> {
        let inputs = self.drafts[0].slots.iter().take_while(|slot| matches!(slot.made, Made::Input(_)));
        let axes = inputs.enumerate().flat_map(|(id, slot)| (0..slot.spec.shape().len()).map(move |axis| (id, axis)));
        axes.filter(move |&(id, own)| self.lengths(id, own) == self.lengths(self.id, axis))
    }

    fn general(&self, batch: Option<usize>) -> Option<General> {
        let (first, mut ops) = (&self.drafts[0].slots[self.id], Vec::new());
        for slot in self.slots() {
            let is_alike = match (&first.made, &slot.made) {
                (Made::Input(a), Made::Input(b)) | (Made::Stored(a), Made::Stored(b)) => a == b,
                (Made::Beside(a), Made::Beside(b)) => a == b,
                (Made::Literal, Made::Literal) => have_same_values(first.array.as_ref()?, slot.array.as_ref()?),
                (Made::Applied(a, of_a), Made::Applied(b, of_b)) => {
                    ops.push(b);
                    a.name() == b.name() && of_a == of_b && first.spec.shape().len() == slot.spec.shape().len()
                }
                _ => false,
            };
            (is_alike && first.spec.dtype() == slot.spec.dtype()).then_some(())?;
        }
        let Made::Applied(op, inputs) = &first.made else { return Some(General::Same) };
        let is_same = ops.iter().all(|other| other.attributes() == op.attributes());
        let batch = batch.filter(|_| first.reads == Reads::Inputs);
        if op.is::<op::Reshape>() && (!is_same || batch.is_some()) {
            self.reshape(inputs[0], batch)
        } else if is_same {
            Some(General::Same)
        } else if op.is::<op::BroadcastTo>() {
            self.broadcasts(inputs[0])
        } else if op.is::<op::SliceAxis>() {
            self.slice(inputs[0], &Vec::from_iter(ops.iter().filter_map(|op| op.downcast())))
        } else {
            let range = op.downcast::<op::Arange>()?;
            let starts_alike = |op: &&Op| {
                op.downcast::<op::Arange>().is_some_and(|it| (it.start, it.step) == (range.start, range.step))
            };
            let (input, axis) = self.inputs_like(0).next().filter(|_| ops.iter().all(starts_alike))?;
            Some(General::Counts(op::ArangeLike::new().start(range.start).step(range.step).axis(axis as isize), input))
        }
    }

    fn reshape(&self, input: Id, batch: Option<usize>) -> Option<General> {
        let code = |axis: usize| {
            let lengths = self.lengths(self.id, axis)?;
            let is_kept = self.lengths(input, axis).as_ref() == Some(&lengths);
            let may_vary = !is_constant(&lengths) || axis == 0 && batch == Some(lengths[0]) && is_kept;
            Some(if !may_vary {
                lengths[0] as isize
            } else if is_kept {
                0
            } else {
                -1
            })
        };
        let codes: Vec<_> = (0..self.slots().next()?.spec.shape().len()).map(code).collect::<Option<_>>()?;
        let fits = codes.iter().filter(|&&code| code == -1).count() <= 1;
        fits.then(|| General::Like(vec![(op::Reshape::new().shape(codes).into(), None)]))
    }

    fn broadcasts(&self, input: Id) -> Option<General> {
        let (mut fixed, mut steps) = (Vec::new(), Vec::new());
        for axis in 0..self.slots().next()?.spec.shape().len() {
            let lengths = self.lengths(self.id, axis)?;
            fixed.push(if is_constant(&lengths) { lengths[0] } else { 0 });
            if !is_constant(&lengths) && self.lengths(input, axis)? != lengths {
                let (like, own) = self.inputs_like(axis).next()?;
                let op = op::BroadcastLike::new().lhs_axes(vec![axis as isize]).rhs_axes(vec![own as isize]);
                steps.push((op.into(), Some(like)));
            }
        }
        steps.insert(0, (op::BroadcastTo::new(fixed).into(), None));
        Some(General::Like(steps))
    }

    fn slice(&self, input: Id, slices: &[&op::SliceAxis]) -> Option<General> {
        let (axis, lengths) = (slices[0].axis, self.lengths(input, slices[0].axis as usize)?);
        // Each end lies at one distance from the start or from the end.
        let end = |position: &dyn Fn(&op::SliceAxis) -> isize| {
            let from_end = |(slice, &len): (&&op::SliceAxis, &usize)| position(slice) - len as isize;
            let distances: Vec<_> = slices.iter().zip(&lengths).map(from_end).collect();
            if slices.iter().all(|slice| position(slice) == position(slices[0])) {
                return Some(Some(position(slices[0])));
            }
            distances.iter().all(|&it| it == distances[0]).then_some(Some(distances[0]).filter(|&it| it < 0))
        };
        slices.iter().all(|slice| slice.axis == axis).then_some(())?;
        let begin = end(&|slice| slice.begin)??;
        if let Some(end) = end(&|slice| slice.end.unwrap_or_default()) {
            return Some(General::Like(vec![(op::SliceAxis::new(axis, begin, end).into(), None)]));
        }
        let (like, _) = self.inputs_like(axis as usize).find(|&(_, own)| own as isize == axis && begin >= 0)?;
        let rest = (begin > 0).then(|| (op::SliceAxis::new(axis, begin, None).into(), None));
        Some(General::Like(
            rest.into_iter().chain([(op::SliceLike::new().axes(vec![axis]).into(), Some(like))]).collect(),
        ))
    }
}
