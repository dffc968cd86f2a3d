//! What the commands do for an ONNX model, whose graph depends on its inputs' shapes.

use std::path::Path;

use anyhow::Result;
use mxrs_gluon::graph::{Checkpoint, OnnxModel};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::Content;

/// What a command knows about the inputs before it opens a model.
#[derive(Clone, Default)]
pub enum Sizes {
    #[default]
    Unknown,
    /// By input.
    Shapes(Vec<(String, Shape)>),
    /// The height and the width of the images for the first input, where the model leaves those open.
    Image(usize, usize),
}

/// By its name, or else by its content.
pub fn is_onnx(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) && !is_prefix(path)
        || Content::of_file(path) == Some(Content::Onnx)
}

fn is_prefix(path: &Path) -> bool {
    !path.exists() && Checkpoint::paths_of(path, 0).0.exists()
}

pub fn import(model: &OnnxModel, sizes: &Sizes) -> Result<Checkpoint> {
    let image = |height: usize, width: usize| {
        let input = model.inputs().first()?;
        let lengths = input.shape.clone().unwrap_or(vec![None; 4]);
        let wanted = if has_channels_last(&lengths) { [1, height, width, 3] } else { [1, 3, height, width] };
        let shape: Shape = lengths.iter().zip(wanted).map(|(own, wanted)| own.unwrap_or(wanted)).collect();
        (lengths.len() == 4).then(|| (input.name.clone(), shape))
    };
    Ok(match sizes {
        Sizes::Unknown => model.import(Vec::<(String, Shape)>::new()),
        Sizes::Shapes(shapes) => model.import(shapes.clone()),
        Sizes::Image(height, width) => model.import(image(*height, *width)),
    }?)
}

fn has_channels_last(lengths: &[Option<usize>]) -> bool {
    matches!(lengths, [_, second, _, Some(1 | 3)] if !matches!(second, Some(1 | 3)))
}

/// The height and the width that a graph fixes for an input of images, as one from ONNX may.
pub fn fixed_image_size(checkpoint: &Checkpoint, input: &str) -> Option<(usize, usize)> {
    let variable = checkpoint.symbol.variables().into_iter().find(|variable| variable.list_outputs() == [input])?;
    let lengths =
        variable.declared_shape().filter(|it| it.len() == 4 && checkpoint.symbol.limits().fixes_shape_of(input))?;
    if has_channels_last(&lengths) { lengths[1].zip(lengths[2]) } else { lengths[2].zip(lengths[3]) }
}
