//! Memory that processes share through a file descriptor, as a `DataLoader`'s workers do.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

use mxrs_storage::Buffer;

/// A file without a name, which goes with its last descriptor. It is not limited by the size of `/dev/shm`.
#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<File> {
    // SAFETY: the name is a string.
    match unsafe { libc::memfd_create(c"mxrs".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        descriptor => Descriptor(descriptor).into_file(),
    }
}

#[cfg(not(target_os = "linux"))]
use tempfile::tempfile as nameless_file;

pub fn create(bytes: usize) -> io::Result<File> {
    let file = nameless_file()?;
    file.set_len(bytes as u64).map(|()| file)
}

pub fn map(file: &File, bytes: usize) -> io::Result<Buffer> {
    if file.metadata()?.len() < bytes as u64 {
        return Err(io::Error::other(format!("the shared memory is smaller than its array of {bytes} bytes")));
    }
    // SAFETY: no process shortens such a file. As in MXNet, programs keep their processes' writes apart themselves.
    unsafe { memmap2::MmapOptions::new().len(bytes).map_mut(file) }.map(Buffer::foreign)
}

/// Whether the process has descriptors to spare. A mapping outlasts its file, which is needed only to pass it on.
pub fn can_keep(file: &File) -> bool {
    // SAFETY: it only reads a limit.
    libc::c_long::from(file.as_raw_fd()) < unsafe { libc::sysconf(libc::_SC_OPEN_MAX) } / 2
}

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
