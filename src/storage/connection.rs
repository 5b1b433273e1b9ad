//! The HTTP connection under a store's client. It decides which failures are worth waiting out, and
//! tells the user of an outage.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use http::StatusCode;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use url::Url;

/// How long a store that has answered before may fail.
pub(super) const LONGEST_OUTAGE: Duration = Duration::from_secs(180);
/// Failures are mentioned once they have lasted this long. A host that has never answered is then
/// given up, since its address is likely to be wrong.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// The client's own 30 seconds are too few for several parts that share a slow uplink. A dead
/// connection is noticed long before this, by TCP's keep-alive.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(15 * 60);

pub(super) fn retries() -> RetryConfig {
    RetryConfig {
        backoff: BackoffConfig {
            max_backoff: PATIENCE,
            ..BackoffConfig::default()
        },
        max_retries: usize::MAX,
        retry_timeout: LONGEST_OUTAGE,
    }
}

#[derive(Debug, Default)]
pub(super) struct Connector {
    /// A URL whose signature may cover its exact spelling, which the client would change.
    pub signed_url: Option<Url>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Connection {
            client: ReqwestConnector::default().connect(options)?,
            signed_url: self.signed_url.clone(),
            health: Mutex::default(),
        }))
    }
}

/// How a host has been answering.
#[derive(Debug, Default)]
pub(super) struct Health {
    has_answered: bool,
    failing_since: Option<Instant>,
    is_reported: bool,
}

impl Health {
    pub fn note_answer(&mut self, host: &str, status: StatusCode) {
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            self.has_answered = true;
            self.note_failure(host);
        } else {
            self.note_success(host);
        }
    }

    fn note_success(&mut self, host: &str) {
        if self.is_reported {
            log::warn!("{host} answers again");
        }
        *self = Self {
            has_answered: true,
            ..Self::default()
        };
    }

    /// Says whether to keep trying.
    pub fn note_failure(&mut self, host: &str) -> bool {
        let failing_for = self
            .failing_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        if failing_for < PATIENCE {
            return true;
        }
        if self.has_answered && !self.is_reported {
            log::warn!("requests to {host} are failing; trying again for some minutes");
            self.is_reported = true;
        }
        self.has_answered
    }
}

#[derive(Debug)]
struct Connection {
    client: HttpClient,
    signed_url: Option<Url>,
    health: Mutex<Health>,
}

impl Connection {
    fn restore_spelling(&self, request: &mut HttpRequest) {
        let decoded = |path| Path::from_url_path(path).ok();
        if let Some(url) = &self.signed_url
            && decoded(url.path()) == decoded(request.uri().path())
            && let Ok(exact) = url[..url::Position::AfterQuery].parse()
        {
            *request.uri_mut() = exact;
        }
    }
}

#[async_trait]
impl HttpService for Connection {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.restore_spelling(&mut request);
        let host = request.uri().host().unwrap_or_default().to_owned();
        let outcome = self.client.execute(request).await;

        let mut health = self.health.lock().unwrap_or_else(PoisonError::into_inner);
        match outcome {
            Ok(response) => {
                health.note_answer(&host, response.status());
                Ok(response)
            }
            // The client would not repeat a write that may have arrived. Each of ours is safe to repeat.
            Err(error) if health.note_failure(&host) => {
                Err(HttpError::new(HttpErrorKind::Request, error))
            }
            Err(error) => Err(HttpError::new(HttpErrorKind::Unknown, error)),
        }
    }
}
