//! The types of a text file's columns: what a query computes with, and what a copy to shards writes.

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::prelude::SessionContext;
use datafusion_wordpiece::shell::cluster_session;
use datafusion_wordpiece::wordpiece_arrow::runner::EncodeJob;
use datafusion_wordpiece::wordpiece_arrow::shards::Run;

use crate::files::Folder;

/// A CSV file with the columns `id`, `text` and `v`.
fn csv(delimiter: char, values: &[&str]) -> String {
    let row = |(id, value)| format!("{id}{delimiter}row {id}{delimiter}\"{value}\"\n");
    let rows = String::from_iter(values.iter().enumerate().map(row));
    format!("id{delimiter}text{delimiter}v\n{rows}")
}

fn json_lines(values: &[&str]) -> String {
    let row = |(id, value)| format!("{{\"id\": {id}, \"text\": \"row {id}\", \"v\": {value}}}\n");
    values.iter().enumerate().map(row).collect()
}

fn folder_with(name: &str, content: &str) -> Folder {
    Folder::with(&[(name, content.as_bytes())])
}

/// The types and values of all that a run holds, and the names of its classes.
fn contents(folder: &Folder, run: &str) -> (String, Option<Vec<String>>) {
    let printed = folder.sql(&[], &format!("DESCRIBE '{run}'; SELECT * FROM '{run}'"));
    let run = Run::open(&folder.path(run)).unwrap();
    (printed, run.label_names().map(<[_]>::to_vec))
}

/// `options` are the same for the job and the copy.
fn assert_copy_is_like_job(name: &str, content: &str, options: &[(&str, &str)]) {
    assert_folder_is_copied_like_job(&folder_with(name, content), name, options);
}

fn assert_folder_is_copied_like_job(folder: &Folder, name: &str, options: &[(&str, &str)]) {
    let mut job = EncodeJob::new([folder.path(name)], folder.path("encoded"));
    let mut stated = Vec::new();
    for (option, value) in [("context_size", "6"), ("overwrite", "true")]
        .iter()
        .chain(options)
    {
        job = job.set(option, value).unwrap();
        stated.push(format!("{option} '{value}'"));
    }
    job.run().unwrap();
    let stated = stated.join(", ");
    let query = format!("SELECT * FROM '{name}' ORDER BY id");
    folder.sql(
        &[],
        &format!("COPY ({query}) TO 'copied' STORED AS SHARDS OPTIONS ({stated})"),
    );
    assert_eq!(
        contents(folder, "copied"),
        contents(folder, "encoded"),
        "{name} with {stated}"
    );
}

/// Compares a job and a copy on one file that has each list of values as a column, and all lists mixed in pairs.
fn assert_kept_alike(
    name: &str,
    columns: &[[&str; 2]],
    line: impl Fn(&[String], &[String]) -> String,
    header: impl Fn(&[String]) -> String,
) {
    let neighbours = columns.iter().zip(&columns[1..]).map(|(a, b)| [a[0], b[1]]);
    let columns = Vec::from_iter(columns.iter().copied().chain(neighbours));
    let kept = Vec::from_iter((0..columns.len()).map(|at| format!("v{at}")));
    let names = [&["id".to_owned(), "text".to_owned()], &kept[..]].concat();
    let mut content = header(&names);
    for id in 0..2 {
        let own = [id.to_string(), "\"a fox\"".to_owned()];
        let values = columns.iter().map(|column| column[id].to_owned());
        content += &line(&names, &Vec::from_iter(own.into_iter().chain(values)));
    }
    assert_copy_is_like_job(name, &content, &[("keep", &kept.join(","))]);
}

#[test]
fn a_copy_keeps_the_values_of_csv_that_a_job_keeps() {
    let columns = [
        ["1", "-2"],
        ["1.10", "2.0"],
        ["007", "10"],
        ["-0", "+5"],
        ["1e5", "1E-3"],
        ["NaN", "-inf"],
        ["9007199254740993", "0.5"],
        ["123456789012345678901234567890", "7"],
        ["0.1234567890123456789012", ".5"],
        ["TRUE", "false"],
        ["2024-02-29", "0001-01-01"],
        ["2024-02-29T10:00:00+02:00", "2024-02-29 10:00:00.50"],
        ["\"9,5\"", "\"10,25\""],
        ["\"1,234.50\"", "\"1,234\""],
        ["\"1.234,50\"", "1.234"],
        ["\"\"", "1.50"],
        ["", ""],
        ["NA", " 1.5"],
    ];
    for (name, delimiter) in [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")] {
        let line = |values: &[String]| values.join(delimiter) + "\n";
        assert_kept_alike(name, &columns, |_, values| line(values), line);
    }
}

#[test]
fn a_copy_keeps_the_values_of_json_that_a_job_keeps() {
    let columns = [
        ["1", "-0"],
        ["1.10", "1e5"],
        ["123456789012345678901234567890", "7"],
        ["\"007\"", "\"1.10\""],
        ["true", "null"],
        [r#"{"b": 1.10,  "a": [1]}"#, r#"{"c": {"d": null}}"#],
        [r#"[{"at": 1}]"#, r#"[{"at": 2.50}, {}]"#],
        ["[1, 2.50]", "[]"],
        ["{}", r#"{"n": NaN}"#],
    ];
    let line = |names: &[String], values: &[String]| {
        let members = names
            .iter()
            .zip(values)
            .map(|(name, value)| format!("{name:?}: {value}"));
        format!("{{{}}}\n", Vec::from_iter(members).join(", "))
    };
    assert_kept_alike("a.jsonl", &columns, line, |_| String::new());
}

#[test]
fn a_copy_gives_the_labels_of_a_job() {
    let options = [("label_column", "v"), ("keep", "id")];
    let cases = [
        (',', ["0.5", "1.10"]),
        (';', ["9,5", "10,25"]),
        (',', ["1.0", "0.0"]),
        (',', ["TRUE", "FALSE"]),
        (',', ["01", "02"]),
        (',', ["2024-01-02", "2024-01-01"]),
    ];
    for (delimiter, labels) in cases {
        assert_copy_is_like_job("a.csv", &csv(delimiter, &labels), &options);
    }
    assert_copy_is_like_job("a.jsonl", &json_lines(&["\"01\"", "\"02\""]), &options);
}

#[test]
fn a_copy_follows_a_path_into_an_object() {
    let content = json_lines(&[r#"{"body": "a fox", "n": 1}"#, r#"{"body": "tea", "n": 0}"#]);
    let options = [
        ("column", "v.body"),
        ("label_column", "v.n"),
        ("keep", "id"),
    ];
    assert_copy_is_like_job("a.jsonl", &content, &options);
}

#[test]
fn a_column_stays_as_it_is_written_wherever_a_query_passes_it_on() {
    let folder = folder_with("a.csv", &csv(',', &["10.50", "9.0", "1.10", "9.0"]));
    let cases = [
        (
            "SELECT text, v FROM 'a.csv' WHERE v > 2 ORDER BY v DESC LIMIT 2",
            "10.50 9.0",
        ),
        (
            "SELECT text, w AS v FROM (SELECT text, v AS w FROM 'a.csv') t ORDER BY w",
            "1.10 9.0 9.0 10.50",
        ),
        ("SELECT * FROM seen WHERE id = 2", "1.10"),
        (
            "SELECT a.text, b.v FROM 'a.csv' a JOIN 'a.csv' b ON a.v > b.v + 9",
            "1.10",
        ),
        (
            "SELECT text, v FROM 'a.csv' WHERE v IN (SELECT max(v) FROM 'a.csv')",
            "10.50",
        ),
        (
            "SELECT DISTINCT 'a' AS text, v FROM 'a.csv' ORDER BY v",
            "1.10 9.0 10.50",
        ),
        (
            "SELECT DISTINCT ON (v) text, v FROM 'a.csv' ORDER BY v",
            "1.10 9.0 10.50",
        ),
        (
            "SELECT min(text) AS text, v FROM 'a.csv' GROUP BY v ORDER BY v",
            "1.10 9.0 10.50",
        ),
        (
            "SELECT text, v FROM 'a.csv' QUALIFY row_number() OVER (ORDER BY v) = 1",
            "1.10",
        ),
        (
            "SELECT unnest(['a', 'b']) AS text, v FROM 'a.csv' WHERE id = 2",
            "1.10 1.10",
        ),
        (
            "SELECT 'a' AS text, 2 AS v UNION SELECT text, v FROM 'a.csv' WHERE id = 2 ORDER BY v",
            "1.10 2",
        ),
        (
            "SELECT * FROM 'a.csv' EXCEPT SELECT * FROM 'a.csv' WHERE v > 2",
            "1.10",
        ),
        (
            "SELECT text, CAST(v AS DOUBLE) AS v FROM 'a.csv' WHERE id = 2",
            "1.1",
        ),
        ("SELECT text, v * 2 AS v FROM 'a.csv' WHERE id = 2", "2.2"),
    ];
    for (query, expected) in cases {
        let view = "CREATE VIEW seen AS SELECT * FROM 'a.csv'";
        folder.sql(
            &[],
            &format!("{view}; COPY ({query}) TO 'run' STORED AS SHARDS OPTIONS (overwrite true)"),
        );
        let printed = folder.sql(&[], "SELECT v FROM 'run'");
        assert_eq!(
            Vec::from_iter(printed.lines().skip(1)).join(" "),
            expected,
            "{query}"
        );
    }
}

#[test]
fn a_copy_of_several_partitions_keeps_its_whole_order() {
    let folder = Folder::with(&[
        ("in/a.csv", b"text,v\na,10.0\na,2.50\nb,1.0\n"),
        ("in/b.csv", b"text,v\na,9\na,1\nb,0\n"),
        ("in/c.csv", b"text,v\na,3.0\nb,11.0\n"),
    ]);
    let script = "SET datafusion.execution.target_partitions = 3; SET datafusion.optimizer.repartition_file_min_size = 1;
        COPY (SELECT * FROM 'in' ORDER BY text, v) TO 'run' STORED AS SHARDS";
    folder.sql(&[], script);
    assert_eq!(
        folder.sql(&[], "SELECT v FROM 'run'"),
        "v\n1\n2.50\n3.0\n9\n10.0\n0\n1.0\n11.0\n"
    );
}

#[test]
fn values_are_ordered_by_what_they_stand_for() {
    let cases = [
        (';', ["10,25", "9,5"], "Float64", "9.5"),
        (';', ["1.234,50", "999"], "Float64", "999.0"),
        (';', ["10.5", "9.125"], "Float64", "9.125"),
        (',', ["1,234.50", "999"], "Float64", "999.0"),
        (',', ["10.500", "9.125"], "Float64", "9.125"),
        (',', ["1e5", "2"], "Float64", "2.0"),
        (
            ',',
            ["100000000000000000001", "99"],
            "\"Decimal128(38, 0)\"",
            "99",
        ),
        (',', ["TRUE", "false"], "Boolean", "false"),
        (',', ["9999-12-31", "1969-12-31"], "Date32", "1969-12-31"),
        (
            ',',
            ["2024-01-01T09:00:00Z", "2024-01-01T10:00:00+02:00"],
            "Timestamp(s)",
            "2024-01-01T08:00:00",
        ),
        (',', ["90210", "01234"], "Utf8", "01234"),
    ];
    for (delimiter, values, data_type, least) in cases {
        let query = "SELECT arrow_typeof(v) AS t, v FROM 'a.csv' ORDER BY v LIMIT 1";
        let printed = folder_with("a.csv", &csv(delimiter, &values)).sql(&[], query);
        assert_eq!(printed, format!("t,v\n{data_type},{least}\n"));
    }
}

#[test]
fn numbers_that_are_text_are_ordered_only_with_a_cast() {
    let long = "100000000000000000001";
    let files = [
        ("a.csv", csv(',', &["10", "9", "007"]), "007"),
        ("a.csv", csv(',', &["10", "9", "-0"]), "-0"),
        ("a.csv", csv(',', &["10", "9", "NA"]), "NA"),
        ("a.csv", csv(',', &["10", "9", "1,234"]), "1,234"),
        ("a.csv", csv(',', &["10", "9", "4,5"]), "4,5"),
        ("a.csv", csv(';', &["10", "9", "1.234"]), "1.234"),
        ("a.jsonl", json_lines(&["10", "9", long]), long),
    ];
    for (name, content, value) in files {
        let folder = folder_with(name, &content);
        let printed = folder.error(&format!("SELECT id FROM '{name}' ORDER BY v"));
        assert!(printed.contains(&format!("such as {value:?}")), "{printed}");
        let first = |key| format!("SELECT v FROM '{name}' WHERE id < 2 ORDER BY {key} LIMIT 1");
        let script = [first("TRY_CAST(v AS DOUBLE)"), first("CAST(v AS VARCHAR)")].join(";");
        assert_eq!(folder.sql(&[], &script), "v\n9\nv\n10\n");
    }
    let folder = folder_with("a.csv", &csv(',', &["10", "9", "NA"]));
    for query in [
        "SELECT max(w) FROM (SELECT v AS w FROM 'a.csv')",
        "SELECT rank() OVER (ORDER BY v) FROM 'a.csv'",
        "SELECT array_agg(id ORDER BY v) FROM 'a.csv'",
        "SELECT 1 WHERE '9' IN (SELECT min(v) FROM 'a.csv')",
        "SELECT id FROM 'a.csv' WHERE v > '9'",
        "SELECT 9 <= v FROM 'a.csv'",
        "SELECT id FROM 'a.csv' WHERE v BETWEEN '1' AND '9'",
        "SELECT id FROM 'a.csv' WHERE v > ALL (SELECT '9')",
        "SELECT a.id FROM 'a.csv' a JOIN 'a.csv' b ON a.v < b.v",
    ] {
        assert!(folder.error(query).contains("order is in doubt"), "{query}");
    }
    let quoted = folder_with("a.jsonl", &json_lines(&["\"9\"", "\"10\""]));
    assert_eq!(
        quoted.sql(&[], "SELECT min(v) AS v FROM 'a.jsonl'"),
        "v\n10\n"
    );
}

#[test]
fn every_file_has_a_say_in_a_type() {
    let integers = format!("v\n{}", "9\n".repeat(5000));
    let folder = Folder::with(&[
        ("in/month=9/a.csv", integers.as_bytes()),
        ("in/month=10/a.csv", b"v\n10.5\n"),
    ]);
    let printed = folder.sql(&[], "SELECT max(v) AS v, max(month) AS month FROM 'in'");
    assert_eq!(printed, "v,month\n10.5,10\n");
}

#[test]
fn computing_with_numbers_that_are_text_names_the_cause() {
    let folder = folder_with("a.csv", &csv(',', &["10,25", "9,5"]));
    for query in [
        "SELECT avg(v) FROM 'a.csv'",
        "CREATE VIEW seen AS SELECT * FROM 'a.csv'; SELECT sum(v) FROM seen",
        "SELECT round(v) FROM wordpiece_read('a.csv')",
        "SELECT id FROM 'a.csv' WHERE v + 1 = 2",
    ] {
        let printed = folder.error(query);
        assert!(printed.contains("such as \"10,25\""), "{printed}");
        assert!(!printed.contains("Internal error"), "{printed}");
    }
    let of_words = folder.error("SELECT avg(text) FROM 'a.csv'");
    assert!(of_words.contains("avg(Utf8)") && !of_words.contains("10,25"));
    let advised = "SELECT avg(TRY_CAST(replace(v, ',', '.') AS DOUBLE)) AS v FROM 'a.csv'";
    assert_eq!(folder.sql(&[], advised), "v\n9.875\n");
}

/// The folder `in`, with a file of one row for each value of the keys `year`, `rate` and `code`.
fn folder_of_keys(extension: &str, format: &str) -> Folder {
    let folder = Folder::with(&[]);
    let paths = [
        "year=10/rate=1.10/code=10",
        "year=9/rate=10.5/code=9",
        "year=__HIVE_DEFAULT_PARTITION__/rate=2/code=007",
    ];
    let copy = |(id, path)| {
        format!(
            "COPY (SELECT {id} AS id, 'fox' AS text) TO 'in/{path}/a.{extension}' STORED AS {format};"
        )
    };
    folder.sql(&[], &String::from_iter(paths.iter().enumerate().map(copy)));
    folder
}

#[test]
fn the_keys_of_folders_have_the_same_types_beside_any_format() {
    for (extension, format) in [
        ("parquet", "PARQUET"),
        ("pq", "PARQUET"),
        ("json", "JSON"),
        ("csv", "CSV"),
    ] {
        let folder = folder_of_keys(extension, format);
        let script =
            "SELECT year, rate FROM 'in' ORDER BY year; SELECT id FROM 'in' WHERE year > 9";
        assert_eq!(
            folder.sql(&[], script),
            "year,rate\n9,10.5\n10,1.1\n,2.0\nid\n0\n",
            "{extension}"
        );
        assert!(
            folder
                .error("SELECT max(code) FROM 'in'")
                .contains("order is in doubt")
        );
        assert_folder_is_copied_like_job(&folder, "in", &[("keep", "year,rate,code")]);
    }
}

#[test]
fn a_filter_on_a_key_skips_the_other_folders_of_parquet() {
    let folder = folder_of_keys("parquet", "PARQUET");
    let plan = folder.sql(&[], "EXPLAIN SELECT id FROM 'in' WHERE year > 9");
    assert!(
        plan.contains("year=10") && !plan.contains("year=9"),
        "{plan}"
    );
}

#[tokio::test]
async fn a_cluster_orders_keys_as_numbers_too() {
    let folder = folder_of_keys("parquet", "PARQUET");
    let context = cluster_session(SessionContext::new()).unwrap();
    let query = format!("SELECT max(year) FROM '{}/'", folder.path("in"));
    let batches = context.sql(&query).await.unwrap().collect().await.unwrap();
    assert_eq!(
        batches[0].column(0).as_primitive::<Int64Type>().value(0),
        10
    );
}

/// The workbook has the columns `id`, `text`, `share` and `whole`. `share` stores 0.25 and 0.5, and shows `25%` and
/// `50%`. `whole` stores 2.6 and 1.2, and shows `3` and `1`.
#[test]
fn a_copy_from_a_workbook_takes_stored_numbers_where_a_job_does() {
    let folder = Folder::with(&[("a.xlsx", include_bytes!("formats.xlsx"))]);
    let cases: [&[_]; 3] = [
        &[("label_column", "whole"), ("keep", "whole,share")],
        &[("keep", "share,whole"), ("types", "share=float,whole=text")],
        &[("label_column", "SHARE"), ("keep", "id")],
    ];
    for options in cases {
        assert_folder_is_copied_like_job(&folder, "a.xlsx", options);
    }
    let copy = |columns: &str, options: &str| {
        let query = format!("SELECT DISTINCT {columns} FROM 'a.xlsx' WHERE id = 1");
        let copy =
            format!("COPY ({query}) TO 'run' STORED AS SHARDS OPTIONS (overwrite true, {options})");
        folder.sql(&[], &copy);
        folder.sql(
            &[],
            "SELECT * EXCLUDE (input_ids, attention_mask, token_type_ids) FROM 'run'",
        )
    };
    assert_eq!(
        copy("id, text, share", "like 'encoded'"),
        "id,labels\n1,0.25\n"
    );
    assert_eq!(
        copy("text, share AS y, share", "label_column y"),
        "share,labels\n25%,0.25\n"
    );
    assert_eq!(
        copy("text AS body", "length true, context_size 8"),
        "length\n3\n"
    );
}

/// The workbook has the columns `id`, `text` and `share`. Its rows hold `fox` and 0.25, the error `#NAME?` and 0.5, and
/// the plain text `#N/A` and the error `#DIV/0!`.
#[test]
fn a_copy_from_a_workbook_takes_its_errors_as_a_job_does() {
    let folder = Folder::with(&[("a.xlsx", include_bytes!("errors.xlsx"))]);
    for types in ["share=text", "share=float"] {
        let options = [
            ("on_bad_row", "skip"),
            ("keep", "id,share"),
            ("types", types),
        ];
        assert_folder_is_copied_like_job(&folder, "a.xlsx", &options);
    }
    let copied = folder.sql(&[], "SELECT id, share FROM 'copied'");
    assert_eq!(copied, "id,share\n1,0.25\n3,\n");
}

#[test]
fn a_copy_takes_the_classes_that_its_files_name_unless_they_differ() {
    let folder = Folder::with(&[]);
    for (file, names) in [("a", r#"["sad", "glad"]"#), ("b", r#"["glad", "sad"]"#)] {
        let label = format!(r#"{{"_type": "ClassLabel", "names": {names}}}"#);
        let features = format!(r#"{{"info": {{"features": {{"v": {label}}}}}}}"#);
        let options = format!("OPTIONS ('metadata::huggingface' '{features}')");
        let rows = "SELECT 1 AS id, 'fox' AS text, 0 AS v";
        folder.sql(
            &[],
            &format!("COPY ({rows}) TO 'in/{file}.parquet' {options}"),
        );
    }
    let mut options = vec![("label_column", "v"), ("keep", "id")];
    assert_folder_is_copied_like_job(&folder, "in/a.parquet", &options);
    assert_eq!(contents(&folder, "copied").1.unwrap(), ["sad", "glad"]);
    options.push(("label_names", "glad,sad"));
    assert_folder_is_copied_like_job(&folder, "in/a.parquet", &options);
    assert_eq!(
        folder.sql(&[], "SELECT labels FROM 'copied'"),
        "labels\n1\n"
    );
    for rows in [
        "'in'",
        "(SELECT * FROM 'in/a.parquet' UNION ALL SELECT * FROM 'in/b.parquet')",
    ] {
        let copy = format!(
            "COPY (SELECT text, v FROM {rows}) TO 'both' STORED AS SHARDS OPTIONS (label_column v)"
        );
        assert!(
            folder
                .error(&copy)
                .contains("number their classes differently"),
            "{rows}"
        );
    }
}
