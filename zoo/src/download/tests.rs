use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use super::*;

const ABC: Pinned = Pinned {
    repository: "owner/net",
    revision: "1234",
    name: "weights",
    bytes: 3,
    sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
};
const GOOD: &str = "200 OK\r\nContent-Length: 3\r\n\r\nabc";

/// Answers one request with each response, and returns the requests' first lines. An empty response is silence.
fn serve(responses: &[&'static str], cache: &Path) -> (Hub, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    let answer = move |response: &str| {
        let mut stream = listener.accept().unwrap().0;
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().remove(0);
        match response {
            "" => drop(stream.read(&mut [0])),
            _ => stream.write_all(format!("HTTP/1.1 {response}").as_bytes()).unwrap(),
        }
        request
    };
    let responses = responses.to_vec();
    let hub = Hub { endpoint, proxy: None, offline: false, silence_timeout: SILENCE_TIMEOUT, cache: cache.into() };
    (hub, thread::spawn(move || responses.into_iter().map(answer).collect()))
}

#[test]
fn a_file_is_fetched_once_through_a_redirect() {
    let folder = tempfile::tempdir().unwrap();
    let moved = "302 Found\r\nLocation: /store\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
    let (hub, server) = serve(&[moved, GOOD], &folder.path().join("new"));
    let mut last_progress = None;
    let path = hub.fetch(&ABC, &mut |done, total| last_progress = Some((done, total))).unwrap();
    assert_eq!(server.join().unwrap(), ["GET /owner/net/resolve/1234/weights HTTP/1.1", "GET /store HTTP/1.1"]);
    assert_eq!(fs::read(&path).unwrap(), b"abc");
    assert_eq!(last_progress, Some((3, 3)));
    assert_eq!(Hub { offline: true, ..hub }.fetch(&ABC, &mut |_, _| ()).unwrap(), path);
}

#[test]
fn a_damaged_copy_is_fetched_again() {
    let folder = tempfile::tempdir().unwrap();
    let (hub, _) = serve(&[GOOD, GOOD], folder.path());
    fs::write(hub.fetch(&ABC, &mut |_, _| ()).unwrap(), "abd").unwrap();
    assert_eq!(fs::read(hub.fetch(&ABC, &mut |_, _| ()).unwrap()).unwrap(), b"abc");
}

#[test]
fn a_bad_download_leaves_the_cache_empty() {
    for (response, reason) in [
        ("200 OK\r\nContent-Length: 3\r\n\r\nab", "cut off after 2 of 3"),
        ("200 OK\r\nConnection: close\r\n\r\nab", "cut off after 2 of 3"),
        ("200 OK\r\nContent-Length: 3\r\n\r\nabd", "SHA-256"),
        ("200 OK\r\nContent-Length: 4\r\n\r\nabcd", "longer"),
        ("404 Not Found\r\nContent-Length: 3\r\n\r\nabc", "404"),
        ("", "timeout"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (mut hub, _) = serve(&[response], folder.path());
        if response.is_empty() {
            hub.silence_timeout = Duration::from_millis(50);
        }
        let error = hub.fetch(&ABC, &mut |_, _| ()).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "{reason}");
    }
}
