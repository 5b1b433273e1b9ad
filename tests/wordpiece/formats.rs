//! What released formats wrote must open, whole, for ever. Never regenerate a fixture: add one.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use arrow_schema::FieldRef;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use wordpiece_arrow::loader::{Loader, LoaderOptions, LoaderState};
use wordpiece_arrow::shards::Run;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

use crate::kernels::integer_lists;
use crate::loader::epoch;
use crate::support::{
    BERT, ROOT, Scratch, assert_mentions, loaded_ids, set_modified, strings, word_lists,
};

fn fixture(name: &str) -> String {
    format!("{ROOT}/tests/fixtures/v1/{name}")
}

#[test]
fn a_version_1_run_verifies_and_its_loader_state_resumes() {
    let run = Run::open(&fixture("run")).unwrap();
    assert_eq!((run.verify().unwrap(), run.totals().rows), (Vec::new(), 8));
    assert_eq!(
        run.tokenizer().unwrap().fingerprint(),
        Tokenizer::load(&fixture("wordpiece"))
            .unwrap()
            .fingerprint()
    );
    let loader = Loader::open(&fixture("run"), LoaderOptions::new(3).seed(7).mlm(true)).unwrap();
    assert_eq!(
        resumed_ids(&loader, &stored_json("v1/loader-state.json")),
        stored_json("v1/remaining-batches.json")
    );
}

#[test]
fn version_1_vocabularies_and_fingerprints_stay() {
    assert_eq!(BERT.fingerprint(), "4c26967e4143678dfece2c1bb77995a2");
    assert_eq!(
        Tokenizer::load(&fixture("bpe")).unwrap().fingerprint(),
        "ea67a448cfe54df0cdc9e5f6c319d4b7"
    );
    assert_eq!(
        Tokenizer::load(&fixture("wordpiece/vocab.txt")).unwrap(),
        Tokenizer::load(&fixture("wordpiece")).unwrap()
    );
}

fn resumed_ids(loader: &Loader, state: &Value) -> Value {
    let batches = loader.resume(&LoaderState::from_json(&state.to_string()).unwrap());
    batches
        .unwrap()
        .map(|batch| batch.unwrap().input_ids().to_vec())
        .collect()
}

#[test]
fn each_familys_version_1_run_keeps_its_fingerprint_and_its_batches() {
    for family in ["wordpiece", "bpe", "unigram", "word", "char", "byte-level"] {
        let folder = fixture(&format!("families/{family}"));
        let expected = std::fs::read(format!("{folder}.json")).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let stored = Run::open(&folder).unwrap().tokenizer().unwrap();
        assert_eq!(stored.fingerprint(), expected["fingerprint"], "{family}");
        assert_eq!(Tokenizer::load(&folder).unwrap(), stored, "{family}");
        let loader = Loader::open(&folder, LoaderOptions::new(4).seed(7).mlm(true)).unwrap();
        let mut state = stored_json("v1/loader-state.json");
        state["data"] = serde_json::to_value(loader.start_of(0)).unwrap()["data"].take();
        for (key, value) in [("epoch", 1), ("batches", 0), ("batch_size", 4)] {
            state[key] = value.into();
        }
        assert_eq!(
            resumed_ids(&loader, &state),
            expected["batches"],
            "{family}"
        );
    }
}

/// Copies a run to `out` and its input beside it, and points its plans there.
fn restore(scratch: &Scratch, run: &str) {
    let mut copy = std::process::Command::new("cp");
    let copied = copy.args([
        "-R",
        &format!("{ROOT}/tests/fixtures/{run}"),
        &scratch.path("out"),
    ]);
    assert!(copied.status().unwrap().success());
    for name in ["rows.parquet", "rows.jsonl"] {
        let rows = std::fs::read(fixture(&format!("unfinished/{name}"))).unwrap();
        set_modified(
            &scratch.write(name, rows),
            UNIX_EPOCH + Duration::from_secs(1_700_000_000),
        );
    }
    let folder = std::fs::canonicalize(scratch.path("")).unwrap();
    let is_plan = |path: &PathBuf| {
        path.file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .starts_with("plan")
    };
    let files = walkdir::WalkDir::new(scratch.path("out")).into_iter();
    for path in files.map(|file| file.unwrap().into_path()).filter(is_plan) {
        let sealed = std::fs::read_to_string(&path).unwrap();
        let (envelope, content) = sealed.split_once("\"content\":").unwrap();
        let content = content.strip_suffix("}\n").unwrap();
        let moved = content.replace("/data/", &format!("{}/", folder.display()));
        let digest = |text: &str| format!("{:032x}", xxhash_rust::xxh3::xxh3_128(text.as_bytes()));
        let envelope = envelope.replace(&digest(content), &digest(&moved));
        std::fs::write(path, format!("{envelope}\"content\":{moved}}}\n")).unwrap();
    }
}

/// Runs `wordpiece encode` with the fixtures' tokenizer, and gives its summary.
fn encode(scratch: &Scratch, flags: &str) -> Value {
    let tokenizer = fixture("wordpiece");
    let start = ["encode", "--tokenizer", &tokenizer];
    scratch.json(&Vec::from_iter(start.into_iter().chain(flags.split(' '))))
}

fn stored_json(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format!("{ROOT}/tests/fixtures/{name}")).unwrap())
        .unwrap()
}

#[track_caller]
fn assert_sound(scratch: &Scratch) {
    assert_eq!(
        Run::open(&scratch.path("out")).unwrap().verify().unwrap(),
        []
    );
}

#[test]
fn unfinished_runs_of_each_version_resume_to_the_rows_of_a_clean_run() {
    let plain = "rows.parquet rows.jsonl --keep id --context-size 32 --shard-size 300";
    let windows = "rows.jsonl --overlap 4 --context-size 12 --shard-size 40 --with source_row";
    let kept = "rows.parquet --keep tags,seen --padding none --shard-size 400";
    let runs = [
        ("v1/unfinished/plain", plain),
        (
            "v1/unfinished/packed",
            "rows.parquet --pack --context-size 16 --shard-size 300",
        ),
        ("v1/unfinished/windows", windows),
        ("v1/unfinished/kept", kept),
        ("v2/unfinished/windows", windows),
        ("v2/unfinished/kept", kept),
        (
            "v2/unfinished/stretches",
            "long.jsonl --padding none --shard-size 1MiB --with source_row",
        ),
        ("v3/unfinished", kept),
    ];
    let long_line = format!(
        "{{\"text\": \"a red fox\", \"other\": \"{}\"}}\n",
        "x".repeat(50_000)
    );
    for (run, flags) in runs {
        let scratch = Scratch::new();
        restore(&scratch, run);
        scratch.write("long.jsonl", long_line.repeat(45));
        // The work of an earlier release is done again.
        let reusable = if run.starts_with("v3") {
            scratch.shard_paths("out").len()
        } else {
            0
        };
        let summary = encode(&scratch, &format!("{flags} -o out --on-bad-row skip"));
        encode(&scratch, &format!("{flags} -o clean"));
        assert_eq!(summary["reused_shards"], reusable, "{run}");
        assert!(
            scratch.read("out").columns() == scratch.read("clean").columns(),
            "{run}"
        );
        assert!(
            scratch
                .shard_bytes("out")
                .keys()
                .eq(scratch.shard_bytes("clean").keys()),
            "{run}"
        );
        assert_sound(&scratch);
    }
}

#[test]
fn an_unfinished_run_whose_tokenizer_is_now_read_otherwise_is_written_again() {
    let scratch = Scratch::new();
    restore(&scratch, "v2/unfinished/kept");
    let vocab = std::fs::read_to_string(fixture("wordpiece/vocab.txt")).unwrap();
    for folder in ["wordpiece", "other"] {
        scratch.write(&format!("{folder}/vocab.txt"), format!("{vocab}novel\n"));
    }
    let job = "encode rows.parquet --keep tags,seen --padding none --shard-size 400 -o out -t";
    let run = |tokenizer| scratch.run(&Vec::from_iter(job.split(' ').chain([tokenizer])));
    assert_mentions(run("other").2, &["the tokenizer was"]);
    assert_eq!(run("wordpiece").0, 0);
    assert!(
        Tokenizer::load(&scratch.path("out"))
            .unwrap()
            .token_to_id("novel")
            .is_some()
    );
    assert_sound(&scratch);
}

const APPEND: &str = "-o out --keep id --padding none --shard-size 400 --append";

#[test]
fn an_unfinished_append_of_each_version_opens_as_its_old_run_and_is_finished_or_dropped() {
    let appended = &stored_json("v2/forms.json")["appended"]["batches"];
    for run in ["v2/unfinished/append", "v3/appending"] {
        let restored = || {
            let scratch = Scratch::new();
            restore(&scratch, run);
            assert_sound(&scratch);
            scratch
        };
        let scratch = restored();
        let report = scratch.json(&["inspect", "out"]);
        assert_eq!(report["state"], "appending", "{run}");
        encode(&scratch, &format!("rows.parquet {APPEND}"));
        let batches = loaded_ids(&scratch.path("out"), LoaderOptions::new(2), 1);
        assert_eq!(Value::from(batches.unwrap()), *appended, "{run}");
        assert_sound(&scratch);

        let scratch = restored();
        scratch.write("other.csv", "id,text\n1,a fox\n");
        encode(&scratch, &format!("other.csv {APPEND} --overwrite"));
        assert_eq!(
            report["totals"]["rows"],
            scratch.read("out").num_rows() - 1,
            "{run}"
        );
        assert_sound(&scratch);
    }
}

#[test]
fn a_version_3_run_that_was_stopped_while_it_moved_opens_and_is_completed() {
    let scratch = Scratch::new();
    restore(&scratch, "v3/moving");
    let load = |folder: &str| loaded_ids(folder, LoaderOptions::new(2), 0).unwrap();
    let expected = load(&format!("{ROOT}/tests/fixtures/v3/run"));
    assert_eq!(scratch.json(&["inspect", "out"])["pending"], "move");
    assert_eq!(load(&scratch.path("out")), expected);
    assert_sound(&scratch);
    let by_glob = Loader::open(&scratch.path("out/*.parquet"), LoaderOptions::new(2));
    assert_mentions(by_glob.unwrap_err(), &["parts of two runs"]);
    assert_mentions(
        scratch.run(&["encode", "out", "-o", "other"]).2,
        &["parts of two runs"],
    );
    // The run that it replaces had another tokenizer.
    assert_eq!(
        Tokenizer::load(&scratch.path("out")).unwrap(),
        Tokenizer::load(&fixture("wordpiece")).unwrap()
    );

    let summary = encode(
        &scratch,
        "rows.jsonl -o out --padding none --shard-size 400 --overwrite",
    );
    assert_eq!(summary["reused_shards"], summary["shards"]);
    assert_eq!(load(&scratch.path("out/*.parquet")), expected);
    assert_sound(&scratch);
}

#[test]
fn each_form_of_a_version_2_run_keeps_its_fingerprint_and_its_batches() {
    let forms = stored_json("v2/forms.json");
    assert_eq!(forms.as_object().unwrap().len(), 10);
    for (form, expected) in forms.as_object().unwrap() {
        let folder = format!("{ROOT}/tests/fixtures/v2/forms/{form}");
        assert_eq!(Run::open(&folder).unwrap().verify().unwrap(), [], "{form}");
        assert_eq!(
            Tokenizer::load(&folder).unwrap().fingerprint(),
            expected["fingerprint"],
            "{form}"
        );
        let batches = loaded_ids(&folder, LoaderOptions::new(2), 1);
        assert_eq!(Value::from(batches.unwrap()), expected["batches"], "{form}");
    }
}

#[test]
fn a_loader_state_from_before_a_version_2_append_resumes_after_further_appends() {
    let scratch = Scratch::new();
    restore(&scratch, "v2/forms/appended");
    scratch.write("other.csv", "id,text\n1,a fox\n");
    encode(&scratch, &format!("other.csv {APPEND}"));
    let stored = stored_json("v2/state-before-append.json");
    let options = LoaderOptions::new(2)
        .seed(7)
        .group_by_length(true)
        .drop_last(true);
    let loader = Loader::open(&scratch.path("out"), options).unwrap();
    let batches = loader.resume(&LoaderState::from_json(&stored["state"].to_string()).unwrap());
    let ids = batches
        .unwrap()
        .map(|batch| batch.unwrap().input_ids().to_vec());
    assert_eq!(Value::from_iter(ids), stored["batches"]);
}

#[test]
fn an_older_run_survives_a_failed_replacement_and_leaves_nothing_after_a_good_one() {
    for run in ["v1/run", "v2/forms/appended", "v2/unfinished/stream"] {
        let scratch = Scratch::new();
        restore(&scratch, run);
        let load = || loaded_ids(&scratch.path("out"), LoaderOptions::new(2), 0).ok();
        let before = (load(), scratch.shard_bytes("out"));
        scratch.write("new.csv", "text\na\nb,c\n");
        assert_mentions(scratch.refusal("new.csv"), &["row 2"]);
        assert!((load(), scratch.shard_bytes("out")) == before, "{run}");
        assert_eq!(scratch.encoded("new.csv --on-bad-row skip").num_rows(), 1);
        assert_sound(&scratch);
        for gone in ["plan.json", "appends", "reads", "receipts"] {
            assert!(
                !std::fs::exists(scratch.path(&format!("out/.wordpiece/{gone}"))).unwrap(),
                "{run}: {gone}"
            );
        }
    }
}

#[test]
fn a_version_1_run_that_lacks_a_shard_is_not_mended_with_other_bytes() {
    let scratch = Scratch::new();
    restore(&scratch, "v1/run");
    let lost = scratch.shard_bytes("out").pop_last().unwrap();
    scratch.lose_shards("out", 1..);
    let tokenizer = fixture("wordpiece");
    let flags = format!(
        "rows.jsonl --append --keep id --context-size 24 --shard-size 250 --with length -t {tokenizer}"
    );
    assert_mentions(
        scratch.refusal(&flags),
        &["0001.parquet is missing", "--overwrite"],
    );
    scratch.write(&format!("out/{}", lost.0.display()), lost.1);
    assert_sound(&scratch);
}

#[test]
fn a_version_2_run_verifies_and_gives_the_batches_of_version_1() {
    let folder = format!("{ROOT}/tests/fixtures/v2/run");
    assert_eq!(Run::open(&folder).unwrap().verify().unwrap(), []);
    let load = |folder: &str| loaded_ids(folder, LoaderOptions::new(4), 0).unwrap();
    let scratch = Scratch::new();
    restore(&scratch, "v1/unfinished/packed");
    let job = "encode rows.parquet --pack --context-size 16 --shard-size 300 -o out --tokenizer";
    let tokenizer = fixture("wordpiece");
    scratch.stdout(&Vec::from_iter(job.split(' ').chain([tokenizer.as_str()])));
    assert_eq!(load(&folder), load(&scratch.path("out")));
}

#[test]
fn a_version_1_run_takes_an_append_and_stored_appends_and_streams_open() {
    let scratch = Scratch::new();
    restore(&scratch, "v1/run");
    let job = "encode rows.jsonl -o out --append --keep id --context-size 24 --shard-size 250 --with length --tokenizer";
    let tokenizer = fixture("wordpiece");
    scratch.stdout(&Vec::from_iter(job.split(' ').chain([tokenizer.as_str()])));

    let load = |folder: &str| {
        assert_eq!(Run::open(folder).unwrap().verify().unwrap(), []);
        loaded_ids(folder, LoaderOptions::new(1), 0).unwrap()
    };
    let stored = |name: &str| load(&format!("{ROOT}/tests/fixtures/{name}"));
    let expected = [stored("v1/run"), stored("v2/streamed")].concat();
    assert_eq!(expected.len(), 20);
    assert_eq!(load(&scratch.path("out")), expected);
    assert_eq!(stored("v2/appended"), expected);
}

fn task_fixture(name: &str) -> String {
    format!("{ROOT}/tests/fixtures/v2/tasks/{name}")
}

/// The runs in that folder, with the flags that wrote them from its `tasks.jsonl`.
const TASKS: [(&str, &str); 5] = [
    ("classes", "--label-column kind"),
    ("tags", "--column words --label-column tags"),
    (
        "answers",
        "--column question --pair-column text --answer-column answers --truncation only-second --overlap 4",
    ),
    (
        "texts",
        "--column question --column text --prefix q: --prefix p:",
    ),
    ("documents", "--pack --whole-documents"),
];

#[test]
fn a_version_2_run_of_each_task_verifies_and_resumes_to_the_rows_that_it_had() {
    let load = |folder: &str| {
        let loader = Loader::open(folder, LoaderOptions::new(4)).unwrap();
        (
            loader.label_names().map(<[String]>::to_vec),
            epoch(&loader, 0),
        )
    };
    for (run, flags) in TASKS {
        assert_eq!(Run::open(&task_fixture(run)).unwrap().verify().unwrap(), []);
        let scratch = Scratch::new();
        restore(&scratch, &format!("v2/tasks/{run}"));
        scratch.write(
            "tasks.jsonl",
            std::fs::read(task_fixture("tasks.jsonl")).unwrap(),
        );
        scratch.cut_short("out");
        let tokenizer = fixture("wordpiece");
        let job = format!(
            "encode tasks.jsonl -o out --context-size 48 --shard-size 100 {flags} --tokenizer"
        );
        let summary = scratch.json(&Vec::from_iter(job.split(' ').chain([tokenizer.as_str()])));
        assert_eq!(summary["reused_shards"], 0, "{run}");
        assert!(
            load(&scratch.path("out")) == load(&task_fixture(run)),
            "{run}"
        );
    }
}

#[test]
fn a_version_2_loader_state_of_a_redistributed_mixture_resumes() {
    let runs = [
        (task_fixture("documents"), 0.25),
        (format!("{ROOT}/tests/fixtures/v2/run"), 0.75),
    ];
    let options = LoaderOptions::new(2)
        .seed(7)
        .shuffle_row_groups(1)
        .mlm(true)
        .whole_word_mask(true);
    let loader = Loader::mix(runs, options.mask_at_least_one(true)).unwrap();
    assert_eq!(
        resumed_ids(&loader, &stored_json("v2/loader-state.json")),
        stored_json("v2/remaining-batches.json")
    );
}

#[test]
fn version_3_loader_states_resume() {
    let runs = [
        task_fixture("documents"),
        format!("{ROOT}/tests/fixtures/v2/run"),
    ];
    let options = LoaderOptions::new(2)
        .seed(7)
        .mlm_probability(0.02)
        .group_by_length(true);
    let stored = stored_json("v3/loader-states.json");
    let loaders = [
        ("joined", Loader::join(&runs, options.clone())),
        ("mixed", Loader::mix(runs.iter().zip([0.25, 0.75]), options)),
    ];
    for (name, loader) in loaders {
        assert_eq!(
            resumed_ids(&loader.unwrap(), &stored[name]["state"]),
            stored[name]["remaining"],
            "{name}"
        );
    }
}

#[test]
fn the_positions_of_a_released_run_start_where_robertas_do() {
    let positions = |options| {
        let loader = Loader::open(&format!("{ROOT}/tests/fixtures/v2/positions"), options).unwrap();
        let batch = loader.epoch(0).unwrap().next().unwrap().unwrap();
        batch.token_column("position_ids").unwrap().to_vec()
    };
    assert_eq!(
        positions(LoaderOptions::new(2)),
        [2, 3, 4, 5, 1, 2, 3, 4, 1, 1]
    );
    assert_eq!(
        positions(LoaderOptions::new(2).first_position(0)),
        [0, 1, 2, 3, 0, 0, 1, 2, 0, 0]
    );
}

#[test]
fn a_later_format_asks_for_an_upgrade() {
    for file in ["manifest.json", "commits/000001.json"] {
        let scratch = Scratch::new();
        scratch.write(
            &format!("out/.wordpiece/{file}"),
            r#"{"format_version": 4, "novel": true}"#,
        );
        assert_mentions(
            Run::open(&scratch.path("out")).unwrap_err(),
            &["version 4", "upgrade"],
        );
    }
}

#[test]
fn the_shard_schema_is_the_one_in_schemas() {
    let scratch = Scratch::new();
    scratch.parquet(
        "in",
        &[
            ("text", word_lists(&[&["a"]])),
            ("tags", integer_lists(&[&[1]])),
            ("id", strings(["x"])),
        ],
        1,
    );
    let extras = [
        Extra::OffsetMapping,
        Extra::WordIds,
        Extra::SequenceIds,
        Extra::SpecialTokensMask,
        Extra::PositionIds,
        Extra::Length,
        Extra::SourceFile,
        Extra::SourceRow,
    ];
    scratch
        .job("in")
        .label_column("tags")
        .options(
            extras
                .into_iter()
                .fold(EncodeOptions::new().overlap(0), EncodeOptions::with),
        )
        .run()
        .unwrap();
    let schema: Value = serde_json::from_str(
        &std::fs::read_to_string(format!("{ROOT}/schemas/shard.json")).unwrap(),
    )
    .unwrap();
    let mut written = scratch.read("out").schema().fields().to_vec();
    scratch.write("in.txt", "a fox\n");
    let chunks = scratch.encoded("in.txt --with window_text,char_start,char_end");
    written.extend(chunks.schema().fields().to_vec());
    assert!(written.iter().all(|field| !field.is_nullable()));
    // These two cannot be in one run with all the others.
    let stored = |run: &str| {
        let shard =
            std::fs::File::open(&Run::open(&task_fixture(run)).unwrap().shards()[0]).unwrap();
        ParquetRecordBatchReaderBuilder::try_new(shard)
            .unwrap()
            .schema()
            .fields()
            .to_vec()
    };
    written.extend(["answers", "documents"].into_iter().flat_map(stored));
    let described =
        |field: &FieldRef| json!([field.name(), field.data_type().to_string()]).to_string();
    let listed = schema["columns"].as_array().unwrap().iter();
    assert_eq!(
        BTreeSet::from_iter(written.iter().map(described)),
        BTreeSet::from_iter(
            listed.map(|column| json!([column["name"], column["type"]]).to_string())
        )
    );
}
