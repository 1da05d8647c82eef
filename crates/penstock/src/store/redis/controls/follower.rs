//! Brings this node's snapshot up to date with Redis.
//!
//! A node loads every entry once, and then follows a log of changes. Where the last change that it
//! saw is gone from the log, it restores what Redis may have lost, and loads them all again.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::format::LogEntry;
use super::freshness::Freshness;
use super::heartbeat::Heartbeat;
use super::layers::Layers;
use super::link::ControlLink;
use super::load::Load;
use super::log::{LogId, PAGE};
use super::restore::{self, Removals, Restorer};
use crate::controls::{Change, Controls, Slot};
use crate::store::error::StoreError;
use crate::store::snapshot::ControlSnapshot;

/// What following the log acts on.
pub(super) struct Replica {
    pub link: Arc<ControlLink>,
    pub snapshot: Arc<ControlSnapshot>,
    pub freshness: Freshness,
    pub layers: Layers,
    pub heartbeat: Heartbeat,
}

#[derive(Default)]
pub(super) struct Follower {
    /// The last change in the snapshot, once every entry has been loaded.
    pub position: Option<LogId>,
    load: Option<Load>,
    removals: Removals,
}

impl Follower {
    pub(super) async fn catch_up(&mut self, replica: &Replica) -> Result<(), StoreError> {
        loop {
            let Some(seen) = self.position.filter(|_| self.load.is_none()) else {
                self.load_more(replica).await?;
                continue;
            };
            let page = replica.link.changes(seen, PAGE).await?;
            let news = match page.split_first() {
                Some(((first, _), news)) if *first == seen => news,
                // The log was empty, and is too short to have been trimmed.
                _ if seen == LogId::default() && page.len() < PAGE => &page,
                _ => {
                    self.start_over(replica, seen).await?;
                    continue;
                }
            };
            let entries = news.iter().filter_map(|(_, (field, it))| LogEntry::decode(field, it));
            self.take_in(replica, entries.collect());
            self.position = Some(news.last().map_or(seen, |(id, _)| *id));
            if page.len() < PAGE {
                return Ok(());
            }
        }
    }

    async fn start_over(&mut self, replica: &Replica, known: LogId) -> Result<(), StoreError> {
        let Replica { link, snapshot, freshness, heartbeat, .. } = replica;
        freshness.note_reload();
        heartbeat.look_again();
        let from = link.newest_change().await?;
        if known == LogId::default() || !restore::is_needed(link, known).await? {
            self.load = Some(Load::after(from));
            return Ok(());
        }
        let controls: Arc<Controls> = Arc::clone(&snapshot.load());
        let (id, removals) = (heartbeat.id, &self.removals);
        Restorer { link, id, known, controls: &controls, removals }.run().await
    }

    async fn load_more(&mut self, replica: &Replica) -> Result<(), StoreError> {
        let Replica { link, snapshot, freshness, layers, .. } = replica;
        let load = match &mut self.load {
            Some(load) => load,
            None => self.load.insert(Load::after(link.newest_change().await?)),
        };
        let is_whole = load.read_page(link).await?;
        freshness.note_page(link.context());
        let Some(load) = self.load.take_if(|_| is_whole) else { return Ok(()) };
        // Redis may have lost its data during the load, and what this node knows is then needed.
        let knows_any = self.position.is_some_and(|known| known != LogId::default());
        if knows_any && link.first_change(load.from).await? != Some(load.from) {
            return Ok(());
        }
        self.position = Some(load.from);
        if load.has_layers() {
            layers.look_again();
        }
        snapshot.replace(load.finish());
        // A reset may be among the changes that were missed.
        link.worker.refusals.forget_all();
        Ok(())
    }

    pub(super) fn take_in(&mut self, replica: &Replica, entries: Vec<LogEntry>) {
        let Replica { link, snapshot, layers, heartbeat, .. } = replica;
        let (before, mut changes) = (Arc::clone(&snapshot.load()), Vec::new());
        // By slot, its latest entry's start and end, and whether Redis has nothing beneath that.
        let (mut latest, mut follows_beneath) = (BTreeMap::new(), false);
        let stored_span = |slot: &Slot| before.stored(slot).map(|it| (it.since, it.until));
        for entry in entries {
            let is_layered = std::mem::take(&mut follows_beneath);
            match entry {
                LogEntry::Change(Change::Put(control)) => {
                    let (slot, span) = (control.slot(), (control.since, control.until));
                    let replaced = latest.insert(slot.clone(), (span, !is_layered));
                    let replaced = replaced.map(|(span, _)| span).or_else(|| stored_span(&slot));
                    if let Some((since, Some(end))) = replaced
                        && control.until.is_some_and(|until| until < end)
                    {
                        self.removals.note(slot, since);
                    }
                    changes.push(Change::Put(control));
                }
                LogEntry::Change(Change::Remove(slot)) => {
                    let removed = latest.remove(&slot).map(|(span, _)| span);
                    if let Some((since, _)) = removed.or_else(|| stored_span(&slot)) {
                        self.removals.note(slot.clone(), since);
                    }
                    changes.push(Change::Remove(slot));
                }
                LogEntry::Beneath { lasting, .. } => {
                    follows_beneath = true;
                    layers.look_again();
                    changes.push(Change::Put(lasting));
                }
                LogEntry::Reset(counters) => {
                    let fallback = &link.worker.fallback;
                    counters.iter().for_each(|(tier, key)| fallback.reset(tier, *key));
                    link.worker.refusals.forget_all();
                }
                LogEntry::Arrival => heartbeat.look_again(),
                LogEntry::Departure => heartbeat.recount(),
            }
        }
        snapshot.apply(changes);
        let after = snapshot.load();
        let bare = latest.iter().filter(|(_, (_, is_bare))| *is_bare);
        let bare = bare.filter_map(|(slot, _)| after.stored(slot));
        bare.filter(|control| control.beneath.is_some()).for_each(|control| layers.mend(control));
    }
}
