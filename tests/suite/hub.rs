//! Models by name, against a hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use sha2::{Digest, Sha256};

use crate::common::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const REPOSITORY: &str = "handy-computer/moonshine-tiny-gguf";

const HEAD_OF_FILE: &str = "/handy-computer/moonshine-tiny-gguf/resolve/main/moonshine-tiny-Q8_0.gguf";
const PULL: &[&str] = &["models", "pull", "moonshine-tiny"];

/// A server on loopback. `answer` gives a request's status line with its headers, and its body.
struct Server {
    address: String,
    /// The lines of each request, in lower case.
    requests: Arc<Mutex<Vec<Vec<String>>>>,
}

impl Server {
    fn start(mut answer: impl FnMut(&[String]) -> (String, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { address: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map(|line| line.unwrap().to_lowercase());
                let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let (head, body) = answer(&request);
                requests.lock().unwrap().push(request);
                let _ = write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\n\r\n")
                    .and_then(|()| stream.write_all(&body));
            }
        });
        server
    }

    fn headers(&self, name: &str) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests.iter().flatten().filter_map(|line| Some(line.strip_prefix(name)?.to_owned())).collect()
    }
}

fn empty(head: &str) -> (String, Vec<u8>) {
    (format!("{head}\r\nContent-Length: 0"), Vec::new())
}

struct Mock {
    hub: Server,
    storage: Server,
    home: Folder,
}

impl Mock {
    /// Serves `body` as a file with the hash of `promised`, and breaks off each transfer after `most` bytes.
    fn serve(body: Vec<u8>, promised: &[u8], most: usize) -> Self {
        Self::serve_after(&[], body, promised, most)
    }

    /// The hub's first answers are `refusals`.
    fn serve_after(refusals: &'static [&str], body: Vec<u8>, promised: &[u8], most: usize) -> Self {
        let len = body.len();
        let storage = Server::start(move |request| {
            let start = request
                .iter()
                .find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok());
            let start: usize = start.unwrap_or(0);
            (
                format!("206 Partial Content\r\nContent-Length: {}", len - start),
                body[start..len.min(start + most)].to_vec(),
            )
        });
        let facts = format!(
            "X-Repo-Commit: {COMMIT}\r\nX-Linked-Etag: \"{}\"\r\nX-Linked-Size: {len}",
            hex::encode(Sha256::digest(promised))
        );
        let found = format!("302 Found\r\nLocation: {}/file\r\n{facts}", storage.address);
        let mut refusals = refusals.iter().copied();
        let hub = Server::start(move |request| {
            let is_ours = request[0].contains(&format!("/{REPOSITORY}/resolve/"))
                && request[0].contains("/moonshine-tiny-q8_0.gguf ");
            empty(refusals.next().unwrap_or(if is_ours { &found } else { "404 Not Found" }))
        });
        Self { hub, storage, home: Folder::new() }
    }

    fn small(refusals: &'static [&str]) -> Self {
        Self::serve_after(refusals, b"weights".to_vec(), b"weights", 100)
    }

    /// Where each transfer started.
    fn transfers(&self) -> Vec<String> {
        self.storage.headers("range: bytes=")
    }

    fn cli(&self, args: &[&str], offline: &str) -> Run {
        self.cli_with(&[args, &["-q"]].concat(), &[("HF_HUB_OFFLINE", offline)])
    }

    fn cli_with(&self, args: &[&str], variables: &[(&str, &str)]) -> Run {
        let own = [
            ("HF_ENDPOINT", &self.hub.address),
            ("HF_HOME", &self.home.path("")),
            ("HF_HUB_CACHE", &self.home.path("")),
        ];
        run(command().args(args).env_clear().envs(own).envs(variables.iter().copied()), Vec::new())
    }
}

#[test]
fn a_name_downloads_through_cut_transfers_and_then_works_offline() {
    let file = std::fs::read(tiny()).unwrap();
    let hub = Mock::serve(file.clone(), &file, 15_000_000);
    hub.cli(&["-m", "moonshine-tiny", CLIP], "1").failed_with("HF_HUB_OFFLINE");
    assert_eq!(words(&hub.cli(&["-m", "moonshine-tiny", CLIP], "").succeeded()), WORDS);
    assert_eq!(hub.transfers(), ["0-", "15000000-", "30000000-"]);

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
    assert_eq!(hub.transfers(), ["0-", "0-"]);
}

#[test]
fn unknown_names_get_a_hint() {
    let hub = Mock::serve(Vec::new(), b"", 0);
    hub.cli(&["-m", "moonshine-tniy", CLIP], "").failed_with("did you mean moonshine-tiny?");
    hub.cli(&["-m", "wisper-base.en", CLIP], "").failed_with("did you mean whisper-base.en?");
    hub.cli(&["-m", "moonshine-tiny:Q4_K_M", CLIP], "").failed_with("only as F32, F16, Q8_0");
    hub.cli(&["-m", "whisper-tiny", CLIP], "").failed_with("404");
}

#[test]
fn a_busy_hub_is_waited_for_as_long_as_it_asks() {
    let hub = Mock::small(&[
        "429 Too Many\r\nRetry-After: 2",
        "503 Busy",
        "429 Too Many\r\nRateLimit: \"api\";r=0;t=0",
    ]);
    let started = Instant::now();
    let run = hub.cli_with(PULL, &[]);
    assert_eq!(
        Vec::from_iter(run.stderr.lines().filter_map(|line| line.split(" again in ").nth(1))),
        ["3 s", "2 s", "1 s"]
    );
    assert!(started.elapsed().as_secs() >= 6);
    assert_eq!(std::fs::read(run.succeeded().trim()).unwrap(), b"weights");
    Mock::small(&["429 Too Many\r\nRetry-After: 86400"]).cli(PULL, "").failed_with("to wait 86400 s");
}

#[test]
fn a_mirror_may_send_us_on_and_the_token_stays_with_it() {
    let hub = Mock::small(&[]);
    let target = format!("308 Moved\r\nLocation: {}{HEAD_OF_FILE}", hub.hub.address);
    let mirror = Server::start(move |_| empty(&target));
    hub.home.file("token", "secret\r\n");
    hub.cli_with(PULL, &[("HF_ENDPOINT", &mirror.address)]).succeeded();
    assert_eq!(mirror.headers("authorization: "), ["bearer secret"; 2]);
    assert_eq!([hub.hub, hub.storage].map(|server| server.headers("authorization: ").len()), [0, 0]);
}

#[test]
fn the_proxy_for_the_scheme_comes_before_a_socks_proxy_for_all() {
    let hub = Mock::small(&[]);
    let proxy = Server::start(|_| empty("403 Forbidden"));
    let socks = proxy.address.replace("http", "socks5");
    let secure = hub.hub.address.replace("http", "https");
    let variables =
        [("ALL_PROXY", socks.as_str()), ("HF_ENDPOINT", &secure), ("https_proxy", &proxy.address)];
    assert_eq!(hub.cli_with(PULL, &variables).code, Some(1));
    assert_eq!(proxy.headers("connect "), [format!("{} http/1.1", &secure["https://".len()..])]);
    hub.cli_with(PULL, &variables[..2]).failed_with("ALL_PROXY is a SOCKS proxy");
    hub.cli_with(PULL, &[variables[0], ("NO_PROXY", "127.0.0.1")]).succeeded();
}

#[cfg(unix)]
#[test]
fn a_shared_blob_is_freed_with_its_last_user() {
    let hub = Mock::small(&[]);
    let link = |target: &str, path: &str| {
        std::fs::create_dir_all(std::path::Path::new(&hub.home.path(path)).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, hub.home.path(path)).unwrap();
    };
    let stored = format!("blobs/ab/{}", "ab".repeat(32));
    let mut manifest = String::new();
    for name in ["moonshine-tiny", "moonshine-base"] {
        let folder = format!("models--handy-computer--{name}-gguf");
        link(&format!("../../{stored}"), &format!("{folder}/blobs/hash"));
        link("../../blobs/hash", &format!("{folder}/snapshots/{COMMIT}/{name}-Q8_0.gguf"));
        manifest += &format!("{folder}/blobs/hash\n");
    }
    std::fs::create_dir_all(hub.home.path("blobs/ab")).unwrap();
    hub.home.file("blobs/.huggingface-shared-blobs", "1\n");
    hub.home.file(&format!("{stored}.refs"), manifest);
    let stored = hub.home.file(&stored, "weights");
    for (name, is_kept) in [("moonshine-tiny", true), ("moonshine-base", false)] {
        hub.cli(&["models", "remove", name], "1").succeeded();
        assert_eq!(std::fs::exists(&stored).unwrap(), is_kept, "{name}");
    }
}

#[test]
fn a_non_commercial_licence_is_named_before_the_download() {
    let hub = Mock::small(&[]);
    assert!(
        hub.cli_with(&["models", "pull", "moonshine-base-ja"], &[])
            .stderr
            .lines()
            .next()
            .unwrap()
            .contains("non-commercial")
    );
    assert!(!hub.cli_with(PULL, &[]).stderr.contains("non-commercial"));
    assert_eq!(hub.cli(&["models"], "1").succeeded().matches("non-commercial").count(), 12);
}

#[test]
fn a_refused_file_leads_to_its_makers_checkpoint_which_needs_the_converter() {
    for refusal in [&["403 Forbidden"], &["404 Not Found"]] {
        let run = Mock::small(refusal).cli_with(&["-m", "Turbo", CLIP], &[]);
        assert!(
            run.stderr.contains("taking its makers' checkpoint, openai/whisper-large-v3-turbo"),
            "{run:?}"
        );
        assert!(run.code == Some(1) && run.stderr.contains("pip install"), "{run:?}");
    }
    assert!(!Mock::small(&["400 Bad Request"]).cli_with(PULL, &[]).stderr.contains("checkpoint"));
}

#[test]
fn the_default_suits_the_request_and_is_named_before_its_download() {
    for (flags, notice) in [
        (&[][..], "using parakeet-tdt-0.6b-v3 (740 MB)"),
        (&["-l", "DE"], "using parakeet-tdt-0.6b-v3 (740 MB)"),
        (&["-l", "Chinese"], "using whisper-large-v3-turbo (890 MB)"),
        (&["-l", "de", "--translate"], "using whisper-small (270 MB)"),
    ] {
        let run = Mock::small(&[]).cli_with(&[flags, &[CLIP]].concat(), &[("HF_HUB_OFFLINE", "1")]);
        assert!(run.stderr.starts_with(notice), "{run:?}");
    }
    let hub = Mock::small(&[]);
    hub.cli(&["modles"], "").failed_with("no such recording");
    hub.cli(&["-l", "Klingon", CLIP], "").failed_with("give a name or a code");
    assert!(hub.hub.requests.lock().unwrap().is_empty());
}
