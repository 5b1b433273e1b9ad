//! Training BPE, Unigram, word-level and character-level vocabularies, with the `tokenizers` crate.
//!
//! All see the words that BERT's normalizer and pre-tokenizer make. Subwords mark the start of a
//! word with `▁`, as SentencePiece does.

use std::collections::HashSet;

use serde_json::{Value, json};
use tokenizers::AddedToken;
use tokenizers::models::bpe::{BPE, BpeTrainer};
use tokenizers::models::unigram::{Unigram, UnigramTrainer};

use super::{Algorithm, Trainer, UNKNOWN, characters_by_frequency, too_small};
use crate::Tokenizer;
use crate::error::{Error, ErrorKind, Result, contain_panic};

const WORD_START: char = '▁';

impl Trainer {
    pub(super) fn train_other_family(&self, mut words: Vec<(String, u64)>) -> Result<Tokenizer> {
        let special = self.all_special_tokens();
        if self.options.algorithm != Algorithm::Word {
            for (word, _) in words
                .iter_mut()
                .filter(|(word, _)| !word.starts_with(WORD_START))
            {
                word.insert(0, WORD_START);
            }
        }
        let characters = characters_by_frequency(&words);
        let needed = special.len()
            + if matches!(self.options.algorithm, Algorithm::Bpe | Algorithm::Unigram) {
                characters.len()
            } else {
                1
            };
        if self.vocab_size < needed {
            return Err(too_small(self.vocab_size, needed));
        }
        let most_frequent = |entries: Vec<(String, u64)>| -> Value {
            let frequent = entries.into_iter().filter(|(token, count)| {
                *count >= self.options.min_frequency && !special.contains(token)
            });
            special
                .iter()
                .cloned()
                .chain(frequent.map(|(token, _)| token))
                .take(self.vocab_size)
                .zip(0..)
                .collect()
        };
        let model = match self.options.algorithm {
            Algorithm::Bpe => self.bpe(&words),
            Algorithm::Unigram => self.unigram(&words),
            Algorithm::Word => Ok(
                json!({"type": "WordLevel", "unk_token": UNKNOWN, "vocab": most_frequent(words.clone())}),
            ),
            _ => {
                let characters = characters
                    .iter()
                    .map(|(c, count)| (c.to_string(), *count))
                    .collect();
                Ok(
                    json!({"type": "BPE", "unk_token": UNKNOWN, "vocab": most_frequent(characters), "merges": []}),
                )
            }
        }?;
        // BERT's tokenizer on the special tokens alone has the normalizer and the template, with the same ids.
        let mut file: Value =
            serde_json::from_str(&self.bert_on(special)?.to_json()).map_err(Error::data)?;
        let marker = json!({"type": "Metaspace", "replacement": WORD_START, "prepend_scheme": "always", "split": false});
        (file["model"], file["decoder"]) = (model, Value::Null);
        if self.options.algorithm != Algorithm::Word {
            file["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": [{"type": "BertPreTokenizer"}, marker]});
            file["decoder"] = marker;
        }
        file.sort_all_objects();
        Tokenizer::builder().build_from_json(&file.to_string(), None)
    }

    fn as_added_tokens(&self) -> Vec<AddedToken> {
        self.all_special_tokens()
            .into_iter()
            .map(|token| AddedToken::from(token, true))
            .collect()
    }

    fn bpe(&self, words: &[(String, u64)]) -> Result<Value> {
        let trainer = BpeTrainer::builder()
            .vocab_size(self.vocab_size)
            .min_frequency(self.options.min_frequency.div_ceil(divisor(words)))
            .special_tokens(self.as_added_tokens());
        let counts = within_31_bits(words)
            .map(|(word, count)| (word.into(), count.into()))
            .collect();
        let mut model = BPE::default();
        let trainer = trainer.show_progress(false).build();
        contain_panic(ErrorKind::Data, || {
            trainer.do_train(&counts, &mut model).map_err(Error::data)
        })?;
        model.unk_token = Some(UNKNOWN.into());
        serde_json::to_value(model).map_err(Error::data)
    }

    fn unigram(&self, words: &[(String, u64)]) -> Result<Value> {
        let mut trainer = UnigramTrainer::builder();
        trainer
            .vocab_size(self.vocab_size as u32)
            .special_tokens(self.as_added_tokens())
            .unk_token(Some(UNKNOWN.into()))
            .show_progress(false);
        let counts = within_31_bits(words)
            .map(|(word, count)| (word.to_owned(), count))
            .collect();
        let mut model = Unigram::default();
        let trainer = trainer.build().map_err(Error::usage)?;
        let train = || {
            contain_panic(ErrorKind::Data, || {
                trainer.do_train(counts, &mut model).map_err(Error::data)
            })
        };
        // On several threads its sums of floats would depend on their number and their timing.
        let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build();
        one_thread
            .map_err(|error| Error::from_source(ErrorKind::Io, error))?
            .install(train)?;
        let mut pieces = Vec::from_iter(model.iter().cloned());
        settle_order(&mut pieces[self.all_special_tokens().len()..]);
        let mut model = serde_json::to_value(model).map_err(Error::data)?;
        model["vocab"] = json!(pieces);
        Ok(model)
    }
}

/// Undoes what the crate's Unigram trainer leaves to the order of a hash set. It gives the characters that
/// training dropped the lowest score plus a growing penalty, and sorts the pieces by their scores alone.
fn settle_order(pieces: &mut [(String, f64)]) {
    const PENALTY_STEP: f64 = 0.0001;
    let by_score = |a: &(String, f64), b: &(String, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    pieces.sort_by(by_score);
    let lowest = pieces.last().map_or(0.0, |(_, score)| *score);
    let penalties = std::iter::successors(Some(0.0), |penalty| Some(penalty + PENALTY_STEP));
    let penalized: HashSet<u64> = penalties
        .take(pieces.len())
        .map(|penalty| (lowest + penalty).to_bits())
        .collect();
    let was_dropped = |(piece, score): &&mut (String, f64)| {
        piece.chars().count() == 1 && penalized.contains(&score.to_bits())
    };
    let dropped = Vec::from_iter(
        pieces
            .iter_mut()
            .filter(was_dropped)
            .map(|(piece, _)| piece),
    );
    let mut characters = Vec::from_iter(dropped.iter().map(|piece| piece.to_string()));
    characters.sort();
    for (piece, character) in dropped.into_iter().zip(characters) {
        *piece = character;
    }
    pieces.sort_by(by_score);
}

/// The crate's trainers add counts up in 32 bits, so those of a large corpus are scaled down.
fn divisor(words: &[(String, u64)]) -> u64 {
    let total: u128 = words
        .iter()
        .map(|(word, count)| u128::from(*count) * word.len() as u128)
        .sum();
    total.div_ceil(1 << 30).clamp(1, u64::MAX.into()) as u64
}

fn within_31_bits(words: &[(String, u64)]) -> impl Iterator<Item = (&str, u32)> {
    let divisor = divisor(words);
    words
        .iter()
        .map(move |(word, count)| (word.as_str(), count.div_ceil(divisor) as u32))
}
