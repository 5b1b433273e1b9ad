//! The older vocabulary files, which leave the pipeline to the model's class: BERT's `vocab.txt`,
//! and the `vocab.json` and `merges.txt` of byte-level BPE.

use serde_json::{Value, json};

use super::class::{Family, ModelClass};
use super::config::Config;
use super::draft::{BertComponents, Components, TokenizerDraft};
use super::sections::{Sections, canonical};
use super::{json, without_bom};
use crate::error::{Error, Result};
use crate::tokenizer::decode::PieceJoiner;
use crate::tokenizer::models::wordpiece::Settings;
use crate::tokenizer::normalize::bert::{Normalizer, for_each_word};
use crate::tokenizer::template::{Template, TrimOffsets};
use crate::tokenizer::vocabulary::Vocabulary;

fn unsupported(what: &str, file: &str) -> Error {
    Error::tokenizer(format!(
        "{what} is not supported with {file}; use the model's tokenizer.json"
    ))
}

fn unsupported_class(class: ModelClass, file: &str) -> Error {
    let name = match class {
        ModelClass::Other(name) => name,
        ModelClass::Known(family) => family.class_name(),
        ModelClass::Generic | ModelClass::Unnamed => "PreTrainedTokenizerFast",
    };
    unsupported(&format!("the tokenizer class or model type {name}"), file)
}

/// BERT's uncased pipeline on a vocabulary, without special tokens.
pub(super) fn bert(vocabulary: Vocabulary, config: &Config) -> Result<TokenizerDraft> {
    config.check_word_splitter()?;
    if !matches!(
        config.class(),
        ModelClass::Unnamed | ModelClass::Known(Family::Bert)
    ) {
        return Err(unsupported_class(config.class(), "vocab.txt"));
    }
    if config.flag("do_basic_tokenize")? == Some(false) {
        return Err(unsupported("do_basic_tokenize: false", "vocab.txt"));
    }
    let settings = Settings {
        normalizer: Normalizer::bert(true, true),
        unknown: 0,
        prefix: "##".into(),
        max_word_chars: 100,
        joiner: Some(PieceJoiner {
            prefix: "##".into(),
            cleanup: true,
        }),
        pieces: vocabulary.len(),
    };
    let components = Components::Bert(BertComponents {
        settings,
        accents_follow_case: true,
    });
    Ok(TokenizerDraft::new(vocabulary, "WordPiece", components))
}

/// Accepts `never_split` where it changes nothing: on added tokens, and on words that stay whole anyway.
pub(super) fn check_never_split(draft: &TokenizerDraft, config: &Config) -> Result<()> {
    let Components::Bert(bert) = &draft.components else {
        return Ok(());
    };
    let words = config.settings["never_split"]
        .as_array()
        .into_iter()
        .flatten();
    for word in words.filter_map(Value::as_str) {
        let mut stays_whole = false;
        let normalized = bert.settings.normalizer.normalize(word);
        for_each_word(&normalized, |_, found| stays_whole |= found == word);
        if !stays_whole && draft.added.values().all(|token| token.content != word) {
            return Err(unsupported(
                &format!("never_split of {word:?}"),
                "vocab.txt",
            ));
        }
    }
    Ok(())
}

/// No byte-level token holds white space, so any kind of it separates them.
fn parse_merges<'a>(text: &'a str, vocabulary: &Vocabulary) -> Result<Vec<(&'a str, &'a str)>> {
    let mut merges = Vec::new();
    let lines = without_bom(text).lines().flat_map(|line| line.split('\r'));
    for (number, line) in (1..).zip(lines) {
        let is_known = |token: &str| vocabulary.id(token).is_some();
        match Vec::from_iter(line.split_ascii_whitespace())[..] {
            [] => {}
            _ if line.starts_with("#version") => {}
            [left, right] if is_known(left) && is_known(right) => merges.push((left, right)),
            _ => {
                return Err(Error::tokenizer(format!(
                    "line {number} of merges.txt is not two tokens of vocab.json with a space between them"
                )));
            }
        }
    }
    // A vocabulary of single bytes needs none.
    if merges.is_empty() && vocabulary.len() > 2 * 256 {
        return Err(Error::tokenizer(
            "merges.txt holds no merges; is it cut short?",
        ));
    }
    Ok(merges)
}

/// A merge that GPT-2's pattern rules out, and those of Qwen and Llama 3 do not: of a punctuation mark and a word.
fn foreign_merge(merges: &[(&str, &str)]) -> Option<String> {
    let is_mark = |c: char| c.is_ascii_punctuation() && c != '\'';
    let is_foreign = |(left, right): &&(&str, &str)| {
        left.ends_with(is_mark) && right.starts_with(|c: char| c.is_ascii_alphabetic())
    };
    let (left, right) = merges.iter().find(is_foreign)?;
    Some(format!("{left}{right}"))
}

/// The family of a byte-level vocabulary, by its class or else by its entries.
fn byte_level_family(
    draft: &mut TokenizerDraft,
    merges: &[(&str, &str)],
    config: &Config,
) -> Result<Family> {
    let has = |token| draft.vocabulary.id(token).is_some();
    match config.class() {
        ModelClass::Known(family @ (Family::Roberta | Family::Gpt2)) => Ok(family),
        ModelClass::Unnamed if !has("Ġ") || has("!</w>") => Err(unsupported(
            "a vocabulary that is not byte-level",
            "vocab.json",
        )),
        ModelClass::Unnamed => {
            if let Some(token) = foreign_merge(merges) {
                let what = format!(
                    "a vocabulary with entries such as {token:?}, which GPT-2 would split,"
                );
                return Err(unsupported(&what, "vocab.json"));
            }
            let (family, name) = if has("<s>") && has("</s>") {
                (Family::Roberta, "RoBERTa")
            } else {
                (Family::Gpt2, "GPT-2")
            };
            draft.warnings.push(format!(
                "no file names the tokenizer's class, and by its special tokens it is taken for {name}'s"
            ));
            Ok(family)
        }
        other => Err(unsupported_class(other, "vocab.json")),
    }
}

/// Byte-level BPE with its side files obeyed.
pub(super) fn byte_level(vocab: &str, merges: &str, config: &Config) -> Result<TokenizerDraft> {
    config.check_word_splitter()?;
    let vocabulary = json::parse_vocab(vocab)?;
    let merges = parse_merges(merges, &vocabulary)?;
    let entries: serde_json::Map<_, _> = vocabulary
        .entries()
        .map(|(id, token)| (token.to_owned(), id.into()))
        .collect();
    let byte_level = canonical(json!({
        "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true,
    }));
    let sections = Sections {
        normalizer: "null".into(),
        pre_tokenizer: byte_level.clone(),
        decoder: byte_level,
        model: canonical(json!({"type": "BPE", "vocab": entries, "merges": merges})),
    };
    let components = Components::Other {
        sections,
        component: "the model BPE".into(),
    };
    let mut draft = TokenizerDraft::new(vocabulary, "BPE", components);

    let family = byte_level_family(&mut draft, &merges, config)?;
    if family == Family::Roberta {
        draft.template.trim = Some(TrimOffsets {
            add_prefix_space: false,
        });
    }
    draft.obey(&config.with_class(family), &[])?;
    if family == Family::Gpt2 {
        let start = template_token(&draft, config, "bos_token")?;
        let end = template_token(&draft, config, "eos_token")?;
        draft.template = Template::around_each_text(start, end);
    }
    Ok(draft)
}

/// The id of a role's token, if the config asks for it in each text, as with `add_bos_token`.
fn template_token(draft: &TokenizerDraft, config: &Config, role: &str) -> Result<Option<u32>> {
    let is_wanted = config.flag(&format!("add_{role}"))? == Some(true);
    Ok(draft.named_id(role).filter(|_| is_wanted))
}
