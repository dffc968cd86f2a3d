use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// A device that holds arrays.
///
/// Every context has its own pool, `cpu(1)` included, and arrays move between contexts only by a copy.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Context {
    gpu: bool,
    id: u32,
}

impl Context {
    /// Host memory. The default context is `cpu(0)`.
    pub const fn cpu(id: u32) -> Self {
        Self { gpu: false, id }
    }

    /// An NVIDIA GPU.
    pub const fn gpu(id: u32) -> Self {
        Self { gpu: true, id }
    }

    /// Whether this is a GPU.
    pub const fn is_gpu(self) -> bool {
        self.gpu
    }

    /// The device's number among those of its kind.
    pub const fn id(self) -> u32 {
        self.id
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", if self.gpu { "gpu" } else { "cpu" }, self.id)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Reads `cpu`, `cpu:1` or `cpu(1)`, and the same for `gpu`.
impl FromStr for Context {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (kind, rest) = text.trim().split_at_checked(3)?;
            let id = match rest {
                "" => 0,
                _ => rest.strip_prefix(':').or_else(|| rest.strip_prefix('(')?.strip_suffix(')'))?.parse().ok()?,
            };
            match kind.to_ascii_lowercase().as_str() {
                "cpu" => Some(Self::cpu(id)),
                "gpu" => Some(Self::gpu(id)),
                _ => None,
            }
        };
        parse().ok_or_else(|| Error::Invalid(format!("{text:?} is not a device: write cpu, cpu:N or gpu:N")))
    }
}
