//! One connection to one master, which sends jobs in rounds and answers them as replies come.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use redis::{RedisError, ServerError, ServerErrorKind, Value};
use tokio::time::Instant;

use super::delivery::Deliveries;
use super::in_flight::{FinishedRound, RoundsInFlight};
use super::queued_job::{Dispatch, QueuedJob};
use super::remote_clock::RemoteClock;
use super::sharding::{self, CLUSTER_BEHIND_PLAIN_URL, is_cross_slot};
use crate::store::error::StoreError;
use crate::store::redis::connection::{Address, RedisConnection};
use crate::store::redis::context::{RedisContext, RoundTrip, is_full};
use crate::store::redis::script;
use crate::store::redis::script::encoding::{self, CHARGES_PER_CALL, ScriptReply, Terms};
use crate::store::redis::script::{JobError, NoReply};

const TOO_OLD: &str = "it has no SET ... KEEPTTL; upgrade to Redis 6.0 or later";

/// Connecting takes up to five round trips.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(2);

/// The script calls of one pipeline.
pub(crate) struct Round {
    calls: Vec<ScriptCall>,
    /// Whether it carries the script, which Redis lacked.
    teaches: bool,
}

/// The jobs of one script call.
struct ScriptCall {
    jobs: Vec<QueuedJob>,
    charges: usize,
    terms: Terms,
}

pub(crate) struct RedisSession<'n> {
    pub connection: RedisConnection,
    context: &'n RedisContext,
    address: &'n Address,
    probe_key: &'n str,
    clock: RemoteClock,
    flight: RoundsInFlight<Round>,
    round_trip: RoundTrip<'n>,
}

impl<'n> RedisSession<'n> {
    pub(crate) async fn open(
        context: &'n RedisContext,
        address: &'n Address,
        probe_key: &'n str,
    ) -> Result<Self, StoreError> {
        let connecting = context.target.connect(address, &context.target.login);
        let patience = context.patience().max(HANDSHAKE_PATIENCE);
        let connection = address.within(patience, connecting).await?;
        let (clock, flight) = (RemoteClock::new(), RoundsInFlight::new());
        let round_trip = context.distance.add_master();
        let mut session =
            Self { connection, context, address, probe_key, clock, flight, round_trip };
        if !context.is_cluster() {
            let learning = sharding::learn(context, address, &mut session.connection, probe_key);
            address.within(context.patience(), learning).await?;
        }
        session.probe().await?;
        Ok(session)
    }

    /// Proves that the server runs our script and takes writes, and reads its clock and its
    /// distance. Call it while nothing is in flight.
    pub(crate) async fn probe(&mut self) -> Result<(), StoreError> {
        let terms = Terms { deadline: 0.0, virtual_now: None };
        self.launch(vec![ScriptCall { jobs: Vec::new(), charges: 0, terms }], false);
        // The server may be farther away than the last one was.
        let limit = self.context.distance.longest_timeout();
        while let Some(finished) = self.flight.next_finished(limit).await {
            self.answer(finished, limit)?;
        }
        let mut write = redis::cmd("SET");
        write.arg(self.probe_key).arg("").arg("XX").arg("KEEPTTL");
        let writing = async {
            match write.exec_async(&mut self.connection).await {
                Err(error) if error.redirect_node().is_some() && self.context.is_cluster() => {
                    Ok(())
                }
                Err(error) if error.detail() == Some("syntax error") => {
                    Err(std::io::Error::other(TOO_OLD).into())
                }
                result => result,
            }
        };
        self.address.within(limit, writing).await
    }

    pub(crate) fn flight(&self) -> &RoundsInFlight<Round> {
        &self.flight
    }

    /// When the next round may leave without being full, unless that is at once.
    pub(super) fn next_departure(&self) -> Option<Instant> {
        self.flight.next_departure(self.round_trip.get())
    }

    /// Puts a round on the wire. [`Self::receive`] answers its jobs.
    pub(crate) fn send(&mut self, jobs: Vec<QueuedJob>) {
        let calls = self.gather(jobs);
        self.context.health.calls.fetch_add(calls.len() as u64, Relaxed);
        self.launch(calls, false);
    }

    /// Answers the oldest round, if there is one. Cancelling it loses nothing. After an error,
    /// send no more.
    pub(super) async fn receive(&mut self) -> Result<(), StoreError> {
        let limit = self.context.timeout();
        let finished = self.flight.next_finished(limit).await;
        finished.map_or(Ok(()), |finished| self.answer(finished, limit))
    }

    fn gather(&self, jobs: Vec<QueuedJob>) -> Vec<ScriptCall> {
        let clock = &self.context.clock;
        let virtual_now = clock.is_virtual().then(|| clock.now().steady);
        let (mut calls, mut open) = (Vec::<ScriptCall>::new(), HashMap::default());
        for queued in jobs {
            let charges = queued.job.charges.len();
            let slot = (queued.dispatch == Dispatch::Batched).then_some(queued.slot);
            let has_space = |index: &usize| calls[*index].charges + charges <= CHARGES_PER_CALL;
            let index = slot.and_then(|slot| open.get(&slot).copied()).filter(has_space);
            let index = index.unwrap_or_else(|| {
                let terms = Terms { deadline: f64::MAX, virtual_now };
                open.extend(slot.map(|slot| (slot, calls.len())));
                calls.push(ScriptCall { jobs: Vec::new(), charges: 0, terms });
                calls.len() - 1
            });
            let call = &mut calls[index];
            if let Some(deadline) = queued.deadline {
                call.terms.deadline = call.terms.deadline.min(self.clock.at(deadline));
            }
            call.charges += charges;
            call.jobs.push(queued);
        }
        calls
    }

    fn launch(&mut self, calls: Vec<ScriptCall>, teaches: bool) {
        if !calls.is_empty() {
            let pipeline = self.pipeline(&calls, teaches);
            self.flight.launch(self.connection.clone(), pipeline, Round { calls, teaches });
        }
    }

    fn answer(
        &mut self,
        finished: FinishedRound<Round>,
        limit: Duration,
    ) -> Result<(), StoreError> {
        let FinishedRound { payload: round, sent, replies } = finished;
        let error = match replies {
            Some(Ok(values)) => {
                self.round_trip.observe(sent.elapsed());
                return self.read(round, values, sent);
            }
            Some(Err(error)) => self.address.error(error),
            None => self.address.silent_for(limit),
        };
        let lost = NoReply::Failed(JobError::Lost(error.clone()));
        let rounds = std::iter::once(round).chain(self.flight.abandon());
        rounds.flat_map(|round| round.calls).for_each(|call| call.hand_back(&lost));
        Err(error)
    }

    fn read(&mut self, round: Round, values: Vec<Value>, sent: Instant) -> Result<(), StoreError> {
        let mut values = values.into_iter();
        let (mut unknown, mut fault, mut deliveries) = (Vec::new(), None, Deliveries::default());
        for call in round.calls {
            let result = match values.nth(call.is_asking().into()) {
                Some(Value::BulkString(reply)) => self.deliver(call, &reply, sent, &mut deliveries),
                Some(Value::ServerError(error)) => match error.kind() {
                    Some(ServerErrorKind::NoScript) => {
                        unknown.push(call);
                        Ok(())
                    }
                    _ => self.turn_back(call, error),
                },
                _ => Err(self.garbled()),
            };
            fault = fault.or(result.err());
        }
        deliveries.send();
        // These did not run, since Redis lacked the script.
        match round.teaches || fault.is_some() {
            true => unknown.into_iter().for_each(|call| call.hand_back(&NoReply::Again)),
            false => self.launch(unknown, true),
        }
        fault.map_or(Ok(()), Err)
    }

    fn pipeline(&self, calls: &[ScriptCall], teach: bool) -> redis::Pipeline {
        let mut pipeline = redis::Pipeline::with_capacity(calls.len());
        for (index, call) in calls.iter().enumerate() {
            if call.is_asking() {
                pipeline.cmd("ASKING");
            }
            let mut command = redis::Cmd::new();
            // Each shard behind a proxy may have to be taught.
            match teach && (index == 0 || self.context.is_sharded()) {
                true => command.arg("EVAL").arg(&*script::SOURCE),
                false => command.arg("EVALSHA").arg(&*script::HASH),
            };
            let jobs = call.jobs.iter().map(|queued| &*queued.job);
            encoding::encode(&mut command, jobs, call.terms, &self.context.layout, self.probe_key);
            pipeline.add_command(command);
        }
        pipeline
    }

    fn deliver(
        &mut self,
        call: ScriptCall,
        reply: &[u8],
        sent: Instant,
        deliveries: &mut Deliveries,
    ) -> Result<(), StoreError> {
        let mut reply = ScriptReply::new(reply, call.terms).ok_or_else(|| self.garbled())?;
        self.clock.observe(reply.real_now, sent, Instant::now());
        if reply.came_too_late() {
            call.hand_back(&NoReply::Again);
            return Ok(());
        }
        for queued in call.jobs {
            let answers = reply.answers(&queued.job).ok_or_else(|| self.garbled())?;
            deliveries.add(queued.thread, queued.result, answers);
        }
        Ok(())
    }

    fn turn_back(&self, call: ScriptCall, error: ServerError) -> Result<(), StoreError> {
        use ServerErrorKind::{Ask, BusyLoading, ClusterDown, Moved, ReadOnly, TryAgain};
        let (kind, error) = (error.kind(), RedisError::from(error));
        let fault = self.address.error(&error);
        let other = error.redirect_node().and_then(|(other, _)| self.address.peer(other));
        let reason = match (kind, other) {
            (Some(Moved), Some(other)) if self.context.is_cluster() => NoReply::Moved(other),
            (Some(Ask), Some(other)) if self.context.is_cluster() => NoReply::Ask(other),
            (Some(Moved | Ask), _) => {
                let fault = self.address.error(CLUSTER_BEHIND_PLAIN_URL);
                call.hand_back(&NoReply::Failed(JobError::Unsent(fault.clone())));
                return Err(fault);
            }
            (Some(TryAgain), _) => NoReply::Failed(JobError::Scattered),
            // A database can be given shards while it runs.
            _ if is_cross_slot(&error) => {
                self.context.note_sharded();
                NoReply::Failed(JobError::Scattered)
            }
            _ if matches!(kind, Some(ReadOnly | BusyLoading | ClusterDown)) || is_full(&fault) => {
                call.hand_back(&NoReply::Failed(JobError::Unsent(fault.clone())));
                return Err(fault);
            }
            _ => {
                call.hand_back(&NoReply::Failed(JobError::Lost(fault.clone())));
                return Err(fault);
            }
        };
        call.hand_back(&reason);
        Ok(())
    }

    fn garbled(&self) -> StoreError {
        self.address.error("the reply is not the script's")
    }
}

impl ScriptCall {
    fn is_asking(&self) -> bool {
        self.jobs.first().is_some_and(|queued| queued.dispatch == Dispatch::Asking)
    }

    fn hand_back(self, reason: &NoReply) {
        self.jobs.into_iter().for_each(|queued| queued.hand_back(reason.clone()));
    }
}
