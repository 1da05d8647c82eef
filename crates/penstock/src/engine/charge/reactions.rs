//! What follows from a decision besides its answer: bans, and events.

use crate::engine::decision::tier_decision::TierDecision;
use crate::engine::decision::{Reason, Record};
use crate::engine::limiter::Limiter;
use crate::engine::tier::SHORTEST_BLOCK;
use crate::events::{Event, EventKind, Subscription};
use crate::metrics::Exposition;
use crate::store::{Blocking, MOST_AUTOMATIC_BANS};

impl Record {
    /// For a spend or a record that the store has answered.
    pub(super) fn react(&mut self) {
        if self.reason == Reason::Refused {
            self.tell_of_blocks();
            if self.rules.bans_by_itself {
                self.ban_the_refused();
            }
        }
        if self.rules.notifies {
            self.give_notices();
        }
    }

    fn tell_of_blocks(&self) {
        let starts_block = |claim: &&TierDecision| claim.outcome.block == Blocking::Started;
        for claim in self.tiers.iter().filter(starts_block) {
            let length = claim.settings().block_for.filter(|&length| length > SHORTEST_BLOCK);
            if let Some(length) = length.filter(|_| !claim.is_shadow() && !claim.key.is_as_sent) {
                let event = claim.event(EventKind::Blocked, self.now, Some(self.now + length));
                self.rules.core.events.emit(event);
            }
        }
    }
}

impl Limiter {
    /// Has `listener` told of each ban, block and `notify_at` that happens on this node. Nodes that
    /// share a Redis agree on which of them tells.
    ///
    /// It runs on a thread of the limiter's own, with no async runtime. While it is slow, events
    /// queue up and are then dropped; no request waits. [`Self::flush`] waits for it. One that
    /// holds a clone of the limiter keeps it alive until it is cancelled.
    pub fn on_event(&self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Subscription {
        self.core().events.listen(listener)
    }

    pub(in crate::engine) fn reaction_metrics(&self, prefix: &str) -> String {
        let (core, mut out) = (self.core(), Exposition::new(prefix));
        let bans = core.store.new_bans();
        // A batch that is being stored counts twice for a moment.
        let total = bans.total(&core.store.controls()).min(MOST_AUTOMATIC_BANS);
        out.gauge("automatic_bans", "Bans that ban_for has made, on all nodes.", total as u64);
        let help = "Refusals that banned nobody, since ban_for was at its cap.";
        out.counter("automatic_bans_skipped_total", help, bans.skipped());
        core.events.write_metrics(&mut out);
        out.finish()
    }
}
