use mxrs_base::{Error, Result};
use mxrs_engine::fork::Lazy;

/// The instruction sets that f32 kernels can run on.
#[derive(Clone, Copy)]
pub(crate) enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(super::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(super::Avx2),
    Portable(super::Portable),
    #[cfg(all(test, target_arch = "x86_64"))]
    Portable16(super::Portable16),
}

impl Isa {
    /// What this processor can run, by name, fastest first.
    pub(crate) fn available() -> Vec<(&'static str, Self)> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            ("avx512", super::Avx512::detect().map(Self::Avx512)),
            #[cfg(target_arch = "x86_64")]
            ("avx2", super::Avx2::detect().map(Self::Avx2)),
            ("portable", Some(Self::Portable(super::Portable))),
            #[cfg(all(test, target_arch = "x86_64"))]
            ("portable16", Some(Self::Portable16(super::Portable16))),
        ];
        all.into_iter().filter_map(|(name, isa)| Some((name, isa?))).collect()
    }

    pub(crate) fn multiplies_pairs(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Self::Avx512(s) = self {
            return s.with_bf16().is_some();
        }
        false
    }

    pub(crate) fn current() -> Result<&'static Self> {
        Ok(&chosen()?.1)
    }
}

/// The instruction set that the kernels use: the best that the processor has, or the one that `MXRS_ISA` names.
///
/// It is `avx512`, `avx2` or `portable`, which is SSE2 or NEON.
pub fn instruction_set() -> Result<&'static str> {
    Ok(chosen()?.0)
}

fn chosen() -> Result<&'static (&'static str, Isa)> {
    static CHOSEN: Lazy<Result<(&'static str, Isa), String>> = Lazy::new(|| {
        let wanted = std::env::var_os("MXRS_ISA").unwrap_or_default().to_string_lossy().trim().to_lowercase();
        let available = Isa::available();
        available.iter().copied().find(|(name, _)| wanted.is_empty() || *name == wanted).ok_or_else(|| {
            let names: Vec<_> = available.iter().map(|(name, _)| *name).collect();
            format!("MXRS_ISA is {wanted:?}, but this processor runs only {}", names.join(", "))
        })
    });
    CHOSEN.as_ref().map_err(|reason| Error::Invalid(reason.clone()))
}

/// Evaluates `$body` with `$s` as the `Simd` of an `Isa`.
macro_rules! with_isa {
    ($isa:expr, $s:ident => $body:expr) => {
        match *$isa {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx512($s) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx2($s) => $body,
            $crate::simd::Isa::Portable($s) => $body,
            #[cfg(all(test, target_arch = "x86_64"))]
            $crate::simd::Isa::Portable16($s) => $body,
        }
    };
}

pub(crate) use with_isa;
