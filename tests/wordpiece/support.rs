use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_ipc::writer::StreamWriter;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::WriterProperties;
use wordpiece_arrow::loader::{Loader, LoaderOptions};
use wordpiece_arrow::runner::EncodeJob;

pub use crate::texts::{BERT, sentence, whole};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn ids_of(text: &str) -> Vec<i32> {
    BERT.encode(text, &whole())
        .unwrap()
        .input_ids()
        .iter()
        .map(|&id| id as i32)
        .collect()
}

pub fn strings<'a>(texts: impl IntoIterator<Item = impl Into<Option<&'a str>>>) -> ArrayRef {
    Arc::new(texts.into_iter().map(Into::into).collect::<StringArray>())
}

pub fn word_lists(rows: &[&[&str]]) -> ArrayRef {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for words in rows.iter() {
        lists.append_value(words.iter().map(Some));
    }
    Arc::new(lists.finish())
}

/// Null items are -1, and null rows are empty.
pub fn rows_of(lists: &dyn Array) -> Vec<Vec<i32>> {
    let items = |row: ArrayRef| {
        row.as_primitive::<Int32Type>()
            .iter()
            .map(|item| item.unwrap_or(-1))
            .collect()
    };
    lists
        .as_list::<i32>()
        .iter()
        .map(|row| row.map_or(Vec::new(), items))
        .collect()
}

pub fn shown(column: &dyn Array) -> Vec<String> {
    (0..column.len())
        .map(|row| arrow_cast::display::array_value_to_string(column, row).unwrap())
        .collect()
}

#[track_caller]
pub fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts.iter() {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}

/// The ids of each batch of an epoch.
pub fn loaded_ids(
    source: &str,
    options: LoaderOptions,
    epoch: u64,
) -> wordpiece_arrow::Result<Vec<Vec<i32>>> {
    let batches = Loader::open(source, options)?.epoch(epoch)?;
    batches
        .map(|batch| Ok(batch?.input_ids().to_vec()))
        .collect()
}

pub fn set_modified(path: &str, time: std::time::SystemTime) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(time).unwrap();
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        std::fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn parquet(&self, name: &str, columns: &[(&str, ArrayRef)], group_rows: usize) -> String {
        self.write(
            name,
            parquet_bytes(
                columns,
                WriterProperties::builder()
                    .set_max_row_group_row_count(Some(group_rows))
                    .build(),
            ),
        )
    }

    /// A job from `input` to `out` that keeps every token and adds no padding.
    pub fn job(&self, input: &str) -> EncodeJob {
        EncodeJob::new([self.path(input)], self.path("out"))
            .tokenizer(BERT.clone())
            .options(whole())
    }

    /// Leaves what a crash of the folder's first job would, after its first shard.
    pub fn cut_short(&self, folder: &str) {
        std::fs::remove_file(self.path(&format!("{folder}/.wordpiece/manifest.json"))).unwrap();
        let commits = std::fs::read_dir(self.path(&format!("{folder}/.wordpiece/commits")));
        let commits = commits
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        for later in commits.filter(|path| !path.ends_with("000001.json")) {
            std::fs::remove_file(later).unwrap();
        }
        self.lose_shards(folder, 1..);
    }

    pub fn lose_shards(&self, folder: &str, indexes: std::ops::RangeFrom<usize>) {
        for shard in &self.shard_paths(folder)[indexes] {
            std::fs::remove_file(shard).unwrap();
        }
    }

    pub fn shard_paths(&self, folder: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path(folder))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        let mut paths = Vec::from_iter(entries.filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "parquet")
        }));
        paths.sort();
        paths
    }

    pub fn shard_bytes(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        self.shard_paths(folder)
            .into_iter()
            .map(|path| {
                (
                    path.file_name().unwrap().into(),
                    std::fs::read(path).unwrap(),
                )
            })
            .collect()
    }

    pub fn read(&self, folder: &str) -> RecordBatch {
        let open = |path: &PathBuf| {
            ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap()
        };
        let paths = self.shard_paths(folder);
        let batches = Vec::from_iter(
            paths
                .iter()
                .flat_map(|path| open(path).build().unwrap().map(Result::unwrap)),
        );
        arrow_select::concat::concat_batches(open(&paths[0]).schema(), &batches).unwrap()
    }

    /// The binary, in this folder, with a hub cache of its own and no network.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wordpiece"));
        command
            .args(arguments)
            .current_dir(&self.0)
            .env("HF_HOME", self.path("hf"))
            .env_remove("HF_HUB_CACHE")
            .env("HF_HUB_OFFLINE", "1");
        command
    }

    /// The exit code, stdout and stderr.
    pub fn run(&self, arguments: &[&str]) -> (i32, String, String) {
        outcome(self.command(arguments).output().unwrap())
    }

    #[track_caller]
    pub fn stdout(&self, arguments: &[&str]) -> String {
        let (code, stdout, stderr) = self.run(arguments);
        assert_eq!(code, 0, "{stderr}");
        stdout
    }

    /// Runs `wordpiece encode` into `out`, in place of any earlier run, and gives its shards' rows.
    #[track_caller]
    pub fn encoded(&self, flags: &str) -> RecordBatch {
        self.stdout(&encode_command(flags));
        self.read("out")
    }

    /// What such a command says when it fails.
    #[track_caller]
    pub fn refusal(&self, flags: &str) -> String {
        let (code, _, stderr) = self.run(&encode_command(flags));
        assert_ne!(code, 0, "{flags}");
        stderr
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.stdout(&[arguments, &["--json"]].concat())).unwrap()
    }
}

fn encode_command(flags: &str) -> Vec<&str> {
    ["encode", "-o", "out", "--overwrite"]
        .into_iter()
        .chain(flags.split_whitespace())
        .collect()
}

pub fn outcome(output: Output) -> (i32, String, String) {
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

pub fn parquet_bytes(columns: &[(&str, ArrayRef)], properties: WriterProperties) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns.iter().cloned()).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn arrow_stream(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}
