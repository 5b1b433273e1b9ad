//! CoNLL, which has a word a line and a blank line after each sentence. Each sentence is a row.

mod layout;
pub(super) mod lines;
mod sentences;

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, ListArray, StringArray};
use arrow_schema::DataType;

use self::layout::{FieldRoles, StatedFields};
use self::lines::WordLine;
use self::sentences::{Sentence, SentenceCutter};
use crate::error::{Error, Result};
use crate::kernels::columns::list_type;
use crate::source::batch::{BATCH_BYTES, InputBatch, Place, UnreadableRow};
use crate::source::bytes::{BlockCutter, ByteStream};
use crate::source::cells::as_text;
use crate::source::columns::{ColumnOrigin, Wanted, constant, resolve, same_name};
use crate::source::format::{Format, NewFile, OpenInput, PartRequest};
use crate::source::options::{DEFAULT_COLUMN, LineEnds};
use crate::source::raw_rows::{RowParser, read_rows, sample_rows};
use crate::source::reader::{Description, FoundColumn, PartReader, UnseenColumn};
use crate::source::reading::{Reading, Selection};
use crate::source::text::decode::TextCoding;

const WORDS: &str = "tokens";
const TAGS: &str = "tags";

pub(super) struct Conll;

impl Format for Conll {
    fn open(&self, file: NewFile, reading: &Reading) -> Result<(OpenInput, Description)> {
        let line_ends = reading.options.line_ends.unwrap_or_default();
        let (coding, text) = TextCoding::detect(file.bytes, &reading.options)?;
        let layout = LineLayout::find(sentences_of(text, coding, line_ends), reading);
        let layout = layout.map_err(|error| error.at_row(0))?;
        let conll = ConllFile {
            name: file.name,
            coding,
            line_ends,
            layout,
        };
        let reading = reading.of_file(|| conll.column_names().to_vec());
        let (parser, mut description) = ConllParser::new(Arc::new(conll), &reading)?;
        description.parts = vec![coding.estimate(file.size)];
        let opened = OpenInput::new(parser, ConllParser::read, ConllParser::select);
        Ok((opened, description))
    }

    fn own_options(&self) -> &'static [&'static str] {
        &["word_field", "tag_field"]
    }
}

fn sentences_of(
    text: ByteStream,
    coding: TextCoding,
    line_ends: LineEnds,
) -> impl Iterator<Item = Result<Sentence>> + Send {
    SentenceCutter::new(line_ends).cut_all(coding.lines_of(text))
}

/// What the start of a file has shown.
struct ConllFile {
    name: String,
    coding: TextCoding,
    line_ends: LineEnds,
    /// `None` for a file without words.
    layout: Option<LineLayout>,
}

impl ConllFile {
    fn column_names(&self) -> &'static [&'static str] {
        match &self.layout {
            Some(layout) if layout.roles.tag.is_some() => &[WORDS, TAGS],
            Some(_) => &[WORDS],
            None => &[],
        }
    }
}

/// How the lines of one file are read.
struct LineLayout {
    word_line: WordLine,
    roles: FieldRoles,
}

#[derive(Default)]
struct TaggedWords<'a> {
    words: Vec<&'a str>,
    /// A file of bare words has none.
    tags: Vec<&'a str>,
}

impl LineLayout {
    /// Goes by the first megabyte that has any words. `None` for a file without words.
    fn find(
        mut sentences: impl Iterator<Item = Result<Sentence>>,
        reading: &Reading,
    ) -> Result<Option<Self>> {
        let options = &reading.options;
        let mut wanted = reading.wanted.iter();
        let stated = StatedFields {
            word_field: options.word_field,
            tag_field: options.tag_field,
            may_have_header: options.header,
            reads_tags: reading.is_table || wanted.any(|wanted| same_name(&wanted.name, TAGS)),
        };
        loop {
            let sample = sample_rows(&mut sentences, BATCH_BYTES)?;
            let layout = Self::of_sample(&sample, stated)?;
            if layout.is_some() || sample.is_empty() {
                return Ok(layout);
            }
        }
    }

    /// `None` if the sample has only comments.
    fn of_sample(sample: &[Sentence], stated: StatedFields) -> Result<Option<Self>> {
        let lines = Vec::from_iter(sample.iter().flat_map(Sentence::lines));
        let Some(word_line) = WordLine::of(lines.into_iter()) else {
            return Ok(None);
        };
        let words = sample.iter().flat_map(|sentence| sentence.words(word_line));
        let sound = words
            .map(|(_, fields)| fields)
            .filter(|fields| fields.len() == word_line.field_count);
        let sound = Vec::from_iter(sound);
        if sound.is_empty() {
            return Ok(None);
        }
        let roles = FieldRoles::decide(&sound, stated)?;
        Ok(Some(Self { word_line, roles }))
    }

    fn read<'a>(&self, sentence: &'a Sentence) -> Result<TaggedWords<'a>> {
        let mut row = TaggedWords::default();
        for (number, fields) in sentence.words(self.word_line) {
            if fields.len() != self.word_line.field_count {
                return Err(Error::data(format!(
                    "line {number} has {} field(s), and the file's first word has {}",
                    fields.len(),
                    self.word_line.field_count
                )));
            }
            if self.roles.is_header(&fields) {
                continue;
            }
            let text_at = |at: usize| {
                as_text(fields[at]).map_err(|error| error.prefixed(&format!("line {number}")))
            };
            row.words.push(text_at(self.roles.word)?);
            row.tags.extend(self.roles.tag.map(text_at).transpose()?);
        }
        Ok(row)
    }
}

/// What fills a wanted column. A list is given by its index: 0 for the words, and 1 for the tags.
enum Filling {
    List(usize),
    /// For a column that is to stay text.
    ListAsJson(usize),
    Constant(Option<String>),
}

impl Filling {
    fn data_type(&self) -> DataType {
        match self {
            Self::List(_) => list_type(DataType::Utf8),
            Self::ListAsJson(_) => DataType::Utf8,
            Self::Constant(_) => DataType::Null,
        }
    }
}

struct ConllParser {
    file: Arc<ConllFile>,
    fillings: Vec<Filling>,
}

impl ConllParser {
    fn new(file: Arc<ConllFile>, reading: &Reading) -> Result<(Self, Description)> {
        let names = file.column_names();
        let mut fillings = Vec::new();
        let mut unseen = Vec::new();
        for (at, wanted) in reading.wanted.iter().enumerate() {
            let wanted: Wanted = match at {
                0 if wanted.name == DEFAULT_COLUMN => wanted.renamed(WORDS),
                _ => wanted.clone(),
            };
            let stays_text = !wanted.is_text() && wanted.stays_text(&reading.options);
            fillings.push(match resolve(&file.name, names, &wanted) {
                Ok(ColumnOrigin::Column(list)) if stays_text => Filling::ListAsJson(list),
                Ok(ColumnOrigin::Column(list)) => Filling::List(list),
                Ok(ColumnOrigin::Partition(value)) => Filling::Constant(value),
                Ok(ColumnOrigin::Absent) => Filling::Constant(None),
                Err(_) if file.layout.is_none() => Filling::Constant(None),
                Err(error) if wanted.is_text() => return Err(error),
                // Other files of the job may have the column.
                Err(error) => {
                    unseen.push(UnseenColumn {
                        name: wanted.name,
                        error: error.in_file(&file.name),
                    });
                    Filling::Constant(None)
                }
            });
        }
        let description = Description {
            types: fillings.iter().map(Filling::data_type).collect(),
            columns: FoundColumn::all(names.iter().copied()),
            lacks_types: true,
            unseen,
            ..Description::default()
        };
        Ok((Self { file, fillings }, description))
    }

    fn select(&self, selection: &Selection) -> Option<Self> {
        let (parser, _) = Self::new(Arc::clone(&self.file), selection.reading).ok()?;
        Some(parser)
    }

    fn read(self: &Arc<Self>, request: PartRequest) -> Result<Box<dyn PartReader>> {
        let ConllFile {
            coding, line_ends, ..
        } = *self.file;
        let (bytes, read_count) = request.content.into_bytes();
        let sentences = sentences_of(coding.decode(bytes)?, coding, line_ends);
        Ok(read_rows(sentences, self, request.decoders, read_count))
    }
}

fn as_json(lists: &ListArray) -> ArrayRef {
    let json_of = |list: ArrayRef| {
        let items = list.as_string::<i32>().iter();
        serde_json::Value::from_iter(items).to_string()
    };
    Arc::new(StringArray::from_iter(
        lists.iter().map(|list| list.map(json_of)),
    ))
}

impl RowParser for ConllParser {
    type Row = Sentence;

    fn parse(&self, sentences: &[Sentence]) -> Result<InputBatch> {
        let mut batch = InputBatch {
            has_split_words: true,
            ..InputBatch::default()
        };
        let mut words = ListBuilder::new(StringBuilder::new());
        let mut tags = ListBuilder::new(StringBuilder::new());
        let read = |sentence| Some(self.file.layout.as_ref()?.read(sentence));
        let rows = sentences.iter().filter_map(read);
        let with_words = rows.filter(|row| !matches!(row, Ok(row) if row.words.is_empty()));
        for (number, row) in (0..).zip(with_words) {
            let place = Place {
                row: number,
                line: 0,
            };
            match row {
                Ok(row) => {
                    words.append_value(row.words.into_iter().map(Some));
                    tags.append_value(row.tags.into_iter().map(Some));
                    batch.places.push(place);
                }
                Err(error) => batch.unreadable.push(UnreadableRow { place, error }),
            }
        }
        let lists = [words.finish(), tags.finish()];
        let column = |filling: &Filling| match filling {
            Filling::List(at) => Arc::new(lists[*at].clone()) as ArrayRef,
            Filling::ListAsJson(at) => as_json(&lists[*at]),
            Filling::Constant(value) => constant(value.as_deref(), batch.places.len()),
        };
        batch.columns = self.fillings.iter().map(column).collect();
        Ok(batch)
    }
}
