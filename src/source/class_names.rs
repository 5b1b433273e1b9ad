//! The names of classes, which the `datasets` library records in a schema's metadata as a `ClassLabel`.

use std::collections::BTreeSet;

use arrow_schema::Field;
use serde_json::{Value, json};

use super::columns::{ColumnOrigin, Wanted};
use super::fields::FieldPath;
use super::reader::FoundColumn;
use crate::error::{Error, Result};

pub(crate) const FEATURES_KEY: &str = "huggingface";
const CLASS_LISTS_KEY: &str = "wordpiece:class_lists";

/// Goes down through lists, which are written `[item]` or `{"feature": item}`.
fn innermost(feature: &Value) -> &Value {
    match feature.get(0).or(feature.get("feature")) {
        Some(item) => innermost(item),
        None => feature,
    }
}

/// The names of the label column's classes, if the file records them. `metadata` is the value under [`FEATURES_KEY`].
pub(super) fn class_names(
    metadata: Option<&str>,
    wanted: &[Wanted],
    origins: &[ColumnOrigin<FieldPath>],
) -> Option<Vec<String>> {
    let path = origins[wanted.iter().position(Wanted::is_label)?].column()?;
    let metadata: Value = serde_json::from_str(metadata?).ok()?;
    let mut feature = &metadata["info"]["features"][&path.names[0]];
    for name in &path.names[1..] {
        feature = &feature[name];
    }
    for name in path.fields_within_lists() {
        feature = &innermost(feature)[name];
    }
    names_of(feature)
}

/// Gives each of a file's columns the names of its classes. A table does not know which will be the labels.
pub(super) fn note_classes(columns: &mut [FoundColumn], metadata: Option<&str>) {
    let metadata: Value = serde_json::from_str(metadata.unwrap_or_default()).unwrap_or_default();
    for column in columns {
        column.class_names = names_of(&metadata["info"]["features"][&column.name]);
    }
}

/// As the metadata of a stream's field, each list of classes that the column has in any of its files.
pub(super) fn as_field_metadata(lists: &BTreeSet<&Vec<String>>) -> Option<(String, String)> {
    (!lists.is_empty()).then(|| (CLASS_LISTS_KEY.into(), json!(lists).to_string()))
}

/// The classes of a stream's labels. Its rows do not say which file they are from, so all must agree.
pub(super) fn of_streamed_labels(field: &Field) -> Result<Option<Vec<String>>> {
    let Some(lists) = field.metadata().get(CLASS_LISTS_KEY) else {
        return Ok(None);
    };
    let mut lists: Vec<Vec<String>> = serde_json::from_str(lists).map_err(Error::data)?;
    if lists.len() > 1 {
        return Err(Error::data(format!(
            "the files of the column {:?} number their classes differently, and a query cannot renumber them; \
             encode those files with a job, or copy each by itself with ⟦append=true⟧",
            field.name()
        )));
    }
    Ok(lists.pop())
}

fn names_of(feature: &Value) -> Option<Vec<String>> {
    let feature = innermost(feature);
    let names = feature
        .get("names")
        .filter(|_| feature["_type"] == "ClassLabel")?;
    serde_json::from_value(names.clone()).ok()
}
