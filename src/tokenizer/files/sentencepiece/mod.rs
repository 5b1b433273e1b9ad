//! A SentencePiece model without a `tokenizer.json`, converted as transformers converts it.

mod model;
mod proto;

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::proto::{Algorithm, Model, Piece, PieceKind};
use super::classes::recipes::{self, MARKER, Pipeline, replace, replace_matches};
use super::classes::{Family, GENERIC, ModelClass, OlderFiles, PieceOrder};
use super::config::Config;
use super::draft::TokenizerDraft;
use super::spaces::{RUN_OF_SPACES, Scheme};
use super::vocab_files::{draft_of, unsupported, unsupported_class};
use crate::error::{Error, Result};
use crate::tokenizer::added::AddedToken;

const FILE: &str = "a SentencePiece model";
const USUAL_SENTINELS: u64 = 100;
const MOST_SENTINELS: u64 = 1 << 16;

/// The tokenizer with its side files obeyed.
pub(super) fn draft(bytes: &[u8], config: &Config) -> Result<TokenizerDraft> {
    config.check_class()?;
    let model = Model::parse(bytes)?;
    let algorithm = match model.training.algorithm() {
        _ if model.training.marks_word_ends => {
            return Err(unsupported("marking the ends of words", FILE));
        }
        Algorithm::Unigram => "Unigram",
        Algorithm::Bpe => "BPE",
        Algorithm::Word | Algorithm::Char => {
            return Err(unsupported("a model of whole words or characters", FILE));
        }
    };
    match config.class() {
        ModelClass::Known(family) if family.algorithm != algorithm => {
            Err(Error::tokenizer(format!(
                "this model is {algorithm}, and transformers would run it as {} under {}; name the model's real class in \
             tokenizer_config.json, or use its tokenizer.json",
                family.algorithm,
                family.class_name()
            )))
        }
        ModelClass::Known(
            family @ Family {
                older_files: OlderFiles::SentencePiece(order),
                ..
            },
        ) => under_class(&model, family, *order, config),
        ModelClass::Unnamed | ModelClass::Generic => by_its_own_settings(model, config),
        other => Err(unsupported_class(other, FILE)),
    }
}

fn table(model: &Model) -> Option<Value> {
    let stored = &model.normalizing.table;
    (!stored.is_empty()).then(
        || json!({"type": "Precompiled", "precompiled_charsmap": BASE64_STANDARD.encode(stored)}),
    )
}

fn sentinels(config: &Config) -> Result<Vec<String>> {
    let count = config.settings["extra_ids"]
        .as_u64()
        .unwrap_or(USUAL_SENTINELS);
    if count > MOST_SENTINELS {
        return Err(Error::tokenizer(format!(
            "extra_ids in tokenizer_config.json may be {MOST_SENTINELS} at most"
        )));
    }
    Ok((0..count)
        .rev()
        .map(|number| format!("<extra_id_{number}>"))
        .collect())
}

/// The pieces in the order of their ids.
fn numbered(stored: &[Piece], order: PieceOrder, sentinels: &[String]) -> Vec<Piece> {
    let special = |text: &str| Piece {
        text: text.into(),
        score: if text == "<unk>NOTUSED" { -100.0 } else { 0.0 },
        kind: None,
    };
    let (first, replaced, last): (&[&str], _, _) = match order {
        PieceOrder::AsStored | PieceOrder::T5 => (&[], 0, None),
        PieceOrder::Fairseq => (&["<s>", "<pad>", "</s>", "<unk>"], 3, Some("<mask>")),
        PieceOrder::Camembert => (
            &[
                "<s>NOTUSED",
                "<pad>",
                "</s>NOTUSED",
                "<unk>",
                "<unk>NOTUSED",
            ],
            1,
            Some("<mask>"),
        ),
    };
    let mut pieces = Vec::from_iter(first.iter().copied().map(special));
    pieces.extend(stored.iter().skip(replaced).cloned());
    pieces.extend(
        sentinels
            .iter()
            .map(String::as_str)
            .chain(last)
            .map(special),
    );
    pieces
}

fn under_class(
    model: &Model,
    family: &Family,
    order: PieceOrder,
    config: &Config,
) -> Result<TokenizerDraft> {
    let sentinels = if order == PieceOrder::T5 {
        sentinels(config)?
    } else {
        Vec::new()
    };
    let pieces = numbered(&model.pieces, order, &sentinels);
    let unknown = match order {
        PieceOrder::Fairseq | PieceOrder::Camembert => "<unk>",
        PieceOrder::AsStored | PieceOrder::T5 => &model.unknown,
    };
    let is_bpe = family.algorithm == "BPE";
    let has_fallback = model.training.byte_fallback;
    let section = match is_bpe {
        true => model::bpe(
            &pieces,
            &Vec::from_iter(&pieces),
            unknown,
            has_fallback,
            false,
        ),
        // Only a class that runs SentencePiece itself falls back to bytes.
        false => model::unigram(&pieces, unknown, has_fallback && family.runs_in_python),
    };
    let only_table = Pipeline {
        normalizer: table(model).into_iter().collect(),
        ..Pipeline::default()
    };
    let mut draft = draft_of(&section, &only_table)?;
    draft.obey(&config.with_usual_tokens(family), &[])?;
    if !family.runs_in_python {
        let user_defined = model.texts_of(PieceKind::UserDefined).filter(|_| is_bpe);
        draft.add_missing(user_defined.map(AddedToken::verbatim))?;
        let special = model
            .texts_of(PieceKind::Control)
            .chain(sentinels.iter().map(String::as_str));
        // These replace the class's own flags, but not those of the config.
        let listed = config.numbered_tokens()?;
        for text in special.filter(|text| listed.values().all(|token| token.content != *text)) {
            draft.add(AddedToken::special(text))?;
        }
    }
    Ok(draft)
}

/// The steps that do what SentencePiece does under the model's settings.
fn own_pipeline(model: &Model, is_legacy: bool) -> Pipeline {
    let settings = &model.normalizing;
    let mut normalizer = Vec::from_iter(table(model));
    let mut pre_tokenizer = Vec::new();
    if settings.squeezes_spaces() {
        normalizer.extend([
            replace_matches(r"\A +| +\z", ""),
            replace_matches(RUN_OF_SPACES, " "),
        ]);
    }
    if settings.marks_spaces() {
        normalizer.push(replace(" ", MARKER));
    }
    if settings.marks_start() {
        // `Metaspace` adds no marker to a text that starts with one, and SentencePiece does.
        normalizer.extend(is_legacy.then(|| replace_matches(r"\A▁", "▁▁")));
        pre_tokenizer.push(recipes::metaspace(
            if is_legacy {
                Scheme::Always
            } else {
                Scheme::First
            },
            false,
        ));
    }
    let mut user_defined = Vec::from_iter(model.texts_of(PieceKind::UserDefined));
    user_defined.sort_by_key(|text| Reverse(text.chars().count()));
    if !user_defined.is_empty() {
        let choices = Vec::from_iter(user_defined.into_iter().map(regex_syntax::escape));
        pre_tokenizer.push(recipes::split(&choices.join("|"), "Isolated", false));
    }
    Pipeline {
        normalizer,
        pre_tokenizer,
        decoder: recipes::unmarking(settings.marks_start()),
    }
}

fn by_its_own_settings(mut model: Model, config: &Config) -> Result<TokenizerDraft> {
    let has_fallback = model.training.byte_fallback;
    let section = if model.training.algorithm() == Algorithm::Bpe {
        rename_pieces(&mut model.pieces, config)?;
        let mut normal = Vec::from_iter(
            model
                .pieces
                .iter()
                .filter(|piece| piece.kind() == PieceKind::Normal),
        );
        normal.sort_by(|one, other| other.score.total_cmp(&one.score));
        let keeps_tokens_whole = model.texts_of(PieceKind::UserDefined).next().is_some();
        model::bpe(
            &model.pieces,
            &normal,
            &model.unknown,
            has_fallback,
            keeps_tokens_whole,
        )
    } else {
        model::unigram(&model.pieces, &model.unknown, has_fallback)
    };
    let mut draft = draft_of(
        &section,
        &own_pipeline(&model, config.flag("legacy")? != Some(false)),
    )?;

    let text_of = |id: i32| Some(model.pieces.get(usize::try_from(id).ok()?)?.text.as_str());
    let config = config.with_class(GENERIC).with_tokens([
        ("bos_token", text_of(model.training.bos_id())),
        ("eos_token", text_of(model.training.eos_id())),
        ("unk_token", Some(&model.unknown)),
    ]);
    draft.obey(&config, &[])?;
    draft.add_missing(model.texts_of(PieceKind::Control).map(AddedToken::special))?;
    for token in draft.added.values_mut() {
        token.normalized &= !model.normalizing.marks_start();
    }
    draft.template = draft.asked_template(&config)?;
    Ok(draft)
}

/// A config may give a reserved piece, such as `<unused3>`, another text.
fn rename_pieces(pieces: &mut [Piece], config: &Config) -> Result<()> {
    for (id, token) in config.numbered_tokens()?.range(..pieces.len() as u32) {
        let is_same = |piece: &Piece| piece.text == token.content;
        if !is_same(&pieces[*id as usize]) && !pieces.iter().any(is_same) {
            pieces[*id as usize].text.clone_from(&token.content);
        }
    }
    Ok(())
}
