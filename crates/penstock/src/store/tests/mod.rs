//! Tests that hold every store to the same behaviour, on virtual time.

mod differential;
mod format;
mod sharing;
mod suite;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use testkit::Redis;

use super::{Account, Charge, MemoryStore, Outcome, Ruling, Settlement, SharedStore, Verdict};
use crate::client::KeyId;
use crate::policy::{
    Algorithm, Limit, OnStoreError, Secret, Stacking, StoreSettings, TierSettings, Window,
};
use crate::time::{Clock, Millis};

/// 2024-02-28 23:59:50.123 UTC, ten seconds before a leap day.
const START: Millis = 1_709_164_790_123;
const MINUTE: Millis = 60_000;
const RATE_ALGORITHMS: [Algorithm; 3] =
    [Algorithm::FixedWindow, Algorithm::SlidingWindow, Algorithm::TokenBucket];

/// One node.
struct Store {
    clock: Clock,
    memory: Arc<MemoryStore>,
    shared: Option<SharedStore>,
}

impl Store {
    async fn new(redis: Option<&Redis>, prefix: &str) -> Self {
        let clock = Clock::starting_at(START);
        let memory = Arc::new(MemoryStore::new(100_000, clock.clone()));
        let settings = StoreSettings {
            url: redis.map(|redis| Secret(redis.url())),
            prefix: prefix.to_owned(),
            timeout: Duration::from_secs(20),
            ..StoreSettings::default()
        };
        let shared = match redis {
            Some(_) => Some(SharedStore::connect(&settings, memory.clone(), clock.clone()).await),
            None => None,
        };
        Self { clock, memory, shared: shared.map(Result::unwrap) }
    }

    /// An outage refuses, so that no test can pass on the local counts.
    fn open(&self, tier: TierSettings) -> Account {
        self.memory.open(Arc::new(TierSettings { on_store_error: OnStoreError::Refuse, ..tier }))
    }

    async fn decide(&self, charges: &[Charge<'_>], stacking: Stacking) -> Ruling {
        let ruling = match &self.shared {
            Some(shared) => shared.decide(charges, stacking).await,
            None => self.memory.decide(charges, stacking, false),
        };
        assert!(ruling.outcomes.iter().all(|outcome| outcome.verdict != Verdict::Unavailable));
        ruling
    }

    async fn one(&self, charge: Charge<'_>) -> Outcome {
        self.decide(&[charge], Stacking::AllOrNothing).await.outcomes[0]
    }

    /// How many of `times` requests pass.
    async fn passes(&self, charges: &[Charge<'_>], stacking: Stacking, times: usize) -> usize {
        let mut passed = 0;
        for _ in 0..times {
            passed += usize::from(admits(charges, &self.decide(charges, stacking).await));
        }
        passed
    }

    async fn drain(&self, charge: Charge<'_>) -> usize {
        self.passes(&[charge], Stacking::AllOrNothing, 12).await
    }

    async fn settle(&self, charge: Charge<'_>, outcome: Outcome, refund: bool) {
        let settlement = [Settlement { charge, receipt: outcome.receipt.unwrap(), refund }];
        let Some(shared) = &self.shared else { return self.memory.settle(&settlement) };
        shared.settle(&settlement);
        shared.flush().await;
    }

    async fn inspect(&self, charge: Charge<'_>) -> Outcome {
        match &self.shared {
            Some(shared) => shared.inspect(&[charge]).await.unwrap().outcomes[0],
            None => self.memory.inspect(&[charge]).outcomes[0],
        }
    }

    async fn reset(&self, charge: Charge<'_>) {
        match &self.shared {
            Some(shared) => shared.reset(&[(charge.account, charge.key)]).await.unwrap(),
            None => self.memory.reset(charge.account, charge.key),
        }
    }

    /// Lets time pass as it does for a living node, which keeps its leases.
    async fn wait(&self, time: Millis) {
        self.clock.advance(time);
        if let Some(shared) = &self.shared {
            shared.renew_leases().await;
            shared.renew_leases().await;
        }
    }
}

fn admits(charges: &[Charge<'_>], ruling: &Ruling) -> bool {
    let mut each = charges.iter().zip(&ruling.outcomes);
    each.all(|(charge, outcome)| outcome.verdict == Verdict::Fits || charge.account.tier.shadow)
}

fn tier(name: &str, algorithm: Algorithm, limit: u32) -> TierSettings {
    let window = if algorithm == Algorithm::Concurrency { 1000 } else { MINUTE };
    let name = format!("{name}-{}", algorithm.name());
    TierSettings { algorithm, ..TierSettings::new(name, Limit::Units(limit), Window::Span(window)) }
}

fn charge(account: &Account, client: u8) -> Charge<'_> {
    let limit = account.tier.limit.units().unwrap();
    let key = KeyId::of_address(Ipv4Addr::new(203, 0, 113, client).into(), 56);
    Charge { account, key, limit, capacity: account.tier.capacity(limit), cost: 1 }
}
