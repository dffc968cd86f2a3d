//! Removes concatenations of channels: each part is computed straight into its place in the whole.
//!
//! Such a whole is the one kind of value that several steps write. Where one concatenation is a part of the next, as in
//! DenseNet, all share the last one's memory.

use mxrs_base::geometry::Layout;
use mxrs_ops::Op;
use mxrs_ops::kernel::{ChannelRange, Conv, PlaceChannels};
use mxrs_ops::operator::Kernel;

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
    places: Vec<Option<(Value, ChannelRange)>>,
}

impl Joiner<'_> {
    fn channels(&self, value: Value) -> usize {
        self.program.specs[value].shape()[3]
    }

    fn is_join(&self, at: usize) -> bool {
        let step = &self.program.steps[at];
        matches!(self.program.kernel(step), Some(Kernel::Concat(3)))
            && step.inputs.iter().all(|&part| self.program.specs[part].size() > 0)
            && self.program.specs[step.outputs[0]].shape().len() == 4
    }

    /// The step as a convolution whose kernel can pass over other channels between two pixels.
    fn with_gaps(&self, at: usize) -> Option<Conv> {
        let Kernel::Conv(conv) = self.program.kernel(&self.program.steps[at])? else { return None };
        (conv.is_packed_on_images() && !conv.geometry.is_depthwise()).then_some(conv)
    }

    /// If the step is a concatenation that can go: the steps that copy those of its parts that cannot be moved.
    fn dissolve(&mut self, at: usize) -> Option<Vec<Step>> {
        let step = self.is_join(at).then(|| self.program.steps[at].clone())?;
        let own = (step.outputs[0], ChannelRange { first: 0, total: self.channels(step.outputs[0]) });
        let ((whole, mut place), mut copies) = (self.places[own.0].unwrap_or(own), Vec::new());
        for &part in &step.inputs {
            match self.rewrites(part, at, (whole, place)) {
                Some(rewrites) => self.move_into(part, (whole, place), rewrites),
                None => {
                    let op = PlaceChannels(place).into();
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
    fn rewrites(&self, part: Value, join: usize, (whole, place): (Value, ChannelRange)) -> Option<Vec<(usize, Op)>> {
        let (steps, producer) = (&self.program.steps, self.producers[part]?);
        let others: Vec<_> = self.readers[part].iter().copied().filter(|&reader| reader != join).collect();
        if others.len() + 1 != self.read_counts[part] || self.places[part].is_some() {
            return None;
        }
        // No step may read and write one whole.
        let touches_whole = |at: usize| steps[at].inputs.contains(&whole) || steps[at].outputs.contains(&whole);
        let mut rewrites = Vec::new();
        if !self.is_join(producer) {
            rewrites.push((
                producer,
                writing_within(self.with_gaps(producer)?, place).filter(|_| !touches_whole(producer))?,
            ));
        }
        for reader in others {
            let as_data_only = steps[reader].inputs.iter().rposition(|&input| input == part) == Some(0);
            if !as_data_only || touches_whole(reader) {
                return None;
            }
            rewrites.push((reader, reading_within(self.with_gaps(reader)?, place)?));
        }
        Some(rewrites)
    }

    fn move_into(&mut self, part: Value, (whole, place): (Value, ChannelRange), rewrites: Vec<(usize, Op)>) {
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

/// With wider images as its output, of which it writes only its own channels.
fn writing_within(mut conv: Conv, place: ChannelRange) -> Option<Op> {
    (conv.first_channels.1, conv.geometry.gaps.1) = (place.first, place.total - conv.geometry.filters);
    conv.shape[3] = place.total;
    (!conv.epilogue.has_residual()).then(|| conv.into())
}

/// With wider images as its first input, of which it reads only its own channels.
fn reading_within(mut conv: Conv, place: ChannelRange) -> Option<Op> {
    (conv.first_channels.0, conv.geometry.gaps.0) = (place.first, place.total.checked_sub(conv.geometry.channels)?);
    (conv.geometry.input_layout == Layout::ChannelsLast).then(|| conv.into())
}
