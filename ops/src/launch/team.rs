//! Jobs that the GPUs of several processes do together.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mxrs_base::Result;
use mxrs_cuda::device::{Device, Nccl, UniqueId};
use mxrs_engine::fork::lock;
use mxrs_engine::{Access, Engine};
use mxrs_storage::Context;

use super::Launch;
use crate::array::Array;

/// Gives every rank the bytes of every rank.
type Gather<'a> = &'a dyn Fn(&[u8]) -> Result<Vec<Vec<u8>>>;

/// One GPU of each rank, joined by NCCL.
pub struct Team {
    context: Context,
    nccl: Arc<Mutex<Nccl>>,
}

impl Team {
    /// All ranks call this together. All get `None` if one lacks NCCL or cannot join, as when two share a GPU.
    ///
    /// No wait for the others lasts longer than `timeout`.
    pub fn form(context: Context, rank: usize, timeout: Duration, gather: Gather<'_>) -> Result<Option<Self>> {
        let ready = || {
            let queue = Device::of(context).ok()?.queue();
            let nccl = Nccl::load(&queue, timeout)?;
            let id = if rank == 0 { nccl.unique_id().ok()? } else { UniqueId([0; _]) };
            Some((nccl, queue, id))
        };
        let ready = ready();
        let offers = gather(ready.as_ref().map_or(&[], |(_, _, id)| &id.0))?;
        let ids: Option<Vec<_>> = offers.into_iter().map(|offer| offer.try_into().ok().map(UniqueId)).collect();
        let (Some((mut nccl, queue, _)), Some(ids)) = (ready, ids) else { return Ok(None) };
        let joined = nccl.join(&queue, ids[0], rank, ids.len());
        if gather(&[joined.is_ok().into()])?.iter().any(|answer| *answer != [1]) {
            nccl.abort();
            return Ok(None);
        }
        Ok(Some(Self { context, nccl: Arc::new(Mutex::new(nccl)) }))
    }

    /// This rank's GPU.
    pub fn context(&self) -> Context {
        self.context
    }

    /// Waits until the work that writes these arrays is in the stream, and fails if any of it has failed.
    ///
    /// The ranks must agree that this has passed before they sum, since one whose job is skipped leaves the rest waiting.
    pub fn wait_for(arrays: &[&Array]) -> Result<()> {
        Ok(Engine::global()?.read(arrays.iter().map(|array| array.var()), || ())?)
    }

    /// Sums arrays that are all float32 or all float64, and waits. Every rank must sum the same, in one order.
    pub fn sum(&self, arrays: &[&Array]) -> Result<()> {
        let (mut launch, nccl, dtype) = (Launch::new("allreduce"), self.nccl.clone(), arrays[0].dtype());
        arrays.iter().for_each(|array| launch.write(array, Access::Update));
        launch.push_on_gpu(self.context, move |queue, arrays| lock(&nccl).sum(queue, arrays, dtype))?;
        // Jobs on other arrays may become ready in another order on another rank.
        Self::wait_for(arrays)
    }
}
