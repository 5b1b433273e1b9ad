//! Chunks: windows that end at a pause, and whose text fits the context size when it is tokenized by itself.
//!
//! The tokens of the whole text say where a chunk may end. But a word has other tokens without the space before it,
//! so each chunk is tokenized again, and shortened until it fits.

use std::ops::Range;

use super::layout::Cuts;
use super::pauses::{Gaps, Pause};
use super::token_source::{TokenList, TokenSource};
use super::tokens::CONTINUES_WORD;
use super::windows::{Edges, Sequence, TextWindows};
use crate::error::{Error, Result};

/// A pause at which a window may end, if at least so many quarters of the window are then full.
struct Ending {
    pause: Pause,
    quarters: usize,
}

impl Cuts {
    /// From the best to the worst.
    fn endings(self) -> &'static [Ending] {
        const fn at(pause: Pause, quarters: usize) -> Ending {
            Ending { pause, quarters }
        }
        const OF_WORDS: &[Ending] = &[at(Pause::Word, 0), at(Pause::Character, 0)];
        const OF_SENTENCES: &[Ending] = &[
            at(Pause::Paragraph, 2),
            at(Pause::Sentence, 1),
            at(Pause::Line, 1),
            at(Pause::Space, 1),
            at(Pause::Word, 1),
            at(Pause::Character, 0),
        ];
        match self {
            Self::Anywhere => &[],
            Self::Words => OF_WORDS,
            Self::Sentences => OF_SENTENCES,
        }
    }

    /// What an overlap is made of.
    fn unit(self) -> Pause {
        match self {
            Self::Anywhere | Self::Words => Pause::Word,
            Self::Sentences => Pause::Sentence,
        }
    }
}

/// One text of a row, and the tokens that a window has for it.
pub(super) struct ChunkRequest<'a> {
    /// `None` for words that are already split.
    pub text: Option<&'a str>,
    /// It is the row's first text, which follows the prefix.
    pub is_first: bool,
    pub room: usize,
}

struct Chunker<'a, 'source> {
    source: &'a mut TokenSource<'source>,
    gaps: Gaps<'a>,
    cuts: Cuts,
    is_first: bool,
    room: usize,
    /// The gap at which the last chunk ends.
    last_gap: usize,
    /// The tokens of the chunk that was last tokenized by itself.
    alone: TokenList,
    out: &'a mut TextWindows,
}

/// Fills in the windows of a sequence whose offsets are still in bytes.
pub(super) fn cut(
    source: &mut TokenSource,
    request: ChunkRequest,
    sequence: &mut Sequence,
) -> Result<()> {
    let layout = source.layout;
    let tokens = &sequence.whole.tokens;
    let mut chunker = Chunker {
        source,
        gaps: Gaps {
            text: request.text,
            tokens,
        },
        cuts: layout.cuts,
        is_first: request.is_first,
        room: request.room,
        last_gap: tokens.len(),
        alone: TokenList::default(),
        out: &mut sequence.windows,
    };
    let Some(overlap) = layout.options.overlap else {
        let end = chunker.best_end(0, 0, request.room);
        chunker.out.ranges.push(0..end);
        return Ok(());
    };
    chunker.cut_all(overlap)
}

impl Chunker<'_, '_> {
    /// Windows of whole words share out the text's own tokens, so they keep those of white space.
    fn is_left_out(&self, token: usize) -> bool {
        self.cuts == Cuts::Sentences && self.gaps.is_blank(token)
    }

    fn past_blanks(&self, gap: usize) -> usize {
        let kept = (gap..self.last_gap).find(|&token| !self.is_left_out(token));
        kept.unwrap_or(self.last_gap)
    }

    fn before_blanks(&self, gap: usize, earliest: usize) -> usize {
        let kept = (earliest..gap).rfind(|&token| !self.is_left_out(token));
        kept.map_or(earliest, |token| token + 1)
    }

    fn cut_all(&mut self, overlap: usize) -> Result<()> {
        self.last_gap = self.before_blanks(self.last_gap, 0);
        let mut unseen = self.past_blanks(0);
        let mut start = unseen;
        loop {
            let chunk = self.push_chunk(start, unseen)?;
            unseen = self.past_blanks(chunk.end);
            if unseen == self.last_gap {
                return Ok(());
            }
            start = self.start_after(chunk, unseen, overlap)?;
        }
    }

    /// The best gap up to `limit`. A chunk must take the token `unseen`, which no earlier one has.
    fn best_end(&self, start: usize, unseen: usize, limit: usize) -> usize {
        if limit >= self.last_gap {
            return self.last_gap;
        }
        let last_of = |ending: &Ending| {
            let earliest = (start + self.room * ending.quarters / 4).max(unseen + 1);
            (earliest..=limit).rfind(|&gap| self.gaps.has(gap, ending.pause))
        };
        match self.cuts.endings().iter().find_map(last_of) {
            Some(end) => self.before_blanks(end, unseen + 1),
            None => limit,
        }
    }

    /// Where the next chunk starts. Its overlap gives way to its first new word or sentence.
    fn start_after(&mut self, last: Range<usize>, unseen: usize, overlap: usize) -> Result<usize> {
        if overlap == 0 {
            return Ok(unseen);
        }
        let (gaps, unit) = (self.gaps, self.cuts.unit());
        let mut ends = unseen + 1..=self.last_gap.min(unseen + self.room);
        let needed = ends.find(|&gap| gap == self.last_gap || gaps.has(gap, unit));
        let needed = needed.unwrap_or(unseen + 1);
        let earliest = (last.start + 1)
            .max(last.end.saturating_sub(overlap))
            .max(needed.saturating_sub(self.room));
        for start in earliest..last.end {
            if !gaps.has(start, unit) || self.is_left_out(start) {
                continue;
            }
            let shared = start..last.end;
            if self.cuts == Cuts::Sentences && self.count_alone(shared)? > overlap {
                continue;
            }
            if self.count_alone(start..needed)? <= self.room {
                return Ok(start);
            }
        }
        Ok(unseen)
    }

    fn push_chunk(&mut self, start: usize, unseen: usize) -> Result<Range<usize>> {
        let mut limit = start + self.room;
        loop {
            let end = self.best_end(start, unseen, limit);
            let excess = self.count_alone(start..end)?.saturating_sub(self.room);
            let is_sound = excess == 0 && self.gaps.has(end, Pause::Character);
            if excess > 0 && end > unseen + 1 {
                limit = end.saturating_sub(excess.div_ceil(2)).max(unseen + 1);
            } else if !is_sound && start < unseen {
                return self.push_chunk(unseen, unseen);
            } else if !is_sound && self.cuts == Cuts::Sentences {
                return Err(Error::data(format!(
                    "one character takes more than the {} token(s) that a window has for text; raise ⟦context_size⟧",
                    self.room
                )));
            } else {
                self.record(start..end);
                return Ok(start..end);
            }
        }
    }

    /// Whether these tokens are known to be those of their text by itself.
    fn stand_alone(&self, tokens: &Range<usize>, bytes: &Range<usize>, text: &str) -> bool {
        let is_between_words =
            |gap| self.gaps.has(gap, Pause::Word) && self.gaps.has(gap, Pause::Space);
        let lies_within =
            |&[start, end]: &[u32; 2]| bytes.start <= start as usize && end as usize <= bytes.end;
        let offsets = &self.gaps.tokens.offsets[tokens.clone()];
        let mut outermost = offsets.first().into_iter().chain(offsets.last());
        let is_whole_text = bytes.len() == text.len() && tokens.len() == self.gaps.tokens.len();
        (is_whole_text && self.source.layout.prefix.is_none())
            || (self.source.ignores_white_space()
                && is_between_words(tokens.start)
                && is_between_words(tokens.end)
                && outermost.all(lies_within))
    }

    /// How many tokens the text of these takes by itself. `alone` then has them, or is empty if they are these.
    fn count_alone(&mut self, tokens: Range<usize>) -> Result<usize> {
        self.alone.clear();
        let bytes = self.gaps.bytes_of(tokens.clone());
        let text = self.gaps.text;
        let Some(text) = text.filter(|text| !self.stand_alone(&tokens, &bytes, text)) else {
            return Ok(tokens.len());
        };
        let chunk = &text[bytes.clone()];
        let count = self
            .source
            .tokenize_chunk(chunk, self.is_first, &mut self.alone)?;
        for offset in self.alone.tokens.offsets.as_flattened_mut() {
            *offset += bytes.start as u32;
        }
        Ok(count)
    }

    /// A chunk of whole sentences has the tokens of its text by itself, which [`count_alone`](Self::count_alone) has
    /// just found. Only those at its edges are stored, since windows may overlap almost wholly.
    fn record(&mut self, mut tokens: Range<usize>) {
        if self.gaps.text.is_some() {
            let bytes = self.gaps.bytes_of(tokens.clone());
            self.out.bounds.push([bytes.start as u32, bytes.end as u32]);
        }
        if self.cuts == Cuts::Sentences {
            let mut edges = Edges::default();
            if self.alone.tokens.len() > 0 {
                let (own, shared) = self.shared_middle(tokens.clone());
                edges.head = self.store_edge(0..own.start, &tokens);
                edges.tail = self.store_edge(own.end..self.alone.tokens.len(), &tokens);
                tokens = shared;
            }
            self.out.edges.push(edges);
        }
        self.out.ranges.push(tokens);
    }

    /// The first run of tokens that the chunk alone has in common with the whole text, and its place in each.
    fn shared_middle(&self, within: Range<usize>) -> (Range<usize>, Range<usize>) {
        let (alone, whole) = (&self.alone.tokens, self.gaps.tokens);
        let are_same = |&(own, other): &(usize, usize)| {
            alone.ids[own] == whole.ids[other] && alone.offsets[own] == whole.offsets[other]
        };
        let (mut own, mut other) = (0, within.start);
        while own < alone.len() && other < within.end && !are_same(&(own, other)) {
            match alone.offsets[own][1] <= whole.offsets[other][1] {
                true => own += 1,
                false => other += 1,
            }
        }
        let pairs = (own..alone.len()).zip(other..within.end);
        let length = pairs.take_while(are_same).count();
        (own..own + length, other..other + length)
    }

    /// Each token takes the number of the word that it lies in, among the words of the whole text.
    fn store_edge(&mut self, own: Range<usize>, chunk: &Range<usize>) -> Range<u32> {
        let stored = &mut self.out.edge_tokens;
        let first = stored.tokens.len();
        stored.extend_from(&self.alone, own);
        let whole = self.gaps.tokens;
        let offsets = &whole.offsets[chunk.clone()];
        let placed = stored.tokens.words[first..].iter_mut();
        for (word, [start, _]) in placed.zip(&stored.tokens.offsets[first..]) {
            let earlier = offsets.partition_point(|[_, end]| end <= start);
            let holder = (chunk.start + earlier).min(chunk.end.saturating_sub(1));
            let number = whole
                .words
                .get(holder)
                .map_or(0, |word| word & !CONTINUES_WORD);
            *word = number | (*word & CONTINUES_WORD);
        }
        first as u32..stored.tokens.len() as u32
    }
}
