//! Hub ids, against a hub that the test starts on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use crate::loading::VOCAB;
use crate::support::{Scratch, assert_mentions, outcome};

const COMMIT: &str = "0123456789012345678901234567890123456789";
const NEXT_COMMIT: &str = "abcdefabcdefabcdefabcdefabcdefabcdefabcd";
const CASED: &str = r#"{"tokenizer_class": "BertTokenizer", "do_lower_case": false}"#;
const UNCASED: &str = r#"{"tokenizer_class": "BertTokenizer", "do_lower_case": true}"#;

/// What the hub holds of `org/model`, and how it fails.
struct State {
    commit: &'static str,
    config: Option<&'static str>,
    /// `vocab.txt` comes from a CDN, as large files do.
    uses_cdn: bool,
    /// This many more requests get a 429.
    busy_requests: usize,
    /// A path that holds this text gets this status.
    fault: Option<(&'static str, u16)>,
}

struct Hub {
    endpoint: String,
    state: Arc<Mutex<State>>,
    requests: Receiver<String>,
}

impl State {
    /// `org/old` was renamed to `org/model`, and a proxy, not the hub, answers for `org/blocked`.
    fn answer(&self, endpoint: &str, request: &str) -> (u16, String, String) {
        let path = request.split(' ').nth(1).unwrap();
        let commit = format!("x-repo-commit: {}\r\n", self.commit);
        let found = |headers: &str, body: &str| (200, headers.to_owned(), body.to_owned());
        if let Some((_, status)) = self.fault.filter(|(part, _)| path.contains(part)) {
            return (status, "retry-after: 0\r\n".into(), "<html>".into());
        }
        let (status, headers) = match (path, self.config) {
            _ if self.busy_requests > 0 => (429, "retry-after: 0\r\n".into()),
            ("/cdn", _) => return found("", VOCAB),
            _ if path.starts_with("/org/old/") => (
                307,
                format!("location: {}\r\n", path.replace("/old/", "/model/")),
            ),
            _ if !path.starts_with("/org/model/") => (404, String::new()),
            _ if path.ends_with("/vocab.txt") && self.uses_cdn => {
                let linked = format!("x-linked-etag: \"v\"\r\nx-linked-size: {}\r\n", VOCAB.len());
                (302, format!("{commit}{linked}location: {endpoint}/cdn\r\n"))
            }
            _ if path.ends_with("/vocab.txt") => return found(&commit, VOCAB),
            (_, Some(config)) if path.ends_with("/tokenizer_config.json") => {
                return found(&commit, config);
            }
            _ => (404, format!("{commit}x-error-code: EntryNotFound\r\n")),
        };
        (status, headers, String::new())
    }

    fn respond(&mut self, mut stream: &TcpStream, endpoint: &str, request: &str) {
        let (status, headers, body) = self.answer(endpoint, request);
        self.busy_requests = self.busy_requests.saturating_sub(1);
        let length = body.len();
        let body = if request.starts_with("GET") {
            &body
        } else {
            ""
        };
        let headers = format!("{headers}content-length: {length}\r\nconnection: close\r\n");
        write!(stream, "HTTP/1.1 {status} x\r\n{headers}\r\n{body}").unwrap();
    }
}

impl Hub {
    /// It answers the first `busy_requests` requests with a 429.
    fn start(busy_requests: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (sender, requests) = channel();
        let hub = Self {
            endpoint: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::new(Mutex::new(State {
                commit: COMMIT,
                config: Some(CASED),
                uses_cdn: false,
                busy_requests,
                fault: None,
            })),
            requests,
        };
        let endpoint = hub.endpoint.clone();
        let state = Arc::clone(&hub.state);
        std::thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                sender.send(request.clone()).unwrap();
                state.lock().unwrap().respond(&stream, &endpoint, &request);
            }
        });
        hub
    }

    /// The author changes the config and nothing else.
    fn push(&self, config: Option<&'static str>) {
        let mut state = self.state.lock().unwrap();
        state.commit = NEXT_COMMIT;
        state.config = config;
    }

    fn fail(&self, paths_with: &'static str, status: u16) {
        self.state.lock().unwrap().fault = Some((paths_with, status));
    }

    /// The token that `source` makes of "Red", which tells the config in force.
    #[track_caller]
    fn token(&self, scratch: &Scratch, source: &str, is_offline: bool) -> String {
        let mut command = self.command(scratch, &["tokenize", "--json", "Red", "-t", source]);
        command.env("HF_HUB_OFFLINE", is_offline.to_string());
        let (code, stdout, stderr) = outcome(command.output().unwrap());
        assert_eq!(code, 0, "{stderr}");
        let printed: serde_json::Value = serde_json::from_str(&stdout).unwrap();
        let id = printed["input_ids"][1].as_u64().unwrap();
        VOCAB.lines().nth(id as usize).unwrap().into()
    }

    fn decode(&self, scratch: &Scratch, source: &str) -> Command {
        self.command(scratch, &["decode", "4", "6", "--tokenizer", source])
    }

    fn command(&self, scratch: &Scratch, arguments: &[&str]) -> Command {
        let mut command = scratch.command(arguments);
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

#[test]
fn a_changed_config_reaches_a_warm_cache_and_then_an_offline_load() {
    for (config, uses_cdn) in [(Some(CASED), false), (None, false), (None, true)] {
        let scratch = Scratch::new();
        let hub = Hub::start(0);
        hub.state.lock().unwrap().uses_cdn = uses_cdn;
        hub.state.lock().unwrap().config = Some(UNCASED);
        assert_eq!(hub.token(&scratch, "org/model", false), "red");
        hub.push(config);
        assert_eq!(hub.token(&scratch, "org/model", true), "red");
        assert_eq!(hub.token(&scratch, "org/model", false), "Red");
        assert_eq!(hub.token(&scratch, "org/model", true), "Red");
        assert_eq!(
            hub.token(&scratch, &format!("org/model@{COMMIT}"), false),
            "red"
        );

        let refs = scratch.path("hf/hub/models--org--model/refs");
        assert_eq!(std::fs::read_dir(&refs).unwrap().count(), 1);
        assert_eq!(
            std::fs::read_to_string(format!("{refs}/main")).unwrap(),
            NEXT_COMMIT
        );
    }
}

#[test]
fn a_warm_cache_costs_one_request_for_a_branch_and_none_for_a_commit() {
    let scratch = Scratch::new();
    let hub = Hub::start(0);
    assert_decodes(&mut hub.decode(&scratch, "org/model"));
    hub.requests.try_iter().for_each(drop);
    for (source, requests) in [("org/model", 1), (&format!("org/model@{COMMIT}"), 0)] {
        assert_decodes(&mut hub.decode(&scratch, source));
        assert_eq!(hub.requests.try_iter().count(), requests);
    }
}

#[test]
fn an_update_that_fails_halfway_leaves_the_old_version_for_when_the_hub_is_down() {
    let scratch = Scratch::new();
    let hub = Hub::start(0);
    assert_eq!(hub.token(&scratch, "org/model", false), "Red");
    hub.push(Some(UNCASED));
    hub.fail("added_tokens.json", 503);
    assert_mentions(
        failure(&mut hub.decode(&scratch, "org/model")),
        &["the hub answered 503"],
    );
    assert_eq!(hub.token(&scratch, "org/model", true), "Red");
    hub.fail("/", 503);
    assert_eq!(hub.token(&scratch, "org/model", false), "Red");
}

#[test]
fn a_hub_that_refuses_the_caller_is_answered_with_the_name_of_the_token() {
    for status in [401, 429] {
        let scratch = Scratch::new();
        let hub = Hub::start(0);
        hub.fail("/", status);
        assert_mentions(
            failure(&mut hub.decode(&scratch, "org/model")),
            &["HF_TOKEN"],
        );
    }
}

#[test]
fn a_cache_without_a_record_of_the_sentence_config_serves_without_the_hub() {
    let scratch = Scratch::new();
    let hub = Hub::start(0);
    assert_decodes(&mut hub.decode(&scratch, "org/model"));
    let absent = format!("hf/hub/models--org--model/.no_exist/{COMMIT}");
    std::fs::remove_file(scratch.path(&format!("{absent}/sentence_bert_config.json"))).unwrap();

    hub.fail("sentence_bert_config.json", 503);
    assert_mentions(
        failure(&mut hub.decode(&scratch, "org/model")),
        &["the hub answered 503"],
    );
    hub.fail("/", 503);
    assert_decodes(&mut hub.decode(&scratch, "org/model"));
    let mut offline = hub.decode(&scratch, "org/model");
    offline.env("HF_HUB_OFFLINE", "1");
    for mut command in [
        offline,
        hub.decode(&scratch, &format!("org/model@{COMMIT}")),
    ] {
        assert_eq!(
            outcome(command.output().unwrap()),
            (0, "reds\n".into(), String::new())
        );
    }
}

#[test]
fn a_page_that_a_proxy_sends_is_not_cached_and_hides_no_cached_model() {
    let scratch = Scratch::new();
    let hub = Hub::start(0);
    let pinned = format!("org/model@{COMMIT}");
    hub.fail("/", 200);
    assert_mentions(failure(&mut hub.decode(&scratch, &pinned)), &[".json"]);
    hub.state.lock().unwrap().fault = None;
    assert_decodes(&mut hub.decode(&scratch, &pinned));
    assert_decodes(&mut hub.decode(&scratch, "org/model"));
    for status in [200, 404] {
        hub.fail("/", status);
        assert_decodes(&mut hub.decode(&scratch, "org/model"));
    }
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_the_download() {
    let scratch = Scratch::new();
    let hub = Hub::start(0);
    let mut command = hub.decode(&scratch, "org/model");
    assert_decodes(command.env("HF_HUB_CACHE", scratch.write("a file", "")));
}
