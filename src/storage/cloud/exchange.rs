//! One request to a cloud and its answer, between `object_store`'s client and the connection.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, CredentialProvider};

use super::keys::escape_keys;
use crate::storage::connection::Connector;

/// The codes with which a service asks for a request again, under a status that the client takes as final.
const TRY_AGAIN: [&str; 4] = [
    "ConditionalRequestConflict",
    "OperationAborted",
    "PendingCopyOperation",
    "RequestTimeout",
];
/// They double, and add up to 13 seconds.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const PAUSES: u32 = 7;

/// What a request is for, where the client has no call for that. It travels as an extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The GET is sent as a DELETE. Its success is reported as "not found", since the client would look for an
    /// object in any other answer.
    Delete,
    /// The keys of the listing are escaped.
    ExactKeys,
}

/// What differs between the services. Each connection has a clone of its own.
#[async_trait]
pub(super) trait Service: Clone + Debug + Send + Sync + 'static {
    /// Renews the signature of a request that has been changed.
    async fn sign(&self, request: &mut HttpRequest) -> Result<(), HttpError>;

    /// Gives an answer whose status can be believed.
    async fn send(
        &self,
        connection: &HttpClient,
        request: HttpRequest,
    ) -> Result<HttpResponse, HttpError>;
}

type Provider<T> = dyn CredentialProvider<Credential = T>;

/// A client's credentials, which exist only after its connections do. The client owns both.
#[derive(Debug)]
pub(super) struct Credentials<T>(OnceLock<Weak<Provider<T>>>);

impl<T> Credentials<T> {
    pub fn unknown() -> Arc<Self> {
        Arc::new(Self(OnceLock::new()))
    }

    pub fn set(&self, provider: &Arc<Provider<T>>) {
        self.0.get_or_init(|| Arc::downgrade(provider));
    }

    pub async fn current(&self) -> Result<Arc<T>, HttpError> {
        let provider = self.0.get().and_then(Weak::upgrade);
        let provider = provider.ok_or_else(|| failure("the store has been closed"))?;
        provider.get_credential().await.map_err(failure)
    }
}

/// An error that ends the request.
pub(super) fn failure(cause: impl ToString) -> HttpError {
    let cause = std::io::Error::other(cause.to_string());
    HttpError::new(HttpErrorKind::Unknown, cause)
}

/// An error after which the client sends its request again, for as long as it would wait out an outage.
pub(super) fn setback(cause: impl ToString) -> HttpError {
    let cause = std::io::Error::other(cause.to_string());
    HttpError::new(HttpErrorKind::Request, cause)
}

/// It is empty if there is no such header.
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}

/// Reads a body, and leaves it in the response.
pub(super) async fn read_body(response: &mut HttpResponse) -> Result<Bytes, HttpError> {
    let body = std::mem::replace(response.body_mut(), Bytes::new().into());
    let bytes = body.bytes().await.map_err(setback)?;
    *response.body_mut() = bytes.clone().into();
    Ok(bytes)
}

/// A field, such as `Code`, of the document with which a service reports an error.
pub(super) fn error_field<'a>(body: &'a [u8], name: &str) -> Option<&'a str> {
    let (_, error) = std::str::from_utf8(body).ok()?.split_once("<Error")?;
    let (_, value) = error.split_once(&format!("<{name}>"))?;
    value.split('<').next()
}

async fn asks_to_try_again(response: &mut HttpResponse) -> Result<bool, HttpError> {
    if ![StatusCode::BAD_REQUEST, StatusCode::CONFLICT].contains(&response.status()) {
        return Ok(false);
    }
    let body = read_body(response).await?;
    Ok(error_field(&body, "Code").is_some_and(|code| TRY_AGAIN.contains(&code)))
}

#[derive(Debug)]
pub(super) struct ConnectorTo<S>(pub S);

impl<S: Service> HttpConnector for ConnectorTo<S> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Exchange {
            service: self.0.clone(),
            connection: Connector::default().connect(options)?,
        }))
    }
}

#[derive(Debug)]
struct Exchange<S> {
    service: S,
    connection: HttpClient,
}

impl<S: Service> Exchange<S> {
    async fn insist(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        for doublings in 0..PAUSES {
            let mut response = self.service.send(&self.connection, request.clone()).await?;
            if !asks_to_try_again(&mut response).await? {
                return Ok(response);
            }
            tokio::time::sleep(FIRST_PAUSE * (1 << doublings)).await;
        }
        self.service.send(&self.connection, request).await
    }

    async fn delete(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        *request.method_mut() = Method::DELETE;
        self.service.sign(&mut request).await?;
        let mut response = self.insist(request).await?;
        let status = response.status();
        if status.is_success() {
            *response.status_mut() = StatusCode::NOT_FOUND;
        } else if status.is_client_error() && !is_left_to_the_client(status) {
            // The client's own message would speak only of a GET.
            let body = read_body(&mut response).await?;
            let body = String::from_utf8_lossy(&body);
            return Err(failure(format!("deleting failed: {status}: {body}")));
        }
        Ok(response)
    }

    async fn list(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut response = self.insist(request).await?;
        if response.status().is_success() {
            let listing = read_body(&mut response).await?;
            *response.body_mut() = escape_keys(&listing).map_err(failure)?.into();
        }
        Ok(response)
    }
}

/// The client knows what these mean, and repeats the request after the last two.
fn is_left_to_the_client(status: StatusCode) -> bool {
    matches!(
        status,
        StatusCode::NOT_FOUND | StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
    )
}

#[async_trait]
impl<S: Service> HttpService for Exchange<S> {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        match request.extensions().get::<Purpose>().copied() {
            Some(Purpose::Delete) => self.delete(request).await,
            Some(Purpose::ExactKeys) => self.list(request).await,
            None => self.insist(request).await,
        }
    }
}
