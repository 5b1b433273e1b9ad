//! Which split of a data set a file belongs to, by the names that Hugging Face `datasets` knows.

use std::collections::{BTreeSet, HashMap};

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
    pub fn of_word(word: &str) -> Option<Self> {
        let word = word.to_ascii_lowercase();
        match word.strip_suffix("set").unwrap_or(&word) {
            "train" | "training" => Some(Self::Train),
            "validation" | "valid" | "dev" | "val" | "testa" => Some(Self::Validation),
            "test" | "testing" | "eval" | "evaluation" | "testb" => Some(Self::Test),
            _ => None,
        }
    }

    /// Those that the words of a name tell. `eval` is often part of a title, as in `tweet_eval_train`, and so
    /// counts only by itself.
    fn all_in(name: &str) -> BTreeSet<Self> {
        let is_eval = |word: &&str| word.to_ascii_lowercase().starts_with("eval");
        let (evals, others): (Vec<_>, Vec<_>) = words(name).into_iter().partition(is_eval);
        let told =
            |words: Vec<&str>| BTreeSet::from_iter(words.into_iter().filter_map(Self::of_word));
        Some(told(others))
            .filter(|splits| !splits.is_empty())
            .unwrap_or_else(|| told(evals))
    }

    /// That of a file's or a folder's name, if its words tell one and no other.
    pub fn of_name(name: &str) -> Option<Self> {
        let told = Self::all_in(name);
        told.first().copied().filter(|_| told.len() == 1)
    }

    /// That of a name which says nothing else, such as `dev` or `dev.csv`.
    fn of_plain_name(name: &str) -> Option<Self> {
        Self::of_word(without_key(name).split('.').next()?)
    }
}

/// Each name in a path, with the path of the folder that holds it.
fn steps(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = std::iter::once(0).chain(path.match_indices('/').map(|(slash, _)| slash + 1));
    starts.map(|start| &path[..start]).zip(path.split('/'))
}

/// For each folder, the splits that the names in it tell.
struct Folders<'a>(HashMap<&'a str, BTreeSet<Split>>);

impl<'a> Folders<'a> {
    fn of(paths: &[&'a str]) -> Self {
        let mut folders: HashMap<_, BTreeSet<_>> = HashMap::new();
        for (folder, name) in paths.iter().flat_map(|path| steps(path)) {
            folders
                .entry(folder)
                .or_default()
                .extend(Split::of_name(name));
        }
        Self(folders)
    }

    /// A folder that stands beside another split decides, unless the file's name tells another as plainly. Any
    /// other may be a user's `dev`, and counts only if that name tells nothing.
    fn split_of(&self, path: &str) -> Option<Split> {
        let mut folders = Vec::from_iter(steps(path));
        let (_, name) = folders.pop()?;
        folders.retain(|(_, folder)| Split::of_name(folder).is_some());
        let by_name = Split::of_name(name);
        let tells_nothing = Split::all_in(name).is_empty();
        let Some((_, folder)) = folders.iter().find(|(parent, _)| self.0[parent].len() > 1) else {
            return match tells_nothing {
                true => Split::of_name(folders.last()?.1),
                false => by_name,
            };
        };
        let by_folder = Split::of_name(folder);
        let folder_is_plainer =
            Split::of_plain_name(folder).is_some() && Split::of_plain_name(name).is_none();
        by_folder.filter(|_| tells_nothing || by_name == by_folder || folder_is_plainer)
    }
}

/// Hive writes the folder of a split as `split=train`.
fn without_key(name: &str) -> &str {
    name.strip_prefix("split=").unwrap_or(name)
}

/// A capital after a small letter starts a word, as in `trainData`.
fn words(name: &str) -> Vec<&str> {
    let is_between = |letter: char| "-._ ".contains(letter) || letter.is_ascii_digit();
    let mut words = Vec::new();
    for mut part in without_key(name).split(is_between) {
        let is_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        while let Some(at) = part.as_bytes().windows(2).position(is_hump) {
            let (word, rest) = part.split_at(at + 1);
            words.push(word);
            part = rest;
        }
        words.push(part);
    }
    words
}

/// Whether two names are of one kind of file, as `dev.csv` and `train.csv` are, or `eng.testa` and `eng.train`.
pub(crate) fn are_alike(one: &str, other: &str) -> bool {
    let extension = |name| {
        words(name)
            .pop()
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
fn own_paths<'a>(urls: &[&'a str]) -> Vec<&'a str> {
    let common = common_folder(urls).len();
    urls.iter().map(|url| &url[common..]).collect()
}

pub(crate) fn splits_of(urls: &[&str]) -> Vec<Option<Split>> {
    let paths = own_paths(urls);
    let folders = Folders::of(&paths);
    paths.iter().map(|path| folders.split_of(path)).collect()
}

/// Whether some of the files speak of training and others of evaluation, however unclearly.
fn trains_and_evaluates(urls: &[&str]) -> bool {
    let told_by = |path: &str| BTreeSet::from_iter(path.split('/').flat_map(Split::all_in));
    let kinds = BTreeSet::from_iter(
        own_paths(urls)
            .into_iter()
            .map(told_by)
            .filter(|told| !told.is_empty()),
    );
    kinds.len() > 1 && kinds.iter().any(|told| told.contains(&Split::Train))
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
        if (!others.is_empty() && trains_and_evaluates(urls)) || others.iter().any(is_another_split)
        {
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
            "d/tweet_eval_train.csv d/tweet_eval_val.csv d/tweet_eval_test.csv",
            "d/sem_eval/train.csv d/sem_eval/dev.csv d/xnli_eval/test.csv",
            "/dev/ds/train_a.csv /dev/ds/val_a.csv /extra/test_b.csv",
            "/dev/ds/train/1.txt /dev/ds/val/1.txt /extra/test/1.txt",
            "d/trainset.csv d/devData.csv d/drugsComTest_raw.csv",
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
            "d/train_test-1.csv d/train_test-2.csv",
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
            "d/train.csv d/dev_test.csv",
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
