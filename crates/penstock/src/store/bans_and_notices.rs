//! What `ban_for` and `notify_at` need of a store. None of it waits.

use std::sync::Arc;

use super::Store;
use super::charge::{Adjustment, Charge, Mode, Tell, Verdict};
use super::counter_set::CounterSet;
use super::settling::Settling;
use super::snapshot::new_bans::NewBans;
use crate::controls::{Control, Controls};
use crate::policy::Stacking;
use crate::request::KeyId;

impl Store {
    /// Puts an automatic ban in force on this node, and then on the others. Returns false at the cap.
    /// `announce` is called unless the client turns out to be banned already.
    pub(crate) fn ban(
        &self,
        ban: Control,
        announce: impl FnOnce(&Control) + Send + Sync + 'static,
    ) -> bool {
        let subject = ban.subject;
        let is_banned = self.new_bans().add(ban, Box::new(announce), || self.controls.load());
        if is_banned && self.redis.is_none() {
            self.new_bans().announce(subject);
        }
        is_banned
    }

    /// The automatic bans that [`Self::controls`] may lack.
    pub(crate) fn new_bans(&self) -> &NewBans {
        &self.controls.new_bans
    }

    /// Both of those as one, which takes a copy.
    pub(crate) fn controls_with_new_bans(&self) -> Arc<Controls> {
        self.controls.with_new_bans(self.clock.now().unix)
    }

    /// Acts once for `key` in a window of `marks`, over all nodes. What `prepare` gives is called
    /// with true by the first to ask, and with false where Redis could not say who that is.
    pub(crate) fn once<A: FnOnce(bool) + Send + 'static>(
        &self,
        marks: &CounterSet,
        key: KeyId,
        prepare: impl FnOnce() -> A,
    ) {
        let mark =
            Charge { counters: marks, key, limit: 1, capacity: 1, cost: 1, mode: Mode::Spend };
        if let Some(redis) = &self.redis {
            return redis.once(&mark, || Box::new(prepare()));
        }
        let ruling = self.memory.charge(&[mark], Stacking::AllOrNothing, None);
        if ruling.outcomes.iter().all(|outcome| outcome.verdict == Verdict::Fits) {
            prepare()(true);
        }
    }

    /// [`Self::settle`], which also tells how each counter that it changes then stands.
    pub(crate) fn settle_telling(&self, settlements: &[Adjustment<'_>], tell: Tell) -> Settling {
        if let Some(redis) = &self.redis {
            return redis.settle(settlements, Some(tell));
        }
        let settling = self.settle(settlements);
        for Adjustment { charge, .. } in settlements {
            let peek = Charge { mode: Mode::Peek, ..*charge };
            let ruling = self.memory.charge(&[peek], Stacking::AllOrNothing, None);
            ruling.outcomes.iter().for_each(|outcome| tell(charge, outcome, ruling.now));
        }
        settling
    }
}
