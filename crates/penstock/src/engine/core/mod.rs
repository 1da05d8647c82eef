//! What a limiter keeps across reloads, and its upkeep.

pub(super) mod lines;
mod peer_watch;
mod refusal_queue;
pub(super) mod refusal_watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use self::lines::Lines;
use self::peer_watch::PeerWatch;
use self::refusal_queue::RefusalQueue;
use self::refusal_watch::RefusalWatch;
use crate::events::Events;
use crate::metrics::Metrics;
use crate::store::{Adjustment, Settling, Store, Tell};
use crate::time::{Clock, follow_wall_clock};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// A request that waits for the sweeping core then waits for one shard, and not for all of them.
const REST_BETWEEN_SHARDS: Duration = Duration::from_micros(500);
const FEWEST_CHARGES_BETWEEN_SWEEPS: usize = 4096;

pub(crate) struct Core {
    pub store: Store,
    pub clock: Clock,
    pub metrics: Metrics,
    pub refusal_queue: RefusalQueue,
    pub events: Arc<Events>,
    pub peer_watch: PeerWatch,
    pub refusal_watch: RefusalWatch,
    pub(super) lines: Lines,
    charges_until_sweep: AtomicUsize,
}

impl Core {
    pub(super) fn new(store: Store, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            store,
            clock,
            metrics: Metrics::default(),
            refusal_queue: RefusalQueue::default(),
            events: Arc::default(),
            refusal_watch: RefusalWatch::new(),
            peer_watch: PeerWatch::default(),
            lines: Lines::default(),
            charges_until_sweep: FEWEST_CHARGES_BETWEEN_SWEEPS.into(),
        })
    }

    /// Whoever waits for one of these counters tries again, since units may have come back.
    pub(super) fn settle(&self, adjustments: &[Adjustment<'_>]) -> Settling {
        self.settle_telling(adjustments, None)
    }

    pub(super) fn settle_telling(
        &self,
        adjustments: &[Adjustment<'_>],
        tell: Option<Tell>,
    ) -> Settling {
        let settling = match tell {
            Some(tell) => self.store.settle_telling(adjustments, tell),
            None => self.store.settle(adjustments),
        };
        for Adjustment { charge, .. } in adjustments {
            self.lines.nudge((charge.counters.id(), charge.key));
        }
        settling
    }

    /// On a thread of its own, so that the memory store needs no async runtime.
    pub(super) fn start_sweeping(self: &Arc<Self>) -> std::io::Result<()> {
        let weak = Arc::downgrade(self);
        let sweep = |core: Arc<Self>| core.store.sweep(|| std::thread::sleep(REST_BETWEEN_SHARDS));
        let work = move || {
            while weak.upgrade().map(sweep).is_some() {
                follow_wall_clock();
                std::thread::sleep(SWEEP_INTERVAL);
            }
        };
        std::thread::Builder::new().name("penstock-sweep".to_owned()).spawn(work).map(drop)
    }

    /// A manual clock can outrun any timer, so there the charges set the pace. The more keys there
    /// are, the rarer the sweeps, which keeps their share of the work level.
    pub(super) fn note_charge(&self) {
        if self.clock.is_virtual() && self.charges_until_sweep.fetch_sub(1, Relaxed) == 1 {
            self.store.sweep(|| ());
            let charges = FEWEST_CHARGES_BETWEEN_SWEEPS.max(self.store.stats().keys / 2);
            self.charges_until_sweep.store(charges, Relaxed);
        }
    }
}
