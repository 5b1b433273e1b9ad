//! The lines of a CoNLL file: their fields, and which of them are comments.

const DOCUMENT_START: &[u8] = b"-DOCSTART-";
/// These lines also part sentences, though they have as many fields as a word and its tag.
const MARKERS: [&[u8]; 4] = [
    b"# newdoc",
    b"# newpar",
    b"#begin document",
    b"#end document",
];
/// The fields of a line in CoNLL-U.
const TREEBANK_FIELDS: usize = 10;

pub(in crate::source::formats) fn parts_sentences(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    line.is_empty() || line.starts_with(DOCUMENT_START) || MARKERS.contains(&line)
}

/// A line without the blanks around it, except for a first word that is a space.
pub(super) fn trimmed(line: &[u8]) -> &[u8] {
    if line.starts_with(b" \t") {
        line.trim_ascii_end()
    } else {
        line.trim_ascii()
    }
}

/// Between tabs, a word may hold a space, or be one.
pub(in crate::source::formats) fn fields(line: &[u8]) -> Vec<&[u8]> {
    let line = trimmed(line);
    let separator = if line.contains(&b'\t') { b'\t' } else { b' ' };
    let between = line.split(|&byte| byte == separator);
    between
        .filter(|field| !field.is_empty())
        .map(|field| match field.trim_ascii() {
            [] => field,
            content => content,
        })
        .collect()
}

/// CoNLL-U numbers a contraction `1-2` above its two words, and an elided word `8.1`. Neither is a word of the text.
pub(super) fn is_treebank_extra(fields: &[&[u8]]) -> bool {
    let is_mark = |byte: &u8| b"-.".contains(byte);
    let is_number = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    fields.len() == TREEBANK_FIELDS
        && fields[0].iter().any(is_mark)
        && fields[0].split(is_mark).all(is_number)
}

fn opens_like_remark(line: &[u8]) -> bool {
    line.starts_with(b"# ") || line.starts_with(b"## ")
}

/// What a line that holds a word looks like, by the file's first such line.
#[derive(Clone, Copy)]
pub(super) struct WordLine {
    pub field_count: usize,
    has_tabs: bool,
}

impl WordLine {
    /// `None` if the lines are all remarks.
    pub fn of<'a>(mut lines: impl Iterator<Item = &'a [u8]> + Clone) -> Option<Self> {
        let sure_word = lines.clone().find(|line| !line.starts_with(b"#"));
        let line = sure_word.or_else(|| lines.find(|line| !opens_like_remark(line)))?;
        Some(Self {
            field_count: fields(line).len(),
            has_tabs: line.contains(&b'\t'),
        })
    }

    /// For a line that starts with `#`, as a word may too.
    fn is_surely_comment(self, line: &[u8]) -> bool {
        let reads_as_remark = opens_like_remark(line) && (self.has_tabs || line.contains(&b'='));
        reads_as_remark || fields(line).len() != self.field_count
    }

    /// The number of comments before a sentence's first word.
    pub fn comments_in<'a>(self, lines: impl Iterator<Item = &'a [u8]>) -> usize {
        // A doubtful line is a comment if a sure one follows it, but a hashtag never is.
        let may_be_comment = |line: &&[u8]| {
            opens_like_remark(line) || (line.starts_with(b"#") && self.is_surely_comment(line))
        };
        let marked = lines.take_while(may_be_comment).enumerate();
        let sure = marked.filter(|(_, line)| self.is_surely_comment(line));
        sure.last().map_or(0, |(last, _)| last + 1)
    }
}
