//! A real scheduler and two executors, as processes on loopback.
#![cfg(unix)]

#[path = "../../../../tests/support/minio.rs"]
mod minio;
mod tls;

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use futures::TryStreamExt;
use minio::{Minio, Process, free_port, wait_until};
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use wordpiece_arrow::Tokenizer;

const FILES: usize = 40;

struct Cluster {
    folder: tempfile::TempDir,
    /// What paths on the shared storage start with.
    root: String,
    store: Box<dyn ObjectStore>,
    minio: Option<Minio>,
    runtime: tokio::runtime::Runtime,
    address: String,
    /// The flags that give each process its certificate, after a space. Empty without TLS.
    tls_flags: String,
    /// Where each executor serves its results.
    result_ports: Vec<u16>,
    /// The scheduler comes first.
    servers: Vec<Process>,
}

impl Cluster {
    fn new(minio: Option<Minio>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (root, store): (_, Box<dyn ObjectStore>) = match &minio {
            Some(minio) => ("s3://bucket".into(), Box::new(minio.client())),
            None => (
                folder.path().display().to_string(),
                Box::new(LocalFileSystem::new_with_prefix(&folder).unwrap()),
            ),
        };
        let cluster = Self {
            folder,
            root,
            store,
            minio,
            runtime,
            address: String::new(),
            tls_flags: String::new(),
            result_ports: Vec::new(),
            servers: Vec::new(),
        };
        for file in 0..FILES {
            cluster.put(
                &format!("in/{file:02}.csv"),
                String::from_iter(
                    ["id,text\n".into()]
                        .into_iter()
                        .chain((0..2000).map(|row| format!("{row},Red foxes {file}\n"))),
                ),
            );
        }
        let tiny = Tokenizer::builder()
            .build_from_tokens([
                "[PAD]", "[UNK]", "[CLS]", "[SEP]", "red", "fox", "##es", "7",
            ])
            .unwrap();
        cluster.put("model/tokenizer.json", tiny.to_json());
        cluster
    }

    fn put(&self, name: &str, content: String) {
        self.runtime
            .block_on(self.store.put(&name.into(), content.into()))
            .unwrap();
    }

    fn shard_names(&self, output: &str) -> Vec<object_store::path::Path> {
        let listed = self
            .runtime
            .block_on(self.store.list_with_delimiter(Some(&output.into())));
        listed.map_or(Vec::new(), |listed| {
            listed
                .objects
                .into_iter()
                .map(|object| object.location)
                .collect()
        })
    }

    fn shards(&self, output: &str) -> BTreeMap<String, Vec<u8>> {
        let read = async |name| {
            self.store
                .get(name)
                .await?
                .into_stream()
                .map_ok(Vec::from)
                .try_concat()
                .await
        };
        self.shard_names(output)
            .iter()
            .map(|name| {
                (
                    name.filename().unwrap().into(),
                    self.runtime.block_on(read(name)).unwrap(),
                )
            })
            .collect()
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("TMPDIR", self.folder.path())
            .envs(self.minio.iter().flat_map(Minio::environment));
        command
    }

    /// It has only the flags in `words`.
    fn stranger(&self, words: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_wordpiece-cluster"));
        command.args(words.split(' '));
        command
    }

    fn binary(&self, words: &str) -> Command {
        self.stranger(&format!("{words}{}", self.tls_flags))
    }

    fn start(&mut self, executor_flags: &str) {
        self.servers.clear();
        self.result_ports.clear();
        let port = free_port();
        self.address = format!("127.0.0.1:{port}");
        self.serve(
            &format!("scheduler --port {port} --executor-timeout 10 --allow-local-tokenizers"),
            port,
        );
        for _ in 0..2 {
            let port = free_port();
            let grpc_port = free_port();
            self.result_ports.push(port);
            self.serve(
                &format!(
                    "executor --scheduler {} --port {port} --grpc-port {grpc_port} --threads 1{executor_flags}",
                    self.address
                ),
                port,
            );
        }
    }

    fn serve(&mut self, words: &str, port: u16) {
        self.servers.push(Process(
            self.binary(words).stderr(Stdio::null()).spawn().unwrap(),
        ));
        wait_until(words, || TcpStream::connect(("127.0.0.1", port)).is_ok());
    }

    fn flags(&self, output: &str) -> String {
        format!(
            "{0}/in --output {0}/{output} --tokenizer {0}/model --keep id --shard-size 40kB --context-size 12 --quiet",
            self.root
        )
    }

    fn encode(&self, output: &str) -> Process {
        let words = format!(
            "encode --scheduler {} --queued-units 4 {}",
            self.address,
            self.flags(output)
        );
        Process(self.binary(&words).spawn().unwrap())
    }

    /// Runs `wordpiece` on one machine, in a process with the store's credentials.
    fn alone(&self, words: &str) -> Command {
        let mut command = self.command(std::env::current_exe().unwrap());
        command
            .args(["--exact", "wordpiece_itself"])
            .env("WORDPIECE", words)
            .stdout(Stdio::null());
        command
    }

    fn encode_alone(&self, output: &str) -> Process {
        Process(
            self.alone(&format!("encode {}", self.flags(output)))
                .spawn()
                .unwrap(),
        )
    }

    fn await_shards(&self, output: &str) {
        wait_until("the first shards", || self.shard_names(output).len() >= 2);
    }

    #[track_caller]
    fn assert_finishes(&self, mut job: Process, output: &str) {
        assert!(exit_code(&mut job) == Some(0), "{output}");
        assert!(
            self.shards(output).len() == FILES && self.shards(output) == self.shards("alone"),
            "{output}"
        );
        assert!(
            self.alone(&format!("verify {}/{output}", self.root))
                .status()
                .unwrap()
                .success(),
            "{output}"
        );
    }

    fn sql(&self, query: &str) -> String {
        let output = self
            .binary(&format!("sql --scheduler {} --format csv", self.address))
            .args(["-c", query])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }
}

fn exit_code(process: &mut Process) -> Option<i32> {
    wait_until("the job", || process.0.try_wait().unwrap().is_some());
    process.0.wait().unwrap().code()
}

/// Stands in for the `wordpiece` binary, which belongs to another package.
#[test]
fn wordpiece_itself() {
    let words = std::env::var("WORDPIECE").unwrap_or_else(|_| "--version".into());
    assert_eq!(
        wordpiece_arrow::frontend::cli::main(["wordpiece"].into_iter().chain(words.split(' '))),
        0
    );
}

fn survives_each_death(mut cluster: Cluster) {
    cluster.assert_finishes(cluster.encode_alone("alone"), "alone");
    cluster.start("");
    cluster.assert_finishes(cluster.encode("clean"), "clean");

    for (output, is_finished_alone) in [("client", false), ("client-then-alone", true)] {
        let client = cluster.encode(output);
        cluster.await_shards(output);
        drop(client);
        cluster.assert_finishes(
            if is_finished_alone {
                cluster.encode_alone(output)
            } else {
                cluster.encode(output)
            },
            output,
        );
    }
    let alone = cluster.encode_alone("alone-then-cluster");
    cluster.await_shards("alone-then-cluster");
    drop(alone);
    cluster.assert_finishes(cluster.encode("alone-then-cluster"), "alone-then-cluster");

    let client = cluster.encode("executor");
    cluster.await_shards("executor");
    cluster.servers.pop();
    assert!(
        cluster.shard_names("executor").len() < FILES,
        "the executor died mid-job"
    );
    cluster.assert_finishes(client, "executor");

    let mut client = cluster.encode("scheduler");
    cluster.await_shards("scheduler");
    cluster.servers.remove(0);
    assert_eq!(exit_code(&mut client), Some(1));
    cluster.start(" --allow-local-tokenizers");
    cluster.assert_finishes(cluster.encode("scheduler"), "scheduler");

    let query = format!(
        "SELECT DISTINCT wordpiece_ids(text, {{tokenizer: '{0}/model'}}) AS ids FROM '{0}/in/07.csv'",
        cluster.root
    );
    assert_eq!(cluster.sql(&query), "ids\n\"[2, 4, 5, 6, 7, 3]\"\n");
}

#[test]
fn on_a_shared_folder() {
    survives_each_death(Cluster::new(None));
}

#[test]
#[ignore = "needs minio on the PATH"]
fn on_s3() {
    survives_each_death(Cluster::new(Some(Minio::start())));
}

#[test]
fn a_unit_is_tried_again_after_a_storage_fault() {
    let mut cluster = Cluster::new(None);
    cluster.assert_finishes(cluster.encode_alone("alone"), "alone");
    cluster.start("");
    let client = cluster.encode("out");
    cluster.await_shards("out");
    // A link to itself fails every read, until it is taken away.
    let input = cluster.folder.path().join("in/39.csv");
    let aside = cluster.folder.path().join("aside");
    std::fs::rename(&input, &aside).unwrap();
    std::os::unix::fs::symlink(&input, &input).unwrap();
    wait_until("the other units", || {
        cluster.shard_names("out").len() == FILES - 1
    });
    std::fs::rename(&aside, &input).unwrap();
    cluster.assert_finishes(client, "out");
}

#[test]
fn sql_has_every_function_and_no_executors_disk_and_a_bad_row_is_named() {
    let mut cluster = Cluster::new(None);
    cluster.start("");
    let table = format!("'{}/in/07.csv'", cluster.root);
    let nested = "wordpiece_decode(wordpiece_encode(text, {context_size: 3})['input_ids']) AS a, tokenizer_count(text) AS b, wordpiece_windows(text)[1]['text'] AS c";
    assert_eq!(
        cluster.sql(&format!("SELECT DISTINCT {nested} FROM {table}")),
        "a,b,c\nred,3,Red foxes 7\n"
    );
    assert_eq!(
        cluster.sql("SELECT token FROM wordpiece_vocab() WHERE id = 101"),
        "token\n[CLS]\n"
    );
    let refusal = cluster.sql(&format!(
        "SELECT wordpiece_ids(text, {{tokenizer: '{}/model'}}) FROM {table}",
        cluster.root
    ));
    assert!(
        refusal.contains("does not let SQL load one from a path"),
        "{refusal}"
    );

    cluster.put("rows.jsonl", "{\"text\": \"Red foxes\"}\n".into());
    cluster.put("rows.tsv", "id\ttext\n1\tRed foxes\n".into());
    let count_in = |name: &str| {
        let table = format!("'{}/{name}'", cluster.root);
        cluster.sql(&format!("SELECT wordpiece_count(text) AS n FROM {table}"))
    };
    assert_eq!(count_in("rows.jsonl"), "n\n2\n");
    for name in ["flat/a.csv", "deep/a.csv", "deep/more/b.csv"] {
        cluster.put(name, "id,text\n1,Red foxes\n".into());
    }
    assert_eq!(count_in("flat/"), "n\n2\n");
    for (name, cause) in [
        ("rows.tsv", "reads only"),
        ("deep/", "without subfolders"),
        ("absent.tsv", "not found"),
    ] {
        let refusal = count_in(name);
        assert!(refusal.contains(cause), "{refusal}");
    }
    for (query, cause) in [
        (
            format!("SELECT * FROM wordpiece_read({table})"),
            "has no wordpiece_read",
        ),
        (
            format!("COPY (SELECT text FROM {table}) TO 'run' STORED AS SHARDS"),
            "wordpiece-cluster encode",
        ),
    ] {
        let refusal = cluster.sql(&query);
        assert!(refusal.contains(cause), "{refusal}");
    }
    let encoded = cluster.sql(&format!(
        "SELECT unnest(wordpiece_encode(text)) FROM {table} LIMIT 1"
    ));
    assert!(
        encoded.starts_with("input_ids,attention_mask,token_type_ids\n\"[101, "),
        "{encoded}"
    );

    cluster.put("bad.csv", "id,text\n1,a\n2\n".into());
    let output = cluster
        .binary(&format!(
            "encode --scheduler {} {1}/bad.csv -o {1}/bad",
            cluster.address, cluster.root
        ))
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("bad.csv: row 2")
    );
}

/// A footer's least and greatest float leave it out.
#[test]
fn sql_reads_a_nan_in_parquet() {
    let mut cluster = Cluster::new(None);
    cluster.start("");
    let file = format!("'{}/floats.parquet'", cluster.root);
    cluster.sql(&format!("COPY (VALUES ('NaN'::double), (-1.0)) TO {file}"));
    let query = format!("SELECT column1 AS w FROM {file} WHERE column1 <> -1");
    assert_eq!(cluster.sql(&query), "w\nNaN\n");
}
