//! Requests to the hub, and to the servers to which it redirects.
//!
//! No message here shows a URL, since it may be signed.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{AUTHORIZATION, RANGE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::redirect::Policy;
use url::Url;

use super::environment::{endpoint, token};
use super::is_commit;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::connection::{Health, LONGEST_OUTAGE, PATIENCE, REQUEST_TIMEOUT};

/// For a limit that does not say when it ends.
const USUAL_WAIT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MOST_REDIRECTS: usize = 10;

/// When a request is given up.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// For one attempt.
    pub timeout: Duration,
    pub repeats: usize,
    /// For the hub's limit on requests to pass.
    pub wait: Duration,
    /// A body is cut off soon after this.
    pub body_bytes: u64,
}

impl Limits {
    /// For a job, which a failure would end.
    pub const PATIENT: Self = Self {
        timeout: REQUEST_TIMEOUT,
        repeats: usize::MAX,
        // The hub counts requests in windows of five minutes, and other clients may use up the next one too.
        wait: Duration::from_secs(630),
        body_bytes: u64::MAX,
    };
}

struct Request<'a> {
    method: Method,
    url: Url,
    range: Option<&'a Range<u64>>,
    limits: Limits,
}

impl Request<'_> {
    fn head(url: Url, limits: Limits) -> Self {
        Self {
            method: Method::HEAD,
            url,
            range: None,
            limits,
        }
    }
}

pub(crate) struct Answer {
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

    /// The commit that the revision in the URL stands for.
    pub fn commit(&self) -> Option<&str> {
        self.header("x-repo-commit")
            .filter(|commit| is_commit(commit))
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

pub(crate) struct HubClient {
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

    async fn attempt(&self, request: &Request<'_>) -> reqwest::Result<Answer> {
        let Request {
            method,
            url,
            range,
            limits,
        } = request;
        let mut builder = self
            .http
            .request(method.clone(), url.clone())
            .timeout(limits.timeout);
        if let Some(token) = &self.authorization
            && self.is_the_hubs(url)
        {
            builder = builder.header(AUTHORIZATION, token);
        }
        if let Some(Range { start, end }) = range {
            builder = builder.header(RANGE, format!("bytes={start}-{}", end - 1));
        }
        let mut response = builder.send().await?;
        let mut body = Vec::new();
        while body.len() as u64 <= limits.body_bytes
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(Answer {
            url: url.clone(),
            status: response.status(),
            headers: response.headers().clone(),
            body: body.into(),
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
    async fn send(&self, request: &Request<'_>) -> Result<Answer> {
        let host = request.url.host_str().unwrap_or_default();
        let mut repeats = 0..request.limits.repeats;
        let mut waited = Duration::ZERO;
        let mut failing_since = None;
        let mut pause = FIRST_PAUSE;
        loop {
            let outcome = self.attempt(request).await;
            let is_worth_repeating = match &outcome {
                _ if repeats.next().is_none() => false,
                Ok(answer) if answer.status == StatusCode::TOO_MANY_REQUESTS => {
                    let wait = answer.time_to_wait();
                    waited = waited.saturating_add(wait);
                    if waited <= request.limits.wait {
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

    /// Follows redirects, up to one that `stops` accepts with its target.
    async fn follow(
        &self,
        mut request: Request<'_>,
        stops: impl Fn(&Answer, &Url) -> bool,
    ) -> Result<Answer> {
        for _ in 0..MOST_REDIRECTS {
            let answer = self.send(&request).await?;
            match answer.redirect() {
                Some(target) if !stops(&answer, &target) => request.url = target,
                _ => return Ok(answer),
            }
        }
        Err(Error::new(ErrorKind::Io, "the hub redirects without end"))
    }

    /// `range` is not empty.
    pub async fn get(
        &self,
        url: Url,
        range: Option<&Range<u64>>,
        limits: Limits,
    ) -> Result<Answer> {
        let request = Request {
            method: Method::GET,
            url,
            range,
            limits,
        };
        self.follow(request, |_, _| false).await
    }

    /// The first answer that names a commit, which the server of a large file does not. Or else the last one.
    pub async fn head_with_commit(&self, url: Url, limits: Limits) -> Result<Answer> {
        let names_commit = |answer: &Answer, _: &Url| answer.commit().is_some();
        self.follow(Request::head(url, limits), names_commit).await
    }

    /// Where the hub keeps the file at `url`. The request has no range, so that the answer serves any.
    pub async fn resolve(&self, url: Url) -> Result<Url> {
        let leaves_hub = |_: &Answer, target: &Url| !self.is_the_hubs(target);
        let answer = self
            .follow(Request::head(url, Limits::PATIENT), leaves_hub)
            .await?;
        match answer.redirect() {
            Some(target) => Ok(target),
            None => Ok(answer.successful()?.url),
        }
    }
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
