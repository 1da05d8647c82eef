//! Each tier's key and limit: the same for a request as for a caller.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::controls::Controls;
use crate::engine::decision::account::Account;
use crate::engine::decision::tier_decision::TierDecision;
use crate::engine::rules::Rules;
use crate::engine::tier::{Holder, LiveTier};
use crate::policy::{Algorithm, Limit, OnMissingKey};
use crate::request::{BadPart, ClientKey, KeyId, KeyIds, PartValues, counted_ip};
use crate::store::{Outcome, PerTier};

/// Whom a tier counts: one client, unless a cookie is sent twice or the body is a batch.
#[derive(Clone, Default)]
pub(super) struct Counted(SmallVec<[Payer; 1]>);

#[derive(Clone)]
struct Payer {
    key: ClientKey,
    limit: Limit,
    /// How many elements of a batch have this key, and the last of them.
    times: u32,
    element: Option<usize>,
}

impl Counted {
    pub(super) fn one(key: ClientKey, limit: Limit) -> Self {
        Self([Payer { key, limit, times: 1, element: None }].into())
    }

    pub(super) fn is_unlimited(&self) -> bool {
        self.0.iter().all(|payer| payer.limit == Limit::Unlimited)
    }

    pub(super) fn least_limit(&self) -> Option<Limit> {
        self.0.iter().map(|payer| payer.limit).min()
    }

    fn add(&mut self, key: ClientKey, limit: Limit, element: Option<usize>) {
        match self.0.iter_mut().find(|payer| payer.key.id == key.id) {
            None => self.0.push(Payer { key, limit, times: 1, element }),
            Some(payer) => {
                payer.times += u32::from(payer.element != element);
                (payer.limit, payer.element) = (payer.limit.min(limit), element);
            }
        }
    }
}

/// The counters that a request has been found to pay in.
pub(super) struct Claims<'a> {
    pub rules: &'a Rules,
    pub controls: &'a Controls,
    pub tiers: &'a mut PerTier<TierDecision>,
    pub has_banned_key: bool,
}

impl Claims<'_> {
    /// `None` where the tier is skipped for want of its key. `usual` is the limit of a key that
    /// has no override and no plan.
    pub(super) fn identify(
        &mut self,
        tier: &LiveTier,
        values: &impl PartValues,
        named_plan: Option<&str>,
        usual: Limit,
    ) -> Result<Option<Counted>, BadPart> {
        let settings = tier.settings();
        // Most requests can have no entry, and are spared the hashing of their key's parts.
        let has_grants = self.controls.has_grants_in(&settings.name);
        let may_have_entry =
            has_grants || self.controls.has_key_bans() || !settings.key_overrides.is_empty();
        let mut counted = Counted::default();
        values.each_key(&settings.key, |sent| {
            let key = values.counter_key(&sent);
            let is_missing = key.is_none();
            let key = key.unwrap_or_else(|| values.address_key());
            let mut ids = KeyIds::new();
            if may_have_entry {
                ids.push(key.id);
                ids.extend(sent.covering_ids());
                self.note_bans(&ids);
            }
            match settings.on_missing_key {
                _ if !is_missing => {}
                OnMissingKey::Ip => ids.truncate(1),
                OnMissingKey::Skip => return Ok(()),
                OnMissingKey::Refuse => {
                    let reason = format!("this request needs a valid `{}`", settings.key);
                    return Err(BadPart::new(reason));
                }
            }
            let limit = match has_grants || tier.has_exceptions {
                true => self.limit(tier, values, &ids, named_plan, usual)?,
                false => usual,
            };
            counted.add(key, limit, sent.element);
            // Redis may hold what a node of release 0.1.0 has counted under that spelling.
            if self.rules.settings().store.url.is_some()
                && let Some(key) = sent.key_as_sent()
            {
                counted.add(key, limit, sent.element);
            }
            Ok(())
        })?;
        Ok((!counted.0.is_empty()).then_some(counted))
    }

    /// A request that names several plans gets the least of their limits.
    fn limit(
        &self,
        tier: &LiveTier,
        values: &impl PartValues,
        ids: &[KeyId],
        named_plan: Option<&str>,
        usual: Limit,
    ) -> Result<Limit, BadPart> {
        let plans = tier.settings().plan_from.as_ref().map(|part| values.of(part)).transpose()?;
        let limit_of = |keys: &[KeyId], address| {
            let on_plan = |claimed_plan| {
                let holder = Holder { keys, address, claimed_plan };
                tier.exception_for(holder, self.controls, &self.rules.core.clock).unwrap_or(usual)
            };
            let claimed = plans.as_ref().filter(|_| named_plan.is_none());
            let least = claimed
                .and_then(|plans| plans.texts().map(|it| on_plan(str::from_utf8(it).ok())).min());
            least.unwrap_or_else(|| on_plan(named_plan))
        };
        let (address, is_own) = (values.address(), values.is_own_address());
        let (limit, inside) = (limit_of(ids, address), address.map(counted_ip));
        if is_own && inside == address {
            return Ok(limit);
        }
        // What was set for a proxy's address, or for the IPv4 address inside a NAT64 or Teredo one,
        // may lower a limit, but never raise it.
        let own: KeyIds = ids.iter().copied().filter(|&id| !values.is_address_id(id)).collect();
        let earned = limit_of(&own, address.filter(|_| is_own));
        // An entry for the IPv6 address itself holds as it is.
        let is_named = earned != limit_of(&own, None);
        Ok(if is_named { earned } else { limit.min(earned).min(limit_of(ids, inside)) })
    }

    /// A quota counts an unlimited client too, who may move to a plan with a limit before it ends.
    pub(super) fn add(
        &mut self,
        tier: &Arc<LiveTier>,
        counted: Counted,
        cost: u32,
        route: Option<usize>,
    ) {
        let settings = tier.settings();
        for Payer { key, limit, times, .. } in counted.0 {
            if limit != Limit::Unlimited || settings.is_quota() {
                // A batch is one request in flight.
                let is_slot = settings.algorithm == Algorithm::Concurrency;
                let cost = if is_slot { cost } else { cost.saturating_mul(times) };
                let (tier, outcome, account) =
                    (Arc::clone(tier), Outcome::UNASKED, Account::default());
                self.tiers.push(TierDecision {
                    tier,
                    key,
                    limit,
                    cost,
                    route,
                    outcome,
                    now: 0,
                    account,
                });
            }
        }
    }

    /// Leaves one claim on each counter, at its highest cost and lowest limit, in the order in
    /// which they are charged.
    pub(super) fn merge(&mut self) {
        if self.tiers.len() > 1 {
            self.tiers.sort_by_key(|claim| (claim.position(), claim.key.id));
            self.tiers.dedup_by(|later, kept| {
                let is_same = later.is_same_counter(kept);
                if is_same {
                    (kept.cost, kept.limit) =
                        (kept.cost.max(later.cost), kept.limit.min(later.limit));
                }
                is_same
            });
            self.tiers.sort_by_key(TierDecision::is_unlimited);
        }
    }
}
