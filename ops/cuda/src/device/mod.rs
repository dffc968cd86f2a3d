//! Runs commands on a GPU, through NVIDIA's driver and libraries.

mod blas;
mod cache;
mod compiler;
mod dnn;
mod graph;
mod library;
mod memory;
mod nccl;
mod pacing;
mod queue;
mod replay;
mod staging;
mod tuning;
mod ways;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, RwLock};

pub use self::compiler::Compiler;
pub use self::memory::Memory;
pub use self::nccl::{Nccl, UniqueId};
pub use self::queue::Queue;
pub use self::replay::{Replays, Use};
use mxrs_base::Result;
use mxrs_engine::fork::{self, Held};
use mxrs_engine::{Engine, Lane};
use mxrs_storage::Context;
use mxrs_storage::cuda::Gpu;

/// A GPU with the thread that feeds it.
pub struct Device {
    pub lane: Lane,
    queue: Mutex<Queue>,
}

impl Device {
    pub fn of(context: Context) -> Result<&'static Self> {
        static DEVICES: RwLock<BTreeMap<Context, &'static Device>> = RwLock::new(BTreeMap::new());
        let gpu = Gpu::of(context)?;
        if let Some(device) = fork::read(&DEVICES).get(&context) {
            return Ok(device);
        }
        let device =
            Self { lane: Engine::global()?.lane(&format!("mxrs-{context}"))?, queue: Mutex::new(Queue::new(gpu)?) };
        let mut devices = fork::write(&DEVICES);
        Ok(devices.entry(context).or_insert_with(|| Box::leak(Box::new(device))))
    }

    /// Only its holder puts work into the stream.
    pub fn queue(&self) -> Held<MutexGuard<'_, Queue>> {
        fork::lock(&self.queue)
    }
}
