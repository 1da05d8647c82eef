//! Posts events to `events.url`, on a thread and a runtime of its own.

mod delivery;
mod endpoint;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_channel::oneshot;
use tokio::runtime::{Builder, Handle};
use tokio::time::timeout;

use self::delivery::WebhookSender;
use self::endpoint::Endpoint;
use super::backlog::Backlog;
use super::event::Event;
use crate::policy::EventSettings;

const LONGEST_FLUSH: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub(super) struct Webhook {
    backlog: Arc<Backlog>,
    delivery: Arc<WebhookSender>,
    /// The first event starts it. Dropping the sender ends it.
    runtime: OnceLock<Option<(Handle, oneshot::Sender<()>)>>,
}

impl Webhook {
    pub(super) fn configure(&self, settings: &EventSettings) -> Result<(), String> {
        self.delivery.endpoint.store(Endpoint::new(settings)?.map(Arc::new));
        Ok(())
    }

    pub(super) fn is_set(&self) -> bool {
        self.delivery.endpoint.load().is_some()
    }

    pub(super) fn post(&self, event: &Event) {
        let Some(room) = self.is_set().then(|| self.backlog.room_for(event.kind)).flatten() else {
            return;
        };
        let complain = |error: &io::Error| tracing::error!(%error, "can't start posting events");
        let runtime = self.runtime.get_or_init(|| start().inspect_err(complain).ok());
        let (Some((runtime, _)), Ok(body)) = (runtime, serde_json::to_vec(event)) else {
            self.delivery.undelivered.fetch_add(1, Relaxed);
            return;
        };
        let (delivery, kind, id) = (Arc::clone(&self.delivery), event.kind, event.id.clone());
        delivery.untried.send_modify(|untried| *untried += 1);
        runtime.spawn(async move {
            delivery.deliver(kind, id, body.into()).await;
            drop(room);
        });
    }

    /// Drops `done` once every event has been tried, or after a short while.
    pub(super) fn flush(&self, done: oneshot::Sender<()>) {
        let Some(Some((runtime, _))) = self.runtime.get() else { return };
        let (mut untried, backlog) = (self.delivery.untried.subscribe(), Arc::clone(&self.backlog));
        runtime.spawn(async move {
            let _in_time = timeout(LONGEST_FLUSH, untried.wait_for(|&n| n == 0)).await.is_ok();
            if let events @ 1.. = backlog.len() {
                tracing::warn!(events, "events.url has not got every event; a stop loses those");
            }
            drop(done);
        });
    }

    pub(super) fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    /// How many events were delivered, and how many given up.
    pub(super) fn totals(&self) -> [u64; 2] {
        [&self.delivery.delivered, &self.delivery.undelivered].map(|total| total.load(Relaxed))
    }
}

fn start() -> io::Result<(Handle, oneshot::Sender<()>)> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (handle, (running, stopped)) = (runtime.handle().clone(), oneshot::channel::<()>());
    let thread = std::thread::Builder::new().name("penstock-webhook".to_owned());
    thread.spawn(move || runtime.block_on(stopped))?;
    Ok((handle, running))
}
