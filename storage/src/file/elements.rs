//! Moves an array's elements between a file and memory.

use std::fmt::Display;
use std::io::{self, Read, Write};

use super::errors::invalid;
use super::source::Source;
use crate::block::Purpose;
use crate::buffer::Buffer;
use crate::context::Context;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::host_array::{HostArray, View};
use crate::shape::{Shape, Spec};

const CHUNK_BYTES: usize = 1 << 16;

/// The type of a file's elements. bfloat16, and those that arrays cannot have, are read as one that holds their values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encoding {
    Plain(DType),
    BFloat16,
    I16,
    U16,
    U32,
    U64,
}

impl Encoding {
    pub(super) fn dtype(self) -> DType {
        match self {
            Self::Plain(dtype) => dtype,
            Self::BFloat16 => DType::F32,
            Self::I16 | Self::U16 => DType::I32,
            Self::U32 | Self::U64 => DType::I64,
        }
    }

    pub(super) fn stored_size(self) -> usize {
        if matches!(self, Self::Plain(_) | Self::U64) { self.dtype().size() } else { self.dtype().size() / 2 }
    }

    /// Reads as many elements as `bytes` holds.
    pub(super) fn fill(self, source: &mut Source<impl Read>, bytes: &mut [u8], is_big_endian: bool) -> Result<()> {
        let stored_bytes = bytes.len() / self.dtype().size() * self.stored_size();
        source.fill(&mut bytes[..stored_bytes])?;
        if is_big_endian {
            bytes[..stored_bytes].chunks_exact_mut(self.stored_size()).for_each(<[u8]>::reverse);
        }
        match self {
            Self::Plain(DType::Bool) => bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)),
            Self::BFloat16 => widen(bytes, |[low, high]| [0, 0, low, high]),
            Self::I16 => widen(bytes, |narrow| i32::from(i16::from_le_bytes(narrow)).to_le_bytes()),
            Self::U16 => widen(bytes, |narrow| i32::from(u16::from_le_bytes(narrow)).to_le_bytes()),
            Self::U32 => widen(bytes, |narrow| i64::from(u32::from_le_bytes(narrow)).to_le_bytes()),
            Self::U64 if bytes.as_chunks().0.iter().any(|&value| i64::from_le_bytes(value) < 0) => {
                return Err(invalid("it has a uint64 value that is too large for int64"));
            }
            Self::Plain(_) | Self::U64 => {}
        }
        Ok(())
    }
}

pub(super) fn unsupported(dtype: impl Display) -> Error {
    let names: Vec<_> = DType::ALL.iter().map(|dtype| dtype.name()).collect();
    invalid(format!("the data type {dtype} is not one of {} or another integer type", names.join(", ")))
}

/// The memory for an array, once the file is known to hold it.
pub(super) fn allocate(source: &Source<impl Read>, shape: Shape, encoding: Encoding) -> Result<(Spec, Buffer)> {
    let spec = Spec::new(shape, encoding.dtype())?;
    source.require((spec.size() * encoding.stored_size()) as u64)?;
    let buffer = Buffer::for_purpose(Context::default(), spec.bytes(), Purpose::Load)?;
    Ok((spec, buffer))
}

/// Reads little-endian elements in row-major order.
pub(super) fn read(source: &mut Source<impl Read>, shape: Shape, encoding: Encoding) -> Result<HostArray> {
    let (spec, mut buffer) = allocate(source, shape, encoding)?;
    encoding.fill(source, &mut buffer, false)?;
    HostArray::new(spec, buffer)
}

/// Spreads the first half of `bytes` over all of it, from the back so that nothing unread is overwritten.
fn widen<const NARROW: usize, const WIDE: usize>(bytes: &mut [u8], convert: impl Fn([u8; NARROW]) -> [u8; WIDE]) {
    for index in (0..bytes.len() / WIDE).rev() {
        let widened = convert(bytes.as_chunks().0[index]);
        bytes.as_chunks_mut().0[index] = widened;
    }
}

pub(super) fn write(out: &mut impl Write, array: View<'_>) -> io::Result<()> {
    if array.dtype() != DType::Bool {
        return out.write_all(array.bytes());
    }
    // A view may hold any byte, and other readers expect 0 or 1.
    array.bytes().chunks(CHUNK_BYTES).try_for_each(|chunk| {
        let normalised: Vec<_> = chunk.iter().map(|&byte| u8::from(byte != 0)).collect();
        out.write_all(&normalised)
    })
}

/// Writes elements as they were before they were read in this encoding.
pub(super) fn write_as(out: &mut impl Write, array: View<'_>, encoding: Encoding) -> io::Result<()> {
    let (wide, narrow) = (encoding.dtype().size(), encoding.stored_size());
    if wide == narrow {
        return write(out, array);
    }
    let start = if encoding == Encoding::BFloat16 { wide - narrow } else { 0 };
    array.bytes().chunks_exact(wide).try_for_each(|value| out.write_all(&value[start..][..narrow]))
}
