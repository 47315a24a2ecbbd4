//! Models by name, against a hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::common::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const REPOSITORY: &str = "handy-computer/moonshine-tiny-gguf";

struct Mock {
    endpoint: String,
    /// Where each transfer started.
    transfers: Arc<Mutex<Vec<usize>>>,
    home: Folder,
}

impl Mock {
    /// Serves `body` as a file with the hash of `promised`, and breaks off each transfer after `most` bytes.
    fn serve(body: Vec<u8>, promised: &[u8], most: usize) -> Self {
        let (listener, hash) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), format!("{:x}", Sha256::digest(promised)));
        let mock = Self {
            endpoint: format!("http://{}", listener.local_addr().unwrap()),
            transfers: Arc::default(),
            home: Folder::new(),
        };
        let transfers = mock.transfers.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let request: Vec<_> = BufReader::new(&stream)
                    .lines()
                    .map(Result::unwrap)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let (len, path) = (body.len(), request[0].split(' ').nth(1).unwrap());
                let (head, sent) = if path == "/storage" {
                    let range = request
                        .iter()
                        .find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok());
                    let start: usize = range.unwrap_or(0);
                    transfers.lock().unwrap().push(start);
                    (
                        format!("206 Partial Content\r\nContent-Length: {}", len - start),
                        &body[start..len.min(start + most)],
                    )
                } else if path.starts_with(&format!("/{REPOSITORY}/resolve/"))
                    && path.ends_with("/moonshine-tiny-Q8_0.gguf")
                {
                    let facts = format!(
                        "X-Repo-Commit: {COMMIT}\r\nX-Linked-Etag: \"{hash}\"\r\nX-Linked-Size: {len}"
                    );
                    (format!("302 Found\r\nLocation: /storage\r\nContent-Length: 0\r\n{facts}"), &[][..])
                } else {
                    ("404 Not Found\r\nContent-Length: 0".into(), &[][..])
                };
                let _ = write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\n\r\n")
                    .and_then(|()| stream.write_all(sent));
            }
        });
        mock
    }

    fn cli(&self, args: &[&str], offline: &str) -> Run {
        let settings = [
            ("HF_ENDPOINT", self.endpoint.as_str()),
            ("HF_HUB_CACHE", &self.home.path("")),
            ("HF_HUB_OFFLINE", offline),
            ("NO_PROXY", "*"),
        ];
        run(command().args(args).arg("-q").envs(settings), Vec::new())
    }
}

#[test]
fn a_name_downloads_through_cut_transfers_and_then_works_offline() {
    let file = std::fs::read(tiny()).unwrap();
    let hub = Mock::serve(file.clone(), &file, 15_000_000);
    hub.cli(&["-m", "moonshine-tiny", CLIP], "1").failed_with("HF_HUB_OFFLINE");
    assert_eq!(words(&hub.cli(&["-m", "moonshine-tiny", CLIP], "").succeeded()), WORDS);
    assert_eq!(*hub.transfers.lock().unwrap(), [0, 15_000_000, 30_000_000]);

    let cached = hub.home.path(&format!(
        "models--{}/snapshots/{COMMIT}/moonshine-tiny-Q8_0.gguf",
        REPOSITORY.replace('/', "--")
    ));
    assert_eq!(hub.cli(&["models", "pull", "Moonshine-Tiny:q8_0"], "1").succeeded().trim(), cached);
    assert_eq!(hub.cli(&["models"], "1").succeeded().matches("downloaded: Q8_0").count(), 1);
    hub.cli(&["models", "remove", "moonshine-tiny"], "1").succeeded();
    assert!(
        walkdir::WalkDir::new(hub.home.path("")).into_iter().all(|entry| entry
            .unwrap()
            .metadata()
            .unwrap()
            .len()
            < 100_000)
    );
    hub.cli(&["models", "remove", "moonshine-tiny"], "1").failed_with("not downloaded");
}

#[test]
fn a_wrong_hash_is_refused_and_nothing_is_kept() {
    let hub = Mock::serve(b"tampered".to_vec(), b"original", 100);
    for _ in 0..2 {
        hub.cli(&["models", "pull", "moonshine-tiny"], "").failed_with("does not have the hash");
    }
    assert_eq!(*hub.transfers.lock().unwrap(), [0, 0]);
}

#[test]
fn unknown_names_get_a_hint() {
    let hub = Mock::serve(Vec::new(), b"", 0);
    hub.cli(&["-m", "moonshine-tniy", CLIP], "").failed_with("did you mean moonshine-tiny?");
    hub.cli(&["-m", "wisper-base.en", CLIP], "").failed_with("did you mean whisper-base.en?");
    hub.cli(&["-m", "moonshine-tiny:Q4_K_M", CLIP], "").failed_with("only as F32, F16, Q8_0");
    hub.cli(&["-m", "whisper-tiny", CLIP], "").failed_with("404");
}
