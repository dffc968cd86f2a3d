//! Installations of NVIDIA's libraries for `xtask/tests/gpu/loading.rs` to choose among: real wheels, or imitations.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{cargo_command, execute, fresh_folder, root, target_folder};

/// The folder of each, its version, and its CUDA's.
const CUDNNS: [(&str, &str, u32); 5] = [
    ("cudnn-9.29-cu13", "9.29.0.40", 13),
    ("cudnn-9.29-cu12", "9.29.0.40", 12),
    ("cudnn-9.1-cu12", "9.1.0.70", 12),
    ("cudnn-8.9-cu12", "8.9.7.29", 12),
    ("cudnn-8.9-cu11", "8.9.6.50", 11),
];
const TOOLKITS: [(&str, &str); 2] = [
    ("cuda-13", "nvidia-cublas==13.* nvidia-cuda-nvrtc==13.*"),
    ("cuda-12", "nvidia-cublas-cu12 nvidia-cuda-nvrtc-cu12"),
];
pub const CUDNN_9_PARTS: [&str; 8] =
    ["graph", "cnn", "ops", "heuristic", "engines_precompiled", "engines_runtime_compiled", "engines_tensor_ir", "ext"];
const CUDNN_8_PARTS: [&str; 4] = ["ops_infer", "cnn_infer", "ops_train", "cnn_train"];

pub fn check_wheels() -> Result<()> {
    let folder = target_folder()?.join("gpu-wheels");
    let cudnns = CUDNNS.map(|(name, version, cuda)| (name, format!("nvidia-cudnn-cu{cuda}=={version}")));
    for (name, wheels) in cudnns.into_iter().chain(TOOLKITS.map(|(name, wheels)| (name, wheels.into()))) {
        if !folder.join(name).join("nvidia").exists() {
            let mut pip = Command::new("python3");
            pip.args("-m pip install --quiet --no-deps --target".split(' '));
            execute(pip.arg(folder.join(name)).args(wheels.split(' ')))?;
        }
    }
    check(&folder)
}

pub fn check_imitations() -> Result<()> {
    let folder = fresh_folder("gpu-imitations")?;
    for (name, version, cuda) in CUDNNS {
        let [major, minor] = [0, 1].map(|at| version.split('.').nth(at).and_then(|it| it.parse().ok()).unwrap_or(0));
        let (parts, unit) = if major == 8 { (&CUDNN_8_PARTS[..], 1000) } else { (&CUDNN_9_PARTS[..], 10_000) };
        let files: Vec<_> = parts.iter().map(|part| format!("libcudnn_{part}.so.{major}")).collect();
        let lib = folder.join(name).join("nvidia/cudnn/lib");
        let shim = ["SHIM".into(), format!("CORE={:?}", files[0]), format!("CNN={:?}", files[1])];
        imitate(&lib, &format!("libcudnn.so.{major}"), &shim)?;
        let numbers = [format!("VERSION={}", major * unit + minor * 100), format!("CUDA={}", cuda * 1000)];
        files.iter().try_for_each(|file| imitate(&lib, file, &numbers).map(drop))?;
    }
    for (cuda, wheel) in [(13, "cu13"), (12, "cublas")] {
        for stem in ["cublas", "nvrtc"] {
            imitate(&folder.join(format!("cuda-{cuda}/nvidia/{wheel}/lib")), &format!("lib{stem}.so.{cuda}"), &[])?;
        }
    }
    check(&folder)
}

/// Builds `installation.c` with these macros.
pub fn imitate(folder: &Path, file: &str, macros: &[String]) -> Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let mut build = Command::new("cc");
    build.args(["-shared", "-fPIC", "-Wl,--enable-new-dtags,-rpath,$ORIGIN", &format!("-Wl,-soname,{file}")]);
    build.args(macros.iter().map(|name| format!("-D{name}"))).arg(root()?.join("xtask/gpu/simulator/installation.c"));
    ensure!(build.args(["-ldl", "-o"]).arg(folder.join(file)).status()?.success(), "{file} does not build");
    Ok(folder.into())
}

fn check(folder: &Path) -> Result<()> {
    execute(cargo_command("test --workspace --test gpu -- --ignored loading::")?.env("GPU_INSTALLATIONS", folder))
}
