//! The way of each request on one connection: normalizing, the engine, the upstream, the access log.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Either;
use penstock::{Admission, Allowance, Resolution, Settlement};

use super::access_log::LogLine;
use super::client::Client;
use super::download::Download;
use super::forward::forward;
use super::normalize::normalize;
use super::problem::Problem;
use super::settings::Proxy;
use super::upload::Upload;
use crate::connection::Inbound;
use crate::connection::body_budget::{BodyBudget, BodyFault};
use crate::connection::slots::{NoSlot, RequestSlots};

/// A response, alone or with the slot that its request took.
pub type Reply = Response<Either<Download, axum::body::Body>>;

pub struct Session<'a> {
    proxy: &'a Proxy,
    slots: RequestSlots,
    client: RefCell<Arc<Client>>,
}

impl<'a> Session<'a> {
    pub fn new(
        proxy: &'a Proxy,
        bodies: &Arc<BodyBudget>,
        slots: RequestSlots,
        peer: SocketAddr,
        is_tls: bool,
    ) -> Self {
        Self { proxy, slots, client: Client::new(proxy, bodies.clone(), peer.ip(), is_tls).into() }
    }

    pub fn answer(&self, mut request: Request<Inbound>) -> impl Future<Output = Reply> + use<> {
        let (started, client) = (Instant::now(), self.client());
        let slot = self
            .slots
            .take(&request, || client.limiter.forwarded_client(client.peer, request.headers()));
        if let Ok(Some(slot)) = &slot {
            request.body_mut().hold(slot);
        }
        client.limiter.remove_lookalike_headers(request.headers_mut());
        let address_header = &client.settings.address_header;
        let mut request = request.map(|body| Upload::new(body, address_header));
        let rejection = normalize(&mut request, address_header).err().map(Problem::into_response);
        let rejection =
            rejection.or_else(|| slot.as_ref().err().copied().map(NoSlot::into_response));
        let (rejection, slot) = (rejection.map(Box::new), slot.ok().flatten());
        let (head, body) = request.into_parts();
        let head = Box::new(head);
        async move {
            let response = match rejection {
                None => limit(&client, head, body, started).await,
                Some(rejection) => reject(&client, &head, *rejection),
            };
            match slot {
                None => response.map(Either::Left),
                Some(slot) => slot.attach(response).map(Either::Right),
            }
        }
    }

    fn client(&self) -> Arc<Client> {
        let mut client = self.client.borrow_mut();
        if client.version != self.proxy.version() {
            *client = Client::new(self.proxy, client.bodies.clone(), client.peer, client.is_tls);
        }
        client.clone()
    }
}

/// Resolves and charges a request, passes it on if it may go, and settles it by its response.
async fn limit(
    client: &Client,
    mut head: Box<Parts>,
    mut body: Upload,
    started: Instant,
) -> Response<Download> {
    let resolution = match resolve(client, &head, &mut body).await {
        Ok(resolution) => resolution,
        Err(fault) => return reject(client, &head, fault.into_response()),
    };
    let mut line = LogLine::begin(&head, client);
    let mut allowance = match resolution.admit().try_now() {
        Ok(allowance) => allowance,
        Err(admission) => wait(client, &head, &mut body, admission).await,
    };
    line.decided(&allowance);
    let method = head.method.clone();
    if !allowance.is_allowed() {
        let reply = allowance.reply();
        line.answered(reply.status(), true);
        allowance.observe(&method, reply.status(), started.elapsed());
        return reply.map(Download::Whole);
    }
    let sender = allowance.client();
    allowance.limit_encodings(&mut head.headers);
    let (mut response, was_served) =
        match forward(client, sender, Box::new(Request::from_parts(*head, body))).await {
            Ok(response) => (response, true),
            Err(failure) => {
                let was_served = failure.was_served();
                let mut response = failure.into_response().map(Download::Whole);
                allowance.allow_origin(response.headers_mut());
                (response, was_served)
            }
        };
    let status = response.status();
    let settling =
        allowance.settle(if was_served { status.into() } else { Settlement::unserved() });
    if let Some(reader) = allowance.read_usage(status, response.headers_mut()) {
        response.body_mut().read_by(reader);
    }
    allowance.write_headers(response.headers_mut());
    allowance.observe(&method, status, started.elapsed());
    line.answered(status, was_served);
    let releasing = response.body_mut().hold(allowance);
    // The client's next request, to whichever node, must find its refund and its slot.
    let _goes_ahead_anyway = settling.within_timeout().await;
    let _goes_ahead_anyway = releasing.within_timeout().await;
    response
}

fn describe<'a>(client: &Client, head: &'a Parts, body: &Upload) -> penstock::Request<'a> {
    let request = penstock::Request::from_head(head, client.peer);
    request.has_body(!body.is_end_stream()).max_body(client.settings.max_keyed_body)
}

/// For Redis, or for the request's turn.
async fn wait(client: &Client, head: &Parts, body: &mut Upload, admission: Admission) -> Allowance {
    let (request, read) = (describe(client, head, body), body.already_read());
    let again = || {
        let request = if read.is_empty() { request } else { request.body(&read) };
        client.limiter.try_resolve(&request)
    };
    let sleep = |length| {
        let watch = body.watch_for_hangup();
        async move {
            tokio::time::sleep(length).await;
            drop(watch);
        }
    };
    admission.wait(again, sleep).await
}

async fn resolve(
    client: &Client,
    head: &Parts,
    body: &mut Upload,
) -> Result<Resolution, BodyFault> {
    let max_body = client.settings.max_keyed_body;
    let request = describe(client, head, body);
    let limiter = &client.limiter;
    limiter
        .resolve_reading(&request, |it| body.read_ahead(client.bodies.reserve(it), max_body))
        .await
}

/// For a request that the engine never charged.
fn reject(client: &Client, head: &Parts, rejection: Response<Bytes>) -> Response<Download> {
    let mut line = LogLine::begin(head, client);
    line.answered(rejection.status(), true);
    rejection.map(Download::Whole)
}
