//! Which split of a data set a file belongs to, by the names that Hugging Face `datasets` knows.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::options::choice;

const LISTED_FILES: usize = 3;

choice! {
    /// A part of a data set. Its name is that of its folder below a job's output.
    pub(crate) enum Split for "a split" {
        Train = "train",
        Validation = "validation",
        Test = "test",
    }
}

impl Split {
    pub const ALL: [Self; 3] = [Self::Train, Self::Validation, Self::Test];

    /// `testa` and `testb` are CoNLL's.
    fn of_word(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "train" | "training" => Some(Self::Train),
            "validation" | "valid" | "dev" | "val" | "testa" => Some(Self::Validation),
            "test" | "testing" | "eval" | "evaluation" | "testb" => Some(Self::Test),
            _ => None,
        }
    }

    /// That of a file's or a folder's name, if its words tell one and no other.
    pub fn of_name(name: &str) -> Option<Self> {
        let mut named = words(name).filter_map(Self::of_word);
        let first = named.next()?;
        named.all(|other| other == first).then_some(first)
    }

    /// That of a name which says nothing else, such as `dev` or `dev.csv`.
    fn of_plain_name(name: &str) -> Option<Self> {
        Self::of_word(without_key(name).split('.').next()?)
    }

    /// The outermost folder that tells one decides, unless the file's own name tells another as plainly.
    pub fn of_path(path: &str) -> Option<Self> {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        let by_name = Self::of_name(name);
        let Some(folder) = folders
            .split('/')
            .find(|folder| Self::of_name(folder).is_some())
        else {
            return by_name;
        };
        let by_folder = Self::of_name(folder);
        let folder_is_plainer =
            Self::of_plain_name(folder).is_some() && Self::of_plain_name(name).is_none();
        by_folder.filter(|_| by_name.is_none() || by_name == by_folder || folder_is_plainer)
    }
}

/// Hive writes the folder of a split as `split=train`.
fn without_key(name: &str) -> &str {
    name.strip_prefix("split=").unwrap_or(name)
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    without_key(name).split(|letter: char| "-._ ".contains(letter) || letter.is_ascii_digit())
}

/// Whether two names are of one kind of file, as `dev.csv` and `train.csv` are, or `eng.testa` and `eng.train`.
pub(crate) fn are_alike(one: &str, other: &str) -> bool {
    let extension = |name| {
        words(name)
            .last()
            .filter(|word| Split::of_word(word).is_none())
    };
    extension(one) == extension(other)
}

/// The innermost folder that holds all of the files, with its slash.
pub(crate) fn common_folder<'a>(urls: &[&'a str]) -> &'a str {
    let folder_of = |url: &'a str| &url[..url.rfind('/').map_or(0, |slash| slash + 1)];
    let mut common = urls.first().map_or("", |url| folder_of(url));
    for url in urls {
        while !url.starts_with(common) {
            common = folder_of(&common[..common.len() - 1]);
        }
    }
    common
}

/// The folders that all of the files share say nothing, since a user may well be called `dev`.
pub(crate) fn splits_of(urls: &[&str]) -> Vec<Option<Split>> {
    let common = common_folder(urls).len();
    urls.iter()
        .map(|url| Split::of_path(&url[common..]))
        .collect()
}

/// The split in a name as the hub writes them, such as `unsupervised-00000-of-00001.parquet`.
fn named_as_on_the_hub(url: &str) -> Option<&str> {
    let (start, end) = url.rsplit('/').next()?.split_once("-of-")?;
    let (split, number) = start.rsplit_once('-')?;
    let is_number =
        |digits: &str| digits.len() == 5 && digits.bytes().all(|digit| digit.is_ascii_digit());
    (is_number(number) && is_number(end.get(..5)?)).then_some(split)
}

/// The first few of the files, for a message.
pub(crate) fn listed(urls: &[&str]) -> String {
    let shown = urls[..urls.len().min(LISTED_FILES)].join(", ");
    match urls.len().saturating_sub(LISTED_FILES) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub(crate) fn names(splits: impl IntoIterator<Item = Split>) -> String {
    Vec::from_iter(BTreeSet::from_iter(splits).into_iter().map(Split::name)).join(", ")
}

/// How some files fall into splits.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Division<'a> {
    /// They are not the splits of a data set.
    Whole,
    /// The split of each file. There are at least two.
    Splits(Vec<Split>),
    /// They are, and these files have none of our splits.
    Unclear(Vec<&'a str>),
}

impl<'a> Division<'a> {
    /// `dictionaries` are the folders, each with its slash, whose `dataset_dict.json` calls every subfolder a split.
    pub fn of(urls: &[&'a str], dictionaries: &[&str]) -> Self {
        let splits = splits_of(urls);
        let known = BTreeSet::from_iter(splits.iter().flatten());
        let others = urls
            .iter()
            .zip(&splits)
            .filter(|(_, split)| split.is_none());
        let others = Vec::from_iter(others.map(|(&url, _)| url));
        if others.is_empty() && known.len() > 1 {
            return Self::Splits(splits.into_iter().flatten().collect());
        }

        let in_dictionary = |url: &'a str| {
            Some(
                dictionaries
                    .iter()
                    .find_map(|folder| url.strip_prefix(folder))?
                    .split_once('/')?
                    .0,
            )
        };
        let dictionary_splits =
            BTreeSet::from_iter(urls.iter().filter_map(|url| in_dictionary(url)));
        let is_another_split = |&url: &&'a str| {
            let by_dictionary = in_dictionary(url).is_some() && dictionary_splits.len() > 1;
            by_dictionary || (!known.is_empty() && named_as_on_the_hub(url).is_some())
        };
        let trains_and_evaluates = known.contains(&Split::Train) && known.len() > 1;
        if trains_and_evaluates || others.iter().any(is_another_split) {
            return Self::Unclear(others);
        }
        Self::Whole
    }
}

/// The hub converts only the start of a large data set to Parquet, and marks such a split's folder.
pub(crate) fn refuse_partial(urls: &[&str], is_named: impl Fn(&str) -> bool) -> Result<()> {
    for url in urls {
        let is_partial = |folder: &&str| {
            folder
                .strip_prefix("partial-")
                .and_then(Split::of_name)
                .is_some()
        };
        if let Some(folder) = url
            .rsplit('/')
            .skip(1)
            .find(is_partial)
            .filter(|folder| !is_named(folder))
        {
            let cause = format!(
                "{folder} holds only the start of its split; name that folder to read it, or read the data set's own files"
            );
            return Err(Error::data(cause).in_file(url));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Split::{Test, Train, Validation};
    use super::*;

    fn division(paths: &str) -> Division<'_> {
        Division::of(&Vec::from_iter(paths.split(' ')), &["saved/"])
    }

    #[test]
    fn splits_are_known_by_files_and_folders() {
        for paths in [
            "/home/test/train.csv /home/test/dev.csv /home/test/test.csv",
            "d/Train_v2.tsv d/VALID.tsv d/my-eval.tsv.gz",
            "d/eng.train d/eng.testa d/eng.testb",
            "d/train/pos/test_7.txt d/val/1.txt d/testing/1.txt",
            "d/train-00000-of-00002.parquet d/validation-00000-of-00001.parquet d/test-00000-of-00001.parquet",
            "d/split=train/0.parquet d/split=dev/0.parquet d/split=test/0.parquet",
            "saved/train/data-00000-of-00001.arrow saved/dev/data-00000-of-00001.arrow saved/test/data-00000-of-00001.arrow",
        ] {
            assert_eq!(
                division(paths),
                Division::Splits(vec![Train, Validation, Test]),
                "{paths}"
            );
        }
    }

    #[test]
    fn a_corpus_is_not_split_by_chance() {
        for paths in [
            "b/the-test.txt b/emma.txt",
            "b/night-train.txt b/emma.txt",
            "b/contest.txt b/strain.txt b/devil.txt",
            "src/dev/a.txt src/test/a.txt src/main/a.txt",
            "d/env=dev/a.csv d/env=test/a.csv",
            "d/train-1.csv d/train-2.csv",
            "d/en-00000-of-00001.parquet d/de-00000-of-00001.parquet",
            "saved/all/data-00000-of-00002.arrow saved/all/data-00001-of-00002.arrow",
        ] {
            assert_eq!(division(paths), Division::Whole, "{paths}");
        }
    }

    #[test]
    fn a_file_of_no_split_among_splits_is_named() {
        for paths in [
            "d/train.csv d/test.csv d/sample_submission.csv",
            "d/train.csv d/test.csv d/train_test.csv",
            "d/train/a.csv d/test/a.csv d/train/dev.csv",
            "d/train-00000-of-00001.parquet d/unsupervised-00000-of-00001.parquet",
            "saved/train/a.arrow saved/holdout/a.arrow",
        ] {
            assert_eq!(
                division(paths),
                Division::Unclear(vec![paths.rsplit(' ').next().unwrap()])
            );
        }
    }
}
