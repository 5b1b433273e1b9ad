//! All that a loader reads: one source, several in a row, or several mixed by weight.

use super::columns::LoadedColumns;
use super::source::{DataGroup, DataSource, Provenance, rows_in};
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::columns::LABELS;
use crate::options::Side;
use crate::run::Run;
use crate::run::label_names::first_difference;
use crate::run::other_tokenizer;
use crate::storage::{Locator, REQUESTS, Stores, try_map};
use crate::tokenizer::Tokenizer;

/// In a fingerprint, between the sources, and before their weights.
const SOURCE_SEPARATOR: char = '+';
const WEIGHT_SEPARATOR: char = '*';

pub(super) struct TrainingData {
    pub sources: Vec<DataSource>,
    /// One for each source, in a mixture.
    pub weights: Option<Vec<f64>>,
    pub columns: LoadedColumns,
}

fn check_weights(names: &[String], weights: &[f64]) -> Result<()> {
    let total: f64 = weights.iter().sum();
    for (name, &weight) in names.iter().zip(weights) {
        if !weight.is_finite() || weight < 0.0 {
            return Err(Error::usage(format!(
                "the weight of {name:?} must be 0 or more, not {weight}"
            )));
        }
    }
    if !total.is_normal() {
        return Err(Error::usage(format!(
            "the weights must have a sum above 0, not {total}"
        )));
    }
    Ok(())
}

impl TrainingData {
    pub async fn open(
        names: &[String],
        weights: Option<Vec<f64>>,
        chosen: Option<&[String]>,
        stores: &Stores,
    ) -> Result<Self> {
        if names.is_empty() {
            return Err(Error::usage(
                "there is nothing to load; name at least one run",
            ));
        }
        if let Some(weights) = &weights {
            check_weights(names, weights)?;
        }
        let locator = Locator::new(stores);
        let sources = try_map(0..names.len(), REQUESTS, |index| {
            DataSource::open(&locator, &names[index], index)
        })
        .await?;
        for (index, &weight) in weights.iter().flatten().enumerate() {
            if weight > 0.0 && rows_in(&sources[index].groups) == 0 {
                return Err(Error::data(format!(
                    "{:?} has a weight, and no rows",
                    names[index]
                )));
            }
        }
        Ok(Self {
            columns: LoadedColumns::choose(&sources, chosen)?,
            sources,
            weights,
        })
    }

    fn writers(&self) -> impl Iterator<Item = &Provenance> {
        self.sources.iter().flat_map(|source| &source.writers)
    }

    /// Fails unless all shards were written by one tokenizer, which is `expected` if that is given.
    pub fn check_tokenizer(&self, expected: Option<&Tokenizer>) -> Result<()> {
        let (name, fingerprint) = match (expected, self.writers().next()) {
            (Some(tokenizer), _) => (tokenizer.name(), tokenizer.fingerprint()),
            (None, Some(first)) => (first.tokenizer_name.as_str(), first.fingerprint.as_str()),
            (None, None) => return Ok(()),
        };
        match self
            .writers()
            .find(|writer| writer.fingerprint != fingerprint)
        {
            Some(other) => Err(other_tokenizer(&other.tokenizer_name, name).in_file(&other.place)),
            None => Ok(()),
        }
    }

    /// Fails unless the runs give their labels the same ids.
    pub fn label_names(&self) -> Result<Option<Vec<String>>> {
        let mut named = self
            .writers()
            .filter_map(|writer| Some((writer.label_names.as_ref()?, &writer.place)));
        let Some((names, place)) = named.next() else {
            return Ok(None);
        };
        let in_first = format!("in {place}");
        for (other_names, other_place) in named {
            if let Some(difference) = first_difference((other_names, "here"), (names, &in_first)) {
                let cause = format!("{difference}; write both with the same label names");
                return Err(Error::new(ErrorKind::Conflict, cause).in_file(other_place));
            }
        }
        let mut runs = self.sources.iter().filter_map(DataSource::any_run);
        if self.columns.has(LABELS)
            && let Some(unnamed) = runs.find(|run| run.manifest.label_names.is_none())
        {
            let cause = format!(
                "the labels have no names here, and have names {in_first}; write both with the same label names"
            );
            return Err(Error::new(ErrorKind::Conflict, cause).in_file(&unnamed.folder));
        }
        Ok(Some(names.clone()))
    }

    /// The first run that was opened by its folder.
    pub fn run(&self) -> Option<&Run> {
        self.sources.iter().find_map(|source| source.run.as_ref())
    }

    /// A run that can say which tokenizer wrote the shards.
    pub fn any_run(&self) -> Option<&Run> {
        self.sources.iter().find_map(DataSource::any_run)
    }

    pub fn tokenizer(&self) -> Result<Option<Tokenizer>> {
        self.any_run().map(Run::tokenizer).transpose()
    }

    fn weights_suffix(&self) -> String {
        let weights = self.weights.iter().flatten();
        weights
            .map(|weight| format!("{WEIGHT_SEPARATOR}{weight}"))
            .collect()
    }

    pub fn fingerprint(&self) -> String {
        let sources = Vec::from_iter(
            self.sources
                .iter()
                .map(|source| source.fingerprint.as_str()),
        );
        sources.join(&SOURCE_SEPARATOR.to_string()) + &self.weights_suffix()
    }

    pub fn rows(&self) -> u64 {
        self.sources
            .iter()
            .map(|source| rows_in(&source.groups))
            .sum()
    }

    /// The row groups that the data had when its fingerprint was this one, if it ever was.
    pub fn groups_at(&self, fingerprint: &str) -> Option<Vec<DataGroup>> {
        let own = Vec::from_iter(
            fingerprint
                .strip_suffix(&self.weights_suffix())?
                .split(SOURCE_SEPARATOR),
        );
        if own.len() != self.sources.len() {
            return None;
        }
        let mut groups = Vec::new();
        for (source, fingerprint) in self.sources.iter().zip(own) {
            groups.extend(source.groups_at(fingerprint)?);
        }
        Some(groups)
    }

    /// That of the text whose ids are in this column. It is the largest, if each source is a run.
    pub fn context_size(&self, ids_column: &str) -> Option<usize> {
        let mut sizes = self
            .sources
            .iter()
            .map(|source| source.settings()?.context_size_of(ids_column));
        sizes.try_fold(0, |largest: usize, size| Some(largest.max(size?)))
    }

    pub fn padding_side(&self) -> Side {
        let settings = self.sources[0].settings();
        settings.map(|run| run.padding_side).unwrap_or_default()
    }
}
