//! `mxrs convert`

mod onnx;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use mxrs_gluon::graph::{Checkpoint, OnnxModel};
use mxrs_gluon::storage::SparseHostArray;
use mxrs_gluon::storage::file::{self, ArrayFile, Kind, Stored};
use mxrs_zoo::ClassifierInfo;
use onnx::Onnx;

use crate::onnx::Sizes;
use crate::options::{GraphChanges, check};
use crate::outputs::{ARRAY_ENDINGS, Format, Group, Outputs, commit_group, commit_part};
use crate::side_file::with_side_file;
use crate::terminal::{printable, report};

/// Converts between array formats, a checkpoint to ONNX and back, or an old checkpoint to today's format
#[derive(Args)]
pub struct Convert {
    /// Array files, whose arrays are put together; a checkpoint, as two files or a prefix; or an ONNX model
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// For arrays, a .params, .npy, .npz or .safetensors file. For a checkpoint, an .onnx file or a new prefix
    output: PathBuf,
    #[command(flatten)]
    changes: GraphChanges,
    #[command(flatten)]
    onnx: Onnx,
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn printed(out: &mut impl Write, paths: &[PathBuf]) -> Result<()> {
    Ok(paths.iter().try_for_each(|path| writeln!(out, "{}", printable(path.display())))?)
}

impl Convert {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let is_folder = self.output.is_dir() || self.output.to_string_lossy().ends_with(std::path::is_separator);
        ensure!(!is_folder, "{} is a folder; give the name of a file or a prefix in it", self.output.display());
        let files = self.input_files()?;
        if crate::onnx::is_onnx(&files[0]) {
            return printed(out, &self.imported(&files)?);
        }
        let kinds: Vec<_> = files.iter().map(file::identify).collect::<Result<_, _>>()?;
        let is_onnx = ending(&self.output) == "onnx";
        ensure!(is_onnx || !self.onnx.is_used(), "these options are for an output that ends in .onnx");
        let written = match (&files[..], kinds.iter().filter(|&&kind| kind == Kind::Json).count()) {
            (_, 0) if is_onnx => bail!("an ONNX model needs a graph; give the symbol file too"),
            (_, 0) => self.arrays(&files, &kinds)?,
            ([first, rest @ ..], 1) if rest.len() <= 1 => {
                let (checkpoint, params) =
                    self.changes.open(first, rest.first().map(PathBuf::as_path), &Sizes::Unknown)?;
                check(&checkpoint, params.as_deref())?;
                if is_onnx {
                    self.onnx(&checkpoint, &files)?
                } else {
                    self.upgrade(&checkpoint, params.as_deref(), &files)?
                }
            }
            _ => bail!("a checkpoint is one symbol file and one array file, or their prefix"),
        };
        printed(out, &written)
    }

    fn imported(&self, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (checkpoint, _) = self.changes.open(&files[0], files.get(1).map(PathBuf::as_path), &self.onnx.sizes())?;
        if ending(&self.output) == "onnx" {
            return self.onnx(&checkpoint, files);
        }
        ensure!(!self.onnx.is_for_export(), "these options, but for --shape, are for an output that ends in .onnx");
        let written = self.write_checkpoint(&checkpoint, 0, &BTreeMap::new(), files)?;
        let model = OnnxModel::load(&files[0])?;
        for (input, variable) in
            model.inputs().iter().filter_map(|it| Some((it, checkpoint.symbol.layer(&it.name).ok()?)))
        {
            let open =
                |lengths: &Option<Vec<Option<usize>>>| lengths.iter().flatten().filter(|len| len.is_none()).count();
            if open(&variable.declared_shape()) < open(&input.shape) {
                let (name, fixed) =
                    (&input.name, variable.attr("__fixed_shape__").unwrap_or_default().replace("-1", "any"));
                report(format_args!(
                    "the graph depends on the shape of {name:?}, and takes only {fixed}; choose another with --shape"
                ));
            }
        }
        Ok(written)
    }

    fn input_files(&self) -> Result<Vec<PathBuf>> {
        let is_prefix = |path: &Path| {
            !path.is_file()
                && !crate::onnx::is_onnx(path)
                && ending(path) != "json"
                && !ARRAY_ENDINGS.contains(&&*ending(path))
        };
        Ok(match &self.inputs[..] {
            [prefix] if is_prefix(prefix) => <[_; 2]>::from(Checkpoint::files_of(prefix)?).into(),
            files => files.into(),
        })
    }

    fn arrays(&self, files: &[PathBuf], kinds: &[Kind]) -> Result<Vec<PathBuf>> {
        let (output, endings) = (self.output.display(), ARRAY_ENDINGS.join(", ."));
        ensure!(
            ARRAY_ENDINGS.contains(&&*ending(&self.output)),
            "{output}: an array file must end in one of .{endings}"
        );
        Outputs::default().reading(files).check([&self.output])?;
        ensure!(self.changes.is_empty(), "--layer and --old-pooling change a graph; give the symbol file too");
        if let [only] = files {
            commit_part(ArrayFile::load(only)?.stage(&self.output)?)?;
            return Ok(vec![self.output.clone()]);
        }
        let mut arrays = Vec::new();
        for (path, &kind) in files.iter().zip(kinds) {
            // Among others, an array without a name takes its file's.
            let stem = path.file_stem().filter(|_| kind == Kind::Npy);
            let named = |(name, array)| (stem.map_or(name, |stem| stem.to_string_lossy().into()), array);
            arrays.extend(ArrayFile::load(path)?.into_arrays().into_iter().map(named));
        }
        commit_part(file::stage(&self.output, arrays.iter().map(|(name, array)| (name.as_str(), array.view())))?)?;
        Ok(vec![self.output.clone()])
    }

    fn upgrade(&self, checkpoint: &Checkpoint, params: Option<&Path>, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (output, ending) = (self.output.display(), ending(&self.output));
        let Some(params) = params else {
            ensure!(ending == "json", "{output}: a symbol file without its weights converts to .json or .onnx");
            Outputs::default().reading(with_side_file(files.into())).check([&self.output])?;
            commit_part(checkpoint.symbol.stage(&self.output)?)?;
            return Ok(vec![self.output.clone()]);
        };
        self.write_checkpoint(checkpoint, epoch_of(params).unwrap_or(0), &sparse_arrays(params)?, files)
    }

    fn write_checkpoint(
        &self,
        checkpoint: &Checkpoint,
        epoch: u32,
        sparse: &BTreeMap<String, SparseHostArray>,
        files: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let (output, ending) = (self.output.display(), ending(&self.output));
        ensure!(
            ending != "json" && !ARRAY_ENDINGS.contains(&&*ending),
            "{output} would hold only half of the checkpoint; give a prefix or an .onnx file, or convert one file"
        );
        Format::Checkpoint.check(&self.output)?;
        let (outputs, info) =
            (Outputs::default().reading(with_side_file(files.into())), self.changes.side_file(files)?);
        let _claim = outputs.claim_checkpoint(&self.output, epoch, info.is_some())?;
        let written = <[_; 2]>::from(Checkpoint::paths_of(&self.output, epoch));
        let mut staged = Vec::from_iter(info.as_ref().map(|info| info.stage(&self.output)).transpose()?);
        staged.extend(checkpoint.stage(&written[0], &written[1], sparse)?);
        commit_group(Group::Model, staged)?;
        Ok(written.into_iter().chain(info.map(|_| ClassifierInfo::path_of(&self.output))).collect())
    }

    fn onnx(&self, checkpoint: &Checkpoint, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let outputs = Outputs::default().reading(with_side_file(files.into()));
        outputs.check_result(&self.output, Format::Onnx)?;
        let data = self.onnx.may_write_data(checkpoint).then(|| self.output.with_added_extension("data"));
        let _claim = data.as_ref().map(|data| outputs.claim_onnx_data(&self.output, data)).transpose()?;
        let image = self.changes.side_file(files)?.map(|info| info.preprocessing().shape());
        let written = checkpoint.export_onnx(&self.output, &self.onnx.options(checkpoint, image)?)?;
        if let Some(reason) = written.fixed_batch_reason {
            report(format_args!(
                "the model takes only the given batch size, because {reason}. If the batch is another axis, name it \
                 with --symbolic NAME:AXIS=batch"
            ));
        }
        Ok([self.output.clone()].into_iter().chain(written.external_data).collect())
    }
}

fn epoch_of(params: &Path) -> Option<u32> {
    params.file_stem()?.to_str()?.rsplit_once('-')?.1.parse().ok()
}

/// By variable. A checkpoint holds these as dense arrays.
fn sparse_arrays(params: &Path) -> Result<BTreeMap<String, SparseHostArray>> {
    let sparse = |(key, array): (String, Stored)| {
        let Stored::Sparse(array) = array else { return None };
        Some((key.strip_prefix("arg:").or(key.strip_prefix("aux:")).unwrap_or(&key).into(), array))
    };
    Ok(ArrayFile::load(params)?.into_arrays().into_iter().filter_map(sparse).collect())
}
