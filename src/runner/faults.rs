//! Fails the Nth storage operation of a job, for every N, and checks that running it again gives
//! the bytes of a clean run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;

use super::EncodeJob;
use crate::error::{Error, ErrorKind, Result};
use crate::shards::Run;
use crate::storage::local::Local;
use crate::storage::remote::Remote;
use crate::storage::{Backend, Commit, Location, Stat, Upload};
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
    fn run<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        let (number, injected) = (
            self.operations.fetch_add(1, SeqCst),
            Error::new(ErrorKind::Io, "injected"),
        );
        match self.fault {
            Fault::AfterItsEffect if number == self.at => operation().and(Err(injected)),
            Fault::FromThenOn if number > self.at => Err(injected),
            _ if number == self.at => Err(injected),
            _ => operation(),
        }
    }
}

struct Faulty<T>(T, Arc<Trigger>);

impl Backend for Faulty<Arc<dyn Backend>> {
    fn list(&self, folder: &str, skip: fn(&str) -> bool) -> Result<Vec<(String, Stat)>> {
        self.1.run(|| self.0.list(folder, skip))
    }

    fn stat(&self, path: &str) -> Result<Option<Stat>> {
        self.1.run(|| self.0.stat(path))
    }

    fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<(Bytes, Stat)> {
        self.1.run(|| self.0.read(path, range))
    }

    fn upload(&self, path: &str, staging: &str, commit: Commit) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Faulty(
            self.1.run(|| self.0.upload(path, staging, commit))?,
            Arc::clone(&self.1),
        )))
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.1.run(|| self.0.delete(path))
    }

    fn is_remote(&self) -> bool {
        self.0.is_remote()
    }
}

impl Upload for Faulty<Box<dyn Upload>> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.1.run(|| self.0.write(bytes))
    }

    fn commit(self: Box<Self>) -> Result<bool> {
        let Self(upload, trigger) = *self;
        trigger.run(|| upload.commit())
    }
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

/// `bucket` is the key of the backend, and empty for local disk.
fn survives_every_fault(backend: Arc<dyn Backend>, bucket: &str, path: &str) {
    let root = Location::new(
        Arc::clone(&backend),
        &if bucket.is_empty() {
            String::new()
        } else {
            format!("{bucket}/")
        },
        path,
    );
    for (name, content) in [
        ("in/a.parquet", parquet_input()),
        ("in/b.txt", "b a b a b a b a b a b a\n".repeat(3).into()),
    ] {
        root.join(name)
            .put(&content, &root.join("staging"), Commit::Disposable)
            .unwrap();
    }
    let tokenizer = Tokenizer::builder()
        .build_from_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "b"])
        .unwrap();
    let run = |backend: Arc<dyn Backend>, output: &Location, context_size, threads| {
        let job = EncodeJob::new([root.join("in").to_string()], output.to_string())
            .tokenizer(tokenizer.clone())
            .overwrite(true);
        job.locator.backend(bucket, || Ok(backend)).unwrap();
        job.options(EncodeOptions::new().context_size(context_size))
            .shard_size(50)
            .threads(threads)
            .run()
    };
    let contents = |output: &Location| -> BTreeMap<String, Bytes> {
        let read = |(name, _): (String, _)| {
            (
                name.clone(),
                output.join(&name).read_if_present(None).unwrap().unwrap(),
            )
        };
        output
            .list(|_| false)
            .unwrap()
            .into_iter()
            .map(read)
            .collect()
    };
    assert_eq!(
        run(Arc::clone(&backend), &root.join("clean"), 8, 1)
            .unwrap()
            .shards,
        3
    );
    let clean = contents(&root.join("clean"));

    for (fault, replaces_a_job) in [
        (Fault::BeforeItsEffect, false),
        (Fault::AfterItsEffect, false),
        (Fault::FromThenOn, false),
        (Fault::FromThenOn, true),
    ] {
        for at in 0.. {
            let output = root.join(&format!("{fault:?}-{replaces_a_job}-{at}"));
            if replaces_a_job {
                run(Arc::clone(&backend), &output, 9, 1).unwrap();
            }
            let trigger = Arc::new(Trigger {
                fault,
                at,
                operations: AtomicUsize::new(0),
            });
            let outcome = run(
                Arc::new(Faulty(Arc::clone(&backend), Arc::clone(&trigger))),
                &output,
                8,
                2,
            );
            if trigger.operations.load(SeqCst) <= at {
                assert!(outcome.is_ok() && at > 30);
                break;
            }
            assert!(
                outcome
                    .err()
                    .is_none_or(|error| error.to_string().contains("injected")),
                "{output}"
            );
            if let Ok(Some(finished)) = Run::find(&output) {
                assert_eq!(
                    finished.verify().unwrap(),
                    [],
                    "{output}: a manifest means that all is there"
                );
            }
            run(Arc::clone(&backend), &output, 8, 1 + at % 3).unwrap();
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
    survives_every_fault(
        Arc::new(Remote {
            store,
            secrets: Vec::new(),
        }),
        "mem://bucket",
        "root",
    );
}
