//! The `OPTIONS` of a copy to shards, which are a job's.

use std::collections::{BTreeMap, HashMap};

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, plan_err};
use wordpiece_arrow::runner::EncodeJob;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

use crate::Tokenizers;
use crate::options::{Call, Entry, refused, tokenizer_options};

/// The options that may say where the text is.
const TEXT_OPTIONS: [&str; 3] = ["column", "columns", "template"];
/// Those that may name any other column.
const OTHER_COLUMN_OPTIONS: [&str; 4] = ["pair_column", "label_column", "answer_column", "keep"];

#[derive(Debug)]
pub(super) struct Request {
    tokenizer: Tokenizer,
    job_options: Vec<Entry>,
    pub appends: bool,
}

/// DataFusion puts a prefix before the names.
fn option_name(key: &str) -> &str {
    key.trim_start_matches("format.")
}

fn is_set(options: &HashMap<String, String>, name: &str) -> bool {
    options
        .iter()
        .any(|(key, value)| option_name(key) == name && value.eq_ignore_ascii_case("true"))
}

/// Whether a list, a path or a template has the name, and not only a longer one.
fn mentions(value: &str, name: &str) -> bool {
    let is_of_name = |character: char| character.is_alphanumeric() || character == '_';
    value.match_indices(name).any(|(start, _)| {
        !value[..start].ends_with(is_of_name)
            && !value[start + name.len()..].starts_with(is_of_name)
    })
}

/// A query may select a column for no reason but `*`, so this is no error.
fn warn_of_unused(schema: &Schema, options: &[Entry]) {
    let names_columns = |entry: &&Entry| {
        TEXT_OPTIONS.contains(&&*entry.name) || OTHER_COLUMN_OPTIONS.contains(&&*entry.name)
    };
    let naming = options.iter().filter(names_columns);
    let values = Vec::from_iter(naming.map(|entry| entry.value.to_lowercase()));
    let is_used = |name: &str| name == "text" || values.iter().any(|value| mentions(value, name));
    let names = schema.fields().iter().map(|field| field.name());
    let unused = Vec::from_iter(names.filter(|name| !is_used(&name.to_lowercase())));
    if !unused.is_empty() {
        log::warn!("the columns {unused:?} are not in the shards; the option keep would copy them");
    }
}

impl Request {
    pub fn new(
        options: &HashMap<String, String>,
        schema: &Schema,
        tokenizers: &Tokenizers,
    ) -> Result<Self> {
        let mut of_tokenizer = Vec::new();
        let mut job_options = Vec::new();
        // In a fixed order, since that of the extra columns follows it.
        for (key, value) in BTreeMap::from_iter(options) {
            let name = option_name(key);
            let entry = |name: &str, value: &str| Entry {
                name: name.into(),
                value: value.into(),
            };
            match (name.parse::<Extra>(), value.to_lowercase().as_str()) {
                (Ok(_), "true") => job_options.push(entry("with", name)),
                (Ok(_), "false") => {}
                (Ok(_), _) => return plan_err!("{name} must be true or false, not {value:?}"),
                _ if tokenizer_options().any(|known| known == name) => {
                    of_tokenizer.push(entry(name, value))
                }
                _ => job_options.push(entry(name, value)),
            }
        }
        let names_text = job_options
            .iter()
            .any(|entry| TEXT_OPTIONS.contains(&&*entry.name));
        if let [only] = &schema.fields()[..]
            && !names_text
        {
            job_options.push(Entry {
                name: "column".into(),
                value: only.name().clone(),
            });
        }
        let request = Self {
            tokenizer: Call::of_entries(of_tokenizer, EncodeOptions::new(), tokenizers)?.tokenizer,
            job_options,
            appends: is_set(options, "append"),
        };
        // A wrong option then fails before the query runs.
        request.apply(EncodeJob::new([""], ""))?;
        warn_of_unused(schema, &request.job_options);
        Ok(request)
    }

    pub fn apply(&self, job: EncodeJob) -> Result<EncodeJob> {
        let job = job.tokenizer(self.tokenizer.clone());
        let mut options = self.job_options.iter();
        options
            .try_fold(job, |job, entry| job.set(&entry.name, &entry.value))
            .map_err(refused)
    }
}
