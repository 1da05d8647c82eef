//! One limiter, as JavaScript sees it.

use std::rc::Rc;

use http::StatusCode;
use napi::bindgen_prelude::Function;
use napi::{Either, Env, Result};
use napi_derive::napi;
use penstock::adapter::PausableClock;
use penstock::{Charging, Decision, Limiter, Settlement, TierDecision};

use crate::account::Account;
use crate::call::{Call, answer};
use crate::decided::limit_headers;
use crate::decider::Decider;
use crate::events::Listening;
use crate::incoming::Incoming;
use crate::packet::Packet;
use crate::policy::{self, Variables};
use crate::process::{enter_runtime, start_logging};
use crate::reply::{NOTHING, Reply, error, json};
use crate::scheduler::Scheduler;
use crate::tickets::{self, Held};

const UNNAMED_STORE: &str = "this is a cluster worker, and in memory each worker would allow the \
    whole limit. Set `store.url` to a Redis that they share, or to \"memory\" to count apart";

#[napi]
pub struct Engine {
    decider: Rc<Decider>,
    clock: PausableClock,
}

#[napi]
impl Engine {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        scheduler: &Scheduler,
        source: String,
        variables: Variables,
        must_name_store: bool,
    ) -> Result<Self> {
        start_logging();
        let policy = policy::load(&source, variables)?;
        if must_name_store && !policy::names_store(&policy) {
            return Err(error(UNNAMED_STORE));
        }
        enter_runtime();
        let clock = PausableClock::default();
        let limiter = Limiter::builder(policy).with_bodies().pausable_clock(&clock).build();
        let limiter = limiter.map_err(error)?;
        let is_shared = limiter.operator().status().is_shared;
        let decider =
            Decider { limiter: Some(limiter).into(), is_shared, scheduler: scheduler.clone() };
        Ok(Self { decider: Rc::new(decider), clock })
    }

    #[napi(catch_unwind)]
    pub fn started(&self) -> Result<Reply> {
        let limiter = self.limiter()?;
        Ok(self.scheduler().spawn(async move { json(&limiter.started().await) }))
    }

    #[napi(catch_unwind)]
    pub fn is_shared(&self) -> bool {
        self.decider.is_shared
    }

    #[napi(catch_unwind)]
    pub fn summary(&self) -> Result<String> {
        json(&policy::summary(&self.limiter()?.policy()))
    }

    #[napi(catch_unwind)]
    pub fn overlaps(&self, pattern: String, others: Vec<String>) -> bool {
        policy::overlaps(&pattern, &others)
    }

    #[napi(catch_unwind)]
    pub fn reload(&self, source: String, variables: Variables) -> Result<()> {
        self.limiter()?.reload(policy::load(&source, variables)?).map_err(error)
    }

    /// Keeps a reload from removing the tier.
    #[napi(catch_unwind)]
    pub fn attach(&self, name: String) -> Result<()> {
        self.limiter()?.tier(&name).map(drop).map_err(error)
    }

    /// Returns the tier's name.
    #[napi(catch_unwind)]
    pub fn define(&self, tier: String, variables: Variables) -> Result<String> {
        let handle = self.limiter()?.define(policy::tier(&tier, variables)?).map_err(error)?;
        Ok(handle.name().to_owned())
    }

    #[napi(catch_unwind)]
    pub fn metrics(&self) -> Result<String> {
        Ok(self.limiter()?.metrics())
    }

    #[napi(catch_unwind)]
    pub fn listen(&self, on_event: Function<'_, (), ()>) -> Result<Listening> {
        Listening::new(&self.limiter()?, on_event)
    }

    /// With no instant, it goes back to the system's time.
    #[napi(catch_unwind)]
    pub fn set_time(&self, unix_millis: Option<f64>) {
        match unix_millis {
            Some(instant) => self.clock.pause_at(instant as u64),
            None => self.clock.resume(),
        }
    }

    #[napi(catch_unwind)]
    pub fn reads_header(&self, name: String) -> Result<bool> {
        Ok(self.limiter()?.reads_header(&name))
    }

    /// Makes `decide(packet, body?)`. What every request calls is a closure, since the checks on a
    /// method's receiver take 3,000 instructions.
    #[napi(catch_unwind)]
    pub fn decider<'env>(&self, env: &'env Env) -> Result<Function<'env, (), Reply>> {
        let decider = Rc::clone(&self.decider);
        env.create_function_from_closure("decide", move |call| {
            let body = (call.length() > 1).then(|| call.get(1)).transpose()?;
            decider.decide(Incoming::read(Packet(call.get(0)?), body)?)
        })
    }

    /// Makes `release(ticket, status?)`, which ends a ticket and frees its slots. With the status
    /// of a response, it times that too.
    #[napi(catch_unwind)]
    pub fn releaser<'env>(&self, env: &'env Env) -> Result<Function<'env, (), Option<Reply>>> {
        let scheduler = self.scheduler().clone();
        env.create_function_from_closure("release", move |call| {
            let Some(Held { allowance, request }) = tickets::take(call.get(0)?) else {
                return Ok(None);
            };
            let status = (call.length() > 1).then(|| call.get(1)).transpose()?;
            if let (Some((method, started)), Some(status)) = (request, status_code(status)) {
                allowance.observe(&method, status, started.elapsed());
            }
            let settling = allowance.release();
            Ok((!settling.is_done()).then(|| scheduler.once_settled(settling.within_timeout())))
        })
    }

    #[napi(catch_unwind)]
    pub fn spend(&self, call: String) -> Result<Reply> {
        let (call, limiter) = (Call::parse(&call)?, self.limiter()?);
        match call.resolve(&limiter).admit().try_now() {
            Ok(allowance) => answer(allowance).map(Either::A),
            Err(admission) => Ok(self.scheduler().spawn_timed(|timer| async move {
                answer(admission.wait(|| Some(call.resolve(&limiter)), timer.sleeper()).await)
            })),
        }
    }

    #[napi(catch_unwind)]
    pub fn peek(&self, call: String) -> Result<Reply> {
        self.once_charged(Call::parse(&call)?.resolve(&self.limiter()?).peek())
    }

    #[napi(catch_unwind)]
    pub fn record(&self, call: String) -> Result<Reply> {
        self.once_charged(Call::parse(&call)?.resolve(&self.limiter()?).record())
    }

    #[napi(catch_unwind)]
    pub fn wait(&self, call: String) -> Result<Reply> {
        let (call, limiter) = (Call::parse(&call)?, self.limiter()?);
        let own_limiter = limiter.clone();
        Ok(self.scheduler().spawn_timed(|timer| {
            let waiting = limiter.wait(move || call.resolve(&own_limiter), timer.sleeper());
            async move { answer(waiting.await) }
        }))
    }

    #[napi(catch_unwind)]
    pub fn give_back(&self, call: String) -> Result<Reply> {
        Ok(self.scheduler().once_settled(Call::parse(&call)?.resolve(&self.limiter()?).give_back()))
    }

    #[napi(catch_unwind)]
    pub fn reset(&self, call: String) -> Result<Reply> {
        let resolution = Call::parse(&call)?.resolve(&self.limiter()?);
        Ok(self.scheduler().spawn(async move { json(&resolution.reset().await.map_err(error)?) }))
    }

    #[napi(catch_unwind)]
    pub fn reset_all(&self) -> Result<()> {
        self.limiter()?.operator().reset_all().map_err(error)
    }

    #[napi(catch_unwind)]
    pub fn settle_receipt(&self, call: String, receipt: String, units: u32) -> Result<Reply> {
        let receipt = serde_json::from_str(&receipt).map_err(error)?;
        Ok(self
            .scheduler()
            .once_settled(Call::parse(&call)?.resolve(&self.limiter()?).settle(receipt, units)))
    }

    #[napi(catch_unwind)]
    pub fn settle(
        &self,
        ticket: u32,
        status: Option<u16>,
        units: Option<u32>,
        usage: Option<f64>,
    ) -> Reply {
        let settling = tickets::with(ticket, |allowance| {
            let decision = Decision::clone(allowance);
            let mut settlement = status_code(status).map(Settlement::from).unwrap_or_default();
            if let Some(units) = units {
                settlement = settlement.units(units);
            }
            if let Some(amount) = usage
                && let Some(name) = decision.tiers().iter().find_map(TierDecision::spends)
            {
                settlement = settlement.usage(name, amount as u64);
            }
            allowance.settle(settlement)
        });
        self.scheduler().once_settled(settling.unwrap_or_default().within_timeout())
    }

    #[napi(catch_unwind)]
    pub fn account(&self, ticket: u32) -> Option<Account> {
        tickets::with(ticket, |it| Account::new(Decision::clone(it), self.scheduler().clone()))
    }

    /// The limit headers, as they stand after a settlement.
    #[napi(catch_unwind)]
    pub fn headers(&self, ticket: u32) -> Option<String> {
        tickets::with(ticket, |allowance| limit_headers(allowance))
    }

    #[napi(catch_unwind)]
    pub fn close(&self) -> Reply {
        match self.decider.limiter.take() {
            Some(limiter) => self.scheduler().spawn(async move { json(&limiter.close().await) }),
            None => Either::A(NOTHING.to_owned()),
        }
    }
}

impl Engine {
    fn limiter(&self) -> Result<Limiter> {
        self.decider.limiter().map(|limiter| limiter.clone())
    }

    fn scheduler(&self) -> &Scheduler {
        &self.decider.scheduler
    }

    fn once_charged(&self, charging: Charging) -> Result<Reply> {
        match charging.try_now() {
            Ok(allowance) => answer(allowance).map(Either::A),
            Err(charging) => Ok(self.scheduler().spawn(async move { answer(charging.await) })),
        }
    }
}

fn status_code(status: Option<u16>) -> Option<StatusCode> {
    StatusCode::from_u16(status?).ok()
}
