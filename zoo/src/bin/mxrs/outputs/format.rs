//! Keeps a file's ending from promising another format than it has.

use std::path::Path;

use anyhow::{Result, ensure};

pub const ARRAY_ENDINGS: [&str; 4] = ["params", "npy", "npz", "safetensors"];

const PICTURE_ENDINGS: [&str; 9] = ["png", "jpg", "jpeg", "bmp", "gif", "ppm", "tif", "tiff", "webp"];

/// Besides those of arrays and photos. Any other ending, such as `.bin` or `.out`, promises nothing.
const KNOWN_ENDINGS: &str = "\
    txt text log md csv tsv json jsonl ndjson xml html htm yaml yml toml ini py rs sh ipynb \
    svg svgz pdf ps eps dot gv heic jxl mp4 avi mov mkv wav mp3 flac doc docx xls xlsx ods \
    zip gz tgz tar bz2 xz zst 7z \
    h5 hdf5 hdf nc mat pkl pickle joblib parquet arrow feather db sqlite rds msgpack \
    onnx pt pth ckpt pb pbtxt tflite keras gguf caffemodel prototxt mlmodel engine rec idx lst tfrecord";

/// What a command writes.
#[derive(Clone, Copy)]
pub enum Format {
    Arrays,
    Drawing,
    Picture,
    Trace,
    Onnx,
    /// The name is the prefix of its files.
    Checkpoint,
}

fn ending_of(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub fn is_picture(path: &Path) -> bool {
    PICTURE_ENDINGS.contains(&&*ending_of(path))
}

impl Format {
    pub fn check(self, path: &Path) -> Result<()> {
        let (own, advice): (&[_], _) = match self {
            Self::Arrays => (&ARRAY_ENDINGS, "arrays go to .params, .npy, .npz or .safetensors"),
            Self::Drawing => (&["svg", "xml", "html", "htm", "txt"], "the drawing goes to .svg"),
            Self::Picture => (&PICTURE_ENDINGS, "a picture goes to .png or .jpg"),
            Self::Trace => (&["json", "txt", "log"], "the trace goes to .json"),
            Self::Onnx => (&["onnx"], "the model goes to .onnx"),
            Self::Checkpoint => (&[], "a checkpoint goes to a prefix or to .onnx"),
        };
        let ending = ending_of(path);
        ensure!(!matches!(self, Self::Picture) || is_picture(path), "{}: {advice}", path.display());
        let is_known = KNOWN_ENDINGS.split(' ').chain(ARRAY_ENDINGS).any(|known| known == ending)
            || image::ImageFormat::from_extension(&ending).is_some();
        ensure!(!is_known || own.contains(&&*ending), "{}: mxrs writes no .{ending} here; {advice}", path.display());
        Ok(())
    }
}
