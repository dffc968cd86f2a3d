//! Fetches files from Hugging Face, or from another server in the same way.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use mxrs_gluon::storage::file::Staged;
use mxrs_gluon::{Error, Result};
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Response, StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::proxy;
use super::transfer::{Pinned, Progress, Setback, Transfer};
use crate::folders;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A slow line may take as long as it needs, but not a silent one.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
/// So many requests in a row may bring nothing new. The pauses between them double.
const MOST_TRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// For those pauses together. The hub counts requests over five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(330);

pub(crate) struct Hub {
    endpoint: String,
    /// A wrong one is no obstacle to files that are in the cache.
    proxy: Result<Option<Proxy>, String>,
    token: Option<String>,
    offline: bool,
    silence_timeout: Duration,
    pause: Box<dyn Fn(Duration)>,
    cache: PathBuf,
}

type Failure = Box<dyn std::error::Error>;

fn is_https(url: &str) -> bool {
    url.parse::<Uri>().is_ok_and(|url| url.scheme_str() == Some("https"))
}

/// Whether nobody on the way can read a request.
fn is_private(url: &str, proxy: Option<&Proxy>) -> bool {
    let is_loopback = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let stays_here =
        |url: Uri| url.host().is_some_and(is_loopback) && proxy.is_none_or(|proxy| proxy.is_no_proxy(&url));
    is_https(url) || url.parse().is_ok_and(stays_here)
}

impl Hub {
    pub(crate) fn from_environment() -> Result<Self> {
        let cache = folders::cache()
            .ok_or_else(|| Error::Invalid("there is no home folder for downloads; set MXRS_HOME".into()))?;
        Ok(Self::new(cache, |name| env::var(name).ok()))
    }

    fn new(cache: PathBuf, environment: impl Fn(&str) -> Option<String>) -> Self {
        let variable =
            |name: &str| environment(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let is_true = |value: String| ["1", "on", "true", "yes"].contains(&value.to_ascii_lowercase().as_str());
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let proxy = proxy::choose(is_https(&endpoint), variable);
        Self {
            token: variable("HF_TOKEN")
                .filter(|_| proxy.as_ref().is_ok_and(|proxy| is_private(&endpoint, proxy.as_ref()))),
            offline: variable("HF_HUB_OFFLINE").is_some_and(is_true),
            silence_timeout: SILENCE_TIMEOUT,
            pause: Box::new(thread::sleep),
            endpoint,
            proxy,
            cache,
        }
    }

    /// Writes a file of another server to `target`. That server never gets the hub's token.
    pub(super) fn fetch_elsewhere(url: &str, target: impl Write, progress: Progress) -> Result<(), String> {
        let environment = |name: &str| match name {
            "HF_ENDPOINT" => Some(url.to_owned()),
            "HF_TOKEN" => None,
            _ => env::var(name).ok(),
        };
        let client = Self::new(PathBuf::new(), environment);
        client.persist(&client.agent()?, url, Transfer::new(None, target), progress)
    }

    /// The file's place in the cache. A copy that is already there is checked, and fetched again if it is damaged.
    pub(crate) fn fetch(&self, file: &Pinned, progress: Progress) -> Result<PathBuf> {
        let Pinned { repository, revision, name, sha256, .. } = file;
        let path = self.cache.join(format!("{}-{sha256:.8}-{name}", repository.replace('/', "-")));
        if File::open(&path)
            .is_ok_and(|cached| Transfer::new(Some(file), io::sink()).append(cached, &mut |_, _| ()).is_ok())
        {
            return Ok(path);
        }
        let url = format!("{}/{repository}/resolve/{revision}/{name}", self.endpoint.trim_end_matches('/'));
        match self.download(&url, file, &path, progress) {
            Ok(()) => Ok(path),
            Err(reason) => Err(Error::Invalid(format!("cannot download {url} to {}: {reason}", path.display()))),
        }
    }

    fn download(&self, url: &str, file: &Pinned, path: &Path, progress: Progress) -> Result<(), Failure> {
        let agent = self.agent()?;
        fs::create_dir_all(&self.cache)?;
        let mut staged = Staged::create(path)?;
        self.persist(&agent, url, Transfer::new(Some(file), &mut staged), progress)?;
        Ok(staged.commit()?)
    }

    /// Asks for what is missing until the file is whole, or there is no more hope.
    fn persist(
        &self,
        agent: &Agent,
        url: &str,
        mut transfer: Transfer<impl Write>,
        progress: Progress,
    ) -> Result<(), String> {
        let (mut tries, mut waited) = (0, Duration::ZERO);
        loop {
            let before = transfer.done;
            let response = self.request(agent, url, before).map_err(Setback::from);
            let (reason, asked) = match response.and_then(|response| transfer.receive(response, progress)) {
                Ok(()) => return Ok(()),
                Err(Setback::Passing(reason, asked)) => (reason, asked),
                Err(Setback::Unreachable(reason)) if tries > 0 => (reason, None),
                Err(Setback::Unreachable(reason) | Setback::Lasting(reason)) => return Err(reason),
            };
            (tries, waited) = if transfer.done > before { (1, Duration::ZERO) } else { (tries + 1, waited) };
            let pause = asked.unwrap_or(FIRST_PAUSE * (1 << (tries - 1)));
            waited = waited.saturating_add(pause);
            if tries == MOST_TRIES {
                return Err(format!("{reason}, at the last of {tries} tries"));
            } else if waited > LONGEST_WAIT {
                return Err(format!("{reason}; try again in {} seconds", pause.as_secs()));
            }
            (self.pause)(pause);
        }
    }

    fn request(&self, agent: &Agent, url: &str, start: u64) -> Result<Response<Body>, ureq::Error> {
        let with = |token: Option<&String>| {
            let range = (start > 0).then(|| (header::RANGE, format!("bytes={start}-")));
            let headers =
                range.into_iter().chain(token.map(|token| (header::AUTHORIZATION, format!("Bearer {token}"))));
            headers.fold(agent.get(url), |request, (name, value)| request.header(name, value)).call()
        };
        match with(self.token.as_ref())? {
            // The files are public, so a token that has expired need not stand in the way.
            refusal if refusal.status() == StatusCode::UNAUTHORIZED && self.token.is_some() => with(None),
            response => Ok(response),
        }
    }

    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, which public files of known digest do not need"
    )]
    fn agent(&self) -> Result<Agent, String> {
        if self.offline {
            return Err("HF_HUB_OFFLINE is set".into());
        }
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        // Without a certificate, another port of the same host may be anybody's.
        let token_follows =
            if is_https(&self.endpoint) { RedirectAuthHeaders::SameHost } else { RedirectAuthHeaders::Never };
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(self.proxy.clone()?)
            .redirect_auth_headers(token_follows)
            .http_status_as_error(false)
            .user_agent(concat!("mxrs/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(self.silence_timeout))
            .timeout_per_write(Some(self.silence_timeout));
        Ok(config.build().into())
    }
}

#[cfg(test)]
mod tests;
