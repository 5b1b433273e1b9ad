//! The Hugging Face hub, through the cache that its own clients use.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::{Folder, TOKENIZER_FILE, VOCAB_FILE, read_limited};
use crate::error::{Error, ErrorKind, Result};

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn home() -> PathBuf {
    let cache = || {
        variable("XDG_CACHE_HOME").map_or_else(
            || std::env::home_dir().unwrap_or_default().join(".cache"),
            PathBuf::from,
        )
    };
    variable("HF_HOME").map_or_else(|| cache().join("huggingface"), PathBuf::from)
}

/// Safe as a part of a path and of a URL.
fn is_name(part: &str) -> bool {
    !part.is_empty()
        && !part.starts_with('.')
        && part
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

struct Client {
    agent: Agent,
    /// Ends with the revision.
    base: String,
    token: Option<String>,
}

impl Client {
    fn new(id: &str, revision: &str) -> Self {
        #[allow(
            deprecated,
            reason = "the store clients link ring already, and it builds without cmake"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .root_certs(RootCerts::PlatformVerifier)
                    .unversioned_rustls_crypto_provider(provider)
                    .build(),
            )
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_global(Some(Duration::from_secs(300)));
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let token =
            variable("HF_TOKEN").or_else(|| std::fs::read_to_string(home().join("token")).ok());
        let base = format!(
            "{}/{id}/resolve/{}",
            endpoint.trim_end_matches('/'),
            revision.replace('/', "%2F")
        );
        Self {
            agent: config.build().into(),
            base,
            token,
        }
    }

    /// `None` if the hub has no such file.
    fn request(&self, name: &str, head_only: bool) -> Result<Option<Response<Body>>> {
        let url = format!("{}/{name}", self.base);
        // The commit is in the first answer, not in the one that it redirects to.
        let mut request = if head_only {
            self.agent.head(url).config().max_redirects(0).build()
        } else {
            self.agent.get(url)
        };
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {}", token.trim()));
        }
        let response = request.call().map_err(|error| {
            Error::new(ErrorKind::Io, format!("the hub cannot be reached: {error}"))
        })?;
        match response.status().as_u16() {
            200..=399 => Ok(Some(response)),
            404 => Ok(None),
            401 | 403 => Err(Error::new(
                ErrorKind::NotFound,
                "this is no local path, and no model that the hub lets you read; check the name, or set HF_TOKEN",
            )),
            status => Err(Error::new(
                ErrorKind::Io,
                format!("the hub answered with status {status}; try again"),
            )),
        }
    }

    fn commit(&self) -> Result<String> {
        for name in [TOKENIZER_FILE, VOCAB_FILE] {
            let Some(response) = self.request(name, true)? else {
                continue;
            };
            let commit = response
                .headers()
                .get("x-repo-commit")
                .and_then(|commit| commit.to_str().ok())
                .filter(|commit| is_commit(commit));
            return commit.map(String::from).ok_or_else(|| {
                Error::new(ErrorKind::Io, "the hub named no commit; check HF_ENDPOINT")
            });
        }
        Err(Error::new(
            ErrorKind::NotFound,
            "this is no local path, and the hub has no such model with a tokenizer.json or a vocab.txt",
        ))
    }
}

/// One revision of one model.
pub(super) struct Model {
    source: String,
    snapshot: PathBuf,
    /// Holds an empty file for each name that the revision is known to lack.
    absent: PathBuf,
    /// `None` offline.
    client: Option<Client>,
}

impl Model {
    /// `None` if `source` is not shaped like a hub id.
    pub fn find(source: &str) -> Result<Option<Self>> {
        let (id, revision) = source.split_once('@').unwrap_or((source, "main"));
        let is_file = id.ends_with(".json") || id.ends_with(".txt");
        if is_file
            || id.split('/').count() > 2
            || !id.split('/').chain(revision.split('/')).all(is_name)
        {
            return Ok(None);
        }
        let cache = variable("HF_HUB_CACHE").map_or_else(|| home().join("hub"), PathBuf::from);
        let repository = cache.join(format!("models--{}", id.replace('/', "--")));
        let reference = repository.join("refs").join(revision);
        let cached = if is_commit(revision) {
            Some(revision.into())
        } else {
            std::fs::read_to_string(&reference).ok()
        };
        let cached = cached.filter(|commit| {
            is_commit(commit) && repository.join("snapshots").join(commit).is_dir()
        });
        let is_offline = variable("HF_HUB_OFFLINE").is_some_and(|value| {
            ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
        });

        let client = (!is_offline).then(|| Client::new(id, revision));
        let asked = client.as_ref().map(|client| {
            if is_commit(revision) {
                Ok(revision.into())
            } else {
                client.commit()
            }
        });
        let (commit, client) = match (asked, cached) {
            (Some(Ok(commit)), cached) => {
                if cached.as_ref() != Some(&commit) && !is_commit(revision) {
                    store(&reference, commit.as_bytes());
                }
                (commit, client)
            }
            (_, Some(commit)) => (commit, None),
            (Some(Err(error)), None) => return Err(error),
            (None, None) => {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    "this is no local path, the model is not cached, and HF_HUB_OFFLINE is set",
                ));
            }
        };
        let folder = |name: &str| repository.join(name).join(&commit);
        Ok(Some(Self {
            source: source.into(),
            snapshot: folder("snapshots"),
            absent: folder(".no_exist"),
            client,
        }))
    }
}

/// A cache that cannot be written costs only another download.
fn store(path: &Path, bytes: &[u8]) {
    let attempt = || {
        let folder = path.parent()?;
        std::fs::create_dir_all(folder).ok()?;
        let mut staged = tempfile::Builder::new()
            .make_in(folder, |path| std::fs::File::create_new(path))
            .ok()?;
        staged
            .write_all(bytes)
            .and_then(|()| staged.as_file().sync_data())
            .ok()?;
        staged.persist(path).ok()
    };
    attempt();
}

impl Folder for Model {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let cached = self.snapshot.as_path().read(name)?;
        let Some(client) = self
            .client
            .as_ref()
            .filter(|_| cached.is_none() && !self.absent.join(name).exists())
        else {
            return Ok(cached);
        };
        let Some(response) = client.request(name, false)? else {
            store(&self.absent.join(name), b"");
            return Ok(None);
        };
        let size = response.body().content_length().unwrap_or(0);
        let bytes = read_limited(response.into_body().into_reader(), size)?;
        store(&self.snapshot.join(name), &bytes);
        Ok(Some(bytes))
    }

    fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.source)
    }
}
