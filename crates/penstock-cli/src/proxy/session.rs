//! The way of each request on one connection: admission, the limiter's layer, the access log.

use std::cell::RefCell;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either};
use http::header::ALLOW;
use http::{HeaderValue, Request, Response, StatusCode};
use penstock::ResponseBody;
use penstock::internal::{self, AccessLog, BodyPrefix};
use tower_layer::Layer;
use tower_service::Service;

use super::access_log::Entry;
use super::admission::admit;
use super::download::Download;
use super::forward::Forward;
use super::problem::Problem;
use super::site::{Client, Proxy};
use super::upload::Upload;
use crate::connection::Inbound;

/// What came through the layer, or a reply to a request that never got that far.
pub type Reply = Response<http_body_util::Either<ResponseBody<Download>, Download>>;

type Limited = <penstock::LimitLayer as Layer<Forward>>::Service;

pub struct Session<'a> {
    proxy: &'a Proxy,
    current: RefCell<(Arc<Client>, Limited)>,
}

impl<'a> Session<'a> {
    pub fn new(proxy: &'a Proxy, peer: SocketAddr, is_tls: bool) -> Self {
        Self { proxy, current: RefCell::new(Self::open(proxy, peer, is_tls)) }
    }

    fn open(proxy: &Proxy, peer: SocketAddr, is_tls: bool) -> (Arc<Client>, Limited) {
        let client = Arc::new(proxy.client(peer, is_tls));
        (client.clone(), internal::proxy_layer(&proxy.limiter, peer).layer(Forward(client)))
    }

    pub fn answer(&self, request: Request<Inbound>) -> impl Future<Output = Reply> + use<> {
        let (client, service) = &mut *self.current.borrow_mut();
        if client.version != self.proxy.version() {
            (*client, *service) = Self::open(self.proxy, client.peer, client.is_tls);
        }
        let mut request = request.map(|body| Upload::new(body, client));
        let body_wanted = admit(&mut request, &client.site.address_header)
            .map(|()| internal::body_wanted(&self.proxy.limiter, &request, client.peer.ip()));
        if matches!(body_wanted, Ok(None)) && client.site.access_log == AccessLog::Off {
            return Either::Left(service.call(request).map(passed));
        }
        Either::Right(answer_at_length(request, body_wanted, client, service.clone()))
    }
}

/// For a request that is rejected, that is logged, or whose body holds a key.
fn answer_at_length(
    mut request: Request<Upload>,
    body_wanted: Result<Option<usize>, Problem>,
    client: &Client,
    mut service: Limited,
) -> BoxFuture<'static, Reply> {
    let (access_log, peer) = (client.site.access_log, client.peer);
    Box::pin(async move {
        let prepared = match body_wanted {
            Ok(Some(limit)) => read_prefix(&mut request, limit).await,
            other => other.map(drop),
        };
        let entry = Entry::begin(&mut request, peer.ip(), access_log);
        let reply = match prepared {
            Ok(()) => passed(service.call(request).await),
            Err(problem) => rejected(problem),
        };
        if let Some(entry) = entry {
            entry.write_for(&reply);
        }
        reply
    })
}

async fn read_prefix(request: &mut Request<Upload>, limit: usize) -> Result<(), Problem> {
    let prefix =
        request.body_mut().read_ahead(limit).await.map_err(|error| Problem::from(&error))?;
    request.extensions_mut().insert(BodyPrefix(prefix));
    Ok(())
}

fn passed(Ok(response): Result<Response<ResponseBody<Download>>, Infallible>) -> Reply {
    response.map(http_body_util::Either::Left)
}

fn rejected(problem: Problem) -> Reply {
    let mut response = problem.into_response();
    if problem.status == StatusCode::METHOD_NOT_ALLOWED {
        let methods = HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS");
        response.headers_mut().insert(ALLOW, methods);
    }
    response.map(|body| http_body_util::Either::Right(Download::Whole(body)))
}
