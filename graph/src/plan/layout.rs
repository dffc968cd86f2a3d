//! Stores images channels-last from the first convolution or pooling on, for as long as the operators can take that.

use mxrs_ops::internal::ChannelsLast;
use mxrs_ops::{Result, op};
use mxrs_storage::DType;

use super::program::{Origin, Program, Step, Value, Values};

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

fn convert(program: &Program, step: &Step, forms: &[Forms], dtypes: &[DType]) -> Option<ChannelsLast> {
    let output = &program.specs[*step.outputs.first()?];
    if output.shape().len() != 4 || !dtypes.contains(&output.dtype()) {
        return None;
    }
    let is_last = |&input: &Value| forms[input].last.is_some();
    if step.op.is_elementwise() && !step.op.is_random() {
        return step
            .inputs
            .iter()
            .any(is_last)
            .then(|| ChannelsLast { op: step.op.clone(), images: step.inputs.len() });
    }
    let specs = program.specs_of(&step.inputs);
    let arriving = step.op.channels_last(&specs, true).filter(|op| step.inputs[..op.images].iter().any(is_last));
    arriving.or_else(|| step.op.channels_last(&specs, false))
}

/// The value in the wanted layout. It is transposed the first time that it is wanted in the other one.
fn in_layout(program: &mut Program, reader: &Origin, forms: &mut Forms, last: bool) -> Result<Value> {
    let (wanted, other, axes) =
        if last { (&mut forms.last, forms.first, [0, 2, 3, 1]) } else { (&mut forms.first, forms.last, [0, 3, 1, 2]) };
    if let Some(value) = *wanted {
        return Ok(value);
    }
    let other = other.expect("a value is computed before it is read");
    Ok(*wanted.insert(program.push(reader, op::Transpose::new().axes(axes.to_vec()), &[other])?[0]))
}
