//! JSON lists, which are never held item by item, and objects with so many wanted keys that those are indexed.

use crate::support::{Scratch, assert_mentions, shown};

#[test]
fn the_items_of_a_list_end_at_its_own_commas_alone() {
    let scratch = Scratch::new();
    let row = r#"{"text": "a", "s": [ "a,b" , "]\\", "\"[", null, "\ud800" ], "n": [[1, 2], [ ], [NaN]], "o": [{"k": [1, "}"]}]}"#;
    scratch.write("a.jsonl", row);
    let rows = scratch.encoded("a.jsonl --keep s,n,o");
    assert_eq!(shown(&rows["s"]), ["[a,b, ]\\, \"[, , \u{fffd}]"]);
    assert_eq!(shown(&rows["n"]), ["[[1.0, 2.0], [], [NaN]]"]);
    assert_eq!(shown(&rows["o"]), [r#"[{"k": [1, "}"]}]"#]);
}

#[test]
fn many_keys_are_found_in_any_order_and_letter_case() {
    let object = |name: &str, numbers: &mut dyn Iterator<Item = usize>| {
        Vec::from_iter(numbers.map(|number| format!(r#""{name}{number}": {number}"#))).join(", ")
    };
    let row = |members: String| format!("{{\"text\": \"a\", {members}, \"in\": {{{members}}}}}\n");
    let rows = [
        object("k", &mut (0..30)),
        object("K", &mut (0..30).rev()),
        object("k", &mut (0..29)),
    ];
    let scratch = Scratch::new();
    scratch.write("a.jsonl", rows.map(row).concat());
    let kept = Vec::from_iter((0..30).map(|number| format!("k{number},in.k{number}"))).join(",");
    let command = format!("a.jsonl --keep {kept}");
    let found = scratch.encoded(&command);
    for name in ["k", "in.k"] {
        assert_eq!(shown(&found[&format!("{name}20")]), ["20"; 3]);
        assert_eq!(shown(&found[&format!("{name}29")]), ["29", "29", ""]);
    }
    let twice = row(object("k", &mut (0..30))) + &row(object("k", &mut (0..30).chain([25])));
    scratch.write("a.jsonl", twice);
    assert_mentions(
        scratch.refusal(&command),
        &["row 2", "more than one", "k25"],
    );
}

#[test]
fn a_list_of_over_a_million_items_makes_a_bad_row() {
    let scratch = Scratch::new();
    let half = format!("[{}1]", "1,".repeat(499_999));
    let rows = ["[[1]]".into(), format!("[{half}, {half}]")];
    scratch.write(
        "a.jsonl",
        rows.map(|list| format!("{{\"text\": \"a\", \"k\": {list}}}\n"))
            .concat(),
    );
    let refusal = scratch.refusal("a.jsonl --keep k");
    assert_mentions(
        refusal,
        &[
            "a.jsonl",
            "row 2",
            "over 1000000 items",
            "--on-bad-row skip",
        ],
    );
}
