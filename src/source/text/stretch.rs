//! A stretch of a large text file. It starts and ends after an LF, which ends a line under any rule.

use std::ops::Range;

use bytes::Bytes;

use super::ends::with_whole_line_ends;
use crate::error::Result;
use crate::source::bytes::ByteStream;
use crate::source::options::LineEnds;
use crate::storage::PinnedFile;
use crate::storage::blocks::Blocks;

/// The last line of a stretch is followed in reads of this size.
const TAIL_BLOCK_BYTES: u64 = 256 << 10;

/// The number of lines in a stretch. It blocks.
pub(crate) fn count_lines(
    file: &PinnedFile,
    stretch: Range<u64>,
    line_ends: LineEnds,
) -> Result<u64> {
    let blocks = with_whole_line_ends(stretch_of(file, stretch));
    blocks
        .map(|block| Ok(line_ends.count(&block?) as u64))
        .sum()
}

/// The lines that start within a stretch of a file, to their ends.
pub(super) fn stretch_of(file: &PinnedFile, stretch: Range<u64>) -> ByteStream {
    Box::new(StretchReader {
        // A line starts here if the byte before is a line end.
        within: Blocks::ahead(file, stretch.start.saturating_sub(1)..stretch.end - 1),
        beyond: Blocks::on_demand(file, stretch.end - 1..file.size(), TAIL_BLOCK_BYTES),
        state: if stretch.start == 0 {
            StretchState::InOwnLines
        } else {
            StretchState::InEarlierLine
        },
    })
}

#[derive(PartialEq)]
enum StretchState {
    InEarlierLine,
    InOwnLines,
    Ended,
}

struct StretchReader {
    within: Blocks,
    beyond: Blocks,
    state: StretchState,
}

impl StretchReader {
    fn next_block(&mut self) -> Result<Option<Bytes>> {
        while let Some(mut block) = self.within.next().transpose()? {
            if self.state == StretchState::InOwnLines {
                return Ok(Some(block));
            }
            if let Some(end) = memchr::memchr(b'\n', &block) {
                self.state = StretchState::InOwnLines;
                return Ok(Some(block.split_off(end + 1)));
            }
        }
        if self.state != StretchState::InOwnLines {
            return Ok(None);
        }
        let Some(mut block) = self.beyond.next().transpose()? else {
            return Ok(None);
        };
        if let Some(end) = memchr::memchr(b'\n', &block) {
            block.truncate(end + 1);
            self.state = StretchState::Ended;
        }
        Ok(Some(block))
    }
}

impl Iterator for StretchReader {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_block().transpose()
    }
}
