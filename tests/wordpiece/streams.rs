//! Pipes, a caller's batches and a caller's stores.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ArrowError;
use object_store::memory::InMemory;
use wordpiece_arrow::Stores;
use wordpiece_arrow::compare::Comparison;
use wordpiece_arrow::loader::{Loader, LoaderOptions};
use wordpiece_arrow::runner::{EncodeJob, Plan, RowStream};
use wordpiece_arrow::shards::Run;
use wordpiece_arrow::train::Trainer;

use crate::support::{BERT, Scratch, arrow_stream, assert_mentions, outcome, strings, whole};

fn texts() -> Vec<String> {
    (0..9000).map(|row| format!("fox {row}")).collect()
}

fn batch() -> RecordBatch {
    RecordBatch::try_from_iter([("text", strings(texts().iter().map(String::as_str)))]).unwrap()
}

fn rows() -> RowStream {
    let batch = batch();
    let pieces = [batch.slice(0, 0), batch.slice(0, 1), batch.slice(1, 8999)].map(Ok);
    RowStream::from_reader(RecordBatchIterator::new(pieces, batch.schema()))
}

fn piped(scratch: &Scratch, flags: &[&str], bytes: &[u8]) -> (i32, String, String) {
    let mut command =
        scratch.command(&[&["encode", "-", "-o", "out", "--padding", "none"], flags].concat());
    let mut child = command
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A job that refuses its input may close the pipe.
    let _ = child.stdin.take().unwrap().write_all(bytes);
    outcome(child.wait_with_output().unwrap())
}

#[test]
fn a_stream_gives_the_run_of_a_file_and_cannot_resume() {
    let scratch = Scratch::new();
    scratch.write("a.txt", texts().join("\n"));
    scratch.job("a.txt").run().unwrap();
    let expected = scratch.read("out");
    let asynchronous = futures::stream::iter([Ok::<_, ArrowError>(batch())]);
    for stream in [
        rows(),
        RowStream::from_async(batch().schema(), asynchronous),
    ] {
        let job = EncodeJob::from_stream(stream, scratch.path("out")).options(whole());
        let job = job.shard_size(9000).overwrite(true);
        assert_mentions(job.plan().unwrap_err(), &["one machine"]);
        assert!(job.run().unwrap().shards > 3);
        assert_mentions(job.run().unwrap_err(), &["read already"]);
        assert_eq!(scratch.read("out").columns(), expected.columns());
        let run = Run::open(&scratch.path("out")).unwrap();
        assert_eq!(run.verify().unwrap(), []);
        assert_eq!(run.manifest()["inputs"][0]["is_stream"], true);
    }
    let again = EncodeJob::from_stream(rows(), scratch.path("out"))
        .options(whole())
        .shard_size(9000);
    assert_mentions(again.run().unwrap_err(), &["cannot resume", "overwrite"]);

    let lines = texts().join("\n");
    for (format, bytes) in [
        ("text", lines.as_bytes()),
        ("arrow", &arrow_stream(&batch())),
    ] {
        assert_eq!(
            piped(&scratch, &["--overwrite", "--input-format", format], bytes).0,
            0
        );
        assert_eq!(scratch.read("out").columns(), expected.columns());
    }
    assert_mentions(
        piped(
            &scratch,
            &["--input-format", "arrow"],
            &arrow_stream(&batch()),
        )
        .2,
        &["standard input", "cannot resume"],
    );
    assert_mentions(
        piped(&scratch, &[], b"a").2,
        &["standard input", "--input-format"],
    );
    assert_mentions(piped(&scratch, &[], b"PAR1").2, &["Parquet", "pipe"]);
    assert_eq!(
        piped(&scratch, &["--input-format", "text", "--append"], b"a").0,
        0
    );
    assert_eq!(scratch.json(&["verify", "out"])["rows"], 9001);
}

#[test]
fn a_producers_failure_fails_the_job_at_its_row() {
    let scratch = Scratch::new();
    let pieces = [Ok(batch()), Err(ArrowError::ComputeError("no more".into()))];
    let stream = RowStream::from_reader(RecordBatchIterator::new(pieces, batch().schema()));
    let job = EncodeJob::from_stream(stream, scratch.path("out"))
        .set("on_bad_row", "skip")
        .unwrap();
    assert_mentions(
        job.run().unwrap_err(),
        &["the stream", "row 9001", "no more"],
    );
    assert!(Run::open(&scratch.path("out")).is_err());
}

#[test]
fn training_and_comparing_take_streams() {
    let trained = Trainer::from_stream(rows(), 40).run().unwrap();
    assert!(trained.tokenizer.token_to_id("fox").is_some());
    let report = Comparison::from_stream(rows(), [BERT.clone()])
        .run()
        .unwrap();
    assert_mentions(serde_json::json!(report), &["\"rows\":9000"]);
}

#[cfg(unix)]
#[test]
fn a_job_on_a_named_pipe_logs_its_progress_while_it_waits() {
    let scratch = Scratch::new();
    let pipe = scratch.path("rows.csv");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let mut child = scratch
        .command(&["encode", &pipe, "-o", "out"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut writer = std::fs::File::create(&pipe).unwrap();
    writer.write_all(b"text\na\n").unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_mentions(log.next().unwrap().unwrap(), &["progress: ", "/s"]);
    drop(writer);
    assert!(child.wait().unwrap().success());
    assert_eq!(scratch.read("out").num_rows(), 1);
}

#[test]
fn a_callers_store_serves_input_output_and_loader() {
    use object_store::ObjectStoreExt;

    let store = Arc::new(InMemory::new());
    futures::executor::block_on(store.put(&"in/a.txt".into(), "a\nb".into())).unwrap();
    assert!(
        Stores::new()
            .with("mem://bucket/in", store.clone())
            .is_err()
    );
    let stores = Stores::new().with("mem://bucket", store).unwrap();
    let output = "mem://bucket/out";
    EncodeJob::new(["mem://bucket/in"], output)
        .stores(stores.clone())
        .run()
        .unwrap();
    assert_eq!(
        Plan::open_in(output, &stores)
            .unwrap()
            .finish()
            .unwrap()
            .totals
            .rows,
        2
    );
    assert_eq!(Run::open_in(output, &stores).unwrap().verify().unwrap(), []);
    assert_eq!(
        Loader::open(output, LoaderOptions::new(1).stores(stores))
            .unwrap()
            .num_rows(),
        2
    );
}
