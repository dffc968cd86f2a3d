//! Stores images channels-last from the first convolution or pooling on, for as long as the operators can take that.

use mxrs_base::geometry::Layout;
use mxrs_ops::kernel::{Conv, Norm, Pool};
use mxrs_ops::operator::{ChannelsLast, Kernel};
use mxrs_ops::{Op, Result, op};
use mxrs_storage::DType;

use super::program::{Origin, Program, Step, Value, Values};

/// The transposition from NCHW to NHWC.
const TO_LAST: [isize; 4] = [0, 2, 3, 1];
/// The one back, which is also where each axis of NCHW lies in NHWC.
const FROM_LAST: [isize; 4] = [0, 3, 1, 2];

/// Which values hold one of the original program's, in each layout.
#[derive(Clone, Copy, Default)]
struct Forms {
    first: Option<Value>,
    last: Option<Value>,
}

/// Only images of these `dtypes` change.
pub(super) fn store_channels_last(program: &mut Program, dtypes: &[DType]) -> Result<()> {
    let mut forms = vec![Forms::default(); program.specs.len()];
    (0..program.input_count).for_each(|input| forms[input].first = Some(input));
    for step in std::mem::take(&mut program.steps) {
        if let Some(own) = transposed(program, &step, &forms, dtypes)? {
            forms[step.outputs[0]] = own;
            continue;
        }
        let converted = convert(program, &step, &forms, dtypes);
        let images = converted.as_ref().map_or(0, |converted| converted.images);
        let mut inputs = Values::new();
        for (index, &input) in step.inputs.iter().enumerate() {
            inputs.push(in_layout(program, &step.origin, &mut forms[input], index < images)?);
        }
        let Some(ChannelsLast { op, .. }) = converted else {
            step.outputs.iter().for_each(|&output| forms[output].first = Some(output));
            program.steps.push(Step { inputs, ..step });
            continue;
        };
        let outputs = program.push(&step.origin, op, &inputs)?;
        forms[step.outputs[0]].last = Some(outputs[0]);
        step.outputs.iter().zip(outputs).skip(1).for_each(|(&old, new)| forms[old].first = Some(new));
    }
    for index in 0..program.outputs.len() {
        let forms = &mut forms[program.outputs[index]];
        program.outputs[index] = in_layout(program, &Origin::new("output", "transpose"), forms, false)?;
    }
    Ok(())
}

/// A transposition to or from NHWC costs nothing, and any other reads the form that there is.
fn transposed(program: &mut Program, step: &Step, forms: &[Forms], dtypes: &[DType]) -> Result<Option<Forms>> {
    let Some(axes) = step.op.downcast::<op::Transpose>().map(|it| &it.axes).filter(|axes| axes.len() == 4) else {
        return Ok(None);
    };
    let (input, axes) = (step.inputs[0], Vec::from_iter(axes.iter().map(|axis| axis.rem_euclid(4))));
    Ok(match forms[input] {
        _ if !dtypes.contains(&program.specs[input].dtype()) => None,
        Forms { last: Some(last), .. } if axes == TO_LAST => Some(Forms { first: Some(last), last: None }),
        Forms { first: Some(first), .. } if axes == FROM_LAST => Some(Forms { first: None, last: Some(first) }),
        Forms { first: None, last: Some(last) } => {
            let op = op::Transpose::new().axes(Vec::from_iter(axes.iter().map(|&axis| FROM_LAST[axis as usize])));
            Some(Forms { first: Some(program.push(&step.origin, op, &[last])?[0]), last: None })
        }
        _ => None,
    })
}

fn convert(program: &Program, step: &Step, forms: &[Forms], dtypes: &[DType]) -> Option<ChannelsLast> {
    let output = &program.specs[*step.outputs.first()?];
    if output.shape().len() != 4 || !dtypes.contains(&output.dtype()) {
        return None;
    }
    let is_last = |&input: &Value| forms[input].last.is_some();
    let are_images = || step.inputs.iter().all(|&input| program.specs[input].shape().len() == 4);
    let as_fast = |op: Op, images: usize| ChannelsLast { op, images, is_faster: false };
    let (properties, all) = (step.op.properties(), step.inputs.len());
    let converted = match program.kernel(step) {
        _ if properties.is_elementwise && !properties.is_random => as_fast(step.op.clone(), all),
        Some(Kernel::Pointwise(_)) => as_fast(step.op.clone(), all),
        Some(Kernel::Add) if are_images() => as_fast(op::Binary::broadcast(op::Arithmetic::Add).into(), 2),
        Some(Kernel::Multiply) if are_images() => as_fast(op::Binary::broadcast(op::Arithmetic::Mul).into(), 2),
        Some(Kernel::Round(rounding)) if rounding.axis == 1 => as_fast(step.op.clone(), 1),
        Some(Kernel::Conv(conv)) if conv.is_planar() => conv_on_images(conv, is_last(&step.inputs[0])),
        Some(Kernel::Pool(mut pool)) if pool.layout == Layout::ChannelsFirst => {
            pool.shape[1..].rotate_left(1);
            ChannelsLast { op: Pool { layout: Layout::ChannelsLast, ..pool }.into(), images: 1, is_faster: true }
        }
        Some(Kernel::Norm(norm)) => {
            as_fast(Norm { axis: FROM_LAST[norm.axis.rem_euclid(4) as usize], ..norm }.into(), 1)
        }
        Some(Kernel::Concat(axis)) => as_fast(op::Concat::new(all).dim(FROM_LAST[axis]).into(), all),
        Some(Kernel::Images(converted)) => converted,
        _ => return None,
    };
    (converted.is_faster || step.inputs[..converted.images].iter().any(is_last)).then_some(converted)
}

/// A convolution reads NCHW as it is, so no network starts with a transposition.
fn conv_on_images(mut conv: Conv, reads_last: bool) -> ChannelsLast {
    let (source, target) =
        (if reads_last { Layout::ChannelsLast } else { Layout::ChannelsFirst }, Layout::ChannelsLast);
    (conv.geometry.input_layout, conv.geometry.output_layout) =
        if conv.is_forward() { (source, target) } else { (target, source) };
    conv.shape[1..].rotate_left(1);
    ChannelsLast { op: Conv { on_images: true, ..conv }.into(), images: usize::from(reads_last), is_faster: true }
}

/// The value in the wanted layout. It is transposed the first time that it is wanted in the other one.
fn in_layout(program: &mut Program, reader: &Origin, forms: &mut Forms, last: bool) -> Result<Value> {
    let (wanted, other, axes) =
        if last { (&mut forms.last, forms.first, TO_LAST) } else { (&mut forms.first, forms.last, FROM_LAST) };
    if let Some(value) = *wanted {
        return Ok(value);
    }
    let other = other.expect("a value is computed before it is read");
    Ok(*wanted.insert(program.push(reader, op::Transpose::new().axes(axes.to_vec()), &[other])?[0]))
}
