//! One connection to one master, which runs waiting jobs a round at a time.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use redis::aio::MultiplexedConnection;
use redis::{RedisError, ServerError, ServerErrorKind, Value};
use tokio::time::Instant;

use super::address::Address;
use super::remote_clock::RemoteClock;
use super::ticket::{Manner, Setback, Ticket};
use super::wire::{self, CLAIMS_PER_CALL, Reply, Terms};
use super::{Context, Failure, script};
use crate::store::StoreError;

/// The tickets of one script call.
struct Call {
    tickets: Vec<Ticket>,
    claims: usize,
    terms: Terms,
}

pub(super) struct Session<'n> {
    pub connection: MultiplexedConnection,
    context: &'n Context,
    address: &'n Address,
    probe_key: &'n str,
    clock: RemoteClock,
}

impl<'n> Session<'n> {
    pub(super) async fn open(
        context: &'n Context,
        address: &'n Address,
        probe_key: &'n str,
    ) -> Result<Self, StoreError> {
        let connecting = context.target.connect(address, &context.target.login);
        let connection = address.within(context.patience(), connecting).await?;
        let mut session =
            Self { connection, context, address, probe_key, clock: RemoteClock::new() };
        if !context.is_cluster() {
            session.ensure_no_cluster().await?;
        }
        session.probe().await?;
        Ok(session)
    }

    /// A cluster's node would serve some keys and not others, and each of those would be an outage.
    async fn ensure_no_cluster(&mut self) -> Result<(), StoreError> {
        let mut question = redis::cmd("EXISTS");
        question.arg(self.probe_key).arg(self.context.layout.controls("probe"));
        let asking = async {
            let refusal = question.exec_async(&mut self.connection).await.err();
            Ok(refusal.is_some_and(|error| error.code() == Some("CROSSSLOT")))
        };
        match self.address.within(self.context.patience(), asking).await? {
            true => Err(self.address.error(
                "it is part of a cluster, so store.url must start with redis+cluster:// or rediss+cluster://",
            )),
            false => Ok(()),
        }
    }

    /// Proves that the server runs our script and takes writes, and reads its clock.
    pub(super) async fn probe(&mut self) -> Result<(), StoreError> {
        let terms = Terms { is_plain: false, deadline: 0.0, virtual_now: None };
        self.run(vec![Call { tickets: Vec::new(), claims: 0, terms }]).await?;
        let mut write = redis::cmd("SET");
        write.arg(self.probe_key).arg("").arg("XX");
        let writing = async {
            match write.exec_async(&mut self.connection).await {
                Err(error) if error.redirect_node().is_some() && self.context.is_cluster() => {
                    Ok(())
                }
                result => result,
            }
        };
        self.address.within(self.context.timeout, writing).await
    }

    /// Answers every ticket. After an error the connection is of no more use.
    pub(super) async fn round(&mut self, tickets: Vec<Ticket>) -> Result<(), StoreError> {
        let calls = self.gather(tickets);
        self.context.health.calls.fetch_add(calls.len() as u64, Relaxed);
        self.run(calls).await
    }

    fn gather(&self, tickets: Vec<Ticket>) -> Vec<Call> {
        let clock = &self.context.clock;
        let virtual_now = clock.is_virtual().then(|| clock.now().steady);
        let (mut calls, mut open) = (Vec::<Call>::new(), HashMap::default());
        for ticket in tickets {
            let (is_plain, claims) = (wire::is_plain(&ticket.job), ticket.job.claims.len());
            let kind = (ticket.manner == Manner::Batched).then_some((ticket.slot, is_plain));
            let has_room = |index: &usize| calls[*index].claims + claims <= CLAIMS_PER_CALL;
            let index = kind.and_then(|kind| open.get(&kind).copied()).filter(has_room);
            let index = index.unwrap_or_else(|| {
                let terms = Terms { is_plain, deadline: f64::MAX, virtual_now };
                open.extend(kind.map(|kind| (kind, calls.len())));
                calls.push(Call { tickets: Vec::new(), claims: 0, terms });
                calls.len() - 1
            });
            let call = &mut calls[index];
            if let Some(deadline) = ticket.deadline {
                call.terms.deadline = call.terms.deadline.min(self.clock.at(deadline));
            }
            call.claims += claims;
            call.tickets.push(ticket);
        }
        calls
    }

    async fn run(&mut self, calls: Vec<Call>) -> Result<(), StoreError> {
        let unknown = self.send(calls, false).await?;
        let unknown_again = self.send(unknown, true).await?;
        unknown_again.into_iter().for_each(|call| call.set_back(&Setback::Again));
        Ok(())
    }

    /// Returns the calls that did not run because Redis lacked the script.
    async fn send(&mut self, calls: Vec<Call>, teach: bool) -> Result<Vec<Call>, StoreError> {
        if calls.is_empty() {
            return Ok(calls);
        }
        let pipeline = self.pipeline(&calls, teach);
        let sent = Instant::now();
        let sending = self.connection.send_packed_commands(&pipeline, 0, pipeline.len());
        let mut values = match self.address.within(self.context.timeout, sending).await {
            Ok(values) => values.into_iter(),
            Err(error) => {
                let lost = Setback::Failed(Failure::Lost(error.clone()));
                calls.into_iter().for_each(|call| call.set_back(&lost));
                return Err(error);
            }
        };
        let (mut unknown, mut fault) = (Vec::new(), None);
        for call in calls {
            let result = match values.nth(call.is_asking().into()) {
                Some(Value::BulkString(reply)) => self.deliver(call, &reply, sent),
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
        fault.map_or(Ok(unknown), Err)
    }

    fn pipeline(&self, calls: &[Call], teach: bool) -> redis::Pipeline {
        let mut pipeline = redis::Pipeline::with_capacity(calls.len());
        for (index, call) in calls.iter().enumerate() {
            if call.is_asking() {
                pipeline.cmd("ASKING");
            }
            let mut command = redis::Cmd::new();
            match teach && index == 0 {
                true => command.arg("EVAL").arg(&*script::SOURCE),
                false => command.arg("EVALSHA").arg(&*script::HASH),
            };
            let jobs = call.tickets.iter().map(|ticket| &*ticket.job);
            wire::encode(&mut command, jobs, call.terms, &self.context.layout);
            pipeline.add_command(command);
        }
        pipeline
    }

    fn deliver(&mut self, call: Call, reply: &[u8], sent: Instant) -> Result<(), StoreError> {
        let mut reply = Reply::new(reply, call.terms).ok_or_else(|| self.garbled())?;
        self.clock.observe(reply.real_now, sent, Instant::now());
        if reply.came_too_late() {
            call.set_back(&Setback::Again);
            return Ok(());
        }
        for ticket in call.tickets {
            let answers = reply.answers(&ticket.job).ok_or_else(|| self.garbled())?;
            let _nobody_waits = ticket.result.send(Ok(answers));
        }
        Ok(())
    }

    fn turn_back(&self, call: Call, error: ServerError) -> Result<(), StoreError> {
        use ServerErrorKind::{Ask, BusyLoading, ClusterDown, Moved, ReadOnly, TryAgain};
        let (kind, error) = (error.kind(), RedisError::from(error));
        let fault = self.address.error(&error);
        let other = error.redirect_node().and_then(|(other, _)| self.address.peer(other));
        let setback = match (kind, other) {
            (Some(Moved), Some(other)) if self.context.is_cluster() => Setback::Moved(other),
            (Some(Ask), Some(other)) if self.context.is_cluster() => Setback::Ask(other),
            (Some(TryAgain), _) => Setback::Failed(Failure::Scattered),
            (Some(ReadOnly | BusyLoading | ClusterDown), _) => {
                call.set_back(&Setback::Failed(Failure::Unsent(fault.clone())));
                return Err(fault);
            }
            _ => {
                call.set_back(&Setback::Failed(Failure::Lost(fault.clone())));
                return Err(fault);
            }
        };
        call.set_back(&setback);
        Ok(())
    }

    fn garbled(&self) -> StoreError {
        self.address.error("the reply is not the script's")
    }
}

impl Call {
    fn is_asking(&self) -> bool {
        self.tickets.first().is_some_and(|ticket| ticket.manner == Manner::Asking)
    }

    fn set_back(self, setback: &Setback) {
        self.tickets.into_iter().for_each(|ticket| ticket.set_back(setback.clone()));
    }
}
