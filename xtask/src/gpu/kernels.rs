//! Compiles kernels with NVIDIA's own compiler, which needs no GPU.

use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Error, Result, ensure};
use mxrs_cuda::device::Compiler;
use mxrs_storage::cuda::{Libraries, Library};

use crate::process::{files_in, joined};

const CAPABILITIES: [u32; 2] = [80, 90];

pub fn compile_all(folder: &Path) -> Result<()> {
    let (nvrtc, sources) = (Libraries::nvrtc().map_err(Error::msg)?, files_in(folder, "cu")?);
    ensure!(!sources.is_empty(), "{} holds no kernel", folder.display());
    check_rounding(&nvrtc)?;
    println!("\nCompiling {} kernels for each of {CAPABILITIES:?}", sources.len());
    let compile = |part: &[PathBuf]| {
        for capability in CAPABILITIES {
            let compiler = Compiler::new(&nvrtc, capability).map_err(Error::msg)?;
            for path in part {
                let image = compiler.compile(&std::fs::read_to_string(path)?).map_err(Error::msg);
                let image = image.with_context(|| path.display().to_string())?;
                ensure!(image.starts_with(b"\x7fELF"), "this NVRTC makes no code for sm_{capability}");
            }
        }
        Ok(())
    };
    let parts = sources.chunks(sources.len().div_ceil(thread::available_parallelism()?.get()));
    thread::scope(|scope| {
        let threads: Vec<_> = parts.map(|part| scope.spawn(|| compile(part))).collect();
        threads.into_iter().try_for_each(joined)
    })
}

/// A product and a sum must stay apart in the code for a GPU that is newer than NVRTC, which is text.
fn check_rounding(nvrtc: &Library) -> Result<()> {
    let source = r#"extern "C" __global__ void kernel(float* x) { x[0] = x[1] * x[2] + x[3]; }"#;
    let code = Compiler::new(nvrtc, u32::MAX).and_then(|compiler| compiler.compile(source)).map_err(Error::msg)?;
    let code = String::from_utf8_lossy(&code);
    ensure!(code.contains("mul.rn.f32") && !code.contains("fma."), "NVRTC may fuse a product with a sum:\n{code}");
    Ok(())
}
