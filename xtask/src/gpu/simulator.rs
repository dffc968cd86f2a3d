//! Builds `xtask/gpu/simulator`, and has programs load it in place of NVIDIA's libraries.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::installations::CUDNN_9_PARTS;
use crate::process::{execute, files_in, fresh_folder, root};

const LIBRARIES: [&str; 5] = ["libcuda.so.1", "libnvrtc.so.13", "libcublas.so.13", "libcudnn.so.9", "libnccl.so.2"];

pub struct Simulator {
    pub folder: PathBuf,
}

impl Simulator {
    pub fn build() -> Result<Self> {
        let (sources, folder) = (root()?.join("xtask/gpu/simulator"), fresh_folder("gpu-simulator")?);
        let compiler = std::env::var("CXX").unwrap_or("c++".into());
        let for_kernels = format!("{compiler} -include '{}'", sources.join("prelude.h").display());
        let mut build = Command::new(compiler);
        build.args("-std=c++17 -O3 -march=native -Wall -Wextra -shared -fPIC -fvisibility=hidden".split(' '));
        build.arg(format!("-DKERNEL_COMPILER={for_kernels:?}")).args(files_in(&sources, "cc")?);
        execute(build.args(["-ldl", "-o"]).arg(folder.join("simulator.so")))?;
        let simulator = Self { folder };
        fs::create_dir(simulator.sources())?;
        simulator.install("all", |_| true)?;
        Ok(simulator)
    }

    /// A new folder in which the simulator has the name of each library that `is_wanted`.
    pub fn install(&self, name: &str, is_wanted: impl Fn(&str) -> bool) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        fs::create_dir(&folder)?;
        let files =
            LIBRARIES.map(String::from).into_iter().chain(CUDNN_9_PARTS.map(|part| format!("libcudnn_{part}.so.9")));
        for file in files.filter(|file| is_wanted(file)) {
            fs::hard_link(self.folder.join("simulator.so"), folder.join(file))?;
        }
        Ok(folder)
    }

    /// Where it leaves the source of each kernel that it loads.
    pub fn sources(&self) -> PathBuf {
        self.folder.join("sources")
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        self.under(Command::new(program.as_ref()))
    }

    pub fn under(&self, mut command: Command) -> Command {
        command.env("LD_LIBRARY_PATH", self.folder.join("all")).env("MXRS_HOME", self.folder.join("cache"));
        command.env("SIMULATED_SOURCES", self.sources()).env_remove("MXRS_CUDA_PATH");
        command
    }
}
