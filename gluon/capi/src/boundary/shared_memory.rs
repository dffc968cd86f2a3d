//! Passes an array's bytes to another process through a file descriptor, as a `DataLoader`'s workers do.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;

/// A file without a name, which goes with its last descriptor. It is not limited by the size of `/dev/shm`.
#[cfg(target_os = "linux")]
pub fn create() -> io::Result<File> {
    // SAFETY: the name is a string.
    match unsafe { libc::memfd_create(c"mxrs".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        descriptor => Descriptor(descriptor).into_file(),
    }
}

#[cfg(not(target_os = "linux"))]
pub use tempfile::tempfile as create;

/// An open file that the caller gives up.
#[repr(transparent)]
pub struct Descriptor(c_int);

impl Descriptor {
    pub fn into_file(self) -> io::Result<File> {
        if self.0 < 0 {
            return Err(io::Error::other("the file descriptor of a shared array is negative"));
        }
        // SAFETY: nothing else closes it.
        Ok(unsafe { File::from_raw_fd(self.0) })
    }
}
