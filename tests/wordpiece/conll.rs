//! Which fields of a CoNLL file are the word and its tag.

use crate::support::{Scratch, assert_mentions, shown};

const NUMBERED: &str =
    "# text = Rain in Oslo\n1\tRain\tO\t-\t-\n2\tin\tO\t-\t-\n3\tOslo\tB-LOC\t-\tann\n";

fn words_and_tags(text: &str, flags: &str) -> [Vec<String>; 2] {
    let scratch = Scratch::new();
    scratch.write("in.conll", text);
    let rows = scratch.encoded(&format!("in.conll --keep tokens,tags {flags}"));
    ["tokens", "tags"].map(|name| shown(&rows[name]))
}

#[test]
fn another_layout_is_refused_until_its_fields_are_named() {
    for (text, cause, flags) in [
        (NUMBERED, "is a number", "--word-field 2 --tag-field 3"),
        (
            "O Rain\nO in\nB-LOC Oslo\n",
            "seems to be a tag",
            "--word-field 2 --tag-field 1",
        ),
        (
            "Rain O 0\nin O 0\nOslo B-LOC 0\n",
            "field 2 holds tags",
            "--tag-field 2",
        ),
        (
            "d1 Rain O\nd1 in O\nd1 Oslo B-LOC\n",
            "the same on every line",
            "--word-field 2",
        ),
        (
            "Token Label\nRain O\nin O\nOslo B-LOC\n",
            "header",
            "--word-field 1 --tag-field 2",
        ),
        (
            "Wort Klasse\n\nRain O\nin O\nOslo B-LOC\n\nWort Klasse\n",
            "header",
            "--tag-field 2",
        ),
    ] {
        let scratch = Scratch::new();
        scratch.write("in.conll", text);
        let refusal = scratch.refusal("in.conll --label-column tags --on-bad-row skip");
        assert_mentions(refusal, &["in.conll", cause, "--tag-field"]);
        assert!(scratch.shard_paths("out").is_empty());
        assert_eq!(
            words_and_tags(text, flags),
            [["[Rain, in, Oslo]"], ["[O, O, B-LOC]"]],
            "{text:?}"
        );
    }
}

#[test]
fn a_first_field_that_names_the_sentence_is_not_the_word() {
    let scratch = Scratch::new();
    scratch.write(
        "in.conll",
        "s1 Rain O\ns1 in O\ns1 Oslo B-LOC\n\ns2 Snow O\ns2 too O\n",
    );
    assert_mentions(
        scratch.refusal("in.conll --label-column tags"),
        &["varies far less", "--word-field"],
    );
}

#[test]
fn fields_that_cannot_be_the_word_and_its_tag_are_refused() {
    let scratch = Scratch::new();
    scratch.write("in.conll", NUMBERED);
    for (flags, cause) in [
        ("--word-field 2", "field 3 holds tags"),
        ("--word-field 2 --tag-field 6", "no field 6"),
        ("--word-field 2 --tag-field 2", "both the word and its tag"),
        ("--word-field 0", "count from 1"),
    ] {
        assert_mentions(
            scratch.refusal(&format!("in.conll --label-column tags {flags}")),
            &[cause],
        );
    }
}

#[test]
fn a_constant_last_field_troubles_only_a_reader_of_tags() {
    let scratch = Scratch::new();
    scratch.write("in.conll", "Rain\t-\nfell\t-\n");
    assert_mentions(
        scratch.refusal("in.conll --label-column tags"),
        &["the same on every line", "--tag-field"],
    );
    assert_eq!(
        shown(&scratch.encoded("in.conll --keep tokens")["tokens"]),
        ["[Rain, fell]"]
    );
    assert_eq!(words_and_tags("Rain O\nfell O\n", "")[1], ["[O, O]"]);
}

#[test]
fn a_word_may_be_a_space_or_hold_one() {
    let text = "## columns : CHAR\tTAG\n## s1\t<a b:LC>\na\tB-LC\n \tI-LC\nb c\tI-LC\n#\tO\n";
    assert_eq!(
        words_and_tags(text, ""),
        [["[a,  , b c, #]"], ["[B-LC, I-LC, I-LC, O]"]]
    );
}

#[test]
fn a_treebanks_contractions_and_elided_words_are_no_words() {
    let lines = [
        "1-2\tdel\t_\t_",
        "1\tde\tde\tADP",
        "2\tel\tel\tDET",
        "2.1\tes\tser\tAUX",
        "3\tmar\tmar\tNOUN",
    ];
    let text = lines
        .map(|line| format!("{line}{}\n", "\t_".repeat(6)))
        .concat();
    assert_eq!(
        words_and_tags(&text, "--word-field 2 --tag-field 4"),
        [["[de, el, mar]"], ["[ADP, DET, NOUN]"]]
    );
}

#[test]
fn the_sentences_beyond_the_first_megabyte_have_the_same_layout() {
    let text = format!("1 {} O\n2 Oslo B-LOC\n\n", "x".repeat(999)).repeat(1500);
    assert_eq!(
        words_and_tags(&text, "--word-field 2")[1],
        ["[O, B-LOC]"; 1500]
    );
}
