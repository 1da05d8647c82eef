//! Tells the log, the listeners and `events.url` of bans, blocks and `notify_at`.
//!
//! A request only queues its event. One thread logs it and calls the listeners, and another posts it.

mod backlog;
mod chat;
mod event;
mod listeners;
#[cfg_attr(not(feature = "webhooks"), path = "without_webhooks.rs")]
mod webhook;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};

use futures_channel::oneshot;

use self::backlog::{Backlog, BacklogPermit};
pub use self::event::{Event, EventKind};
use self::listeners::EventListeners;
pub use self::listeners::Subscription;
use self::webhook::Webhook;
use crate::metrics::{Exposition, MetricKind};
use crate::policy::EventSettings;

#[derive(Default)]
pub(crate) struct Events {
    backlog: Arc<Backlog>,
    listeners: Arc<EventListeners>,
    webhook: Arc<Webhook>,
    /// The first event starts its thread.
    queue: OnceLock<mpsc::Sender<QueueItem>>,
    unconfirmed: AtomicU64,
}

enum QueueItem {
    Event(Event, BacklogPermit),
    /// Dropped once all before it has been told.
    Flush(oneshot::Sender<()>),
}

impl Events {
    /// Events that wait for a retry go to the new URL.
    pub(crate) fn configure(&self, settings: &EventSettings) -> Result<(), String> {
        self.webhook.configure(settings)
    }

    pub(crate) fn listen(&self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Subscription {
        self.listeners.add(Arc::new(listener))
    }

    /// False where an event would go nowhere, as in a replay.
    pub(crate) fn has_audience(&self) -> bool {
        self.webhook.is_set() || self.listeners.has_any() || tracing::enabled!(tracing::Level::INFO)
    }

    pub(crate) fn emit(&self, event: Event) {
        let Some(room) = self.has_audience().then(|| self.backlog.room_for(event.kind)).flatten()
        else {
            return;
        };
        if self.queue.get_or_init(|| self.start()).send(QueueItem::Event(event, room)).is_err() {
            self.backlog.overflowed.fetch_add(1, Relaxed);
        }
    }

    /// For a notice of which Redis could not say whether another node has given it.
    pub(crate) fn note_unconfirmed(&self) {
        self.unconfirmed.fetch_add(1, Relaxed);
    }

    fn start(&self) -> mpsc::Sender<QueueItem> {
        let (listeners, webhook) = (Arc::clone(&self.listeners), Arc::clone(&self.webhook));
        let (queue, messages) = mpsc::channel();
        let tell = move |message| match message {
            QueueItem::Event(event, _room) => {
                event.log();
                webhook.post(&event);
                listeners.tell(&event);
            }
            QueueItem::Flush(done) => webhook.flush(done),
        };
        let thread = std::thread::Builder::new().name("penstock-events".to_owned());
        if let Err(error) = thread.spawn(move || messages.into_iter().for_each(tell)) {
            tracing::error!(%error, "can't start a thread, so events are dropped");
        }
        queue
    }

    /// Waits until the log and the listeners have every event, and briefly until each is posted.
    pub(crate) async fn flush(&self) {
        let Some(queue) = self.queue.get() else { return };
        let (done, dropped) = oneshot::channel();
        if queue.send(QueueItem::Flush(done)).is_ok() {
            let _never_sent = dropped.await;
        }
    }

    pub(crate) fn write_metrics(&self, out: &mut Exposition) {
        let (outbox, [delivered, undelivered]) = (self.webhook.backlog(), self.webhook.totals());
        let help = "Events that wait for the log, a listener or events.url.";
        out.gauge("events_waiting", help, (self.backlog.len() + outbox.len()) as u64);
        out.counter("events_delivered_total", "Events that events.url has accepted.", delivered);
        let help = "Events that were given up, by the cause.";
        out.family("events_dropped_total", MetricKind::Counter, help);
        let overflowed = self.backlog.overflowed.load(Relaxed) + outbox.overflowed.load(Relaxed);
        out.sample(&[("reason", "queue_full")], overflowed);
        out.sample(&[("reason", "undelivered")], undelivered);
        out.sample(&[("reason", "store_unavailable")], self.unconfirmed.load(Relaxed));
    }
}
