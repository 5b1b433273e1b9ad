//! Requests to the hub, and to the servers to which it redirects.
//!
//! The `hf-hub` crate shows neither a redirect's target nor the `RateLimit` header, and cannot take up a
//! listing at the page that failed. No message here shows a URL, since it may be signed.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{AUTHORIZATION, RANGE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::redirect::Policy;
use url::Url;

use crate::error::{Error, ErrorKind, Result};
use crate::storage::connection::{Health, LONGEST_OUTAGE, PATIENCE, REQUEST_TIMEOUT};
use crate::storage::hub::{endpoint, token};

/// The hub counts requests in windows of five minutes, and other clients may use up the next one too.
const LONGEST_WAIT: Duration = Duration::from_secs(630);
/// For a limit that does not say when it ends.
const USUAL_WAIT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MOST_REDIRECTS: usize = 10;

pub(super) struct Answer {
    /// Where it came from, after any redirects.
    pub url: Url,
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn redirect(&self) -> Option<Url> {
        let location = self.header("location");
        let location = location.filter(|_| self.status.is_redirection())?;
        self.url.join(location).ok()
    }

    /// The URL that the `Link` header gives for the next page.
    pub fn next_page(&self) -> Option<Url> {
        let mut links = self.header("link")?.split('<');
        let next = links.find(|link| link.contains("rel=\"next\""))?;
        self.url.join(next.split('>').next()?).ok()
    }

    /// How long the hub's limit on requests still holds.
    fn time_to_wait(&self) -> Duration {
        let stated = self.header("ratelimit").and_then(seconds_to_reset);
        let stated = stated.or_else(|| self.header("retry-after")?.parse().ok());
        stated.map_or(USUAL_WAIT, |seconds| Duration::from_secs(seconds.max(1)))
    }

    /// Turns any status but success into an error.
    pub fn successful(self) -> Result<Self> {
        if self.status.is_success() {
            return Ok(self);
        }
        let advice = match self.status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "; a private or gated data set needs an HF_TOKEN that may read it"
            }
            StatusCode::TOO_MANY_REQUESTS => "; try later, or set HF_TOKEN, which raises the limit",
            _ => "",
        };
        let message = self.header("x-error-message");
        let message = message.map(|text| format!(" ({text})")).unwrap_or_default();
        let cause = format!("the hub answered {}{message}{advice}", self.status);
        Err(Error::new(ErrorKind::Io, cause))
    }
}

/// Reads a header such as `"api";r=0;t=55`. Of several limits, those with the fewest requests left count.
fn seconds_to_reset(header: &str) -> Option<u64> {
    let limits = header.split(',').filter_map(|limit| {
        let value = |name| {
            let mut parameters = limit.split(';');
            let text = parameters.find_map(|parameter| parameter.trim().strip_prefix(name))?;
            text.parse::<u64>().ok()
        };
        Some((std::cmp::Reverse(value("r=").unwrap_or(0)), value("t=")?))
    });
    limits.max().map(|(_, seconds)| seconds)
}

fn unreachable_hub(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let first: &dyn std::error::Error = &error;
    let causes = std::iter::successors(Some(first), |cause| cause.source());
    let causes = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
    Error::new(ErrorKind::Io, format!("the hub failed: {causes}"))
}

#[derive(Default)]
struct State {
    health: Health,
    /// The end of the last wait of which the user has been told.
    limited_until: Option<Instant>,
}

pub(super) struct HubClient {
    http: reqwest::Client,
    endpoint: Url,
    authorization: Option<HeaderValue>,
    state: Mutex<State>,
}

impl HubClient {
    pub fn new() -> Result<Self> {
        let endpoint = Url::parse(&endpoint()).ok().filter(Url::has_host);
        let endpoint = endpoint.ok_or_else(|| Error::usage("HF_ENDPOINT is not a valid URL"))?;
        let bearer = |token| {
            let mut value = HeaderValue::from_str(&format!("Bearer {token}"))
                .map_err(|_| Error::usage("HF_TOKEN holds a character that no token has"))?;
            value.set_sensitive(true);
            Ok::<_, Error>(value)
        };
        let http = reqwest::Client::builder()
            .user_agent(concat!("wordpiece-arrow/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .connect_timeout(PATIENCE)
            .timeout(REQUEST_TIMEOUT)
            .build();
        Ok(Self {
            http: http.map_err(unreachable_hub)?,
            endpoint,
            authorization: token().map(bearer).transpose()?,
            state: Mutex::default(),
        })
    }

    /// The hub's URL with these names in its path.
    pub fn url<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.endpoint.clone();
        url.path_segments_mut()
            .expect("a URL with a host has a path")
            .pop_if_empty()
            .extend(names);
        url
    }

    fn is_the_hubs(&self, url: &Url) -> bool {
        url.origin() == self.endpoint.origin()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn attempt(
        &self,
        method: &Method,
        url: &Url,
        range: Option<&Range<u64>>,
    ) -> reqwest::Result<Answer> {
        let mut request = self.http.request(method.clone(), url.clone());
        if let Some(token) = &self.authorization
            && self.is_the_hubs(url)
        {
            request = request.header(AUTHORIZATION, token);
        }
        if let Some(Range { start, end }) = range {
            request = request.header(RANGE, format!("bytes={start}-{}", end - 1));
        }
        let response = request.send().await?;
        Ok(Answer {
            url: url.clone(),
            status: response.status(),
            headers: response.headers().clone(),
            body: response.bytes().await?,
        })
    }

    /// Of the requests that wait at the same time, only the first says so.
    fn announce(&self, wait: Duration) {
        let now = Instant::now();
        let mut state = self.state();
        if state.limited_until.is_none_or(|until| until <= now) {
            state.limited_until = Some(now + wait);
            log::warn!(
                "the hub limits our requests, so they wait for {} s; HF_TOKEN raises the limit",
                wait.as_secs()
            );
        }
    }

    /// Repeats one request through an outage, and until the limit on requests has passed.
    async fn send(&self, method: &Method, url: &Url, range: Option<&Range<u64>>) -> Result<Answer> {
        let host = url.host_str().unwrap_or_default();
        let mut waited = Duration::ZERO;
        let mut failing_since = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let outcome = self.attempt(method, url, range).await;
            let is_worth_repeating = match &outcome {
                Ok(answer) if answer.status == StatusCode::TOO_MANY_REQUESTS => {
                    let wait = answer.time_to_wait();
                    waited = waited.saturating_add(wait);
                    if waited <= LONGEST_WAIT {
                        self.announce(wait);
                        tokio::time::sleep(wait).await;
                        failing_since = None;
                        continue;
                    }
                    false
                }
                Ok(Answer { status, .. }) => {
                    self.state().health.note_answer(host, *status);
                    status.is_server_error() || *status == StatusCode::REQUEST_TIMEOUT
                }
                Err(_) => self.state().health.note_failure(host),
            };
            let outage = failing_since.get_or_insert_with(Instant::now).elapsed();
            if !is_worth_repeating || outage > LONGEST_OUTAGE {
                return outcome.map_err(unreachable_hub);
            }
            tokio::time::sleep(pause).await;
            pause = PATIENCE.min(pause * 2);
        }
    }

    /// Follows redirects. `range` is not empty.
    pub async fn get(&self, mut url: Url, range: Option<&Range<u64>>) -> Result<Answer> {
        for _ in 0..MOST_REDIRECTS {
            let answer = self.send(&Method::GET, &url, range).await?;
            match answer.redirect() {
                Some(target) => url = target,
                None => return Ok(answer),
            }
        }
        Err(endless_redirects())
    }

    /// Where the hub keeps the file at `url`. The request has no range, so that the answer serves any.
    pub async fn resolve(&self, mut url: Url) -> Result<Url> {
        for _ in 0..MOST_REDIRECTS {
            let answer = self.send(&Method::HEAD, &url, None).await?;
            match answer.redirect() {
                Some(target) if self.is_the_hubs(&target) => url = target,
                Some(target) => return Ok(target),
                None => return Ok(answer.successful()?.url),
            }
        }
        Err(endless_redirects())
    }
}

fn endless_redirects() -> Error {
    Error::new(ErrorKind::Io, "the hub redirects without end")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_that_is_used_up_gives_the_time_to_wait() {
        assert_eq!(seconds_to_reset("\"api\";r=0;t=55"), Some(55));
        let several = "\"day\";r=90;t=8000, \"api\"; r=0; t=7, \"burst\";r=0;t=2";
        assert_eq!(seconds_to_reset(several), Some(7));
        assert_eq!(seconds_to_reset("\"api\";r=0"), None);
    }
}
