//! A zip of `.npy` files, as NumPy and MXNet 2.0 write it.
//!
//! MXNet stores a sparse array as a folder of `data`, `indices`, `shape`, `format` and, for CSR, `indptr`.
//! SciPy stores one CSR matrix in the same way, without a folder.

use std::collections::HashMap;
use std::io::{self, Read, Seek, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::errors::{cannot_read, in_array, invalid};
use super::source::Source;
use super::stored::{Entry, Record, Stored, StoredView};
use super::{limits, npy};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::host_array::{HostArray, View};
use crate::sparse::{SparseHostArray, StorageType, as_indices};

/// A zip starts with its first member or, if it has none, with its end record.
pub(super) const MAGICS: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];
/// Deflate spends at least two bits on a run of 258 bytes.
const MAX_DEFLATE_RATIO: u64 = 1032;
const SPARSE_PARTS: [&str; 6] = ["data", "indices", "indptr", "shape", "format", "_is_array"];
const MAX_FORMAT_MEMBER_BYTES: u64 = 512;
/// Members from this size on need zip64, with room for the `.npy` header.
const ZIP64_FROM_BYTES: usize = u32::MAX as usize - (1 << 16);

pub(super) struct Npz<R> {
    archive: ZipArchive<R>,
    /// The members without their ending, in order.
    names: Vec<String>,
    indices: HashMap<String, usize>,
}

/// Reads the list of members, and refuses a zip that holds anything but arrays or claims more than it can hold.
pub(super) fn open<R: Read + Seek>(file: R, length: u64) -> Result<Npz<R>> {
    let archive = ZipArchive::new(file).map_err(damaged)?;
    let metadata = archive.metadata();
    limits::check_array_count(metadata.len() as u64)?;
    if metadata.has_duplicate_names() {
        return Err(invalid("two arrays are named the same"));
    }
    let (mut names, mut indices, mut stranger, mut packed_bytes) = (Vec::new(), HashMap::new(), None, 0u64);
    for index in 0..metadata.len() {
        let entry = metadata.entry(index).map_err(damaged)?;
        let member = entry.name().map_err(damaged)?;
        let ratio = if entry.compression() == CompressionMethod::Stored { 1 } else { MAX_DEFLATE_RATIO };
        // Summed, since members that overlap could each claim the whole file.
        packed_bytes = packed_bytes.saturating_add(entry.compressed_size());
        match member.strip_suffix(".npy") {
            Some(_) if packed_bytes > length || entry.size() > entry.compressed_size().saturating_mul(ratio) => {
                return Err(invalid(format!("the zip is damaged: {member:?} claims more than the file holds")));
            }
            Some(name) => {
                names.push(name.to_owned());
                indices.insert(name.to_owned(), index);
            }
            None if member.rsplit('/').next() == Some("data.pkl") => {
                return Err(invalid(
                    "this is a PyTorch zip, which mxrs does not read; save its tensors as .safetensors",
                ));
            }
            None if entry.is_dir() => {}
            None => stranger = stranger.or_else(|| Some(member.into_owned())),
        }
    }
    match stranger {
        Some(member) => Err(invalid(format!("this zip holds {member:?}, which is not a .npy array; unpack it first"))),
        None => Ok(Npz { archive, names, indices }),
    }
}

pub(super) fn read(file: impl Read + Seek, length: u64) -> Result<Vec<Entry>> {
    let mut npz = open(file, length)?;
    let names = std::mem::take(&mut npz.names);
    let mut sparse_folders = HashMap::new();
    for (folder, _) in names.iter().map(|name| folder_and_part(name)).filter(|(_, part)| *part == "format") {
        if let Some(stype) = npz.sparse_format(folder)? {
            sparse_folders.insert(folder, stype);
        }
    }
    let mut entries = Vec::new();
    for name in &names {
        let (folder, part) = folder_and_part(name);
        let (name, array) = match sparse_folders.get(folder) {
            Some(&stype) if part == "format" => {
                (folder.strip_suffix('/').unwrap_or("0"), npz.sparse_array(folder, stype).map(Stored::Sparse))
            }
            Some(_) if SPARSE_PARTS.contains(&part) => continue,
            _ => (name.as_str(), npz.array(name).map(Stored::Dense)),
        };
        entries.push(Entry::new(name, array.map_err(|error| in_array(format_args!("{name:?}"), error))?));
    }
    Ok(entries)
}

/// The folder keeps its slash.
fn folder_and_part(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('/').map_or(0, |slash| slash + 1))
}

impl<R: Read + Seek> Npz<R> {
    fn member(&mut self, name: &str) -> Result<(impl Read + use<'_, R>, u64)> {
        let index = *self.indices.get(name).ok_or_else(|| invalid(format!("the zip lacks {name}.npy")))?;
        let member = self.archive.by_index(index).map_err(damaged)?;
        let length = member.size();
        Ok((member, length))
    }

    fn array(&mut self, name: &str) -> Result<HostArray> {
        let (mut member, length) = self.member(name)?;
        let array = npy::read(&mut Source::new(&mut member, length))?;
        // The checksum is compared only at a member's end.
        io::copy(&mut member, &mut io::sink()).map_err(cannot_read)?;
        Ok(array)
    }

    /// MXNet garbles the header of `format.npy`, so only the text after it counts.
    fn sparse_format(&mut self, folder: &str) -> Result<Option<StorageType>> {
        let (member, _) = self.member(&format!("{folder}format"))?;
        let mut bytes = Vec::new();
        member.take(MAX_FORMAT_MEMBER_BYTES).read_to_end(&mut bytes).map_err(cannot_read)?;
        let is_text = bytes.windows(3).any(|window| window.eq_ignore_ascii_case(b"'|s"));
        match bytes.rsplit(|&byte| byte == b'\n').next().filter(|_| is_text) {
            Some(b"row_sparse") => Ok(Some(StorageType::RowSparse)),
            Some(b"csr") => Ok(Some(StorageType::Csr)),
            Some(b"csc" | b"coo" | b"bsr" | b"dia") => Err(invalid("this SciPy matrix is not CSR; save its tocsr()")),
            _ => Ok(None),
        }
    }

    fn sparse_array(&mut self, folder: &str, stype: StorageType) -> Result<SparseHostArray> {
        let mut part = |part: &str| self.array(&format!("{folder}{part}"));
        let shape = as_indices(part("shape")?)?.view().values::<i64>()?.iter().map(|&len| len as usize).collect();
        let indptr = (stype == StorageType::Csr).then(|| part("indptr")).transpose()?;
        SparseHostArray::from_parts(part("data")?, part("indices")?, indptr, shape)
    }
}

fn damaged(error: ZipError) -> Error {
    match error {
        ZipError::InvalidArchive(_) | ZipError::Io(_) => invalid(format!("the zip is cut off or damaged ({error})")),
        _ => invalid(format!("the zip cannot be read ({error})")),
    }
}

pub(super) fn write(out: &mut impl Write, records: &[Record<'_>]) -> io::Result<()> {
    let mut out = HeldError { out, error: None };
    // As a stream, since a pipe cannot seek.
    let mut zip = ZipWriter::new_stream(&mut out);
    let options = |bytes: usize| {
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(bytes >= ZIP64_FROM_BYTES)
    };
    for Record { name, array, .. } in records {
        let mut member = |part: &str, array: View<'_>| {
            zip.start_file(
                format!("{name}{part}.npy"),
                options(array.bytes().len() * (1 + usize::from(array.dtype() == DType::BF16))),
            )?;
            npy::write(&mut zip, array)
        };
        match *array {
            StoredView::Dense(array) => member("", array)?,
            StoredView::Sparse(array) => {
                let lengths: Vec<_> = array.spec().shape().iter().map(|&len| len as i64).collect();
                member("/shape", HostArray::from_slice(&lengths, [lengths.len()]).map_err(io::Error::other)?.view())?;
                member("/data", array.data())?;
                member("/indices", array.indices())?;
                array.indptr().map_or(Ok(()), |indptr| member("/indptr", indptr))?;
                zip.start_file(format!("{name}/format.npy"), options(0))?;
                npy::write_text(&mut zip, array.stype().name())?;
            }
        }
    }
    zip.finish()?;
    out.error.map_or(Ok(()), Err)
}

/// Keeps the first failure from a `ZipWriter`, which would try again when dropped and complain on stderr.
struct HeldError<W> {
    out: W,
    error: Option<io::Error>,
}

impl<W: Write> Write for HeldError<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.error = self.error.take().or_else(|| self.out.write_all(bytes).err());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.error = self.error.take().or_else(|| self.out.flush().err());
        Ok(())
    }
}
