//! Judges one installation of cuDNN without calling it.
//!
//! `libcudnn` is a shim, which loads its parts by their bare names and aborts if one is missing. The system gives it
//! any part of that name that is loaded already, so the parts of an installation that is refused must go again.

use std::path::{Path, PathBuf};
use std::thread;

use super::library::{Library, file_name};

pub(super) const VERSIONS: [i32; 2] = [9, 8];

/// An installation whose first part is loaded until this is dropped.
pub(super) struct Cudnn {
    shim: PathBuf,
    major: i32,
    core: Library,
    /// As cuDNN counts, such as 8907 or 91100.
    pub(super) version: usize,
    /// The major version of the CUDA that it was built for.
    pub(super) cuda: i32,
}

/// Those that convolutions need, each after those that it needs.
fn parts(major: i32) -> &'static [&'static str] {
    match major {
        8 => &["ops_infer", "ops_train", "cnn_infer", "cnn_train"],
        _ => &["graph", "ops", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled"],
    }
}

/// Only later releases have these.
const OPTIONAL_PARTS: [&str; 2] = ["engines_tensor_ir", "ext"];

fn part(shim: &Path, major: i32, name: &str) -> Result<Library, String> {
    let path = shim.with_file_name(file_name(&format!("cudnn_{name}"), major));
    Library::open("cuDNN", &path).map_err(|reason| format!("is not whole ({reason})"))
}

impl Cudnn {
    /// An error goes on from the shim's name.
    pub(super) fn probe(shim: &Path) -> Result<Self, String> {
        let major =
            VERSIONS.into_iter().find(|&major| shim.ends_with(file_name("cudnn", major))).unwrap_or(VERSIONS[0]);
        let core = part(shim, major, parts(major)[0])?;
        // SAFETY: that is the signature of both in cuDNN 8 and 9, and they are called at once.
        let ask = |name| unsafe { core.symbol::<extern "C" fn() -> usize>(name) }.ok().map(|function| function());
        let ask_both = || ask("cudnnGetVersion").zip(ask("cudnnGetCudartVersion"));
        // Any call leaves thread-local objects, and the system unloads no library until their thread has ended.
        let answers = thread::scope(|scope| thread::Builder::new().spawn_scoped(scope, ask_both).ok()?.join().ok()?);
        let (version, cuda) = answers.ok_or("does not tell its version")?;
        Ok(Self { shim: shim.into(), major, core, version, cuda: (cuda / 1000) as i32 })
    }

    /// Loads the other parts for good, or else none.
    pub(super) fn load_parts(self) -> Result<(), String> {
        let load = |name: &&str| part(&self.shim, self.major, name);
        let needed = parts(self.major)[1..].iter().map(load).collect::<Result<Vec<_>, _>>()?;
        let optional = OPTIONAL_PARTS.iter().filter_map(|name| load(name).ok()).collect();
        [needed, optional, vec![self.core]].concat().into_iter().for_each(Library::keep);
        Ok(())
    }
}
