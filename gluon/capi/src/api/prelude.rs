//! What the files of this folder share.

pub use std::ffi::{c_int, c_uint};

pub use mxrs_base::{Error, Result, bail, ensure};
use mxrs_graph::GradReq;

pub use crate::attributes::Attributes;
pub use crate::boundary::*;
pub use crate::device::Device;
pub use crate::symbol::Symbol;
pub use crate::tensor::{Tensor, Value, dtype_of};

pub type Tensors = List<Handle<Tensor>>;

pub fn values(tensors: &Tensors, count: impl Count) -> Result<Vec<Value>> {
    Ok(tensors.objects(count)?.into_iter().map(Tensor::value).collect())
}

/// New handles, which the caller frees, in a list that it does not.
#[track_caller]
pub fn lend_tensors(values: impl IntoIterator<Item = impl Into<Option<Value>>>) -> Tensors {
    lend(values.into_iter().map(|value| value.into().map_or(Handle::NULL, |value| Handle::new(value.into()))).collect())
}

pub fn attributes(keys: &List<Text>, texts: &List<Text>, count: impl Count) -> Result<Attributes> {
    Ok(keys.paired(texts, count)?.into_iter().collect())
}

/// `count` lists that lie end to end in `items`. `starts` has where each begins, and then where the last ends.
pub fn ragged<'a, T>(items: &'a List<T>, starts: &List<impl Count>, count: impl Count) -> Result<Vec<&'a [T]>> {
    let count = count.count()?;
    let starts: Vec<_> = starts
        .items(if count == 0 { 0 } else { count + 1 })?
        .iter()
        .map(|start| start.count())
        .collect::<Result<_>>()?;
    ensure!(starts.is_sorted(), "the starts of the shapes are not in order");
    let items = items.items(starts.last().copied().unwrap_or(0))?;
    Ok(starts.windows(2).map(|pair| &items[pair[0]..pair[1]]).collect())
}

/// MXNet's `OpReqType`.
pub fn grad_req_of(code: c_uint) -> Result<GradReq> {
    match code {
        0 => Ok(GradReq::Null),
        1 | 2 => Ok(GradReq::Write),
        3 => Ok(GradReq::Add),
        _ => bail!("{code} is no request for a gradient"),
    }
}
