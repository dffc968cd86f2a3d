//! Where NVIDIA's libraries may be.

use std::collections::HashSet;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use crate::folders::{from_variable, in_home};

const SITES: [&str; 2] = ["site-packages", "dist-packages"];

pub(super) struct Places {
    /// These come before the system's own search.
    chosen: Vec<PathBuf>,
    /// And these after it.
    likely: Vec<PathBuf>,
}

impl Places {
    pub(super) fn here() -> Self {
        let listed = |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect::<Vec<_>>();
        let named = ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(from_variable);
        let of_programs = listed("PATH").into_iter().filter_map(|folder| Some(folder.parent()?.to_owned()));
        let usual = in_home(".local").into_iter().chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
        let in_prefixes = named.chain(of_programs).chain(usual).flat_map(|prefix| in_prefix(&prefix));
        let likely = listed("PYTHONPATH").into_iter().flat_map(|site| in_wheels(&site)).chain(in_prefixes);
        let chosen = listed("MXRS_CUDA_PATH").into_iter().filter(|folder| !folder.as_os_str().is_empty());
        let chosen = chosen.filter_map(|folder| std::path::absolute(folder).ok());
        Self {
            chosen: chosen
                .flat_map(|folder| [vec![folder.clone()], in_wheels(&folder), in_prefix(&folder)].concat())
                .collect(),
            // A relative folder would let the working directory supply code.
            likely: likely.filter(|folder| folder.is_absolute()).collect(),
        }
    }

    /// What to try loading, in order. Among the chosen folders, and then among the rest, an earlier file comes first
    /// wherever it is. A bare name has the system search.
    pub(super) fn candidates(&self, files: &[String]) -> Vec<PathBuf> {
        let within = |folders: &[PathBuf], file: &String| -> Vec<_> {
            folders.iter().map(|folder| folder.join(file)).filter(|path| path.is_file()).collect()
        };
        let chosen = files.iter().flat_map(|file| within(&self.chosen, file));
        let others = files.iter().flat_map(|file| [vec![file.into()], within(&self.likely, file)].concat());
        let mut seen = HashSet::new();
        chosen.chain(others).filter(|path| seen.insert(path.clone())).collect()
    }
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut children: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    children.sort();
    children
}

/// The folders of a toolkit, or of a Python environment and its wheels.
fn in_prefix(prefix: &Path) -> Vec<PathBuf> {
    let is_python =
        |folder: &PathBuf| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"));
    let pythons = children(&prefix.join("lib")).into_iter().filter(is_python).chain([prefix.join("Lib")]);
    let wheels = pythons.flat_map(|python| SITES.map(|site| in_wheels(&python.join(site)))).flatten();
    wheels.chain(library_folders(prefix)).collect()
}

/// Wheels for CUDA 12 have a folder for each library, and those for CUDA 13 share one.
fn in_wheels(site: &Path) -> Vec<PathBuf> {
    children(&site.join("nvidia")).iter().flat_map(|wheel| library_folders(wheel)).collect()
}

fn library_folders(root: &Path) -> impl Iterator<Item = PathBuf> {
    let names: &[_] = if cfg!(windows) { &["bin", "bin/x64", "bin/x86_64"] } else { &["lib64", "lib"] };
    names.iter().map(|name| root.join(name))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn chosen_folders_come_first_and_then_the_later_version_wherever_it_is() {
        let root = tempfile::tempdir().unwrap();
        let paths = [
            "own/libcublas.so.12",
            "venv/lib/python3.12/site-packages/nvidia/cu13/lib/libcublas.so.13",
            "venv/lib/python3.12/site-packages/nvidia/cublas/lib/libcublas.so.12",
            "venv/lib64/libcublas.so.13",
        ]
        .map(|path| root.path().join(path));
        for path in &paths {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        let places = Places { chosen: vec![root.path().join("own")], likely: in_prefix(&root.path().join("venv")) };
        let files = ["libcublas.so.13", "libcublas.so.12"];
        let ([own, wheel_13, wheel_12, toolkit_13], [bare_13, bare_12]) = (paths, files.map(PathBuf::from));
        let expected = [own, bare_13, wheel_13, toolkit_13, bare_12, wheel_12];
        assert_eq!(places.candidates(&files.map(String::from)), expected);
    }
}
