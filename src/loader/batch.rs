//! A training batch.

use arrow_array::RecordBatch;

use super::documents::Documents;
use crate::kernels::columns::LABELS;

/// A column with values at each token, row after row.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TokenValues {
    pub name: String,
    /// The tokens in each row.
    pub length: usize,
    pub values: Vec<i32>,
}

/// Rows of one length. Each token column is one contiguous `[rows, length]` buffer.
///
/// If rows have several texts, each is padded by itself. The methods that take no name then speak of the first.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// The three model inputs come first.
    pub(super) tokens: Vec<TokenValues>,
    pub(super) others: RecordBatch,
    /// One for each of `others`.
    pub(super) list_lengths: Vec<Option<usize>>,
    pub(super) documents: Option<Documents>,
}

impl Batch {
    /// The number of rows.
    pub fn num_rows(&self) -> usize {
        self.others.num_rows()
    }

    /// The tokens in each row, padding included.
    pub fn length(&self) -> usize {
        self.tokens[0].length
    }

    /// The token ids, row after row.
    pub fn input_ids(&self) -> &[i32] {
        &self.tokens[0].values
    }

    /// 1 at tokens and 0 at padding.
    pub fn attention_mask(&self) -> &[i32] {
        &self.tokens[1].values
    }

    /// The segment of each token.
    pub fn token_type_ids(&self) -> &[i32] {
        &self.tokens[2].values
    }

    /// The stored word labels, or those of masking. -100 is no label. The labels of a whole text, multi-hot ones too,
    /// are among the [other columns](Self::other_columns).
    pub fn labels(&self) -> Option<&[i32]> {
        self.token_column(LABELS)
    }

    fn find(&self, name: &str) -> Option<&TokenValues> {
        self.tokens.iter().find(|column| column.name == name)
    }

    /// Any column that has a value at each token. `word_ids` and `sequence_ids` have -1 for null, and
    /// `offset_mapping` is `[rows, length, 2]`.
    pub fn token_column(&self, name: &str) -> Option<&[i32]> {
        self.find(name).map(|column| column.values.as_slice())
    }

    /// The names of the token columns.
    pub fn token_column_names(&self) -> impl Iterator<Item = &str> {
        self.tokens.iter().map(|column| column.name.as_str())
    }

    /// The tokens in each row of a token column. For another column, the length of its lists, if they are
    /// numbers or booleans without nulls, and have one length throughout the row groups that are being read.
    pub fn length_of(&self, name: &str) -> Option<usize> {
        match self.find(name) {
            Some(column) => Some(column.length),
            None => self.list_lengths[self.others.schema().index_of(name).ok()?],
        }
    }

    /// Where each document lies, if the loader was asked to separate them.
    pub fn documents(&self) -> Option<&Documents> {
        self.documents.as_ref()
    }

    /// The kept columns, and the others that have one value a row.
    pub fn other_columns(&self) -> &RecordBatch {
        &self.others
    }

    /// Gives up the token columns, by name, and the others, without a copy.
    pub fn into_parts(self) -> (impl Iterator<Item = (String, Vec<i32>)>, RecordBatch) {
        let tokens = self.tokens.into_iter();
        (
            tokens.map(|column| (column.name, column.values)),
            self.others,
        )
    }
}
