//! The safetensors format: a JSON header that places each array, then the elements with no gaps.

use std::cmp::Reverse;
use std::fmt;
use std::io::{self, Read, Write};

use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serializer};

use super::elements::{self, Encoding};
use super::errors::{in_array, invalid};
use super::limits::{self, check_names};
use super::source::Source;
use super::stored::{Entry, Stored};
use crate::dtype::DType;
use crate::error::Result;
use crate::host_array::View;

const METADATA_KEY: &str = "__metadata__";
const HEADER_ALIGNMENT: usize = 8;

/// The header's entries as written. The library's own type forgets their order and hides duplicates.
struct Header(Vec<(String, TensorInfo)>);

impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from names to tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == METADATA_KEY {
                map.next_value::<IgnoredAny>()?;
            } else {
                self.0.push((name, map.next_value()?));
            }
        }
        Ok(self)
    }
}

pub(super) fn read(source: &mut Source<impl Read>) -> Result<Vec<Entry>> {
    let damaged = |error: &dyn fmt::Display| invalid(format!("the safetensors header is damaged: {error}"));
    let length = source.u64()?;
    limits::check("the length of the safetensors header", length, limits::MAX_SAFETENSORS_HEADER_BYTES)?;
    let Header(entries) = serde_json::from_slice(&source.bytes(length)?).map_err(|error| damaged(&error))?;
    check_names(entries.iter().map(|(name, _)| name.as_str()))?;

    let mut by_offset: Vec<_> = entries.into_iter().enumerate().collect();
    by_offset.sort_by_key(|(_, (_, info))| info.data_offsets);
    let placed = by_offset.iter().map(|(_, entry)| entry.clone()).collect();
    let data_bytes = Metadata::new(None, placed).map_err(|error| damaged(&error))?.data_len() as u64;
    source.require(data_bytes)?;
    if source.left() > data_bytes {
        return Err(damaged(&format_args!("it places {data_bytes} bytes, but {} follow it", source.left())));
    }

    let mut arrays = Vec::new();
    for (position, (name, info)) in by_offset {
        let array = encoding(info.dtype)
            .and_then(|encoding| elements::read(source, info.shape.into(), encoding))
            .map_err(|error| in_array(format_args!("{name:?}"), error))?;
        arrays.push((position, Entry::new(name, Stored::Dense(array))));
    }
    arrays.sort_by_key(|(position, _)| *position);
    Ok(arrays.into_iter().map(|(_, named)| named).collect())
}

fn encoding(stored: Dtype) -> Result<Encoding> {
    match stored {
        Dtype::BF16 => Ok(Encoding::BFloat16),
        Dtype::I16 => Ok(Encoding::I16),
        Dtype::U16 => Ok(Encoding::U16),
        Dtype::U32 => Ok(Encoding::U32),
        Dtype::U64 => Ok(Encoding::U64),
        _ => {
            let dtype = DType::ALL.iter().copied().find(|&dtype| stored_dtype(dtype) == stored);
            dtype.map(Encoding::Plain).ok_or_else(|| elements::unsupported(stored))
        }
    }
}

fn stored_dtype(dtype: DType) -> Dtype {
    match dtype {
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::U8 => Dtype::U8,
        DType::I8 => Dtype::I8,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::Bool => Dtype::BOOL,
    }
}

pub(super) fn write(out: &mut impl Write, arrays: &[(&str, View<'_>)]) -> io::Result<()> {
    if arrays.iter().any(|(name, _)| *name == METADATA_KEY) {
        return Err(io::Error::other(format!("safetensors reserves the name {METADATA_KEY}")));
    }
    // Wide elements go first, so that readers that map the file find every array aligned.
    let mut data_order: Vec<_> = (0..arrays.len()).collect();
    data_order.sort_by_key(|&index| Reverse(arrays[index].1.dtype().size()));
    let (mut offsets, mut end) = (vec![(0, 0); arrays.len()], 0);
    for &index in &data_order {
        let start = end;
        end += arrays[index].1.bytes().len();
        offsets[index] = (start, end);
    }

    let entries = arrays.iter().zip(offsets).map(|((name, array), data_offsets)| {
        (name, TensorInfo { dtype: stored_dtype(array.dtype()), shape: array.shape().to_vec(), data_offsets })
    });
    let mut header = Vec::new();
    serde_json::Serializer::new(&mut header).collect_map(entries)?;
    header.resize(header.len().next_multiple_of(HEADER_ALIGNMENT), b' ');
    let length = header.len() as u64;
    limits::check("the length of the header", length, limits::MAX_SAFETENSORS_HEADER_BYTES)
        .map_err(io::Error::other)?;
    out.write_all(&length.to_le_bytes())?;
    out.write_all(&header)?;
    data_order.into_iter().try_for_each(|index| elements::write(out, arrays[index].1))
}
