//! The `OPTIONS` of a copy to shards, which are a job's.

use std::collections::{BTreeMap, HashMap};

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{Result, plan_err};
use wordpiece_arrow::frontend::{STORED_NUMBERS_PREFIX, TARGET_OPTIONS};
use wordpiece_arrow::runner::EncodeJob;
use wordpiece_arrow::{EncodeOptions, Extra, Tokenizer};

use crate::Tokenizers;
use crate::options::{CallOptions, StatedOption, refused, tokenizer_options};

/// The options that may say where the text is.
const TEXT_OPTIONS: [&str; 3] = ["column", "columns", "template"];

#[derive(Debug)]
pub(super) struct CopyRequest {
    /// The run whose settings the others override.
    like: Option<String>,
    /// `None` leaves that of `like`.
    tokenizer: Option<Tokenizer>,
    job_options: Vec<StatedOption>,
    pub appends: bool,
}

fn entry(name: &str, value: &str) -> StatedOption {
    StatedOption {
        name: name.into(),
        value: value.into(),
    }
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

/// The columns, or paths into them, that an option names. They are in lower case.
fn named_paths(name: &str, value: &str) -> Vec<String> {
    let paths: Vec<&str> = match name {
        "template" => value
            .split('{')
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('}')?.0))
            .collect(),
        "columns" | "keep" => value.split([',', '"']).collect(),
        "pair_column" => vec![value],
        _ if TEXT_OPTIONS.contains(&name) || TARGET_OPTIONS.contains(&name) => vec![value],
        _ => Vec::new(),
    };
    paths
        .into_iter()
        .map(|path| path.trim().to_lowercase())
        .collect()
}

fn leads_into(path: &str, column: &str) -> bool {
    path.strip_prefix(&column.to_lowercase())
        .is_some_and(|rest| rest.starts_with('.'))
}

/// Whether an option names the column, or a path into it.
fn names_column(entry: &StatedOption, column: &str) -> bool {
    let paths = named_paths(&entry.name, &entry.value);
    paths
        .iter()
        .any(|path| *path == column.to_lowercase() || leads_into(path, column))
}

/// Whether the job of a copy with these options may read a field of the column, as `column 'doc.text'` does.
#[cfg(feature = "cli")]
pub(crate) fn may_read_into(options: &HashMap<String, String>, column: &str) -> bool {
    options.iter().any(|(key, value)| match option_name(key) {
        // The other run's options are not known yet.
        "like" => true,
        "hold_out_by" => leads_into(&value.trim().to_lowercase(), column),
        name => named_paths(name, value)
            .iter()
            .any(|path| leads_into(path, column)),
    })
}

/// The names of the columns that the query has selected.
fn selected(schema: &Schema) -> Vec<&String> {
    let names = schema.fields().iter().map(|field| field.name());
    names
        .filter(|name| !name.starts_with(STORED_NUMBERS_PREFIX))
        .collect()
}

/// Ids in place of the text are the first mistake of anyone who has tried `wordpiece_encode`.
fn check_has_no_ids(schema: &Schema, options: &[StatedOption]) -> Result<()> {
    let holds_ids = |field: &FieldRef| {
        let is_lone_list = schema.fields().len() == 1
            && matches!(field.data_type(), DataType::List(item) if item.data_type().is_integer());
        let is_encoding = matches!(field.data_type(), DataType::Struct(fields) if fields.find("input_ids").is_some());
        is_lone_list || is_encoding || field.name() == "input_ids"
    };
    let names_the_text = options
        .iter()
        .any(|entry| TEXT_OPTIONS.contains(&&*entry.name));
    let has_text = names_the_text
        || selected(schema)
            .iter()
            .any(|name| name.eq_ignore_ascii_case("text"));
    if !has_text && schema.fields().iter().any(holds_ids) {
        return plan_err!(
            "STORED AS SHARDS tokenizes by itself, so select the text in place of its ids; to write these ids as they \
             are, use STORED AS PARQUET"
        );
    }
    Ok(())
}

/// The text is the only column, or else `text`, unless an option says where it is.
fn name_the_text(schema: &Schema, options: &mut Vec<StatedOption>) {
    if options
        .iter()
        .any(|entry| TEXT_OPTIONS.contains(&&*entry.name))
    {
        return;
    }
    options.push(match selected(schema)[..] {
        [only] => entry("column", only),
        _ => entry("column", "text"),
    });
}

/// Has the job keep the selected columns that it does not read, unless it is told what to keep or cannot keep any.
fn keep_selected(schema: &Schema, options: &mut Vec<StatedOption>) {
    let mut others = selected(schema);
    others.retain(|name| !options.iter().any(|entry| names_column(entry, name)));
    if others.is_empty() {
        return;
    }
    let packs =
        |entry: &StatedOption| entry.name == "pack" && entry.value.eq_ignore_ascii_case("true");
    if options
        .iter()
        .any(|entry| entry.name == "keep" || packs(entry))
    {
        log::warn!("the columns {others:?} are not in the shards");
        return;
    }
    options.push(entry("keep", &serde_json::json!(others).to_string()));
}

impl CopyRequest {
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
        let like = options
            .iter()
            .find(|(key, _)| option_name(key) == "like")
            .map(|(_, run)| run.clone());
        job_options.retain(|entry| entry.name != "like");
        if job_options
            .iter()
            .any(|entry| entry.name == "label_names" && entry.value.starts_with('@'))
        {
            tokenizers.check_may_read_files()?;
        }
        match &like {
            Some(run) => {
                tokenizers.check_allowed(run)?;
                if !of_tokenizer.is_empty()
                    && of_tokenizer.iter().all(|entry| entry.name != "tokenizer")
                {
                    of_tokenizer.push(entry("tokenizer", run));
                }
            }
            None => {
                check_has_no_ids(schema, &job_options)?;
                name_the_text(schema, &mut job_options);
                keep_selected(schema, &mut job_options);
            }
        }
        let tokenizer = match like.is_some() && of_tokenizer.is_empty() {
            true => None,
            false => Some(
                CallOptions::of_entries(of_tokenizer, EncodeOptions::new(), tokenizers)?.tokenizer,
            ),
        };
        let request = Self {
            like,
            tokenizer,
            job_options,
            appends: is_set(options, "append"),
        };
        // A wrong option then fails before the query runs.
        request.apply_options(EncodeJob::new([""], ""))?;
        Ok(request)
    }

    pub fn apply(&self, mut job: EncodeJob) -> Result<EncodeJob> {
        if let Some(run) = &self.like {
            job = job.like(run).map_err(refused)?;
        }
        if let Some(tokenizer) = &self.tokenizer {
            job = job.tokenizer(tokenizer.clone());
        }
        self.apply_options(job)
    }

    fn apply_options(&self, job: EncodeJob) -> Result<EncodeJob> {
        let mut options = self.job_options.iter();
        options
            .try_fold(job, |job, entry| job.set(&entry.name, &entry.value))
            .map_err(refused)
    }
}
