//! Operators whose results depend on where their arrays are, or have shapes that depend on values. Those wait.

use mxrs_autograd::{NDArray, Op, front_end, op};
use mxrs_base::geometry::axis_of;
use mxrs_base::{Result, bail, ensure};
use mxrs_storage::{Context, DType};

use super::eager::{Call, Eager};
use crate::attributes::Attributes;
use crate::tensor::{numbers, reshaped};

fn indices(places: impl IntoIterator<Item = usize>, context: Context) -> Result<NDArray> {
    let places: Vec<_> = places.into_iter().map(|place| place as i64).collect();
    NDArray::from_slice(&places, [places.len()], context)
}

/// The flat places of the elements that are not zero.
fn set_places(mask: &NDArray) -> Result<Vec<usize>> {
    Ok((0..).zip(numbers(mask)?).filter_map(|(place, value)| (value != 0.0).then_some(place)).collect())
}

/// The positions `places` of an axis, of which there may be none.
fn pick(array: &NDArray, places: Vec<usize>, axis: usize) -> Result<NDArray> {
    if places.is_empty() {
        return array.apply(op::SliceAxis::new(axis as isize, 0, Some(0)), &[]);
    }
    array.take(&indices(places, array.context())?, axis as isize)
}

fn copy_to(call: &Call<'_>) -> Result<NDArray> {
    let (source, Some(target)) = (&call.inputs[0], call.targets.first()) else { return Ok(call.inputs[0].clone()) };
    if source.dtype() == target.dtype() { Ok(source.clone()) } else { source.astype(target.dtype()) }
}

fn boolean_mask(data: &NDArray, mask: &NDArray, axis: isize) -> Result<NDArray> {
    let axis = axis_of(axis, data.shape())?;
    ensure!(mask.shape() == [data.shape()[axis]], "its mask has shape {} for data of {}", mask.shape(), data.shape());
    pick(data, set_places(mask)?, axis)
}

/// A copy of `data` with `values` where the mask is set. The mask covers the axes from `start` on.
fn assign_masked(data: &NDArray, mask: &NDArray, values: &NDArray, start: usize) -> Result<NDArray> {
    let (shape, end) = (data.shape(), start.saturating_add(mask.shape().len()));
    ensure!(shape.get(start..end) == Some(mask.shape()), "its mask has shape {} for data of {shape}", mask.shape());
    let (places, len) = (set_places(mask)?, mask.spec().size());
    if places.is_empty() || shape.size() == 0 {
        return Ok(data.clone());
    }
    let (outer, inner) = (shape[..start].iter().product(), shape[end..].iter().product());
    let picked = [&shape[..start], &[places.len()], &shape[end..]].concat();
    let spread = (values.astype(data.dtype())?)
        .apply(Op::parse("_npi_broadcast_to", [("shape", &format!("{picked:?}")[..])])?, &[])?;
    let by_rows =
        |array: &NDArray, len| reshaped(array, &[outer, len, inner])?.apply(op::SwapAxis::new().dim1(0).dim2(1), &[]);
    let rows = by_rows(&spread, places.len())?;
    let assigned = by_rows(data, len)?.apply(op::IndexCopy::new(), &[&indices(places, data.context())?, &rows])?;
    reshaped(&assigned.apply(op::SwapAxis::new().dim1(0).dim2(1), &[])?, shape)
}

fn nonzero(array: &NDArray) -> Result<NDArray> {
    let (places, shape) = (set_places(array)?, if array.shape().is_empty() { &[1][..] } else { &array.shape()[..] });
    let strides = mxrs_base::geometry::dense(shape);
    let coordinates =
        places.iter().flat_map(|place| shape.iter().zip(&strides).map(move |(len, stride)| place / stride % len));
    reshaped(&indices(coordinates, array.context())?, &[places.len(), shape.len()])
}

/// The sorted distinct items, where each first stands, which of them each item is, and how often each occurs.
fn unique(array: &NDArray, axis: Option<isize>) -> Result<[NDArray; 4]> {
    let array = if axis.is_some() { array.clone() } else { reshaped(array, &[array.spec().size()])? };
    let (axis, context) = (axis_of(axis.unwrap_or(0), array.shape())?, array.context());
    let moved = array.detach()?.apply(Op::parse("_npi_rollaxis", [("axis", &axis.to_string()[..])])?, &[])?;
    // A float64 cannot tell all integers apart.
    let keys: Vec<i64> = match array.dtype().is_float() {
        true => numbers(&moved)?
            .iter()
            .map(|value| (value + 0.0).to_bits().cast_signed())
            .map(|bits| if bits < 0 { bits ^ i64::MAX } else { bits })
            .collect(),
        false => moved.astype(DType::I64)?.to_vec()?,
    };
    let (len, width) = (array.shape()[axis], keys.len() / array.shape()[axis].max(1));
    let (item, mut order) = (|at: usize| &keys[at * width..][..width], Vec::from_iter(0..len));
    order.sort_by_key(|&at| item(at));
    let (groups, mut inverse): (Vec<_>, _) = (order.chunk_by(|&a, &b| item(a) == item(b)).collect(), vec![0; len]);
    groups.iter().enumerate().for_each(|(group, members)| members.iter().for_each(|&at| inverse[at] = group));
    let firsts: Vec<_> = groups.iter().map(|members| members[0]).collect();
    let counts = indices(groups.iter().map(|members| members.len()), context)?;
    Ok([pick(&array, firsts.clone(), axis)?, indices(firsts, context)?, indices(inverse, context)?, counts])
}

fn bincount(data: &NDArray, weights: Option<&NDArray>, least: usize) -> Result<NDArray> {
    ensure!(
        data.shape().len() == 1 && !data.dtype().is_float(),
        "its input must be a vector of integers, not {}",
        data.spec()
    );
    ensure!(weights.is_none_or(|weights| weights.shape() == data.shape()), "it needs one weight for each number");
    let bins: Vec<i64> = data.astype(DType::I64)?.to_vec()?;
    ensure!(bins.iter().all(|&bin| bin >= 0), "its input must not be negative");
    let len = bins.iter().map(|&bin| bin as usize + 1).fold(least, usize::max);
    let mut sums = mxrs_storage::heap::with_capacity(len)?;
    sums.resize(len, 0.0);
    let amounts = weights.map_or(Ok(vec![1.0; bins.len()]), numbers)?;
    bins.iter().zip(amounts).for_each(|(&bin, amount)| sums[bin as usize] += amount);
    NDArray::from_slice(&sums, [len], data.context())?.astype(weights.map_or(DType::I64, NDArray::dtype))
}

/// The counts, and the edges. The last bin includes its upper edge.
fn histogram(data: &NDArray, edges: NDArray) -> Result<Vec<NDArray>> {
    let limits = numbers(&edges)?;
    ensure!(
        edges.shape().len() == 1 && limits.len() > 1 && limits.is_sorted(),
        "its bins must be at least two edges, in order"
    );
    let mut counts = vec![0; limits.len() - 1];
    for value in numbers(data)?.into_iter().filter(|value| (limits[0]..=limits[limits.len() - 1]).contains(value)) {
        counts[limits[1..limits.len() - 1].partition_point(|&edge| edge <= value)] += 1;
    }
    Ok(vec![indices(counts, data.context())?, edges.astype(data.dtype())?])
}

fn delete(array: &NDArray, doomed: &[i64], axis: usize) -> Result<NDArray> {
    let len = array.shape()[axis];
    let mut is_kept = vec![true; len];
    for &index in doomed {
        ensure!((-(len as i64)..len as i64).contains(&index), "index {index} is outside an axis of length {len}");
        is_kept[index.rem_euclid(len as i64) as usize] = false;
    }
    pick(array, (0..len).filter(|&at| is_kept[at]).collect(), axis)
}

fn deleting(a: &Attributes) -> Result<Eager> {
    let (axis, one, step) = (a.get::<isize>("axis")?, a.get::<i64>("int_ind")?, a.get::<isize>("step")?);
    let slice = op::Slice::new(vec![a.get("start")?], vec![a.get("stop")?]).step(vec![step]);
    Ok(Eager::giving(1 + usize::from(one.is_none() && step.is_none()), move |call| {
        let whole = &call.inputs[0];
        let array = if axis.is_some() { whole.clone() } else { reshaped(whole, &[whole.spec().size()])? };
        let axis = axis_of(axis.unwrap_or(0), array.shape())?;
        let doomed = match (one, call.inputs.get(1)) {
            (Some(index), _) => vec![index],
            (None, Some(given)) => given.astype(DType::I64)?.to_vec()?,
            (None, None) => indices(0..array.shape()[axis], call.context)?.apply(slice.clone(), &[])?.to_vec()?,
        };
        delete(&array, &doomed, axis)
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
        "_contrib_boolean_mask" => {
            let axis = a.or("axis", 0)?;
            Eager::giving(2, move |call| boolean_mask(&call.inputs[0], &call.inputs[1], axis))
        }
        "_npi_boolean_mask_assign_scalar" | "_npi_boolean_mask_assign_tensor" => {
            let (value, start) = (a.get::<f64>("value")?, a.or("start_axis", 0)?);
            let assign = move |call: &Call<'_>| {
                let given = value
                    .map_or_else(|| Ok(call.inputs[2].clone()), |it| NDArray::full([], it, DType::F64, call.context));
                assign_masked(&call.inputs[0], &call.inputs[1], &given?, start)
            };
            Eager::giving(2 + usize::from(value.is_none()), assign).keeping_shape()
        }
        "_npx_nonzero" => Eager::giving(1, |call| nonzero(&call.inputs[0])),
        "_npi_unique" => {
            let wanted =
                [true, a.or("return_index", false)?, a.or("return_inverse", false)?, a.or("return_counts", false)?];
            let axis = a.get("axis")?;
            Eager::new(1, wanted.iter().filter(|&&is| is).count(), move |call| {
                Ok(unique(&call.inputs[0], axis)?
                    .into_iter()
                    .zip(wanted)
                    .filter_map(|(it, is)| is.then_some(it))
                    .collect())
            })
        }
        "_npi_bincount" => {
            let (least, inputs) = (a.or("minlength", 0)?, 1 + usize::from(a.or("has_weights", false)?));
            Eager::giving(inputs, move |call| bincount(&call.inputs[0], call.inputs.get(1), least))
        }
        "_histogram" => match (a.get::<usize>("bin_cnt")?, a.get::<Vec<f64>>("range")?.as_deref()) {
            (None, _) => Eager::new(2, 2, |call| histogram(&call.inputs[0], call.inputs[1].clone())),
            (Some(bins), Some(&[low, high])) => {
                let margin = if low == high { 0.5 } else { 0.0 };
                let edges = op::Linspace::new(low - margin, high + margin, bins.saturating_add(1)).dtype(DType::F64);
                Eager::new(1, 2, move |call| {
                    histogram(&call.inputs[0], NDArray::generate(edges.clone(), call.context)?)
                })
            }
            _ => bail!("a number of bins needs a range of two numbers"),
        },
        "_np_atleast_1d" | "_np_atleast_2d" | "_np_atleast_3d" if a.or("num_args", 1)? > 1 => {
            let (count, of_one) = (a.require("num_args")?, Op::parse(name, [])?);
            Eager::new(count, count, move |call| call.inputs.iter().map(|input| input.apply(&of_one, &[])).collect())
        }
        "_npi_hsplit" | "_npi_dsplit" => {
            let split = op::SplitV2::new(a.require::<Vec<_>>("indices")?).sections(a.or("sections", 0)?);
            let last = if name == "_npi_hsplit" { 1 } else { 2 };
            Eager::new(1, Op::from(split.clone()).ports().output_count, move |call| {
                let axis = if call.inputs[0].shape().len() == 1 && last == 1 { 0 } else { last };
                front_end::apply(&split.clone().axis(axis).into(), call.context, &[&call.inputs[0]])
            })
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
        "_npi_delete" => deleting(a)?,
        _ => return Ok(None),
    }))
}
