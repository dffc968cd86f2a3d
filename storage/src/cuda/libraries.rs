//! Chooses an NVRTC, a cuBLAS and a cuDNN that suit the driver, the GPU and each other.

use std::fs;
use std::path::{Path, PathBuf};

use super::cudnn::{self, Cudnn};
use super::driver::OLDEST_CUDA;
use super::library::{Library, file_name};
use super::search::Places;

const CUDA_VERSIONS: [i32; 2] = [13, OLDEST_CUDA];
/// CUDA 13 and cuDNN 9.11 dropped the GPUs before this one.
const TURING: u32 = 75;
const CUDNN_9_11: usize = 91_100;

/// The libraries that mxrs needs beside the driver.
pub struct Libraries {
    /// The compiler.
    pub nvrtc: Library,
    /// Matrix products.
    pub cublas: Library,
    /// Convolutions.
    pub cudnn: Library,
}

impl Libraries {
    /// Those for a driver that runs CUDA `newest`, and a GPU of a `capability` such as 90. It needs neither. The error
    /// says what is missing and how to get it.
    pub fn load(newest: i32, capability: u32) -> Result<Self, String> {
        let (places, is_old) = (Places::here(), capability < TURING);
        let newest = if is_old { OLDEST_CUDA } else { newest.min(CUDA_VERSIONS[0]) };
        let versions: Vec<_> = CUDA_VERSIONS.into_iter().filter(|&version| version <= newest).collect();
        let wheels = match newest {
            _ if is_old => "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12 \"nvidia-cudnn-cu12<9.11\"",
            OLDEST_CUDA => "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12 nvidia-cudnn-cu12",
            _ => "nvidia-cuda-nvrtc nvidia-cublas nvidia-cudnn-cu13",
        };
        let missing = |name: &str, trouble: String| {
            format!("{name} for CUDA {newest} {trouble}; run `pip install {wheels}`, name its folder in MXRS_CUDA_PATH")
        };
        let with_cudnn = |shim: Library, path: &Path| {
            let cudnn = Cudnn::probe(path)?;
            if !versions.contains(&cudnn.cuda) {
                return Err(format!("is for CUDA {}", cudnn.cuda));
            }
            if is_old && cudnn.version >= CUDNN_9_11 {
                return Err(format!("is 9.11 or later, and has no code for sm_{capability}"));
            }
            // cuDNN asks for its own CUDA's cuBLAS by the bare name, and aborts without it.
            let cuda = cudnn.cuda;
            let cublas = any(&places, ("cuBLAS", "cublas"), &[cuda])
                .map_err(|trouble| format!("needs cuBLAS for CUDA {cuda}, which {trouble}"))?;
            cudnn.load_parts().map(|()| (shim, cublas, cuda))
        };
        let (cudnn, cublas, cuda) = search(&places, ("cuDNN", "cudnn"), &cudnn::VERSIONS, with_cudnn)
            .map_err(|trouble| missing("cuDNN", trouble))?;
        // Some of cuDNN's engines use that CUDA's NVRTC too, but mxrs can do with either.
        let nvrtc = nvrtc(&places, &[cuda]).or_else(|_| nvrtc(&places, &versions));
        Ok(Self { nvrtc: nvrtc.map_err(|trouble| missing("NVRTC", trouble))?, cublas, cudnn })
    }

    /// NVRTC alone.
    pub fn nvrtc() -> Result<Library, String> {
        nvrtc(&Places::here(), &CUDA_VERSIONS)
            .map_err(|trouble| format!("NVRTC {trouble}; run `pip install nvidia-cuda-nvrtc`"))
    }

    /// NCCL, if it is installed.
    pub fn nccl() -> Option<Library> {
        any(&Places::here(), ("NCCL", "nccl"), &[2]).ok()
    }
}

/// What `accept` makes of the first candidate that it does not refuse. The error gives the reason for each.
fn search<T>(
    places: &Places,
    (name, stem): (&'static str, &str),
    versions: &[i32],
    accept: impl Fn(Library, &Path) -> Result<T, String>,
) -> Result<T, String> {
    let (files, mut refusals) =
        (versions.iter().map(|&version| file_name(stem, version)).collect::<Vec<_>>(), Vec::new());
    for path in places.candidates(&files) {
        let reason = match Library::open(name, &path).map(|library| accept(library, &path)) {
            Ok(Ok(accepted)) => return Ok(accepted),
            Ok(Err(reason)) => reason,
            Err(reason) if path.is_absolute() => format!("does not load ({reason})"),
            Err(_) => continue,
        };
        refusals.push(format!("{} {reason}", path.display()));
    }
    Err(match refusals.is_empty() {
        true => format!("is not installed (there is no {})", files.join(" or ")),
        false => format!("is not usable: {}", refusals.join(", and ")),
    })
}

fn any(places: &Places, names: (&'static str, &str), versions: &[i32]) -> Result<Library, String> {
    search(places, names, versions, |library, _| Ok(library))
}

fn nvrtc(places: &Places, versions: &[i32]) -> Result<Library, String> {
    search(places, ("NVRTC", "nvrtc"), versions, |library, path| {
        builtins_beside(path).iter().flat_map(|path| Library::open("NVRTC", path)).for_each(Library::keep);
        Ok(library)
    })
}

/// NVRTC asks the system for these by their bare names, which finds those of a wheel only if they are loaded already.
fn builtins_beside(nvrtc: &Path) -> Vec<PathBuf> {
    let is_named = |path: &Path, part: &str| path.file_name().is_some_and(|name| name.to_string_lossy().contains(part));
    let siblings = nvrtc.parent().and_then(|folder| fs::read_dir(folder).ok());
    let paths = siblings.into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| is_named(path, "nvrtc-builtins") && !is_named(path, ".alt")).collect()
}
