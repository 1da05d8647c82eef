//! Calls to a URL of the policy. Errors never show it, since it may hold a secret.

use std::error::Error;
use std::sync::Arc;
use std::{env, iter};

use bytes::Bytes;
use http::header::USER_AGENT;
use http::uri::Scheme;
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioExecutor;
use rustls::ClientConfig;

pub(crate) type HttpError = Box<dyn Error + Send + Sync>;

/// It follows no redirect, and needs a Tokio runtime.
pub(crate) enum HttpClient {
    Plain(Client<HttpConnector, Full<Bytes>>),
    Secure(Client<HttpsConnector<HttpConnector>, Full<Bytes>>),
    Tunnelled(Client<HttpsConnector<Tunnel<HttpsConnector<HttpConnector>>>, Full<Bytes>>),
}

impl HttpClient {
    pub(crate) async fn for_url(url: &Uri) -> Result<Self, HttpError> {
        let client = Client::builder(TokioExecutor::new());
        if url.scheme() != Some(&Scheme::HTTPS) {
            return Ok(Self::Plain(client.build_http()));
        }
        let tls = tokio::task::spawn_blocking(tls_config).await??;
        let secure = || HttpsConnectorBuilder::new().with_tls_config(tls.clone());
        let Some(proxy) = proxy_for(url)? else {
            return Ok(Self::Secure(client.build(secure().https_only().enable_http1().build())));
        };
        let to_proxy = secure().https_or_http().enable_http1().build();
        let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        let connector = secure().https_only().enable_http1().wrap_connector(tunnel);
        Ok(Self::Tunnelled(client.build(connector)))
    }

    pub(crate) async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, HttpError> {
        let name = HeaderValue::from_static(concat!("penstock/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, name);
        Ok(match self {
            Self::Plain(client) => client.request(request).await?,
            Self::Secure(client) => client.request(request).await?,
            Self::Tunnelled(client) => (client.request(request).await)
                .map_err(|error| format!("through HTTPS_PROXY: {}", with_causes(&error)))?,
        })
    }
}

fn tls_config() -> Result<ClientConfig, HttpError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(config.with_native_roots()?.with_no_client_auth())
}

/// By `HTTPS_PROXY` and `NO_PROXY`. As in curl, the lower-case names come first.
fn proxy_for(url: &Uri) -> Result<Option<Intercept>, HttpError> {
    let variable = |name: &str| {
        let mut values = [&name.to_lowercase(), name].map(env::var).into_iter().flatten();
        values.find(|value| !value.is_empty())
    };
    let Some(proxy) = variable("HTTPS_PROXY") else { return Ok(None) };
    let no_proxy = variable("NO_PROXY").unwrap_or_default();
    let found = Matcher::builder().https(proxy).no(no_proxy).build().intercept(url);
    match found.as_ref().map(|proxy| proxy.uri().scheme_str()) {
        None | Some(Some("http" | "https")) => Ok(found),
        Some(_) => Err("HTTPS_PROXY is not an http:// or https:// URL".into()),
    }
}

pub(crate) fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
