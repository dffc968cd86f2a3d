//! MXNet's operators that are plain functions in mxrs, or that concern a call's targets and not only its inputs.

use mxrs_autograd::{NDArray, Op};
use mxrs_base::{Result, bail};
use mxrs_gluon::data::{Color, imdecode, imread};
use mxrs_graph::entropy_threshold;

use super::eager::{Call, Eager};
use crate::attributes::Attributes;
use crate::tensor::{numbers, reshaped};

fn copy_to(call: &Call<'_>) -> Result<NDArray> {
    let (source, Some(target)) = (&call.inputs[0], call.targets.first()) else { return Ok(call.inputs[0].clone()) };
    if source.dtype() == target.dtype() { Ok(source.clone()) } else { source.astype(target.dtype()) }
}

fn decoding(
    a: &Attributes,
    inputs: usize,
    decode: impl Fn(&[NDArray], Color) -> Result<NDArray> + Send + Sync + 'static,
) -> Result<Eager> {
    let (color, to_rgb) = (if a.or("flag", 1)? == 0 { Color::Grey } else { Color::Rgb }, a.or("to_rgb", true)?);
    Ok(Eager::giving(inputs, move |call| {
        decode(call.inputs, color).and_then(|rgb| if to_rgb { Ok(rgb) } else { rgb.reverse(2) })
    }))
}

pub fn find(name: &str, a: &Attributes) -> Result<Option<Eager>> {
    Ok(Some(match name {
        "_copyto" => Eager::giving(1, copy_to).keeping_shape(),
        "_set_value" => {
            let value = a.require("src")?;
            Eager::giving(0, move |call| match call.targets {
                [target] => target.fill(value).map(|()| target.clone().into()),
                _ => bail!("it needs an array to write to"),
            })
        }
        "_onehot_encode" => Eager::giving(2, |call| match call.inputs[1].shape()[..] {
            [_, depth] => call.inputs[0].one_hot(depth)?.astype(call.inputs[1].dtype()),
            _ => bail!("its second input must be a matrix"),
        }),
        "_npi_share_memory" => Eager::giving(2, |call| {
            NDArray::from_slice(&[call.inputs[0].array()?.overlaps(call.inputs[1].array()?)], [], call.context)
        }),
        "_np_atleast_1d" | "_np_atleast_2d" | "_np_atleast_3d" if a.or("num_args", 1)? > 1 => {
            let (count, of_one) = (a.require("num_args")?, Op::parse(name, [])?);
            Eager::new(count, count, move |call| call.inputs.iter().map(|input| input.apply(&of_one, &[])).collect())
        }
        // These give a scalar for one matrix only under NumPy's shapes.
        "_linalg_det" | "_linalg_slogdet" if crate::numpy_shapes::are_on() => {
            let op = Op::parse(name, [])?;
            let eager = Eager::new(1, op.ports().output_count, move |call| {
                let batch = call.inputs[0].shape().split_last_chunk::<2>().map_or(&[][..], |(batch, _)| batch);
                NDArray::invoke(&op, &[&call.inputs[0]])?.iter().map(|result| reshaped(result, batch)).collect()
            });
            Eager { dropped_axes: Some(2), ..eager }
        }
        "all_finite" | "multi_all_finite" if !a.or("init_output", true)? => {
            let op = Op::parse(name, a.own().filter(|(key, _)| *key != "init_output"))?;
            Eager::giving(op.ports().input_count, move |call| {
                let is_finite = NDArray::invoke(&op, &Vec::from_iter(call.inputs))?.remove(0);
                call.targets.iter().try_fold(is_finite, |is_finite, so_far| is_finite * NDArray::from(so_far.clone()))
            })
        }
        "reset_arrays" => Eager::new(a.require("num_arrays")?, 0, |call| {
            call.inputs.iter().try_for_each(|input| input.array()?.fill(0.0)).map(|()| Vec::new())
        }),
        "_cvimdecode" => decoding(a, 1, |inputs, color| imdecode(&inputs[0].to_vec::<u8>()?, color))?,
        "_cvimread" => {
            let path: String = a.require("filename")?;
            decoding(a, 0, move |_, color| imread(&path, color))?
        }
        "_contrib_calibrate_entropy" => {
            let levels = a.or("num_quantized_bins", 255)?;
            Eager::new(2, 2, move |call| {
                let found = entropy_threshold(&numbers(&call.inputs[0])?, &numbers(&call.inputs[1])?, levels)?;
                found.iter().map(|&number| NDArray::from_slice(&[number as f32], [1], call.context)).collect()
            })
        }
        _ => return Ok(None),
    }))
}
