//! Sees one event to the endpoint, through its retries.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use http::StatusCode;
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

use super::endpoint::{Endpoint, EndpointReply};
use crate::events::event::EventKind;

/// The seconds before each retry, to which up to a quarter is added at random.
const RETRIES: [u64; 7] = [1, 5, 30, 120, 600, 1800, 3600];
/// Of each kind of event.
const POSTS_AT_ONCE: usize = 4;
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

pub(super) struct WebhookSender {
    pub endpoint: ArcSwapOption<Endpoint>,
    /// How many events have not had their first attempt.
    pub untried: watch::Sender<usize>,
    pub delivered: AtomicU64,
    pub undelivered: AtomicU64,
    turns: [Semaphore; EventKind::COUNT],
    is_failing: AtomicBool,
}

enum AttemptResult {
    Delivered,
    Failed,
    Unwanted,
}

impl Default for WebhookSender {
    fn default() -> Self {
        Self {
            endpoint: ArcSwapOption::empty(),
            untried: watch::Sender::new(0),
            delivered: AtomicU64::default(),
            undelivered: AtomicU64::default(),
            turns: std::array::from_fn(|_| Semaphore::new(POSTS_AT_ONCE)),
            is_failing: AtomicBool::default(),
        }
    }
}

impl WebhookSender {
    pub(super) async fn deliver(&self, kind: EventKind, id: String, body: Bytes) {
        let mut attempt = self.attempt(kind, &id, &body).await;
        self.untried.send_modify(|untried| *untried -= 1);
        for seconds in RETRIES {
            if !matches!(attempt, AttemptResult::Failed) {
                break;
            }
            sleep(Duration::from_secs(seconds).mul_f64(1.0 + fastrand::f64() / 4.0)).await;
            attempt = self.attempt(kind, &id, &body).await;
        }
        match attempt {
            AttemptResult::Delivered => self.delivered.fetch_add(1, Relaxed),
            _ => self.undelivered.fetch_add(1, Relaxed),
        };
    }

    async fn attempt(&self, kind: EventKind, id: &str, body: &Bytes) -> AttemptResult {
        let _turn = self.turns[kind.index()].acquire().await;
        let Some(endpoint) = self.endpoint.load_full().filter(|it| !it.is_gone.load(Relaxed))
        else {
            return AttemptResult::Unwanted;
        };
        // Boxed, so that an event that waits is small.
        let EndpointReply { status, retry_after } = match Box::pin(endpoint.post(id, body)).await {
            Ok(answer) => answer,
            Err(cause) => return self.fail(&cause),
        };
        if status.is_success() {
            if self.is_failing.swap(false, Relaxed) {
                tracing::info!("events.url accepts events again");
            }
            return AttemptResult::Delivered;
        }
        if status == StatusCode::GONE {
            if !endpoint.is_gone.swap(true, Relaxed) {
                tracing::warn!("events.url answered {status}, so it gets no more until a reload");
            }
            return AttemptResult::Unwanted;
        }
        let failed = self.fail(&format!("it answered {status}"));
        // The turn is kept, so that the events behind this one wait too.
        if matches!(status.as_u16(), 429 | 502..=504) {
            sleep(retry_after.unwrap_or(USUAL_PAUSE).min(LONGEST_PAUSE)).await;
        }
        failed
    }

    fn fail(&self, cause: &str) -> AttemptResult {
        if !self.is_failing.swap(true, Relaxed) {
            tracing::warn!(
                cause,
                "can't post to events.url; each event is retried for 100 minutes"
            );
        }
        AttemptResult::Failed
    }
}
