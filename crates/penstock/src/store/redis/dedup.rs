//! Finds which node is the first to do something, on no request's time.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::expiring_map;
use super::script::{CounterReply, Job, Operation};
use super::worker::Worker;
use crate::policy::Stacking;
use crate::request::KeyId;
use crate::store::charge::{Charge, Verdict};
use crate::time::Millis;

const SHARDS: usize = 16;
/// A mark that is forgotten here is only asked for again.
const MARKS_PER_SHARD: usize = 8192;
const MOST_UNANSWERED: usize = 5_000;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(3600);
/// After a mark was given up, it is not asked for again for this long.
const REST: Millis = 10_000;

#[derive(Default)]
pub(super) struct Deduplicator {
    /// Until when each is known to be taken, or is being asked for.
    known: [Mutex<HashMap<(usize, KeyId), Millis>>; SHARDS],
    unanswered: watch::Sender<usize>,
}

impl Deduplicator {
    fn shard(&self, key: KeyId) -> &Mutex<HashMap<(usize, KeyId), Millis>> {
        &self.known[key.to_bits() as usize % SHARDS]
    }

    /// See [`Store::once`](crate::store::Store::once).
    pub(super) fn take(
        self: &Arc<Self>,
        worker: &Arc<Worker>,
        mark: &Charge<'_>,
        prepare: impl FnOnce() -> Box<dyn FnOnce(bool) + Send>,
    ) {
        let (id, now) = ((mark.counters.id(), mark.key), worker.context().clock.now().steady);
        let mut known = self.shard(mark.key).lock();
        if known.get(&id).is_some_and(|&until| now < until) {
            return;
        }
        let has_room = *self.unanswered.borrow() < MOST_UNANSWERED;
        expiring_map::make_room(&mut known, MARKS_PER_SHARD, |until| *until);
        known.insert(id, if has_room { Millis::MAX } else { now + REST });
        drop(known);
        let act = prepare();
        if !has_room {
            return act(false);
        }
        self.unanswered.send_modify(|count| *count += 1);
        let job = Arc::new(Job::on(&mark.into(), Operation::Decide(Stacking::AllOrNothing), 0));
        let (dedup, own) = (Arc::clone(self), Arc::clone(worker));
        worker.runtime.spawn(async move {
            let reply = ask(&own, job).await;
            let length = reply.map_or(REST, |it| it.resets_at.saturating_sub(it.now));
            let until = own.context().clock.now().steady + length;
            dedup.shard(id.1).lock().entry(id).and_modify(|known| *known = until);
            if reply.is_none_or(|reply| reply.verdict == Verdict::Fits) {
                act(reply.is_some());
            }
            dedup.unanswered.send_modify(|count| *count -= 1);
        });
    }

    /// Waits briefly for the answers, on the store's thread.
    pub(super) async fn flush(&self, worker: &Worker) {
        let (context, mut unanswered) = (worker.context(), self.unanswered.subscribe());
        if context.health.is_up() {
            let _in_time =
                timeout(context.patience(), unanswered.wait_for(|&n| n == 0)).await.is_ok();
        }
    }
}

async fn ask(worker: &Worker, job: Arc<Job>) -> Option<CounterReply> {
    let give_up = Instant::now() + PATIENCE;
    while Instant::now() < give_up {
        if let Ok(reply) = worker.send_one(Arc::clone(&job), None).await {
            return Some(reply);
        }
        sleep(RETRY_INTERVAL).await;
    }
    None
}
