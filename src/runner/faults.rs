//! Fails the Nth storage operation of a job, for every N, and checks that running it again gives
//! the bytes of a clean run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use bytes::Bytes;

use super::EncodeJob;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::block_on;
use crate::shards::Run;
use crate::storage::local::Local;
use crate::storage::remote::Remote;
use crate::storage::{Backend, Fetched, Listing, Location, Stat, Stores, Upload, WriteMode};
use crate::{EncodeOptions, Tokenizer};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    BeforeItsEffect,
    AfterItsEffect,
    FromThenOn,
}

struct Trigger {
    fault: Fault,
    at: usize,
    operations: AtomicUsize,
}

impl Trigger {
    async fn run<T>(&self, operation: impl Future<Output = Result<T>>) -> Result<T> {
        let number = self.operations.fetch_add(1, SeqCst);
        let injected = Error::new(ErrorKind::Io, "injected");
        match self.fault {
            Fault::AfterItsEffect if number == self.at => operation.await.and(Err(injected)),
            Fault::FromThenOn if number > self.at => Err(injected),
            _ if number == self.at => Err(injected),
            _ => operation.await,
        }
    }
}

struct Faulty<T> {
    inner: T,
    trigger: Arc<Trigger>,
}

#[async_trait]
impl Backend for Faulty<Arc<dyn Backend>> {
    async fn list(&self, folder: &str, skip: for<'a> fn(&'a str) -> bool) -> Result<Listing> {
        self.trigger.run(self.inner.list(folder, skip)).await
    }

    async fn stat(&self, path: &str) -> Result<Option<Stat>> {
        self.trigger.run(self.inner.stat(path)).await
    }

    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<Fetched> {
        self.trigger.run(self.inner.read(path, range)).await
    }

    async fn upload(&self, path: &str, staging: &str, mode: WriteMode) -> Result<Box<dyn Upload>> {
        let upload = self.inner.upload(path, staging, mode);
        Ok(Box::new(Faulty {
            inner: self.trigger.run(upload).await?,
            trigger: Arc::clone(&self.trigger),
        }))
    }

    async fn transfer(&self, from: &str, to: &str) -> Result<()> {
        self.trigger.run(self.inner.transfer(from, to)).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.trigger.run(self.inner.delete(path)).await
    }

    fn is_remote(&self) -> bool {
        self.inner.is_remote()
    }
}

#[async_trait]
impl Upload for Faulty<Box<dyn Upload>> {
    async fn write(&mut self, pieces: Vec<Bytes>) -> Result<()> {
        self.trigger.run(self.inner.write(pieces)).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.trigger.run(self.inner.flush()).await
    }

    async fn commit(self: Box<Self>) -> Result<bool> {
        self.trigger.run(self.inner.commit()).await
    }

    async fn abort(self: Box<Self>) {
        self.inner.abort().await;
    }
}

/// Every file below a folder, by its relative path.
pub(super) fn contents(folder: &Location) -> BTreeMap<String, Bytes> {
    let mut contents = BTreeMap::new();
    for name in block_on(folder.list(|_| false)).unwrap().into_keys() {
        let bytes = block_on(folder.join(&name).read_if_present(None));
        contents.insert(name, bytes.unwrap().unwrap());
    }
    contents
}

fn parquet_input() -> Vec<u8> {
    let texts: arrow_array::ArrayRef = Arc::new(arrow_array::StringArray::from(vec![
        "a b a b a b a b a b a b a b";
        4
    ]));
    let batch = arrow_array::RecordBatch::try_from_iter([("text", texts)]).unwrap();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// What the output holds when the job starts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Nothing,
    AnotherJob,
    /// A finished run of the first input, to which the job appends the second.
    FirstInput,
}

/// `bucket` is the key of the backend, and empty for local disk.
fn survives_every_fault(backend: Arc<dyn Backend>, bucket: &str, path: &str) {
    let origin = if bucket.is_empty() {
        String::new()
    } else {
        format!("{bucket}/")
    };
    let root = Location::new(Arc::clone(&backend), &origin, path);
    let staging = root.join("staging");
    for (name, content) in [
        ("in/a.parquet", parquet_input()),
        ("in/b.txt", "b a b a b a b a b a b a\n".repeat(3).into()),
    ] {
        block_on(
            root.join(name)
                .put(content.into(), &staging, WriteMode::Disposable),
        )
        .unwrap();
    }
    let tokenizer = Tokenizer::builder()
        .build_from_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "b"])
        .unwrap();
    let job = |backend: Arc<dyn Backend>, input: &str, output: &Location| {
        EncodeJob::new([root.join(input).to_string()], output.to_string())
            .tokenizer(tokenizer.clone())
            .stores(Stores::new().with_backend(bucket, backend))
            .options(EncodeOptions::new().context_size(8))
            .shard_size(50)
    };
    let prepare = |start: Start, output: &Location| {
        let earlier = match start {
            Start::Nothing => return,
            Start::AnotherJob => job(Arc::clone(&backend), "in", output).min_tokens(1),
            Start::FirstInput => job(Arc::clone(&backend), "in/a.parquet", output),
        };
        earlier.run().unwrap();
    };
    let run = |backend, start: Start, output: &Location, threads| {
        let appends = start == Start::FirstInput;
        job(backend, "in", output)
            .append(appends)
            .overwrite(!appends)
            .threads(threads)
            .run()
    };

    for (fault, start) in [
        (Fault::BeforeItsEffect, Start::Nothing),
        (Fault::AfterItsEffect, Start::Nothing),
        (Fault::FromThenOn, Start::Nothing),
        (Fault::FromThenOn, Start::AnotherJob),
        (Fault::BeforeItsEffect, Start::FirstInput),
        (Fault::AfterItsEffect, Start::FirstInput),
        (Fault::FromThenOn, Start::FirstInput),
    ] {
        let clean = root.join(&format!("{fault:?}-{start:?}-clean"));
        prepare(start, &clean);
        assert_eq!(
            run(Arc::clone(&backend), start, &clean, 1).unwrap().shards,
            3
        );
        let clean = contents(&clean);
        for at in 0.. {
            let output = root.join(&format!("{fault:?}-{start:?}-{at}"));
            prepare(start, &output);
            let trigger = Arc::new(Trigger {
                fault,
                at,
                operations: AtomicUsize::new(0),
            });
            let faulty = Faulty {
                inner: Arc::clone(&backend),
                trigger: Arc::clone(&trigger),
            };
            let outcome = run(Arc::new(faulty), start, &output, 2);
            if trigger.operations.load(SeqCst) <= at {
                assert!(outcome.is_ok() && at > 30);
                break;
            }
            let is_injected = |error: Error| error.to_string().contains("injected");
            assert!(outcome.err().is_none_or(is_injected), "{output}");
            match block_on(Run::find(&output)) {
                Ok(Some(finished)) => {
                    assert_eq!(
                        finished.verify().unwrap(),
                        [],
                        "{output}: a manifest means that all is there"
                    );
                    assert!([4, 7].contains(&finished.totals().rows), "{output}");
                }
                _ => assert_ne!(start, Start::FirstInput, "{output}: the old run must stay"),
            }
            run(Arc::clone(&backend), start, &output, 1 + at % 3).unwrap();
            assert!(
                contents(&output) == clean,
                "{output} differs from a clean run"
            );
        }
    }
}

#[test]
fn on_local_disk() {
    let folder = tempfile::tempdir().unwrap();
    survives_every_fault(
        Arc::new(Local),
        "",
        folder.path().canonicalize().unwrap().to_str().unwrap(),
    );
}

#[test]
fn on_a_store() {
    let store = Arc::new(object_store::memory::InMemory::new());
    survives_every_fault(Arc::new(Remote::new(store)), "mem://bucket", "root");
}
