//! `COPY … STORED AS SHARDS`.

use std::sync::Arc;

use datafusion::prelude::SessionContext;
use datafusion_wordpiece::wordpiece_arrow::loader::{Loader, LoaderOptions};
use datafusion_wordpiece::wordpiece_arrow::runner::EncodeJob;
use datafusion_wordpiece::wordpiece_arrow::shards::Run;
use datafusion_wordpiece::wordpiece_arrow::{EncodeOptions, Extra, Stores};
use datafusion_wordpiece::{Tokenizers, register_all, register_with};
use object_store::memory::InMemory;

use crate::files::Folder;
use crate::tiny;

#[test]
fn a_copy_gives_the_batches_of_a_job() {
    let folder = Folder::with(&[(
        "in.csv",
        b"id,kind,body\n1,tea,a red fox\n2,milk,sunflowers bloom\n",
    )]);
    let path = |name: &str| folder.path(name);
    let options = "column body, keep '[\"id\"]', label_column kind, context_size 8, word_ids true, ignore_case false";
    let copy =
        format!("COPY (SELECT * FROM 'in.csv') TO 'copied' STORED AS SHARDS OPTIONS ({options})");
    assert_eq!(folder.sql(&[], &copy), "count\n2\n");
    assert!(folder.error(&copy).contains("overwrite 'true'"));
    let copied = Run::open(&path("copied")).unwrap();
    assert_eq!(copied.verify().unwrap(), []);
    assert_eq!(copied.tokenizer().unwrap().ignore_case(), Some(false));

    let job = EncodeJob::new([path("in.csv")], path("encoded"))
        .columns(["body"])
        .keep(["id"])
        .label_column("kind");
    let job = job.tokenizer(copied.tokenizer().unwrap());
    job.options(EncodeOptions::new().context_size(8).with(Extra::WordIds))
        .run()
        .unwrap();
    let load = |name| {
        Loader::open(&path(name), LoaderOptions::new(2))
            .unwrap()
            .epoch(0)
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
    };
    assert_eq!(load("copied"), load("encoded"));

    assert_eq!(
        folder.sql(&[], &copy.replace("OPTIONS (", "OPTIONS (append true, ")),
        "count\n2\n"
    );
    assert_eq!(Run::open(&path("copied")).unwrap().totals().rows, 4);

    let options = "like 'copied', keep ''";
    let like = format!(
        "COPY (SELECT body, kind FROM 'in.csv' LIMIT 1) TO 'like' STORED AS SHARDS OPTIONS ({options})"
    );
    assert_eq!(folder.sql(&[], &like), "count\n1\n");
    let first_row = |run| {
        folder.sql(
            &[],
            &format!("SELECT input_ids, labels FROM '{run}' LIMIT 1"),
        )
    };
    assert_eq!(first_row("like"), first_row("encoded"));
}

#[test]
fn unnested_model_inputs_have_their_own_names_and_the_loader_reads_a_plain_copy() {
    let folder = Folder::with(&[("dev.csv", b"id,text\n1,a fox\n2,\"\"\n")]);
    let query = "SELECT id, unnest(wordpiece_encode(text)) FROM 'dev.csv' ORDER BY id";
    let header = |sql: &str| folder.sql(&[], sql).lines().next().unwrap().to_owned();
    let names = "id,input_ids,attention_mask,token_type_ids";
    assert_eq!(header(query), names);
    assert_eq!(
        header(&format!(
            "CREATE VIEW v AS {query}; SELECT id, v.input_ids FROM v"
        )),
        "id,input_ids"
    );
    let windows = header("SELECT text, unnest(unnest(wordpiece_windows(text))) FROM 'dev.csv'");
    assert!(
        windows.starts_with("text,window_index,UNNEST(") && windows.ends_with(&names[2..]),
        "{windows}"
    );

    folder.sql(&[], &format!("COPY ({query}) TO 'ids.parquet'"));
    let options = LoaderOptions::new(2).pad_id(0);
    let loader = Loader::open(&folder.path("ids.parquet"), options).unwrap();
    let batch = loader.epoch(0).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.input_ids(), [101, 1037, 4419, 102, 101, 102, 0, 0]);

    for ids in [
        "id, unnest(wordpiece_encode(text))",
        "id, wordpiece_encode(text)",
        "wordpiece_ids(text) AS x",
    ] {
        let refusal = folder.error(&format!(
            "COPY (SELECT {ids} FROM 'dev.csv') TO 'run' STORED AS SHARDS"
        ));
        assert!(refusal.contains("select the text"), "{refusal}");
    }
    assert_eq!(
        folder.sql(&[], "SELECT '' AS a, NULL AS b, 'x\",' AS c"),
        "a,b,c\n\"\",,\"x\"\",\"\n"
    );
}

#[test]
fn a_copy_holds_out_rows_and_counts_those_that_it_appends() {
    let folder = Folder::with(&[]);
    let copy = "COPY (SELECT value AS id, 'text ' || value AS text FROM generate_series(1, 100)) TO 'run' STORED AS SHARDS \
                OPTIONS (hold_out 'test=0.3', append true, context_size 8)";
    for _ in 0..2 {
        assert_eq!(folder.sql(&[], copy), "count\n100\n");
    }
    let shared = "SELECT count(*) AS n FROM 'run/train' a JOIN 'run/test' b ON a.id = b.id";
    assert_eq!(folder.sql(&[], shared), "n\n0\n");
    assert!(Run::open(&folder.path("run/test")).unwrap().totals().rows > 20);
}

#[test]
fn a_copy_keeps_the_selected_columns_that_it_does_not_read() {
    let folder = Folder::with(&[]);
    let kept = |selected: &str, options: &str| {
        let options = format!("overwrite true{options}");
        let copy =
            format!("COPY (SELECT {selected}) TO 'run' STORED AS SHARDS OPTIONS ({options})");
        folder.sql(&[], &copy);
        let printed = folder.sql(&[], "SELECT * FROM 'run'");
        printed.split_once("input_ids").unwrap().0.to_string()
    };
    assert_eq!(kept("7 AS id, 'a' AS text, 1 AS label", ""), "id,label,");
    assert_eq!(
        kept("7 AS id, 'a' AS text, 1 AS label", ", label_column label"),
        "id,"
    );
    assert_eq!(kept("7 AS id, 'a' AS text", ", keep ''"), "");
    assert_eq!(
        kept(
            "'a' AS title, 'b' AS body, 1 AS a",
            ", template 'a {title} {body}'"
        ),
        "a,"
    );
    assert_eq!(kept("'a' AS text, 1 AS \"x,y\"", ""), "\"x,y\",");
}

#[test]
fn a_repeated_option_is_refused() {
    let folder = Folder::with(&[]);
    let copy = "COPY (SELECT 'a' AS q, 'b' AS p) TO 'run' STORED AS SHARDS OPTIONS (columns 'q,p', prefix 'q: ', PREFIX 'p: ')";
    assert!(folder.error(copy).contains("is given twice"));
    assert!(!folder.0.path().join("run").exists());
}

async fn copy(
    context: &SessionContext,
    query: &str,
    target: &str,
    options: &str,
) -> datafusion::error::Result<()> {
    let frame = context
        .sql(&format!(
            "COPY ({query}) TO '{target}' STORED AS SHARDS OPTIONS ({options})"
        ))
        .await?;
    frame.collect().await.map(drop)
}

#[tokio::test]
async fn a_host_copies_to_its_own_store_with_its_own_tokenizers() {
    let store = Arc::new(InMemory::new());
    let context = SessionContext::new();
    context.register_object_store(&"mem://bucket".parse().unwrap(), store.clone());
    register_with(&context, &Tokenizers::new().named("tiny", tiny("red")));
    copy(
        &context,
        "SELECT 'red'",
        "mem://bucket/run",
        "tokenizer tiny, padding none",
    )
    .await
    .unwrap();
    let options = LoaderOptions::new(1).stores(Stores::new().with("mem://bucket", store).unwrap());
    let batch = Loader::open("mem://bucket/run", options)
        .unwrap()
        .epoch(0)
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(batch.input_ids(), [2, 4, 3]);

    let refusals = [
        ("mem://other/run", "pack true", "No suitable object store"),
        (
            "mem://bucket/b",
            "tokenizer './model'",
            "does not let SQL load",
        ),
        (
            "mem://bucket/b",
            "context_sise 8",
            "no option \"context_sise\"",
        ),
    ];
    for (target, options, cause) in refusals {
        let error = copy(&context, "SELECT 'red'", target, options)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_that_fails_late_leaves_no_finished_run() {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("run").display().to_string();
    let context = SessionContext::new();
    register_all(&context);
    let query = "SELECT CAST(1 / (20000 - value) AS VARCHAR) FROM generate_series(1, 30000)";
    let error = copy(&context, query, &target, "padding none")
        .await
        .unwrap_err();
    assert!(error.to_string().contains("Divide by zero"), "{error}");
    assert!(
        Run::open(&target)
            .unwrap_err()
            .to_string()
            .contains("not finished")
    );
}

#[test]
fn a_copy_may_append_to_the_run_that_it_reads_or_replace_it() {
    let folder = Folder::with(&[("in.txt", b"a\n")]);
    let statement = |query: &str, option: &str| {
        format!("COPY ({query}) TO 'run' STORED AS SHARDS OPTIONS (keep text, {option} true)")
    };
    let copy = |query: &str, option: &str| folder.sql(&[], &statement(query, option));
    let refusal = |query: &str| folder.error(&statement(query, "overwrite"));
    let texts = || folder.sql(&[], "SELECT text FROM 'run'");
    assert_eq!(copy("SELECT text FROM 'in.txt'", "overwrite"), "count\n1\n");
    for source in ["'run'", "wordpiece_read('run')"] {
        let query = format!("SELECT text || 'b' AS text FROM {source}");
        assert_eq!(copy(&query, "overwrite"), "count\n1\n", "{source}");
    }
    assert_eq!(texts(), "text\nabb\n");
    assert_eq!(copy("SELECT text FROM 'run'", "append"), "count\n1\n");

    let failing =
        "SELECT CAST(1 / (20000 - value) AS VARCHAR) AS text FROM generate_series(1, 30000)";
    assert!(refusal(failing).contains("Divide by zero"));
    assert!(refusal("SELECT 'a' AS text WHERE false").contains("no rows"));
    assert_eq!(texts(), "text\nabb\nabb\n");
}

#[test]
fn a_column_whose_name_is_part_of_an_option_is_still_warned_of() {
    let printed = Folder::with(&[]).sql(
        &[],
        "COPY (SELECT 'a' AS text, 1 AS id, 2 AS doc_id) TO 'run' STORED AS SHARDS OPTIONS (position_ids true, keep doc_id)",
    );
    assert!(
        printed.contains("the columns [\"id\"] are not"),
        "{printed}"
    );
}

#[test]
fn split_words_and_positions_suit_a_model_like_roberta() {
    let stored = "../../tests/fixtures/v1/families/byte-level/.wordpiece/tokenizer.json";
    let json = std::fs::read(format!("{}/{stored}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let printed = Folder::with(&[("tokenizer.json", &json)]).sql(
        &[],
        "SELECT array_to_string(wordpiece_tokenize(['a', 'b'], {tokenizer: './tokenizer.json'}), '') AS words, \
         wordpiece_encode('a', {tokenizer: './tokenizer.json', position_ids: true})['position_ids'][1] AS position",
    );
    assert_eq!(printed, "words,position\nĠaĠb,2\n");
}
