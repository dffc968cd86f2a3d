//! MXNet's own encoding as its C API uses it: in memory, for single arrays, and under any file name.

use std::path::Path;

use super::errors::{cannot_write, invalid, naming};
use super::limits::check_names;
use super::params;
use super::source::Source;
use super::staged::Staged;
use super::stored::{Form, Record, Stored, StoredView};
use crate::error::Result;

/// Writes a `.params` file, whatever its ending. Without `names` it holds a list.
///
/// `numpy_shapes` gives the version that MXNet reads after `set_np`.
pub fn save(path: &Path, arrays: &[StoredView<'_>], names: Option<&[&str]>, numpy_shapes: bool) -> Result<()> {
    let form = &Form { has_name: names.is_some(), is_v3: numpy_shapes, ..Form::default() };
    let numbers: Vec<_> = (0..arrays.len()).map(|index| index.to_string()).collect();
    let name = |index: usize| names.and_then(|names| names.get(index).copied()).unwrap_or(&numbers[index]);
    let record = |(index, &array)| Record { name: name(index), array, form };
    let records: Vec<_> = arrays.iter().enumerate().map(record).collect();
    let staged = naming(path, || {
        check_names(records.iter().map(|record| record.name))?;
        let mut staged = Staged::create(path)?;
        params::write(staged.writer(), &records).map_err(|error| cannot_write(path, &error))?;
        Ok(staged)
    });
    staged?.commit()
}

/// One array, as Python's pickles hold it, with MXNet's codes for the type and the number of its device.
pub fn encode(array: StoredView<'_>, device: [i32; 2], numpy_shapes: bool) -> Result<Vec<u8>> {
    let (mut bytes, form) = (Vec::new(), Form { is_v3: numpy_shapes, device: Some(device), ..Form::default() });
    params::write_array(&mut bytes, array, &form).map_err(|error| invalid(error.to_string()))?;
    Ok(bytes)
}

/// Undoes [`encode`], and reads MXNet's older encodings too.
pub fn decode(bytes: &[u8]) -> Result<(Stored, [i32; 2])> {
    let mut form = Form::default();
    let array = params::read_array(&mut Source::new(bytes, bytes.len() as u64), &mut form)?;
    Ok((array, form.device.unwrap_or(params::FIRST_CPU)))
}
