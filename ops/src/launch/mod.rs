//! Turns work on arrays into an engine job.

mod gpu;
mod host;
mod team;

use mxrs_base::{Result, ensure};
use mxrs_engine::fork::Pass;
use mxrs_engine::{Access, Engine, Job, Lane, Var};
use mxrs_storage::{View, ViewMut};
use smallvec::SmallVec;

use self::host::{on_host, through_host};
pub use self::team::Team;
use crate::array::Array;

/// Work on less memory than this is quicker to do than to hand over.
const TINY_BYTES: usize = 256 << 10;

/// The arrays that one job reads and writes.
#[must_use]
pub struct Launch {
    name: &'static str,
    reads: SmallVec<[Array; 2]>,
    writes: SmallVec<[(Array, Access); 1]>,
    other: Option<(Var, Access)>,
    held: usize,
    touched: usize,
}

impl Launch {
    /// Errors call the job `name`.
    pub fn new(name: &'static str) -> Self {
        Self { name, reads: SmallVec::new(), writes: SmallVec::new(), other: None, held: 0, touched: 0 }
    }

    /// Adds an array to read.
    pub fn read(&mut self, array: &Array) {
        self.held += array.chunk_bytes();
        self.read_resident(array);
    }

    /// Adds an array that would stay in memory without this job, and so does not count towards back-pressure.
    pub fn read_resident(&mut self, array: &Array) {
        self.touched += array.spec().bytes();
        self.reads.push(array.clone());
    }

    /// Adds an array to write.
    pub fn write(&mut self, array: &Array, access: Access) {
        // Writing a view leaves the rest of its memory as it was, a failure included.
        let partly = access == Access::Write && array.spec().bytes() < array.chunk_bytes();
        self.held += array.chunk_bytes();
        self.touched += array.spec().bytes();
        self.writes.push((array.clone(), if partly { Access::Update } else { access }));
    }

    /// Declares `bytes` of memory that is no array, and the variable that guards it if other jobs use it too.
    pub fn also_use(&mut self, bytes: usize, guard: Option<(&Var, Access)>) {
        self.held += bytes;
        self.touched += bytes;
        self.other = guard.map(|(var, access)| (var.clone(), access));
    }

    /// Says that the work is quicker to do than to hand over, however much memory its arrays have.
    pub fn mark_tiny(&mut self) {
        self.touched = 0;
    }

    /// Pushes `work`, which gets the arrays in the order in which they were added.
    ///
    /// An array that is both read and written is read as it was before, from a copy. For one on a GPU, the work gets a
    /// copy in host memory.
    pub fn push(self, work: impl FnOnce(&[View<'_>], &mut [ViewMut<'_>]) -> Result<()> + Send + 'static) -> Result<()> {
        match self.gpu()? {
            None => self.submit(None, |reads, writes| on_host(reads, writes, work)),
            Some(device) => self.submit(Some(&device.lane), |reads, writes| through_host(reads, writes, work)),
        }
    }

    fn submit(
        mut self,
        lane: Option<&Lane>,
        work: impl FnOnce(&[Array], &[(Array, Access)]) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let engine = Engine::global()?;
        let mut written: SmallVec<[_; 4]> = self.writes.iter().map(|(array, _)| array.address()).collect();
        written.sort_unstable();
        ensure!(written.windows(2).all(|pair| pair[0] != pair[1]), "{} would write one array twice", self.name);
        for (array, _) in &self.writes {
            if let Some((rescue, whole)) = array.take_rescue()? {
                let copy = whole.copy_to(whole.context())?;
                rescue.get_or_init(|| copy);
            }
        }
        for array in self.reads.iter_mut().filter(|array| written.binary_search(&array.address()).is_ok()) {
            *array = array.copy_to(array.context())?;
        }

        let (reads, writes) = (self.reads.clone(), self.writes.clone());
        let mut job = Job::new(self.name, move || Ok(work(&reads, &writes)?));
        job = self.reads.drain(..).fold(job, |job, array| job.uses(array.var(), Access::Read));
        job = self.writes.iter().fold(job, |job, (array, access)| job.uses(array.var(), *access));
        job = self.other.iter().fold(job, |job, (var, access)| job.uses(var, *access));
        // However small, a GPU's job may have to wait for the work that is ahead of it there.
        job = if let Some(lane) = lane { job.on(lane) } else { job.tiny(self.touched < TINY_BYTES) };
        // A child that was forked between these two would serve what it had derived from the old values.
        let _pass = Pass::take();
        engine.push(job.holds_bytes(self.held));
        self.writes.iter().for_each(|(array, _)| array.mark_written());
        Ok(())
    }
}
