//! Moves an array's elements between a file and memory.

use std::fmt::Display;
use std::io::{self, Read, Write};

use super::invalid;
use super::source::Source;
use crate::block::Purpose;
use crate::context::Context;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::host_array::{HostArray, View};
use crate::pool::Buffer;
use crate::shape::{Shape, Spec};

/// How a file stores each element.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    LittleEndian(DType),
    BigEndian(DType),
    BFloat16,
}

pub(super) fn unsupported(dtype: impl Display) -> Error {
    let names: Vec<_> = DType::ALL.iter().map(|dtype| dtype.name()).collect();
    invalid(format!("the data type {dtype} is not one of {}, bfloat16", names.join(", ")))
}

pub(super) fn read(source: &mut Source<impl Read>, shape: Shape, encoding: Encoding) -> Result<HostArray> {
    let (dtype, stored_size) = match encoding {
        Encoding::LittleEndian(dtype) | Encoding::BigEndian(dtype) => (dtype, dtype.size()),
        Encoding::BFloat16 => (DType::F32, 2),
    };
    let spec = Spec::new(shape, dtype)?;
    let stored_bytes = spec.size() * stored_size;
    source.require(stored_bytes as u64)?;
    let mut buffer = Buffer::for_purpose(Context::default(), spec.bytes(), Purpose::Load)?;
    source.fill(&mut buffer[..stored_bytes])?;
    match encoding {
        _ if dtype == DType::Bool => buffer.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)),
        Encoding::LittleEndian(_) => {}
        Encoding::BigEndian(_) => buffer.chunks_exact_mut(stored_size).for_each(<[u8]>::reverse),
        Encoding::BFloat16 => widen_bfloat16(&mut buffer),
    }
    HostArray::new(spec, buffer)
}

/// Spreads the first half of `bytes` over all of it, from the back so that nothing unread is overwritten.
fn widen_bfloat16(bytes: &mut [u8]) {
    for index in (0..bytes.len() / 4).rev() {
        let widened = [0, 0, bytes[2 * index], bytes[2 * index + 1]];
        bytes[4 * index..][..4].copy_from_slice(&widened);
    }
}

pub(super) fn write(out: &mut impl Write, array: View<'_>) -> io::Result<()> {
    if array.dtype() != DType::Bool {
        return out.write_all(array.bytes());
    }
    // A view may hold any byte, and other readers expect 0 or 1.
    array.bytes().chunks(1 << 16).try_for_each(|chunk| {
        let normalised: Vec<_> = chunk.iter().map(|&byte| u8::from(byte != 0)).collect();
        out.write_all(&normalised)
    })
}
