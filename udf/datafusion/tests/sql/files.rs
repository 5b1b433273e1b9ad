//! Files of every format as tables of `wordpiece-sql`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::ipc::writer::StreamWriter;
use tempfile::TempDir;

use crate::tiny;

pub struct Folder(pub TempDir);

impl Folder {
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        Self(folder)
    }

    /// What the binary prints as CSV, and then its warnings and errors. It must end with `exit_code`.
    fn run(&self, flags: &[&str], sql: &str, exit_code: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wordpiece-sql"));
        let output = command
            .args(flags)
            .args(["--format", "csv", "-c", sql])
            .current_dir(&self.0)
            .output()
            .unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(exit_code), "{sql}\n{printed}");
        printed
    }

    /// Runs statements that must succeed.
    pub fn sql(&self, flags: &[&str], sql: &str) -> String {
        self.run(flags, sql, 0)
    }

    /// Runs statements that must fail.
    pub fn error(&self, sql: &str) -> String {
        self.run(&[], sql, 1)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }
}

#[test]
fn each_format_gives_the_same_typed_table() {
    let csv = "id,score,text\n1,0.5,\"a, b\"\n2,1.5,é\n";
    let lines = "{\"id\": 1, \"score\": 0.5, \"text\": \"a, b\"}\n{\"id\": 2, \"score\": 1.5, \"text\": \"é\"}\n";
    let array = format!("\u{feff}[{}]", lines.replacen('\n', ",\n", 1));
    let utf16 = Vec::from_iter(
        format!("\u{feff}{csv}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    let files: [(&str, &[u8]); 7] = [
        ("a.csv", csv.as_bytes()),
        (
            "semicolons.csv",
            "id;score;text\r\n1;0.5;a, b\r\n2;1.5;é\r\n".as_bytes(),
        ),
        ("utf16.csv", &utf16),
        (
            "a.tsv",
            "id\tscore\ttext\n1\t0.5\ta, b\n2\t1.5\té\n".as_bytes(),
        ),
        ("a.jsonl", lines.as_bytes()),
        ("a.json", lines.as_bytes()),
        ("array.json", array.as_bytes()),
    ];
    let folder = Folder::with(&files);
    let copies = [
        ("a.parquet", "PARQUET"),
        ("a.pq", "PARQUET"),
        ("a.feather", "ARROW"),
        ("a.jsonl.zst", "JSON OPTIONS (compression zstd)"),
    ];
    for (name, format) in copies {
        folder.sql(
            &[],
            &format!("COPY (SELECT * FROM 'a.csv') TO '{name}' STORED AS {format}"),
        );
    }
    for name in files
        .map(|(name, _)| name)
        .into_iter()
        .chain(copies.map(|(name, _)| name))
    {
        let query = format!(
            "SELECT id + 1 AS id, score * 2 AS score, text FROM '{name}'; SELECT count(*) AS n FROM '{name}'"
        );
        assert_eq!(
            folder.sql(&[], &query),
            "id,score,text\n2,1.0,\"a, b\"\n3,3.0,é\nn\n2\n",
            "{name}"
        );
    }
}

#[test]
fn columns_have_the_types_that_datafusions_own_readers_give() {
    let folder = Folder::with(&[
        ("a.csv", b"n,x,yes,day,at,none,text\n1,0.5,true,2024-02-29,2024-02-29T10:00:00,,a\n,,,,,,b\n"),
        ("a.json", br#"{"doc": {"text": "a", "n": 1}, "spans": [{"at": 2}], "tags": [1], "quoted": "{\"n\": 1}"}"#),
    ]);
    for (name, format) in [("a.csv", "CSV"), ("a.json", "JSON")] {
        let described = |table: &str| {
            let create = format!("CREATE EXTERNAL TABLE own STORED AS {format} LOCATION '{name}'");
            let text = folder.sql(&[], &format!("{create}; DESCRIBE {table}"));
            std::collections::BTreeSet::from_iter(
                text.lines()
                    .filter(|line| !line.starts_with("none"))
                    .map(String::from),
            )
        };
        assert_eq!(described(&format!("'{name}'")), described("own"));
    }
    assert_eq!(
        folder.sql(
            &[],
            "SELECT doc['text'] AS a, spans[1]['at'] AS b FROM 'a.json'"
        ),
        "a,b\na,2\n"
    );
}

#[test]
fn text_conll_squad_folders_and_options_work_too() {
    let squad = br#"{"data": [{"title": "T", "paragraphs": [{"context": "red", "qas": [{"id": "q", "question": "?", "answers": [{"text": "red", "answer_start": 0}]}]}]}]}"#;
    let folder = Folder::with(&[
        ("a.txt", b"red\nfox\n"),
        ("a.conll", b"Red B\nfox I\n"),
        ("squad.json", squad),
        ("latin.csv", b"zip,text\n007,caf\xe9\n"),
        ("parts/lang=en/a.jsonl", b"{\"text\": \"a\"}\n"),
        ("parts/lang=fr/a.jsonl", b"{\"text\": \"b\", \"n\": 1}\n"),
        ("twice/x=1/x=2/y=3/a.txt", b"a\n"),
        ("nulls.csv", b"a,b\n1,2\n,\n\n"),
        ("ragged.csv", b"a,b\n1,2\n3,4,5\n"),
    ]);
    tiny("red").save(folder.0.path().join("model")).unwrap();
    let cases = [
        (
            "SELECT wordpiece_ids(text) AS ids FROM 'a.txt'",
            "ids\n\"[2, 4, 3]\"\n\"[2, 1, 3]\"\n",
        ),
        (
            "SELECT tokens[2] AS word, tags[2] AS tag FROM 'a.conll'",
            "word,tag\nfox,I\n",
        ),
        (
            "SELECT answers['text'][1] AS a FROM wordpiece_read('squad.json', {input_format: 'squad'})",
            "a\nred\n",
        ),
        (
            "SELECT * FROM wordpiece_read('latin.csv', {encoding: 'latin1'})",
            "zip,text\n007,café\n",
        ),
        ("SELECT count(*) AS n FROM 'nulls.csv'", "n\n2\n"),
        ("SELECT * FROM 'twice'", "text,x,y\na,2,3\n"),
        ("SELECT * FROM 'parts'", "text,n,lang\na,,en\nb,1,fr\n"),
        (
            "SELECT * FROM 'parts/*=fr/*.jsonl'",
            "text,n,lang\nb,1,fr\n",
        ),
    ];
    for (query, expected) in cases {
        assert_eq!(folder.sql(&["--tokenizer", "model"], query), expected);
    }
    assert!(
        folder
            .error("SELECT * FROM 'ragged.csv'")
            .contains("ragged.csv: row 2 (line 3)")
    );
    assert!(folder.error("SELECT * FROM absent").contains("not found"));
}

#[test]
fn no_row_and_no_key_is_lost() {
    let long_line = format!("{{\"text\": \"{}\"}}\n", "a".repeat(4000));
    let late = long_line.repeat(900) + "{\"late\": 1}\n";
    let folder = Folder::with(&[
        ("late.json", late.as_bytes()),
        ("case.json", b"{\"a\": 1, \"A\": 2}\n{\"A\": 3}\n"),
    ]);
    assert_eq!(
        folder.sql(&[], "SELECT sum(late) AS n FROM 'late.json'"),
        "n\n1\n"
    );
    assert_eq!(
        folder.sql(&[], "SELECT * FROM 'case.json'"),
        "a,A\n1,2\n,3\n"
    );
    for file in ["deep/a.parquet", "deep/below/b.parquet"] {
        folder.sql(&[], &format!("COPY (SELECT 1 AS n) TO '{file}'"));
    }
    for name in ["deep", "./deep/", "deep/**/*.parquet"] {
        assert_eq!(
            folder.sql(&[], &format!("SELECT sum(n) AS n FROM '{name}'")),
            "n\n2\n"
        );
    }
}

#[test]
fn a_skipped_row_is_warned_of_once() {
    let folder = Folder::with(&[("ragged.csv", b"a,b\n1,x\n3,y,5\n")]);
    let printed = folder.sql(
        &[],
        "SELECT * FROM wordpiece_read('ragged.csv', {on_bad_row: 'skip'})",
    );
    assert!(printed.starts_with("a,b\n1,x\n"), "{printed}");
    assert_eq!(printed.matches("row 2").count(), 1, "{printed}");
}

#[test]
fn a_new_table_may_have_the_name_of_a_folder() {
    let folder = Folder::with(&[("data/a.csv", b"n\n1\n"), ("junk/a.bin", b"\0")]);
    for name in ["data", "junk"] {
        for create in [
            format!("CREATE EXTERNAL TABLE {name} STORED AS CSV LOCATION 'data/'"),
            format!("CREATE TABLE {name} AS SELECT * FROM 'data'"),
            format!("DROP TABLE IF EXISTS {name}; CREATE VIEW {name} AS SELECT 1 AS n"),
        ] {
            let script = format!("{create}; SELECT * FROM {name}");
            assert_eq!(folder.sql(&[], &script), "n\n1\n", "{script}");
        }
    }
}

#[test]
fn a_folder_of_parquet_has_the_files_that_a_job_reads() {
    let others = [
        ("b.parquet", "'Utf8'", 2),
        ("b.pq", "'Utf8'", 2),
        ("B.PARQUET", "'Utf8'", 2),
        ("b.parquet", "'LargeUtf8'", 2),
        ("_b.parquet", "'Utf8'", 1),
        (".b.parquet", "'Utf8'", 1),
    ];
    let copy = |name: &str, kind: &str| {
        format!("COPY (SELECT arrow_cast('a', {kind}) AS text) TO 'in/{name}' STORED AS PARQUET")
    };
    let count = "SELECT count(text) AS n FROM 'in'";
    for (name, kind, rows) in others {
        // In one session, which must not remember the folder as it was.
        let script = [
            &copy("a.parquet", "'Utf8'"),
            count,
            &copy(name, kind),
            count,
        ]
        .join(";");
        let printed = Folder::with(&[]).sql(&[], &script);
        let expected = format!("count\n1\nn\n1\ncount\n1\nn\n{rows}\n");
        assert!(printed.starts_with(&expected), "{name}: {printed}");
    }
}

#[test]
fn a_folder_of_plain_parquet_is_left_to_datafusion() {
    let folder = Folder::with(&[]);
    for part in ["n=1/a b", "n=2/é"] {
        folder.sql(
            &[],
            &format!("COPY (SELECT 1 AS id) TO 'in/{part}.parquet'"),
        );
    }
    let plan = folder.sql(&[], "EXPLAIN SELECT id FROM 'in'");
    assert!(plan.contains("file_type=parquet"), "{plan}");
}

#[test]
fn a_late_value_is_not_cut_to_the_type_of_the_first_rows() {
    let cases = [
        (
            "a.jsonl",
            "",
            r#"{"v": {"n": [1]}}"#,
            r#"{"v": {"n": [0.9]}}"#,
        ),
        ("a.csv", "v\n", "2024-02-29", "9999-12-31 12:30:00"),
        (
            "a.csv",
            "v\n",
            "2024-02-29 12:30:00",
            "2024-02-29 12:30:00.5",
        ),
        ("a.csv", "v\n", "0.25", "9007199254740993"),
    ];
    let folder = |name: &str, header: &str, first: &str, late: &str| {
        let text = format!("{header}{}{late}\n", format!("{first}\n").repeat(300_000));
        Folder::with(&[(name, text.as_bytes())])
    };
    let count = |name: &str| format!("SELECT count(v) AS n FROM '{name}'");
    for (name, header, first, late) in cases {
        let printed = folder(name, header, first, late).error(&count(name));
        assert!(
            printed.contains(&format!("{name}: row 300001")),
            "{late}: {printed}"
        );
        assert!(printed.contains("in its first rows"), "{late}: {printed}");
    }
    let whole = folder("a.jsonl", "", r#"{"v": {"n": 1}}"#, r#"{"v": {"n": 1.0}}"#);
    assert_eq!(whole.sql(&[], &count("a.jsonl")), "n\n300001\n");
}

#[test]
fn a_large_table_is_scanned_in_partitions_and_its_first_rows_in_order() {
    let files = Vec::from_iter((0..7).map(|n| (format!("in/{n}.csv"), format!("n\n{n}\n{n}\n"))));
    let files = Vec::from_iter(files.iter().map(|(name, text)| (&**name, text.as_bytes())));
    let folder = Folder::with(&files);
    let threads = "SET datafusion.execution.target_partitions = 3";
    let plan = folder.sql(&[], &format!("{threads}; EXPLAIN SELECT * FROM 'in'"));
    assert!(plan.contains("partition_sizes=1"), "{plan}");

    let as_large = |query: &str| {
        let least_bytes = "SET datafusion.optimizer.repartition_file_min_size = 1";
        folder.sql(&[], &format!("{threads}; {least_bytes}; {query}"))
    };
    let plan = as_large("EXPLAIN SELECT * FROM 'in'");
    assert!(plan.contains("partition_sizes=3"), "{plan}");
    assert_eq!(
        as_large("SELECT count(*) AS rows, sum(n) AS total FROM 'in'"),
        "rows,total\n14,42\n"
    );
    assert_eq!(
        as_large("SELECT count(*) AS rows FROM 'in' a JOIN 'in' b USING (n)"),
        "rows\n28\n"
    );
    assert_eq!(as_large("SELECT n FROM 'in' LIMIT 3"), "n\n0\n0\n1\n");
    let plan = as_large("EXPLAIN SELECT n FROM 'in' LIMIT 3");
    assert!(plan.contains("projection=[n], fetch=3"), "{plan}");
}

#[test]
fn reading_has_no_option_that_chooses_the_text() {
    let printed = Folder::with(&[]).error("SELECT * FROM wordpiece_read('a.csv', {column: 'a'})");
    let refusal = "no option \"column\"; its options are input_format,";
    assert!(printed.contains(refusal), "{printed}");
}

/// Serves one file on the loopback address. Gives its folder's URL, and an item for each request for its bytes.
fn serve(content: Vec<u8>) -> (String, Receiver<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (note_fetch, fetches) = channel();
    std::thread::spawn(move || {
        for stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let mut answer = format!(
                "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nETag: \"1\"\r\nConnection: close\r\n\r\n",
                content.len()
            )
            .into_bytes();
            if request[0].starts_with("GET") {
                note_fetch.send(()).unwrap();
                answer.extend(&content);
            }
            (&stream).write_all(&answer).unwrap();
        }
    });
    (url, fetches)
}

fn arrow_stream() -> Vec<u8> {
    let column = |value| -> ArrayRef { Arc::new(StringArray::from(vec![value])) };
    let batch = RecordBatch::try_from_iter([("id", column("1")), ("text", column("fox"))]).unwrap();
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn a_query_fetches_a_file_once_to_survey_it_and_once_for_its_rows() {
    let squad = r#"{"data": [{"paragraphs": [{"context": "fox", "qas": [{"question": "?"}]}]}]}"#;
    let files = [
        ("csv", "text", "id,text\n1,fox\n".into()),
        ("jsonl", "text", "{\"id\": 1, \"text\": \"fox\"}\n".into()),
        ("text", "text", "fox\n".into()),
        ("conll", "tokens[1]", "fox B-ANIMAL\n".into()),
        ("squad", "context", squad.into()),
        ("arrow", "text", arrow_stream()),
    ];
    for (format, text, content) in files {
        let (url, fetches) = serve(content);
        let query = format!(
            "SELECT {text} AS text FROM wordpiece_read('{url}/a', {{input_format: '{format}'}})"
        );
        assert_eq!(Folder::with(&[]).sql(&[], &query), "text\nfox\n");
        assert_eq!(fetches.try_iter().count(), 2, "{format}");
    }
}

/// Polars wrote the file, whose first column is an Int128.
#[test]
fn a_column_of_128_bit_integers_stops_only_a_query_that_reads_it() {
    let folder = Folder::with(&[("a.parquet", include_bytes!("int128.parquet"))]);
    let printed = folder.sql(
        &[],
        "SELECT text FROM 'a.parquet'; SELECT count(*) AS n FROM 'a.parquet'",
    );
    assert_eq!(printed, "text\na red fox\nn\n1\n");
    let refusal = folder.error("SELECT * FROM 'a.parquet'");
    assert!(
        refusal.contains("\"big\" holds integers of 128 bits"),
        "{refusal}"
    );
}

/// DataFusion's own reader meets that column, and panics.
#[test]
fn a_later_file_with_128_bit_integers_is_read_without_a_word_on_stderr() {
    let folder = Folder::with(&[("in/b.parquet", include_bytes!("int128.parquet"))]);
    folder.sql(&[], "COPY (SELECT 'a hen' AS text) TO 'in/a.parquet'");
    let printed = folder.sql(&[], "SELECT text FROM 'in' ORDER BY text");
    assert_eq!(printed, "text\na hen\na red fox\n");
}

#[test]
fn a_parquet_or_arrow_file_that_lacks_a_column_has_nulls_in_it() {
    for extension in ["parquet", "arrow"] {
        let folder = Folder::with(&[]);
        let copies = format!(
            "COPY (SELECT * FROM (VALUES ('fox', 1)) AS t(text, n)) TO 'in/a.{extension}';
             COPY (SELECT * FROM (VALUES ('hen', [2])) AS t(text, list)) TO 'in/b.{extension}'"
        );
        folder.sql(&[], &copies);
        for table in ["'in'", "wordpiece_read('in')"] {
            let queries = format!(
                "SELECT text, n + 1 AS n, list[1] AS item FROM {table} ORDER BY text;
                 SELECT n FROM {table} ORDER BY n"
            );
            let printed = folder.sql(&[], &queries);
            assert_eq!(printed, "text,n,item\nfox,2,\nhen,,2\nn\n1\n\n", "{table}");
        }
    }
}

/// A footer's least and greatest float leave it out.
#[test]
fn a_nan_in_parquet_is_read_filtered_and_ranked_as_it_is_in_memory() {
    let folder = Folder::with(&[]);
    let rows = "(VALUES ('NaN'::double), (-1.0)) AS t(w)";
    folder.sql(&[], &format!("COPY (SELECT * FROM {rows}) TO 'a.parquet'"));
    let external = "CREATE EXTERNAL TABLE stated STORED AS PARQUET LOCATION 'a.parquet'";
    for table in [rows, "'a.parquet'", "stated"] {
        let queries = format!(
            "{external}; SELECT w FROM {table}; SELECT max(w) AS most FROM {table};
             SELECT count(*) AS n FROM {table} WHERE w <> -1"
        );
        let printed = folder.sql(&[], &queries);
        assert_eq!(printed, "w\nNaN\n-1.0\nmost\nNaN\nn\n1\n", "{table}");
    }
}
