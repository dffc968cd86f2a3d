//! Threads that can be started in a forked child too.
//!
//! The standard library takes a lock of its own as each thread starts and ends. Any thread of the program may have held
//! that at the fork, so a child asks the system directly.

use std::io;

use crate::sync::thread::{Builder, JoinHandle};

/// Dropping it lets the thread run on. Keep it in a [`PerProcess`](super::PerProcess): a child must do neither that
/// nor join it.
pub struct Thread(Handle);

enum Handle {
    Standard(JoinHandle<()>),
    #[cfg(unix)]
    Bare(bare::Handle),
}

impl Thread {
    /// Starts a thread that runs `body`.
    pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        #[cfg(unix)]
        if super::gate::Process::current().0 > 0 {
            return bare::Handle::spawn(Box::new(body)).map(|handle| Self(Handle::Bare(handle)));
        }
        Builder::new().name(name.replace('\0', "")).spawn(body).map(|handle| Self(Handle::Standard(handle)))
    }

    /// Waits for it to end.
    pub fn join(self) {
        match self.0 {
            Handle::Standard(handle) => drop(handle.join()),
            #[cfg(unix)]
            Handle::Bare(handle) => handle.join(),
        }
    }
}

#[cfg(unix)]
mod bare {
    use std::ffi::c_void;
    use std::io;
    use std::mem::{ManuallyDrop, MaybeUninit};
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::ptr::null_mut;

    /// As much as the standard library gives. Some systems' default is a fraction of it.
    const STACK_BYTES: usize = 2 << 20;

    type Body = Box<dyn FnOnce() + Send>;

    pub(super) struct Handle(libc::pthread_t);

    // SAFETY: it is only a thread's name, which any thread may use, though on some systems it is a pointer.
    unsafe impl Send for Handle {}
    // SAFETY: as above.
    unsafe impl Sync for Handle {}

    extern "C" fn run(body: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` has given this box up, for this thread alone.
        let body = unsafe { Box::from_raw(body.cast::<Body>()) };
        drop(catch_unwind(AssertUnwindSafe(body)));
        null_mut()
    }

    impl Handle {
        pub(super) fn spawn(body: Body) -> io::Result<Self> {
            let checked = |code| if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) };
            let (mut attributes, mut thread) = (MaybeUninit::uninit(), MaybeUninit::uninit());
            // SAFETY: each value is initialised by the call that is meant to, before any other uses it. The box is
            // taken back only if no thread has it.
            unsafe {
                checked(libc::pthread_attr_init(attributes.as_mut_ptr()))?;
                libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_BYTES);
                let body = Box::into_raw(Box::new(body));
                let code = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), run, body.cast());
                libc::pthread_attr_destroy(attributes.as_mut_ptr());
                checked(code).inspect_err(|_| drop(Box::from_raw(body)))?;
                Ok(Self(thread.assume_init()))
            }
        }

        pub(super) fn join(self) {
            // SAFETY: the thread has been neither joined nor detached, and this handle is not dropped.
            unsafe { libc::pthread_join(ManuallyDrop::new(self).0, null_mut()) };
        }
    }

    impl Drop for Handle {
        fn drop(&mut self) {
            // SAFETY: the thread has been neither joined nor detached.
            unsafe { libc::pthread_detach(self.0) };
        }
    }
}
