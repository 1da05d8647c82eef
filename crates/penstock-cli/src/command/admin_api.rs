//! Calls a running node's admin API.

use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::{Buf, Bytes};
use http::header::AUTHORIZATION;
use http::{Method, Request, Response};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::command::PolicyArgs;
use crate::config::{AdminSettings, reachable};

pub(super) const TOKEN_HELP: &str =
    "The token is PENSTOCK_ADMIN_TOKEN, or else the policy's admin.token.";
const TOKEN_VARIABLE: &str = "PENSTOCK_ADMIN_TOKEN";
const PATIENCE: Duration = Duration::from_secs(15);
/// For a whole import, and for each piece of an export.
const TRANSFER_PATIENCE: Duration = Duration::from_secs(3600);
const LARGEST_REPLY: usize = 16 * 1024 * 1024;

/// The node has no such tier or entry.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct NotFound(String);

/// The node asks whether that was meant.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unconfirmed(pub String);

/// The flags that name a running node.
#[derive(clap::Args)]
pub(super) struct NodeArgs {
    /// The admin listener [default: the policy's admin.listen]
    #[arg(long, value_name = "URL")]
    admin_url: Option<String>,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl NodeArgs {
    pub(super) fn api(&self) -> anyhow::Result<Api> {
        Api::new(self.admin_url.clone(), &self.policy)
    }
}

type RequestBody = UnsyncBoxBody<Bytes, io::Error>;

pub(super) struct Api {
    runtime: Runtime,
    client: Client<HttpsConnector<HttpConnector>, RequestBody>,
    url: String,
    token: String,
}

impl Api {
    /// The policy is read only for what the flag and the environment leave open.
    fn new(url: Option<String>, policy: &PolicyArgs) -> anyhow::Result<Self> {
        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty());
        let admin = match (&url, &token) {
            (Some(_), Some(_)) => AdminSettings::default(),
            _ => {
                let hint =
                    || format!("without a policy, give --admin-url and set {TOKEN_VARIABLE}");
                policy.load().with_context(hint)?.admin
            }
        };
        let url = url.or_else(|| Some(reachable(admin.listen?).to_string())).context(
            "the policy has no admin.listen; add it and admin.token under [admin] and restart \
             `serve`, or give --admin-url",
        )?;
        let token = (token.or(admin.token.map(|token| token.0))).with_context(|| {
            format!(
                "the policy has no admin.token, or its variable is unset here; use the environment \
                 or --env-file that `serve` has, or set {TOKEN_VARIABLE}"
            )
        })?;
        let url = if url.contains("://") { url } else { format!("http://{url}") };
        let (tls, provider) =
            (HttpsConnectorBuilder::new(), rustls::crypto::aws_lc_rs::default_provider());
        let tls = match url.starts_with("https") {
            true => tls.with_provider_and_native_roots(provider)?,
            // A host with no certificates can still call plain HTTP.
            false => tls.with_tls_config(
                rustls::ClientConfig::builder_with_provider(provider.into())
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(rustls::RootCertStore::empty())
                    .with_no_client_auth(),
            ),
        };
        Ok(Self {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            client: Client::builder(TokioExecutor::new())
                .build(tls.https_or_http().enable_http1().build()),
            url: url.trim_end_matches('/').to_owned(),
            token,
        })
    }

    /// `route` lies below `/api/v1/`.
    pub(super) fn call(&self, method: Method, route: &str, body: &Value) -> anyhow::Result<Value> {
        self.read_reply(self.send(method, route, whole(body.to_string()), PATIENCE)?)
    }

    /// Posts all that `source` holds, as it is read.
    pub(super) fn upload(
        &self,
        route: &str,
        mut source: impl Read + Send + 'static,
    ) -> anyhow::Result<Value> {
        let (pieces, mut read) = mpsc::channel(2);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            loop {
                let piece = match source.read(&mut buffer) {
                    Ok(0) => return,
                    result => {
                        result.map(|size| Frame::data(Bytes::copy_from_slice(&buffer[..size])))
                    }
                };
                if pieces.blocking_send(piece).is_err() {
                    return;
                }
            }
        });
        let body = StreamBody::new(futures_util::stream::poll_fn(move |it| read.poll_recv(it)));
        self.read_reply(self.send(Method::POST, route, body.boxed_unsync(), TRANSFER_PATIENCE)?)
    }

    /// The reply's body, as it arrives.
    pub(super) fn download(&self, route: &str) -> anyhow::Result<impl Read> {
        let response = self.send(Method::GET, route, whole(String::new()), TRANSFER_PATIENCE)?;
        if !response.status().is_success() {
            return Err(self
                .read_reply(response)
                .err()
                .unwrap_or_else(|| anyhow!("no listing came")));
        }
        Ok(ReplyReader { runtime: &self.runtime, body: response.into_body(), piece: Bytes::new() })
    }

    fn send(
        &self,
        method: Method,
        route: &str,
        body: RequestBody,
        patience: Duration,
    ) -> anyhow::Result<Response<Incoming>> {
        let request =
            (Request::builder().method(method).uri(format!("{}/api/v1/{route}", self.url)))
                .header(AUTHORIZATION, format!("Bearer {}", self.token.trim()))
                .body(body)
                .context("--admin-url or the token is malformed")?;
        let exchange =
            async { anyhow::Ok(timeout(patience, self.client.request(request)).await??) };
        self.runtime.block_on(exchange).with_context(|| format!("no answer from {}", self.url))
    }

    fn read_reply(&self, response: Response<Incoming>) -> anyhow::Result<Value> {
        let (status, body) = (response.status(), Limited::new(response.into_body(), LARGEST_REPLY));
        let reading =
            async { timeout(PATIENCE, body.collect()).await?.map_err(anyhow::Error::from_boxed) };
        let body = self
            .runtime
            .block_on(reading)
            .with_context(|| format!("no answer from {}", self.url))?
            .to_bytes();
        match serde_json::from_slice::<Value>(&body) {
            Ok(reply) if status.is_success() => Ok(reply),
            _ if status == 401 => bail!("{} does not accept this token", self.url),
            Ok(reply) if reply["detail"].is_string() => {
                let cause = text(&reply["detail"]);
                Err(match status.as_u16() {
                    404 => NotFound(cause).into(),
                    409 => Unconfirmed(cause).into(),
                    _ => anyhow!(cause),
                })
            }
            _ => bail!("{} answered {status}; is that the admin listener?", self.url),
        }
    }
}

fn whole(text: String) -> RequestBody {
    Full::from(text).map_err(|never| match never {}).boxed_unsync()
}

struct ReplyReader<'a> {
    runtime: &'a Runtime,
    body: Incoming,
    piece: Bytes,
}

impl Read for ReplyReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let next = async { timeout(TRANSFER_PATIENCE, self.body.frame()).await };
            let Some(frame) = self.runtime.block_on(next)? else { break };
            self.piece = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        (&mut self.piece).reader().read(buffer)
    }
}

pub(super) fn segment(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Passes on what the node adds to a reply, such as that nothing is kept.
pub(super) fn print_note(reply: &Value) -> io::Result<()> {
    match reply["note"].is_string() {
        true => writeln!(io::stderr(), "{}", text(&reply["note"])),
        false => Ok(()),
    }
}

/// Keys are chosen by clients, so they must not reach a terminal as escape codes.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace(char::is_control, "\u{fffd}"),
        other => other.to_string(),
    }
}
