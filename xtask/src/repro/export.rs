//! Zoo networks are hybridized, called and exported.

use std::path::PathBuf;

use anyhow::Result;
use mxrs_gluon::prelude::*;

use super::common::{check, lively};
use super::options::Repro;
use crate::measure::{are_telling, mib};

const REPORTED: [&str; 5] = ["mobilenet1.0", "alexnet", "densenet121", "squeezenet1.0", "resnet18_v2"];

pub(super) fn run(options: &Repro) -> Result<()> {
    let of_mxnet: Vec<_> = mxrs_zoo::NAMES.iter().copied().filter(|name| *name != "resnet50_v1b").collect();
    if options.all { &of_mxnet[..] } else { &REPORTED }.iter().try_for_each(|name| round_trip(name, options.ctx))
}

fn round_trip(name: &str, context: Context) -> Result<()> {
    let (folder, model) = (tempfile::tempdir()?, lively(name, context)?);
    let x = NDArray::normal(0.0, 1.0, [1, 3, model.input_size(), model.input_size()], context)?;
    let net = model.hybridize();
    let output = net.forward(&x)?;
    let files = net.export(folder.path().join("first"), 0)?;

    let imported = SymbolBlock::imports(&files.0, &["data"], &files.1, context)?;
    let (expected, actual) = (output.to_vec::<f32>()?, imported.forward(&x)?.to_vec::<f32>()?);
    let bytes = |(symbol, params): (PathBuf, PathBuf)| anyhow::Ok([std::fs::read(symbol)?, std::fs::read(params)?]);
    let (first, again) = (bytes(files)?, folder.path().join("again"));
    let same_bytes = first == bytes(net.export(&again, 0)?)? && first == bytes(imported.export(&again, 0)?)?;
    check!(
        actual == expected && are_telling(&actual) && same_bytes,
        "{name}: {:.1} MiB import with the same outputs; exporting again, or the import, gives the same bytes",
        mib(first[1].len())
    );
    Ok(())
}
