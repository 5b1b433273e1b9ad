//! Object stores. Requests run on a small runtime of their own, so callers block and never need one.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{
    GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload,
};
use tokio::runtime::{Builder, Handle, Runtime};

use super::stores::redact;
use super::{Backend, Commit, Stat, Upload};
use crate::error::{Error, ErrorKind, Result};

/// Some stores want parts of one size. S3's 10,000 parts then make 80 GB.
pub(crate) const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;
/// The client retries failed requests itself. These are for a body that breaks off.
const BODY_ATTEMPTS: u32 = 5;

fn runtime() -> Result<Handle> {
    static RUNTIME: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);
    let mut current = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child inherits the runtime without its threads.
    if let Some((_, runtime)) = current.filter(|(process, _)| *process == std::process::id()) {
        return Ok(runtime.handle().clone());
    }
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .div_ceil(4)
        .max(2);
    let runtime = Box::leak(Box::new(
        Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("wordpiece-io")
            .enable_all()
            .build()?,
    ));
    *current = Some((std::process::id(), runtime));
    Ok(runtime.handle().clone())
}

struct Request<T>(mpsc::Receiver<object_store::Result<T>>);

impl<T: Send + 'static> Request<T> {
    fn start(
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        runtime()?.spawn(async move { sender.send(request.await).is_ok() });
        Ok(Self(receiver))
    }

    fn wait(self) -> Result<T> {
        self.0
            .recv()
            .map_err(|_| {
                Error::new(
                    ErrorKind::Io,
                    "the store's client stopped without an answer",
                )
            })?
            .map_err(convert)
    }
}

fn call<T: Send + 'static>(
    request: impl Future<Output = object_store::Result<T>> + Send + 'static,
) -> Result<T> {
    Request::start(request)?.wait()
}

fn convert(error: object_store::Error) -> Error {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    let mut message = error.to_string();
    if let Some(root) =
        std::iter::successors(std::error::Error::source(&error), |cause| cause.source()).last()
        && !message.contains(&root.to_string())
    {
        message = format!("{message}: {root}");
    }
    let denied = matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
        || message.contains("403 Forbidden");
    let advice = if denied {
        "access is denied; check the credentials in the environment: "
    } else {
        ""
    };
    let kind = if matches!(error, NotFound { .. }) {
        ErrorKind::NotFound
    } else {
        ErrorKind::Io
    };
    Error::new(kind, format!("{advice}{}", redact(&message)))
}

fn stat_of(meta: &ObjectMeta) -> Stat {
    // Azure quotes an ETag in a response and not in a listing.
    let tag = meta
        .e_tag
        .as_ref()
        .map(|tag| tag.trim_matches('"').to_owned());
    Stat {
        size: meta.size,
        version: tag.unwrap_or_else(|| meta.last_modified.timestamp().to_string()),
    }
}

pub(crate) struct Remote {
    pub store: Arc<dyn ObjectStore>,
    /// The query and password of the URL, which messages must not repeat.
    pub secrets: Vec<String>,
}

impl Remote {
    fn target(&self, path: &str) -> Result<(Arc<dyn ObjectStore>, Path)> {
        Ok((
            Arc::clone(&self.store),
            Path::parse(path).map_err(Error::usage)?,
        ))
    }

    fn hide_secrets(&self, error: Error) -> Error {
        Error::new(
            error.kind(),
            self.secrets
                .iter()
                .fold(error.cause().to_owned(), |cause, secret| {
                    cause.replace(secret, "***")
                }),
        )
    }
}

impl Backend for Remote {
    fn list(&self, folder: &str, skip: fn(&str) -> bool) -> Result<Vec<(String, Stat)>> {
        let (store, path) = self.target(folder)?;
        let prefix = path.as_ref().len();
        let objects: Vec<ObjectMeta> = call(store.list(Some(&path)).try_collect())?;
        let relative = objects.iter().filter_map(|meta| {
            Some((
                meta.location
                    .as_ref()
                    .get(prefix..)?
                    .trim_start_matches('/'),
                meta,
            ))
        });
        Ok(relative
            .filter(|(name, _)| !name.is_empty() && !name.split('/').any(skip))
            .map(|(name, meta)| (name.into(), stat_of(meta)))
            .collect())
    }

    fn stat(&self, path: &str) -> Result<Option<Stat>> {
        let (store, path) = self.target(path)?;
        if path.as_ref().is_empty() {
            return Ok(None);
        }
        match call(async move { store.head(&path).await }) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome
                .map(|meta| Some(stat_of(&meta)))
                .map_err(|error| self.hide_secrets(error)),
        }
    }

    fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<(Bytes, Stat)> {
        let (store, path) = self.target(path)?;
        let read = call(async move {
            let mut attempt = 1;
            loop {
                let options = GetOptions {
                    range: range.clone().map(Into::into),
                    ..GetOptions::default()
                };
                let response = store.get_opts(&path, options).await?;
                let stat = stat_of(&response.meta);
                match response.bytes().await {
                    Err(_) if attempt < BODY_ATTEMPTS => {
                        tokio::time::sleep(Duration::from_millis(25 << attempt)).await
                    }
                    body => return body.map(|bytes| (bytes, stat)),
                }
                attempt += 1;
            }
        });
        read.map_err(|error| self.hide_secrets(error))
    }

    fn upload(&self, path: &str, _: &str, commit: Commit) -> Result<Box<dyn Upload>> {
        let (store, path) = self.target(path)?;
        Ok(Box::new(Parts {
            store,
            path,
            commit,
            buffer: Vec::new(),
            multipart: None,
            in_flight: VecDeque::new(),
        }))
    }

    fn delete(&self, path: &str) -> Result<()> {
        let (store, path) = self.target(path)?;
        match call(async move { store.delete(&path).await }) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// One put, or a multipart upload once a write follows a full part.
struct Parts {
    store: Arc<dyn ObjectStore>,
    path: Path,
    commit: Commit,
    buffer: Vec<u8>,
    multipart: Option<Box<dyn MultipartUpload>>,
    in_flight: VecDeque<Request<()>>,
}

impl Parts {
    fn send_part(&mut self) -> Result<()> {
        let rest = self.buffer.split_off(self.buffer.len().min(PART_BYTES));
        let part = std::mem::replace(&mut self.buffer, rest);
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            None => {
                let (store, path) = (Arc::clone(&self.store), self.path.clone());
                self.multipart
                    .insert(call(async move { store.put_multipart(&path).await })?)
            }
        };
        self.in_flight
            .push_back(Request::start(multipart.put_part(part.into()))?);
        self.wait_until(PARTS_IN_FLIGHT)
    }

    fn wait_until(&mut self, in_flight: usize) -> Result<()> {
        while self.in_flight.len() > in_flight {
            self.in_flight.pop_front().map_or(Ok(()), Request::wait)?;
        }
        Ok(())
    }

    fn put_whole(&mut self) -> Result<bool> {
        let (store, path) = (Arc::clone(&self.store), self.path.clone());
        let payload = PutPayload::from(std::mem::take(&mut self.buffer));
        let mode = if self.commit == Commit::IfAbsent {
            PutMode::Create
        } else {
            PutMode::Overwrite
        };
        call(async move {
            match store.put_opts(&path, payload, mode.into()).await {
                Err(
                    object_store::Error::AlreadyExists { .. }
                    | object_store::Error::Precondition { .. },
                ) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })
    }
}

impl Upload for Parts {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        while self.buffer.len() >= PART_BYTES {
            self.send_part()?;
        }
        if !self.buffer.is_empty() || self.multipart.is_some() {
            self.buffer
                .reserve((PART_BYTES + bytes.len()).saturating_sub(self.buffer.len()));
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        while self.multipart.is_some() && !self.buffer.is_empty() {
            self.send_part()?;
        }
        self.wait_until(0)
    }

    fn commit(mut self: Box<Self>) -> Result<bool> {
        self.flush()?;
        let Some(mut multipart) = self.multipart.take() else {
            return self.put_whole();
        };
        call(async move {
            let completed = multipart.complete().await;
            if completed.is_err() {
                // The first failure is the one to report.
                let _ = multipart.abort().await;
            }
            completed.map(|_| true)
        })
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        if let Some(mut multipart) = self.multipart.take() {
            // A part that lands after the abort would be kept. Failures here have nobody to go to.
            self.in_flight.drain(..).for_each(|part| drop(part.wait()));
            let _ = call(async move { multipart.abort().await });
        }
    }
}
