//! Stores what has been rounded to 256 levels as bytes, for as long as the steps can take that.
//!
//! A rounding moves up into the step that computes its input, if nothing reads that unrounded.

use mxrs_base::epilogue::Epilogue;
use mxrs_base::geometry::{Axis, Divisor, Layout};
use mxrs_ops::kernel::{Conv, Convert, Grid, Int8, Pool, PoolLevels, QuantizeParts, Statistic};
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Op, Result, op};
use mxrs_storage::DType;

use super::program::{Origin, Producer, Program, Step, Value, Values};

/// What a step does to values that lie on a grid.
enum Passage {
    /// It only moves or picks them, so it can do that to their levels. This is the operator for those.
    Keeps(Op),
    Max(Pool),
    Sums(Pool),
    Joins,
}

fn passage(program: &Program, step: &Step) -> Option<Passage> {
    let specs = program.specs_of(&step.inputs);
    specs.first().filter(|data| data.dtype() == DType::F32 && step.outputs.len() == 1)?;
    let reads_inside = |it: &Axis| it.pad < it.kernel && (it.output.max(1) - 1) * it.stride < it.pad + it.input;
    match program.kernel(step) {
        Some(Kernel::Concat(_)) => Some(Passage::Joins),
        Some(Kernel::Pool(pool)) if pool.layout == Layout::ChannelsLast && pool.shape.len() == 4 => {
            let taps = pool.axes.iter().fold(1usize, |taps, axis| taps.saturating_mul(axis.kernel));
            match pool.statistic {
                // Beyond that, a float cannot hold the sum of the levels.
                _ if !pool.axes.iter().all(reads_inside) || taps > 1 << 16 => None,
                Statistic::Max => Some(Passage::Max(pool)),
                Statistic::Sum(Divisor::One) if taps == 1 => {
                    Some(Passage::Max(Pool { statistic: Statistic::Max, ..pool }))
                }
                Statistic::Sum(_) => Some(Passage::Sums(pool)),
                Statistic::Norm { .. } => None,
            }
        }
        _ if step.op.is::<op::Transpose>() => Some(Passage::Keeps(step.op.clone())),
        _ if step.inputs.len() == 1 && step.op.is_view(&specs) => {
            let shape = &program.specs[step.outputs[0]];
            let lengths = Vec::from_iter(shape.shape().iter().map(|&len| len as isize));
            (shape.size() > 0 && !lengths.is_empty()).then(|| Passage::Keeps(op::Reshape::new().shape(lengths).into()))
        }
        _ => None,
    }
}

/// If a layer's data has been rounded: its one grid, or `None` if each of the layer's rows or images has its own.
pub(super) fn source_of(
    program: &Program,
    producer: Producer<'_, '_>,
    layer: &Step,
    conv: &Conv,
) -> Option<Option<Grid>> {
    let mut step = producer(layer.inputs[0])?;
    if let Some(Kernel::Round(rounding)) = program.kernel(step).filter(|_| !step.op.properties().is_elementwise) {
        let items = if conv.on_images { conv.geometry.batch } else { conv.geometry.height.output };
        return (rounding.parts > 0 && items % rounding.parts == 0).then_some(None);
    }
    loop {
        match (program.kernel(step), passage(program, step)) {
            (Some(Kernel::Round(rounding)), _) => return rounding.grid.map(Some),
            (_, Some(Passage::Keeps(_) | Passage::Max(_))) => step = producer(step.inputs[0])?,
            _ => return None,
        }
    }
}

/// For each value, the grid that all its readers round it to, at once or after steps that commute with that.
fn wanted_grids(program: &Program) -> Vec<Option<Grid>> {
    let mut wishes = vec![None::<Option<Grid>>; program.specs.len()];
    program.outputs.iter().for_each(|&output| wishes[output] = Some(None));
    for step in program.steps.iter().rev() {
        let wish = match (program.kernel(step), passage(program, step)) {
            (Some(Kernel::Round(rounding)), _) => rounding.grid,
            (_, Some(Passage::Keeps(_) | Passage::Max(_) | Passage::Joins)) => wishes[step.outputs[0]].flatten(),
            _ => None,
        };
        for &input in &step.inputs {
            wishes[input] = Some(wish.filter(|_| wishes[input].is_none_or(|earlier| earlier == wish)));
        }
    }
    wishes.into_iter().map(Option::flatten).collect()
}

/// Which values hold one of the original program's.
#[derive(Clone, Default)]
struct Forms {
    floats: Option<Value>,
    /// On their own grid, which loses nothing that any reader sees.
    levels: Option<(Value, Grid)>,
    /// On the grids that readers have rounded them to.
    rounded: Vec<(Value, Grid)>,
    /// The levels and the grids of its parts.
    parts: Option<[Value; 2]>,
}

struct Rewriter<'a> {
    program: &'a mut Program,
    forms: Vec<Forms>,
    origin: Origin,
}

pub(super) fn store_levels(program: &mut Program) -> Result<()> {
    if !program.steps.iter().any(|step| step.op.is::<op::RoundToInt8>()) {
        return Ok(());
    }
    let (wanted, producers) = (wanted_grids(program), program.producers());
    let given =
        |(value, producer): (_, &Option<_>)| Forms { floats: producer.is_none().then_some(value), ..Forms::default() };
    let (forms, steps) = (producers.iter().enumerate().map(given).collect(), std::mem::take(&mut program.steps));
    let mut rewriter = Rewriter { program, forms, origin: Origin::new("output", "_mxrs_round_to_int8") };
    for step in steps {
        rewriter.origin = step.origin.clone();
        rewriter.rewrite(&step, step.outputs.first().and_then(|&output| wanted[output]))?;
    }
    for at in 0..rewriter.program.outputs.len() {
        rewriter.program.outputs[at] = rewriter.floats(rewriter.program.outputs[at])?;
    }
    program.drop_unread_steps();
    Ok(())
}

impl Rewriter<'_> {
    fn push(&mut self, op: impl Into<Op>, inputs: &[Value]) -> Result<Value> {
        Ok(self.program.push(&self.origin, op, inputs)?[0])
    }

    /// The value as it was computed, with its grid if that was as levels.
    fn best(&self, value: Value) -> (Value, Option<Grid>) {
        let Forms { floats, levels, .. } = &self.forms[value];
        levels.map_or_else(|| (floats.unwrap_or(value), None), |(levels, grid)| (levels, Some(grid)))
    }

    fn floats(&mut self, value: Value) -> Result<Value> {
        let (best, source) = self.best(value);
        let floats = self.forms[value]
            .floats
            .map_or_else(|| self.push(Convert { source, ..Convert::default() }, &[best]), Ok)?;
        Ok(*self.forms[value].floats.insert(floats))
    }

    fn levels(&mut self, value: Value, grid: Grid) -> Result<Value> {
        let ((best, source), forms) = (self.best(value), &self.forms[value]);
        if let Some(&(levels, _)) = forms.levels.iter().chain(&forms.rounded).find(|known| known.1 == grid) {
            return Ok(levels);
        }
        let levels = self.push(Convert { source, target: Some(grid), ..Convert::default() }, &[best])?;
        self.forms[value].rounded.push((levels, grid));
        Ok(levels)
    }

    /// `wanted` is the grid that all readers round the first output to.
    fn rewrite(&mut self, step: &Step, wanted: Option<Grid>) -> Result<()> {
        match self.on_levels(step, wanted)? {
            Some((levels, Some(grid))) => self.forms[step.outputs[0]].levels = Some((levels, grid)),
            Some((floats, None)) => self.forms[step.outputs[0]].floats = Some(floats),
            None => {
                let inputs = step.inputs.iter().map(|&input| self.floats(input)).collect::<Result<_>>()?;
                step.outputs.iter().for_each(|&output| self.forms[output].floats = Some(output));
                self.program.steps.push(Step { inputs, ..step.clone() });
            }
        }
        Ok(())
    }

    fn converting(
        &self,
        step: &Step,
        normalises: bool,
        epilogue: Epilogue,
        target: Option<Grid>,
    ) -> (Op, Values, Option<Grid>) {
        let (inputs, grids): (Values, Vec<_>) = step.inputs.iter().map(|&input| self.best(input)).unzip();
        let residual = grids.last().copied().flatten().filter(|_| epilogue.has_residual());
        (Convert { source: grids[0], normalises, epilogue, residual, target }.into(), inputs, target)
    }

    /// The step's output and its grid, unless the step is to stay as it is.
    fn on_levels(&mut self, step: &Step, wanted: Option<Grid>) -> Result<Option<(Value, Option<Grid>)>> {
        let Some(&first) = step.inputs.first() else { return Ok(None) };
        let (data, source) = self.best(first);
        let meets_levels = wanted.is_some() || step.inputs.iter().any(|&input| self.forms[input].levels.is_some());
        let converts = meets_levels && self.program.specs[first].dtype() == DType::F32;
        let (op, inputs, grid): (Op, Values, _) = match (self.program.kernel(step), passage(self.program, step), source)
        {
            (Some(Kernel::Round(rounding)), ..) => {
                if let Some(grid) = rounding.grid {
                    return Ok(Some((self.levels(first, grid)?, Some(grid))));
                }
                let floats = self.floats(first)?;
                let results = self.program.push(&self.origin, QuantizeParts(rounding.parts), &[floats])?;
                self.forms[step.outputs[0]].parts = Some([results[0], results[1]]);
                return Ok(None);
            }
            (Some(Kernel::Conv(conv @ Conv { int8: Some(int8), .. })), ..) => {
                let (mut inputs, parts): (Values, _) = (step.inputs.clone(), self.forms[first].parts);
                inputs[1..].iter_mut().for_each(|input| *input = self.best(*input).0);
                inputs[0] = match (int8.source, parts) {
                    (Some(grid), _) => self.levels(first, grid)?,
                    (None, parts) => {
                        let [levels, grids] = parts.expect("its data is the result of a rounding by parts");
                        inputs.push(grids);
                        levels
                    }
                };
                let residual = conv.residual_input().and_then(|input| self.best(step.inputs[input]).1);
                (Conv { int8: Some(Int8 { residual, target: wanted, ..int8 }), ..conv }.into(), inputs, wanted)
            }
            (Some(Kernel::Scale(scale)), ..) if converts => self.converting(step, true, scale.epilogue, wanted),
            (Some(Kernel::Pointwise(post_op)), ..) if converts => self.converting(step, false, post_op.into(), wanted),
            (_, Some(Passage::Keeps(op)), Some(_)) => (op, [data][..].into(), source),
            (_, Some(Passage::Max(pool)), Some(grid)) => {
                (PoolLevels { pool, source: grid, target: source }.into(), [data][..].into(), source)
            }
            (_, Some(Passage::Sums(pool)), Some(source)) => {
                (PoolLevels { pool, source, target: wanted }.into(), [data][..].into(), wanted)
            }
            (_, Some(Passage::Joins), _) if let Some(grid) = wanted => {
                let parts = step.inputs.iter().map(|&part| self.levels(part, grid)).collect::<Result<_>>()?;
                (step.op.clone(), parts, wanted)
            }
            _ => return Ok(None),
        };
        Ok(Some((self.push(op, &inputs)?, grid)))
    }
}
