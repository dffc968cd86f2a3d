//! Makes one step of two products and the softmax and masks between them, where nothing else reads the scores.

use mxrs_base::Precision;
use mxrs_base::epilogue::PostOp;
use mxrs_base::geometry::Selection;
use mxrs_cpu::attention::{Adjustment, Attention, Mask, Matrices};
use mxrs_cpu::machine::multiplies_bf16;
use mxrs_cpu::tensor::product::Products;
use mxrs_engine::Engine;
use mxrs_ops::kernel::{Attend, Select};
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Result, op};
use mxrs_storage::DType;

use super::gradient::Wanted;
use super::program::{Program, Step, Value};

/// On each side of the softmax.
const MOST_ADJUSTMENTS: usize = 4;
/// Fewer would not repay the packing of the keys and the values.
const FEWEST_QUERIES: usize = 12;
/// The most steps that are looked through for the array that holds the heads.
const MOST_REARRANGEMENTS: usize = 8;

/// In a plan that has a backward pass, `wanted` says whether each input's gradient is.
pub(super) fn fuse_attention(program: &mut Program, precision: Precision, wanted: Option<Wanted<'_>>) -> Result<()> {
    if !program.steps.iter().any(|step| matches!(program.kernel(step), Some(Kernel::Products(_)))) {
        return Ok(());
    }
    drop_reads_of_shapes(program);
    let (readers, producers) = (program.readers([]), program.producers());
    let (needed, threads) = (wanted.map(|wanted| wanted.values(program)), Engine::global()?.threads());
    let matcher =
        Matcher { program, readers: &readers, producers: &producers, precision, needed: needed.as_deref(), threads };
    let fused: Vec<_> = program.steps.iter().map(|step| matcher.fused(step)).collect();
    for (step, fused) in program.steps.iter_mut().zip(fused).filter_map(|(step, fused)| Some((step, fused?))) {
        *step = fused;
    }
    program.drop_unread_steps();
    Ok(())
}

/// Masks are made like the scores, which would have to be stored for that.
fn drop_reads_of_shapes(program: &mut Program) {
    for at in 0..program.steps.len() {
        let (step, specs) = (&program.steps[at], &program.specs);
        let (op, read) = match program.kernel(step) {
            Some(Kernel::Constant(value)) if step.inputs.iter().any(|&input| input >= program.input_count) => {
                let output = &specs[step.outputs[0]];
                (op::Full::new(output.shape().to_vec(), value).dtype(output.dtype()).into(), 0)
            }
            Some(Kernel::Select(select)) if step.inputs.len() > 1 => (select.into(), 1),
            _ => continue,
        };
        program.steps[at].op = op;
        program.steps[at].inputs.truncate(read);
    }
}

/// Whether each matrix of scores is the left factor of one of the other products, and is large enough to gain.
fn are_in_a_row(scores: Products, mixing: Products) -> bool {
    [scores, mixing].iter().all(|it| it.middle == 1 && !it.transposed[0] && it.outer * it.depth * it.columns > 0)
        && (scores.outer, scores.rows, scores.columns) == (mixing.outer, mixing.rows, mixing.depth)
        && scores.rows.min(scores.columns) >= FEWEST_QUERIES
}

/// Whether a factor can be applied earlier or later with no more harm than another rounding.
fn is_ordinary(factor: f64) -> bool {
    (1e-4..1e4).contains(&factor.abs())
}

/// The queries, the keys or the values.
struct Factor {
    array: Value,
    matrices: Matrices,
    scale: f64,
}

struct Matcher<'a> {
    program: &'a Program,
    readers: &'a [usize],
    producers: &'a [Option<usize>],
    precision: Precision,
    /// If there is a backward pass, whether each value gets a gradient.
    needed: Option<&'a [bool]>,
    threads: usize,
}

/// What has been found from the last product back.
#[derive(Clone)]
struct Found {
    keys: usize,
    masks: Vec<Value>,
    /// The last is first.
    adjustments: Vec<Adjustment>,
}

impl<'a> Matcher<'a> {
    /// `last` is the second product, or what joins its heads.
    fn fused(&self, last: &'a Step) -> Option<Step> {
        let (program, output) = (self.program, &self.program.specs[*last.outputs.first()?]);
        let (second, places) = match program.kernel(last).filter(|_| output.dtype() == DType::F32)? {
            Kernel::Select(Select(joining, _)) => {
                let (undoing, covered) = joining.sorted();
                covered.is_whole(program.specs[last.inputs[0]].size()).then_some(())?;
                (self.source(last.inputs[0], true)?, undoing)
            }
            _ => (last, Selection::whole(&[output.size()])),
        };
        let Kernel::Products(mixing) = program.kernel(second)? else { return None };
        let found = Found { keys: mixing.depth, masks: Vec::new(), adjustments: Vec::new() };
        let (softmax, Kernel::Softmax(temperature), mut found) = self.unadjusted(second.inputs[0], found)? else {
            return None;
        };
        let after = found.adjustments.drain(..).rev().collect();
        let (first, Kernel::Products(scores), found) = self.unadjusted(softmax.inputs[0], found)? else { return None };
        let fits = are_in_a_row(scores, mixing)
            && program.specs[softmax.inputs[0]].shape().last() == Some(&found.keys)
            && is_ordinary(temperature)
            // The backward pass has a task for each matrix, and gives the masks nothing.
            && self.needed.is_none_or(|needed| scores.outer >= self.threads && !found.masks.iter().any(|&mask| needed[mask]));
        fits.then_some(())?;

        let Products { outer, rows, depth, columns, .. } = scores;
        let results = places.then(&Selection::whole(&[outer, rows, mixing.columns]))?;
        let results = Matrices::new(results, (rows, mixing.columns)).filter(Matrices::has_dense_rows)?;
        let queries = self.factor(first.inputs[0], [outer, rows, depth], false, Matrices::has_dense_rows)?;
        let is_dense: [fn(&Matrices) -> bool; 2] = match self.needed {
            Some(_) => [Matrices::has_dense_columns, Matrices::has_dense_rows],
            None => [|_| true; 2],
        };
        let keys = self.factor(first.inputs[1], [outer, depth, columns], scores.transposed[1], is_dense[0])?;
        let values =
            self.factor(second.inputs[1], [outer, columns, mixing.columns], mixing.transposed[1], is_dense[1])?;
        let is_coarse = self.precision == Precision::BF16
            || [&queries, &keys, &values].iter().all(|it| self.is_from_int8(it.array));
        let precision =
            if is_coarse && self.needed.is_none() && multiplies_bf16() { Precision::BF16 } else { Precision::F32 };
        let mut scales = [scores.scale * queries.scale * keys.scale, mixing.scale * values.scale];
        let mut before = found.adjustments;
        if temperature < 0.0 {
            before.insert(0, Adjustment::Affine { scale: -1.0, shift: 0.0 });
        }
        while let Some(&Adjustment::Affine { scale, shift: 0.0 }) = before.last()
            && is_ordinary(scale.into())
        {
            scales[0] *= f64::from(scale);
            before.pop();
        }
        before.reverse();
        let (others, lengths) = (found.masks.iter().chain(&softmax.inputs[1..]).copied(), softmax.inputs.len() - 1);
        let inputs = [queries.array, keys.array, values.array].into_iter().chain(others).collect();
        let (queries, keys, values, temperature) =
            (queries.matrices, keys.matrices, values.matrices, temperature.abs());
        let attention = Attention { queries, keys, values, results, scales, before, temperature, after, precision };
        let op =
            Attend { attention, masks: found.masks.len(), has_lengths: lengths > 0, shape: output.shape().clone() }
                .into();
        Some(Step { op, inputs, outputs: last.outputs.clone(), origin: second.origin.clone() })
    }

    /// Goes back over the steps that only cut, rearrange and scale a product's factor, as far as it stays `usable`.
    fn factor(
        &self,
        mut array: Value,
        [count, rows, columns]: [usize; 3],
        is_transposed: bool,
        usable: fn(&Matrices) -> bool,
    ) -> Option<Factor> {
        let mut selection = match is_transposed {
            true => Selection::whole(&[count, columns, rows]).permuted(&[0, 2, 1]),
            false => Selection::whole(&[count, rows, columns]),
        };
        let (mut scale, mut best) = (1.0, None);
        for _ in 0..MOST_REARRANGEMENTS {
            let matrices = Matrices::new(selection.clone(), (rows, columns)).filter(usable);
            let matrices = matrices.filter(|it| self.needed.is_none() || it.make_up(self.program.specs[array].size()));
            best = matrices.map(|matrices| Factor { array, matrices, scale }).or(best);
            let Some(step) = self.source(array, false) else { break };
            match self.program.kernel(step) {
                Some(Kernel::Affine(factor, 0.0)) if is_ordinary(factor) => scale *= factor,
                _ => match self.selection(step).and_then(|before| before.then(&selection)) {
                    Some(composed) => selection = composed,
                    None => break,
                },
            }
            array = step.inputs[0];
            if self.program.specs[array].dtype() != DType::F32 {
                break;
            }
        }
        best
    }

    /// Whether a layer that mxrs has quantised gives it, so that it is far less exact than bfloat16 anyway.
    fn is_from_int8(&self, value: Value) -> bool {
        let layer = self.source(value, false).filter(|step| matches!(self.program.kernel(step), Some(Kernel::Conv(_))));
        let weights = layer.and_then(|layer| self.program.kernel(self.source(layer.inputs[1], false)?));
        matches!(weights, Some(Kernel::Int8Weights(weights)) if weights.paired)
    }

    /// The elements of its first input that a step copies, if that is all that it does.
    fn selection(&self, step: &Step) -> Option<Selection> {
        match (self.program.kernel(step), step.op.downcast::<op::SliceAxis>()) {
            (Some(Kernel::Select(Select(selection, _))), _) => Some(selection),
            (_, slice) => slice?.selection(self.program.specs[step.inputs[0]].shape()).ok(),
        }
    }

    /// The step that gives a value, through any views. It may be asked to have one reader only.
    fn source(&self, mut value: Value, is_sole: bool) -> Option<&'a Step> {
        loop {
            let step = &self.program.steps[self.producers[value].filter(|_| !is_sole || self.readers[value] == 1)?];
            if !step.op.is_view(&self.program.specs_of(&step.inputs)) {
                return Some(step);
            }
            value = step.inputs[0];
        }
    }

    /// Goes back over adjustments to a softmax or a product.
    fn unadjusted(&self, value: Value, found: Found) -> Option<(&'a Step, Kernel, Found)> {
        let step = self.source(value, true)?;
        let kernel = self.program.kernel(step)?;
        if matches!(kernel, Kernel::Softmax(_) | Kernel::Products(_)) {
            return Some((step, kernel, found));
        }
        (0..step.inputs.len()).filter(|_| found.adjustments.len() < MOST_ADJUSTMENTS).find_map(|scores| {
            let mut found = found.clone();
            let adjustment = self.adjustment(step, &kernel, scores, &mut found)?;
            found.adjustments.push(adjustment);
            self.unadjusted(step.inputs[scores], found)
        })
    }

    /// What a step does to the one of its inputs that is taken for the scores.
    fn adjustment(&self, step: &Step, kernel: &Kernel, scores: usize, found: &mut Found) -> Option<Adjustment> {
        let shape = self.program.specs[step.outputs[0]].shape();
        if self.program.specs[step.inputs[scores]].size() != shape.size() {
            return None;
        }
        let mut mask = |input: usize| self.mask(step.inputs[input], shape, found);
        match *kernel {
            Kernel::Affine(scale, shift) => Some(Adjustment::Affine { scale: scale as f32, shift: shift as f32 }),
            Kernel::Add | Kernel::Pointwise(PostOp::Add) => mask(1 - scores).map(Adjustment::Add),
            Kernel::Multiply => mask(1 - scores).map(Adjustment::Multiply),
            Kernel::Where if scores > 0 => {
                let value = self.constant(step.inputs[3 - scores])?;
                Some(Adjustment::Replace { mask: mask(0)?, at_zeros: scores == 1, value })
            }
            _ => None,
        }
    }

    fn constant(&self, value: Value) -> Option<f32> {
        let plain = |step: &Step| match self.program.kernel(step)? {
            Kernel::Constant(value) => Some(value as f32),
            _ => None,
        };
        let step = self.source(value, false)?;
        match self.program.kernel(step)? {
            Kernel::Affine(scale, shift) => {
                Some(plain(self.source(step.inputs[0], false)?)? * scale as f32 + shift as f32)
            }
            _ => plain(step),
        }
    }

    /// A value as it is broadcast to a shape. If a step has already done that, it is read from before the step.
    fn mask(&self, value: Value, shape: &[usize], found: &mut Found) -> Option<Mask> {
        let own = Some(&self.program.specs[value]).filter(|own| own.dtype() == DType::F32)?;
        let rows = |selection: &Selection| {
            let (&last, others) = selection.axes.split_last()?;
            let rows = others.iter().map(|&(len, stride)| Some((len, usize::try_from(stride).ok()?)));
            (selection.first == 0 && last == (found.keys, 1)).then(|| rows.collect::<Option<Vec<_>>>())?
        };
        let selected = self.source(value, false).and_then(|step| match self.program.kernel(step)? {
            Kernel::Select(Select(selection, _)) if own.size() == shape.iter().product::<usize>() => {
                Some((step.inputs[0], rows(&selection)?))
            }
            _ => None,
        });
        let (value, rows) = selected.or_else(|| {
            let strides = mxrs_cpu::strided::broadcast(own.shape(), shape.len());
            let axes = shape.iter().zip(strides).map(|(&len, stride)| (len, stride as isize)).collect();
            Some((value, rows(&Selection { first: 0, axes })?))
        })?;
        found.masks.push(value);
        Some(Mask { input: found.masks.len() - 1, rows })
    }
}
