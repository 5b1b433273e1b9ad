//! Tokenizes a run of short rows in one go, before they are asked for one by one.

use arrow_array::Array;

use super::text::Texts;
use crate::error::Result;
use crate::tokenizer::encoder::{Encoder, Text};
use crate::tokenizer::joined::{Joined, JoinedTokens, SHORT_TEXT_BYTES};

/// Enough for several windows, and few enough that their ids stay in the processor's cache.
const RUN_BYTES: usize = 8 << 10;

pub(super) struct Lookahead<'a> {
    pub texts: Texts<'a>,
    rows: usize,
    /// The row of the run's first text.
    first: usize,
    run: Joined,
    tokens: JoinedTokens,
}

impl<'a> Lookahead<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        Ok(Self {
            texts: Texts::new(array)?,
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
        let index = row - self.first;
        if index < self.run.len()
            && let Some(tokens) = self.tokens.get(index)
        {
            return Ok(Some(Text::Tokenized(self.run.get(index), tokens)));
        }
        self.texts.get(row)
    }

    /// The run ends at the first row that is long, null or bad.
    fn start_run(&mut self, first: usize, encoder: &mut Encoder) {
        self.first = first;
        self.run.clear();
        let Some(strings) = self.texts.plain().filter(|_| encoder.takes_joined()) else {
            return;
        };
        let short = |row| strings.get_within(row, SHORT_TEXT_BYTES);
        for text in (first..self.rows).map_while(short) {
            self.run.push(text);
            if self.run.bytes() >= RUN_BYTES {
                break;
            }
        }
        if self.run.len() > 1 {
            encoder.tokenize_joined(&self.run, &mut self.tokens);
        } else {
            self.run.clear();
        }
    }
}
