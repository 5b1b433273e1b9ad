//! Looks a window's spans up in the table.

use super::entry::Packed;
use super::keys::{Keys, LOOK_AHEAD, SEPARATOR_KEY, place_of};
use super::lines::Line;
use super::shelf::Shelf;
use super::stage::Stage;
use crate::tokenizer::pretokenize::simd::Cpu;
use crate::tokenizer::pretokenize::spans::{Spans, WINDOW};

/// A span that the table lacks.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Miss {
    pub span: u16,
    /// The number of staged tokens before it.
    pub staged: u16,
}

/// The working arrays of one window. They lie together, so that one register finds them all.
#[derive(bytemuck::Zeroable)]
pub(super) struct Probe {
    pub spans: Spans,
    pub keys: Keys,
    pub stage: Stage,
    pub misses: [Miss; WINDOW],
}

/// How much a probe has filled in.
#[derive(Clone, Copy)]
pub(super) struct Probed {
    pub staged: usize,
    pub misses: usize,
}

impl Probe {
    /// Stages the tokens of those of the first `count` spans that `lines` has, and lists the others. The window starts
    /// at byte `base` of the caller's text.
    #[inline(always)]
    pub fn look_up<const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        lines: &mut [Line],
        shelf: &Shelf,
        count: usize,
        base: u32,
    ) -> Probed {
        let size = lines.len();
        for &hash in &self.keys.hashes[..LOOK_AHEAD.min(count)] {
            cpu.prefetch(lines, place_of(hash, size));
        }
        let mut staged = 0;
        let mut misses = 0;
        for span in 0..count.min(WINDOW) {
            cpu.prefetch(lines, place_of(self.keys.hashes[span + LOOK_AHEAD], size));
            let key = &self.keys.keys[span];
            let hash = self.keys.hashes[span];
            let line = &mut lines[place_of(hash, size)];
            if !line.0[0].serves::<SPANS>(key) {
                std::hint::cold_path();
                if line.0[1].serves::<SPANS>(key) {
                    line.0.swap(0, 1);
                } else if self.spans.has_separators && *key == SEPARATOR_KEY {
                    line.push_front(*key, Packed::END_OF_TEXT);
                } else {
                    shelf.prefetch_slot(cpu, hash);
                    self.misses[misses % WINDOW] = Miss {
                        span: span as u16,
                        staged: staged as u16,
                    };
                    misses += 1;
                    continue;
                }
            }
            let start = base + u32::from(self.spans.starts[span]);
            staged = self.stage.put::<SPANS>(staged, &line.0[0].tokens, start);
        }
        if SPANS {
            self.stage.unpack(staged);
        }
        Probed { staged, misses }
    }
}
