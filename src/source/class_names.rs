//! The names of classes, which the `datasets` library records in a schema's metadata as a `ClassLabel`.

use serde_json::Value;

use super::columns::{ColumnOrigin, Wanted};
use super::fields::FieldPath;

pub(crate) const FEATURES_KEY: &str = "huggingface";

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
    let feature = innermost(feature);
    let names = feature
        .get("names")
        .filter(|_| feature["_type"] == "ClassLabel")?;
    serde_json::from_value(names.clone()).ok()
}
