//! Opens a shared library, and makes tables of its functions.

use std::path::Path;
use std::sync::Arc;

/// A loaded library. It is unloaded with its last clone.
#[derive(Clone)]
pub struct Library {
    name: &'static str,
    handle: Arc<libloading::Library>,
}

impl Library {
    /// `path` must have the name of one of NVIDIA's libraries. A bare name has the system search.
    pub(super) fn open(name: &'static str, path: &Path) -> Result<Self, String> {
        // SAFETY: the initialisers and finalisers of NVIDIA's libraries have no preconditions.
        let handle = unsafe { load(path) }.map_err(|error| {
            std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
        })?;
        Ok(Self { name, handle: Arc::new(handle) })
    }

    /// Leaves it loaded for good, where other libraries find it by its bare name.
    pub(super) fn keep(self) {
        std::mem::forget(self);
    }

    /// A function by its name. The library then stays loaded for good.
    ///
    /// # Safety
    /// `F` must be a function pointer with its signature.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's promise, and the library is never unloaded.
        unsafe { self.symbol(name) }.inspect(|_| self.clone().keep())
    }

    /// # Safety
    /// As for [`function`](Self::function), and the result is not used once the library is dropped.
    pub(super) unsafe fn symbol<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's promise.
        let symbol = unsafe { self.handle.get::<F>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|_| format!("its {} has no {name}; install a newer one", self.name))
    }
}

#[cfg(not(windows))]
unsafe fn load(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller vouches for the library.
    unsafe { libloading::Library::new(path) }
}

/// By default Windows does not look beside a DLL for those that it needs.
#[cfg(windows)]
unsafe fn load(path: &Path) -> Result<libloading::Library, libloading::Error> {
    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
    // The flag takes only a full path, and only one with backslashes.
    let (whole, flags) = (path.components().collect::<std::path::PathBuf>(), LOAD_WITH_ALTERED_SEARCH_PATH);
    // SAFETY: the caller vouches for the library.
    unsafe { Library::load_with_flags(&whole, if path.is_absolute() { flags } else { 0 }) }.map(Into::into)
}

/// The file that has this version of a library.
pub(super) fn file_name(stem: &str, version: i32) -> String {
    match (cfg!(windows), stem) {
        (true, "cuda") => "nvcuda.dll".into(),
        (true, "nvrtc") => format!("nvrtc64_{version}0_0.dll"),
        (true, _) => format!("{stem}64_{version}.dll"),
        (false, _) => format!("lib{stem}.so.{version}"),
    }
}

/// Declares a struct with a field for each function, and its `load`. Statuses are plain numbers, since a newer library
/// may return one that an enum lacks.
#[macro_export]
#[doc(hidden)]
macro_rules! cuda_functions {
    ($(#[$doc:meta])* $visibility:vis $table:ident { $($name:ident($($argument:ty),* $(,)?) -> $result:ty;)* }) => {
        $(#[$doc])*
        #[allow(non_snake_case, missing_docs, clippy::type_complexity)]
        $visibility struct $table {
            $($visibility $name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl $table {
            fn load(library: &$crate::cuda::Library) -> std::result::Result<Self, String> {
                // SAFETY: the signatures are those of the library's header.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?,)* }) }
            }
        }
    };
}

#[cfg(all(test, windows))]
mod tests {
    use std::path::PathBuf;
    use std::{env, fs};

    use super::*;

    #[test]
    fn a_dll_finds_the_one_beside_it() {
        let (system, root) =
            (PathBuf::from(env::var_os("SystemRoot").unwrap()).join("System32"), tempfile::tempdir().unwrap());
        let folder = root.path().join("bin/x64");
        fs::create_dir_all(&folder).unwrap();
        // One of the system's, made to need another under a name that only this folder will have.
        let (old, new) = (b"msacm32.dll", b"beside1.dll");
        let mut bytes = fs::read(system.join("avifil32.dll")).unwrap();
        while let Some(at) = bytes.windows(old.len()).position(|name| name.eq_ignore_ascii_case(old)) {
            bytes[at..][..new.len()].copy_from_slice(new);
        }
        let path = folder.join("needs.dll");
        fs::write(&path, bytes).unwrap();
        assert!(Library::open("cuBLAS", &path).is_err());
        fs::copy(system.join("msacm32.dll"), folder.join("beside1.dll")).unwrap();
        assert_eq!(Library::open("cuBLAS", &path).err(), None);
    }
}
