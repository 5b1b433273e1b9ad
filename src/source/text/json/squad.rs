//! From SQuAD's articles, paragraphs and questions to a row for each question.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::array::Splitter;
use super::converter::{Converter, write_row};
use crate::error::{Error, Result};
use crate::source::text::cells::as_text;
use crate::source::text::lines::MOST_LINE_BYTES;

/// The key whose list holds the articles.
pub(super) const ARTICLES: &str = "data";
/// Each question repeats its context, so an article's rows are larger than it is.
const MOST_CONVERTED_BYTES: usize = 2 * MOST_LINE_BYTES;

// Values stay as they are written, for the JSON parser to judge.
#[derive(Deserialize)]
struct Article<'a> {
    #[serde(borrow)]
    title: Option<&'a RawValue>,
    /// Some files list finished rows in place of articles.
    paragraphs: Option<Vec<Paragraph<'a>>>,
}

#[derive(Deserialize)]
struct Paragraph<'a> {
    #[serde(borrow)]
    context: &'a RawValue,
    qas: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Question<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    question: &'a RawValue,
    answers: Option<Vec<Answer<'a>>>,
    is_impossible: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
    answer_start: &'a RawValue,
}

/// The layout of the SQuAD data sets on the hub.
#[derive(Serialize)]
struct Row<'a> {
    id: Option<&'a RawValue>,
    title: Option<&'a RawValue>,
    context: &'a RawValue,
    question: &'a RawValue,
    answers: Option<AnswerLists<'a>>,
}

#[derive(Serialize)]
struct AnswerLists<'a> {
    text: Vec<&'a RawValue>,
    answer_start: Vec<&'a RawValue>,
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str, what: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        let message = error.to_string();
        // The position counts from the start of this value, and so would mislead.
        let cause = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(cause, _)| cause);
        Error::data(format!(
            "this is not {what} in SQuAD's layout: {cause:.200}"
        ))
    })
}

fn row_of<'a>(
    article: &Article<'a>,
    paragraph: &Paragraph<'a>,
    json: &'a RawValue,
) -> Result<Row<'a>> {
    let Question {
        id,
        question,
        answers,
        is_impossible,
    } = parse(json.get(), "a question")?;
    let has_no_answer = is_impossible.is_some_and(|value| value.get() == "true");
    let answers = answers.or(has_no_answer.then(Vec::new));
    Ok(Row {
        id,
        title: article.title,
        context: paragraph.context,
        question,
        answers: answers.map(|answers| AnswerLists {
            text: answers.iter().map(|answer| answer.text).collect(),
            answer_start: answers.iter().map(|answer| answer.answer_start).collect(),
        }),
    })
}

fn too_large() -> Error {
    Error::data("the article is too large; divide its paragraphs among several")
}

/// A fault here would lose an unknown number of rows, so it is no bad row that can be skipped.
fn write_article(line: &[u8], lines: &mut Vec<u8>) -> Result<()> {
    let article: Article = parse(as_text(line)?, "an article")?;
    let Some(paragraphs) = &article.paragraphs else {
        lines.extend_from_slice(line);
        return Ok(());
    };
    for paragraph in paragraphs {
        for question in &paragraph.qas {
            write_row(row_of(&article, paragraph, question), lines)?;
            if lines.len() > MOST_CONVERTED_BYTES {
                return Err(too_large());
            }
        }
    }
    Ok(())
}

/// Follows the text around the list of articles.
#[derive(Default)]
struct Envelope {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    /// The start of the last string.
    key: Vec<u8>,
}

impl Envelope {
    /// Whether the byte opens the list. Any other is taken in.
    fn opens_articles(&mut self, byte: u8) -> bool {
        if self.in_string {
            let is_escaped = std::mem::take(&mut self.after_backslash);
            self.after_backslash = byte == b'\\' && !is_escaped;
            self.in_string = byte != b'"' || is_escaped;
            if self.in_string && self.key.len() <= ARTICLES.len() {
                self.key.push(byte);
            }
            return false;
        }
        match byte {
            b'[' if self.depth == 0 || (self.depth == 1 && self.key == ARTICLES.as_bytes()) => {
                return true;
            }
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            b'"' => {
                self.in_string = true;
                self.key.clear();
            }
            _ => {}
        }
        false
    }
}

#[derive(Default)]
pub(in crate::source::text) struct Squad {
    envelope: Envelope,
    /// While the list is open.
    splitter: Option<Splitter>,
    has_seen_list: bool,
    /// The start of an article.
    unfinished: Vec<u8>,
}

impl Squad {
    /// Writes the articles that have ended. None has ended in the first `known` bytes.
    fn write_finished(&mut self, known: usize, lines: &mut Vec<u8>) -> Result<()> {
        if let Some(last_end) = memchr::memrchr(b'\n', &self.unfinished[known..]) {
            let rest = self.unfinished.split_off(known + last_end + 1);
            let finished = std::mem::replace(&mut self.unfinished, rest);
            for article in finished.split_inclusive(|&byte| byte == b'\n') {
                write_article(article, lines)?;
            }
        }
        if self.unfinished.len() > MOST_LINE_BYTES {
            return Err(too_large());
        }
        Ok(())
    }
}

impl Converter for Squad {
    fn convert(&mut self, mut text: &[u8], lines: &mut Vec<u8>) -> Result<()> {
        while let Some(&byte) = text.first() {
            if self.splitter.is_none() && !self.envelope.opens_articles(byte) {
                text = &text[1..];
                continue;
            }
            self.has_seen_list = true;
            let known = self.unfinished.len();
            let splitter = self.splitter.get_or_insert_default();
            let outcome = splitter.split(&mut text, &mut self.unfinished);
            self.splitter.take_if(|splitter| splitter.has_ended());
            self.write_finished(known, lines)?;
            outcome?;
        }
        Ok(())
    }

    fn finish(&mut self, lines: &mut Vec<u8>) -> Result<()> {
        let is_blank = self.envelope.key.is_empty() && self.envelope.depth == 0;
        match &mut self.splitter {
            Some(splitter) => splitter.finish(lines),
            None if self.has_seen_list || is_blank => Ok(()),
            None => Err(Error::data(format!(
                "a SQuAD file lists its articles under the key {ARTICLES:?}, and this one does not; \
                 if it has a row a line, pass ⟦input_format=json⟧"
            ))),
        }
    }
}
