//! Receives one file, over as many requests as it takes.

use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use ureq::http::{Response, StatusCode, header};
use ureq::{Body, Error};

pub(super) type Progress<'a> = &'a mut dyn FnMut(u64, u64);

/// The largest weights of the zoo have about half as much.
pub(super) const LARGEST_UNPINNED: u64 = 1 << 30;

pub(super) fn hexadecimal(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One file at one revision of a repository.
pub(crate) struct Pinned<'a> {
    pub(crate) repository: &'a str,
    pub(crate) revision: &'a str,
    pub(crate) name: &'a str,
    pub(crate) bytes: u64,
    pub(crate) sha256: &'a str,
}

/// Why a request did not finish the file.
pub(super) enum Setback {
    /// Another may do better, after the pause that the server asks for.
    Passing(String, Option<Duration>),
    /// The server cannot be reached, which is worth another try only if it could be before.
    Unreachable(String),
    Lasting(String),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        use ureq::Timeout::{Connect, Resolve};
        let reason = error.to_string();
        match error {
            Error::Io(error)
                if matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof) =>
            {
                Self::Passing(reason, None)
            }
            Error::Io(_) | Error::HostNotFound | Error::ConnectionFailed | Error::Timeout(Connect | Resolve) => {
                Self::Unreachable(reason)
            }
            Error::Timeout(_) => Self::Passing(reason, None),
            _ => Self::Lasting(reason),
        }
    }
}

/// The part of a file that has gone to `target`.
pub(super) struct Transfer<'a, W> {
    /// Without it, the server says how long the file is, and the caller checks what has come.
    file: Option<&'a Pinned<'a>>,
    total: u64,
    target: W,
    hasher: Sha256,
    pub(super) done: u64,
}

fn text_of(response: &Response<Body>, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// `Retry-After` is a number of seconds or a date.
fn asked_pause(response: &Response<Body>) -> Option<Duration> {
    let text = text_of(response, header::RETRY_AFTER)?;
    let until = || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

impl<'a, W: Write> Transfer<'a, W> {
    pub(super) fn new(file: Option<&'a Pinned<'a>>, target: W) -> Self {
        Self { file, total: file.map_or(0, |file| file.bytes), target, hasher: Sha256::new(), done: 0 }
    }

    /// Takes the answer to a request for the rest.
    pub(super) fn receive(&mut self, response: Response<Body>, progress: Progress) -> Result<(), Setback> {
        let answer = format!("the server answers {}", response.status());
        let start = match response.status() {
            // A server need not honour a range.
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT => {
                let range = text_of(&response, header::CONTENT_RANGE).and_then(|range| range.strip_prefix("bytes "));
                let start =
                    range.and_then(|range| range.split_once('-')?.0.parse().ok()).filter(|&start| start <= self.done);
                start.ok_or_else(|| Setback::Lasting(format!("{answer}, but not from byte {}", self.done)))?
            }
            StatusCode::TOO_MANY_REQUESTS if self.file.is_some() => {
                return Err(Setback::Passing(
                    format!("{answer} (it allows more with HF_TOKEN)"),
                    asked_pause(&response),
                ));
            }
            status if status.is_server_error() || matches!(status.as_u16(), 408 | 429) => {
                return Err(Setback::Passing(answer, asked_pause(&response)));
            }
            _ => return Err(Setback::Lasting(answer)),
        };
        if self.total == 0 {
            let claimed = response.body().content_length().filter(|len| (1..=LARGEST_UNPINNED).contains(len));
            let refusal = || format!("the server does not give it a length of at most {LARGEST_UNPINNED} bytes");
            self.total = claimed.ok_or_else(|| Setback::Lasting(refusal()))?;
        }
        let total = self.total;
        if let Some(len) = response
            .body()
            .content_length()
            .filter(|&len| start == 0 && response.status() == StatusCode::OK && len != total)
        {
            return Err(Setback::Lasting(format!("it has {len} bytes, not the {total} that were published")));
        }
        let mut body = response.into_body().into_reader();
        io::copy(&mut body.by_ref().take(self.done - start), &mut io::sink())
            .map_err(|error| self.cut_off(Some(error)))?;
        self.append(body, progress)
    }

    /// Fails unless `source` holds exactly the rest of the file. It stops reading once there is too much.
    pub(super) fn append(&mut self, mut source: impl Read, progress: Progress) -> Result<(), Setback> {
        let (mut buffer, total) = (vec![0; 1 << 16], self.total);
        loop {
            progress(self.done, total);
            let chunk = match source.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => &buffer[..count],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(_) if self.done == total => break,
                Err(error) => return Err(self.cut_off(Some(error))),
            };
            self.done += chunk.len() as u64;
            if self.done > total {
                return Err(Setback::Lasting(format!("it is longer than the {total} bytes that were published")));
            }
            self.hasher.update(chunk);
            self.target.write_all(chunk).map_err(|error| Setback::Lasting(error.to_string()))?;
        }
        if self.done < total {
            return Err(self.cut_off(None));
        }
        let digest = hexadecimal(&self.hasher.finalize_reset());
        if let Some(Pinned { sha256, .. }) = self.file.filter(|file| file.sha256 != digest) {
            return Err(Setback::Lasting(format!("its SHA-256 is {digest}, not the published {sha256}")));
        }
        Ok(())
    }

    fn cut_off(&self, error: Option<io::Error>) -> Setback {
        let cause = error.map_or(String::new(), |error| format!(": {error}"));
        Setback::Passing(format!("it was cut off after {} of {} bytes{cause}", self.done, self.total), None)
    }
}
