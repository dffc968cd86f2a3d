//! Makes one step of two products and the softmax and masks between them, where nothing else reads the scores.

use mxrs_base::epilogue::PostOp;
use mxrs_base::geometry::Selection;
use mxrs_cpu::attention::{Adjustment, Attention, Mask};
use mxrs_ops::kernel::{Attend, Select};
use mxrs_ops::op;
use mxrs_ops::operator::Kernel;
use mxrs_storage::DType;

use super::program::{Program, Step, Value};

/// On each side of the softmax.
const MOST_ADJUSTMENTS: usize = 4;

pub(super) fn fuse_attention(program: &mut Program) {
    if !program.steps.iter().any(|step| matches!(program.kernel(step), Some(Kernel::Products(_)))) {
        return;
    }
    drop_reads_of_shapes(program);
    let (readers, producers) = (program.readers([]), program.producers());
    for at in 0..program.steps.len() {
        if let Some(step) = (Matcher { program, readers: &readers, producers: &producers }).fused(&program.steps[at]) {
            program.steps[at] = step;
        }
    }
    program.drop_unread_steps();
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

struct Matcher<'a> {
    program: &'a Program,
    readers: &'a [usize],
    producers: &'a [Option<usize>],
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
    fn fused(&self, last: &Step) -> Option<Step> {
        let (program, output) = (self.program, &self.program.specs[*last.outputs.first()?]);
        let Kernel::Products(mixing) = program.kernel(last).filter(|_| output.dtype() == DType::F32)? else {
            return None;
        };
        let found = Found { keys: mixing.depth, masks: Vec::new(), adjustments: Vec::new() };
        let (softmax, Kernel::Softmax(temperature), mut found) = self.unadjusted(last.inputs[0], found)? else {
            return None;
        };
        let after = found.adjustments.drain(..).rev().collect();
        let (first, Kernel::Products(scores), found) = self.unadjusted(softmax.inputs[0], found)? else { return None };
        let before = found.adjustments.into_iter().rev().collect();
        let attention = Attention { scores, before, temperature: temperature as f32, after, mixing };
        (attention.fits() && program.specs[softmax.inputs[0]].shape().last() == Some(&found.keys)).then(|| Step {
            op: Attend { attention, masks: found.masks.len(), shape: output.shape().clone() }.into(),
            inputs: [first.inputs[0], first.inputs[1], last.inputs[1]].into_iter().chain(found.masks).collect(),
            ..last.clone()
        })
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
