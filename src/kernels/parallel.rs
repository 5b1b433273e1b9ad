//! One call on several threads.

use std::sync::{Mutex, PoisonError};

use arrow_array::{Array, StructArray};

use super::batch::Input;
use super::encode::{Unpadded, one_to_one};
use super::text::Texts;
use crate::error::{Error, Result};
use crate::tokenizer::rows::Pad;
use crate::{EncodeOptions, Tokenizer};

/// A piece of the input has about this much text, which repays a thread.
const PIECE_BYTES: usize = 1 << 20;

/// The cores that this process may use, by its affinity and its container's quota.
pub fn available_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Maps items in their order, on the calling thread and as many others as it can start, up to `threads` in all.
/// No thread outlives the call, so a later `fork` is safe.
pub fn map_on_threads<T: Send, R: Send>(
    items: Vec<T>,
    threads: usize,
    map: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let mut results = Vec::from_iter(items.iter().map(|_| None));
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        while let Some((item, result)) = next() {
            *result = Some(map(item));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            if std::thread::Builder::new()
                .spawn_scoped(scope, work)
                .is_err()
            {
                break;
            }
        }
        work();
    });
    results.into_iter().flatten().collect()
}

/// [`encode`](super::encode()) on up to `threads` threads, or with `None` on each core that the process may use.
///
/// It gives the same rows, in order, as one or more arrays. So the whole may exceed the size of one Arrow array.
///
/// ```
/// use arrow_array::{Array, StringArray};
/// use wordpiece_arrow::{EncodeOptions, Tokenizer, kernels};
///
/// let texts = StringArray::from(vec!["A red fox"; 1000]);
/// let parts = kernels::encode_parallel(&Tokenizer::default(), &texts, &EncodeOptions::new(), None)?;
/// assert_eq!(parts.iter().map(|part| part.len()).sum::<usize>(), 1000);
/// # Ok::<(), wordpiece_arrow::Error>(())
/// ```
pub fn encode_parallel<'a>(
    tokenizer: &Tokenizer,
    input: impl Into<Input<'a>>,
    options: &EncodeOptions,
    threads: Option<usize>,
) -> Result<Vec<StructArray>> {
    let input = input.into();
    let threads = threads.unwrap_or_else(available_cores);
    if threads == 0 {
        return Err(Error::usage("⟦threads⟧ must be at least 1"));
    }
    let layout = one_to_one(tokenizer, input, options)?;
    let rows = input.text.len();
    let step = rows_per_piece(input)?;
    let starts = Vec::from_iter((0..rows.max(1)).step_by(step));
    let pieces = map_on_threads(starts, threads, |start| {
        let slice = |array: &dyn Array| array.slice(start, step.min(rows - start));
        let text = slice(input.text);
        let pair = input.pair.map(slice);
        let labels = input.labels.map(slice);
        let input = Input {
            text: &text,
            pair: pair.as_deref(),
            labels: labels.as_deref(),
        };
        let mut piece = Unpadded::new(tokenizer, &layout, input)
            .map_err(|error| error.after_rows(start as u64))?;
        for row in &mut piece.encoded.rows.rows {
            row.source += start as u32;
        }
        Ok(piece)
    });
    let pieces: Vec<Unpadded> = pieces.into_iter().collect::<Result<_>>()?;
    let pads = pieces.iter().map(|piece| layout.pad(&piece.encoded.rows));
    let pad = pads.max_by_key(|pad| pad.at_least).unwrap_or(Pad::NONE);
    let finish = |piece: Unpadded| piece.into_struct(pad, input.labels.is_some(), &layout);
    map_on_threads(pieces, threads, finish)
        .into_iter()
        .collect()
}

fn rows_per_piece(input: Input) -> Result<usize> {
    let mut bytes = 0;
    for texts in [input.text].into_iter().chain(input.pair) {
        bytes += Texts::new(texts)?.bytes();
    }
    Ok(input.text.len().div_ceil(bytes / PIECE_BYTES + 1).max(1))
}
