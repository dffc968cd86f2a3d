//! NumPy's format for one array: a Python dictionary that describes it, then its elements.

use std::io::{self, Read, Write};

use super::elements::{self, Encoding};
use super::errors::invalid;
use super::limits;
use super::source::Source;
use crate::dtype::DType;
use crate::error::Result;
use crate::host_array::{HostArray, View};
use crate::shape::{Shape, Spec};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy pads the header so that the elements start on a multiple of this.
const ALIGNMENT: usize = 64;
/// How MXNet 2.0 describes bfloat16, which NumPy lacks.
const BFLOAT16: &str = "[('bfloat16','<u2')]";

pub(super) fn read(source: &mut Source<impl Read>) -> Result<HostArray> {
    let header = read_header(source)?;
    let fields = (descr(&header), is_fortran_order(&header), shape(&header));
    let (Some(descr), Some(is_fortran_order), Some(shape)) = fields else {
        return Err(invalid("the .npy header is damaged: it needs a descr, a fortran_order and a shape"));
    };
    let (encoding, is_big_endian) = (encoding(descr)?, descr.starts_with('>'));
    let (spec, mut buffer) = elements::allocate(source, shape, encoding)?;
    let mut fill = |bytes: &mut [u8]| encoding.fill(source, bytes, is_big_endian);
    if is_fortran_order { fill_by_columns(&spec, &mut buffer, fill) } else { fill(&mut buffer) }?;
    HostArray::new(spec, buffer)
}

/// The dictionary without whitespace and with single quotes.
fn read_header(source: &mut Source<impl Read>) -> Result<String> {
    let [magic @ .., major, minor] = source.fixed::<8>()?;
    let length = match major {
        _ if magic != MAGIC => return Err(invalid("this is not in the .npy format")),
        1 => u16::from_le_bytes(source.fixed()?).into(),
        2 | 3 => source.u32()?.into(),
        _ => return Err(invalid(format!("version {major}.{minor} of the .npy format is unknown"))),
    };
    limits::check("the length of the .npy header", length, limits::MAX_NPY_HEADER_BYTES)?;
    Ok(String::from_utf8_lossy(&source.bytes(length)?).replace(char::is_whitespace, "").replace('"', "'"))
}

fn descr(header: &str) -> Option<&str> {
    let (_, value) = header.split_once("'descr':")?;
    match value.strip_prefix('\'') {
        Some(quoted) => Some(quoted.split_once('\'')?.0),
        None => value.get(..=value.find(']')?),
    }
}

fn is_fortran_order(header: &str) -> Option<bool> {
    match header.split_once("'fortran_order':")?.1.split([',', '}']).next()? {
        "True" => Some(true),
        "False" => Some(false),
        _ => None,
    }
}

fn shape(header: &str) -> Option<Shape> {
    let (lengths, _) = header.split_once("'shape':(")?.1.split_once(')')?;
    // Python 2 ends its long integers with an L.
    lengths.split_terminator(',').map(|length| length.trim_end_matches('L').parse().ok()).collect()
}

fn encoding(descr: &str) -> Result<Encoding> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    if let Some(&dtype) = DType::ALL.iter().find(|&&dtype| type_code(dtype) == code) {
        return Ok(Encoding::Plain(dtype));
    }
    match code {
        "i2" => Ok(Encoding::I16),
        "u2" => Ok(Encoding::U16),
        "u4" => Ok(Encoding::U32),
        "u8" => Ok(Encoding::U64),
        BFLOAT16 => Ok(Encoding::BFloat16),
        _ if code.starts_with('O') => Err(invalid("it holds Python objects as a pickle, which mxrs never evaluates")),
        _ => Err(elements::unsupported(format_args!("{descr:?}"))),
    }
}

fn type_code(dtype: DType) -> &'static str {
    match dtype {
        DType::F16 => "f2",
        // NumPy has no bfloat16.
        DType::F32 | DType::BF16 => "f4",
        DType::F64 => "f8",
        DType::U8 => "u1",
        DType::I8 => "i1",
        DType::I32 => "i4",
        DType::I64 => "i8",
        DType::Bool => "b1",
    }
}

/// Places elements that arrive with the first axis changing fastest, a few at a time so that none is held twice.
fn fill_by_columns(spec: &Spec, array: &mut [u8], mut next: impl FnMut(&mut [u8]) -> Result<()>) -> Result<()> {
    const CHUNK_BYTES: usize = 1 << 16;
    let (shape, size) = (spec.shape(), spec.dtype().size());
    let strides: Vec<_> = (0..shape.len()).map(|axis| size * shape[axis + 1..].iter().product::<usize>()).collect();
    let (mut chunk, mut position, mut offset) = (Vec::new(), [0; Spec::MAX_RANK], 0);
    for start in (0..array.len()).step_by(CHUNK_BYTES) {
        chunk.resize(CHUNK_BYTES.min(array.len() - start), 0);
        next(&mut chunk)?;
        for element in chunk.chunks_exact(size) {
            array[offset..][..size].copy_from_slice(element);
            for axis in 0..shape.len() {
                position[axis] += 1;
                offset += strides[axis];
                if position[axis] < shape[axis] {
                    break;
                }
                position[axis] = 0;
                offset -= strides[axis] * shape[axis];
            }
        }
    }
    Ok(())
}

pub(super) fn write(out: &mut impl Write, array: View<'_>) -> io::Result<()> {
    let order = if array.dtype().size() == 1 { '|' } else { '<' };
    write_header(out, &format!("{order}{}", type_code(array.dtype())), array.shape())?;
    if array.dtype() == DType::BF16 {
        return array.bytes().as_chunks().0.iter().try_for_each(|&[low, high]| out.write_all(&[0, 0, low, high]));
    }
    elements::write(out, array)
}

/// Writes one string of bytes.
pub(super) fn write_text(out: &mut impl Write, text: &str) -> io::Result<()> {
    write_header(out, &format!("|S{}", text.len()), &Shape::default())?;
    out.write_all(text.as_bytes())
}

fn write_header(out: &mut impl Write, descr: &str, shape: &Shape) -> io::Result<()> {
    let dictionary = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
    let version = [1, 0];
    let preamble = MAGIC.len() + version.len() + size_of::<u16>();
    let length = (preamble + dictionary.len() + 1).next_multiple_of(ALIGNMENT) - preamble;
    out.write_all(&[MAGIC, &version, &(length as u16).to_le_bytes()].concat())?;
    out.write_all(format!("{dictionary:width$}\n", width = length - 1).as_bytes())
}
