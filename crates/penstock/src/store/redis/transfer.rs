//! Lists a tier's counters, and raises them to what another store listed. Both have connections
//! of their own, so that no request queues behind them.

use std::collections::HashMap;
use std::time::Duration;

use redis::{Cmd, FromRedisValue};

use super::connection::{Address, RedisConnection};
use super::dispatch::Router;
use super::script::encoding::{self, Terms};
use super::script::{Job, Operation, OwnedCharge, TRANSFER, slot_of};
use crate::algorithm::Spent;
use crate::policy::{Algorithm, Stacking};
use crate::request::KeyId;
use crate::store::charge::Mode;
use crate::store::counter_set::CounterSet;
use crate::store::counter_state::CounterState;
use crate::store::error::StoreError;

/// Few enough that Redis runs them in a small part of the default timeout.
const COUNTERS_AT_ONCE: usize = 200;
const PATIENCE: Duration = Duration::from_secs(10);

/// A walk over every master's keys.
pub(in crate::store) struct Scan {
    masters: Vec<Address>,
    /// How many of them are done.
    done: usize,
    cursor: String,
    connections: Connections,
}

impl Scan {
    pub(super) fn new(router: &Router) -> Result<Self, StoreError> {
        let (masters, connections) = (router.masters()?, Connections::default());
        Ok(Self { masters, done: 0, cursor: "0".to_owned(), connections })
    }

    /// `None` at the end. A counter may come twice.
    pub(super) async fn next_page(
        &mut self,
        router: &Router,
        set: &CounterSet,
    ) -> Result<Option<Vec<CounterState>>, StoreError> {
        if router.masters()? != self.masters {
            return Err(StoreError("Redis's masters changed during the listing".to_owned()));
        }
        let Some(master) = self.masters.get(self.done) else { return Ok(None) };
        let layout = &router.context.layout;
        let mut scan = redis::cmd("SCAN");
        scan.arg((&self.cursor, "MATCH", layout.counters_of(set), "COUNT", COUNTERS_AT_ONCE));
        let connection = self.connections.to(router, master).await?;
        let (cursor, names): (String, Vec<String>) =
            master.within(PATIENCE, scan.query_async(connection)).await?;
        let keys: Vec<KeyId> = names.iter().filter_map(|name| layout.key_in(name)).collect();
        let calls = keys.iter().map(|&key| call(router, set, key)).collect();
        let listed: Vec<Vec<u64>> = self.connections.run(router, master, calls).await?;
        self.done += usize::from(cursor == "0");
        self.cursor = cursor;
        let states = keys.into_iter().zip(listed);
        Ok(Some(states.filter_map(|(key, it)| state_of(key, &it, set.tier.algorithm)).collect()))
    }
}

/// Returns how many counters changed.
pub(super) async fn raise(
    router: &Router,
    set: &CounterSet,
    states: &[CounterState],
) -> Result<usize, StoreError> {
    let (mut connections, mut raised) = (Connections::default(), 0);
    for some in states.chunks(COUNTERS_AT_ONCE) {
        let mut by_master: HashMap<Address, Vec<Cmd>> = HashMap::new();
        for state in some {
            let mut call = call(router, set, state.key);
            call.arg(state.blocked_until);
            match &state.spent {
                Some(Spent::Units(entries)) => call.arg(&entries[..]),
                Some(Spent::Debt { at, shares, rate }) => call.arg((at, shares, rate)),
                None => &mut call,
            };
            by_master.entry(router.master_of(slot_of(state.key))?).or_default().push(call);
        }
        for (master, calls) in by_master {
            raised += connections.run::<usize>(router, &master, calls).await?.iter().sum::<usize>();
        }
    }
    Ok(raised)
}

/// One for each counter, since they lie in different slots.
fn call(router: &Router, set: &CounterSet, key: KeyId) -> Cmd {
    let (counters, clock) = (set.clone(), &router.context.clock);
    let charge = OwnedCharge { counters, key, limit: 0, capacity: 0, cost: 1, mode: Mode::Peek };
    let job = Job::on(&charge, Operation::Decide(Stacking::AllOrNothing), 0);
    let virtual_now = clock.is_virtual().then(|| clock.now().steady);
    let mut call = redis::cmd("EVALSHA");
    call.arg(TRANSFER.1.as_str());
    let terms = Terms { deadline: f64::MAX, virtual_now };
    encoding::encode(&mut call, std::iter::once(&job), terms, &router.context.layout, "");
    call
}

/// `None` for a counter that has ended.
fn state_of(key: KeyId, numbers: &[u64], algorithm: Algorithm) -> Option<CounterState> {
    let narrow = |number: u64| u32::try_from(number).unwrap_or(u32::MAX);
    let (&blocked_until, spent) = numbers.split_first()?;
    let spent = match (spent, algorithm) {
        ([], _) => None,
        (&[at, shares, rate], Algorithm::TokenBucket) => {
            Some(Spent::Debt { at, shares, rate: narrow(rate) })
        }
        _ => {
            let entries = spent.as_chunks().0.iter().map(|&[due, units]| (due, narrow(units)));
            Some(Spent::Units(entries.filter(|&(_, units)| units > 0).collect()))
        }
    };
    (spent.is_some() || blocked_until > 0).then_some(CounterState { key, spent, blocked_until })
}

#[derive(Default)]
struct Connections(HashMap<Address, RedisConnection>);

impl Connections {
    /// It is never replaced, since a cursor means nothing to a server that has restarted.
    async fn to(
        &mut self,
        router: &Router,
        master: &Address,
    ) -> Result<&mut RedisConnection, StoreError> {
        let connection = match self.0.remove(master) {
            Some(connection) => connection,
            None => {
                let target = &router.context.target;
                master.within(PATIENCE, target.connect(master, &target.login)).await?
            }
        };
        Ok(self.0.entry(master.clone()).or_insert(connection))
    }

    async fn run<T: FromRedisValue>(
        &mut self,
        router: &Router,
        master: &Address,
        calls: Vec<Cmd>,
    ) -> Result<Vec<T>, StoreError> {
        if calls.is_empty() {
            return Ok(Vec::new());
        }
        let mut pipeline = redis::pipe();
        pipeline.cmd("SCRIPT").arg(("LOAD", &TRANSFER.0));
        calls.into_iter().for_each(|call| _ = pipeline.add_command(call));
        let connection = self.to(router, master).await?;
        let exchange = async {
            let replies = connection.send_packed_commands(&pipeline, 0, pipeline.len()).await?;
            let parse = |reply: redis::Value| Ok(T::from_redis_value(reply.extract_error()?)?);
            replies.into_iter().skip(1).map(parse).collect()
        };
        master.within(PATIENCE, exchange).await
    }
}
