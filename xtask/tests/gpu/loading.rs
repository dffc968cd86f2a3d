//! The choice among installations of NVIDIA's libraries, which needs no GPU.
//!
//! `xtask/src/gpu/installations.rs` lays them out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use mxrs_ops::{Error, Result};
use mxrs_storage::cuda::Libraries;

use crate::alone::alone;

const ROOT: &str = "GPU_INSTALLATIONS";
const LIB: &str = "nvidia/cudnn/lib";

fn root() -> PathBuf {
    fs::canonicalize(env::var_os(ROOT).unwrap()).unwrap()
}

/// The installations that the libraries in this process come from, once cuDNN has had to find its parts.
#[allow(unsafe_code)]
fn load(cuda: i32, capability: u32) -> Result<String> {
    let libraries = Libraries::load(cuda, capability).map_err(Error::Invalid)?;
    let cudnn = &libraries.cudnn;
    // SAFETY: that is its signature in cuDNN 8 and 9.
    let create = unsafe { cudnn.function::<extern "C" fn(&mut usize) -> u32>("cudnnCreateConvolutionDescriptor") };
    assert_eq!(create.unwrap()(&mut 0), 0);
    let (maps, root) = (fs::read_to_string("/proc/self/maps")?, root());
    let files = maps.lines().filter_map(|line| Path::new(&line[line.find('/')?..]).strip_prefix(&root).ok());
    let folders: BTreeSet<_> = files.filter_map(|file| file.iter().next()?.to_str()).collect();
    Ok(Vec::from_iter(folders).join(" "))
}

/// Checks the outcome for a driver's CUDA and a GPU's capability, when variables list these installations.
#[track_caller]
fn check((cuda, capability): (i32, u32), variables: &[(&str, &str)], expected: Result<&str, &[&str]>) {
    let with = |variables: &[(&str, &str)], body: &dyn Fn() -> Result<String>| {
        let prepare = |command: &mut std::process::Command| {
            command.env_clear().env(ROOT, root());
            for &(variable, names) in variables {
                let place = |name| root().join(name).join(if variable == "LD_LIBRARY_PATH" { LIB } else { "" });
                command.env(variable, env::join_paths(names.split(' ').map(place)).unwrap());
            }
        };
        alone(&format!("{cuda} {capability} {variables:?}"), prepare, body)
    };
    let on_this_machine =
        with(&[], &|| Ok(format!("{:?} {:?}", Libraries::nvrtc().err(), Libraries::load(13, 90).err())));
    let Some(outcome) = with(variables, &|| load(cuda, capability)) else { return };
    let is_chosen = expected.is_ok() && variables.iter().all(|(variable, _)| *variable != "PYTHONPATH");
    if !is_chosen && on_this_machine.is_some_and(|said| said.matches("is not installed").count() < 2) {
        return eprintln!("{variables:?} is left out, since this machine's own libraries would be taken");
    }
    match expected {
        Ok(folders) => assert_eq!(outcome, folders),
        Err(words) => assert!(words.iter().all(|word| outcome.contains(word)), "{outcome}"),
    }
}

const NAMED: &str = "MXRS_CUDA_PATH";

#[test]
#[ignore = "it needs the installations"]
fn one_that_is_refused_leaves_nothing_behind() {
    let all = [(NAMED, "cudnn-9.29-cu13 cuda-13 cudnn-9.29-cu12 cuda-12")];
    check((13, 90), &all, Ok("cuda-13 cudnn-9.29-cu13"));
    check((12, 90), &all, Ok("cuda-12 cudnn-9.29-cu12"));
    let wheels = ("PYTHONPATH", "cudnn-9.1-cu12 cuda-12");
    check((12, 90), &[("LD_LIBRARY_PATH", "cudnn-9.29-cu13"), wheels], Ok("cuda-12 cudnn-9.1-cu12"));
}

#[test]
#[ignore = "it needs the installations"]
fn cudnn_gets_its_own_parts_and_the_cublas_of_its_own_cuda() {
    let elsewhere = ("LD_LIBRARY_PATH", "cudnn-9.29-cu12");
    check((12, 90), &[(NAMED, "cudnn-9.1-cu12 cuda-12"), elsewhere], Ok("cuda-12 cudnn-9.1-cu12"));
    check((13, 90), &[(NAMED, "cudnn-9.29-cu12 cuda-13 cuda-12")], Ok("cuda-12 cudnn-9.29-cu12"));
    check((13, 90), &[(NAMED, "cudnn-9.29-cu12 cuda-13")], Err(&["needs cuBLAS for CUDA 12", "pip install"]));
}

#[test]
#[ignore = "it needs the installations"]
fn cudnn_8_comes_last_and_never_for_cuda_11() {
    let wheels = ("PYTHONPATH", "cudnn-9.29-cu12 cuda-12");
    for old in ["cudnn-8.9-cu11", "cudnn-8.9-cu12"] {
        check((12, 90), &[("LD_LIBRARY_PATH", old), wheels], Ok("cuda-12 cudnn-9.29-cu12"));
    }
    check((12, 90), &[(NAMED, "cudnn-8.9-cu11 cudnn-8.9-cu12 cuda-12")], Ok("cuda-12 cudnn-8.9-cu12"));
    check((12, 90), &[(NAMED, "cudnn-8.9-cu11 cuda-12")], Err(&["libcudnn.so.8 is for CUDA 11", "nvidia-cudnn-cu12"]));
}

#[test]
#[ignore = "it needs the installations"]
fn an_old_gpu_gets_a_cudnn_that_still_knows_it() {
    check(
        (13, 70),
        &[(NAMED, "cudnn-9.29-cu13 cudnn-9.29-cu12 cudnn-9.1-cu12 cuda-13 cuda-12")],
        Ok("cuda-12 cudnn-9.1-cu12"),
    );
    check((13, 70), &[(NAMED, "cudnn-9.29-cu12 cuda-12")], Err(&["no code for sm_70", "nvidia-cudnn-cu12<9.11"]));
}

#[test]
#[ignore = "it needs the installations"]
fn one_that_lacks_parts_is_passed_over_or_named() {
    for (name, files) in [
        ("shim-alone", &["libcudnn.so.9"][..]),
        ("half", &["libcudnn.so.9", "libcudnn_graph.so.9", "libcudnn_ops.so.9"]),
    ] {
        let (from, to) = (root().join("cudnn-9.1-cu12").join(LIB), root().join(name).join(LIB));
        fs::create_dir_all(&to).unwrap();
        for file in files.iter().filter(|file| !to.join(file).exists()) {
            fs::hard_link(from.join(file), to.join(file)).unwrap();
        }
        check((12, 90), &[(NAMED, &format!("{name} cudnn-9.29-cu12 cuda-12"))], Ok("cuda-12 cudnn-9.29-cu12"));
        check((12, 90), &[(NAMED, &format!("{name} cuda-12"))], Err(&[name, "is not whole", "libcudnn_"]));
    }
}
