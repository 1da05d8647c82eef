//! The bans that `ban_for` has just made on this node.
//!
//! They hold from here until the snapshot has them. So a request neither copies the snapshot nor
//! waits for a disk or for Redis, and a flood of bans changes the snapshot in batches.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::controls::{Change, Control, ControlKind, Controls, Subject};
use crate::time::Millis;

/// Over all nodes, and beside the operator's. `controls.lua` has the same number.
pub(crate) const MOST_AUTOMATIC_BANS: usize = 50_000;

/// Called once a ban is known to be its client's first, or Redis can't say.
pub(crate) type Announcement = Box<dyn FnOnce(&Control) + Send + Sync>;

#[derive(Default)]
pub(crate) struct NewBans {
    state: RwLock<BanQueue>,
    /// These two mirror the state, for those who need no more than this.
    has_any: AtomicBool,
    waiting: AtomicUsize,
    skipped: AtomicU64,
    has_warned: AtomicBool,
}

#[derive(Default)]
struct BanQueue {
    bans: HashMap<Subject, (Arc<Control>, Option<Announcement>)>,
    /// Not yet in the snapshot, oldest first.
    waiting: VecDeque<Arc<Control>>,
    /// The last batch. It stays for a round, since a request may hold the snapshot from before it.
    stored: Vec<Arc<Control>>,
}

/// The oldest bans that wait. They do so until it is [finished](NewBans::finish), and there is only
/// one at a time.
pub(crate) struct BanBatch {
    pub bans: Vec<Arc<Control>>,
    /// With those that have ended or were lifted.
    length: usize,
}

impl BanQueue {
    fn has(&self, ban: &Arc<Control>) -> bool {
        self.bans.get(&ban.subject).is_some_and(|(own, _)| Arc::ptr_eq(own, ban))
    }
}

impl NewBans {
    pub(crate) fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    pub(crate) fn get(&self, subject: Subject, unix: Millis) -> Option<Arc<Control>> {
        let state = self.state.read();
        state.bans.get(&subject).filter(|(ban, _)| ban.holds_at(unix)).map(|it| Arc::clone(&it.0))
    }

    /// How many automatic bans there are, with those in `controls`.
    pub(crate) fn total(&self, controls: &Controls) -> usize {
        controls.automatic_bans() + self.waiting.load(Relaxed)
    }

    /// How many were not made, for the cap.
    pub(crate) fn skipped(&self) -> u64 {
        self.skipped.load(Relaxed)
    }

    pub(crate) fn note_skipped(&self) {
        self.skipped.fetch_add(1, Relaxed);
        if !self.has_warned.load(Relaxed) && !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                "ban_for has made its {MOST_AUTOMATIC_BANS} bans, so until some end, further \
                 clients are refused but not banned"
            );
        }
    }

    /// Returns whether the client is banned now. `controls` gives the current snapshot.
    pub(crate) fn add<C: std::ops::Deref<Target = Arc<Controls>>>(
        &self,
        ban: Control,
        announcement: Announcement,
        controls: impl Fn() -> C,
    ) -> bool {
        let mut state = self.state.write();
        // Under the lock, so that a batch that is being stored is in one count or the other.
        let controls = controls();
        if state.bans.get(&ban.subject).is_some_and(|(earlier, _)| earlier.holds_at(ban.since))
            || controls.get(&ban.slot(), ban.since).is_some()
        {
            return true;
        }
        let total = self.total(&controls);
        if total >= MOST_AUTOMATIC_BANS {
            self.note_skipped();
            return false;
        }
        if total < MOST_AUTOMATIC_BANS / 4 {
            self.has_warned.store(false, Relaxed);
        }
        let ban = Arc::new(ban);
        state.waiting.push_back(Arc::clone(&ban));
        state.bans.insert(ban.subject, (ban, Some(announcement)));
        self.mirror(&state);
        true
    }

    pub(crate) fn announce(&self, subject: Subject) {
        let mut state = self.state.write();
        let due = state.bans.get_mut(&subject).and_then(|it| Some((it.1.take()?, it.0.clone())));
        drop(state);
        if let Some((announcement, ban)) = due {
            announcement(&ban);
        }
    }

    /// Every ban that waits.
    pub(crate) fn all(&self) -> Vec<Arc<Control>> {
        let state = self.state.read();
        state.waiting.iter().filter(|ban| state.has(ban)).cloned().collect()
    }

    /// `None` where no ban waits.
    pub(crate) fn batch(&self, most: usize) -> Option<BanBatch> {
        let mut state = self.has_any().then(|| self.state.write())?;
        for ban in std::mem::take(&mut state.stored) {
            if state.has(&ban) {
                state.bans.remove(&ban.subject);
            }
        }
        if state.waiting.is_empty() {
            *state = BanQueue::default();
            self.mirror(&state);
            return None;
        }
        let length = state.waiting.len().min(most);
        let bans = state.waiting.range(..length).filter(|ban| state.has(ban)).cloned().collect();
        Some(BanBatch { bans, length })
    }

    /// Call it once the snapshot has what came of the batch. Returns whether more wait.
    pub(crate) fn finish(&self, batch: BanBatch) -> bool {
        let mut state = self.state.write();
        state.waiting.drain(..batch.length);
        state.stored.extend(batch.bans);
        self.mirror(&state);
        !state.waiting.is_empty()
    }

    /// For the clients whose ban an operator has set or removed.
    pub(crate) fn forget(&self, subjects: &[Subject]) {
        if self.has_any() && !subjects.is_empty() {
            let mut state = self.state.write();
            subjects.iter().for_each(|subject| drop(state.bans.remove(subject)));
        }
    }

    fn mirror(&self, state: &BanQueue) {
        self.has_any.store(!state.waiting.is_empty() || !state.stored.is_empty(), Relaxed);
        self.waiting.store(state.waiting.len(), Relaxed);
    }
}

/// Those of `bans` that still hold, and whose clients have no other.
pub(crate) fn changes_for(bans: &[Arc<Control>], controls: &Controls, unix: Millis) -> Vec<Change> {
    let is_news =
        |ban: &&Arc<Control>| ban.holds_at(unix) && controls.get(&ban.slot(), unix).is_none();
    bans.iter().filter(is_news).map(|ban| Change::Put(Control::clone(ban))).collect()
}

/// The client whose automatic ban this change takes the place of, if it had one.
pub(super) fn overruled_by(change: &Change) -> Option<Subject> {
    let slot = match change {
        Change::Put(control) => control.by_tier.is_none().then(|| control.slot())?,
        Change::Remove(slot) => slot.clone(),
    };
    (slot.kind == ControlKind::Ban).then_some(slot.subject)
}
