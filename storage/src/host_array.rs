use crate::buffer::Buffer;
use crate::context::Context;
use crate::dtype::{DType, Element};
use crate::error::{Error, Result};
use crate::shape::{Shape, Spec};

/// A dense, row-major array in host memory: what array files hold.
#[derive(Debug)]
pub struct HostArray {
    spec: Spec,
    buffer: Buffer,
}

impl HostArray {
    /// An array of the buffer's bytes, which must be as many as `spec` needs.
    pub fn new(spec: Spec, buffer: Buffer) -> Result<Self> {
        check_host(buffer.context())?;
        View::new(&spec, &buffer)?;
        Ok(Self { spec, buffer })
    }

    /// Zeros in the pool of a CPU context.
    pub fn zeros(shape: impl Into<Shape>, dtype: DType, context: Context) -> Result<Self> {
        check_host(context)?;
        let spec = Spec::new(shape, dtype)?;
        let mut buffer = Buffer::new(context, spec.bytes())?;
        buffer.fill(0);
        Ok(Self { spec, buffer })
    }

    /// A copy of `values` on `cpu(0)`.
    pub fn from_slice<T: Element>(values: &[T], shape: impl Into<Shape>) -> Result<Self> {
        let spec = Spec::new(shape, T::DTYPE)?;
        View::new(&spec, bytemuck::cast_slice(values))?.to_owned(Context::default())
    }

    /// The shape and data type.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Borrows the array.
    pub fn view(&self) -> View<'_> {
        View { spec: &self.spec, bytes: &self.buffer }
    }

    /// The elements. Fails unless `T` is the array's data type.
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        self.view().values()
    }

    /// The same, for writing.
    pub fn values_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        typed_mut(&self.spec, &mut self.buffer)
    }

    /// Takes the array apart without a copy.
    pub fn into_parts(self) -> (Spec, Buffer) {
        (self.spec, self.buffer)
    }
}

/// A borrowed dense, row-major array.
#[derive(Clone, Copy)]
pub struct View<'a> {
    spec: &'a Spec,
    bytes: &'a [u8],
}

impl<'a> View<'a> {
    /// Fails unless there are as many bytes as `spec` needs.
    pub fn new(spec: &'a Spec, bytes: &'a [u8]) -> Result<Self> {
        if bytes.len() != spec.bytes() {
            let (given, needed) = (bytes.len() as f64 / spec.dtype().size() as f64, spec.size());
            return Err(Error::Invalid(format!("an array of {spec} needs {needed} values, but {given} were given")));
        }
        Ok(Self { spec, bytes })
    }

    /// The shape and data type.
    pub fn spec(&self) -> &'a Spec {
        self.spec
    }

    /// The length along each axis.
    pub fn shape(&self) -> &'a Shape {
        self.spec.shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.spec.dtype()
    }

    /// The elements' bytes.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The elements. Fails unless `T` is the array's data type.
    pub fn values<T: Element>(&self) -> Result<&'a [T]> {
        check_dtype::<T>(self.spec)?;
        if self.bytes.is_empty() {
            return Ok(&[]);
        }
        bytemuck::checked::try_cast_slice(self.bytes).map_err(|_| unreadable(self.spec))
    }

    /// A copy in the pool of a CPU context.
    pub fn to_owned(&self, context: Context) -> Result<HostArray> {
        check_host(context)?;
        let mut buffer = Buffer::new(context, self.bytes.len())?;
        buffer.copy_from_slice(self.bytes);
        Ok(HostArray { spec: self.spec.clone(), buffer })
    }
}

/// A dense, row-major array that is borrowed for writing.
pub struct ViewMut<'a> {
    spec: &'a Spec,
    bytes: &'a mut [u8],
}

impl<'a> ViewMut<'a> {
    /// Fails unless there are as many bytes as `spec` needs.
    pub fn new(spec: &'a Spec, bytes: &'a mut [u8]) -> Result<Self> {
        View::new(spec, bytes)?;
        Ok(Self { spec, bytes })
    }

    /// The shape and data type.
    pub fn spec(&self) -> &'a Spec {
        self.spec
    }

    /// Borrows the array for reading.
    pub fn view(&self) -> View<'_> {
        View { spec: self.spec, bytes: self.bytes }
    }

    /// The elements' bytes.
    pub fn bytes(&mut self) -> &mut [u8] {
        self.bytes
    }

    /// The elements. Fails unless `T` is the array's data type.
    pub fn values<T: Element>(&mut self) -> Result<&mut [T]> {
        typed_mut(self.spec, self.bytes)
    }
}

fn typed_mut<'a, T: Element>(spec: &Spec, bytes: &'a mut [u8]) -> Result<&'a mut [T]> {
    check_dtype::<T>(spec)?;
    if bytes.is_empty() {
        return Ok(&mut []);
    }
    if T::DTYPE == DType::Bool {
        // Memory from the pool may hold any byte.
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    bytemuck::checked::try_cast_slice_mut(bytes).map_err(|_| unreadable(spec))
}

fn check_host(context: Context) -> Result<()> {
    if context.is_gpu() {
        return Err(Error::Invalid(format!("a HostArray cannot be on {context}; make an Array of it, and copy that")));
    }
    Ok(())
}

fn check_dtype<T: Element>(spec: &Spec) -> Result<()> {
    if spec.dtype() == T::DTYPE {
        return Ok(());
    }
    Err(Error::Invalid(format!("an array of {spec} cannot be read as {}; cast it first", T::DTYPE)))
}

fn unreadable(spec: &Spec) -> Error {
    Error::Invalid(format!("the bytes of an array of {spec} are misaligned or are not valid values"))
}

impl std::fmt::Debug for View<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "View({})", self.spec)
    }
}

impl std::fmt::Debug for ViewMut<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ViewMut({})", self.spec)
    }
}
