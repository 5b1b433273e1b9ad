//! Which fields of a CoNLL file are the word and its tag. The first and the last are, unless their values say otherwise.

use crate::error::{Error, Result};
use crate::source::text::values::{FieldValues, quoted};

const WORD_NAMES: [&str; 6] = ["char", "form", "text", "token", "word", "wordform"];
const TAG_NAMES: [&str; 9] = [
    "chunk", "entity", "label", "ne_tag", "ner", "ner_tag", "pos", "tag", "upos",
];
/// Among fewer words, even tags are mostly different from each other.
const WORDS_TO_JUDGE_VARIETY: usize = 200;

/// What the caller has said.
#[derive(Clone, Copy)]
pub(super) struct StatedFields {
    /// Counted from 1.
    pub word_field: Option<usize>,
    pub tag_field: Option<usize>,
    pub may_have_header: bool,
    /// If only the words are wanted, the field of the tags is not checked.
    pub reads_tags: bool,
}

/// Which field is the word and which its tag, counted from 0.
pub(super) struct FieldRoles {
    pub word: usize,
    /// A file of bare words has none.
    pub tag: Option<usize>,
    /// The names of the fields, if a line gives them.
    header: Option<Vec<Vec<u8>>>,
}

/// The fields of the first words of a file. There is at least one word, and all have as many fields.
#[derive(Clone, Copy)]
struct Words<'a>(&'a [Vec<&'a [u8]>]);

impl<'a> Words<'a> {
    fn last_field(self) -> usize {
        self.0[0].len() - 1
    }

    fn field(self, at: usize) -> FieldValues<'a> {
        self.0.iter().map(|fields| fields[at]).collect()
    }

    fn unlike_the_first(self) -> Vec<Vec<&'a [u8]>> {
        let others = self.0.iter().filter(|fields| **fields != self.0[0]);
        others.cloned().collect()
    }

    fn starts_with_header(self) -> bool {
        let first = &self.0[0];
        let below = self.unlike_the_first();
        let has_any = |names: &[&str]| {
            first.iter().any(|field| {
                let name = String::from_utf8_lossy(field).to_lowercase();
                names.contains(&name.strip_suffix('s').unwrap_or(&name))
            })
        };
        let at = self.last_field();
        let is_name = first[at].len() > 2
            && first[at].iter().any(u8::is_ascii_lowercase)
            && !FieldValues::from_iter([first[at]]).are_span_tags();
        let has_usual_names = has_any(&WORD_NAMES) && has_any(&TAG_NAMES);
        !below.is_empty() && (has_usual_names || (is_name && Words(&below).field(at).marks_spans()))
    }

    /// Why the first field does not seem to be the word.
    fn doubt_of_word(self) -> Option<&'static str> {
        let first = self.field(0);
        let last = self.field(self.last_field());
        if first.len() < 2 || self.last_field() == 0 {
            None
        } else if first.are_numbers() {
            Some("the first field is a number, as in CoNLL-U, and not a word")
        } else if first.marks_spans()
            || (!last.are_span_tags() && first.distinct() < last.distinct())
        {
            Some("the first field seems to be a tag, and not a word")
        } else if self.last_field() > 1 && first.distinct() < 2 && self.field(1).distinct() > 1 {
            Some("the first field is the same on every line, and so is not a word")
        } else if (1..self.last_field()).any(|at| self.field(at).distinct() > 2 * first.distinct())
        {
            Some(
                "the first field varies far less than another, and so does not seem to be the word",
            )
        } else {
            None
        }
    }

    /// Why the last field does not seem to be the tag.
    fn doubt_of_tag(self, word: usize) -> Option<String> {
        let last = self.field(self.last_field());
        if last.marks_spans() {
            return None;
        }
        let mut others = (0..self.last_field()).filter(|&at| at != word);
        if let Some(at) = others.find(|&at| self.field(at).marks_spans()) {
            return Some(format!(
                "field {} holds tags, and the last does not",
                at + 1
            ));
        }
        let is_constant = last.len() > 1 && last.distinct() == 1 && !last.are_span_tags();
        let is_unfilled = self.last_field() > 1 && last.are_mostly_placeholders();
        let is_varied = last.len() >= WORDS_TO_JUDGE_VARIETY
            && 3 * last.distinct()
                > 2 * self.field(word).distinct().max(WORDS_TO_JUDGE_VARIETY / 4);
        let fault = if is_constant {
            "is the same on every line"
        } else if is_unfilled {
            "is mostly left unfilled"
        } else if is_varied {
            "varies as much as the words do"
        } else {
            return None;
        };
        Some(format!(
            "the last field {fault}, and so does not seem to be the tag"
        ))
    }

    fn refusal(self, cause: &str, advice: &str) -> Error {
        let numbered = self.0[0].iter().zip(1..).take(12);
        let shown =
            Vec::from_iter(numbered.map(|(field, number)| format!("{number} {}", quoted(field))));
        Error::data(format!(
            "{cause}; the first line's fields are {}; {advice}",
            shown.join(", ")
        ))
    }
}

const NAME_BOTH: &str = "pass the numbers of the word and its tag as ⟦word_field⟧ and ⟦tag_field⟧";
const NAME_TAG: &str = "pass the number of the tag as ⟦tag_field⟧";

impl FieldRoles {
    /// `sample` has the fields of at least one word, and as many for each.
    pub fn decide(sample: &[Vec<&[u8]>], stated: StatedFields) -> Result<Self> {
        let mut words = Words(sample);
        let count = words.last_field() + 1;
        let last_stated = stated.word_field.max(stated.tag_field);
        if let Some(number) = last_stated.filter(|&number| number > count) {
            return Err(words.refusal(&format!("there is no field {number}"), NAME_BOTH));
        }
        let mut header = None;
        let below_header;
        if stated.may_have_header && words.starts_with_header() {
            if last_stated.is_none() {
                let advice = format!("{NAME_BOTH}, or ⟦header=false⟧ if that line is a word");
                return Err(words.refusal("the first line seems to be a header", &advice));
            }
            header = Some(sample[0].iter().map(|name| name.to_vec()).collect());
            below_header = words.unlike_the_first();
            words = Words(&below_header);
        }

        let word = stated.word_field.unwrap_or(1) - 1;
        let tag = stated.tag_field.unwrap_or(count) - 1;
        if stated.word_field.is_none()
            && let Some(doubt) = words.doubt_of_word()
        {
            return Err(words.refusal(doubt, NAME_BOTH));
        }
        if stated.reads_tags && count > 1 {
            if word == tag {
                return Err(
                    words.refusal("one field cannot be both the word and its tag", NAME_BOTH)
                );
            }
            if stated.tag_field.is_none()
                && let Some(doubt) = words.doubt_of_tag(word)
            {
                return Err(words.refusal(&doubt, NAME_TAG));
            }
        }
        Ok(Self {
            word,
            tag: (tag != word).then_some(tag),
            header,
        })
    }

    /// Files that were joined have their header more than once.
    pub fn is_header(&self, fields: &[&[u8]]) -> bool {
        self.header.as_ref().is_some_and(|names| names == fields)
    }
}
