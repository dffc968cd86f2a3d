//! Infers partial shapes, forwards and backwards, for an operator that infers only whole ones forwards.
//!
//! It tries two numbers for the unknown lengths. What comes out the same both times is known. A known length that
//! follows an unknown one tells that one, if only one value of it fits.

use mxrs_base::Result;
use mxrs_ops::{Op, op};
use mxrs_storage::{DType, Shape, Spec};

use super::partial::Partial;

/// An unknown length: which input's, and which axis.
type Place = (usize, usize);

pub struct Probe<'a> {
    pub op: &'a Op,
    pub types: &'a [DType],
}

impl Probe<'_> {
    /// The visible outputs. Only shapes are asked about, so other data types are tried if the operator refuses these.
    pub fn outputs(&self, inputs: &[Shape]) -> Result<Vec<Shape>> {
        let with = |other: Option<DType>| {
            let specs = inputs.iter().zip(self.types).map(|(shape, &dtype)| Spec::new(shape, other.unwrap_or(dtype)));
            let outputs = self.op.outputs(&specs.collect::<Result<Vec<_>, _>>()?.iter().collect::<Vec<_>>())?;
            Ok(outputs.iter().take(self.op.ports().output_count).map(|spec| spec.shape().clone()).collect())
        };
        with(None)
            .or_else(|error| [DType::F32, DType::I32].into_iter().find_map(|dtype| with(Some(dtype)).ok()).ok_or(error))
    }

    /// The inputs and then the outputs, as far as they follow, with `guess` for the unknown lengths.
    fn attempt(&self, inputs: &[Partial], guess: &dyn Fn(Place) -> usize) -> Vec<Shape> {
        let guessed = |index: usize| {
            let lengths = inputs[index].0.as_ref()?.iter().enumerate();
            Some(lengths.map(|(axis, len)| len.unwrap_or_else(|| guess((index, axis)))).collect::<Shape>())
        };
        let Some(data) = guessed(0) else { return Vec::new() };
        let mut shapes = [vec![data.clone()], self.op.weight_shapes(&data).unwrap_or_default()].concat();
        shapes.truncate(inputs.len());
        shapes.extend((shapes.len()..inputs.len()).map_while(guessed));
        if shapes.len() == inputs.len() {
            shapes.extend(self.outputs(&shapes).unwrap_or_default());
        }
        shapes
    }

    /// Fills in what it can of `shapes`, which are `count` inputs and then the outputs.
    pub fn refine(&self, shapes: &mut [Partial], count: usize) {
        let unknown = |index: usize| {
            (0..).zip(shapes[index].lengths()).filter(|(_, len)| len.is_none()).map(move |(axis, _)| (index, axis))
        };
        let places: Vec<Place> = (0..count).flat_map(unknown).collect();
        // Many numbers divide these, and no array of such lengths passes the limit on sizes.
        let low: usize = if shapes[..count].iter().all(|shape| shape.lengths().len() <= 4) { 720 } else { 24 };
        let groups = self.op.downcast::<op::Convolution>().map(|convolution| convolution.num_group);
        let groups = groups.or(self.op.downcast::<op::Deconvolution>().map(|transposed| transposed.num_group));
        let low = low.next_multiple_of(groups.unwrap_or(1).clamp(1, 1 << 20));
        let (inputs, before) = (shapes[..count].to_vec(), shapes.get(count).cloned().unwrap_or_default());
        let [lows, highs] = [low, 2 * low].map(|len| self.attempt(&inputs, &|_| len));
        for (shape, (a, b)) in shapes.iter_mut().zip(lows.iter().zip(&highs)).filter(|(_, (a, b))| a.len() == b.len()) {
            let agreed = a.iter().zip(b.iter()).map(|(&a, &b)| (a == b && (a > 0 || places.is_empty())).then_some(a));
            shape.fill_from(&Partial(Some(agreed.collect())));
        }
        // A slice levels off, so that any two long axes give it the same length.
        if self.op.is::<op::Slice>() || self.op.is::<op::SliceAxis>() {
            let lengths =
                shapes[count].0.iter_mut().flatten().zip(before.lengths().iter().chain(std::iter::repeat(&None)));
            lengths
                .zip(inputs[0].lengths())
                .filter(|(_, own)| own.is_none())
                .for_each(|((len, given), _)| *len = *given);
        }
        let known = |index: usize| {
            (0..).zip(shapes[index].lengths()).filter_map(move |(axis, len)| Some(((index, axis), (*len)?)))
        };
        let length = |all: &[Shape], (index, axis): Place| all.get(index)?.get(axis).copied();
        let mut clues: Vec<(Place, usize)> = (0..shapes.len()).flat_map(known).collect();
        clues.retain(|&(place, _)| length(&lows, place) != length(&highs, place));
        for &place in places.iter().filter(|_| !clues.is_empty()) {
            let with = |len: usize| self.attempt(&inputs, &|other| if other == place { len } else { low });
            let raised = with(2 * low);
            let solve = |&(clue, wanted): &(Place, usize)| {
                let [from, to] =
                    [length(&lows, clue)?, length(&raised, clue).filter(|&to| Some(to) == length(&highs, clue))?];
                let change = ((wanted as i128 - from as i128) * low as i128).checked_div(to as i128 - from as i128)?;
                let len = usize::try_from(low as i128 + change).ok()?;
                let fits = |len: usize| length(&with(len), clue) == Some(wanted);
                (fits(len) && !fits(len + 1) && (len == 0 || !fits(len - 1))).then_some(len)
            };
            if let (Some(len), Some(lengths)) = (clues.iter().find_map(solve), &mut shapes[place.0].0) {
                lengths[place.1].get_or_insert(len);
            }
        }
    }
}
