//! Sums arrays over the ranks, a bucket at a time.
//!
//! The calling thread waits for each bucket and sends it, while the engine's workers compute the later ones.

use mxrs_autograd::{Array, Context, DType, Element, Op, Result, Spec, op};
use mxrs_engine::{Access, parallel_chunks};
use mxrs_ops::launch::{Launch, Team};
use mxrs_storage::{Buffer, View, ViewMut};

use super::ranks::{Ranks, Transport};

/// Enough that a network's latency counts for little.
const BUCKET_BYTES: usize = 2 << 20;
const COPY_BYTES: usize = 256 << 10;
const SUBJECT: &str = "arrays to sum";

/// Overwrites each array with its sum over the ranks.
pub(super) fn sum(ranks: &Ranks, arrays: &[&Array]) -> Result<()> {
    let widen = |array: &&Array| match array.dtype() {
        DType::F16 | DType::BF16 | DType::F32 => cast(array, DType::F32),
        _ => cast(array, DType::F64),
    };
    let wide: Vec<_> = arrays.iter().map(widen).collect::<Result<_>>()?;
    for bucket in plan(wide.iter().map(Array::spec)) {
        sum_bucket(ranks, &bucket.iter().map(|&at| &wide[at]).collect::<Vec<_>>())?;
    }
    let mut narrow = arrays.iter().zip(&wide).filter(|(array, wide)| array.dtype() != wide.dtype());
    narrow.try_for_each(|(array, wide)| array.assign(&cast(wide, array.dtype())?))
}

fn cast(array: &Array, dtype: DType) -> Result<Array> {
    if array.dtype() == dtype {
        return Ok(array.clone());
    }
    Ok(Op::from(op::Cast::new(dtype)).invoke(&[array])?.remove(0))
}

/// The arrays of each bucket, which share a data type. One that fills a bucket goes alone, and so needs no copy.
fn plan<'a>(specs: impl Iterator<Item = &'a Spec>) -> Vec<Vec<usize>> {
    let (mut buckets, mut open) = (Vec::new(), [(Vec::new(), 0), (Vec::new(), 0)]);
    for (at, spec) in specs.enumerate() {
        if spec.bytes() >= BUCKET_BYTES {
            buckets.push(vec![at]);
            continue;
        }
        let bucket = &mut open[usize::from(spec.dtype() == DType::F64)];
        bucket.0.push(at);
        bucket.1 += spec.bytes();
        if bucket.1 >= BUCKET_BYTES {
            buckets.push(std::mem::take(bucket).0);
        }
    }
    buckets.extend(open.into_iter().map(|(members, _)| members).filter(|members| !members.is_empty()));
    buckets
}

/// Sums arrays that are all float32 or all float64, in place.
fn sum_bucket(ranks: &Ranks, arrays: &[&Array]) -> Result<()> {
    let team = if arrays[0].context().is_gpu() { ranks.team(arrays[0].context(), SUBJECT)? } else { None };
    let team = team.filter(|team| arrays.iter().all(|array| array.context() == team.context()));
    let route = if team.is_some() { "NCCL" } else { "host memory" };
    let facts: Vec<_> = arrays.iter().map(|array| format!("{} for {route}", array.spec())).collect();
    let Some(team) = team else { return sum_through_host(ranks, arrays, &facts) };
    Team::wait_for(arrays)?;
    let _meeting = ranks.meet(SUBJECT, &facts)?;
    team.sum(arrays)
}

fn sum_through_host(ranks: &Ranks, arrays: &[&Array], facts: &[String]) -> Result<()> {
    let sums = match arrays[0].dtype() {
        DType::F32 => exchange(ranks, arrays, facts, <dyn Transport>::sum_f32),
        _ => exchange(ranks, arrays, facts, <dyn Transport>::sum_f64),
    }?;
    let mut launch = Launch::new("unpack");
    arrays.iter().for_each(|array| launch.write(array, Access::Write));
    launch.push(move |_, arrays| {
        let mut rest = &sums[..];
        for bytes in arrays.iter_mut().map(ViewMut::bytes) {
            parallel_chunks(bytes, COPY_BYTES, |at, part| part.copy_from_slice(&rest[at * COPY_BYTES..][..part.len()]));
            rest = &rest[bytes.len()..];
        }
        Ok(())
    })
}

type Sum<T> = fn(&(dyn Transport + 'static), &[T], &mut [T]);

/// The sums, one array after the other.
fn exchange<T: Element>(ranks: &Ranks, arrays: &[&Array], facts: &[String], sum: Sum<T>) -> Result<Buffer> {
    let whole = Spec::new([arrays.iter().map(|array| array.spec().size()).sum()], T::DTYPE)?;
    let mut sums = Buffer::new(Context::default(), whole.bytes())?;
    Array::read_all(arrays, |views| {
        let packed = (views.len() > 1).then(|| pack(views, whole.bytes())).transpose()?;
        let own = View::new(&whole, packed.as_deref().unwrap_or(views[0].bytes()))?.values()?;
        let mut sums = ViewMut::new(&whole, &mut sums)?;
        let sums = sums.values()?;
        sum(&*ranks.meet(SUBJECT, facts)?, own, sums);
        Ok(())
    })?;
    Ok(sums)
}

fn pack(views: &[View<'_>], bytes: usize) -> Result<Buffer> {
    let (mut packed, mut start) = (Buffer::new(Context::default(), bytes)?, 0);
    for bytes in views.iter().map(View::bytes) {
        packed[start..][..bytes.len()].copy_from_slice(bytes);
        start += bytes.len();
    }
    Ok(packed)
}

#[test]
fn small_arrays_of_one_type_share_a_bucket_and_large_ones_go_alone() {
    let (full, half) = (BUCKET_BYTES / 4, BUCKET_BYTES / 8);
    let sizes =
        [(9, DType::F32), (full, DType::F32), (9, DType::F64), (half, DType::F32), (half, DType::F32), (0, DType::F32)];
    let specs = sizes.map(|(len, dtype)| Spec::new([len], dtype).unwrap());
    assert_eq!(plan(specs.iter()), [&[1][..], &[0, 3, 4], &[5], &[2]]);
}
