//! Sends each job to the master of its slot, and keeps up with failovers and moving slots.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};

use super::discovery::{Discovery, SlotOwners};
use super::job_handle::JobHandle;
use super::master::Master;
use super::queued_job::Dispatch;
use crate::store::charge::PerTier;
use crate::store::error::StoreError;
use crate::store::redis::connection::Address;
use crate::store::redis::context::RedisContext;
use crate::store::redis::script::{
    CounterReply, Job, JobError, NoReply, OwnedCharge, slot_of, slot_of_controls,
};

/// How often the masters are looked up when nothing casts doubt on them, and at most.
const USUAL_LOOKUP_INTERVAL: Duration = Duration::from_secs(1);
const LEAST_LOOKUP_INTERVAL: Duration = Duration::from_millis(200);
/// Some hosts bill each command.
const IDLE_LOOKUP_INTERVAL: Duration = Duration::from_secs(60);
/// A job is sent on at once this many times. Then the nodes get time to agree.
const HASTY_ATTEMPTS: u32 = 4;
const MOST_ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(5);

pub(crate) struct Router {
    pub context: Arc<RedisContext>,
    map: RwLock<SlotMap>,
    /// Set once the first look-up has ended, either way.
    looked_up: SetOnce<()>,
}

#[derive(Default)]
struct SlotMap {
    /// In order of slots.
    owners: Vec<(RangeInclusive<u16>, Arc<Master>)>,
    /// Also those that only a redirection has named so far.
    nodes: HashMap<Address, Arc<Master>>,
    /// Why no master is known yet.
    failure: Option<StoreError>,
}

impl Router {
    pub(crate) fn new(context: RedisContext) -> Self {
        Self { context: Arc::new(context), map: RwLock::default(), looked_up: SetOnce::new() }
    }

    /// Waits until every master has been tried.
    pub(crate) async fn tried(&self) {
        self.looked_up.wait().await;
        let nodes: Vec<_> = self.map.read().nodes.values().cloned().collect();
        futures_util::future::join_all(nodes.iter().map(|node| node.tried())).await;
    }

    /// Never returns.
    pub(crate) async fn follow_masters(&self) {
        let health = &self.context.health;
        let mut discovery = Discovery::new(&self.context);
        loop {
            let calls = health.calls.load(Relaxed);
            match discovery.masters().await {
                Ok(masters) => self.install(masters),
                Err(error) => self.note_failed_lookup(error),
            }
            let _set_already = self.looked_up.set(());
            sleep(LEAST_LOOKUP_INTERVAL).await;
            match health.is_up() {
                true => self.rest(calls).await,
                // This informant may be the one that is cut off.
                false => discovery.change_informant(),
            }
        }
    }

    /// Until there is doubt, or traffic beyond these `calls`, or an idle node's turn has come.
    async fn rest(&self, calls: u64) {
        let (health, until) = (&self.context.health, Instant::now() + IDLE_LOOKUP_INTERVAL);
        let step = USUAL_LOOKUP_INTERVAL - LEAST_LOOKUP_INTERVAL;
        while timeout(step, health.doubt.notified()).await.is_err()
            && health.calls.load(Relaxed) == calls
            && Instant::now() < until
        {}
    }

    fn install(&self, mut masters: SlotOwners) {
        masters.sort_by_key(|(slots, _)| *slots.start());
        let owner = |(slots, address): (RangeInclusive<u16>, Address)| {
            (slots.clone(), self.node(address, slots))
        };
        let owners: Vec<_> = masters.into_iter().map(owner).collect();
        let mut map = self.map.write();
        map.nodes = owners.iter().map(|(_, node)| (node.address.clone(), node.clone())).collect();
        map.owners = owners;
        if map.failure.take().is_some() {
            self.context.health.end_fault();
        }
    }

    /// The masters that are already known go on serving without their informants.
    fn note_failed_lookup(&self, error: StoreError) {
        let mut map = self.map.write();
        if map.owners.is_empty() && map.failure.replace(error.clone()).is_none() {
            self.context.health.begin_fault(&error);
        }
    }

    pub(crate) fn master_of_controls(&self) -> Result<Address, StoreError> {
        self.master_of(slot_of_controls())
    }

    pub(crate) fn master_of(&self, slot: u16) -> Result<Address, StoreError> {
        Ok(self.owner(slot)?.address.clone())
    }

    /// Each once, in order of slots.
    pub(crate) fn masters(&self) -> Result<Vec<Address>, StoreError> {
        let mut masters = vec![self.master_of(0)?];
        for (_, node) in &self.map.read().owners {
            if !masters.contains(&node.address) {
                masters.push(node.address.clone());
            }
        }
        Ok(masters)
    }

    fn node(&self, address: Address, slots: RangeInclusive<u16>) -> Arc<Master> {
        let start = |address: &Address| Master::start(self.context.clone(), address.clone(), slots);
        self.map.write().nodes.entry(address).or_insert_with_key(|at| start(at).into()).clone()
    }

    fn owner(&self, slot: u16) -> Result<Arc<Master>, StoreError> {
        let map = self.map.read();
        let index = map.owners.partition_point(|(slots, _)| *slots.end() < slot);
        let owner = map.owners.get(index).filter(|(slots, _)| slots.contains(&slot));
        owner.map(|(_, node)| node.clone()).ok_or_else(|| {
            let unserved = || StoreError(format!("no Redis node is known to serve slot {slot}"));
            map.failure.clone().unwrap_or_else(unserved)
        })
    }

    /// Whether a job on this counter would be sent, and not fail at once.
    pub(crate) fn can_reach(&self, charge: &OwnedCharge) -> bool {
        self.context.health.is_up() || self.owner(self.slot(charge)).is_ok_and(|it| !it.is_down())
    }

    /// Without shards everything lies in one slot.
    pub(crate) fn slot(&self, charge: &OwnedCharge) -> u16 {
        if self.context.is_sharded() { slot_of(charge.key) } else { 0 }
    }

    pub(crate) fn shares_a_slot(&self, job: &Job) -> bool {
        let mut slots = job.charges.iter().map(|charge| self.slot(charge));
        slots.next().is_none_or(|first| slots.all(|slot| slot == first))
    }

    /// Queues a job behind those posted before it. It runs at most once, and not after `deadline`.
    pub(crate) fn post(&self, job: Arc<Job>, deadline: Option<Instant>) -> JobHandle {
        let slot = job.charges.first().map_or(0, |charge| self.slot(charge));
        let mut posted = JobHandle { job, slot, deadline, first: None };
        posted.first = self.owner(slot).ok().map(|node| posted.submit(node, Dispatch::Batched));
        posted
    }

    /// Poll it within the store's runtime.
    pub(crate) async fn answers(
        &self,
        posted: &mut JobHandle,
    ) -> Result<PerTier<CounterReply>, JobError> {
        let (node, reason) = match posted.first.take() {
            Some(first) => match first.reply().await {
                Ok(answers) => return Ok(answers),
                Err(failure) => failure,
            },
            None => {
                // A request that comes just after the start waits for Redis like any other.
                Box::pin(self.looked_up.wait()).await;
                (self.owner(posted.slot).map_err(JobError::Unsent)?, NoReply::Again)
            }
        };
        // Boxed, so that the usual path's future stays small.
        Box::pin(self.send_on(posted, node, reason)).await
    }

    async fn send_on(
        &self,
        posted: &JobHandle,
        mut node: Arc<Master>,
        mut reason: NoReply,
    ) -> Result<PerTier<CounterReply>, JobError> {
        let (slot, deadline, mut dispatch) = (posted.slot, posted.deadline, Dispatch::Batched);
        for attempt in 1..=MOST_ATTEMPTS {
            match reason {
                NoReply::Again => {}
                NoReply::Ask(_) | NoReply::Failed(JobError::Scattered)
                    if dispatch == Dispatch::Batched =>
                {
                    dispatch = Dispatch::Alone;
                }
                NoReply::Ask(other) => {
                    (node, dispatch) = (self.node(other, slot..=slot), Dispatch::Asking)
                }
                NoReply::Moved(other) => {
                    self.context.health.doubt.notify_one();
                    (node, dispatch) = (self.node(other, slot..=slot), Dispatch::Batched);
                }
                NoReply::Failed(failure) => return Err(failure),
            }
            if attempt >= HASTY_ATTEMPTS {
                sleep(PAUSE).await;
            }
            if attempt == MOST_ATTEMPTS || deadline.is_some_and(|it| it <= Instant::now()) {
                break;
            }
            (node, reason) = match posted.submit(node, dispatch).reply().await {
                Ok(answers) => return Ok(answers),
                Err(failure) => failure,
            };
        }
        Err(JobError::Unsent(node.address.error("the call could not be placed in time")))
    }
}
