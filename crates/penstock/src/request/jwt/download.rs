//! One bounded GET.

use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT;
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};

use crate::http_client::{HttpClient, HttpError, with_causes};

const TIMEOUT: Duration = Duration::from_secs(3);
const LARGEST_REPLY: usize = 1 << 20;

pub(super) async fn download(url: &Uri) -> Result<Bytes, String> {
    match tokio::time::timeout(TIMEOUT, get(url)).await {
        Ok(reply) => reply.map_err(|failure| with_causes(&*failure)),
        Err(_) => Err(format!("no reply within {TIMEOUT:?}")),
    }
}

async fn get(url: &Uri) -> Result<Bytes, HttpError> {
    let request = Request::get(url)
        .header(ACCEPT, "application/jwk-set+json, application/json")
        .body(Full::default())?;
    let client = HttpClient::for_url(url).await?;
    let response = client.send(request).await?;
    match response.status() {
        StatusCode::OK => {}
        moved if moved.is_redirection() => {
            return Err(format!("the server answered {moved}; set the URL it leads to").into());
        }
        status => return Err(format!("the server answered {status}").into()),
    }
    Ok(Limited::new(response.into_body(), LARGEST_REPLY).collect().await?.to_bytes())
}
