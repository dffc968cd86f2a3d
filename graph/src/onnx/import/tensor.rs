//! Reads a tensor's values, from the model's file or from one beside it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path};

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Error, Result};
use mxrs_storage::{Buffer, Context, DType, HostArray, Shape, Spec, file};

use super::wire::Tensor;
use crate::onnx::proto::data_type;

/// In the order of their codes, from 1.
const TYPE_NAMES: &str = "float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 complex64 \
    complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0";

pub(super) fn dtype_of(code: i64) -> Result<DType> {
    let found = DType::ALL.iter().find(|&&dtype| i64::from(data_type(dtype)) == code);
    found.copied().ok_or_else(|| {
        let name = TYPE_NAMES.split_whitespace().zip(1..).find(|known| known.1 == code);
        Error::Invalid(format!("mxrs has no data type {}", name.map_or(code.to_string(), |known| known.0.into())))
    })
}

/// Reads tensors for the model at a path.
pub(super) struct Tensors<'a> {
    model: &'a Path,
    /// How much has been read from each file beside it, which is no more than the file has unless tensors overlap.
    taken: Vec<(std::path::PathBuf, u64)>,
}

impl<'a> Tensors<'a> {
    pub(super) fn new(model: &'a Path) -> Self {
        Self { model, taken: Vec::new() }
    }

    /// The files beside the model that have been read.
    pub(super) fn into_files(self) -> Vec<std::path::PathBuf> {
        self.taken.into_iter().map(|(path, _)| path).collect()
    }

    pub(super) fn read(&mut self, tensor: &Tensor) -> Result<Array> {
        let shape: Option<Shape> = tensor.dims.iter().map(|&len| len.try_into().ok()).collect();
        let Some(shape) = shape else { bail!("its shape has a negative length") };
        let spec = Spec::new(shape, dtype_of(tensor.data_type.into())?)?;
        let mut buffer = if tensor.is_external {
            let (mut file, mut buffer) = (self.open(tensor, spec.bytes() as u64)?, buffer_for(&spec)?);
            file.read_exact(&mut buffer)?;
            buffer
        } else {
            inline(tensor, &spec)?
        };
        if spec.dtype() == DType::Bool {
            buffer.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(HostArray::new(spec, buffer)?.into())
    }

    /// The file that has a tensor's values, at their start.
    fn open(&mut self, tensor: &Tensor, bytes: u64) -> Result<File> {
        let entry = |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|it| it.value.as_str());
        let number = |key: &str| {
            let parse = |text: &str| text.parse::<u64>().or_else(|_| bail!("its {key} {text:?} is no number"));
            entry(key).map(parse).transpose()
        };
        let (location, offset) = (Path::new(entry("location").unwrap_or_default()), number("offset")?.unwrap_or(0));
        let stays_inside = location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, "its values are in {location:?}, which is not beside the model");
        let path = self.model.with_file_name(location);
        let (mut file, length) = file::open_regular(&path)?;
        // A cache may link both the model and its data into one other folder.
        let (real, model) = (path.canonicalize()?, self.model.canonicalize()?);
        let folders = [self.model.with_file_name(".").canonicalize()?, model.with_file_name("")];
        let is_beside = folders.iter().any(|folder| real.starts_with(folder));
        ensure!(is_beside, "its values are in {location:?}, which is a link that leads away from the model");

        let claimed = number("length")?.unwrap_or(bytes);
        ensure!(claimed == bytes, "its shape needs {bytes} bytes, but its length is {claimed}");
        let shown = path.display();
        ensure!(offset.saturating_add(bytes) <= length, "{shown} is cut off: it ends before the tensor does");
        let at = self.taken.iter().position(|(known, _)| *known == real).unwrap_or_else(|| {
            self.taken.push((real, 0));
            self.taken.len() - 1
        });
        self.taken[at].1 += bytes;
        ensure!(self.taken[at].1 / 4 <= length, "the model's tensors take the same bytes of {shown} over and over");
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }
}

fn buffer_for(spec: &Spec) -> Result<Buffer> {
    Ok(Buffer::new(Context::default(), spec.bytes())?)
}

fn inline(tensor: &Tensor, spec: &Spec) -> Result<Buffer> {
    let narrowed: Vec<u8>;
    let bytes: &[u8] = match (&tensor.raw_data, spec.dtype()) {
        (Some(raw), _) => raw,
        (None, DType::F32) => bytemuck::cast_slice(&tensor.float_data),
        (None, DType::F64) => bytemuck::cast_slice(&tensor.double_data),
        (None, DType::I64) => bytemuck::cast_slice(&tensor.int64_data),
        (None, dtype @ (DType::I32 | DType::F16 | DType::BF16 | DType::I8 | DType::U8 | DType::Bool)) => {
            let low_bytes = |value: &i32| value.to_le_bytes().into_iter().take(dtype.size());
            narrowed = tensor.int32_data.iter().flat_map(low_bytes).collect();
            &narrowed
        }
    };
    ensure!(bytes.len() == spec.bytes(), "{spec} needs {} bytes, but it has {}", spec.bytes(), bytes.len());
    let mut buffer = buffer_for(spec)?;
    buffer.copy_from_slice(bytes);
    Ok(buffer)
}
