//! Takes the packing of weights, and the folding of BatchNorm into them, out of a plan that needs no gradient.

use std::collections::HashMap;
use std::sync::Arc;

use mxrs_base::geometry::Layout;
use mxrs_cpu::conv::{Filter, Method, TapOrder, takes_slabs};
use mxrs_ops::kernel::{self, Conv, Folding, Int8, Int8Filter, Norm, PackInt8, Scale, ScaleConstants};
use mxrs_ops::operator::{Call, Kernel};
use mxrs_ops::{Array, Op, Result};
use mxrs_storage::{Buffer, Context, DType, HostArray, View, ViewMut};

use super::levels::source_of;
use super::program::{Producer, Program, Step, Value, Values};

/// The most steps that may lie between the variables and a weight, such as the three that attention joins into one.
const MOST_PREPARING_STEPS: usize = 16;
/// So many views count as one step. Recurrent layers join a flat view of each of their parameters.
const VIEWS_PER_STEP: usize = 16;

/// The steps that prepare one layer's weights from the program's inputs. The last one packs them.
pub(super) struct Packing {
    steps: Vec<Step>,
    pub(super) pack: Pack,
}

/// A [`Packing`] that runs by itself. Its result is kept with the weights for as long as they do not change.
pub(super) struct Pack {
    pub(super) recipe: Arc<Recipe>,
    /// The variables that are its sources.
    pub(super) inputs: Vec<usize>,
}

/// Its values are the sources and then the steps' results, in that order.
#[derive(Clone)]
pub(super) struct Recipe(Vec<mxrs_ops::operator::Step<Value>>);

impl PartialEq for Recipe {
    fn eq(&self, other: &Self) -> bool {
        let mut pairs = self.0.iter().zip(&other.0);
        self.0.len() == other.0.len() && pairs.all(|(a, b)| a.inputs == b.inputs && a.op.is_same_as(&b.op))
    }
}

/// A kernel in two halves.
struct Halves {
    /// Reads the `weights`, and then those of the folded normalisation.
    pack: Op,
    weights: Values,
    /// Reads the first input, the outputs of `pack`, and then the `others`.
    run: Op,
    others: Values,
    /// Whether the kernel as it is packs a part of its weights at a time, and so needs less memory for one pass.
    is_leaner_whole: bool,
}

/// What is left of a normalisation, if it works by moving statistics on the last of so many axes.
fn folding(norm: &Norm, rank: usize) -> Option<Folding> {
    let is_plain = norm.momentum.is_none() && !norm.shows_statistics && norm.epilogue.is_empty();
    (is_plain && norm.is_along_last_of(rank)).then_some(Folding { eps: norm.eps, fix_gamma: norm.fix_gamma })
}

/// With `next`, the step that reads its output, the halves stand for both.
fn halves(program: &Program, producer: Producer<'_, '_>, step: &Step, next: Option<&Step>) -> Option<Halves> {
    let data = Some(&program.specs[step.inputs[0]]).filter(|data| data.dtype() == DType::F32)?;
    let (conv, folding) = match (program.kernel(step)?, next.map(|next| program.kernel(next))) {
        (Kernel::Conv(conv), None) => (conv, None),
        (Kernel::Conv(conv), Some(Some(Kernel::Norm(norm)))) if conv.target_layout() == Layout::ChannelsLast => {
            let folding = folding(&norm, conv.shape.len())?;
            (conv, Some(folding))
        }
        (Kernel::Norm(norm), None) => {
            let (pack, run) = (ScaleConstants(folding(&norm, data.shape().len())?).into(), Scale::default().into());
            return Some(Halves {
                pack,
                weights: step.inputs[1..].into(),
                run,
                others: Values::new(),
                is_leaner_whole: false,
            });
        }
        (Kernel::Rnn(run), None) => {
            let pack = run.packing().into();
            let (weights, others) = (step.inputs[1..2].into(), step.inputs[2..].into());
            return Some(Halves { pack, weights, run: run.into(), others, is_leaner_whole: true });
        }
        _ => return None,
    };
    if conv.packed.is_some() || !conv.epilogue.is_empty() {
        return None;
    }
    halves_in_int8(program, producer, step, &conv, folding).or_else(|| halves_in_f32(step, conv, folding))
}

fn halves_in_f32(step: &Step, conv: Conv, folding: Option<Folding>) -> Option<Halves> {
    let (geometry, has_bias) = (conv.geometry, conv.has_bias);
    let method = mxrs_cpu::for_f32().ok()?.convolution_method(&geometry, conv.precision, true);
    let backward = (!conv.is_forward()).then(|| TapOrder::of(&geometry, method));
    (conv.is_forward() || geometry.depth.is_none()).then(|| Halves {
        pack: kernel::Pack { filter: Filter::of(&geometry), method: method.packing(), has_bias, folding, backward }
            .into(),
        weights: step.inputs[1..].into(),
        others: Values::new(),
        is_leaner_whole: conv.is_forward() && takes_slabs(&geometry),
        run: Conv { packed: Some(method), has_bias: true, ..conv }.into(),
    })
}

/// For a layer whose data and weights have both been rounded. [`store_levels`](super::levels) then gives it bytes.
fn halves_in_int8(
    program: &Program,
    producer: Producer<'_, '_>,
    step: &Step,
    conv: &Conv,
    folding: Option<Folding>,
) -> Option<Halves> {
    let rounded = producer(step.inputs[1])?;
    let Kernel::Int8Weights(weights) = program.kernel(rounded)? else { return None };
    let (filter, source) = (Int8Filter::of(&conv.geometry, weights.paired), source_of(program, producer, step, conv)?);
    let fits = conv.is_forward() && conv.target_layout() == Layout::ChannelsLast && conv.geometry.depth.is_none();
    let int8 = Some(Int8 { filter, source, residual: None, target: None });
    (fits && filter.sums_fit()).then(|| Halves {
        pack: PackInt8 { weights, filter, has_bias: conv.has_bias, folding }.into(),
        weights: rounded.inputs.iter().chain(&step.inputs[2..]).copied().collect(),
        others: Values::new(),
        is_leaner_whole: false,
        run: Conv { packed: Some(Method::Direct), has_bias: true, int8, ..conv.clone() }.into(),
    })
}

impl Packing {
    fn new(steps: Vec<Step>, input_count: usize) -> Self {
        let read = steps.iter().flat_map(|step| &step.inputs).copied();
        let inputs: Vec<_> = read.filter(|&value| value < input_count).collect();
        let made = steps.iter().flat_map(|step| &step.outputs);
        let numbers: HashMap<_, _> = inputs.iter().chain(made).copied().zip(0..).collect();
        let numbered = |Step { op, inputs, outputs, .. }: &Step| {
            let [inputs, outputs] = [inputs, outputs].map(|values| values.iter().map(|value| numbers[value]).collect());
            mxrs_ops::operator::Step { op: op.clone(), inputs, outputs, origin: () }
        };
        let recipe = Arc::new(Recipe(steps.iter().map(numbered).collect()));
        Self { steps, pack: Pack { recipe, inputs } }
    }

    pub(super) fn outputs(&self) -> &[Value] {
        self.steps.last().map_or(&[], |pack| &pack.outputs)
    }
}

/// A program's packings, each once however many layers read it.
#[derive(Default)]
struct Packings {
    all: Vec<Packing>,
    by_sources: HashMap<Vec<usize>, Vec<usize>>,
}

impl Packings {
    /// Returns the packed weights.
    fn add(&mut self, packing: Packing) -> &[Value] {
        let alike = self.by_sources.entry(packing.pack.inputs.clone()).or_default();
        let known = alike.iter().copied().find(|&at| self.all[at].pack.recipe == packing.pack.recipe);
        let at = known.unwrap_or_else(|| {
            alike.push(self.all.len());
            self.all.push(packing);
            self.all.len() - 1
        });
        self.all[at].outputs()
    }
}

impl Pack {
    pub(super) fn invoke(&self, sources: &[&Array]) -> Result<Vec<Array>> {
        let (mut values, mut last): (Vec<_>, _) = (sources.iter().copied().cloned().collect(), 0);
        for step in &self.recipe.0 {
            let inputs: Vec<_> = step.inputs.iter().map(|&input| &values[input]).collect();
            let outputs = step.op.invoke_all(inputs[0].context(), &inputs)?;
            last = values.len();
            values.extend(outputs);
        }
        Ok(values.split_off(last))
    }

    /// The same inside a job.
    pub(super) fn run(&self, context: Context, sources: &[View<'_>]) -> Result<Vec<HostArray>> {
        let (mut results, mut last) = (Vec::<HostArray>::new(), 0);
        for step in &self.recipe.0 {
            let view = |&value: &Value| {
                value.checked_sub(sources.len()).map_or_else(|| sources[value], |at| results[at].view())
            };
            let inputs: Vec<_> = step.inputs.iter().map(view).collect();
            let specs = step.op.outputs(&inputs.iter().map(View::spec).collect::<Vec<_>>())?;
            let mut buffers =
                specs.iter().map(|spec| Buffer::new(context, spec.bytes())).collect::<Result<Vec<_>, _>>()?;
            let outputs = specs.iter().zip(&mut buffers).map(|(spec, buffer)| ViewMut::new(spec, buffer));
            let outputs = &mut outputs.collect::<Result<Vec<_>, _>>()?;
            step.op.run_any_dtype(Call { context, inputs: &inputs, outputs, random: Default::default() })?;
            last = results.len();
            for (spec, buffer) in specs.into_iter().zip(buffers) {
                results.push(HostArray::new(spec, buffer)?);
            }
        }
        Ok(results.split_off(last))
    }
}

/// Whether each value is a variable that no step changes, or follows from such variables by a few light steps.
pub(super) fn constants(program: &Program) -> Vec<bool> {
    let mut distances: Vec<_> =
        (0..program.specs.len()).map(|value| (value < program.input_count).then_some(0)).collect();
    program.steps.iter().flat_map(|step| step.split_inputs().1).for_each(|&state| distances[state] = None);
    for Step { op, inputs, outputs, .. } in &program.steps {
        let own = || if op.properties().is_reshape { 1 } else { VIEWS_PER_STEP };
        let distance = inputs.iter().map(|&input| distances[input]).sum::<Option<usize>>().map(|before| before + own());
        let is_light = || !inputs.is_empty() && !op.has_effects() && op.flops(&program.specs_of(inputs)) == 0.0;
        let distance = distance.filter(|&distance| distance <= MOST_PREPARING_STEPS * VIEWS_PER_STEP && is_light());
        outputs.iter().for_each(|&output| distances[output] = distance);
    }
    distances.iter().map(Option::is_some).collect()
}

/// Appends copies of the steps that give a constant, and returns its copy. The originals go if nothing else reads them.
fn recompute(program: &mut Program, producer: Producer<'_, '_>, value: Value, copies: &mut Vec<Step>) -> Result<Value> {
    let Some(step) = producer(value) else { return Ok(value) };
    let inputs = step.inputs.iter().map(|&input| recompute(program, producer, input, copies));
    let inputs = inputs.collect::<Result<Values>>()?;
    let copy = program.new_step(&step.origin, step.op.clone(), &inputs)?;
    let output = copy.outputs[step.outputs.iter().take_while(|&&output| output != value).count()];
    copies.push(copy);
    Ok(output)
}

/// Rewrites the program, and returns what prepares its weights.
pub(super) fn prepack(program: &mut Program, in_passing: bool) -> Result<Vec<Packing>> {
    let (readers, producers, is_constant) = (program.readers([]), program.producers(), constants(program));
    let mut first_reader = vec![None; program.specs.len()];
    for (at, step) in program.steps.iter().enumerate() {
        step.inputs.first().into_iter().for_each(|&data| first_reader[data] = Some(at));
    }
    let has_constant_weights =
        |step: &Step| step.inputs.len() > 1 && step.inputs[1..].iter().all(|&weight| is_constant[weight]);

    let (steps, mut packs) = (std::mem::take(&mut program.steps), Packings::default());
    let (mut folded, producer) = (vec![false; steps.len()], |value: Value| producers[value].map(|at| &steps[at]));
    for (at, step) in steps.iter().enumerate() {
        if folded[at] {
            continue;
        }
        let prepacked =
            |norm: Option<usize>| Some((halves(program, &producer, step, norm.map(|norm| &steps[norm]))?, norm));
        let only_reader = |output: Value| first_reader[output].filter(|_| readers[output] == 1);
        let choice = step.inputs.get(1).is_some_and(|&weight| is_constant[weight]).then(|| {
            let norm = step
                .outputs
                .first()
                .and_then(|&output| only_reader(output))
                .filter(|&norm| has_constant_weights(&steps[norm]));
            norm.and_then(|norm| prepacked(Some(norm))).or_else(|| prepacked(None))
        });
        let choice = choice.flatten().filter(|(halves, _)| {
            halves.weights.iter().all(|&weight| is_constant[weight]) && !(in_passing && halves.is_leaner_whole)
        });
        let Some((Halves { pack, weights, run, others, .. }, norm)) = choice else {
            program.steps.push(step.clone());
            continue;
        };
        let norm = norm.inspect(|&norm| folded[norm] = true).map(|norm| &steps[norm]);
        let (weights, mut packing) = (weights.iter().chain(norm.iter().flat_map(|norm| &norm.inputs[1..])), Vec::new());
        let weights = weights.map(|&weight| recompute(program, &producer, weight, &mut packing));
        let weights = weights.collect::<Result<Values>>()?;
        packing.push(program.new_step(&step.origin, pack, &weights)?);
        let packed = packs.add(Packing::new(packing, program.input_count));
        let inputs: Values = step.inputs[..1].iter().chain(packed).chain(&others).copied().collect();
        let outputs = if others.is_empty() { &norm.unwrap_or(step).outputs[..1] } else { &step.outputs };
        program.steps.push(Step { origin: step.origin.clone(), op: run, inputs, outputs: outputs.into() });
    }
    Ok(packs.all)
}

/// Puts each packing just before the step that needs it, so that all packed weights take turns in the arena.
pub(super) fn pack_in_passing(program: &mut Program, packs: Vec<Packing>) {
    let mut packs: HashMap<_, _> = packs.into_iter().map(|pack| (pack.outputs()[0], pack.steps)).collect();
    for step in std::mem::take(&mut program.steps) {
        program.steps.extend(step.inputs.iter().filter_map(|input| packs.remove(input)).flatten());
        program.steps.push(step);
    }
}
