//! The search of many words at once.
//!
//! One word's search waits for each node of the trie in turn, and then for a branch on it. Here all walks take
//! one step at a time, so their waits overlap, and no branch depends on what they find.

use std::hint::select_unpredictable;

use super::{Step, Unigram};
use crate::tokenizer::pretokenize::simd::Cpu;

/// A walk down the trie, from one character on.
#[derive(Clone, Copy, Default)]
struct Walk {
    start: u32,
    /// Where the node of its next character would be.
    slot: u32,
}

/// A piece that occurs in a word.
#[derive(Clone, Copy, Default)]
struct Edge {
    start: u32,
    step: Step,
}

/// Words end to end. Each has one more position after it, where its path ends.
#[derive(Default)]
pub(in crate::tokenizer) struct WordBatch {
    codes: Vec<u32>,
    /// Where each word starts.
    starts: Vec<u32>,
    walks: Vec<Walk>,
    /// By length, as they are found. Only the first `found` count.
    edges: Vec<Edge>,
    found: usize,
    by_start: Vec<Edge>,
    /// By position, where its edges go in `by_start`.
    places: Vec<u32>,
    /// By position, the score and the last step of the best path that ends there.
    scores: Vec<f64>,
    steps: Vec<Step>,
}

/// Makes room without clearing what a buffer holds already.
#[inline(always)]
fn at_least<T: Clone + Default>(buffer: &mut Vec<T>, length: usize) -> &mut [T] {
    if buffer.len() < length {
        buffer.resize(length, T::default());
    }
    &mut buffer[..length]
}

impl WordBatch {
    pub fn clear(&mut self) {
        self.codes.clear();
        self.starts.clear();
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    #[inline(always)]
    pub fn start_word(&mut self) {
        self.starts.push(self.codes.len() as u32);
    }

    #[inline(always)]
    pub fn push(&mut self, model: &Unigram, c: char) {
        self.codes.push(model.code(c));
    }

    #[inline(always)]
    pub fn end_word(&mut self, model: &Unigram) {
        self.codes.push(model.trie.code_of_none());
    }

    #[inline(always)]
    pub fn search(&mut self, cpu: impl Cpu, model: &Unigram) {
        self.find_edges(cpu, model);
        self.sort_edges(cpu, model);
        self.relax(model);
    }

    #[inline(always)]
    fn find_edges(&mut self, cpu: impl Cpu, model: &Unigram) {
        let trie = model.trie.walker(0);
        let codes = &self.codes[..];
        let last = codes.len().saturating_sub(1);
        let walks = at_least(&mut self.walks, codes.len());
        let edges = at_least(&mut self.edges, last);
        // Every position has an edge of one character, which may be unknown.
        let mut alive = 0;
        for ((start, pair), edge) in (0..).zip(codes.windows(2)).zip(edges) {
            let arrival = trie.step(trie.root() + pair[0], pair[0]);
            let id = select_unpredictable(arrival.ends_piece, arrival.id, model.uncovered());
            *edge = Edge {
                start,
                step: Step::new(id, 1),
            };
            walks[alive] = Walk {
                start,
                slot: arrival.base + pair[1],
            };
            alive += usize::from(arrival.exists);
        }
        let mut found = last;
        let mut length = 1;
        while alive > 0 {
            let edges = at_least(&mut self.edges, found + alive);
            let walking = std::mem::take(&mut alive);
            for walk in &walks[..walking] {
                trie.prefetch(cpu, walk.slot);
            }
            for index in 0..walking {
                let Walk { start, slot } = walks[index];
                let at = start as usize + length;
                let arrival = trie.step(slot, codes[at]);
                edges[found] = Edge {
                    start,
                    step: Step::new(arrival.id, length + 1),
                };
                found += usize::from(arrival.ends_piece);
                walks[alive] = Walk {
                    start,
                    slot: arrival.base + codes[last.min(at + 1)],
                };
                alive += usize::from(arrival.exists);
            }
            length += 1;
        }
        self.found = found;
    }

    #[inline(always)]
    fn sort_edges(&mut self, cpu: impl Cpu, model: &Unigram) {
        let edges = &self.edges[..self.found];
        let places = at_least(&mut self.places, self.codes.len());
        places.fill(0);
        for edge in edges {
            places[edge.start as usize] += 1;
            cpu.prefetch(&model.scores[edge.step.id() as usize]);
        }
        let mut total = 0;
        for place in places.iter_mut() {
            total += std::mem::replace(place, total);
        }
        let by_start = at_least(&mut self.by_start, self.found);
        for &edge in edges {
            let place = &mut places[edge.start as usize];
            by_start[*place as usize] = edge;
            *place += 1;
        }
    }

    /// In a tie the path that was found first stays.
    #[inline(always)]
    fn relax(&mut self, model: &Unigram) {
        let scores = at_least(&mut self.scores, self.codes.len());
        let steps = at_least(&mut self.steps, self.codes.len());
        scores.fill(f64::NEG_INFINITY);
        for &start in &self.starts {
            scores[start as usize] = 0.0;
        }
        // The edge from one word's end to the next one's start must never win.
        for &start in self.starts.iter().skip(1) {
            let place = self.places[start as usize - 1] as usize - 1;
            self.by_start[place].step = Step::new(model.impossible(), 1);
        }
        let of_piece = &model.scores[..];
        for &Edge { start, step } in &self.by_start[..self.found] {
            let end = start as usize + step.characters();
            let total = of_piece[step.id() as usize] + scores[start as usize];
            let best = scores[end];
            // A mask from the sign of the difference, since the compiler makes a branch of a comparison.
            let better = ((best - total).to_bits() as i64 >> 63) as u32;
            steps[end].0 ^= (steps[end].0 ^ step.0) & better;
            scores[end] = if total > best { total } else { best };
        }
    }

    /// Appends the ids of a word that has been searched. They are wrong if this says that any is unknown.
    #[inline(always)]
    pub fn append_ids(&self, model: &Unigram, word: usize, out: &mut Vec<u32>) -> Coverage {
        let start = self.starts[word] as usize;
        let next = self.starts.get(word + 1);
        let mut end = next.map_or(self.codes.len(), |&next| next as usize) - 1;
        let first = out.len();
        let mut has_unknown = false;
        while end > start {
            let step = self.steps[end];
            has_unknown |= (step.id() == model.uncovered()) | (step.id() == model.unknown);
            out.push(step.id());
            end -= step.characters();
        }
        out[first..].reverse();
        if has_unknown {
            Coverage::HasUnknown
        } else {
            Coverage::Whole
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tokenizer) enum Coverage {
    Whole,
    HasUnknown,
}
