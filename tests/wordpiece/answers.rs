//! Answers to questions, as positions in each window.

use arrow_array::RecordBatch;
use serde_json::json;

use crate::support::{BERT, ROOT, Scratch, assert_mentions, rows_of, shown};

const CONTEXT: &str = "Café one two three four five six seven eight nine ten";
const FLAGS: &str = "--column question --pair-column context --answer-column answers \
                     --context-size 9 --overlap 2 --truncation only-second";

/// The tokens from each window's start position to its end position.
fn marked(rows: &RecordBatch) -> Vec<String> {
    let [starts, ends] = ["start_positions", "end_positions"].map(|name| shown(&rows[name]));
    let answer = |(row, ids): (usize, Vec<i32>)| {
        let ids = &ids[starts[row].parse().unwrap()..=ends[row].parse().unwrap()];
        Vec::from_iter(ids.iter().map(|&id| BERT.id_to_token(id as u32).unwrap())).join(" ")
    };
    rows_of(&rows["input_ids"])
        .into_iter()
        .enumerate()
        .map(answer)
        .collect()
}

#[test]
fn only_a_window_with_the_whole_answer_points_at_it() {
    let scratch = Scratch::new();
    let questions = json!([
        {"id": "a", "question": "which", "answers": [{"text": "four five", "answer_start": 19}]},
        {"id": "b", "question": "none", "answers": [], "is_impossible": true},
    ]);
    let squad = json!({"version": "v2.0", "data": [{"title": "T", "paragraphs": [{"context": CONTEXT, "qas": questions}]}]});
    scratch.write("in.json", serde_json::to_string_pretty(&squad).unwrap());
    for side in ["right", "left"] {
        let rows = scratch.encoded(&format!(
            "in.json --input-format squad --keep id,title --padding-side {side} {FLAGS}"
        ));
        // The first window ends with "four".
        assert_eq!(
            marked(&rows),
            ["[CLS]", "four five", "[CLS]", "[CLS]", "[CLS]", "[CLS]"]
        );
        assert_eq!(shown(&rows["id"]), ["a", "a", "a", "b", "b", "b"]);
    }
    let padded = scratch.encoded("in.json --input-format squad --padding-side left --column question --pair-column context --answer-column answers");
    assert_eq!(marked(&padded), ["four five", "[CLS]"]);
    assert_mentions(
        scratch.stdout(&["inspect", "out", "--sample", "2"]),
        &["answer", "four five"],
    );
}

#[test]
fn answers_are_read_from_any_format() {
    let scratch = Scratch::new();
    let line =
        |answers| json!({"question": "which", "context": CONTEXT, "answers": answers}).to_string();
    let files = [
        (
            "lists.jsonl",
            line(json!({"text": ["four five", "ten"], "answer_start": [19, 50]})),
        ),
        (
            "objects.jsonl",
            line(json!([{"text": "four five", "answer_start": 19}])),
        ),
        (
            "point.jsonl",
            line(json!({"text": "four five", "answer_start": 19.0})),
        ),
        (
            "quoted.jsonl",
            line(json!({"text": ["four five"], "answer_start": ["19"]})),
        ),
        (
            "pandas.csv",
            format!(
                "question,context,answers\nwhich,{CONTEXT},\"{{'text': ['four five'], 'answer_start': [19]}}\"\n"
            ),
        ),
    ];
    for (name, content) in files {
        scratch.write(name, content);
        assert_eq!(
            marked(&scratch.encoded(&format!("{name} {FLAGS}"))),
            ["[CLS]", "four five", "[CLS]"],
            "{name}"
        );
    }
}

#[test]
fn an_answer_that_is_not_where_it_is_said_to_be_is_a_bad_row() {
    let scratch = Scratch::new();
    let line = |start: i64| json!({"question": "q", "context": CONTEXT, "answers": {"text": ["one"], "answer_start": [start]}});
    for wrong in [6, -1, 1000] {
        scratch.write("in.jsonl", format!("{}\n{}\n", line(5), line(wrong)));
        assert_mentions(
            scratch.refusal(&format!("in.jsonl {FLAGS}")),
            &["in.jsonl", "row 2", "\"one\""],
        );
        let rows = scratch.encoded(&format!("in.jsonl {FLAGS} --on-bad-row skip"));
        assert_eq!(marked(&rows), ["one", "[CLS]", "[CLS]"]);
    }
}

#[test]
fn a_squad_file_that_is_read_as_json_lines_is_told_its_format() {
    let scratch = Scratch::new();
    let file = json!({"data": [{"title": "T", "paragraphs": []}]});
    for text in [format!("{file}"), format!("{file:#}")] {
        scratch.write("in.json", text);
        assert_mentions(
            scratch.refusal("in.json"),
            &["in.json", "--input-format squad"],
        );
    }
}

#[test]
fn blanks_before_a_question_take_no_room() {
    let scratch = Scratch::new();
    let byte_level = format!("{ROOT}/tests/fixtures/v1/families/byte-level");
    for order in [
        "--column question --pair-column context --truncation only-second",
        "--column context --pair-column question --truncation only-first",
    ] {
        let encoded = |question: &str| {
            let answers = json!({"text": ["one"], "answer_start": [6]});
            let row =
                json!({"question": question, "context": format!(" {CONTEXT}"), "answers": answers});
            scratch.write("in.jsonl", row.to_string());
            let rows = scratch.encoded(&format!(
                "in.jsonl -t {byte_level} {order} --answer-column answers --keep question --context-size 64 --overlap 8 --padding none"
            ));
            assert_eq!(shown(&rows["question"])[0], question);
            ["input_ids", "start_positions", "end_positions"].map(|name| shown(&rows[name]))
        };
        assert_eq!(
            encoded(&(" \t\u{a0}".repeat(500) + "which")),
            encoded("which")
        );
    }
}

#[test]
fn an_impossible_question_needs_no_list_of_answers() {
    let scratch = Scratch::new();
    let questions = json!([{"question": "none", "is_impossible": true}]);
    let squad = json!({"data": [{"paragraphs": [{"context": "one", "qas": questions}]}]});
    scratch.write("in.json", squad.to_string());
    let rows = scratch.encoded(&format!("in.json --input-format squad {FLAGS}"));
    assert_eq!(marked(&rows), ["[CLS]"]);
}

#[test]
fn a_question_that_is_taken_for_the_context_is_shown() {
    let scratch = Scratch::new();
    let answers = json!({"text": "four", "answer_start": 19});
    let row = json!({"question": "which", "context": CONTEXT, "answers": answers});
    scratch.write("in.jsonl", row.to_string());
    assert_mentions(
        scratch.refusal("in.jsonl --column context --pair-column question --answer-column answers"),
        &["outside the context, which starts \"which\""],
    );
}

fn write_question(scratch: &Scratch, context: &str, answer: &str) {
    let start = context[..context.find(answer).unwrap()].chars().count();
    let answers = json!({"text": answer, "answer_start": start});
    let row = json!({"question": "q", "context": context, "answers": answers});
    let unanswerable = json!({"question": "q", "context": "none", "answers": []});
    scratch.write("in.jsonl", format!("{row}\n{unanswerable}\n"));
}

const COLUMNS: &str = "in.jsonl --column question --pair-column context --answer-column answers";

#[test]
fn an_answer_that_no_row_holds_whole_is_a_bad_row() {
    let scratch = Scratch::new();
    let long = format!("{CONTEXT}{}", " and".repeat(40));
    // Five tokens of the context fit.
    for (context, answer, flags) in [
        (CONTEXT, "ten", ""),
        (CONTEXT, "four five", ""),
        (CONTEXT, "one", "--truncation-side left"),
        (CONTEXT, "three four five", "--overlap 1"),
        (&long, "three four five", "--overlap 1"),
    ] {
        write_question(&scratch, context, answer);
        let command = format!("{COLUMNS} --context-size 9 --truncation only-second {flags}");
        assert_mentions(scratch.refusal(&command), &["row 1", "--overlap"]);
        let rows = scratch.encoded(&format!("{command} --on-bad-row skip --keep context"));
        assert_eq!(shown(&rows["context"]), ["none"], "{answer} {flags}");
    }
    write_question(&scratch, CONTEXT, "three four ");
    let rows = scratch.encoded(&format!("{COLUMNS} --context-size 9"));
    assert_eq!(marked(&rows), ["three four", "[CLS]"]);
}

#[test]
fn an_answer_without_a_token_is_a_bad_row() {
    let scratch = Scratch::new();
    write_question(&scratch, "one \u{200b} two", "\u{200b}");
    assert_mentions(scratch.refusal(COLUMNS), &["row 1", "no token"]);
}

#[test]
fn an_answer_has_every_piece_of_its_characters() {
    let scratch = Scratch::new();
    let folder = format!("{ROOT}/tests/fixtures/v1/families/byte-level");
    let command = format!("{COLUMNS} -t {folder} --padding none --truncation only-second");
    let spans = |flags: &str| {
        let rows = scratch.encoded(&format!("{command} {flags}"));
        let [starts, ends] = ["start_positions", "end_positions"].map(|name| shown(&rows[name]));
        let windows = rows_of(&rows["input_ids"]).into_iter().enumerate();
        let answered = windows.filter(|(row, _)| ends[*row] != "0");
        Vec::from_iter(answered.map(|(row, ids)| {
            ids[starts[row].parse().unwrap()..=ends[row].parse().unwrap()].to_vec()
        }))
    };
    write_question(&scratch, "山上的老狐狸看见了一只小鸟", "狐");
    let whole = spans("--context-size 64");
    assert_eq!(whole[0].len(), "狐".len(), "a token for each byte");
    // Over these sizes, a window's edge falls on each byte of the character.
    for size in 14..22 {
        let windows = spans(&format!("--context-size {size} --overlap 4"));
        assert!(
            !windows.is_empty() && windows.iter().all(|ids| *ids == whole[0]),
            "{size}: {windows:?}"
        );
    }
}
