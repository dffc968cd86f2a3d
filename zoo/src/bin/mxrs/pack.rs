//! `mxrs pack`

mod earlier;
mod encode;
mod listing;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use clap::{Args, value_parser};
use earlier::Files;
use encode::{Encoding, Record, Records};
use indicatif::{ProgressBar, ProgressStyle};
use listing::Listing;
use mxrs_gluon::data::RecordWriter;
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::Staged;

use crate::outputs::{Group, Outputs, with_ending};
use crate::terminal::{printable, report};

/// Packs images into PREFIX.rec and PREFIX.idx, and names their classes in PREFIX-classes.txt
///
/// For a folder it also writes PREFIX.lst. A JPEG, PNG or BMP file goes in unchanged unless it must be turned or
/// resized.
#[derive(Args)]
pub struct Pack {
    /// A folder with a folder of images for each class, or a .lst file
    #[arg(value_name = "FOLDER_OR_LST")]
    input: PathBuf,
    /// How the files' paths begin
    prefix: PathBuf,
    /// Scales each image so that its shorter side has this many pixels
    #[arg(long, value_name = "PIXELS", value_parser = value_parser!(u16).range(1..=8192))]
    resize: Option<u16>,
    /// The JPEG quality of the images that are encoded again
    #[arg(long, default_value_t = 95, value_parser = value_parser!(u8).range(1..=100))]
    quality: u8,
    /// Writes the records in a random order, which MXNet's ImageRecordIter needs in order to mix classes
    #[arg(long)]
    shuffle: bool,
    /// Fixes that order
    #[arg(long, default_value_t = 0, requires = "shuffle")]
    seed: u64,
    /// The folder that a list's paths start from [default: the list's own]
    #[arg(long, value_name = "FOLDER")]
    root: Option<PathBuf>,
    /// Leaves out and names the images that cannot be read, and does not stop at the first
    #[arg(long)]
    skip_damaged: bool,
    /// The threads that read and encode [default: the number of cores, with their hyperthreads]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Pack {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let is_folder_name = self.prefix.to_string_lossy().ends_with(std::path::is_separator);
        if is_folder_name || self.prefix.file_name().is_none() {
            bail!("the prefix {} must end in a name for the files, such as train", self.prefix.display());
        }
        let listing = Arc::new(Listing::open(&self.input, self.root.as_deref())?);
        // `train.rec` as a prefix means `train`.
        let names_records = self.prefix.extension().is_some_and(|ending| ending == "rec");
        let prefix = if names_records { self.prefix.with_extension("") } else { self.prefix.clone() };
        let [records, index, list, names] = [".rec", ".idx", ".lst", "-classes.txt"].map(|it| with_ending(&prefix, it));
        let (files, _claim) = (Files { records, index, list, names }, Group::DataSet.claim(&prefix)?);
        let outputs = Outputs::default().reading([&self.input]).reading(listing.images.iter().map(|image| &image.path));
        files.check(&listing, &self.encoding(), &outputs)?;

        let mut writer = RecordWriter::create(&files.records)?;
        let (list, mut texts) = (listing.list(&self.write_records(&listing, &mut writer)?), Vec::new());
        for (path, text) in [(&files.list, &list), (&files.names, &files.new_names(&listing))] {
            let Some(text) = text else { continue };
            let mut file = Staged::create(path)?;
            file.write_all(text.as_bytes())?;
            texts.push(file);
        }
        writer.commit_with(texts)?;
        let texts = [list.map(|_| files.list), listing.class_names().map(|_| files.names)];
        let mut written = [files.records, files.index].into_iter().chain(texts.into_iter().flatten());
        Ok(written.try_for_each(|path| writeln!(out, "{}", printable(path.display())))?)
    }

    fn encoding(&self) -> Encoding {
        Encoding { shorter_side: self.resize.map(usize::from), quality: self.quality }
    }

    /// Returns the numbers of the images that it wrote, in their order.
    fn write_records(&self, listing: &Arc<Listing>, writer: &mut RecordWriter) -> Result<Vec<usize>> {
        let encoding = self.encoding();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let loader = DataLoader::with_batchify(Records { listing: listing.clone(), encoding }, 1, Ok)
            .shuffle(self.shuffle)
            .num_workers(self.threads.map_or(cores, usize::from))
            .skip_damaged(self.skip_damaged);
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} images, {eta} left")?;
        let bar = ProgressBar::new(listing.images.len() as u64).with_style(style);
        let (mut packed, mut encoded) = (Vec::new(), 0);
        for batch in random::with_seed(self.seed, || (&loader).into_iter()) {
            for Record { index, bytes, is_encoded_again } in batch.map_err(|error| self.with_advice(error))? {
                let image = &listing.images[index];
                writer.write(image.header.id(), &bytes).with_context(|| format!("packing {}", image.path.display()))?;
                packed.push(index);
                encoded += usize::from(is_encoded_again);
                bar.inc(1);
            }
        }
        bar.finish_and_clear();
        let skipped = loader.skipped();
        skipped.iter().for_each(|image| report(format_args!("skipped {}", image.message())));
        report(format_args!(
            "images: {} packed, {encoded} of them encoded again; {} skipped",
            packed.len(),
            skipped.len()
        ));
        Ok(packed)
    }

    fn with_advice(&self, error: Error) -> anyhow::Error {
        let Error::Storage(mxrs_gluon::storage::Error::File { path, .. }) = &error else { return error.into() };
        let root = if path.exists() || self.input.is_dir() { "" } else { "--root says where the list's paths start; " };
        anyhow::anyhow!("{error} ({root}--skip-damaged leaves such images out)")
    }
}
