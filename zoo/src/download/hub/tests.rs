use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use super::*;

const ABC: Pinned = Pinned {
    repository: "owner/net",
    revision: "1234",
    name: "weights",
    bytes: 3,
    sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
};
const GOOD: &str = "200 OK\r\nContent-Length: 3\r\n\r\nabc";
const CUT_OFF: &str = "200 OK\r\nContent-Length: 3\r\n\r\na";
const BUSY: &str = "503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";
/// In place of a response.
const SILENCE: &str = "silence";
const HANG_UP: &str = "hang up";

/// Up to the empty line, in lower case.
fn head(stream: &TcpStream) -> String {
    let lines = BufReader::new(stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n").to_lowercase()
}

/// A server on loopback.
struct Mock {
    address: String,
    requests: Receiver<String>,
}

impl Mock {
    /// Answers one request with each response.
    fn new(responses: &[&str]) -> Self {
        Self::after(|_| String::new(), responses)
    }

    /// A proxy is such a server with a `handshake`, which says what it was asked for.
    fn after(handshake: fn(&mut TcpStream) -> String, responses: &[&str]) -> Self {
        let (listener, (log, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let address = listener.local_addr().unwrap().to_string();
        let responses: Vec<_> =
            responses.iter().map(|response| response.replacen("\r\n", "\r\nConnection: close\r\n", 1)).collect();
        thread::spawn(move || {
            for response in responses {
                let mut stream = listener.accept().unwrap().0;
                let _ = log.send(handshake(&mut stream) + &head(&stream));
                match response.as_str() {
                    SILENCE => drop(stream.read(&mut [0])),
                    HANG_UP => {}
                    _ => stream.write_all(format!("HTTP/1.1 {response}").as_bytes()).unwrap(),
                }
            }
        });
        Self { address, requests }
    }

    fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

fn hub(cache: &Path, environment: &[(&str, &str)]) -> Hub {
    Hub::new(cache.into(), |name| {
        environment.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
    })
}

/// Whether the file came or why not, and the seconds of each pause.
fn fetch_from(server: &Mock, environment: &[(&str, &str)]) -> (Result<(), String>, Vec<u64>) {
    let (folder, (log, pauses)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let mut hub = hub(folder.path(), &[environment, &[("HF_ENDPOINT", &server.url())]].concat());
    hub.pause = Box::new(move |pause| log.send(pause.as_secs()).unwrap());
    let outcome = hub.fetch(&ABC, &mut |_, _| ()).map(|path| assert_eq!(fs::read(path).unwrap(), b"abc"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), usize::from(outcome.is_ok()), "{outcome:?}");
    (outcome.map_err(|error| error.to_string()), pauses.try_iter().collect())
}

fn moved_to(url: &str) -> String {
    format!("302 Found\r\nLocation: {url}store\r\nContent-Length: 0\r\n\r\n")
}

fn too_many(retry_after: &str) -> String {
    format!("429 Too Many Requests\r\nRetry-After: {retry_after}\r\nContent-Length: 0\r\n\r\n")
}

#[test]
fn a_file_is_fetched_once_through_a_redirect() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Mock::new(&[&moved_to("/"), GOOD]));
    let (hub, mut last_progress) = (hub(&folder.path().join("new"), &[("HF_ENDPOINT", &server.url())]), None);
    let path = hub.fetch(&ABC, &mut |done, total| last_progress = Some((done, total))).unwrap();
    let requests = server.requests();
    assert!(requests[0].starts_with("get /owner/net/resolve/1234/weights ") && requests[1].starts_with("get /store "));
    assert_eq!(fs::read(&path).unwrap(), b"abc");
    assert_eq!(last_progress, Some((3, 3)));
    assert_eq!(Hub { offline: true, ..hub }.fetch(&ABC, &mut |_, _| ()).unwrap(), path);
}

#[test]
fn a_damaged_copy_is_fetched_again() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Mock::new(&[GOOD, GOOD]));
    let hub = hub(folder.path(), &[("HF_ENDPOINT", &server.url())]);
    fs::write(hub.fetch(&ABC, &mut |_, _| ()).unwrap(), "abd").unwrap();
    assert_eq!(fs::read(hub.fetch(&ABC, &mut |_, _| ()).unwrap()).unwrap(), b"abc");
}

#[test]
fn what_cannot_mend_fails_at_once_and_leaves_the_cache_empty() {
    for (response, reason) in [
        ("200 OK\r\nContent-Length: 3\r\n\r\nabd", "SHA-256"),
        ("200 OK\r\nContent-Length: 2\r\n\r\nab", "2 bytes, not the 3"),
        ("200 OK\r\n\r\nabcd", "longer"),
        ("206 Partial Content\r\nContent-Range: bytes 1-2/3\r\n\r\nbc", "not from byte 0"),
        ("404 Not Found\r\nContent-Length: 3\r\n\r\nabc", "404"),
        (&too_many("3600"), "HF_TOKEN); try again in 3600 seconds"),
    ] {
        let (outcome, pauses) = fetch_from(&Mock::new(&[response]), &[]);
        assert!(outcome.as_ref().is_err_and(|error| error.contains(reason)) && pauses.is_empty(), "{outcome:?}");
    }
}

#[test]
fn a_busy_server_is_asked_again_when_it_says() {
    let server = Mock::new(&[&too_many("7"), BUSY, HANG_UP, &too_many("Thu, 01 Jan 2015 00:00:00 GMT"), GOOD]);
    assert_eq!(fetch_from(&server, &[]), (Ok(()), vec![7, 2, 4, 0]));
}

#[test]
fn five_tries_without_progress_are_the_last() {
    for (response, reason) in
        [(BUSY, "503"), (CUT_OFF, "cut off after 1 of 3"), ("200 OK\r\n\r\nab", "cut off after 2 of 3")]
    {
        let (outcome, pauses) = fetch_from(&Mock::new(&[response; 5]), &[]);
        assert!(
            outcome.as_ref().is_err_and(|error| error.contains(reason) && error.contains("5 tries")),
            "{outcome:?}"
        );
        assert_eq!(pauses, [1, 2, 4, 8]);
    }
}

#[test]
fn a_silent_server_is_given_up() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Mock::new(&[SILENCE; 5]));
    let hub = hub(folder.path(), &[("HF_ENDPOINT", &server.url())]);
    let hub = Hub { silence_timeout: Duration::from_millis(50), pause: Box::new(drop), ..hub };
    let error = hub.fetch(&ABC, &mut |_, _| ()).unwrap_err().to_string();
    assert!(error.contains("timeout") && error.contains("5 tries"), "{error}");
}

#[test]
fn a_download_goes_on_where_it_was_cut_off_whether_or_not_the_server_has_ranges() {
    let second = "206 Partial Content\r\nContent-Range: bytes 1-2/3\r\nContent-Length: 2\r\n\r\nb";
    for last in ["206 Partial Content\r\nContent-Range: bytes 2-2/3\r\nContent-Length: 1\r\n\r\nc", GOOD] {
        let server = Mock::new(&[CUT_OFF, BUSY, BUSY, BUSY, second, &moved_to("/"), last]);
        assert_eq!(fetch_from(&server, &[]), (Ok(()), vec![1, 2, 4, 8, 1]));
        let requests = server.requests();
        assert!(requests[4].contains("range: bytes=1-") && requests[6].contains("range: bytes=2-"), "{requests:?}");
    }
}

#[test]
fn the_token_goes_to_the_hub_alone_and_never_in_the_clear() {
    let store = Mock::new(&[GOOD]);
    let server = Mock::new(&[&moved_to(&store.url())]);
    assert_eq!(fetch_from(&server, &[("HF_TOKEN", "secret\n")]).0, Ok(()));
    assert!(server.requests()[0].contains("authorization: bearer secret") && !store.requests()[0].contains("secret"));

    let has_token = |endpoint, proxy| {
        hub(Path::new(""), &[("HF_TOKEN", "secret"), ("HF_ENDPOINT", endpoint), ("ALL_PROXY", proxy)]).token.is_some()
    };
    assert!(has_token("", "") && has_token("https://mirror.test", "proxy.test") && has_token("http://[::1]:80", ""));
    assert!(!has_token("http://mirror.test", "") && !has_token("http://localhost", "proxy.test"));
}

#[test]
fn an_expired_token_is_left_out() {
    let server = Mock::new(&["401 Unauthorized\r\nContent-Length: 0\r\n\r\n", GOOD]);
    assert_eq!(fetch_from(&server, &[("HF_TOKEN", "secret")]), (Ok(()), vec![]));
    assert!(!server.requests()[1].contains("secret"));
}

fn connect(stream: &mut TcpStream) -> String {
    let request = head(stream);
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    request
}

/// SOCKS 5 without a password, to an IPv4 address.
fn socks(stream: &mut TcpStream) -> String {
    let (mut greeting, mut request) = ([0; 2], [0; 10]);
    stream.read_exact(&mut greeting).unwrap();
    stream.read_exact(&mut vec![0; greeting[1].into()]).unwrap();
    stream.write_all(&[5, 0]).unwrap();
    stream.read_exact(&mut request).unwrap();
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    format!("socks to port {}\n", u16::from_be_bytes([request[8], request[9]]))
}

#[test]
fn the_proxy_for_a_scheme_comes_before_the_one_for_all_which_may_be_socks() {
    let (server, http, all) = (Mock::new(&[GOOD]), Mock::after(connect, &[GOOD]), Mock::after(socks, &[GOOD]));
    let (for_http, for_all) = (format!("http://me:p%40ss@{}", http.address), format!("socks5://{}", all.address));
    let environment = [("NO_PROXY", "other.test, 127.0.0.1"), ("HTTP_PROXY", &for_http), ("ALL_PROXY", &for_all)];
    let port = server.address.split_once(':').unwrap().1;
    // That is `me:p@ss` in Base64, in lower case.
    let asked =
        [(&server, "get /owner".into()), (&http, "basic bwu6cebzcw==".into()), (&all, format!("socks to port {port}"))];
    for (first, (mock, words)) in asked.iter().enumerate() {
        assert_eq!(fetch_from(&server, &environment[first..]).0, Ok(()));
        let requests = mock.requests();
        assert!(requests.len() == 1 && requests[0].contains::<&String>(words), "{requests:?}");
    }
}

#[test]
fn the_variables_are_read_as_curl_reads_them() {
    let proxy = |environment: &[_]| hub(Path::new(""), environment).proxy;
    let host = |environment: &[_]| proxy(environment).unwrap().map(|proxy| proxy.host().to_owned()).unwrap_or_default();
    let all = [
        ("https_proxy", "a"),
        ("HTTPS_PROXY", "b:1"),
        ("all_proxy", "socks5h://c"),
        ("ALL_PROXY", "d"),
        ("http_proxy", "e"),
    ];
    assert_eq!([0, 1, 2, 3, 4].map(|first| host(&all[first..])), ["a", "b", "c", "d", ""]);
    assert_eq!(host(&[("https_proxy", ""), all[3]]), "d");

    let exempting = proxy(&[all[0], ("no_proxy", "hub.test,.cdn.test")]).unwrap().unwrap();
    let is_exempt = |host| exempting.is_no_proxy(&format!("https://{host}/").parse().unwrap());
    assert_eq!(["hub.test", "eu.hub.test", "cdn.test", "nothub.test"].map(is_exempt), [true, true, true, false]);

    let error = proxy(&[("HTTPS_PROXY", "ftp://me:secret@b")]).unwrap_err();
    assert!(error.contains("HTTPS_PROXY") && !error.contains("secret"), "{error}");
}
