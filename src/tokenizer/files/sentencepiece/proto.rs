//! A SentencePiece model as it is stored: the fields of `sentencepiece_model.proto` that decide ids.

use prost::{Enumeration, Message};

use crate::error::{Error, Result};

/// The largest models in use have about half as much.
const MOST_BYTES: usize = 32 << 20;
/// Finding a piece's merges takes the square of its length.
const MOST_PIECE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(super) enum PieceKind {
    Normal = 1,
    Unknown = 2,
    Control = 3,
    UserDefined = 4,
    Unused = 5,
    Byte = 6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub(super) enum Algorithm {
    Unigram = 1,
    Bpe = 2,
    Word = 3,
    Char = 4,
}

#[derive(Clone, Message)]
pub(super) struct Piece {
    #[prost(string, tag = "1")]
    pub text: String,
    #[prost(float, tag = "2")]
    pub score: f32,
    #[prost(enumeration = "PieceKind", optional, tag = "3")]
    pub kind: Option<i32>,
}

#[derive(Message)]
pub(super) struct Training {
    #[prost(enumeration = "Algorithm", optional, tag = "3")]
    pub algorithm: Option<i32>,
    #[prost(bool, tag = "24")]
    pub marks_word_ends: bool,
    #[prost(bool, tag = "35")]
    pub byte_fallback: bool,
    #[prost(int32, optional, tag = "41", default = "1")]
    pub bos_id: Option<i32>,
    #[prost(int32, optional, tag = "42", default = "2")]
    pub eos_id: Option<i32>,
}

#[derive(Message)]
pub(super) struct Normalizing {
    #[prost(bytes = "vec", tag = "2")]
    pub table: Vec<u8>,
    #[prost(bool, optional, tag = "3", default = "true")]
    pub marks_start: Option<bool>,
    #[prost(bool, optional, tag = "4", default = "true")]
    pub squeezes_spaces: Option<bool>,
    #[prost(bool, optional, tag = "5", default = "true")]
    pub marks_spaces: Option<bool>,
}

#[derive(Message)]
struct Stored {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    training: Option<Training>,
    #[prost(message, optional, tag = "3")]
    normalizing: Option<Normalizing>,
}

pub(super) struct Model {
    pub pieces: Vec<Piece>,
    pub training: Training,
    pub normalizing: Normalizing,
    /// The text of the unknown piece.
    pub unknown: String,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::tokenizer(format!("this is not a valid SentencePiece model: {cause}"))
}

impl Model {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MOST_BYTES {
            return Err(Error::tokenizer(format!(
                "a SentencePiece model may hold {} MiB at most; is this the right file?",
                MOST_BYTES >> 20
            )));
        }
        // The settings come after the pieces, so a file that is cut short lacks them.
        let Ok(Stored {
            pieces,
            training: Some(training),
            normalizing: Some(normalizing),
        }) = Stored::decode(bytes)
        else {
            return Err(damaged(
                "it is cut short, a pointer of Git LFS, or another kind of file, such as tiktoken's; download it \
                 again, or use the model's tokenizer.json",
            ));
        };
        let is_sound = |piece: &Piece| {
            (1..=MOST_PIECE_BYTES).contains(&piece.text.len()) && piece.score.is_finite()
        };
        if let Some(id) = pieces.iter().position(|piece| !is_sound(piece)) {
            return Err(damaged(format!(
                "piece {id} is empty, has more than {MOST_PIECE_BYTES} bytes, or has no score"
            )));
        }
        let unknown = pieces
            .iter()
            .find(|piece| piece.kind() == PieceKind::Unknown);
        Ok(Self {
            unknown: unknown
                .ok_or_else(|| damaged("it has no unknown piece"))?
                .text
                .clone(),
            pieces,
            training,
            normalizing,
        })
    }

    pub fn texts_of(&self, kind: PieceKind) -> impl Iterator<Item = &str> {
        let pieces = self.pieces.iter().filter(move |piece| piece.kind() == kind);
        pieces.map(|piece| piece.text.as_str())
    }
}
