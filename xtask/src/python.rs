//! The Python package, built as users build it, in an environment of its own.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::{execute, root, target_folder, without_own_package};

pub struct Python(PathBuf);

impl Python {
    /// Builds the wheel and installs it. It needs the network for what is not there yet.
    pub fn install() -> Result<Self> {
        let environment = target_folder()?.join("python");
        let python = Self(environment.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" }));
        if !python.0.exists() {
            execute(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
        }
        let mut pip = without_own_package(Command::new(&python.0));
        pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "pytest", "scipy"]);
        execute(pip.arg(root()?.join("gluon/python")).env("CARGO_TARGET_DIR", target_folder()?))?;
        Ok(python)
    }

    pub fn path(&self) -> &PathBuf {
        &self.0
    }

    /// The arguments for the package's own tests in these files. They import the wheel, and not the sources.
    pub fn tests(files: &str) -> Result<Vec<PathBuf>> {
        let options = ["-B", "-I", "-m", "pytest", "-q", "-p", "no:cacheprovider"].map(PathBuf::from);
        Ok(options.into_iter().chain([root()?.join("gluon/python/tests").join(files)]).collect())
    }
}

pub fn test() -> Result<()> {
    execute(Command::new(Python::install()?.path()).args(Python::tests("")?))
}

/// Runs MXNet 1.9.1's own unit tests on the wheel
#[derive(clap::Args)]
pub struct MxnetTests {
    /// A clone of apache/mxnet that has the tag 1.9.1
    clone: PathBuf,
    /// Only these files, such as test_ndarray
    files: Vec<String>,
}

impl MxnetTests {
    pub fn run(&self) -> Result<()> {
        let python = Python::install()?;
        let pip = "-m pip install --quiet --disable-pip-version-check pillow opencv-python-headless requests graphviz";
        execute(Command::new(python.path()).args(pip.split(' ')))?;
        let (script, out) = (root()?.join("xtask/suite/run.py"), target_folder()?.join("suite"));
        execute(Command::new(python.path()).arg("-B").args([&script, &self.clone, &out]).args(&self.files))
    }
}
