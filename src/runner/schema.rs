//! The columns of a job's shards that follow the model inputs.

use arrow_schema::{DataType, Field};

use super::labels::LabelScheme;
use super::options::JobSettings;
use crate::kernels::columns::{WINDOW_INDEX, extra_type, list_type};
use crate::options::Extra;
use crate::shard::format::{DOCUMENT_LENGTHS, POSITIONS};

#[derive(Clone, Copy)]
pub(super) enum Column {
    Labels,
    /// The answer's start or its end, as an index into [`POSITIONS`].
    Position(usize),
    WindowIndex,
    DocumentLengths,
    /// Of the text column of this index.
    Extra(Extra, usize),
}

fn is_of_the_row(extra: Extra) -> bool {
    matches!(extra, Extra::SourceFile | Extra::SourceRow)
}

/// In their order.
pub(super) fn columns(settings: &JobSettings) -> Vec<Column> {
    let mut columns = Vec::from_iter(settings.label_column.as_ref().map(|_| Column::Labels));
    if settings.answer_column.is_some() {
        columns.extend((0..POSITIONS.len()).map(Column::Position));
    }
    if settings.options.overlap.is_some() {
        columns.push(Column::WindowIndex);
    }
    if settings.whole_documents {
        columns.push(Column::DocumentLengths);
    }
    for &extra in &settings.options.with {
        let texts = if is_of_the_row(extra) {
            1
        } else {
            settings.text_count()
        };
        columns.extend((0..texts).map(|text| Column::Extra(extra, text)));
    }
    columns
}

pub(super) fn extra_fields(settings: &JobSettings, labels: Option<&LabelScheme>) -> Vec<Field> {
    let texts = settings.text_names();
    let field = |column| {
        Some(match column {
            Column::Labels => labels?.field(),
            Column::Position(end) => Field::new(POSITIONS[end], DataType::Int64, false),
            Column::WindowIndex => Field::new(WINDOW_INDEX, DataType::Int32, false),
            Column::DocumentLengths => {
                Field::new(DOCUMENT_LENGTHS, list_type(DataType::Int32), false)
            }
            Column::Extra(extra, _) if is_of_the_row(extra) => {
                Field::new(extra.name(), extra_type(extra), false)
            }
            Column::Extra(extra, text) => {
                Field::new(texts[text].column(extra.name()), extra_type(extra), false)
            }
        })
    };
    columns(settings).into_iter().filter_map(field).collect()
}
