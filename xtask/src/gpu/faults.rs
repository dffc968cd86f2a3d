//! What `mxrs` says when a GPU cannot be used.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};
use mxrs_gluon::prelude::*;

use super::installations::imitate;
use super::simulator::Simulator;

/// A variable of the environment, its value, and what the error must say.
type Fault = (&'static str, OsString, &'static [&'static str]);

pub fn check(simulator: &Simulator, mxrs: &Path) -> Result<()> {
    let net = nn::Conv2D::new(64, 3).hybridize();
    net.initialize(init::One, Context::cpu(0))?;
    net.forward(&NDArray::zeros([1, 3, 8, 8], Context::cpu(0))?)?;
    let (symbol, params) = net.export(simulator.folder.join("model"), 0)?;

    let stub = |file| imitate(&simulator.folder.join(file), file, &["STUB".into()]);
    let mut faults: Vec<Fault> = vec![
        ("SIMULATED_DRIVER", "11080".into(), &["driver is for CUDA 11", "update"]),
        ("SIMULATED_START", "803".into(), &["does not start", "803", "nvidia-smi"]),
        ("SIMULATED_START", "54321".into(), &["does not start", "error 54321"]),
        ("SIMULATED_START", "34".into(), &["toolkit's stub", "LD_LIBRARY_PATH"]),
        ("LD_LIBRARY_PATH", stub("libcuda.so.1")?.into(), &["toolkit's stub", "LD_LIBRARY_PATH"]),
        ("SIMULATED_DEVICES", "0".into(), &["finds no GPU", "CUDA_VISIBLE_DEVICES"]),
        ("SIMULATED_DEVICES", "1".into(), &["only one GPU", "use gpu(0)"]),
        ("SIMULATED_MIB", "1".into(), &["out of memory", "smaller arrays"]),
    ];
    let bench = |variable, value: OsString| {
        let mut bench = simulator.command(mxrs);
        bench.arg("bench").args([&symbol, &params]).args(["--shape", "data=1,3,99,99", "--ctx", "gpu:1"]);
        bench.env(variable, value).env("PATH", "/usr/bin:/bin").output()
    };
    // Real libraries would be found in place of the missing ones.
    if Context::gpu(0).check().is_err_and(|error| error.to_string().contains("no NVIDIA driver"))
        && !Path::new("/usr/local/cuda").exists()
    {
        let missing: [(_, &[_]); 4] = [
            ("libcuda.", &["no NVIDIA driver", "install"]),
            ("libcublas.", &["cuBLAS", "pip install"]),
            ("libcudnn.", &["cuDNN", "MXRS_CUDA_PATH"]),
            ("libcudnn_cnn.", &["is not whole", "libcudnn_cnn"]),
        ];
        for (start, words) in missing {
            let folder = simulator.install(&format!("without {start}"), |file| !file.starts_with(start))?;
            faults.push(("LD_LIBRARY_PATH", folder.into(), words));
        }
    }
    // This is the name by which programs link, so a stub or another driver may have it.
    let behind_another =
        bench("LD_LIBRARY_PATH", env::join_paths([stub("libcuda.so")?, simulator.folder.join("all")])?)?;
    ensure!(behind_another.status.success(), "{}", String::from_utf8_lossy(&behind_another.stderr));
    println!();
    for (variable, value, words) in faults {
        let output = bench(variable, value)?;
        let said = String::from_utf8_lossy(&output.stderr);
        print!("{said}");
        let says_all = words.iter().chain(&["gpu(1)"]).all(|word| said.contains(word));
        ensure!(output.status.code() == Some(1) && says_all, "{}, where 1 and {words:?} were expected", output.status);
    }
    Ok(())
}
