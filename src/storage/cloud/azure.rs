//! Azure Blob Storage, where a copy may go on after its request has been answered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use http::Method;
use http::header::AUTHORIZATION;
use object_store::azure::{AzureAuthorizer, AzureCredential, MicrosoftAzureBuilder};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpRequestBody, HttpResponse};

use super::Cloud;
use super::exchange::{ConnectorTo, Credentials, Service, failure, header, setback};
use crate::storage::connection::{LONGEST_OUTAGE, PATIENCE, retries};

const FIRST_PAUSE: Duration = Duration::from_millis(50);

pub(in crate::storage) fn azure(builder: MicrosoftAzureBuilder) -> object_store::Result<Cloud> {
    let credentials = Credentials::unknown();
    let connector = ConnectorTo(Azure {
        credentials: Arc::clone(&credentials),
    });
    let builder = builder.with_retry(retries());
    let client = builder.with_http_connector(connector).build()?;
    credentials.set(client.credentials());
    Ok(Cloud(Arc::new(client)))
}

#[derive(Clone, Debug)]
struct Azure {
    credentials: Arc<Credentials<AzureCredential>>,
}

impl Azure {
    /// Watches the target of a copy that is pending. `question` is a HEAD request for that.
    async fn await_copy(
        &self,
        connection: &HttpClient,
        mut question: HttpRequest,
        id: &str,
    ) -> Result<(), HttpError> {
        let mut pause = FIRST_PAUSE;
        let mut progress = String::new();
        let mut progressed_at = Instant::now();
        while progressed_at.elapsed() < LONGEST_OUTAGE {
            tokio::time::sleep(pause).await;
            pause = PATIENCE.min(pause * 2);
            self.sign(&mut question).await?;
            let answer = match connection.execute(question.clone()).await {
                Ok(answer) if !answer.status().is_server_error() => answer,
                _ => continue,
            };
            let copy = |field| header(answer.headers(), &format!("x-ms-copy-{field}"));
            if copy("id") != id {
                let status = answer.status();
                return Err(setback(format!("the target has lost its copy ({status})")));
            }
            match copy("status") {
                "success" => return Ok(()),
                "pending" if copy("progress") == progress => {}
                "pending" => {
                    progress = copy("progress").into();
                    progressed_at = Instant::now();
                }
                status => {
                    let cause = copy("status-description");
                    return Err(failure(format!("the copy ended as {status}: {cause}")));
                }
            }
        }
        Err(failure("the copy has stopped making progress"))
    }
}

#[async_trait]
impl Service for Azure {
    async fn sign(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        // A token or a shared access signature serves any request.
        let signature = header(request.headers(), "authorization").strip_prefix("SharedKey ");
        let Some((account, _)) = signature.and_then(|signature| signature.split_once(':')) else {
            return Ok(());
        };
        let account = account.to_owned();
        let credential = self.credentials.current().await?;
        request.headers_mut().remove(AUTHORIZATION);
        AzureAuthorizer::new(&credential, &account).authorize(request);
        Ok(())
    }

    async fn send(
        &self,
        connection: &HttpClient,
        request: HttpRequest,
    ) -> Result<HttpResponse, HttpError> {
        if !request.headers().contains_key("x-ms-copy-source") {
            return connection.execute(request).await;
        }
        let mut question = request.clone().map(|_| HttpRequestBody::empty());
        *question.method_mut() = Method::HEAD;
        question.headers_mut().remove("x-ms-copy-source");

        let response = connection.execute(request).await?;
        if header(response.headers(), "x-ms-copy-status") == "pending" {
            let id = header(response.headers(), "x-ms-copy-id").to_owned();
            self.await_copy(connection, question, &id).await?;
        }
        Ok(response)
    }
}
