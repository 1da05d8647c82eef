//! One attempt to post an event, as Standard Webhooks describes it.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::http_client::{HttpClient, HttpError, with_causes};
use crate::policy::EventSettings;
use crate::time::Clock;

const TIMEOUT: Duration = Duration::from_secs(15);
/// A reply is read only so that its connection can be used again.
const LARGEST_REPLY: usize = 64 * 1024;
const LONGEST_REPLY: Duration = Duration::from_secs(1);

pub(super) struct Endpoint {
    url: Uri,
    key: Option<hmac::Key>,
    client: OnceCell<HttpClient>,
    /// It has answered 410, and so wants no more.
    pub is_gone: AtomicBool,
}

pub(super) struct EndpointReply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
}

impl Endpoint {
    pub(super) fn new(settings: &EventSettings) -> Result<Option<Self>, String> {
        let Some(url) = &settings.url else { return Ok(None) };
        let url = url.0.parse().map_err(|_| "`events.url` is not a URL")?;
        let key = settings.secret.as_ref().map(EventSettings::signing_key).transpose()?;
        let key = key.map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key));
        Ok(Some(Self { url, key, client: OnceCell::new(), is_gone: false.into() }))
    }

    pub(super) async fn post(&self, id: &str, body: &Bytes) -> Result<EndpointReply, String> {
        match timeout(TIMEOUT, self.exchange(id, body)).await {
            Ok(answer) => answer.map_err(|failure| with_causes(&*failure)),
            Err(_) => Err(format!("no reply within {TIMEOUT:?}")),
        }
    }

    async fn exchange(&self, id: &str, body: &Bytes) -> Result<EndpointReply, HttpError> {
        // A receiver holds it against its own clock, whatever the limiter's says.
        let sent_at = Clock::system().now().unix / 1000;
        let mut request = Request::post(&self.url)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", sent_at);
        if let Some(key) = &self.key {
            let tag = hmac::sign(key, &[format!("{id}.{sent_at}.").as_bytes(), body].concat());
            let signature = format!("v1,{}", BASE64_STANDARD.encode(tag));
            request = request.header("webhook-signature", signature);
        }
        let request = request.body(Full::new(body.clone()))?;
        let client = self.client.get_or_try_init(|| HttpClient::for_url(&self.url)).await?;
        let (head, reply) = client.send(request).await?.into_parts();
        let _only_the_status_counts =
            timeout(LONGEST_REPLY, Limited::new(reply, LARGEST_REPLY).collect()).await.is_ok();
        Ok(EndpointReply { status: head.status, retry_after: retry_after(&head.headers) })
    }
}

/// Seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}
