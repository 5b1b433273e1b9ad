//! Hub ids, against a hub that the test starts on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use crate::loading::VOCAB;
use crate::support::{Scratch, assert_mentions, outcome};

const COMMIT: &str = "0123456789012345678901234567890123456789";
const CONFIG: &str = r#"{"tokenizer_class": "BertTokenizer", "do_lower_case": false}"#;

struct Hub {
    endpoint: String,
    requests: Receiver<String>,
}

/// `org/old` was renamed to `org/model`, and a proxy, not the hub, answers for `org/blocked`.
fn respond(mut stream: &TcpStream, request: &str, is_busy: bool) {
    let path = request.split(' ').nth(1).unwrap();
    let commit = format!("x-repo-commit: {COMMIT}\r\n");
    let found = |body: &'static str| (200, format!("{commit}etag: \"{}\"\r\n", body.len()), body);
    let (status, headers, body) = match path {
        _ if is_busy => (429, "retry-after: 0\r\n".into(), ""),
        _ if path.starts_with("/org/old/") => (
            307,
            format!("location: {}\r\n", path.replace("/old/", "/model/")),
            "",
        ),
        _ if !path.starts_with("/org/model/") => (404, String::new(), ""),
        _ if path.ends_with("/vocab.txt") => found(VOCAB),
        _ if path.ends_with("/tokenizer_config.json") => found(CONFIG),
        _ => (404, format!("{commit}x-error-code: EntryNotFound\r\n"), ""),
    };
    let length = body.len();
    let body = if request.starts_with("GET") { body } else { "" };
    let headers = format!("{headers}content-length: {length}\r\nconnection: close\r\n");
    write!(stream, "HTTP/1.1 {status} x\r\n{headers}\r\n{body}").unwrap();
}

impl Hub {
    /// It answers the first `busy_requests` requests with a 429.
    fn start(busy_requests: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = channel();
        std::thread::spawn(move || {
            for (number, stream) in listener.incoming().map(Result::unwrap).enumerate() {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                sender.send(request.clone()).unwrap();
                respond(&stream, &request, number < busy_requests);
            }
        });
        Self { endpoint, requests }
    }

    fn decode(&self, scratch: &Scratch, source: &str) -> Command {
        let mut command = scratch.command(&["decode", "4", "6", "--tokenizer", source]);
        command
            .env("HF_ENDPOINT", &self.endpoint)
            .env("NO_PROXY", "127.0.0.1");
        command.env("HF_TOKEN", "dummy").env("HF_HUB_OFFLINE", "0");
        command
    }
}

#[track_caller]
fn assert_decodes(command: &mut Command) {
    let (_, stdout, stderr) = outcome(command.output().unwrap());
    assert_eq!(stdout, "reds\n", "{stderr}");
}

fn failure(command: &mut Command) -> String {
    let (code, _, stderr) = outcome(command.output().unwrap());
    assert_eq!(code, 1, "{stderr}");
    stderr
}

#[test]
fn the_hub_is_asked_once_and_then_a_whole_cache_serves() {
    let hub = Hub::start(0);
    let scratch = Scratch::new();
    let mut offline = hub.decode(&scratch, "org/model@v1");
    offline.env("HF_HUB_OFFLINE", "1");
    assert_mentions(failure(&mut offline), &["HF_HUB_OFFLINE"]);

    assert_decodes(&mut hub.decode(&scratch, "org/model@v1"));
    assert!(
        hub.requests
            .try_iter()
            .all(|request| request.contains("Bearer dummy"))
    );
    assert_decodes(&mut offline);
    assert_eq!(hub.requests.try_iter().count(), 0);

    let snapshot = scratch.path(&format!("hf/hub/models--org--model/snapshots/{COMMIT}"));
    std::fs::remove_file(format!("{snapshot}/tokenizer_config.json")).unwrap();
    assert_mentions(
        failure(&mut offline),
        &["tokenizer_config.json", "not cached"],
    );
}

#[test]
fn a_renamed_model_loads_and_a_busy_hub_is_asked_again() {
    let hub = Hub::start(2);
    let scratch = Scratch::new();
    assert_decodes(&mut hub.decode(&scratch, "org/old"));
}

#[test]
fn a_tilde_in_the_caches_path_is_the_home_folder() {
    let scratch = Scratch::new();
    let hub = Hub::start(0);
    let mut command = hub.decode(&scratch, "org/model");
    assert_decodes(
        command
            .env("HOME", scratch.path("home"))
            .env("HF_HOME", "~/x"),
    );
    assert!(std::fs::exists(scratch.path("home/x/hub/models--org--model")).unwrap());
    assert!(!std::fs::exists(scratch.path("~")).unwrap());
}

#[test]
fn a_404_that_is_not_the_hubs_own_leaves_no_marker() {
    let scratch = Scratch::new();
    let hub = Hub::start(0);
    assert_mentions(
        failure(&mut hub.decode(&scratch, "org/blocked")),
        &["org/blocked", "no such model"],
    );
    assert!(!std::fs::exists(scratch.path("hf/hub/models--org--blocked/.no_exist")).unwrap());
}
