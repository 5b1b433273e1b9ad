//! Explains why a query cannot compute with a column whose numbers are text.
//!
//! DataFusion refuses `avg` of a text while it plans, so there is no plan in which to trace the column.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use datafusion::common::DataFusionError;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use wordpiece_arrow::frontend::TableColumn;

/// DataFusion reports a function's wrong arguments as a bug of its own, and then says this.
const WRONG_ARGUMENTS: &str = "No function matches";

/// Why the column is text, and how to make numbers of it. `None` unless it holds numbers.
pub(super) fn describe(column: &TableColumn) -> Option<String> {
    let name = column.name();
    let value = column.doubtful_value()?;
    Some(format!(
        "the column {name:?} holds numbers, but is text because of values such as {value:?}; write \
         TRY_CAST({name:?} AS DOUBLE) for numbers, with replace() for any units, commas or thousands marks"
    ))
}

/// Such columns in the files that a session has opened.
#[derive(Debug, Default)]
pub(super) struct Doubts {
    /// By the column's name in lower case.
    descriptions: Mutex<BTreeMap<String, String>>,
}

impl Doubts {
    pub fn note(&self, columns: &[TableColumn]) {
        let entry = |column: &TableColumn| Some((column.name().to_lowercase(), describe(column)?));
        let mut known = self
            .descriptions
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        known.extend(columns.iter().filter_map(entry));
    }

    /// Adds to an error about a text's type what is known of the columns that the statement names.
    pub fn explain(&self, error: DataFusionError, statement: &str) -> DataFusionError {
        let DataFusionError::Plan(message) = error.find_root() else {
            return error;
        };
        if !message.contains("Utf8") {
            return error;
        }
        let mut lines = vec![&message[message.find(WRONG_ARGUMENTS).unwrap_or(0)..]];
        let names = names_in(statement);
        let known = self
            .descriptions
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let named = known.iter().filter(|(name, _)| names.contains(name));
        lines.extend(named.map(|(_, description)| description.as_str()));
        DataFusionError::Plan(lines.join("\n"))
    }
}

/// In lower case.
fn names_in(statement: &str) -> Vec<String> {
    let tokens = Tokenizer::new(&GenericDialect, statement).tokenize();
    let name = |token| match token {
        Token::Word(word) => Some(word.value.to_lowercase()),
        _ => None,
    };
    tokens.into_iter().flatten().filter_map(name).collect()
}
