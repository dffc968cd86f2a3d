//! MXNet's format: a count, that many arrays, and then either no names or one for each.

use std::io::{self, Read, Write};

use super::elements::{self, Encoding};
use super::source::Source;
use super::sparse::Densifier;
use super::{NamedArrays, in_array, invalid, limits};
use crate::dtype::DType;
use crate::error::Result;
use crate::host_array::{HostArray, View};
use crate::shape::Shape;

pub(super) const MAGIC: [u8; 8] = 0x112u64.to_le_bytes();

/// Axes are 64 bits wide. Before it an array had no mark, and began with its rank.
const V1: u32 = 0xF993_FAC8;
/// Adds the storage type.
const V2: u32 = 0xF993_FAC9;
/// NumPy's shapes: rank 0 is a scalar, and -1 stands for unknown.
const V3: u32 = 0xF993_FACA;

const DENSE: i32 = 0;
const ROW_SPARSE: i32 = 1;
const CSR: i32 = 2;
const UNDEFINED_STORAGE: i32 = -1;

const CPU: i32 = 1;
const BFLOAT16: i32 = 12;
const SHORTEST_ARRAY_BYTES: u64 = 4;

pub(super) fn read(source: &mut Source<impl Read>) -> Result<NamedArrays> {
    let _magic_and_reserved = source.fixed::<16>()?;
    let count = source.u64()?;
    limits::check_array_count(count)?;
    source.require(count * SHORTEST_ARRAY_BYTES)?;
    let mut densifier = Densifier::default();
    let arrays = (0..count)
        .map(|index| read_array(source, &mut densifier).map_err(|error| in_array(index, error)))
        .collect::<Result<Vec<_>>>()?;
    let names: Vec<_> = match source.u64()? {
        0 => (0..count).map(|index| index.to_string()).collect(),
        names if names == count => (0..count).map(|_| read_name(source)).collect::<Result<_>>()?,
        names => return Err(invalid(format!("the file is damaged: it has {count} arrays but {names} names"))),
    };
    Ok(names.into_iter().zip(arrays).collect())
}

fn read_name(source: &mut Source<impl Read>) -> Result<String> {
    let length = source.u64()?;
    limits::check_name_length(length)?;
    String::from_utf8(source.bytes(length)?)
        .map_err(|error| invalid(format!("the name {:?} is not UTF-8", String::from_utf8_lossy(error.as_bytes()))))
}

fn read_array(source: &mut Source<impl Read>, densifier: &mut Densifier) -> Result<HostArray> {
    let version = source.u32()?;
    let storage = if matches!(version, V2 | V3) { source.i32()? } else { DENSE };
    match storage {
        DENSE | UNDEFINED_STORAGE => {}
        // The shape of the stored values. MXNet writes it without waiting for the array, so it can be stale, and the
        // indices tell it too.
        ROW_SPARSE | CSR => drop(read_shape(source)?),
        _ => return Err(invalid(format!("the storage type {storage} is unknown"))),
    }
    let Some(shape) = read_array_shape(source, version)? else {
        return HostArray::from_slice::<f32>(&[], [0]);
    };
    let _device = source.fixed::<8>()?;
    let encoding = read_encoding(source)?;
    match storage {
        DENSE => elements::read(source, shape, encoding),
        ROW_SPARSE => {
            let (rows_encoding, rows_shape) = (read_encoding(source)?, read_shape(source)?);
            let values_shape = rows_shape.iter().chain(shape.iter().skip(1)).copied().collect();
            let values = elements::read(source, values_shape, encoding)?;
            let rows = elements::read(source, rows_shape, rows_encoding)?;
            densifier.row_sparse(shape, values.view(), rows.view())
        }
        CSR => {
            let (starts_encoding, starts_shape) = (read_encoding(source)?, read_shape(source)?);
            let (columns_encoding, columns_shape) = (read_encoding(source)?, read_shape(source)?);
            let values = elements::read(source, columns_shape.clone(), encoding)?;
            let row_starts = elements::read(source, starts_shape, starts_encoding)?;
            let columns = elements::read(source, columns_shape, columns_encoding)?;
            densifier.csr(shape, values.view(), row_starts.view(), columns.view())
        }
        _ => Err(invalid("it has a shape but no storage type")),
    }
}

/// `None` for the "none" array, a handle that was never given a value. Nothing follows its shape.
fn read_array_shape(source: &mut Source<impl Read>, version: u32) -> Result<Option<Shape>> {
    let lengths = match version {
        V1 | V2 | V3 => match source.i32()? {
            -1 => return Ok(None),
            rank => read_lengths(source, rank.cast_unsigned())?,
        },
        rank => {
            limits::check_rank(rank.into())
                .map_err(|_| invalid(format!("the file is damaged: {rank:#x} marks no known encoding")))?;
            (0..rank).map(|_| source.u32().map(i64::from)).collect::<Result<_>>()?
        }
    };
    let is_none = if version == V3 { lengths.contains(&-1) } else { lengths.is_empty() };
    if is_none { Ok(None) } else { to_shape(&lengths).map(Some) }
}

fn read_shape(source: &mut Source<impl Read>) -> Result<Shape> {
    let rank = source.u32()?;
    to_shape(&read_lengths(source, rank)?)
}

fn read_lengths(source: &mut Source<impl Read>, rank: u32) -> Result<Vec<i64>> {
    limits::check_rank(rank.into())?;
    (0..rank).map(|_| source.i64()).collect()
}

fn to_shape(lengths: &[i64]) -> Result<Shape> {
    let to_length = |&length| usize::try_from(length).map_err(|_| invalid(format!("an axis has length {length}")));
    lengths.iter().map(to_length).collect()
}

fn read_encoding(source: &mut Source<impl Read>) -> Result<Encoding> {
    match source.i32()? {
        BFLOAT16 => Ok(Encoding::BFloat16),
        code => DType::from_code(code)
            .map(Encoding::LittleEndian)
            .ok_or_else(|| elements::unsupported(format_args!("with code {code}"))),
    }
}

pub(super) fn write(out: &mut impl Write, arrays: &[(&str, View<'_>)]) -> io::Result<()> {
    out.write_all(&MAGIC)?;
    let reserved = 0;
    write_length(out, reserved)?;
    write_length(out, arrays.len())?;
    for (_, array) in arrays {
        write_array(out, *array)?;
    }
    // These are the names that `read` makes up, so a list that was loaded is saved as a list.
    if arrays.iter().enumerate().all(|(index, (name, _))| *name == index.to_string()) {
        return write_length(out, 0);
    }
    write_length(out, arrays.len())?;
    arrays.iter().try_for_each(|(name, _)| {
        write_length(out, name.len())?;
        out.write_all(name.as_bytes())
    })
}

fn write_array(out: &mut impl Write, array: View<'_>) -> io::Result<()> {
    let shape = array.shape();
    let version = if shape.is_empty() { V3 } else { V2 };
    out.write_all(bytemuck::cast_slice(&[version.cast_signed(), DENSE, shape.len() as i32]))?;
    shape.iter().try_for_each(|&length| write_length(out, length))?;
    let device_id = 0;
    out.write_all(bytemuck::cast_slice(&[CPU, device_id, array.dtype().code()]))?;
    elements::write(out, array)
}

fn write_length(out: &mut impl Write, length: usize) -> io::Result<()> {
    out.write_all(&(length as u64).to_le_bytes())
}
