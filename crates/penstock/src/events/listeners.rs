//! The application's own listeners.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;

use super::event::Event;

type Listener = dyn Fn(&Event) + Send + Sync;

#[derive(Default)]
pub(super) struct EventListeners(ArcSwap<Vec<Arc<Listener>>>);

/// A listener of [`Limiter::on_event`](crate::Limiter::on_event). Dropping this leaves it listening.
pub struct Subscription(Weak<EventListeners>, Weak<Listener>);

impl EventListeners {
    pub(super) fn add(self: &Arc<Self>, listener: Arc<Listener>) -> Subscription {
        self.0.rcu(|all| all.iter().chain([&listener]).cloned().collect::<Vec<_>>());
        Subscription(Arc::downgrade(self), Arc::downgrade(&listener))
    }

    pub(super) fn has_any(&self) -> bool {
        !self.0.load().is_empty()
    }

    pub(super) fn tell(&self, event: &Event) {
        for listener in self.0.load_full().iter() {
            if catch_unwind(AssertUnwindSafe(|| listener(event))).is_err() {
                tracing::error!(id = event.id, "a listener panicked on an event");
            }
        }
    }
}

impl Subscription {
    /// Drops the listener. It may still hear the event that is being told.
    pub fn cancel(self) {
        let Some((listeners, own)) = self.0.upgrade().zip(self.1.upgrade()) else { return };
        let is_other = |listener: &&Arc<Listener>| !Arc::ptr_eq(listener, &own);
        listeners.0.rcu(|all| all.iter().filter(is_other).cloned().collect::<Vec<_>>());
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Subscription").finish_non_exhaustive()
    }
}
