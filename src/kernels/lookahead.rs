//! Tokenizes a run of short rows in one go, before they are asked for one by one.

use arrow_array::Array;

use super::text::Texts;
use crate::error::Result;
use crate::tokenizer::encoder::Encoder;
use crate::tokenizer::joined::{Joined, JoinedTokens, SHORT_TEXT_BYTES};
use crate::tokenizer::text::Text;

/// Enough for several windows, and few enough that their ids stay in the processor's cache.
const RUN_BYTES: usize = 15 << 10;
/// A bad row wastes the copy of the rows after it.
const RUN_ROWS: usize = 512;

pub(super) struct Lookahead<'a> {
    pub texts: Texts<'a>,
    prefix: &'a str,
    rows: usize,
    /// The row of the run's first text.
    first: usize,
    run: Joined,
    tokens: JoinedTokens,
}

impl<'a> Lookahead<'a> {
    pub fn new(array: &'a dyn Array, prefix: &'a str) -> Result<Self> {
        Ok(Self {
            texts: Texts::new(array)?,
            prefix,
            rows: array.len(),
            first: 0,
            run: Joined::default(),
            tokens: JoinedTokens::default(),
        })
    }

    #[inline(always)]
    pub fn get(&mut self, row: usize, encoder: &mut Encoder) -> Result<Option<Text<'_>>> {
        if !(self.first..self.first + self.run.len()).contains(&row) {
            self.start_run(row, encoder);
        }
        match Self::in_run(&self.run, &self.tokens, row - self.first) {
            Some(Text::Tokenized(text, tokens)) => {
                Ok(Some(Text::Tokenized(&text[self.prefix.len()..], tokens)))
            }
            _ => self.texts.get(row),
        }
    }

    /// A row whose tokens are known already, where there is no prefix.
    #[inline(always)]
    pub fn tokenized(&self, row: usize) -> Option<Text<'_>> {
        Self::in_run(&self.run, &self.tokens, row.wrapping_sub(self.first))
    }

    #[inline(always)]
    fn in_run<'run>(
        run: &'run Joined,
        tokens: &'run JoinedTokens,
        index: usize,
    ) -> Option<Text<'run>> {
        let tokens = (index < run.len()).then(|| tokens.get(index))??;
        Some(Text::Tokenized(run.get(index), tokens))
    }

    /// The run ends at the first row that is long, null or bad.
    fn start_run(&mut self, first: usize, encoder: &mut Encoder) {
        self.first = first;
        self.run.clear();
        let Some(strings) = self.texts.plain().filter(|_| encoder.takes_joined()) else {
            return;
        };
        let short = |row| {
            strings
                .raw(row)
                .filter(|text| text.len() <= SHORT_TEXT_BYTES)
        };
        self.run.fill(
            self.prefix,
            (first..self.rows).take(RUN_ROWS).map_while(short),
            RUN_BYTES,
        );
        if self.run.len() > 1 {
            encoder.tokenize_joined(&self.run, &mut self.tokens);
        } else {
            self.run.clear();
        }
    }
}
