//! The array that the engine keeps track of.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};

use mxrs_base::{Result, ensure};
use mxrs_engine::{Engine, Var, fork};
use mxrs_storage::cuda::Gpu;
use mxrs_storage::{Buffer, Context, DType, Element, HostArray, Shape, Spec, View};

use crate::derived::{Derived, Source};
use crate::support::Support;

/// A dense array on a device. Clones and views share its memory.
///
/// Calls on it return at once and compute in the background. Reading it waits for the work that writes it, and
/// returns that work's error if it failed.
#[derive(Clone)]
pub struct Array {
    chunk: Arc<Chunk>,
    offset: usize,
    spec: Spec,
}

/// The memory behind an array and its views.
struct Chunk {
    /// The engine already keeps writers apart, so the lock is never waited for. It lets safe code prove that.
    buffer: RwLock<Buffer>,
    bytes: usize,
    context: Context,
    var: Var,
    /// Unique among all chunks and all their writes.
    version: AtomicU64,
    derived: Mutex<Derived<Array>>,
    /// How many others can write to the memory, unknown to the engine.
    outside_writers: AtomicUsize,
    rescue: Mutex<Weak<OnceLock<Array>>>,
    /// With the version and the shape that it holds for.
    support: Mutex<Option<Box<(u64, Spec, Support)>>>,
}

/// Gets a copy of a whole chunk before the next write to it, if anything still holds it then.
pub(crate) type Rescue = Arc<OnceLock<Array>>;

/// While it lasts, another library may write to an array's memory, so nothing that is derived from that is kept.
pub struct Loan(Array);

impl Loan {
    /// Comes before a write that tells the engine of the loan.
    pub fn of(array: &Array) -> Self {
        array.chunk.outside_writers.fetch_add(1, Ordering::AcqRel);
        Self(array.clone())
    }

    /// What is lent.
    pub fn array(&self) -> &Array {
        &self.0
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.chunk.outside_writers.fetch_sub(1, Ordering::AcqRel);
    }
}

fn next_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Waits for all work on all arrays, and returns the first failure that no read has reported.
pub fn wait_all() -> Result<()> {
    let outcome = Engine::global()?.wait_all();
    Gpu::all_open().into_iter().try_for_each(Gpu::synchronize)?;
    Ok(outcome?)
}

/// Takes over the array's memory without a copy.
impl From<HostArray> for Array {
    fn from(host: HostArray) -> Self {
        let (spec, buffer) = host.into_parts();
        Self::over(spec, buffer)
    }
}

impl Array {
    fn over(spec: Spec, buffer: Buffer) -> Self {
        let chunk = Chunk {
            bytes: buffer.size(),
            context: buffer.context(),
            outside_writers: usize::from(buffer.is_foreign()).into(),
            buffer: RwLock::new(buffer),
            var: Var::new(),
            version: AtomicU64::new(next_version()),
            derived: Mutex::default(),
            rescue: Mutex::default(),
            support: Mutex::default(),
        };
        Self { chunk: Arc::new(chunk), offset: 0, spec }
    }

    /// An array whose values are unspecified until it is written.
    pub fn empty(shape: impl Into<Shape>, dtype: DType, context: Context) -> Result<Self> {
        Self::allocate(Spec::new(shape, dtype)?, context)
    }

    /// An array whose values are unspecified until a job writes them.
    pub fn allocate(spec: Spec, context: Context) -> Result<Self> {
        let buffer = Buffer::new(context, spec.bytes())?;
        Ok(Self::over(spec, buffer))
    }

    /// A copy of `values`, which are in row-major order.
    pub fn from_slice<T: Element>(values: &[T], shape: impl Into<Shape>, context: Context) -> Result<Self> {
        let spec = Spec::new(shape, T::DTYPE)?;
        Self::from_view(View::new(&spec, bytemuck::cast_slice(values))?, context)
    }

    /// A copy of an array in host memory.
    pub fn from_view(view: View<'_>, context: Context) -> Result<Self> {
        if context.is_gpu() {
            Self::from(view.to_owned(Context::default())?).copy_to(context)
        } else {
            Ok(view.to_owned(context)?.into())
        }
    }

    /// The shape and data type.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The length along each axis.
    pub fn shape(&self) -> &Shape {
        self.spec.shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.spec.dtype()
    }

    /// The device that holds it.
    pub fn context(&self) -> Context {
        self.chunk.context
    }

    /// Waits until the values are there.
    pub fn wait(&self) -> Result<()> {
        Engine::global()?.wait_for(self.var())?;
        Ok(if self.context().is_gpu() { Gpu::of(self.context())?.synchronize() } else { Ok(()) }?)
    }

    /// A view of the same elements in another shape.
    pub fn reshape(&self, shape: impl Into<Shape>) -> Result<Self> {
        let spec = Spec::new(shape, self.dtype())?;
        ensure!(
            spec.size() == self.spec.size(),
            "an array of shape {} cannot take shape {}",
            self.shape(),
            spec.shape()
        );
        Ok(Self { chunk: self.chunk.clone(), offset: self.offset, spec })
    }

    /// A view of a range along the first axis.
    pub fn slice(&self, rows: Range<usize>) -> Result<Self> {
        let mut shape = self.shape().clone();
        let fits = shape.first().is_some_and(|&len| rows.start <= rows.end && rows.end <= len);
        ensure!(fits, "an array of shape {shape} has no rows {rows:?}");
        let row_bytes = shape[1..].iter().product::<usize>() * self.dtype().size();
        shape[0] = rows.len();
        Ok(Self {
            chunk: self.chunk.clone(),
            offset: self.offset + rows.start * row_bytes,
            spec: Spec::new(shape, self.dtype())?,
        })
    }

    /// Changes whenever a write to this memory is pushed. No other memory ever has the same one.
    pub fn version(&self) -> u64 {
        self.chunk.version.load(Ordering::Acquire)
    }

    /// Whether the two are views of one piece of memory.
    pub fn shares_memory_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.chunk, &other.chunk)
    }

    /// Whether the two are the very same elements, in any shapes.
    pub fn coincides_with(&self, other: &Self) -> bool {
        self.shares_memory_with(other) && self.range() == other.range()
    }

    /// Whether the two have an element in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (own, others) = (self.range(), other.range());
        self.shares_memory_with(other) && own.start.max(others.start) < own.end.min(others.end)
    }

    /// What `make` gave for this `recipe` and these sources, as long as none has been written since.
    ///
    /// The result is kept with the first source, so every plan with an equal recipe shares it, and it goes when that
    /// source changes or goes. Each `recipe` keeps one result at most.
    #[doc(hidden)]
    pub fn derived<R: Clone + PartialEq + Send + Sync + 'static>(
        sources: &[&Self],
        recipe: &Arc<R>,
        make: impl FnOnce() -> Result<Vec<Self>>,
    ) -> Result<Vec<Self>> {
        let is_exposed = sources.iter().any(|source| source.chunk.outside_writers.load(Ordering::Acquire) > 0);
        let Some(owner) = sources.first().filter(|_| !is_exposed) else { return make() };
        let describe = |it: &&Self| Source {
            memory: it.address(),
            version: it.version(),
            offset: it.offset,
            spec: it.spec.clone(),
        };
        let sources: Vec<_> = sources.iter().map(describe).collect();
        let mut kept = fork::lock(&owner.chunk.derived);
        if let Some(found) = kept.find(recipe, &sources) {
            return Ok(found.to_vec());
        }
        let arrays = make()?;
        // A view of the owner would keep the owner alive for ever.
        if !arrays.iter().any(|array| array.shares_memory_with(owner)) {
            kept.insert(recipe, sources, arrays.clone());
        }
        Ok(arrays)
    }

    /// Follows the push of a write. Before it, another thread could derive from the old values under the new version.
    pub(crate) fn mark_written(&self) {
        self.chunk.version.store(next_version(), Ordering::Release);
        fork::lock(&self.chunk.derived).clear();
    }

    /// The rows that are not zero, if the last write was by rows.
    pub(crate) fn support(&self) -> Option<Support> {
        let (version, spec, support) = *fork::lock(&self.chunk.support).clone()?;
        let is_private = self.chunk.outside_writers.load(Ordering::Acquire) == 0;
        (version == self.version() && spec == self.spec && is_private).then_some(support)
    }

    /// Follows the push of a write by rows.
    pub(crate) fn set_support(&self, support: Support) {
        let is_whole = self.spec.bytes() == self.chunk.bytes;
        *fork::lock(&self.chunk.support) = is_whole.then(|| Box::new((self.version(), self.spec.clone(), support)));
    }

    pub(crate) fn rescue(&self) -> Rescue {
        let mut asked = fork::lock(&self.chunk.rescue);
        let rescue = asked.upgrade().unwrap_or_default();
        *asked = Arc::downgrade(&rescue);
        rescue
    }

    /// The rescue that must come before a write, with a view of all the memory.
    pub(crate) fn take_rescue(&self) -> Result<Option<(Rescue, Self)>> {
        let Some(rescue) = std::mem::take(&mut *fork::lock(&self.chunk.rescue)).upgrade() else { return Ok(None) };
        let spec = Spec::new([self.chunk.bytes], DType::U8)?;
        Ok(Some((rescue, Self { chunk: self.chunk.clone(), offset: 0, spec })))
    }

    /// This view of a copy of all its memory.
    pub(crate) fn same_part_of(&self, copy: &Self) -> Self {
        Self { chunk: copy.chunk.clone(), ..self.clone() }
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.chunk) > 1
    }

    pub(crate) fn var(&self) -> &Var {
        &self.chunk.var
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.chunk).addr()
    }

    /// The size of the memory that this array keeps alive.
    pub(crate) fn chunk_bytes(&self) -> usize {
        self.chunk.bytes
    }

    /// Where this array lies in its buffer.
    pub(crate) fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.spec.bytes()
    }

    pub(crate) fn lock_shared(&self) -> RwLockReadGuard<'_, Buffer> {
        self.chunk.buffer.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn lock_exclusive(&self) -> RwLockWriteGuard<'_, Buffer> {
        self.chunk.buffer.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({} on {})", self.spec, self.context())
    }
}
