//! Each kind of write, against a server on loopback that gives the answers which the services document.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use object_store::aws::AmazonS3Builder;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;

use super::s3::host_in;
use super::{Cloud, azure, gcs, s3};
use crate::error::{ErrorKind, Result};
use crate::storage::remote::Remote;
use crate::storage::runtime::wait;
use crate::storage::upload::PART_BYTES;
use crate::storage::{Backend, WriteMode};

/// A request that must come next, by the start of its first line, and its answer.
struct Turn {
    request: &'static str,
    status: u16,
    headers: String,
    body: String,
}

fn turn(request: &'static str, status: u16, body: &str) -> Turn {
    Turn {
        request,
        status,
        headers: "ETag: \"1\"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n".into(),
        body: body.into(),
    }
}

fn refusal(request: &'static str, status: u16, code: &str) -> Turn {
    let body = format!("<Error><Code>{code}</Code></Error>");
    turn(request, status, &body)
}

impl Turn {
    fn with(mut self, header: &str) -> Self {
        self.headers += &format!("{header}\r\n");
        self
    }

    /// Gives the whole request, with its head in lower case.
    fn play(&self, mut stream: TcpStream) -> String {
        let mut reader = BufReader::new(&stream);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).unwrap() > 0 {}
        let head = head.to_lowercase();
        let mut lines = head.lines();
        let length = lines.find_map(|line| line.strip_prefix("content-length: "));
        let mut sent = String::new();
        let length = length.map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_string(&mut sent).unwrap();

        let length = self.body.len();
        let body = if head.starts_with("head") {
            ""
        } else {
            &self.body
        };
        let (status, headers) = (self.status, &self.headers);
        let answer = format!(
            "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
        );
        stream.write_all(answer.as_bytes()).unwrap();
        head + &sent
    }
}

fn on_s3(endpoint: &str) -> Cloud {
    let builder = AmazonS3Builder::new()
        .with_access_key_id("testkey")
        .with_secret_access_key("testsecret");
    let builder = builder.with_endpoint(endpoint).with_allow_http(true);
    s3(builder.with_bucket_name("b")).unwrap()
}

fn on_gcs(endpoint: &str) -> Cloud {
    let key = r#"{"private_key":"","private_key_id":"","client_email":"","disable_oauth":true}"#;
    let builder = GoogleCloudStorageBuilder::new().with_service_account_key(key);
    gcs(builder.with_base_url(endpoint).with_bucket_name("b")).unwrap()
}

fn azure_at(endpoint: &str) -> MicrosoftAzureBuilder {
    let builder = MicrosoftAzureBuilder::new().with_account("account");
    let builder = builder.with_endpoint(endpoint.into()).with_allow_http(true);
    builder.with_container_name("b")
}

fn on_azure(endpoint: &str) -> Cloud {
    azure(azure_at(endpoint).with_access_key("dGVzdA==")).unwrap()
}

fn on_azure_by_signature(endpoint: &str) -> Cloud {
    azure(azure_at(endpoint).with_config(AzureConfigKey::SasKey, "sig=hunter2")).unwrap()
}

const CLOUDS: [fn(&str) -> Cloud; 4] = [on_s3, on_gcs, on_azure, on_azure_by_signature];
const COPIED: &str = "<CopyObjectResult><ETag>1</ETag></CopyObjectResult>";

/// Does the work, which must make exactly the script's requests. Gives its outcome and those.
fn play<T>(
    cloud: fn(&str) -> Cloud,
    script: Vec<Turn>,
    work: impl AsyncFnOnce(&Remote) -> Result<T>,
) -> (Result<T>, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let store = cloud(&format!("http://{}", listener.local_addr().unwrap()));
    let expected = Vec::from_iter(script.iter().map(|turn| turn.request));
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&requests);
    std::thread::spawn(move || {
        let unexpected = refusal("", 403, "NotInTheScript");
        let turns = script.iter().chain(std::iter::repeat(&unexpected));
        for (turn, stream) in turns.zip(listener.incoming()) {
            // Held until the request is noted, which the client may otherwise outrun.
            let mut seen = seen.lock().unwrap();
            seen.push(turn.play(stream.unwrap()));
        }
    });

    let outcome = wait(work(&Remote::new(Arc::new(store))));
    let requests = requests.lock().unwrap().clone();
    let lines = Vec::from_iter(requests.iter().filter_map(|request| request.lines().next()));
    assert_eq!(lines.len(), expected.len(), "{lines:?}");
    for (line, start) in lines.iter().zip(expected) {
        assert!(line.starts_with(start), "{start} in {lines:?}");
    }
    (outcome, requests)
}

async fn write(remote: &Remote, mode: WriteMode, pieces: &[usize]) -> Result<bool> {
    let mut upload = remote.upload("to", "", mode).await?;
    for &size in pieces {
        upload.write(vec![Bytes::from(vec![b'x'; size])]).await?;
    }
    upload.commit().await
}

async fn create(remote: &Remote) -> Result<bool> {
    write(remote, WriteMode::IfAbsent, &[1]).await
}

async fn replace(remote: &Remote) -> Result<bool> {
    write(remote, WriteMode::Replace, &[1]).await
}

async fn transfer(remote: &Remote) -> Result<()> {
    remote.transfer("from", "to").await
}

async fn delete(remote: &Remote) -> Result<()> {
    remote.delete("to").await
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.cause().contains(words), "{error}");
    assert!(!error.cause().contains("already exists"), "{error}");
    assert!(!error.cause().contains("hunter2"), "{error}");
}

#[test]
fn what_a_service_asks_to_have_repeated_is_repeated() {
    let asking = [
        (CLOUDS[0], 409, "ConditionalRequestConflict"),
        (CLOUDS[0], 409, "OperationAborted"),
        (CLOUDS[0], 400, "RequestTimeout"),
        (CLOUDS[1], 429, "SlowDown"),
        (CLOUDS[2], 409, "PendingCopyOperation"),
        (CLOUDS[3], 503, "ServerBusy"),
    ];
    for (cloud, status, code) in asking {
        let twice = |request, body| vec![refusal(request, status, code), turn(request, 200, body)];
        assert!(play(cloud, twice("put /b/to", ""), create).0.unwrap());
        assert!(play(cloud, twice("put /b/to", ""), replace).0.unwrap());
        play(cloud, twice("put /b/to", COPIED), transfer).0.unwrap();
        play(cloud, twice("delete /b/to", ""), delete).0.unwrap();
    }
}

#[test]
fn each_step_of_a_multipart_upload_is_repeated() {
    let started = "<R><UploadId>7</UploadId></R>";
    let script = vec![
        refusal("post /b/to?uploads", 409, "OperationAborted"),
        turn("post /b/to?uploads", 200, started),
        refusal("put /b/to?partnumber=1", 409, "OperationAborted"),
        turn("put /b/to?partnumber=1", 200, ""),
        refusal("post /b/to?uploadid=7", 409, "OperationAborted"),
        refusal("post /b/to?uploadid=7", 200, "OperationAborted"),
        turn("post /b/to?uploadid=7", 200, "<R><ETag>1</ETag></R>"),
    ];
    let work = async |remote: &Remote| write(remote, WriteMode::Replace, &[PART_BYTES, 0]).await;
    assert!(play(on_s3, script, work).0.unwrap());
}

#[test]
fn a_name_is_taken_only_if_its_object_is_there() {
    for cloud in CLOUDS {
        for status in [409, 412] {
            let refused = || refusal("put /b/to", status, "OwnReason");
            let present = vec![refused(), turn("head /b/to", 200, "x")];
            assert!(!play(cloud, present, create).0.unwrap());

            let absent = || [refused(), turn("head /b/to", 404, "")];
            let mut freed = Vec::from(absent());
            freed.push(turn("put /b/to", 200, ""));
            assert!(play(cloud, freed, create).0.unwrap());

            let never = [absent(), absent(), absent()].into_iter().flatten();
            let (outcome, _) = play(cloud, never.collect(), create);
            assert_fails(outcome, ErrorKind::Io, "OwnReason");

            let (outcome, _) = play(cloud, vec![refused()], replace);
            assert_fails(outcome, ErrorKind::Io, "OwnReason");
        }
    }
}

#[test]
fn one_object_is_deleted_by_one_plain_request() {
    for cloud in CLOUDS {
        for status in [202, 204, 404] {
            let script = vec![turn("delete /b/to", status, "")];
            play(cloud, script, delete).0.unwrap();
        }
        let script = vec![refusal("delete /b/to", 409, "SnapshotsPresent")];
        let (outcome, _) = play(cloud, script, delete);
        assert_fails(outcome, ErrorKind::Io, "SnapshotsPresent");
    }
}

/// After a copy that fails, the source is there and cannot be read.
fn then_no_upload(mut copy: Vec<Turn>) -> Vec<Turn> {
    copy.extend([
        turn("head /b/from", 200, "x"),
        refusal("get /b/from", 403, "AccessDenied"),
    ]);
    copy
}

#[test]
fn a_failed_transfer_says_whether_its_source_is_gone() {
    for cloud in CLOUDS {
        let refused = || refusal("put /b/to", 404, "OwnReason");
        let gone = vec![refused(), turn("head /b/from", 404, "")];
        assert_fails(play(cloud, gone, transfer).0, ErrorKind::NotFound, "from");
        let there = then_no_upload(vec![refused()]);
        assert_fails(play(cloud, there, transfer).0, ErrorKind::Io, "OwnReason");
    }
}

#[test]
fn an_error_under_200_is_no_copy() {
    let script = then_no_upload(vec![
        refusal("put /b/to", 200, "InternalError"),
        turn("put /b/to", 200, "  "),
        refusal("put /b/to", 200, "InvalidObjectState"),
    ]);
    let (outcome, _) = play(on_s3, script, transfer);
    assert_fails(outcome, ErrorKind::Io, "InvalidObjectState");
}

#[test]
fn an_object_that_the_server_will_not_copy_goes_through_the_client() {
    let content = "eleven long";
    let script = vec![
        refusal("put /b/to", 400, "InvalidRequest"),
        turn("head /b/from", 200, content),
        turn("get /b/from", 206, content).with("Content-Range: bytes 0-10/11"),
        turn("put /b/to", 200, ""),
    ];
    let (outcome, requests) = play(on_s3, script, transfer);
    outcome.unwrap();
    assert!(requests[3].ends_with(content));
}

#[test]
fn a_copy_on_google_may_overwrite() {
    let (outcome, requests) = play(on_gcs, vec![turn("put /b/to", 200, COPIED)], transfer);
    outcome.unwrap();
    assert!(requests[0].contains("x-goog-copy-source: b/from"));
    assert!(!requests[0].contains("if-generation-match"));
}

#[test]
fn a_pending_copy_on_azure_is_awaited() {
    let copy = |request, state| {
        let turn = turn(request, 202, "").with("x-ms-copy-id: 7");
        turn.with(&format!("x-ms-copy-status: {state}"))
    };
    for cloud in [on_azure, on_azure_by_signature] {
        let slow = vec![
            copy("put /b/to", "pending"),
            copy("head /b/to", "pending"),
            turn("head /b/to", 503, ""),
            copy("head /b/to", "success"),
        ];
        play(cloud, slow, transfer).0.unwrap();

        let failing = then_no_upload(vec![
            copy("put /b/to", "pending"),
            copy("head /b/to", "failed").with("x-ms-copy-status-description: OwnReason"),
        ]);
        assert_fails(play(cloud, failing, transfer).0, ErrorKind::Io, "OwnReason");
    }
}

#[test]
fn amazons_hosts_move_with_the_region_and_others_stay() {
    for (host, moved) in [
        ("s3.us-east-1.amazonaws.com", Some("s3")),
        ("s3.amazonaws.com", Some("s3")),
        ("my.b.s3.us-east-1.amazonaws.com", Some("my.b.s3")),
        ("s3.dualstack.us-east-1.amazonaws.com", Some("s3.dualstack")),
        ("bucket.vpce-1.s3.us-east-1.vpce.amazonaws.com", None),
        ("s3.us-east-1.example.com", None),
    ] {
        let moved = moved.map(|service| format!("{service}.eu-west-1.amazonaws.com"));
        assert_eq!(host_in("eu-west-1", host), moved);
    }
}
