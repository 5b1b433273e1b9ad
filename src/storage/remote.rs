//! Object stores, through the `object_store` crate, which also retries what fails.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use object_store::list::PaginatedListStore;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::backend::{Backend, Fetched, Listing, Stat, Upload, WriteMode};
use super::cloud::exact_page;
use super::listing::{Depth, Entries, Entry, Page, Query, has_below, list_by_pages};
use super::location::{REQUESTS, try_map};
use super::secrets::redact;
use super::upload::{PART_BYTES, RemoteUpload};
use crate::error::{Error, ErrorKind, Result};

const DENIED: &str = "access is denied; check the credentials";

impl From<object_store::Error> for Error {
    /// The error is not kept as the source, because its text may hold secrets.
    fn from(error: object_store::Error) -> Self {
        use object_store::Error::{AlreadyExists, NotFound, PermissionDenied, Unauthenticated};
        // The client says "already exists" of any conflict.
        let mut answer: &(dyn std::error::Error + 'static) = &error;
        while let Some(AlreadyExists { source, .. }) = answer.downcast_ref() {
            answer = source.as_ref();
        }
        let mut message = answer.to_string();
        let causes =
            std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
        if let Some(root) = causes.last().map(ToString::to_string)
            && !message.contains(&root)
        {
            message = format!("{message}: {root}");
        }
        if matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
            || message.contains("403 Forbidden")
        {
            message = format!("{DENIED}: {message}");
        }
        let kind = match error {
            NotFound { .. } => ErrorKind::NotFound,
            _ => ErrorKind::Io,
        };
        Self::new(kind, redact(&message))
    }
}

/// Whether a store refused a request for want of permission.
pub(crate) fn is_denied(error: &Error) -> bool {
    error.cause().starts_with(DENIED)
}

fn stat_of(meta: &ObjectMeta) -> Stat {
    let version = match &meta.e_tag {
        // Azure quotes an ETag in a response and not in a listing.
        Some(tag) => tag.trim_matches('"').to_owned(),
        None => meta.last_modified.timestamp().to_string(),
    };
    Stat {
        size: meta.size,
        version,
        inode_changed: None,
    }
}

fn parse(path: &str) -> Result<Path> {
    Path::parse(path).map_err(Error::usage)
}

/// The entry of an object, if it is more than the mark of a folder.
fn entry_of(key: &str, meta: &ObjectMeta) -> Option<Entry> {
    // Consoles and Hadoop mark a folder with an empty object whose key ends in a slash.
    if key.ends_with('/') && meta.size == 0 {
        return None;
    }
    if Path::parse(key).is_ok_and(|path| path.as_ref() == key) {
        return Some(Entry::File(stat_of(meta)));
    }
    Some(Entry::BadFile(Error::data(format!(
        "the key {key:?} cannot be read, since it has an empty part or a control character; rename the object, or use a glob that leaves it out"
    ))))
}

pub(crate) struct Remote {
    store: Arc<dyn ObjectStore>,
    /// The same store, if it can list keys by any prefix and exactly as they are.
    pages: Option<Arc<dyn PaginatedListStore>>,
    /// The query and password of the URL, which messages must not repeat.
    secrets: Vec<String>,
    /// A presigned URL allows GET and nothing else.
    allows_head: bool,
}

impl Remote {
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self {
            store,
            pages: None,
            secrets: Vec::new(),
            allows_head: true,
        }
    }

    /// For a client from the module `cloud`.
    pub(super) fn with_pages(self, pages: Option<Arc<dyn PaginatedListStore>>) -> Self {
        Self { pages, ..self }
    }

    /// For a URL that carries its own authorization.
    pub fn with_secrets(self, secrets: Vec<String>) -> Self {
        Self {
            allows_head: secrets.is_empty(),
            secrets,
            ..self
        }
    }

    fn explain(&self, error: object_store::Error) -> Error {
        let error = Error::from(error);
        let mut cause = error.cause().to_owned();
        for secret in &self.secrets {
            cause = cause.replace(secret, "***");
        }
        Error::new(error.kind(), cause)
    }

    /// A whole answer from a caller's own client, which lists only folders and tidies their keys.
    async fn tidied_entries(&self, root: &str, query: &Query) -> Result<Entries> {
        let folder = parse(&format!("{root}{}", query.folder()))?;
        let (objects, folders) = match query.depth {
            Depth::Level => {
                let level = self.store.list_with_delimiter(Some(&folder)).await?;
                (level.objects, level.common_prefixes)
            }
            Depth::All => {
                let objects = self.store.list(Some(&folder)).try_collect().await?;
                (objects, Vec::new())
            }
        };
        let below_root = |path: &Path| path.as_ref().strip_prefix(root).map(String::from);
        let names = folders.iter().filter_map(below_root);
        let mut entries = Entries::from_iter(names.map(|name| (name + "/", Entry::Folder)));
        for meta in objects.iter().filter(|meta| meta.location != folder) {
            // A marker must not take the place of a real object of the same name.
            if let Some(name) = below_root(&meta.location)
                && (meta.size > 0 || !entries.contains_key(&name))
            {
                entries.insert(name, Entry::File(stat_of(meta)));
            }
        }

        // Without its slash, the marker of an empty folder shows as an empty file that is not there.
        let may_be_marker = |(name, entry): &(&String, &Entry)| {
            let has_extension = std::path::Path::new(name).extension().is_some();
            entry.is_empty_file() && !has_extension && !has_below(&entries, name)
        };
        let doubtful = entries.iter().filter(may_be_marker);
        let doubtful = Vec::from_iter(doubtful.map(|(name, _)| name.clone()));
        let markers = try_map(doubtful, REQUESTS, |name| async move {
            let stat = self.stat(&format!("{root}{name}")).await?;
            Ok(stat.is_none().then_some(name))
        });
        for marker in markers.await?.into_iter().flatten() {
            entries.remove(&marker);
        }
        Ok(entries)
    }

    async fn copy_through_us(&self, from: &str, source: &Stat, to: &str) -> Result<()> {
        // An upload that the store has lost must not pass for a source that is gone.
        let in_target = |error: Error| error.with_kind(ErrorKind::Io);
        let mut upload = self.upload(to, "", WriteMode::Replace).await?;
        let written = async {
            for start in (0..source.size).step_by(PART_BYTES) {
                let end = source.size.min(start + PART_BYTES as u64);
                let part = self.read(from, Some(start..end)).await?;
                if part.stat != *source {
                    let cause = format!("{from} changed while it was being copied");
                    return Err(Error::new(ErrorKind::Conflict, cause));
                }
                upload.write(vec![part.bytes]).await.map_err(in_target)?;
            }
            Ok(())
        };
        if let Err(error) = written.await {
            upload.abort().await;
            return Err(error);
        }
        upload.commit().await.map(drop).map_err(in_target)
    }
}

#[async_trait]
impl Backend for Remote {
    async fn list(&self, folder: &str, skip: for<'a> fn(&'a str) -> bool) -> Result<Listing> {
        list_by_pages(self, folder, skip).await
    }

    async fn page(&self, folder: &str, query: &Query, token: Option<String>) -> Result<Page> {
        let root = match parse(folder)?.as_ref() {
            "" => String::new(),
            folder => format!("{folder}/"),
        };
        let Some(pages) = &self.pages else {
            return self.tidied_entries(&root, query).await.map(Page::last);
        };
        let prefix = format!("{root}{}", query.prefix);
        let page = exact_page(pages.as_ref(), &prefix, query.depth, token).await?;
        let folders = page.folders.iter().map(|key| (key, Entry::Folder));
        let objects = page.objects.iter();
        let objects = objects.filter_map(|(key, meta)| Some((key, entry_of(key, meta)?)));
        let below_root = |(key, entry): (&String, Entry)| {
            let name = key.strip_prefix(&root).filter(|name| !name.is_empty())?;
            Some((name.to_owned(), entry))
        };
        Ok(Page {
            entries: folders.chain(objects).filter_map(below_root).collect(),
            next: page.next,
        })
    }

    fn lists_by_prefix(&self) -> bool {
        self.pages.is_some()
    }

    async fn stat(&self, path: &str) -> Result<Option<Stat>> {
        let path = parse(path)?;
        if path.as_ref().is_empty() {
            return Ok(None);
        }
        let options = GetOptions {
            head: self.allows_head,
            ..GetOptions::default()
        };
        match self.store.get_opts(&path, options).await {
            Ok(response) => Ok(Some(stat_of(&response.meta))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.explain(error)),
        }
    }

    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Result<Fetched> {
        let path = parse(path)?;
        let options = GetOptions {
            range: range.map(Into::into),
            ..GetOptions::default()
        };
        let response = self.store.get_opts(&path, options).await;
        let response = response.map_err(|error| self.explain(error))?;
        let stat = stat_of(&response.meta);
        let bytes = response
            .bytes()
            .await
            .map_err(|error| self.explain(error))?;
        Ok(Fetched { bytes, stat })
    }

    async fn upload(&self, path: &str, _: &str, mode: WriteMode) -> Result<Box<dyn Upload>> {
        let store = Arc::clone(&self.store);
        Ok(Box::new(RemoteUpload::new(store, parse(path)?, mode)))
    }

    async fn transfer(&self, from: &str, to: &str) -> Result<()> {
        let Err(refusal) = self.store.copy(&parse(from)?, &parse(to)?).await else {
            return Ok(());
        };
        // Each store has its own words for a source that is gone or too large, and some copy nothing at all.
        let Some(source) = self.stat(from).await? else {
            let cause = format!("{from}, which was to be copied here, does not exist");
            return Err(Error::new(ErrorKind::NotFound, cause));
        };
        let uploaded = self.copy_through_us(from, &source, to).await;
        uploaded.map_err(|error| {
            error.advising(&format!(
                "a copy on the server failed too: {}",
                self.explain(refusal).cause()
            ))
        })
    }

    async fn delete(&self, path: &str) -> Result<()> {
        match self.store.delete(&parse(path)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn is_remote(&self) -> bool {
        true
    }
}
