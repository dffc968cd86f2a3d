//! Makes a checkpoint whose layers multiply 8-bit integers, from a float32 one and samples of its inputs.

pub(crate) mod entropy;
mod marking;
mod ranges;
mod samples;

use std::collections::{BTreeMap, BTreeSet};

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Op, Result, op};
use mxrs_storage::DType;

use self::marking::{Marks, Place};
use self::ranges::Histogram;
pub use self::samples::Agreement;
use self::samples::{Batch, Progress, Samples};
use crate::checkpoint::Checkpoint;
use crate::flat::Flat;
use crate::symbol::{Entry, Symbol};

/// How [`Checkpoint::quantize_with`] works.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuantizeOptions {
    /// The names of layers that stay in float32.
    pub exclude: Vec<String>,
    /// The relative error that the last layers' results may have, by default 0.1. To get there, the layers that cause
    /// the most stay in float32.
    pub tolerance: f64,
}

impl Default for QuantizeOptions {
    fn default() -> Self {
        Self { exclude: Vec::new(), tolerance: 0.1 }
    }
}

/// What [`Checkpoint::quantize`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Quantized {
    /// It takes and gives float32, as the original does.
    pub checkpoint: Checkpoint,
    /// How many layers multiply integers.
    pub int8_layers: usize,
    /// The layers that were too sensitive for that.
    pub sensitive_layers: Vec<String>,
    /// How near its outputs are to the original's.
    pub agreement: Agreement,
}

impl Checkpoint {
    /// Quantises the model to int8 for inference. `inputs` have a few hundred typical samples along their first axes.
    ///
    /// ```
    /// use mxrs_graph::{Array, Checkpoint, Context, DType, Symbol, op};
    ///
    /// let (cpu, layer) = (Context::cpu(0), op::FullyConnected::new(1).no_bias(true));
    /// let symbol = Symbol::apply("fc", layer, &[&Symbol::variable("data")])?;
    /// let model = Checkpoint::new(symbol, [("fc_weight".into(), Array::from_slice(&[2.0f32, 3.0], [1, 2], cpu)?)]);
    ///
    /// let quantized = model.quantize([("data", Array::full([10, 2], 0.5, DType::F32, cpu)?)])?;
    /// assert_eq!(quantized.checkpoint.arrays["fc_weight"].dtype(), DType::I8);
    /// assert!(quantized.agreement.relative_error < 0.01);
    /// # Ok::<(), mxrs_graph::Error>(())
    /// ```
    pub fn quantize(&self, inputs: impl IntoIterator<Item = (impl Into<String>, Array)>) -> Result<Quantized> {
        self.quantize_with(inputs, &QuantizeOptions::default(), |_, _, _| {})
    }

    /// The same with options. `progress` is told what is being done, how much of that has been, and how much there is.
    pub fn quantize_with(
        &self,
        inputs: impl IntoIterator<Item = (impl Into<String>, Array)>,
        options: &QuantizeOptions,
        mut progress: impl FnMut(&str, usize, usize),
    ) -> Result<Quantized> {
        quantize(self, inputs.into_iter().map(|(name, array)| (name.into(), array)).collect(), options, &mut progress)
    }
}

fn quantize(model: &Checkpoint, inputs: Batch, options: &QuantizeOptions, progress: Progress<'_>) -> Result<Quantized> {
    ensure!(options.tolerance >= 0.0, "the tolerance must not be negative, but is {}", options.tolerance);
    let mut arrays = model.arrays.clone();
    arrays.retain(|name, _| !inputs.contains_key(name));
    let symbol = model.symbol.without_labels(|label| !arrays.contains_key(label) && !inputs.contains_key(label))?;
    let flat = Flat::new(&symbol);
    let operators =
        || flat.nodes.iter().enumerate().filter_map(|(at, it)| Some((at, &it.node.name, it.node.op.as_ref()?)));
    ensure!(!operators().any(|(.., op)| op.is::<op::Int8Weights>()), "the model has already been quantised");
    if let Some(name) = options.exclude.iter().find(|name| !operators().any(|(_, own, _)| own == *name)) {
        bail!("the model has no layer named {name:?} to leave in float32");
    }
    let samples = Samples::new(&symbol, &arrays, inputs)?;

    let is_stored = |name: &str| arrays.get(name).is_some_and(|array| array.dtype() == DType::F32);
    let excludes = |name: &str, _: &Op| options.exclude.iter().any(|excluded| excluded == name);
    let mut marks = Marks::all(&flat, &is_stored, &excludes);
    let has_table = |at: usize| is_stored(&flat.nodes[flat.nodes[at].inputs[1].node].node.name);
    let embeddings =
        operators().filter(|&(at, name, op)| op.is::<op::Embedding>() && has_table(at) && !excludes(name, op));
    let embeddings: BTreeSet<_> = embeddings.map(|(at, ..)| at).collect();
    ensure!(
        !marks.layers.is_empty() || !embeddings.is_empty(),
        "the model has no convolution, dense layer or embedding with float32 weights to quantise"
    );

    let ranges = calibrate(&marks, &arrays, &samples.calibration, progress)?;
    let range = |place: Place| ranges[&place].clone();
    let sensitive = sensitive_layers(&marks, &range, (&arrays, &samples.calibration[0]), options.tolerance, progress)?;
    marks.layers.retain(|layer| !sensitive.contains(layer));

    let mut quantized = arrays.clone();
    let scales = marks.store_weights(&mut quantized, &embeddings)?;
    let built = marks.rebuild(&range, (&scales, &quantized))?;
    let entries = flat.heads.iter().map(|port| built[port.node][port.output].clone()).collect();
    let checkpoint = Checkpoint::new(Symbol { entries }, quantized);
    let agreement = samples.agreement([(&symbol, &arrays), (&checkpoint.symbol, &checkpoint.arrays)], progress)?;
    Ok(Quantized {
        checkpoint: checkpoint.copy()?,
        int8_layers: marks.layers.len(),
        sensitive_layers: sensitive.iter().map(|&at| flat.nodes[at].node.name.clone()).collect(),
        agreement,
    })
}

/// Runs the float32 model node by node, so that it holds only the arrays that are still needed.
fn calibrate(
    marks: &Marks<'_>,
    arrays: &BTreeMap<String, Array>,
    batches: &[Batch],
    progress: Progress<'_>,
) -> Result<BTreeMap<Place, Vec<f64>>> {
    let mut histograms: BTreeMap<_, _> =
        marks.calibrated().into_iter().map(|place| (place, Histogram::default())).collect();
    for (done, batch) in batches.iter().enumerate().take(if histograms.is_empty() { 0 } else { usize::MAX }) {
        progress("calibrating", done, batches.len());
        let (mut places, context) = (0.., batch.values().next().map(Array::context).unwrap_or_default());
        marks.flat.evaluate(|node, inputs: &[Array]| {
            let outputs = match &node.op {
                Some(op) => op.in_mode(false).invoke_on(context, &Vec::from_iter(inputs))?,
                None => Vec::from_iter(batch.get(&node.name).or(arrays.get(&node.name)).cloned()),
            };
            let at = places.next().unwrap_or_default();
            for (&(_, output), histogram) in histograms.range_mut((at, 0)..(at + 1, 0)) {
                histogram.add(&outputs[output])?;
                let name = &node.name;
                ensure!(
                    histogram.is_finite(),
                    "{name:?} has an infinity or a NaN for these samples, which int8 cannot hold"
                );
            }
            Ok(outputs)
        })?;
    }
    // Five digits are more than enough, and read well in the file.
    let shortened = |end: f64| format!("{end:.4e}").parse().unwrap_or(end);
    Ok(histograms.into_iter().map(|(place, seen)| (place, seen.best_range().map(shortened).into())).collect())
}

/// The layers that cause the most error by themselves, until that of the others is within the tolerance.
///
/// It is measured at the last layers, since what follows those, such as picking boxes, may leap for any change.
fn sensitive_layers(
    marks: &Marks<'_>,
    range: &dyn Fn(Place) -> Vec<f64>,
    (arrays, batch): (&BTreeMap<String, Array>, &Batch),
    tolerance: f64,
    progress: Progress<'_>,
) -> Result<BTreeSet<usize>> {
    let last = marks.last_layers();
    let results_with = |layers: BTreeSet<usize>| {
        let built = Marks { flat: marks.flat, layers }.rebuild(range, (&BTreeMap::new(), arrays))?;
        let entries: Vec<Entry> = last.iter().map(|&at| built[at][0].clone()).collect();
        samples::forward(&Symbol { entries }, arrays, batch)
    };
    let exact = results_with(BTreeSet::new())?;
    let squared_error = |layers: BTreeSet<usize>| {
        let error = samples::relative_error(&exact, &results_with(layers)?);
        Ok::<_, mxrs_ops::Error>(if error.is_nan() { f64::MAX } else { error * error })
    };
    let (mut sensitive, most) = (BTreeSet::new(), tolerance * tolerance);
    if squared_error(marks.layers.clone())? <= most {
        return Ok(sensitive);
    }
    let mut errors = Vec::new();
    for (done, &layer) in marks.layers.iter().enumerate() {
        progress("finding sensitive layers", done, marks.layers.len());
        errors.push((squared_error([layer].into())?, layer));
    }
    errors.sort_by(|a, b| a.0.total_cmp(&b.0));
    while let Some((_, worst)) = errors.pop() {
        sensitive.insert(worst);
        let is_likely = errors.iter().map(|(error, _)| error).sum::<f64>() <= 2.0 * most;
        if is_likely && squared_error(&marks.layers - &sensitive)? <= most {
            break;
        }
    }
    Ok(sensitive)
}
