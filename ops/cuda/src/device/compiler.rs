//! Compiles kernels with NVRTC.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use mxrs_storage::cuda::Library;
use mxrs_storage::cuda_functions;

use super::library::outcome;

/// By default NVRTC fuses a product with a sum wherever it can, so that a plan's fused kernel would round otherwise
/// than its operators do one by one. A kernel that wants that writes `fma`.
const OPTIONS: [&CStr; 2] = [c"--std=c++17", c"--fmad=false"];

type Program = *mut c_void;
type Names = *const *const c_char;

cuda_functions! {
    Nvrtc {
        nvrtcVersion(*mut c_int, *mut c_int) -> u32;
        nvrtcGetErrorString(u32) -> *const c_char;
        nvrtcGetNumSupportedArchs(*mut c_int) -> u32;
        nvrtcGetSupportedArchs(*mut c_int) -> u32;
        nvrtcCreateProgram(*mut Program, *const c_char, *const c_char, c_int, Names, Names) -> u32;
        nvrtcDestroyProgram(*mut Program) -> u32;
        nvrtcCompileProgram(Program, c_int, Names) -> u32;
        nvrtcGetProgramLogSize(Program, *mut usize) -> u32;
        nvrtcGetProgramLog(Program, *mut c_char) -> u32;
        nvrtcGetCUBINSize(Program, *mut usize) -> u32;
        nvrtcGetCUBIN(Program, *mut c_char) -> u32;
        nvrtcGetPTXSize(Program, *mut usize) -> u32;
        nvrtcGetPTX(Program, *mut c_char) -> u32;
    }
}

/// The functions that give the length of one of a program's products, and then its bytes.
type Product = (unsafe extern "C" fn(Program, *mut usize) -> u32, unsafe extern "C" fn(Program, *mut c_char) -> u32);

/// NVRTC, set to one kind of GPU.
pub struct Compiler {
    api: Nvrtc,
    version: [c_int; 2],
    architecture: String,
}

impl Compiler {
    /// For a `capability` such as 90. A GPU that is newer than NVRTC gets PTX, which its driver compiles.
    pub fn new(library: &Library, capability: u32) -> Result<Self, String> {
        let api = Nvrtc::load(library)?;
        let checked = |status| outcome(status, api.nvrtcGetErrorString);
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each call writes only what it is pointed to, and the list has room for `count`.
        let known = unsafe {
            checked((api.nvrtcVersion)(&mut major, &mut minor))?;
            checked((api.nvrtcGetNumSupportedArchs)(&mut count))?;
            let mut known = vec![0; count.unsigned_abs() as usize];
            checked((api.nvrtcGetSupportedArchs)(known.as_mut_ptr()))?;
            known
        };
        let architecture = match known.into_iter().map(c_int::unsigned_abs).filter(|&known| known <= capability).max() {
            Some(nearest) if nearest == capability => format!("sm_{capability}"),
            Some(nearest) => format!("compute_{nearest}"),
            None => return Err(format!("NVRTC {major}.{minor} no longer knows sm_{capability}; install an older one")),
        };
        Ok(Self { api, version: [major, minor], architecture })
    }

    /// What its output depends on, beside the source.
    pub(super) fn identity(&self) -> String {
        format!("NVRTC {:?} for {} with {OPTIONS:?}", self.version, self.architecture)
    }

    /// What the driver can load. The error holds the compiler's log.
    pub fn compile(&self, source: &str) -> Result<Vec<u8>, String> {
        let Self { api, architecture, .. } = self;
        let text = |text: &str| CString::new(text).map_err(|error| error.to_string());
        let (source, target) = (text(source)?, text(&format!("--gpu-architecture={architecture}"))?);
        let (options, mut program) =
            (OPTIONS.iter().chain([&&*target]).map(|option| option.as_ptr()).collect::<Vec<_>>(), null_mut());
        let checked = |status| outcome(status, api.nvrtcGetErrorString);
        let code: Product = match architecture.starts_with("sm_") {
            true => (api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN),
            false => (api.nvrtcGetPTXSize, api.nvrtcGetPTX),
        };
        // SAFETY: the strings end in zeros and outlive the calls, each product gets the room that NVRTC asks for, and
        // the program is not used after it is destroyed.
        unsafe {
            checked((api.nvrtcCreateProgram)(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()))?;
            let fetch = |(len_of, copy): Product| {
                let mut len = 0;
                checked(len_of(program, &mut len))?;
                let mut bytes = vec![0u8; len];
                checked(copy(program, bytes.as_mut_ptr().cast())).map(|()| bytes)
            };
            let compiled = checked((api.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr()));
            let image = compiled.and_then(|()| fetch(code)).map_err(|reason| {
                let log = fetch((api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)).unwrap_or_default();
                format!(
                    "NVRTC cannot compile a kernel ({reason}): {}",
                    String::from_utf8_lossy(&log).trim_end_matches('\0')
                )
            });
            (api.nvrtcDestroyProgram)(&mut program);
            image
        }
    }
}
