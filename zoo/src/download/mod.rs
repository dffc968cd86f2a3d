//! Fetches files of known content from Hugging Face into a cache.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mxrs_gluon::storage::file::Staged;
use mxrs_gluon::{Error, Result};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use crate::folders;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A slow line may take as long as it needs, but not a silent one.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

/// One file at one revision of a repository.
pub(crate) struct Pinned<'a> {
    pub(crate) repository: &'a str,
    pub(crate) revision: &'a str,
    pub(crate) name: &'a str,
    pub(crate) bytes: u64,
    pub(crate) sha256: &'a str,
}

pub(crate) struct Hub {
    endpoint: String,
    proxy: Option<Proxy>,
    offline: bool,
    silence_timeout: Duration,
    cache: PathBuf,
}

type Failure = Box<dyn std::error::Error>;
type Progress<'a> = &'a mut dyn FnMut(u64, u64);

impl Hub {
    pub(crate) fn from_environment() -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let is_true = |value: String| ["1", "on", "true", "yes"].contains(&value.to_ascii_lowercase().as_str());
        Ok(Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            proxy: Proxy::try_from_env(),
            offline: variable("HF_HUB_OFFLINE").is_some_and(is_true),
            silence_timeout: SILENCE_TIMEOUT,
            cache: folders::cache()
                .ok_or_else(|| Error::Invalid("there is no home folder for downloads; set MXRS_HOME".into()))?,
        })
    }

    /// The file's place in the cache. A copy that is already there is checked, and fetched again if it is damaged.
    pub(crate) fn fetch(&self, file: &Pinned, progress: Progress) -> Result<PathBuf> {
        let Pinned { repository, revision, name, sha256, .. } = file;
        let path = self.cache.join(format!("{}-{sha256:.8}-{name}", repository.replace('/', "-")));
        if File::open(&path).is_ok_and(|cached| file.copy_checked(cached, io::sink(), &mut |_, _| ()).is_ok()) {
            return Ok(path);
        }
        let url = format!("{}/{repository}/resolve/{revision}/{name}", self.endpoint.trim_end_matches('/'));
        match self.download(&url, file, &path, progress) {
            Ok(()) => Ok(path),
            Err(reason) => Err(Error::Invalid(format!("cannot download {url} to {}: {reason}", path.display()))),
        }
    }

    fn download(&self, url: &str, file: &Pinned, path: &Path, progress: Progress) -> Result<(), Failure> {
        if self.offline {
            return Err("HF_HUB_OFFLINE is set".into());
        }
        let body = self.agent().get(url).call()?.into_body().into_reader();
        fs::create_dir_all(&self.cache)?;
        let mut staged = Staged::create(path)?;
        file.copy_checked(body, &mut staged, progress)?;
        Ok(staged.commit()?)
    }

    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, which public files of known digest do not need"
    )]
    fn agent(&self) -> Agent {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        Agent::config_builder()
            .tls_config(tls.build())
            .proxy(self.proxy.clone())
            .user_agent(concat!("mxrs/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(self.silence_timeout))
            .timeout_per_write(Some(self.silence_timeout))
            .build()
            .into()
    }
}

impl Pinned<'_> {
    /// Fails unless `source` holds exactly this file. It stops reading once there is too much.
    fn copy_checked(&self, mut source: impl Read, mut target: impl Write, progress: Progress) -> Result<(), Failure> {
        let (mut hasher, mut buffer, mut done, total) = (Sha256::new(), vec![0; 1 << 16], 0, self.bytes);
        loop {
            progress(done, total);
            let chunk = match source.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => &buffer[..count],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(format!("it was cut off after {done} of {total} bytes: {error}").into()),
            };
            done += chunk.len() as u64;
            if done > total {
                return Err(format!("it is longer than the {total} bytes that were published").into());
            }
            hasher.update(chunk);
            target.write_all(chunk)?;
        }
        if done < total {
            return Err(format!("it was cut off after {done} of {total} bytes").into());
        }
        let digest: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        if digest != self.sha256 {
            return Err(format!("its SHA-256 is {digest}, not the published {}", self.sha256).into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
