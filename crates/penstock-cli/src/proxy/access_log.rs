//! One line for each request, with all that `replay` needs to reach the same decision.
//!
//! It holds no query string and no header but `Host`, since those may be secret. Keys are given
//! by their ids, and so is a piece of the path that a tier counts as a secret `param:`.

use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use http::header::HOST;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use jiff::Timestamp;
use penstock::{Decision, TierDecision};

use super::client::Client;
use crate::config::AccessLog;
use crate::logging::{ACCESS, Throttle, counter_list};

/// nginx's status for a request whose client left before the response.
const CLIENT_LEFT: u16 = 499;

static SEQUENCE: AtomicU64 = AtomicU64::new(0);
static REFUSALS: Throttle = Throttle::new(10, Duration::from_secs(1));

/// Written when it is dropped, so that a request whose client leaves is logged: it stays charged.
pub struct LogLine(Option<Box<LogFields>>);

struct LogFields {
    sequence: u64,
    began: Instant,
    peer: IpAddr,
    method: Method,
    host: Option<HeaderValue>,
    path: String,
    is_sampled: bool,
    decision: Option<Decision>,
    status: Option<StatusCode>,
    was_served: bool,
}

impl LogLine {
    /// Call it just before the request is charged.
    pub fn begin(head: &Parts, client: &Client) -> Self {
        let mode = client.settings.access_log;
        Self((mode != AccessLog::Off).then(|| {
            Box::new(LogFields {
                sequence: SEQUENCE.fetch_add(1, Relaxed),
                began: Instant::now(),
                peer: client.peer,
                method: head.method.clone(),
                host: head.headers.get(HOST).cloned(),
                path: client.limiter.policy().path_without_secrets(head.uri.path()).into_owned(),
                is_sampled: mode == AccessLog::Sampled,
                decision: None,
                status: None,
                was_served: true,
            })
        }))
    }

    pub fn decided(&mut self, decision: &Decision) {
        if let Some(fields) = &mut self.0 {
            fields.decision = Some(decision.clone());
        }
    }

    pub fn answered(&mut self, status: StatusCode, was_served: bool) {
        if let Some(fields) = &mut self.0 {
            (fields.status, fields.was_served) = (Some(status), was_served);
        }
    }
}

impl Drop for LogLine {
    fn drop(&mut self) {
        if let Some(fields) = self.0.take_if(|it| it.decision.is_some() || it.status.is_some()) {
            fields.write();
        }
    }
}

impl LogFields {
    fn write(&self) {
        let decision = self.decision.as_ref();
        let is_refusal = !decision.is_some_and(Decision::is_allowed);
        let skipped = if is_refusal && self.is_sampled { REFUSALS.pass() } else { Some(0) };
        let Some(skipped) = skipped else { return };
        let time = decision
            .and_then(|decision| {
                Timestamp::from_millisecond(decision.unix_millis().cast_signed()).ok()
            })
            .unwrap_or_else(Timestamp::now);
        let is_proxy = decision.is_some_and(|decision| !decision.is_client_known());
        let counted = decision.filter(|decision| !decision.tiers().is_empty());
        tracing::info!(
            target: ACCESS,
            time = %format_args!("{time:.3}"),
            sequence = self.sequence,
            client = %decision.map_or(self.peer, Decision::client),
            x_forwarded_for = is_proxy.then_some("unknown"),
            method = self.method.as_str(),
            host = self.host.as_ref().and_then(|host| host.to_str().ok()),
            path = self.path,
            status = self.status.map_or(CLIENT_LEFT, |status| status.as_u16()),
            duration_ms = self.began.elapsed().as_micros() as f64 / 1000.0,
            waited_ms = decision.map(|it| it.waited().as_millis() as u64).filter(|&it| it > 0),
            outcome = decision.map_or("invalid", |decision| decision.reason().name()),
            tier = decision.and_then(|it| it.banned_by().or(named_tier(it).map(TierDecision::name))),
            shadow_refused = counted.and_then(shadow_refusals),
            counters = counted.map(|decision| counter_list::write(decision).to_string()),
            served = (!self.was_served).then_some(false),
            skipped = (skipped > 0).then_some(skipped),
        );
    }
}

/// The shadow tiers that would have refused, parted by spaces.
fn shadow_refusals(decision: &Decision) -> Option<String> {
    let refusing = decision.tiers().iter().filter(|tier| tier.is_shadow() && tier.is_refused());
    let mut names: Vec<_> = refusing.map(TierDecision::name).collect();
    names.dedup();
    (!names.is_empty()).then(|| names.join(" "))
}

/// `replay` tells a counted request from a preflight by it, so a hidden tier serves for want of another.
fn named_tier(decision: &Decision) -> Option<&TierDecision> {
    let hidden = || decision.tiers().iter().find(|tier| tier.is_hidden() && !tier.is_shadow());
    decision.tightest().or_else(hidden)
}
