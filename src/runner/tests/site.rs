//! A folder or a bucket with a few inputs, the jobs that tests run there, and what readers then see.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::error::{ErrorKind, Result};
use crate::loader::{Loader, LoaderOptions};
use crate::run::Run;
use crate::runner::{EncodeJob, Summary};
use crate::storage::local::Local;
use crate::storage::remote::Remote;
use crate::storage::runtime::block_on;
use crate::storage::{Backend, Location, Stores, WriteMode};
use crate::{EncodeOptions, Padding, Tokenizer};

/// Each row of an input is its word, and becomes a shard of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Input {
    word: &'static str,
    rows: usize,
}

pub(super) const OLD: Input = Input {
    word: "old",
    rows: 2,
};
pub(super) const SHORT: Input = Input {
    word: "short",
    rows: 1,
};
pub(super) const LONG: Input = Input {
    word: "long",
    rows: 3,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Job {
    Plain(Input),
    Append(Input),
    Overwrite(Input),
}

pub(super) type Words = Vec<String>;

impl Job {
    /// The rows of a run after the job has succeeded on it.
    pub fn after(self, before: &[String]) -> Words {
        let (Self::Plain(input) | Self::Append(input) | Self::Overwrite(input)) = self;
        let own = vec![input.word.to_owned(); input.rows];
        match self {
            Self::Overwrite(_) => own,
            _ if before.contains(&own[0]) => before.to_vec(),
            _ => [before, &own].concat(),
        }
    }
}

/// The files that a reader of the folder sees.
pub(super) fn visible_files(folder: &Location) -> BTreeMap<String, Bytes> {
    let names = block_on(folder.list(|name| name.starts_with('.')))
        .unwrap()
        .into_keys();
    let read = |name: String| {
        let bytes = block_on(folder.join(&name).read_if_present(None));
        (name, bytes.unwrap().unwrap())
    };
    names.map(read).collect()
}

fn parquet_file(input: Input) -> Bytes {
    let texts: ArrayRef = Arc::new(StringArray::from(vec![input.word]));
    let row = RecordBatch::try_from_iter([("text", texts)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), row.schema(), None).unwrap();
    for index in 0..input.rows {
        writer.write(&row).unwrap();
        // A unit then has two shards at most.
        if index % 2 == 1 {
            writer.flush().unwrap();
        }
    }
    writer.into_inner().unwrap().into()
}

pub(super) struct Site {
    pub backend: Arc<dyn Backend>,
    /// The key of the backend, which is empty for local disk.
    bucket: &'static str,
    pub root: Location,
    tokenizer: Tokenizer,
    _folder: Option<tempfile::TempDir>,
}

impl Site {
    pub fn on_disk() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap();
        let root = Location::new(Arc::new(Local), "", path.to_str().unwrap());
        Self::new(Arc::new(Local), "", root, Some(folder))
    }

    pub fn on_a_store() -> Self {
        let store = Arc::new(object_store::memory::InMemory::new());
        let backend: Arc<dyn Backend> = Arc::new(Remote::new(store));
        let root = Location::new(Arc::clone(&backend), "mem://bucket/", "root");
        Self::new(backend, "mem://bucket", root, None)
    }

    fn new(
        backend: Arc<dyn Backend>,
        bucket: &'static str,
        root: Location,
        folder: Option<tempfile::TempDir>,
    ) -> Self {
        for input in [OLD, SHORT, LONG] {
            let file = root.join(&format!("{}.parquet", input.word));
            block_on(file.put(
                parquet_file(input),
                &root.join("staging"),
                WriteMode::Disposable,
            ))
            .unwrap();
        }
        let tokens = [
            "[PAD]", "[UNK]", "[CLS]", "[SEP]", OLD.word, SHORT.word, LONG.word,
        ];
        Self {
            backend,
            bucket,
            root,
            tokenizer: Tokenizer::builder().build_from_tokens(tokens).unwrap(),
            _folder: folder,
        }
    }

    fn stores(&self, backend: Arc<dyn Backend>) -> Stores {
        Stores::new().with_backend(self.bucket, backend)
    }

    pub fn run(&self, job: Job, output: &Location) -> Result<Summary> {
        self.run_through(Arc::clone(&self.backend), job, output)
    }

    pub fn run_through(
        &self,
        backend: Arc<dyn Backend>,
        job: Job,
        output: &Location,
    ) -> Result<Summary> {
        let (Job::Plain(input) | Job::Append(input) | Job::Overwrite(input)) = job;
        EncodeJob::new(
            [format!("{}/{}.parquet", self.root, input.word)],
            output.to_string(),
        )
        .tokenizer(self.tokenizer.clone())
        .stores(self.stores(backend))
        .options(
            EncodeOptions::new()
                .add_special_tokens(false)
                .padding(Padding::None),
        )
        .keep(["text"])
        .shard_size(1)
        .threads(1)
        .append(matches!(job, Job::Append(_)))
        .overwrite(matches!(job, Job::Overwrite(_)))
        .run()
    }

    /// A new output folder, in which these jobs have run.
    pub fn output(&self, name: &str, jobs: &[Job]) -> Location {
        let output = self.root.join(name);
        for &job in jobs {
            self.run(job, &output).unwrap();
        }
        output
    }

    fn open(&self, output: &Location) -> Result<Run> {
        Run::open_in(&output.to_string(), &self.stores(Arc::clone(&self.backend)))
    }

    /// The rows that the loader gives, which are none unless the folder has a finished run.
    pub fn loaded(&self, output: &Location) -> Words {
        match self.open(output) {
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && error.cause().contains("not the output") =>
            {
                return Vec::new();
            }
            Err(error) if error.cause().contains("not finished") => return Vec::new(),
            run => assert_eq!(run.unwrap().tokenizer().unwrap(), self.tokenizer),
        }
        let options = LoaderOptions::new(1).stores(self.stores(Arc::clone(&self.backend)));
        let batches = Loader::open(&output.to_string(), options)
            .unwrap()
            .epoch(0)
            .unwrap();
        let ids = batches.map(|batch| batch.unwrap().input_ids()[0] as u32);
        ids.map(|id| self.tokenizer.id_to_token(id).unwrap().into())
            .collect()
    }

    /// The rows that a reader of the folder's files gets.
    pub fn listed(&self, output: &Location) -> Words {
        let mut words = Vec::new();
        for file in visible_files(output).into_values() {
            for batch in ParquetRecordBatchReader::try_new(file, 100).unwrap() {
                let batch = batch.unwrap();
                words.extend(
                    batch["text"]
                        .as_string::<i32>()
                        .iter()
                        .flatten()
                        .map(String::from),
                );
            }
        }
        words
    }

    #[track_caller]
    pub fn assert_verifies(&self, output: &Location) {
        assert_eq!(self.open(output).unwrap().verify().unwrap(), [], "{output}");
    }

    /// Every reader sees these rows, and no shard is left waiting.
    #[track_caller]
    pub fn assert_holds(&self, output: &Location, words: &[String]) {
        assert_eq!(self.loaded(output), words, "{output}");
        assert_eq!(self.listed(output), words, "{output}");
        self.assert_verifies(output);
        let files = block_on(output.list(|_| false)).unwrap();
        assert_eq!(
            files.keys().find(|name| name.ends_with(".waiting")),
            None,
            "{output}"
        );
    }
}
