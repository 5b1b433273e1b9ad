//! The columns of a job's shards that follow the model inputs.

use arrow_schema::{DataType, Field};

use super::options::JobSettings;
use super::targets::Target;
use crate::kernels::columns::{WINDOW_INDEX, extra_type, list_type};
use crate::options::Extra;
use crate::shard::format::DOCUMENT_LENGTHS;

/// A column that the job makes itself. These follow the columns of the targets.
#[derive(Clone, Copy)]
pub(super) enum MadeColumn {
    WindowIndex,
    DocumentLengths,
    /// Of the text column of this index.
    Extra(Extra, usize),
}

fn is_of_the_row(extra: Extra) -> bool {
    matches!(extra, Extra::SourceFile | Extra::SourceRow)
}

/// In their order.
pub(super) fn columns(settings: &JobSettings) -> Vec<MadeColumn> {
    let mut columns = Vec::new();
    if settings.writes_windows() {
        columns.push(MadeColumn::WindowIndex);
    }
    if settings.whole_documents {
        columns.push(MadeColumn::DocumentLengths);
    }
    for &extra in &settings.options.with {
        let texts = if is_of_the_row(extra) {
            1
        } else {
            settings.text_count()
        };
        columns.extend((0..texts).map(|text| MadeColumn::Extra(extra, text)));
    }
    columns
}

pub(super) fn extra_fields(settings: &JobSettings, targets: &[Box<dyn Target>]) -> Vec<Field> {
    let texts = settings.text_names();
    let field = |column| match column {
        MadeColumn::WindowIndex => Field::new(WINDOW_INDEX, DataType::Int32, false),
        MadeColumn::DocumentLengths => {
            Field::new(DOCUMENT_LENGTHS, list_type(DataType::Int32), false)
        }
        MadeColumn::Extra(extra, _) if is_of_the_row(extra) => {
            Field::new(extra.name(), extra_type(extra), false)
        }
        MadeColumn::Extra(extra, text) => {
            Field::new(texts[text].column(extra.name()), extra_type(extra), false)
        }
    };
    let of_targets = targets.iter().flat_map(|target| target.fields());
    of_targets
        .chain(columns(settings).into_iter().map(field))
        .collect()
}
