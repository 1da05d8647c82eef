//! This node's bans, overrides and plans, which requests read without a lock.

pub(super) mod new_bans;

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use self::new_bans::NewBans;
use crate::controls::{Change, Controls};
use crate::time::Millis;

#[derive(Default)]
pub(super) struct ControlSnapshot {
    current: ArcSwap<Controls>,
    /// Held from reading `current` to swapping it.
    editing: Mutex<()>,
    pub new_bans: NewBans,
}

impl ControlSnapshot {
    pub(super) fn load(&self) -> Guard<Arc<Controls>> {
        self.current.load()
    }

    /// A copy that also has the bans that wait to be stored.
    pub(super) fn with_new_bans(&self, unix: Millis) -> Arc<Controls> {
        let (waiting, mut controls) = (self.new_bans.all(), self.current.load_full());
        for change in new_bans::changes_for(&waiting, &controls, unix) {
            Arc::make_mut(&mut controls).apply(change);
        }
        controls
    }

    pub(super) fn apply(&self, changes: Vec<Change>) {
        let _editing = self.editing.lock();
        let overruled: Vec<_> = changes.iter().filter_map(new_bans::overruled_by).collect();
        self.swap_in(changes);
        self.new_bans.forget(&overruled);
    }

    /// For a store that keeps them nowhere else.
    pub(super) fn adopt_new_bans(&self, unix: Millis) {
        let _editing = self.editing.lock();
        if let Some(batch) = self.new_bans.batch(usize::MAX) {
            let changes = new_bans::changes_for(&batch.bans, &self.load(), unix);
            self.swap_in(changes);
            self.new_bans.finish(batch);
        }
    }

    pub(super) fn replace(&self, controls: Controls) {
        let _editing = self.editing.lock();
        self.current.store(controls.into());
    }

    /// Only frees their memory: requests ignore them already.
    pub(super) fn drop_ended(&self, unix: Millis) {
        let _editing = self.editing.lock();
        let mut controls = Controls::clone(&self.load());
        if controls.drop_ended(unix) {
            self.current.store(controls.into());
        }
    }

    fn swap_in(&self, changes: Vec<Change>) {
        if !changes.is_empty() {
            let mut controls = Controls::clone(&self.load());
            changes.into_iter().for_each(|change| controls.apply(change));
            self.current.store(controls.into());
        }
    }
}
