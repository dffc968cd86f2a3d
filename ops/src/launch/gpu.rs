//! Jobs whose arrays are on a GPU.

use mxrs_base::{Result, ensure};
use mxrs_cpu::elementwise::copy;
use mxrs_cuda::ALIGNMENT;
use mxrs_cuda::device::{Device, Memory, Queue};
use mxrs_storage::{Buffer, Context};

use super::Launch;
use crate::array::Array;
use crate::transfer::{download, fetched, memory_of, upload};

impl Launch {
    fn arrays(&self) -> impl Iterator<Item = &Array> {
        self.writes.iter().map(|(array, _)| array).chain(&self.reads)
    }

    /// The GPU whose thread runs the job, if any of its arrays is on one.
    pub(super) fn gpu(&self) -> Result<Option<&'static Device>> {
        self.arrays().map(Array::context).find(|context| context.is_gpu()).map(Device::of).transpose()
    }

    /// Pushes `work` on arrays that are all on one GPU. It gets those that it reads, and then those that it writes.
    pub fn push_on_gpu(
        self,
        context: Context,
        work: impl FnOnce(&mut Queue, &[Memory<'_>]) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        ensure!(self.arrays().all(|array| array.context() == context), "{} needs its arrays on {context}", self.name);
        let (device, held) = (Device::of(context)?, self.held);
        self.submit(Some(&device.lane), move |reads, writes| {
            let arrays: Vec<_> = reads.iter().chain(writes.iter().map(|(array, _)| array)).collect();
            let buffers: Vec<_> = arrays.iter().map(|array| array.lock_shared()).collect();
            let own: Vec<_> = arrays.iter().zip(&buffers).map(|(array, buffer)| memory_of(array, buffer)).collect();
            let queue = &mut *device.queue();

            // Kernels load several elements at once, so a slice that starts between two such groups is moved first.
            let moved = |&memory: &Memory<'_>| {
                let is_aligned = memory.address().is_multiple_of(ALIGNMENT as u64);
                let copy = (!is_aligned).then(|| Buffer::new(context, memory.len())).transpose()?;
                copy.iter().try_for_each(|copy| queue.copy(memory, Memory::of(copy))).map(|()| copy)
            };
            let copies: Vec<_> = own.iter().map(moved).collect::<Result<_>>()?;
            let aligned: Vec<_> =
                own.iter().zip(&copies).map(|(&own, copy)| copy.as_ref().map_or(own, Memory::of)).collect();
            work(queue, &aligned)?;
            for (&own, copy) in own.iter().zip(&copies).skip(reads.len()) {
                copy.iter().try_for_each(|copy| queue.copy(Memory::of(copy), own))?;
            }
            queue.end_job(held)
        })
    }

    /// Pushes the copy of the one array that it reads to the one that it writes, on any devices.
    pub(crate) fn push_copy(self) -> Result<()> {
        let Some(device) = self.gpu()? else {
            return self.push(|inputs, outputs| {
                copy(inputs[0].bytes(), outputs[0].bytes());
                Ok(())
            });
        };
        let held = self.held;
        self.submit(Some(&device.lane), move |reads, writes| {
            let (from, (to, _)) = (&reads[0], &writes[0]);
            if from.context() == to.context() {
                device.queue().copy(memory_of(from, &from.lock_shared()), memory_of(to, &to.lock_shared()))?;
            } else if to.context().is_gpu() {
                upload(&fetched(from)?, to)?;
            } else {
                download(from, to)?;
            }
            device.queue().end_job(held)
        })
    }
}
