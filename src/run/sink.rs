//! Writes one unit's row groups in order, as shards. A shard is completed while the next is written.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::reads::UnitReads;
use super::unit_files::UnitFiles;
use crate::error::{InFile, Result};
use crate::pipeline::stages::Stage;
use crate::pipeline::{Consumer, Progress};
use crate::shard::assembly::{Assembly, EncodedRowGroup};
use crate::shard::cutter::ShardEnd;
use crate::shard::entry::{Histogram, SHARD_VERSION, Shard, ShardNote, Totals};
use crate::shard::format::ShardFormat;
use crate::storage::Upload;
use crate::storage::runtime::{self, Task};

/// How long a cancelled job waits for a store, to abort an upload or complete one.
const GRACE: Duration = Duration::from_secs(8);

pub(crate) enum ToWrite {
    RowGroup(EncodedRowGroup),
    End(ShardEnd),
}

/// Where a unit's shards go, and how they look.
pub(crate) struct Destination {
    pub files: UnitFiles,
    pub format: Arc<ShardFormat>,
    pub fingerprint: String,
}

/// A shard's content so far.
struct OpenShard {
    assembly: Assembly,
    totals: Totals,
    histogram: Histogram,
}

enum FileState {
    Unopened,
    Uploading(Box<dyn Upload>),
    /// The shard has survived beyond a missing one, and is left as it is.
    Exists,
}

pub(crate) struct Sink {
    to: Arc<Destination>,
    reads: UnitReads,
    /// The open shard's number in the unit.
    piece: usize,
    open: OpenShard,
    file: FileState,
    completing: Option<Task<Result<Shard>>>,
    completed: Vec<Shard>,
}

impl OpenShard {
    fn new(to: &Destination) -> Self {
        Self {
            assembly: Assembly::new(Arc::clone(&to.format), &to.fingerprint),
            totals: Totals::default(),
            histogram: Histogram::default(),
        }
    }
}

impl FileState {
    fn take_upload(&mut self) -> Option<Box<dyn Upload>> {
        match std::mem::replace(self, Self::Unopened) {
            Self::Uploading(upload) => Some(upload),
            Self::Unopened | Self::Exists => None,
        }
    }
}

impl Sink {
    pub fn new(to: Destination, first_piece: usize, reads: UnitReads) -> Self {
        Self {
            open: OpenShard::new(&to),
            to: Arc::new(to),
            reads,
            piece: first_piece,
            file: FileState::Unopened,
            completing: None,
            completed: Vec::new(),
        }
    }

    /// Gives the shards that were ended. One that was not leaves nothing behind.
    pub async fn write(
        mut self,
        queue: Consumer<Result<ToWrite>>,
        progress: &Progress,
    ) -> Result<Vec<Shard>> {
        let written = progress.unless_cancelled(self.write_all(queue)).await;
        let tidied = async {
            if let Some(upload) = self.file.take_upload() {
                upload.abort().await;
            }
            self.await_completion().await
        };
        let out_of_patience = async {
            progress.cancelled().await;
            tokio::time::sleep(GRACE).await;
            progress.check()
        };
        let tidied = tokio::select! {
            outcome = tidied => outcome,
            outcome = out_of_patience => outcome,
        };
        written.and(tidied).map(|()| self.completed)
    }

    async fn write_all(&mut self, mut queue: Consumer<Result<ToWrite>>) -> Result<()> {
        while let Some(next) = queue.next().await {
            match next? {
                ToWrite::RowGroup(group) => {
                    self.open.totals += group.totals;
                    self.open.histogram.merge(&group.histogram);
                    let bytes = Stage::Assemble.time(|| self.open.assembly.append(group))?;
                    self.send(bytes).await?;
                }
                ToWrite::End(end) => self.end_shard(end).await?,
            }
        }
        Ok(())
    }

    fn name(&self) -> String {
        self.to.files.shard_name(self.piece)
    }

    async fn send(&mut self, bytes: Vec<Bytes>) -> Result<()> {
        let files = &self.to.files;
        let name = self.name();
        if matches!(self.file, FileState::Unopened) {
            let upload = files.start_upload(&name).await?;
            self.file = upload.map_or(FileState::Exists, FileState::Uploading);
        }
        if let FileState::Uploading(upload) = &mut self.file {
            upload.write(bytes).await.in_file(files.target(&name))?;
        }
        Ok(())
    }

    async fn end_shard(&mut self, end: ShardEnd) -> Result<()> {
        let mut shard = std::mem::replace(&mut self.open, OpenShard::new(&self.to));
        shard.totals += end.totals;
        let note = ShardNote {
            format_version: SHARD_VERSION,
            plan_id: self.to.files.plan_id.clone(),
            totals: shard.totals,
            length_histogram: shard.histogram,
            skipped_rows: end.skipped_rows,
            next: end.next,
        };
        let (footer, entry) = Stage::Assemble.time(|| shard.assembly.finish(self.name(), note))?;
        self.send(footer).await?;
        self.await_completion().await?;

        if self.reads.shards == self.piece {
            self.reads.shards += 1;
        }
        let completion = complete(
            Arc::clone(&self.to),
            entry,
            self.file.take_upload(),
            self.reads.clone(),
        );
        self.completing = Some(runtime::spawn(completion));
        self.piece += 1;
        Ok(())
    }

    async fn await_completion(&mut self) -> Result<()> {
        // The task stays in its place while it is awaited, so that a cancelled wait does not stop it.
        if let Some(completion) = &mut self.completing {
            let shard = completion.await;
            self.completing = None;
            self.completed.push(shard?);
        }
        Ok(())
    }
}

async fn complete(
    to: Arc<Destination>,
    shard: Shard,
    mut upload: Option<Box<dyn Upload>>,
    reads: UnitReads,
) -> Result<Shard> {
    let files = &to.files;
    let flushed = async {
        match &mut upload {
            Some(upload) => upload.flush().await.in_file(files.target(&shard.name)),
            None => Ok(()),
        }
    };
    let recorded = async {
        files.check_fits_its_gap(&shard)?;
        files.writer.check_still_wanted().await?;
        files.store_reads(&reads).await
    };
    let (flushed, recorded) = futures::join!(flushed, recorded);
    if let Err(error) = flushed.and(recorded) {
        if let Some(upload) = upload {
            upload.abort().await;
        }
        return Err(error);
    }
    files.place(shard, upload).await
}
