//! The functions, through `.slt` files, and the `wordpiece-sql` binary.

mod files;
#[cfg(unix)]
#[path = "../../../../tests/support/docs.rs"]
mod pages;
mod shards;
mod types;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_wordpiece::wordpiece_arrow::Tokenizer;
use datafusion_wordpiece::{Tokenizers, configure, register_all, register_with, scalar_functions};
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

fn tiny(word: &str) -> Tokenizer {
    Tokenizer::builder()
        .build_from_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]", word])
        .unwrap()
}

struct Session(SessionContext);

fn cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let cell = |column, row| {
        ArrayFormatter::try_new(column, &options)
            .unwrap()
            .value(row)
            .to_string()
    };
    (0..batch.num_rows())
        .map(|row| {
            batch
                .columns()
                .iter()
                .map(|column| cell(column, row))
                .collect()
        })
        .collect()
}

#[async_trait::async_trait]
impl AsyncDB for Session {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let frame = self.0.sql(sql).await?;
        let types = vec![DefaultColumnType::Text; frame.schema().fields().len()];
        Ok(DBOutput::Rows {
            types,
            rows: frame.collect().await?.iter().flat_map(cells).collect(),
        })
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test]
async fn slt_files() {
    for name in ["encode", "tokens"] {
        let connect = || async {
            let context =
                SessionContext::new_with_config(SessionConfig::new().with_information_schema(true));
            register_with(&context, &Tokenizers::new().named("tiny", tiny("red")));
            Ok(Session(context))
        };
        let outcome = Runner::new(connect)
            .run_file_async(format!(
                "{}/tests/slt/{name}.slt",
                env!("CARGO_MANIFEST_DIR")
            ))
            .await;
        outcome.unwrap_or_else(|error| panic!("{error}"));
    }
}

static TOKENIZED_ROWS: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Counted(ScalarUDF);

impl ScalarUDFImpl for Counted {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        TOKENIZED_ROWS.fetch_add(arguments.number_rows, SeqCst);
        self.0.invoke_with_args(arguments)
    }
}

#[tokio::test]
async fn three_columns_cost_one_pass() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("file.parquet").display().to_string();
    SessionContext::new()
        .sql(&format!(
            "COPY (SELECT * FROM (VALUES ('a'), ('b')) AS t(text)) TO '{file}'"
        ))
        .await?
        .collect()
        .await?;
    let unnested = format!(
        "SELECT * FROM (SELECT unnest(wordpiece_encode(text)) FROM '{file}') AS t(input_ids, attention_mask, token_type_ids)"
    );
    let fields = format!(
        "SELECT e.input_ids AS input_ids, e.attention_mask AS attention_mask, e.token_type_ids AS token_type_ids
         FROM (SELECT wordpiece_encode(text) AS e FROM '{file}')"
    );
    let repeated = format!(
        "SELECT wordpiece_encode(lower(text))['input_ids'] AS input_ids, wordpiece_encode(lower(text))['attention_mask'] AS attention_mask,
         wordpiece_encode(lower(text))['token_type_ids'] AS token_type_ids FROM '{file}' WHERE text <> 'c'"
    );
    let limited = format!("{fields} LIMIT 2");
    for (is_registered, query) in [true, false]
        .into_iter()
        .flat_map(|all| [&unnested, &fields, &repeated, &limited].map(|query| (all, query)))
    {
        let config = if is_registered {
            SessionConfig::new()
        } else {
            configure(SessionConfig::new())
        };
        let context = SessionContext::new_with_config(config).enable_url_table();
        if is_registered {
            register_all(&context);
        }
        context.register_udf(Counted(scalar_functions(&Tokenizers::new()).remove(0)).into());
        let schema = Arc::clone(context.sql(query).await?.collect().await?[0].schema_ref());
        assert_eq!(
            Vec::from_iter(schema.fields().iter().map(|field| field.name())),
            ["input_ids", "attention_mask", "token_type_ids"]
        );
        assert_eq!(TOKENIZED_ROWS.swap(0, SeqCst), 2, "{query}");
    }
    Ok(())
}

#[test]
fn functions_are_equal_only_with_equal_tokenizers() {
    let function =
        |word| scalar_functions(&Tokenizers::new().default_tokenizer(tiny(word))).remove(0);
    let hash = |word| {
        std::hash::BuildHasher::hash_one(
            &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(),
            function(word),
        )
    };
    assert!(
        function("a") == function("a")
            && function("a") != function("b")
            && hash("a") == hash("a")
            && hash("a") != hash("b")
    );
}

#[test]
fn the_binary_runs_files_copies_and_prints_each_format() {
    let folder = tempfile::tempdir().unwrap();
    tiny("red").save(folder.path().join("model")).unwrap();
    let copy = "COPY (SELECT 'Red; x' AS text) TO 'in.parquet';\n-- a comment\nSELECT wordpiece_ids(text, {tokenizer: 'model'}) AS ids, NULL AS n FROM 'in.parquet';";
    std::fs::write(folder.path().join("script.sql"), copy).unwrap();
    let run = |arguments: &[&str]| {
        let output = Command::new(env!("CARGO_BIN_EXE_wordpiece-sql"))
            .args(arguments)
            .current_dir(&folder)
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    assert_eq!(
        run(&["-f", "script.sql", "--format", "json"]),
        (
            0,
            "{\"count\":1}\n{\"ids\":[2,4,1,1,3],\"n\":null}\n".into()
        )
    );
    assert_eq!(
        run(&["-f", "script.sql", "--format", "csv"]),
        (0, "count\n1\nids,n\n\"[2, 4, 1, 1, 3]\",\n".into())
    );
    let (exit_code, table) = run(&["-c", "SELECT chr(27) AS c"]);
    assert_eq!(exit_code, 0);
    assert!(table.contains("| \\u{1b} |"), "{table}");
    assert_eq!(
        (
            run(&["-c", "SELECT wordpiece_ids(1)"]).0,
            run(&["--format", "xml"]).0
        ),
        (1, 2)
    );
}

#[test]
#[cfg(unix)]
fn the_queries_in_the_docs_print_what_they_show() {
    assert!(
        pages::check_pages(
            concat!(env!("CARGO_MANIFEST_DIR"), "/../..").as_ref(),
            env!("CARGO_BIN_EXE_wordpiece-sql")
        ) > 3
    );
}
