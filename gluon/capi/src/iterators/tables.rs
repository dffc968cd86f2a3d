//! The iterators whose samples are rows of two arrays in memory.

use std::path::Path;

use mxrs_autograd::{Context, DType, Element, NDArray};
use mxrs_base::{Result, ensure};
use mxrs_gluon::data::{Dataset, Mnist};
use mxrs_storage::file::read_lines;

use super::batches::{Batches, Load, Rest};
use crate::attributes::Attributes;

fn rows_of(data: NDArray, labels: NDArray) -> Box<Load> {
    Box::new(move |samples| {
        let ids: Vec<_> = samples.iter().map(|&sample| sample as u64).collect();
        let rows = NDArray::from_slice::<i64>(bytemuck::cast_slice(&ids), [ids.len()], data.context())?;
        Ok((data.take(&rows, 0)?, labels.take(&rows, 0)?, ids))
    })
}

fn read_numbers<T: Element + std::str::FromStr>(path: &Path, row: &[usize]) -> Result<NDArray> {
    let width: usize = mxrs_storage::Shape::from(row).size();
    let rows = read_lines(path, |at, line| {
        let number = |field: &str| {
            let bare = field.trim().trim_matches('"');
            bare.parse::<T>().map_err(|_| format!("line {at}: {field:?} is not a number of type {}", T::DTYPE))
        };
        let numbers: Vec<_> = line.split_terminator(',').map(number).collect::<Result<_, _>>()?;
        let count = numbers.len();
        if count == width {
            Ok(numbers)
        } else {
            Err(format!("line {at} has {count} numbers, where shape {row:?} needs {width}"))
        }
    })?;
    NDArray::from_slice(&rows.concat(), [&[rows.len()], row].concat(), Context::default())
}

pub fn csv(settings: &Attributes) -> Result<Batches> {
    let dtype = settings.or("dtype", DType::F32)?;
    let read = |path: String, row: Vec<usize>| match dtype {
        DType::I32 => read_numbers::<i32>(path.as_ref(), &row),
        DType::I64 => read_numbers::<i64>(path.as_ref(), &row),
        _ => read_numbers::<f64>(path.as_ref(), &row)?.astype(dtype),
    };
    let data = read(settings.require("data_csv")?, settings.require("data_shape")?)?;
    let labels = match settings.get::<String>("label_csv")?.filter(|path| path != "NULL") {
        Some(path) => read(path, settings.or("label_shape", vec![1])?)?,
        None => NDArray::full([data.shape()[0], 1], 0.0, dtype, data.context())?,
    };
    let (len, labelled) = (data.shape()[0], labels.shape()[0]);
    ensure!(labelled >= len, "its label_csv has {labelled} rows, and its data_csv {len}");
    let labels = if labels.spec().size() == labelled { labels.reshape([-1])? } else { labels };
    Batches::as_set(settings, len, rows_of(data, labels))
}

pub fn mnist(settings: &Attributes) -> Result<Batches> {
    let path = |key, default: &str| settings.or(key, default.to_owned());
    let digits =
        Mnist::from_files(path("image", "./train-images-idx3-ubyte")?, path("label", "./train-labels-idx1-ubyte")?)?;
    let (len, is_flat) = (digits.len(), settings.or("flat", false)?);
    let load = move |samples: &[usize]| {
        let (images, labels): (Vec<_>, Vec<_>) = samples.iter().map(|&at| digits.get(at)).collect::<Result<_>>()?;
        let stacked = |arrays: &[NDArray]| NDArray::stack(&arrays.iter().collect::<Vec<_>>(), 0)?.astype(DType::F32);
        let (images, side) = ((stacked(&images)? / 256.0)?, |axis: usize| images[0].shape()[axis] as isize);
        let images = if is_flat { images.reshape([0, -1]) } else { images.reshape([0, 1, side(0), side(1)]) };
        Ok((images?, stacked(&labels)?.reshape([-1])?, samples.iter().map(|&at| at as u64).collect()))
    };
    Batches::new(
        settings,
        len,
        settings.or("batch_size", 128)?,
        Rest::Dropped,
        settings.or("shuffle", true)?,
        Box::new(load),
    )
}
