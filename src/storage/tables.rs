//! Table formats whose folders also hold files that the table has dropped.

use futures::future::join_all;

use super::backend::Listing;
use super::location::Location;
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
enum TableFormat {
    Delta,
    Hudi,
    Iceberg,
}

const FORMATS: [TableFormat; 3] = [TableFormat::Delta, TableFormat::Hudi, TableFormat::Iceberg];

impl TableFormat {
    fn name(self) -> &'static str {
        match self {
            Self::Delta => "a Delta",
            Self::Hudi => "a Hudi",
            Self::Iceberg => "an Iceberg",
        }
    }

    /// The folder, at a table's root, that says which files count.
    fn log_folder(self) -> &'static str {
        match self {
            Self::Delta => "_delta_log",
            Self::Hudi => ".hoodie",
            Self::Iceberg => "metadata",
        }
    }

    /// Whether a table keeps rows at this path below its root.
    fn may_hold(self, path: &str) -> bool {
        !matches!(self, Self::Iceberg) || path.starts_with("data/")
    }

    fn is_log_entry(self, name: &str) -> bool {
        !matches!(self, Self::Iceberg) || name.trim_end_matches(".gz").ends_with(".metadata.json")
    }

    fn refusal(self, root: &Location) -> Error {
        let cause = format!(
            "this is {} table, whose folder also holds deleted and outdated rows; export the table \
             to plain Parquet with its own reader, or name its current files one by one",
            self.name()
        );
        Error::data(cause).in_file(root)
    }
}

pub(super) fn is_log_folder(name: &str) -> bool {
    FORMATS.iter().any(|format| format.log_folder() == name)
}

/// The folders, each with its slash, that would hold the log of a table with the file at `path` in it.
pub(super) fn logs_over(path: &str) -> impl Iterator<Item = String> {
    let starts = path.match_indices('/').map(|(slash, _)| slash + 1);
    std::iter::once(0).chain(starts).flat_map(|start| {
        let (root, inside) = path.split_at(start);
        let formats = FORMATS.into_iter().filter(|format| format.may_hold(inside));
        formats.map(move |format| format!("{root}{}/", format.log_folder()))
    })
}

/// Fails if one of `files`, which were found by listing `folder`, belongs to a table.
pub(super) async fn refuse_tables(
    folder: &Location,
    listing: &Listing,
    files: &[&Location],
) -> Result<()> {
    for name in listing.keys() {
        let log = folder.join(name).parent();
        let is_of =
            |format: &&TableFormat| format.log_folder() == log.name() && format.is_log_entry(name);
        if let Some(format) = FORMATS.iter().find(is_of) {
            let root = log.parent();
            if files.iter().any(|file| file.is_inside(&root)) {
                return Err(format.refusal(&root));
            }
        }
    }

    // The folder may be a partition of a table.
    let mut probes = Vec::new();
    for root in folder.ancestors() {
        let in_data = folder.join("file").is_inside(&root.join("data"));
        for format in FORMATS {
            if in_data || !matches!(format, TableFormat::Iceberg) {
                probes.push(refuse_root(root.clone(), format));
            }
        }
    }
    join_all(probes).await.into_iter().collect()
}

async fn refuse_root(root: Location, format: TableFormat) -> Result<()> {
    // The folders above an input are often closed to its reader.
    let log = root.join(format.log_folder()).list(|_| false).await;
    if log.is_ok_and(|log| log.keys().any(|name| format.is_log_entry(name))) {
        return Err(format.refusal(&root));
    }
    Ok(())
}
