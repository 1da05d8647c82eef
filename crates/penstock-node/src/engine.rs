//! One limiter, as JavaScript sees it.

use http::StatusCode;
use napi::bindgen_prelude::{Buffer, Function};
use napi::{Either, Result};
use napi_derive::napi;
use penstock::adapter::PausableClock;
use penstock::{Charging, Decision, Limiter, Settlement, TierDecision};

use crate::account::Account;
use crate::admitting::{self, Progress};
use crate::call::{Call, answer};
use crate::decided::{decided, limit_headers};
use crate::events::Listening;
use crate::head::Head;
use crate::incoming::{Incoming, Particulars};
use crate::policy::{self, Variables};
use crate::process::{enter_runtime, start_logging};
use crate::reply::{NOTHING, Reply, error, json};
use crate::scheduler::Scheduler;
use crate::tickets::{self, Held};

const UNNAMED_STORE: &str = "this is a cluster worker, and in memory each worker would allow the \
    whole limit. Set `store.url` to a Redis that they share, or to \"memory\" to count apart";

#[napi]
pub struct Engine {
    /// `None` once it is closed.
    limiter: Option<Limiter>,
    is_shared: bool,
    clock: PausableClock,
    scheduler: Scheduler,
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
        let (clock, _runtime) = (PausableClock::default(), enter_runtime());
        let limiter = Limiter::builder(policy).with_bodies().pausable_clock(&clock).build();
        let limiter = limiter.map_err(error)?;
        let is_shared = limiter.operator().status().is_shared;
        Ok(Self { limiter: Some(limiter), is_shared, clock, scheduler: scheduler.clone() })
    }

    #[napi(catch_unwind)]
    pub fn started(&self) -> Result<Reply> {
        let limiter = self.limiter()?.clone();
        Ok(self.scheduler.spawn(async move { json(&limiter.started().await) }))
    }

    #[napi(catch_unwind)]
    pub fn is_shared(&self) -> bool {
        self.is_shared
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
        let _runtime = enter_runtime();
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
        Listening::new(self.limiter()?, on_event)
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

    /// Gives `null`, and charges nothing, where the body matters and it may ask for that.
    #[napi(catch_unwind)]
    #[allow(clippy::too_many_arguments, reason = "an object takes a microsecond to read")]
    pub fn decide(
        &self,
        head: String,
        header_count: u32,
        flags: u32,
        after: u32,
        route: Option<String>,
        tier: Option<String>,
        also: Option<Vec<String>>,
        attrs: Option<Vec<String>>,
        body: Option<Buffer>,
    ) -> Result<Reply> {
        let (limiter, _runtime) = (self.limiter()?, enter_runtime());
        let head = Head::parse(head, header_count as usize)?;
        let particulars = Particulars { flags, after, route, tier, also, attrs, body };
        let incoming = Incoming::new(head, particulars)?;
        let resolution = limiter.try_resolve(&incoming.request(&incoming.also()));
        let progress = match resolution {
            None => Progress::Unresolved,
            Some(it) if incoming.must_ask_for_body(&it) => {
                return Ok(Either::A(NOTHING.to_owned()));
            }
            Some(it) if self.is_shared => Progress::Resolved(it),
            Some(it) => match it.admit().try_now() {
                Ok(allowance) => return decided(allowance, incoming.arrival()).map(Either::A),
                Err(admission) => Progress::Admitting(admission),
            },
        };
        let finish = |timer| admitting::finish(limiter.clone(), incoming, progress, timer);
        Ok(self.scheduler.spawn_timed(finish))
    }

    #[napi(catch_unwind)]
    pub fn spend(&self, call: String) -> Result<Reply> {
        let (call, limiter) = (Call::parse(&call)?, self.limiter()?);
        match call.resolve(limiter).admit().try_now() {
            Ok(allowance) => answer(allowance).map(Either::A),
            Err(admission) => {
                let limiter = limiter.clone();
                Ok(self.scheduler.spawn_timed(|timer| async move {
                    answer(admission.wait(|| Some(call.resolve(&limiter)), timer.sleeper()).await)
                }))
            }
        }
    }

    #[napi(catch_unwind)]
    pub fn peek(&self, call: String) -> Result<Reply> {
        self.once_charged(Call::parse(&call)?.resolve(self.limiter()?).peek())
    }

    #[napi(catch_unwind)]
    pub fn record(&self, call: String) -> Result<Reply> {
        self.once_charged(Call::parse(&call)?.resolve(self.limiter()?).record())
    }

    #[napi(catch_unwind)]
    pub fn wait(&self, call: String) -> Result<Reply> {
        let (call, limiter) = (Call::parse(&call)?, self.limiter()?);
        let own_limiter = limiter.clone();
        Ok(self.scheduler.spawn_timed(|timer| {
            let waiting = limiter.wait(move || call.resolve(&own_limiter), timer.sleeper());
            async move { answer(waiting.await) }
        }))
    }

    #[napi(catch_unwind)]
    pub fn give_back(&self, call: String) -> Result<Reply> {
        Ok(self.scheduler.once_settled(Call::parse(&call)?.resolve(self.limiter()?).give_back()))
    }

    #[napi(catch_unwind)]
    pub fn reset(&self, call: String) -> Result<Reply> {
        let resolution = Call::parse(&call)?.resolve(self.limiter()?);
        Ok(self.scheduler.spawn(async move { json(&resolution.reset().await.map_err(error)?) }))
    }

    #[napi(catch_unwind)]
    pub fn reset_all(&self) -> Result<()> {
        self.limiter()?.operator().reset_all().map_err(error)
    }

    #[napi(catch_unwind)]
    pub fn settle_receipt(&self, call: String, receipt: String, units: u32) -> Result<Reply> {
        let receipt = serde_json::from_str(&receipt).map_err(error)?;
        Ok(self
            .scheduler
            .once_settled(Call::parse(&call)?.resolve(self.limiter()?).settle(receipt, units)))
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
        self.scheduler.once_settled(settling.unwrap_or_default().within_timeout())
    }

    #[napi(catch_unwind)]
    pub fn account(&self, ticket: u32) -> Option<Account> {
        tickets::with(ticket, |it| Account::new(Decision::clone(it), self.scheduler.clone()))
    }

    /// The limit headers, as they stand after a settlement.
    #[napi(catch_unwind)]
    pub fn headers(&self, ticket: u32) -> Option<String> {
        tickets::with(ticket, |allowance| limit_headers(allowance))
    }

    /// Ends a ticket and frees its slots. `status` is that of its response, if one was sent.
    #[napi(catch_unwind)]
    pub fn release(&self, ticket: u32, status: Option<u16>) -> Option<Reply> {
        let Held { allowance, request } = tickets::take(ticket)?;
        if let (Some((method, started)), Some(status)) = (request, status_code(status)) {
            allowance.observe(&method, status, started.elapsed());
        }
        let settling = allowance.release();
        (!settling.is_done()).then(|| self.scheduler.once_settled(settling.within_timeout()))
    }

    #[napi(catch_unwind)]
    pub fn close(&mut self) -> Reply {
        match self.limiter.take() {
            Some(limiter) => self.scheduler.spawn(async move { json(&limiter.close().await) }),
            None => Either::A(NOTHING.to_owned()),
        }
    }
}

impl Engine {
    fn limiter(&self) -> Result<&Limiter> {
        self.limiter.as_ref().ok_or_else(|| error("the limiter has been closed"))
    }

    fn once_charged(&self, charging: Charging) -> Result<Reply> {
        match charging.try_now() {
            Ok(allowance) => answer(allowance).map(Either::A),
            Err(charging) => Ok(self.scheduler.spawn(async move { answer(charging.await) })),
        }
    }
}

fn status_code(status: Option<u16>) -> Option<StatusCode> {
    StatusCode::from_u16(status?).ok()
}
