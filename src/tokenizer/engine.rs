//! The one choice among the ways to turn text into tokens.

use std::sync::Arc;

use super::added::AddedToken;
use super::driver::Session;
use super::files::sections::Sections;
use super::joined::{Joined, JoinedTokens};
#[cfg(feature = "other-families")]
use super::models::reference::Reference;
use super::models::wordpiece::{self, WordPiece};
#[cfg(feature = "subwords")]
use super::subword::{self, ByteLevelBpe, General, MarkedWords, Subword};
use super::tokens::Tokens;
use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};

pub(super) enum Engine {
    WordPiece(Box<WordPiece>),
    /// Any other model, behind steps that we know.
    #[cfg(feature = "subwords")]
    Subword(Box<Subword>),
    #[cfg(feature = "other-families")]
    Reference(Box<Reference>),
}

/// An engine, as one thread uses it.
pub(super) enum Running<'a> {
    WordPiece(Session<'a, wordpiece::Model>),
    #[cfg(feature = "subwords")]
    ByteLevel(Session<'a, ByteLevelBpe>),
    #[cfg(feature = "subwords")]
    Marked(Session<'a, MarkedWords>),
    #[cfg(feature = "subwords")]
    General(Session<'a, General>),
    #[cfg(feature = "other-families")]
    Reference {
        engine: &'a Reference,
        adds_space: bool,
    },
}

/// What a model is made of, besides its sections.
pub(super) struct Entries<'a> {
    /// The `model.type`.
    pub algorithm: &'a str,
    pub vocabulary: &'a Arc<Vocabulary>,
    /// Ids from here on are added tokens.
    pub pieces: usize,
    pub added: &'a [AddedToken],
}

#[cfg(not(feature = "other-families"))]
fn needs_feature(part: &str, feature: &str) -> Error {
    Error::tokenizer(format!(
        "the cargo feature {feature} is needed because of {part}"
    ))
}

impl Engine {
    pub fn of_bert(
        mut settings: wordpiece::Settings,
        unknown: Option<u32>,
        added: &[AddedToken],
    ) -> Result<Self> {
        settings.unknown =
            unknown.ok_or_else(|| Error::tokenizer("the model names no unk_token"))?;
        Ok(Self::WordPiece(Box::new(WordPiece::new(settings, added)?)))
    }

    /// `component` is the first that BERT's pipeline lacks.
    #[cfg_attr(not(feature = "subwords"), expect(unused_variables))]
    pub fn of_sections(sections: Sections, component: &str, entries: &Entries) -> Result<Self> {
        cfg_select! {
            feature = "subwords" => {
                match Subword::new(&sections, entries) {
                    Ok(engine) => Ok(Self::Subword(Box::new(engine))),
                    Err(reason) => {
                        subword::check_steps(&sections)?;
                        Self::of_reference(sections, component, entries, reason)
                    }
                }
            }
            _ => Err(needs_feature(component, "subwords")),
        }
    }

    /// `reason` is what the native engines lack.
    #[cfg(feature = "other-families")]
    fn of_reference(
        sections: Sections,
        component: &str,
        entries: &Entries,
        reason: String,
    ) -> Result<Self> {
        match Reference::new(sections, entries.added, reason) {
            Ok(engine) => Ok(Self::Reference(Box::new(engine))),
            Err(error) => Err(Error::tokenizer(format!(
                "{error} (the file has {component})"
            ))),
        }
    }

    #[cfg(all(feature = "subwords", not(feature = "other-families")))]
    fn of_reference(_: Sections, _: &str, _: &Entries, reason: String) -> Result<Self> {
        Err(needs_feature(&reason, "other-families"))
    }

    pub fn start(&self, vocabulary: &Vocabulary) -> Result<Running<'_>> {
        Ok(match self {
            Self::WordPiece(engine) => Running::WordPiece(engine.session(vocabulary)?),
            #[cfg(feature = "subwords")]
            Self::Subword(engine) => match &engine.shape {
                subword::Shape::ByteLevel(family) => {
                    Running::ByteLevel(engine.driver.session(&**family)?)
                }
                subword::Shape::Marked(family) => {
                    Running::Marked(engine.driver.session(&**family)?)
                }
                subword::Shape::General(family) => {
                    Running::General(engine.driver.session(&**family)?)
                }
            },
            #[cfg(feature = "other-families")]
            Self::Reference(engine) => Running::Reference {
                engine,
                adds_space: false,
            },
        })
    }

    /// `None` for WordPiece, whose sections are written from its settings.
    pub fn sections(&self) -> Option<&Sections> {
        match self {
            Self::WordPiece(_) => None,
            #[cfg(feature = "subwords")]
            Self::Subword(engine) => Some(&engine.sections),
            #[cfg(feature = "other-families")]
            Self::Reference(engine) => Some(&engine.sections),
        }
    }

    /// Whether a word's space is part of its tokens, and none is put before a text.
    pub fn lacks_prefix_space(&self) -> bool {
        self.sections().is_some_and(|sections| {
            sections.is_byte_level() && sections.prefix_space() == Some(false)
        })
    }

    pub fn wordpiece(&self) -> Option<&WordPiece> {
        match self {
            Self::WordPiece(engine) => Some(engine),
            #[cfg(feature = "subwords")]
            _ => None,
        }
    }

    /// Which code runs the tokenizer, and why, for people to read.
    pub fn describe(&self) -> String {
        match self {
            Self::WordPiece(_) => "native WordPiece".into(),
            #[cfg(feature = "subwords")]
            Self::Subword(engine) => format!("native {}", engine.shape.name()),
            #[cfg(feature = "other-families")]
            Self::Reference(engine) => format!(
                "the tokenizers crate, which is slow, because of {}",
                engine.reason
            ),
        }
    }
}

impl Running<'_> {
    /// Makes [`tokenize`](Self::tokenize) of a byte-level engine work as with `add_prefix_space`, or stop that.
    #[cfg_attr(not(feature = "subwords"), expect(unused_variables))]
    pub fn add_spaces(&mut self, yes: bool) {
        match self {
            Self::WordPiece(_) => {}
            #[cfg(feature = "subwords")]
            Self::ByteLevel(session) => session.adds_space = yes,
            #[cfg(feature = "subwords")]
            Self::Marked(_) => {}
            #[cfg(feature = "subwords")]
            Self::General(session) => session.adds_space = yes,
            #[cfg(feature = "other-families")]
            Self::Reference { adds_space, .. } => *adds_space = yes,
        }
    }

    /// Whether [`tokenize_joined`](Self::tokenize_joined) can serve a caller, who wants offsets if `spans`.
    pub fn takes_joined(&self, spans: bool) -> bool {
        match self {
            Self::WordPiece(session) => session.takes_joined(spans),
            #[cfg(feature = "subwords")]
            Self::ByteLevel(session) => session.takes_joined(spans),
            #[cfg(feature = "subwords")]
            Self::Marked(session) => session.takes_joined(spans),
            #[cfg(feature = "subwords")]
            Self::General(session) => session.takes_joined(spans),
            #[cfg(feature = "other-families")]
            Self::Reference { .. } => false,
        }
    }

    pub fn tokenize_joined<const SPANS: bool>(&mut self, texts: &Joined, out: &mut JoinedTokens) {
        match self {
            Self::WordPiece(session) => session.tokenize_joined::<SPANS>(texts, out),
            #[cfg(feature = "subwords")]
            Self::ByteLevel(session) => session.tokenize_joined::<SPANS>(texts, out),
            #[cfg(feature = "subwords")]
            Self::Marked(session) => session.tokenize_joined::<SPANS>(texts, out),
            #[cfg(feature = "subwords")]
            Self::General(session) => session.tokenize_joined::<SPANS>(texts, out),
            #[cfg(feature = "other-families")]
            Self::Reference { .. } => unreachable!("it takes no joined texts"),
        }
    }

    /// Appends the tokens of `text`, with byte offsets if `SPANS`. It may stop once `out` holds `stop`.
    #[inline]
    pub fn tokenize<const SPANS: bool>(
        &mut self,
        text: &str,
        skip_special: bool,
        stop: usize,
        out: &mut Tokens,
    ) -> Result<()> {
        match self {
            Self::WordPiece(session) => session.tokenize::<SPANS>(text, skip_special, stop, out),
            #[cfg(feature = "subwords")]
            Self::ByteLevel(session) => session.tokenize::<SPANS>(text, skip_special, stop, out),
            #[cfg(feature = "subwords")]
            Self::Marked(session) => session.tokenize::<SPANS>(text, skip_special, stop, out),
            #[cfg(feature = "subwords")]
            Self::General(session) => session.tokenize::<SPANS>(text, skip_special, stop, out),
            #[cfg(feature = "other-families")]
            Self::Reference { engine, adds_space } => {
                engine.tokenize::<SPANS>(text, skip_special, *adds_space, out)
            }
        }
    }
}
