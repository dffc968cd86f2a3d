//! MXNet's format: a count, that many arrays, and then either no names or one for each.

use std::io::{self, Read, Write};

use super::elements::{self, Encoding};
use super::errors::{in_array, invalid};
use super::limits;
use super::source::Source;
use super::stored::{Entry, Form, Record, Stored, StoredView};
use crate::dtype::DType;
use crate::error::Result;
use crate::host_array::HostArray;
use crate::shape::Shape;
use crate::sparse::SparseHostArray;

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

pub(super) const FIRST_CPU: [i32; 2] = [1, 0];
/// The codes of the types that are read as wider ones. MXNet 2.0 added the integers.
const WIDENED: [(i32, Encoding); 5] =
    [(8, Encoding::I16), (9, Encoding::U16), (10, Encoding::U32), (11, Encoding::U64), (12, Encoding::BFloat16)];
const SHORTEST_ARRAY_BYTES: u64 = 4;

pub(super) fn read(source: &mut Source<impl Read>) -> Result<Vec<Entry>> {
    let _magic_and_reserved = source.fixed::<16>()?;
    let count = source.u64()?;
    limits::check_array_count(count)?;
    source.require(count * SHORTEST_ARRAY_BYTES)?;
    let mut entries = Vec::new();
    for index in 0..count {
        let mut form = Form::default();
        let array = read_array(source, &mut form).map_err(|error| in_array(index, error))?;
        entries.push(Entry { name: index.to_string(), array, form });
    }
    let names = source.u64()?;
    if names != 0 && names != count {
        return Err(invalid(format!("the file is damaged: it has {count} arrays but {names} names")));
    }
    for entry in &mut entries[..names as usize] {
        (entry.name, entry.form.has_name) = (read_name(source)?, true);
    }
    Ok(entries)
}

fn read_name(source: &mut Source<impl Read>) -> Result<String> {
    let length = source.u64()?;
    limits::check_name_length(length)?;
    String::from_utf8(source.bytes(length)?)
        .map_err(|error| invalid(format!("the name {:?} is not UTF-8", String::from_utf8_lossy(error.as_bytes()))))
}

pub(super) fn read_array(source: &mut Source<impl Read>, form: &mut Form) -> Result<Stored> {
    let version = source.u32()?;
    let storage = if matches!(version, V2 | V3) { source.i32()? } else { DENSE };
    match storage {
        DENSE | UNDEFINED_STORAGE => {}
        ROW_SPARSE | CSR => form.data_shape = Some(read_shape(source)?),
        _ => return Err(invalid(format!("the storage type {storage} is unknown"))),
    }
    form.is_v3 = version == V3;
    let Some(shape) = read_array_shape(source, version)? else {
        form.none = Some(storage);
        return HostArray::from_slice::<f32>(&[], [0]).map(Stored::Dense);
    };
    form.device = Some([source.i32()?, source.i32()?]);
    let encoding = read_encoding(source)?;
    form.encoding = Some(encoding);
    let mut describe = || Ok::<_, crate::Error>((read_encoding(source)?, read_shape(source)?));
    let (indptr, (indices_encoding, indices_shape)) = match storage {
        DENSE => return elements::read(source, shape, encoding).map(Stored::Dense),
        ROW_SPARSE => (None, describe()?),
        CSR => (Some(describe()?), describe()?),
        _ => return Err(invalid("it has a shape but no storage type")),
    };
    let row = shape.iter().skip(1).filter(|_| storage == ROW_SPARSE);
    let data = elements::read(source, indices_shape.iter().chain(row).copied().collect(), encoding)?;
    let indptr = indptr.map(|(encoding, shape)| elements::read(source, shape, encoding)).transpose()?;
    let indices = elements::read(source, indices_shape, indices_encoding)?;
    SparseHostArray::from_parts(data, indices, indptr, shape).map(Stored::Sparse)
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
    let code = source.i32()?;
    let widened = WIDENED.into_iter().find_map(|(known, encoding)| (known == code).then_some(encoding));
    let encoding = widened.or_else(|| DType::from_code(code).map(Encoding::Plain));
    encoding.ok_or_else(|| elements::unsupported(format_args!("with code {code}")))
}

pub(super) fn write(out: &mut impl Write, records: &[Record<'_>]) -> io::Result<()> {
    out.write_all(&MAGIC)?;
    let reserved = 0;
    write_length(out, reserved)?;
    write_length(out, records.len())?;
    records.iter().try_for_each(|record| write_array(out, record.array, record.form))?;
    // These are the names that `read` makes up, so a list that was loaded is saved as a list.
    if records.iter().enumerate().all(|(index, record)| !record.form.has_name && record.name == index.to_string()) {
        return write_length(out, 0);
    }
    write_length(out, records.len())?;
    records.iter().try_for_each(|record| {
        write_length(out, record.name.len())?;
        out.write_all(record.name.as_bytes())
    })
}

pub(super) fn write_array(out: &mut impl Write, array: StoredView<'_>, form: &Form) -> io::Result<()> {
    let (storage, spec, data, indices) = match array {
        StoredView::Dense(array) => (DENSE, array.spec(), array, [None, None]),
        StoredView::Sparse(array) => {
            let storage = if array.indptr().is_some() { CSR } else { ROW_SPARSE };
            (storage, array.spec(), array.data(), [array.indptr(), Some(array.indices())])
        }
    };
    let (version, storage) =
        (if form.is_v3 || spec.shape().is_empty() { V3 } else { V2 }, form.none.unwrap_or(storage));
    write_ints(out, &[version.cast_signed(), storage])?;
    if matches!(storage, ROW_SPARSE | CSR) {
        write_shape(out, form.data_shape.as_ref().unwrap_or(data.shape()))?;
    }
    if form.none.is_some() {
        return write_ints(out, &[if form.is_v3 { -1 } else { 0 }]);
    }
    write_shape(out, spec.shape())?;
    write_ints(out, &form.device.unwrap_or(FIRST_CPU))?;
    let widened = WIDENED.into_iter().find(|&(_, encoding)| form.encoding == Some(encoding));
    let (code, encoding) = widened.unwrap_or((spec.dtype().code(), Encoding::Plain(spec.dtype())));
    write_ints(out, &[code])?;
    for part in indices.iter().flatten() {
        write_ints(out, &[part.dtype().code()])?;
        write_shape(out, part.shape())?;
    }
    elements::write_as(out, data, encoding)?;
    indices.into_iter().flatten().try_for_each(|part| elements::write(out, part))
}

fn write_shape(out: &mut impl Write, shape: &Shape) -> io::Result<()> {
    write_ints(out, &[shape.len() as i32])?;
    shape.iter().try_for_each(|&length| write_length(out, length))
}

fn write_ints(out: &mut impl Write, values: &[i32]) -> io::Result<()> {
    out.write_all(bytemuck::cast_slice(values))
}

fn write_length(out: &mut impl Write, length: usize) -> io::Result<()> {
    out.write_all(&(length as u64).to_le_bytes())
}
