//! The samples in batches, some of which are held out to compare two models on.

use std::collections::BTreeMap;

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Op, Result, op};
use mxrs_plan::{PlanInput, PlanOptions};
use mxrs_storage::{DType, Shape};

use crate::symbol::Symbol;

const LARGEST_BATCH: usize = 8;
/// Is told what is being done, how much of that has been, and how much there is.
pub(super) type Progress<'a> = &'a mut dyn FnMut(&str, usize, usize);

/// One batch in so many is held out.
const HELD_OUT_EVERY: usize = 5;

pub(super) type Batch = BTreeMap<String, Array>;
/// A graph with its arrays.
type Model<'a> = (&'a Symbol, &'a BTreeMap<String, Array>);
/// Each output, on the host.
type Results = Vec<(Shape, Vec<f64>)>;

/// How near a quantised model's outputs are to the original's.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Agreement {
    /// How many samples it was measured on.
    pub samples: usize,
    /// Whether calibration had not seen those. With only one batch, it has.
    pub is_held_out: bool,
    /// The norm of the difference over that of the original's output, for the output in which that is greatest.
    pub relative_error: f64,
    /// If the first output is a row of scores for each sample: the share of rows in which the same score is highest.
    pub same_best: Option<f64>,
}

pub(super) struct Samples {
    pub(super) calibration: Vec<Batch>,
    held_out: Vec<Batch>,
    /// The samples in a batch, at most.
    size: usize,
}

impl Samples {
    /// An input whose first axis is not as long as the longest goes whole into every batch.
    pub(super) fn new(symbol: &Symbol, arrays: &BTreeMap<String, Array>, inputs: Batch) -> Result<Self> {
        let variables = symbol.variable_names(|_| true);
        if let Some(name) = variables.iter().find(|name| !arrays.contains_key(*name) && !inputs.contains_key(*name)) {
            bail!("{name:?} is neither in the checkpoint nor among the inputs");
        }
        let rows = |array: &Array| array.shape().first().copied();
        let count = inputs.values().filter_map(rows).max().unwrap_or(0);
        ensure!(count > 0, "there are no samples to calibrate on");
        let batch = |start: usize, size: usize| -> Result<Batch> {
            let part = |array: &Array| {
                if rows(array) == Some(count) { array.slice(start..count.min(start + size)) } else { Ok(array.clone()) }
            };
            inputs.iter().map(|(name, array)| Ok((name.clone(), part(array)?))).collect()
        };
        let infer = |batch: &Batch| {
            let stored = variables.iter().filter_map(|name| arrays.get_key_value(name));
            symbol.infer(stored.chain(batch).map(|(name, array)| (name, array.spec().clone())))
        };
        // A graph may take only batches of one, or only that of the samples.
        let sizes = [(count / HELD_OUT_EVERY).clamp(1, LARGEST_BATCH), 1];
        let size = sizes.into_iter().find(|&size| batch(0, size).is_ok_and(|it| infer(&it).is_ok())).unwrap_or(count);
        let mut batches: Vec<_> = (0..count).step_by(size).map(|start| batch(start, size)).collect::<Result<_>>()?;
        infer(&batches[0])?;
        batches.pop_if(|last| infer(last).is_err());
        let every = batches.len().clamp(2, HELD_OUT_EVERY);
        let (mut calibration, mut held_out) = (Vec::new(), Vec::new());
        for (index, batch) in (1..).zip(batches) {
            if index % every == 0 { &mut held_out } else { &mut calibration }.push(batch);
        }
        Ok(Self { calibration, held_out, size })
    }

    pub(super) fn agreement(&self, models: [Model<'_>; 2], progress: Progress<'_>) -> Result<Agreement> {
        let is_held_out = !self.held_out.is_empty();
        let batches = if is_held_out { &self.held_out } else { &self.calibration };
        let (mut squares, mut best, mut samples) = (Vec::new(), [0; 2], 0);
        for (done, batch) in batches.iter().enumerate() {
            progress("comparing", done, batches.len());
            let [exact, rounded] =
                [forward(models[0].0, models[0].1, batch)?, forward(models[1].0, models[1].1, batch)?];
            squares.resize(exact.len(), [0.0; 2]);
            for (totals, (exact, rounded)) in squares.iter_mut().zip(exact.iter().zip(&rounded)) {
                let own = squares_of(&exact.1, &rounded.1);
                *totals = [totals[0] + own[0], totals[1] + own[1]];
            }
            if let [_, classes @ (2..)] = exact[0].0[..] {
                let highest = |row: &[f64]| (0..classes).max_by(|&a, &b| row[a].total_cmp(&row[b]));
                let rows = exact[0].1.chunks(classes).zip(rounded[0].1.chunks(classes));
                rows.for_each(|(a, b)| best[usize::from(highest(a) == highest(b))] += 1);
            }
            samples +=
                batch.values().filter_map(|array| array.shape().first()).max().map_or(0, |&rows| rows.min(self.size));
        }
        let same_best = (best != [0; 2]).then(|| f64::from(best[1]) / f64::from(best[0] + best[1]));
        Ok(Agreement { samples, is_held_out, relative_error: worst(squares), same_best })
    }
}

/// The outputs of a plan for one batch.
pub(super) fn forward(symbol: &Symbol, arrays: &BTreeMap<String, Array>, batch: &Batch) -> Result<Results> {
    let inputs: Vec<_> =
        symbol.variable_names(|_| true).iter().filter_map(|name| batch.get(name).or(arrays.get(name))).collect();
    let described: Vec<_> =
        inputs.iter().map(|it| PlanInput { spec: it.spec().clone(), wants_gradient: false }).collect();
    let options =
        PlanOptions { context: inputs.first().map(|it| it.context()).unwrap_or_default(), ..PlanOptions::default() };
    let on_host = |output: &Array| {
        Ok((output.shape().clone(), Op::from(op::Cast::new(DType::F64)).invoke(&[output])?[0].to_vec()?))
    };
    symbol.compile(0, &described, options)?.forward(&inputs)?.0.iter().map(on_host).collect()
}

/// The sums of the squares of the differences, and of the exact values. What is not finite in both counts for nothing.
fn squares_of(exact: &[f64], rounded: &[f64]) -> [f64; 2] {
    let pairs = exact.iter().zip(rounded).filter(|(a, b)| a.is_finite() || b.is_finite());
    pairs.fold([0.0; 2], |sums, (a, b)| [sums[0] + (a - b) * (a - b), sums[1] + a * a])
}

fn worst(squares: impl IntoIterator<Item = [f64; 2]>) -> f64 {
    let errors = squares.into_iter().map(|[error, size]| if error == 0.0 { 0.0 } else { (error / size).sqrt().abs() });
    errors.max_by(f64::total_cmp).unwrap_or(0.0)
}

/// As in an [`Agreement`].
pub(super) fn relative_error(exact: &Results, rounded: &Results) -> f64 {
    worst(exact.iter().zip(rounded).map(|(exact, rounded)| squares_of(&exact.1, &rounded.1)))
}
