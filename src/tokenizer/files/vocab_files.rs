//! The older vocabulary files, which leave the pipeline to the model's class: the `vocab.txt` of BERT and ESM, and the
//! `vocab.json` and `merges.txt` of BPE.

use serde_json::{Map, Value, json};

use super::classes::recipes::{self, PYTHONS_WHITE_SPACE, Pipeline};
use super::classes::{Family, GPT_2, ModelClass, OlderFiles, ROBERTA};
use super::config::Config;
use super::draft::{BertComponents, Components, TokenizerDraft};
use super::sections::canonical;
use super::{json, without_bom};
use crate::error::{Error, Result};
use crate::tokenizer::added::AddedToken;
use crate::tokenizer::decode::PieceJoiner;
use crate::tokenizer::models::wordpiece::Settings;
use crate::tokenizer::normalize::bert::{Normalizer, for_each_word};
use crate::tokenizer::vocabulary::Vocabulary;

const MOST_UNMERGED_ENTRIES: usize = 8192;

/// The step that makes nearly any folder load.
pub(crate) const CONVERSION: &str = "have transformers write a tokenizer.json with AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)";

pub(super) fn unsupported(what: &str, file: &str) -> Error {
    Error::tokenizer(format!(
        "{what} is not supported with {file} alone; {CONVERSION}"
    ))
}

pub(super) fn unsupported_class(class: ModelClass, file: &str) -> Error {
    unsupported(
        &format!("the tokenizer class or model type {}", class.describe()),
        file,
    )
}

/// A draft of the section `model` with these steps, whose class has yet to have its say.
pub(super) fn draft_of(model: &str, pipeline: &Pipeline) -> Result<TokenizerDraft> {
    let mut draft = json::parse(&format!(r#"{{"model":{model}}}"#))?;
    draft.is_from_json = false;
    if let Components::Other { sections, .. } = &mut draft.components {
        sections.set_pipeline(pipeline);
    }
    Ok(draft)
}

fn ids_by_token(vocabulary: &Vocabulary) -> Map<String, Value> {
    vocabulary
        .entries()
        .map(|(id, token)| (token.to_owned(), id.into()))
        .collect()
}

/// ESM finds each entry anywhere in a text. What is left between them and white space is unknown.
pub(super) fn residues(
    vocabulary: &Vocabulary,
    family: &Family,
    config: &Config,
) -> Result<TokenizerDraft> {
    let config = config.with_usual_tokens(family);
    let named = config.named_tokens();
    let unknown = named
        .iter()
        .find(|named| named.role == "unk_token")
        .map(|named| &named.token.content);
    let model =
        json!({"type": "WordLevel", "vocab": ids_by_token(vocabulary), "unk_token": unknown});
    if unknown.is_none_or(|unknown| vocabulary.id(unknown).is_none()) {
        return Err(Error::tokenizer(
            "this vocabulary lacks the model's unknown token; is it the right file?",
        ));
    }
    let pipeline = Pipeline {
        pre_tokenizer: vec![recipes::split(PYTHONS_WHITE_SPACE, "Removed", false)],
        ..Pipeline::default()
    };
    let mut draft = draft_of(&canonical(model), &pipeline)?;
    draft.obey(&config, &[])?;
    draft.add_missing(
        vocabulary
            .entries()
            .map(|(_, token)| AddedToken::verbatim(token)),
    )?;
    Ok(draft)
}

/// BERT's uncased pipeline on a vocabulary, without special tokens.
pub(super) fn bert(vocabulary: Vocabulary, config: &Config) -> Result<TokenizerDraft> {
    config.check_class()?;
    if !matches!(
        config.class(),
        ModelClass::Unnamed
            | ModelClass::Known(Family {
                older_files: OlderFiles::Lines,
                ..
            })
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
    // Every entry but the characters and the special tokens comes from a merge.
    if vocabulary.len() > 2 * merges.len() + MOST_UNMERGED_ENTRIES {
        return Err(Error::tokenizer(format!(
            "merges.txt holds {} merges for {} entries; is it cut short?",
            merges.len(),
            vocabulary.len()
        )));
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

/// The family of a vocabulary whose class no file names.
fn guess_family(
    vocabulary: &Vocabulary,
    merges: &[(&str, &str)],
) -> Result<(&'static Family, &'static str)> {
    let has = |token| vocabulary.id(token).is_some();
    let refuse = |what: &str| {
        Err(Error::tokenizer(format!(
            "{what}, and no file names its class; put the model's tokenizer_config.json or tokenizer.json beside it"
        )))
    };
    if !has("Ġ") || has("!</w>") {
        return refuse("this vocabulary is not GPT-2's kind");
    }
    if let Some(token) = foreign_merge(merges) {
        return refuse(&format!(
            "this vocabulary has entries such as {token:?}, which GPT-2 would split"
        ));
    }
    Ok(if has("<s>") && has("</s>") {
        (&ROBERTA, "RoBERTa")
    } else {
        (&GPT_2, "GPT-2")
    })
}

/// BPE with its side files obeyed.
pub(super) fn bpe(vocab: &str, merges: &str, config: &Config) -> Result<TokenizerDraft> {
    let vocabulary = json::parse_vocab(vocab)?;
    let merges = parse_merges(merges, &vocabulary)?;
    let (family, guess) = match config.class() {
        ModelClass::Known(family) => (family, None),
        ModelClass::Unnamed => {
            guess_family(&vocabulary, &merges).map(|(family, name)| (family, Some(name)))?
        }
        other => return Err(unsupported_class(other, "vocab.json")),
    };
    let OlderFiles::Merges(suffix) = family.older_files else {
        return Err(unsupported_class(config.class(), "vocab.json"));
    };
    let mut model = json!({"type": "BPE", "vocab": ids_by_token(&vocabulary), "merges": merges});
    if !suffix.is_empty() {
        model["end_of_word_suffix"] = suffix.into();
        model["unk_token"] = json!(family.usual_token("unk_token"));
    }
    let mut draft = draft_of(&canonical(model), &Pipeline::default())?;
    draft.warnings.extend(guess.map(|name| {
        format!("no file names the tokenizer's class, and by its special tokens it is taken for {name}'s")
    }));
    draft.obey(&config.with_class(&family.class_name()), &[])?;
    Ok(draft)
}
