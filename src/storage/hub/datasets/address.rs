//! How a data set on the hub is named.

use crate::error::{Error, Result};
use crate::storage::hub::is_name;

const PREFIX: &str = "hf://datasets/";

/// The parts of an `hf://` URL.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::storage) struct DatasetUrl {
    pub owner: String,
    pub name: String,
    pub revision: String,
    pub path: String,
}

impl DatasetUrl {
    pub fn parse(url: &str) -> Result<Self> {
        Self::split(url).ok_or_else(|| {
            Error::usage(format!(
                "a data set on the hub is written {PREFIX}ORG/NAME/PATH, or with a revision {PREFIX}ORG/NAME@REVISION/PATH"
            ))
        })
    }

    fn split(url: &str) -> Option<Self> {
        let mut parts = url.strip_prefix(PREFIX)?.split('/');
        let owner = parts.next()?;
        let versioned = parts.next()?;
        let (name, revision) = versioned.split_once('@').unwrap_or((versioned, "main"));
        let revision = match revision {
            "~parquet" => "refs/convert/parquet".into(),
            // Only these revisions may be written with plain slashes.
            "refs" => format!("refs/{}/{}", parts.next()?, parts.next()?),
            other => other.replace("%2F", "/").replace("%2f", "/"),
        };
        let is_valid = [owner, name]
            .into_iter()
            .chain(revision.split('/'))
            .all(is_name);
        is_valid.then(|| Self {
            owner: owner.into(),
            name: name.into(),
            revision,
            path: Vec::from_iter(parts).join("/"),
        })
    }

    /// The URL without its path, in one spelling.
    pub fn root(&self) -> String {
        let Self { owner, name, .. } = self;
        match self.revision.as_str() {
            "main" => format!("{PREFIX}{owner}/{name}"),
            other => format!("{PREFIX}{owner}/{name}@{}", other.replace('/', "%2F")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_revision_has_one_root() {
        for revision in [
            "~parquet",
            "refs/convert/parquet",
            "refs%2Fconvert%2Fparquet",
        ] {
            let url =
                DatasetUrl::parse(&format!("hf://datasets/a/b@{revision}/x/*.parquet")).unwrap();
            assert_eq!(url.root(), "hf://datasets/a/b@refs%2Fconvert%2Fparquet");
            assert_eq!(url.path, "x/*.parquet");
        }
        assert_eq!(
            DatasetUrl::parse("hf://datasets/a/b@main").unwrap().root(),
            "hf://datasets/a/b"
        );
        for wrong in [
            "hf://a/b",
            "hf://datasets/a",
            "hf://datasets/../b",
            "hf://datasets/a/b@",
        ] {
            assert!(DatasetUrl::parse(wrong).is_err(), "{wrong}");
        }
    }
}
