//! Matches a file's arrays to the inputs that an ONNX model declares.

use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use mxrs_gluon::graph::{Array, OnnxInput, OnnxModel};
use mxrs_gluon::prelude::*;

use super::photos::is_photo;

/// An array for each input, in its data type. Those without names go to the inputs that are still open, in order.
pub fn onnx_arrays(model: &OnnxModel, files: &[PathBuf]) -> Result<Vec<(String, Array)>> {
    let (inputs, mut arrays) = (model.inputs(), vec![None; model.inputs().len()]);
    for path in files {
        let shown = path.display();
        let file = autograd::load(path).map_err(|error| match path.is_file() && is_photo(path) {
            true => anyhow!("{shown} is a photo; give it with --image"),
            false => error.into(),
        })?;
        let open = Vec::from_iter((0..inputs.len()).filter(|&at| arrays[at].is_none()));
        let is_the_only_one = file.len() == 1 && open.len() == 1;
        for (name, array) in file {
            let position = if is_the_only_one { Some(0) } else { name.trim_start_matches("arr_").parse().ok() };
            let at =
                inputs.iter().position(|input| input.name == name).or_else(|| open.get::<usize>(position?).copied());
            let names = || Vec::from_iter(inputs.iter().take(8).map(|input| &input.name));
            let at = at.with_context(|| format!("{shown}: the model has no input {name:?}; it takes {:?}", names()))?;
            let is_new = arrays[at].replace(converted(&array, &inputs[at]).context(shown.to_string())?).is_none();
            ensure!(is_new, "{shown}: {:?} is given twice", inputs[at].name);
        }
    }
    let named = |(input, array): (&OnnxInput, Option<Array>)| {
        let (name, advice) = (&input.name, "name a file with --input, or photos with --image");
        Ok((
            name.clone(),
            array.with_context(|| format!("no array is given for the input {name:?}; {advice}. It takes {input}"))?,
        ))
    };
    inputs.iter().zip(arrays).map(named).collect()
}

/// Floats may be rounded. Integers must stay what they are.
fn converted(array: &NDArray, input: &OnnxInput) -> Result<Array> {
    if array.dtype() == input.dtype {
        return Ok(array.array()?.clone());
    }
    let cast = array.astype(input.dtype)?;
    let values = |array: &NDArray| array.astype(DType::F64)?.to_vec::<f64>();
    let is_kept = input.dtype.is_float() || values(&cast)? == values(array)?;
    ensure!(is_kept, "the input {:?} takes {}, which cannot hold the values of its array", input.name, input.dtype);
    Ok(cast.array()?.clone())
}
