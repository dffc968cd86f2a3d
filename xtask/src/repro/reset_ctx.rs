//! An imported model is moved to another device and called, and the program ends without waiting.

use std::path::Path;

use anyhow::Result;
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::Pool;

use super::common::{check, lively};
use super::options::{Repro, Scenario, WHOLE};
use crate::measure::{are_telling, mib, relative_error};

const PROCESSES: usize = 20;

pub(super) fn run(options: &Repro, part: &str) -> Result<()> {
    let old = Context::cpu(0);
    let fallback = Context::gpu(0).check().map_or(Context::cpu(1), |()| Context::gpu(0));
    let new = if options.ctx == old { fallback } else { options.ctx };
    let folder = tempfile::tempdir()?;
    let (x, expected, imported) = export_and_import(folder.path(), old)?;
    if part != WHOLE {
        imported.reset_ctx(new)?;
        println!("{}", imported.forward(&x.as_in_context(new)?)?.shape());
        return Ok(());
    }

    let mut clean = 0;
    for _ in 0..PROCESSES {
        let child = options.process(Scenario::ResetCtx, "leave")?.output()?;
        clean +=
            usize::from(child.status.success() && child.stdout.trim_ascii() == b"(1, 1000)" && child.stderr.is_empty());
    }
    check!(
        clean == PROCESSES,
        "{clean} of {PROCESSES} processes move the model to {new}, print (1, 1000) and exit with status 0"
    );

    let size = |(_, parameter): (_, &Parameter)| Ok(parameter.data()?.spec().bytes());
    let weights = imported.parameters().iter().map(size).sum::<Result<usize>>()?;
    imported.forward(&x)?;
    wait_all()?;
    let before = Pool::of(old).stats().live;
    imported.reset_ctx(new)?;
    let moved = imported.forward(&x.as_in_context(new)?)?.to_vec::<f32>()?;
    let (expected, left) = (expected.to_vec::<f32>()?, wait_all().map(|()| Pool::of(old).stats().live)?);
    // Another kind of device adds in another order.
    let equal = if new.is_gpu() { relative_error(&moved, &expected) < 1e-4 } else { moved == expected };
    check!(equal && are_telling(&moved), "in a run that waits, the outputs on {new} equal the original's");
    check!(
        before - left >= weights && left < 1 << 20,
        "the pool of {old} goes from {:.1} to {:.1} MiB in use; the parameters are {:.1} MiB",
        mib(before),
        mib(left),
        mib(weights)
    );

    let error = imported.forward(&x).err().map(|error| error.to_string()).unwrap_or_default();
    check!([old, new].iter().all(|device| error.contains(&device.to_string())), "an input left behind: {error}");
    Ok(())
}

/// An input, the original network's output for it, and the network as it comes back from its files.
fn export_and_import(folder: &Path, context: Context) -> Result<(NDArray, NDArray, Hybrid<SymbolBlock>)> {
    let net = lively("resnet18_v1", context)?.hybridize();
    let x = NDArray::normal(0.0, 1.0, [1, 3, 224, 224], context)?;
    let output = net.forward(&x)?;
    let (symbol, params) = net.export(folder.join("resnet18"), 0)?;
    Ok((x, output, SymbolBlock::imports(symbol, &["data"], params, context)?))
}
