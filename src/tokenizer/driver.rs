//! What every native family shares: cutting out added tokens, choosing the instruction set, and lending
//! each thread its scratch space.

use std::sync::Mutex;
use std::thread::{self, ThreadId};

use super::added::{self, Fragment, Matcher};
use super::cache::{Growth, SpanCache};
use super::joined::{Joined, JoinedTokens};
use super::pretokenize::simd::{Cpu, Native, Portable};
use super::tokens::Tokens;
use crate::error::{Error, Result};

/// The buffers that a longer text may have grown are given back.
const HUGE_TEXT_BYTES: usize = 1 << 20;

/// A stretch of a text that holds none of the added tokens which are matched as written.
#[derive(Clone, Copy)]
pub(super) struct Passage<'a> {
    pub text: &'a str,
    /// Where it starts in its text.
    pub base: usize,
    /// Special tokens are plain text.
    pub skip_special: bool,
    /// It gets a space before it, whatever the pre-tokenizer says.
    #[cfg_attr(not(feature = "subwords"), expect(dead_code))]
    pub adds_space: bool,
}

/// A normalizer, a pre-tokenizer and a model, which are compiled into one loop.
pub(super) trait Family {
    /// One thread's buffers.
    type Workspace: Default;

    /// The dearer a miss, the sooner a large table is worth its memory.
    const CACHE_GROWTH: Growth;

    /// Appends the passage's tokens, with byte offsets if `SPANS`. It may stop once `out` holds `stop`.
    fn encode<const SPANS: bool>(
        &self,
        cpu: impl Cpu,
        scratch: &mut Scratch<Self::Workspace>,
        passage: Passage,
        stop: usize,
        out: &mut Tokens,
    );

    /// Why the tokens since the workspace was new cannot be trusted.
    fn failure(_: &Self::Workspace) -> Option<&Error> {
        None
    }

    /// Whether [`encode_joined`](Self::encode_joined) can serve a caller, who wants offsets if `spans`.
    fn takes_joined(&self, spans: bool) -> bool;

    /// Finds the tokens of short texts, as if none held an added token that is matched as written.
    fn encode_joined<const SPANS: bool>(
        &self,
        cpu: impl Cpu,
        scratch: &mut Scratch<Self::Workspace>,
        texts: &Joined,
        out: &mut JoinedTokens,
    );
}

pub(super) struct Scratch<W> {
    pub cache: SpanCache,
    pub workspace: W,
    /// The thread whose processor is likeliest to have the cache at hand.
    last_user: ThreadId,
}

impl<W: Default> Scratch<W> {
    pub fn new(growth: Growth) -> Result<Box<Self>> {
        Ok(Box::new(Self {
            cache: SpanCache::new(growth)?,
            workspace: W::default(),
            last_user: thread::current().id(),
        }))
    }

    /// After a failure it starts afresh, since the cache may hold wrong tokens.
    #[inline(always)]
    fn check<F: Family<Workspace = W>>(&mut self) -> Result<()> {
        let Some(failure) = F::failure(&self.workspace).cloned() else {
            return Ok(());
        };
        self.cache = SpanCache::new(F::CACHE_GROWTH)?;
        self.workspace = W::default();
        Err(failure)
    }
}

pub(super) struct Driver<W> {
    /// The added tokens that are matched as written.
    pub raw_tokens: Option<Matcher>,
    /// The scratch spaces that no thread is using.
    idle: Mutex<Vec<Box<Scratch<W>>>>,
}

impl<W: Default> Driver<W> {
    pub fn new(raw_tokens: Option<Matcher>) -> Self {
        Self {
            raw_tokens,
            idle: Mutex::default(),
        }
    }

    /// Lends a thread the cache that it had last, or else another warm one, or a new one when all are in use.
    pub fn session<'a, F: Family<Workspace = W>>(
        &'a self,
        family: &'a F,
    ) -> Result<Session<'a, F>> {
        let user = thread::current().id();
        let take = |idle: &mut Vec<Box<Scratch<W>>>| {
            let own = idle.iter().rposition(|scratch| scratch.last_user == user);
            let mut scratch = idle.swap_remove(own.or(idle.len().checked_sub(1))?);
            scratch.last_user = user;
            Some(scratch)
        };
        let warm = self.with_idle(take).flatten();
        Ok(Session {
            driver: self,
            family,
            adds_space: false,
            scratch: Some(warm.map_or_else(|| Scratch::new(F::CACHE_GROWTH), Ok)?),
        })
    }

    /// Never waits for long: after a `fork`, the lock's holder may not exist.
    fn with_idle<R>(&self, work: impl FnOnce(&mut Vec<Box<Scratch<W>>>) -> R) -> Option<R> {
        let attempt = |_| {
            self.idle
                .try_lock()
                .inspect_err(|_| std::hint::spin_loop())
                .ok()
        };
        (0..10_000)
            .find_map(attempt)
            .map(|mut idle| work(&mut idle))
    }
}

/// A family and one thread's scratch space, which goes back to the driver on drop.
pub(super) struct Session<'a, F: Family> {
    driver: &'a Driver<F::Workspace>,
    family: &'a F,
    /// That of its passages.
    pub adds_space: bool,
    pub scratch: Option<Box<Scratch<F::Workspace>>>,
}

impl<F: Family> Session<'_, F> {
    /// Appends the tokens of `text`, with byte offsets if `SPANS`. It may stop once `out` holds `stop`.
    pub fn tokenize<const SPANS: bool>(
        &mut self,
        text: &str,
        skip_special: bool,
        stop: usize,
        out: &mut Tokens,
    ) -> Result<()> {
        if let Some(native) = Native::detect() {
            return self.tokenize_on::<SPANS>(native, text, skip_special, stop, out);
        }
        self.tokenize_on::<SPANS>(Portable, text, skip_special, stop, out)
    }

    pub fn takes_joined(&self, spans: bool) -> bool {
        self.family.takes_joined(spans)
    }

    pub fn tokenize_joined<const SPANS: bool>(&mut self, texts: &Joined, out: &mut JoinedTokens) {
        if let Some(native) = Native::detect() {
            return self.tokenize_joined_on::<SPANS>(native, texts, out);
        }
        self.tokenize_joined_on::<SPANS>(Portable, texts, out);
    }

    fn tokenize_joined_on<const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        texts: &Joined,
        out: &mut JoinedTokens,
    ) {
        out.reset(texts.len());
        if let Some(added) = &self.driver.raw_tokens {
            added.leave_out(texts, out);
        }
        if let Some(scratch) = &mut self.scratch {
            self.family.encode_joined::<SPANS>(cpu, scratch, texts, out);
            // The text that is to blame fails again by itself.
            if scratch.check::<F>().is_err() {
                out.is_left_out.fill(true);
            }
        }
    }

    pub fn tokenize_on<const SPANS: bool>(
        &mut self,
        cpu: impl Cpu,
        text: &str,
        skip_special: bool,
        stop: usize,
        out: &mut Tokens,
    ) -> Result<()> {
        let Some(scratch) = &mut self.scratch else {
            return Ok(());
        };
        added::split(
            self.driver.raw_tokens.as_ref(),
            text,
            skip_special,
            |fragment| {
                match fragment {
                    Fragment::Token(id, range) => {
                        out.push_added::<SPANS>(
                            id,
                            &text[range.clone()],
                            [range.start as u32, range.end as u32],
                        );
                    }
                    Fragment::Text(range) => {
                        let passage = Passage {
                            base: range.start,
                            text: &text[range],
                            skip_special,
                            adds_space: self.adds_space,
                        };
                        self.family
                            .encode::<SPANS>(cpu, scratch, passage, stop, out);
                    }
                }
                out.len() < stop
            },
        );
        scratch.check::<F>()?;
        if text.len() > HUGE_TEXT_BYTES {
            scratch.workspace = F::Workspace::default();
        }
        Ok(())
    }
}

impl<F: Family> Drop for Session<'_, F> {
    fn drop(&mut self) {
        // A panic may have left part of a text in the buffers.
        if let Some(mut scratch) = self.scratch.take().filter(|_| !thread::panicking()) {
            scratch.cache.publish_counts();
            self.driver.with_idle(|idle| idle.push(scratch));
        }
    }
}
