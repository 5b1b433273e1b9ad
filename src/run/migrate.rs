//! Reads the runs of format versions 1 and 2, whose folders have no log. Their files stay where they are, and
//! the first commit lists them there. Nothing writes those versions.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::layout::{MANIFEST_COPY, is_inside, record_folders};
use super::log::{Commit, exists};
use super::manifest::InputEntry;
use super::seal::{self, Record, if_readable};
use super::state::{Draft, PlanEntry, Snapshot, State, end_of_units};
use crate::error::Result;
use crate::storage::{Location, is_stamp_of};
use crate::tokenizer::files::names::RUN_FOLDER;

const FIRST_PLAN: &str = ".wordpiece/plan.json";
const APPENDS: &str = ".wordpiece/appends";

#[derive(Deserialize)]
struct PlanOutline {
    units: Vec<IgnoredAny>,
}

impl Record for PlanOutline {
    const VERSION: u32 = 2;
}

#[derive(Deserialize)]
struct ManifestOutline {
    #[serde(default)]
    appends: usize,
}

impl Record for ManifestOutline {
    const VERSION: u32 = 2;
}

pub(super) async fn is_older_run(folder: &Location) -> Result<bool> {
    let [plan, manifest] = [FIRST_PLAN, MANIFEST_COPY].map(|path| folder.join(path));
    let (has_plan, has_manifest) = futures::try_join!(exists(&plan), exists(&manifest))?;
    Ok(has_plan || has_manifest)
}

/// Whether it is one of the files that only a folder without a log was given.
pub(super) fn is_older_file(path: &str) -> bool {
    let [reads, receipts] = record_folders(RUN_FOLDER);
    let folders = [APPENDS, &reads, &receipts];
    path == FIRST_PLAN || folders.iter().any(|folder| is_inside(path, folder))
}

/// Adds the first plan and that of each append to `plans`, as far as they can be read.
async fn read_plans(folder: &Location, plans: &mut Vec<PlanEntry>) -> Result<()> {
    loop {
        let file = match plans.len() {
            0 => FIRST_PLAN.into(),
            number => format!("{APPENDS}/plan-{number:06}.json"),
        };
        if !exists(&folder.join(&file)).await? {
            return Ok(());
        }
        let outline: PlanOutline = seal::read(&folder.join(&file)).await?.content;
        let first_unit = end_of_units(plans);
        plans.push(PlanEntry {
            file,
            records: RUN_FOLDER.into(),
            units: first_unit..first_unit + outline.units.len(),
        });
    }
}

/// The commit that would describe the folder. Its manifest, if it has one, shows that it is finished.
pub(super) async fn commit_without_log(folder: &Location) -> Result<Commit> {
    let manifest = folder.join(MANIFEST_COPY).read_if_present(None).await?;
    let mut plans = Vec::new();
    let plans_read = read_plans(folder, &mut plans).await;
    let draft = Draft {
        plans,
        tokenizer: RUN_FOLDER.into(),
        waiting: None,
    };
    let mut commit = Commit::default();
    let Some(manifest) = manifest else {
        plans_read?;
        if !draft.plans.is_empty() {
            commit.state = State::Unfinished { draft };
        }
        return Ok(commit);
    };

    // Readers need no plan, and a job can rebuild a damaged manifest.
    if_readable(plans_read)?;
    let outline = if_readable(seal::unseal::<ManifestOutline>(&manifest))?;
    let finished_plans = outline.map_or(usize::MAX, |outline| {
        outline.content.appends.saturating_add(1)
    });
    let run = Snapshot {
        plans: draft.plans.iter().take(finished_plans).cloned().collect(),
        tokenizer: RUN_FOLDER.into(),
        manifest: MANIFEST_COPY.into(),
    };
    commit.state = if run.plans == draft.plans {
        State::Finished { run }
    } else {
        // The shards of an unfinished append were written in place.
        commit.reserved_units = end_of_units(&draft.plans);
        State::Changing { run, draft }
    };
    Ok(commit)
}

/// Version 1 has no stamps, and has a text file's ETag or modification time for its identity.
pub(super) fn is_identified_by_stamp(planned: &InputEntry, now: &InputEntry) -> bool {
    let stamp = now.stamp.as_ref().filter(|_| planned.stamp.is_none());
    stamp.is_some_and(|stamp| is_stamp_of(stamp, &planned.identity))
}

#[cfg(feature = "runner")]
pub(super) use self::plans::{FIRST_VERSION_WARNING, upgrade_plan};

#[cfg(feature = "runner")]
mod plans {
    use arrow_schema::Field;
    use serde_json::json;

    use crate::error::Result;
    use crate::run::manifest::ColumnEntry;
    use crate::run::plan::{PlanFile, encode_fields};

    pub const FIRST_VERSION_WARNING: &str = "this run has format version 1, which recorded no digests of its \
        input, so a change that kept a file's size may go unnoticed; to be sure, write it again";

    /// Adds what a plan of version 1 leaves unsaid.
    pub fn upgrade_plan(plan: &mut PlanFile) -> Result<()> {
        plan.kept_schema = encode_fields(&printed_fields(&plan.kept_columns)?)?;
        // Its only kind of label is an integer for each word.
        let has_labels = plan
            .settings
            .get("label_column")
            .is_some_and(|name| !name.is_null());
        if has_labels {
            let scheme = json!({"kind": "words", "names": null, "declared": []});
            plan.decisions.insert("labels".into(), scheme);
        }
        Ok(())
    }

    /// Version 1 has each type as Arrow 59 prints it.
    fn printed_fields(columns: &[ColumnEntry]) -> Result<Vec<Field>> {
        let field =
            |column: &ColumnEntry| Ok(Field::new(&column.name, column.data_type.parse()?, true));
        columns.iter().map(field).collect()
    }

    #[cfg(test)]
    mod tests {
        use std::sync::Arc;

        use arrow_schema::{DataType, TimeUnit};

        use super::*;
        use crate::run::plan::decode_fields;

        /// If a later Arrow fails this, version 1 needs a parser of its own.
        #[test]
        fn the_types_that_version_1_printed_are_still_read() {
            let list = |item| DataType::new_list(item, true);
            let cases = [
                ("Utf8", DataType::Utf8),
                ("Decimal128(9, 2)", DataType::Decimal128(9, 2)),
                ("FixedSizeBinary(16)", DataType::FixedSizeBinary(16)),
                (
                    "Timestamp(µs)",
                    DataType::Timestamp(TimeUnit::Microsecond, None),
                ),
                ("List(List(Float64))", list(list(DataType::Float64))),
                (
                    "FixedSizeList(3 x Float32)",
                    DataType::new_fixed_size_list(DataType::Float32, 3, true),
                ),
                (
                    r#"Struct("a b": Date32)"#,
                    DataType::Struct([Arc::new(Field::new("a b", DataType::Date32, true))].into()),
                ),
            ];
            for (printed, expected) in cases {
                let column = ColumnEntry {
                    name: "x".into(),
                    data_type: printed.into(),
                };
                let fields = printed_fields(&[column]).unwrap();
                assert_eq!(*fields[0].data_type(), expected);
                assert_eq!(
                    decode_fields(&encode_fields(&fields).unwrap()).unwrap(),
                    fields
                );
            }
        }
    }
}
