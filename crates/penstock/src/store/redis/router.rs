//! Sends each job to the master of its slot, and keeps up with failovers and moving slots.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::{FromRedisValue, ScriptInvocation};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::address::Address;
use super::discovery::{Discovery, Masters};
use super::layout::{slot_of, slot_of_controls};
use super::node::Node;
use super::ticket::{Manner, Setback, Ticket};
use super::{Answer, Claim, Context, Failure, Job};
use crate::store::{PerTier, StoreError};

/// How often the masters are looked up when nothing casts doubt on them, and at most.
const USUAL_LOOKUP_INTERVAL: Duration = Duration::from_secs(1);
const LEAST_LOOKUP_INTERVAL: Duration = Duration::from_millis(200);
/// A job is sent on at once this many times. Then the nodes get time to agree.
const HASTY_ATTEMPTS: u32 = 4;
const MOST_ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(5);
/// The least time that the operator's scripts are given.
const CONTROLS_TIMEOUT: Duration = Duration::from_secs(2);

pub(in crate::store) struct Router {
    pub context: Arc<Context>,
    map: Mutex<Map>,
}

#[derive(Default)]
struct Map {
    /// In order of slots.
    owners: Vec<(RangeInclusive<u16>, Arc<Node>)>,
    /// Also those that only a redirection has named so far.
    nodes: HashMap<Address, Arc<Node>>,
    /// Why no master is known yet.
    failure: Option<StoreError>,
}

impl Router {
    pub(in crate::store) fn new(context: Context) -> Self {
        Self { context: Arc::new(context), map: Mutex::default() }
    }

    /// Never returns. `started` is dropped once every master has been tried.
    pub(in crate::store) async fn follow_masters(&self, started: oneshot::Sender<()>) {
        let (health, mut started) = (&self.context.health, Some(started));
        let mut discovery = Discovery::new(&self.context);
        loop {
            match discovery.masters().await {
                Ok(masters) => self.install(masters),
                Err(error) => self.note_failed_lookup(error),
            }
            if let Some(_dropped_after) = started.take() {
                let nodes: Vec<_> = self.map.lock().nodes.values().cloned().collect();
                futures_util::future::join_all(nodes.iter().map(|node| node.connection())).await;
            }
            sleep(LEAST_LOOKUP_INTERVAL).await;
            match health.is_up() {
                true => {
                    let rest = USUAL_LOOKUP_INTERVAL - LEAST_LOOKUP_INTERVAL;
                    let _either_way = timeout(rest, health.doubt.notified()).await;
                }
                // This informant may be the one that is cut off.
                false => discovery.change_informant(),
            }
        }
    }

    fn install(&self, mut masters: Masters) {
        masters.sort_by_key(|(slots, _)| *slots.start());
        let owner = |(slots, address): (RangeInclusive<u16>, Address)| {
            (slots.clone(), self.node(address, slots))
        };
        let owners: Vec<_> = masters.into_iter().map(owner).collect();
        let mut map = self.map.lock();
        map.nodes = owners.iter().map(|(_, node)| (node.address.clone(), node.clone())).collect();
        map.owners = owners;
        if map.failure.take().is_some() {
            self.context.health.end_fault();
        }
    }

    /// The masters that are already known go on serving without their informants.
    fn note_failed_lookup(&self, error: StoreError) {
        let mut map = self.map.lock();
        if map.owners.is_empty() && map.failure.replace(error.clone()).is_none() {
            self.context.health.begin_fault(&error);
        }
    }

    fn node(&self, address: Address, slots: RangeInclusive<u16>) -> Arc<Node> {
        let start = |address: &Address| Node::start(self.context.clone(), address.clone(), slots);
        self.map.lock().nodes.entry(address).or_insert_with_key(|at| start(at).into()).clone()
    }

    fn owner(&self, slot: u16) -> Result<Arc<Node>, StoreError> {
        let map = self.map.lock();
        let index = map.owners.partition_point(|(slots, _)| *slots.end() < slot);
        let owner = map.owners.get(index).filter(|(slots, _)| slots.contains(&slot));
        owner.map(|(_, node)| node.clone()).ok_or_else(|| {
            let unserved = || StoreError(format!("no Redis node is known to serve slot {slot}"));
            map.failure.clone().unwrap_or_else(unserved)
        })
    }

    /// Outside a cluster everything lies in one slot.
    pub(in crate::store) fn slot(&self, claim: &Claim) -> u16 {
        if self.context.is_cluster() { slot_of(claim.key) } else { 0 }
    }

    /// Runs a job at most once, and not after `deadline`. Call it on the store's own thread.
    pub(in crate::store) async fn send(
        &self,
        job: Arc<Job>,
        deadline: Option<Instant>,
    ) -> Result<PerTier<Answer>, Failure> {
        let slot = job.claims.first().map_or(0, |claim| self.slot(claim));
        let (mut node, mut manner) = (self.owner(slot).map_err(Failure::Unsent)?, Manner::Batched);
        for attempt in 1..=MOST_ATTEMPTS {
            let (result, received) = oneshot::channel();
            node.submit(Ticket { job: job.clone(), slot, manner, deadline, result });
            let setback = match received.await {
                Ok(Ok(answers)) => return Ok(answers),
                Ok(Err(setback)) => setback,
                Err(_) => return Err(Failure::Lost(node.address.error("the call was dropped"))),
            };
            match setback {
                Setback::Again => {}
                Setback::Ask(_) | Setback::Failed(Failure::Scattered)
                    if manner == Manner::Batched =>
                {
                    manner = Manner::Alone;
                }
                Setback::Ask(other) => {
                    (node, manner) = (self.node(other, slot..=slot), Manner::Asking)
                }
                Setback::Moved(other) => {
                    self.context.health.doubt.notify_one();
                    (node, manner) = (self.node(other, slot..=slot), Manner::Batched);
                }
                Setback::Failed(failure) => return Err(failure),
            }
            if attempt >= HASTY_ATTEMPTS {
                sleep(PAUSE).await;
            }
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                break;
            }
        }
        Err(Failure::Unsent(node.address.error("the call could not be placed in time")))
    }

    /// Runs a script on the keys of the operator's controls, outside the queue of jobs.
    pub(in crate::store) async fn run<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, StoreError> {
        let give_up = Instant::now() + self.context.timeout.max(CONTROLS_TIMEOUT);
        loop {
            let node = self.owner(slot_of_controls())?;
            let mut connection = node.connection().await?;
            let attempt = async {
                match script.invoke_async(&mut connection).await {
                    Err(error) if error.is_cluster_error() => Ok(Err(error)),
                    result => result.map(Ok),
                }
            };
            match node.address.within(give_up.duration_since(Instant::now()), attempt).await? {
                Ok(value) => return Ok(value),
                Err(moving) if Instant::now() + LEAST_LOOKUP_INTERVAL >= give_up => {
                    return Err(node.address.error(moving));
                }
                Err(_) => self.context.health.doubt.notify_one(),
            }
            sleep(LEAST_LOOKUP_INTERVAL).await;
        }
    }
}
