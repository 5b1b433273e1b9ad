//! transformers' tokenizer classes, which decide what a model's files mean.

pub(super) mod recipes;
mod table;

use self::recipes::{Keys, Pipeline};
use self::table::{
    FAMILIES, GENERIC_MODEL_TYPES, OVERRULING_MODEL_TYPES, OWN_PROGRAMS, WORD_SPLITTERS,
};
pub(super) use self::table::{GPT_2, LANGUAGE_LAST, ROBERTA};

/// The name of the class that runs `tokenizer.json` as it stands.
pub(super) const GENERIC: &str = "PreTrainedTokenizerFast";

/// Classes that build the same tokenizer from the same files. Its lists have a space between their items.
#[derive(Debug)]
pub(super) struct Family {
    /// The classes, less the word `Tokenizer`.
    names: &'static str,
    /// The types of model that default to them.
    model_types: &'static str,
    /// The `model.type` of the family's `tokenizer.json`.
    pub algorithm: &'static str,
    /// What we read where there is no `tokenizer.json`.
    pub older_files: OlderFiles,
    /// The steps that it puts in the place of those of `tokenizer.json`. `None` for BERT's, which have their own engine.
    pub recipe: Option<fn(&Keys) -> Pipeline>,
    /// The token of each role where the files name none, as `pad=<pad>`.
    tokens: &'static str,
    pub template: ClassTemplate,
    /// Its template takes the white space off the ends of offsets.
    pub trims_offsets: bool,
    /// The mask token takes the white space before it.
    pub strips_before_mask: bool,
    pub pads_left: bool,
    /// transformers runs it in Python. So no step of `tokenizer.json` counts, and added tokens are matched as written.
    pub runs_in_python: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OlderFiles {
    None,
    /// BERT's `vocab.txt`.
    Lines,
    /// ESM's `vocab.txt`, whose entries are found anywhere in a text.
    Residues,
    /// `vocab.json` and `merges.txt`, with the suffix that ends a word.
    Merges(&'static str),
    SentencePiece(PieceOrder),
}

/// How a class numbers the pieces of a SentencePiece model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PieceOrder {
    AsStored,
    /// Four special tokens take the place of the first three pieces, and the mask comes last.
    Fairseq,
    Camembert,
    /// Sentinels follow the pieces.
    T5,
}

/// The slots of one text and of a pair. A slot is `$A`, `$B`, a role such as `cls`, or `lang` for the source language, and
/// may end in a type id, as `sep:1` does.
pub(super) type Slots = [&'static str; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClassTemplate {
    /// That of `tokenizer.json`, or without that file the one that `add_bos_token` and `add_eos_token` ask for.
    OfFile,
    /// That of `tokenizer.json`, or else this.
    Fallback(Slots),
    Own(Slots),
    /// The same, with the language of a config that names none.
    WithLanguage(Slots, &'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ModelClass<'a> {
    /// No file names one.
    Unnamed,
    /// It runs `tokenizer.json` as it stands.
    Generic,
    Known(&'static Family),
    Other(&'a str),
}

impl PartialEq for Family {
    fn eq(&self, other: &Self) -> bool {
        self.names == other.names
    }
}

impl Eq for Family {}

fn stem(class: &str) -> &str {
    class.trim_end_matches("Fast").trim_end_matches("Tokenizer")
}

fn lists(list: &str, item: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == item)
}

impl<'a> ModelClass<'a> {
    /// Chooses as `AutoTokenizer` does, by the class that the files name and the type of the model.
    pub fn of(name: Option<&'a str>, model_type: Option<&'a str>) -> Self {
        let known = |is_it: &dyn Fn(&Family) -> bool| {
            FAMILIES
                .iter()
                .find(|family| is_it(family))
                .map(Self::Known)
        };
        let model_type = model_type.filter(|model_type| {
            name.is_none()
                || lists(OVERRULING_MODEL_TYPES, model_type)
                || lists(GENERIC_MODEL_TYPES, model_type)
        });
        match (name, model_type) {
            (_, Some(model_type)) if lists(GENERIC_MODEL_TYPES, model_type) => Self::Generic,
            (_, Some(model_type)) => known(&|family| lists(family.model_types, model_type))
                .unwrap_or(Self::Other(model_type)),
            (Some(name), _) if lists("PreTrained TokenizersBackend Bloom", stem(name)) => {
                Self::Generic
            }
            (Some(name), _) => {
                known(&|family| lists(family.names, stem(name))).unwrap_or(Self::Other(name))
            }
            (None, None) => Self::Unnamed,
        }
    }

    /// For messages.
    pub fn describe(self) -> String {
        match self {
            Self::Unnamed => "a model that names no tokenizer class".into(),
            Self::Generic => GENERIC.into(),
            Self::Known(family) => family.class_name(),
            Self::Other(name) => name.into(),
        }
    }

    pub fn family(self) -> Option<&'static Family> {
        match self {
            Self::Known(family) => Some(family),
            _ => None,
        }
    }

    /// The program with which the class splits words, if it needs one.
    pub fn word_splitter(self) -> Option<&'static str> {
        let entry = WORD_SPLITTERS.iter().find(|(class, _)| self.is(class));
        entry.map(|(_, splitter)| *splitter)
    }

    /// Whether the class tokenizes with Python code of its own, which no file describes.
    pub fn is_own_program(self) -> bool {
        OWN_PROGRAMS
            .split_ascii_whitespace()
            .any(|class| self.is(class))
    }

    /// A model type, such as `bert-japanese`, matches its class too.
    pub fn is(self, class: &str) -> bool {
        matches!(self, Self::Other(name) if stem(name).replace(['-', '_'], "").eq_ignore_ascii_case(class))
    }
}

impl Family {
    pub fn class_name(&self) -> String {
        format!(
            "{}Tokenizer",
            self.names.split(' ').next().unwrap_or_default()
        )
    }

    /// Whether the ends of the template in its `tokenizer.json` are its tokens `cls` and `sep`.
    pub fn opens_with_cls(&self) -> bool {
        matches!(self.template, ClassTemplate::Own([single, _]) | ClassTemplate::Fallback([single, _]) if single.starts_with("cls"))
    }

    /// The token of a role, such as `pad_token`, where the files name none.
    pub fn usual_token(&self, role: &str) -> Option<&'static str> {
        let mut entries = self
            .tokens
            .split_ascii_whitespace()
            .filter_map(|entry| entry.split_once('='));
        entries
            .find(|(short, _)| role.strip_suffix("_token") == Some(short))
            .map(|(_, token)| token)
    }
}
