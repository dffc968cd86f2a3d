//! Removes concatenations of channels: each part is computed straight into its place in the whole.
//!
//! Such a whole is the one kind of value that several steps write. Where one concatenation is a part of the next, as in
//! DenseNet, all share the last one's memory.

use mxrs_ops::internal::Among;
use mxrs_ops::{Op, op};

use super::program::{Program, Step, Value, Values};

pub(super) fn join_in_place(program: &mut Program) {
    let (read_counts, producers) = (program.readers([]), program.producers());
    let (readers, places) = (program.reading_steps(), vec![None; program.specs.len()]);
    let mut joiner = Joiner { program, read_counts, producers, readers, places };
    let mut copies = vec![None; joiner.program.steps.len()];
    // Last first, so that a whole has its place before its parts are given theirs.
    for at in (0..copies.len()).rev() {
        copies[at] = joiner.dissolve(at);
    }
    let steps = std::mem::take(&mut program.steps).into_iter().zip(copies);
    program.steps = steps.flat_map(|(step, copies)| copies.unwrap_or_else(|| vec![step])).collect();
}

struct Joiner<'a> {
    program: &'a mut Program,
    /// With the program's outputs counted in.
    read_counts: Vec<usize>,
    producers: Vec<Option<usize>>,
    readers: Vec<Values>,
    /// The whole that each value has been moved into, and where.
    places: Vec<Option<(Value, Among)>>,
}

impl Joiner<'_> {
    fn channels(&self, value: Value) -> usize {
        self.program.specs[value].shape()[3]
    }

    fn is_join(&self, at: usize) -> bool {
        let Step { op, inputs, outputs, .. } = &self.program.steps[at];
        let specs = self.program.specs_of(inputs);
        op.joins_channels(&specs)
            && specs.iter().all(|spec| spec.size() > 0)
            && self.program.specs[outputs[0]].shape().len() == 4
    }

    /// If the step is a concatenation that can go: the steps that copy those of its parts that cannot be moved.
    fn dissolve(&mut self, at: usize) -> Option<Vec<Step>> {
        let step = self.is_join(at).then(|| self.program.steps[at].clone())?;
        let own = (step.outputs[0], Among { first: 0, total: self.channels(step.outputs[0]) });
        let ((whole, mut place), mut copies) = (self.places[own.0].unwrap_or(own), Vec::new());
        for &part in &step.inputs {
            match self.rewrites(part, at, (whole, place)) {
                Some(rewrites) => self.move_into(part, (whole, place), rewrites),
                None => {
                    let op = op::PlaceChannels(place).into();
                    copies.push(Step {
                        op,
                        inputs: [part][..].into(),
                        outputs: [whole][..].into(),
                        origin: step.origin.clone(),
                    });
                }
            }
            place.first += self.channels(part);
        }
        (whole != own.0 || copies.len() < step.inputs.len()).then_some(copies)
    }

    /// The new operator of each step that must change for `part` to live in the whole, if they all can.
    fn rewrites(&self, part: Value, join: usize, (whole, place): (Value, Among)) -> Option<Vec<(usize, Op)>> {
        let (steps, producer) = (&self.program.steps, self.producers[part]?);
        let others: Vec<_> = self.readers[part].iter().copied().filter(|&reader| reader != join).collect();
        if others.len() + 1 != self.read_counts[part] || self.places[part].is_some() {
            return None;
        }
        // No step may read and write one whole.
        let touches_whole = |at: usize| steps[at].inputs.contains(&whole) || steps[at].outputs.contains(&whole);
        let mut rewrites = Vec::new();
        if !self.is_join(producer) {
            rewrites.push((producer, steps[producer].op.writing_among(place).filter(|_| !touches_whole(producer))?));
        }
        for reader in others {
            let as_data_only = steps[reader].inputs.iter().rposition(|&input| input == part) == Some(0);
            if !as_data_only || touches_whole(reader) {
                return None;
            }
            rewrites.push((reader, steps[reader].op.reading_among(place)?));
        }
        Some(rewrites)
    }

    fn move_into(&mut self, part: Value, (whole, place): (Value, Among), rewrites: Vec<(usize, Op)>) {
        self.places[part] = Some((whole, place));
        for (at, op) in rewrites {
            let step = &mut self.program.steps[at];
            step.op = op;
            step.inputs
                .iter_mut()
                .chain(&mut step.outputs)
                .filter(|value| **value == part)
                .for_each(|value| *value = whole);
        }
    }
}
