//! transformers' tokenizer classes, which decide what a model's side files mean.

/// Classes that build the same pipeline from the same settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Bert,
    MpNet,
    Roberta,
    Gpt2,
    XlmRoberta,
    T5,
    Albert,
    DebertaV2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ModelClass<'a> {
    /// No file names one.
    Unnamed,
    /// It runs `tokenizer.json` as it stands.
    Generic,
    Known(Family),
    Other(&'a str),
}

/// Each family with its classes, less the word `Tokenizer`, and the model types that default to them.
#[rustfmt::skip]
const FAMILIES: [(Family, &[&str], &[&str]); 8] = [
    (
        Family::Bert,
        &[
            "Bert", "ConvBert", "DistilBert", "DPRContextEncoder", "DPRQuestionEncoder", "DPRReader",
            "Electra", "LayoutLM", "Lxmert", "MobileBert", "RetriBert", "SqueezeBert",
        ],
        &[
            "align", "bark", "bert", "blip", "bros", "chinese_clip", "convbert", "distilbert", "dpr",
            "electra", "ernie", "flava", "git", "grounding-dino", "layoutlm", "lxmert", "megatron-bert",
            "mm-grounding-dino", "mobilebert", "nezha", "nomic_bert", "qdqbert", "realm", "retribert",
            "squeezebert", "tvp", "vilt", "visual_bert",
        ],
    ),
    (Family::MpNet, &["MPNet"], &["mpnet"]),
    (
        Family::Roberta,
        &["Roberta", "Bart", "LED", "Longformer", "Mvp"],
        &[
            "bart", "bridgetower", "clap", "data2vec-text", "ibert", "led", "lilt", "longformer", "mega",
            "mra", "mvp", "roberta", "roberta-prelayernorm",
        ],
    ),
    (Family::Gpt2, &["GPT2"], &["codegen", "gpt2", "gpt_neo", "gptj", "opt", "phi", "starcoder2"]),
    (Family::XlmRoberta, &["XLMRoberta", "Camembert"], &["camembert", "xlm-roberta"]),
    (Family::T5, &["T5"], &["mt5", "t5"]),
    (Family::Albert, &["Albert"], &["albert"]),
    (Family::DebertaV2, &["DebertaV2"], &["deberta-v2"]),
];

/// Classes that split words with a program of their own, which no file describes.
const WORD_SPLITTERS: [(&str, &str); 4] = [
    ("BertJapanese", "MeCab, Sudachi or Juman++"),
    ("Flaubert", "Moses"),
    ("RoFormer", "Jieba"),
    ("XLM", "Moses"),
];

/// transformers runs their `tokenizer.json` as it stands, whatever class the files name.
pub(super) const GENERIC_MODEL_TYPES: [&str; 3] =
    ["modernbert", "modernbert-decoder", "xlm-roberta-xl"];

const PADDED_ON_THE_LEFT: [&str; 5] = ["CodeLlama", "Cohere", "Gemma", "Llama", "XLNet"];

fn stem(class: &str) -> &str {
    class.trim_end_matches("Fast").trim_end_matches("Tokenizer")
}

impl<'a> ModelClass<'a> {
    pub fn named(name: &'a str) -> Self {
        if matches!(stem(name), "PreTrained" | "TokenizersBackend") {
            return Self::Generic;
        }
        FAMILIES
            .iter()
            .find(|(_, classes, _)| classes.contains(&stem(name)))
            .map_or(Self::Other(name), |(family, ..)| Self::Known(*family))
    }

    pub fn of_model_type(model_type: &'a str) -> Self {
        FAMILIES
            .iter()
            .find(|(_, _, model_types)| model_types.contains(&model_type))
            .map_or(Self::Other(model_type), |(family, ..)| Self::Known(*family))
    }

    /// The program with which the class splits words, if it needs one.
    pub fn word_splitter(self) -> Option<&'static str> {
        WORD_SPLITTERS
            .iter()
            .find(|(class, _)| self.is(class))
            .map(|(_, splitter)| *splitter)
    }

    pub fn pads_left(self) -> bool {
        PADDED_ON_THE_LEFT.iter().any(|class| self.is(class))
    }

    /// A model type, such as `bert-japanese`, matches its class too.
    fn is(self, class: &str) -> bool {
        let Self::Other(name) = self else {
            return false;
        };
        stem(name)
            .replace(['-', '_'], "")
            .eq_ignore_ascii_case(class)
    }
}

impl Family {
    pub fn class_name(self) -> &'static str {
        let entry = FAMILIES.iter().find(|(family, ..)| *family == self);
        entry.map_or("", |(_, classes, _)| classes[0])
    }

    /// The `model.type` of the family's `tokenizer.json`.
    pub fn algorithm(self) -> &'static str {
        match self {
            Self::Bert | Self::MpNet => "WordPiece",
            Self::Roberta | Self::Gpt2 => "BPE",
            Self::XlmRoberta | Self::T5 | Self::Albert | Self::DebertaV2 => "Unigram",
        }
    }

    /// The token of a role, such as `pad_token`, where the files name none.
    pub fn usual_token(self, role: &str) -> Option<&'static str> {
        use Family::{Albert, Bert, DebertaV2, Gpt2, MpNet, Roberta, T5, XlmRoberta};
        Some(match (self, role) {
            (Gpt2, "bos_token" | "eos_token" | "unk_token") => "<|endoftext|>",
            (Bert | MpNet | DebertaV2, "unk_token") => "[UNK]",
            (Roberta | XlmRoberta | T5 | Albert, "unk_token") => "<unk>",
            (Bert | DebertaV2, "pad_token") => "[PAD]",
            (MpNet | Roberta | XlmRoberta | T5 | Albert, "pad_token") => "<pad>",
            (Bert | Albert | DebertaV2, "mask_token") => "[MASK]",
            (MpNet | Roberta | XlmRoberta, "mask_token") => "<mask>",
            (Bert, "cls_token") | (Albert | DebertaV2, "cls_token" | "bos_token") => "[CLS]",
            (Bert, "sep_token") | (Albert | DebertaV2, "sep_token" | "eos_token") => "[SEP]",
            (MpNet | Roberta | XlmRoberta, "cls_token" | "bos_token") => "<s>",
            (MpNet | Roberta | XlmRoberta, "sep_token" | "eos_token") | (T5, "eos_token") => "</s>",
            _ => return None,
        })
    }
}
