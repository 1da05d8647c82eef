//! Reads where a client stands in each counter that it may have.

use std::net::IpAddr;
use std::time::Duration;

use super::candidates::CandidateCounter;
use crate::controls::ControlKind;
use crate::engine::{CounterName, Explanation, Inspection};
use crate::operations::operator::{OperationError, Operator};
use crate::operations::report::CounterReport;
use crate::operations::subjects::shown;
use crate::policy::{Limit, Settings};
use crate::request::Source;
use crate::time::Millis;

/// Where the limit that a counter is read under comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LimitSource {
    /// The policy, an override or an assigned plan.
    Known,
    /// The request that was last noted, when this many units were out.
    Noted(u32),
    /// It is the least of any plan.
    Guessed,
}

impl Operator<'_> {
    /// For each of an explanation's `applied`: the units that are left, and how long the request
    /// would have to wait there now. It spends nothing.
    ///
    /// # Errors
    ///
    /// Where Redis can't be reached.
    #[doc(hidden)]
    pub async fn room_for(
        self,
        explanation: &Explanation,
    ) -> Result<Vec<(u32, Option<Duration>)>, OperationError> {
        let names = explanation.applied.iter().map(|tier| CounterName {
            tier: &tier.name,
            key: tier.id,
            limit: tier.limit.into(),
            cost: tier.cost,
        });
        let mut found = self.0.inspect(&names.collect::<Vec<_>>()).await?;
        found.retain(|it| it.given_window.is_none());
        Ok(found.iter().map(|it| (it.outcome.remaining, wait(it))).collect())
    }

    /// The counters that are worth showing, each with its candidate's place.
    pub(super) async fn read_counters(
        self,
        candidates: &[CandidateCounter<'_>],
        address: Option<IpAddr>,
        settings: &Settings,
    ) -> Result<Vec<(usize, CounterReport)>, OperationError> {
        let (controls, now) = self.snapshot();
        let address_of =
            |it: &CandidateCounter<'_>| address.or_else(|| it.note.as_ref()?.counter.address);
        let limits: Vec<_> =
            candidates.iter().map(|it| self.limit_of(it, address_of(it))).collect();
        let names = candidates.iter().zip(&limits).map(|(candidate, &(limit, _))| CounterName {
            tier: &candidate.tier.name,
            key: candidate.id,
            limit,
            cost: 1,
        });
        let mut counters: Vec<(usize, CounterReport)> = Vec::new();
        for found in self.0.inspect(&names.collect::<Vec<_>>()).await? {
            let candidate = &candidates[found.place];
            let control = |kind| {
                let holding =
                    controls.matching(&kind, &candidate.ids(), address_of(candidate), now);
                holding.map(|control| shown(control, settings))
            };
            let counter = CounterReport {
                limit_override: control(ControlKind::Override {
                    tier: candidate.tier.name.clone(),
                }),
                ban: control(ControlKind::Ban),
                ..report(candidate, &found, limits[found.place], now)
            };
            if !counter.is_spent() && (!candidate.is_certain || found.given_window.is_some()) {
                continue;
            }
            // Of one client's two spellings, only the stricter counter is shown.
            let is_twin = |(place, other): &&mut (usize, CounterReport)| {
                Some(candidates[*place].id) == candidate.twin
                    && (&other.tier, other.given_window) == (&counter.tier, counter.given_window)
            };
            let strictness = |it: &CounterReport| (it.retry_after.is_some(), it.used);
            match counters.iter_mut().find(is_twin) {
                Some(usual) if strictness(&counter) > strictness(&usual.1) => usual.1 = counter,
                Some(_) => {}
                None => counters.push((found.place, counter)),
            }
        }
        Ok(counters)
    }

    fn limit_of(
        self,
        candidate: &CandidateCounter<'_>,
        address: Option<IpAddr>,
    ) -> (Limit, LimitSource) {
        let (tier, ids, (controls, now)) = (candidate.tier, candidate.ids(), self.snapshot());
        if let Some(limit) = self.0.exception_for(&tier.name, &ids, address, &controls) {
            return (limit, LimitSource::Known);
        }
        let has_plan_from = tier.plan_from.is_some() && controls.plan_of(&ids, now).is_none();
        let note = candidate.note.as_ref().filter(|note| now < note.until);
        let noted = note.and_then(|it| Some((it.counter.brought_limit?.into(), it.counter.used)));
        // A reload may have changed the plan since.
        let is_current = |(limit, _): &(Limit, u32)| {
            tier.plan_from.is_none()
                || has_plan_from && tier.plans.values().chain([&tier.limit]).any(|it| it == limit)
        };
        match noted.filter(is_current) {
            Some((limit, used)) => (limit, LimitSource::Noted(used)),
            None if has_plan_from => (tier.least_limit(), LimitSource::Guessed),
            None => (tier.limit, LimitSource::Known),
        }
    }
}

fn wait(found: &Inspection) -> Option<Duration> {
    Some(Duration::from_millis(found.outcome.fits_at.saturating_sub(found.now)))
        .filter(|wait| !wait.is_zero())
}

fn report(
    candidate: &CandidateCounter<'_>,
    found: &Inspection,
    (limit, basis): (Limit, LimitSource),
    now: Millis,
) -> CounterReport {
    let (tier, outcome) = (candidate.tier, found.outcome);
    let capacity = limit.units().map(|limit| tier.capacity(limit));
    let is_limit_known = match basis {
        // A caller that gives a window gives a limit too.
        LimitSource::Known => found.given_window.is_none() || limit != tier.limit,
        // Only a higher limit could have let more through since.
        LimitSource::Noted(used) => outcome.used <= used.max(capacity.unwrap_or(u32::MAX)),
        LimitSource::Guessed => false,
    };
    // A trap, or a route that is closed to all, says nothing about this client.
    let is_closed = limit == Limit::Units(0)
        && limit == tier.limit
        && (tier.manual
            || !(tier.routes.is_empty() && tier.when.is_empty() && tier.hosts.is_empty()));
    let left = capacity.filter(|_| !is_closed).map(|_| outcome.remaining);
    let retry_after = wait(found).filter(|_| left.is_some());
    let room = left.zip(capacity).filter(|_| retry_after.is_none());
    let too_costly = room.map(|room| too_costly_for(room, candidate, now)).unwrap_or_default();
    CounterReport {
        tier: tier.name.clone(),
        is_shadow: tier.shadow,
        is_quota: found.given_window.map_or(tier.is_quota(), |it| it.as_secs() >= 86_400),
        key: candidate.label.clone().unwrap_or_else(|| format!("id:{}", candidate.id)),
        relation: candidate.relation,
        route: candidate.route.clone(),
        given_window: found.given_window,
        limit,
        is_limit_known,
        capacity: capacity.filter(|_| is_limit_known),
        used: outcome.used,
        remaining: capacity.filter(|_| is_limit_known).map(|_| outcome.remaining),
        resets_at: outcome.resets_at,
        reset_after: Duration::from_millis(outcome.resets_at.saturating_sub(found.now)),
        may_refuse: !is_limit_known
            && (retry_after.is_some() || !too_costly.is_empty() || found.given_window.is_some()),
        retry_after: retry_after.filter(|_| is_limit_known),
        too_costly: if is_limit_known { too_costly } else { Vec::new() },
        limit_override: None,
        ban: None,
    }
}

fn too_costly_for(
    (left, capacity): (u32, u32),
    candidate: &CandidateCounter<'_>,
    now: Millis,
) -> Vec<(Option<String>, u32)> {
    let tier = candidate.tier;
    let is_per_route = tier.key.parts().iter().any(|part| part.source == Source::Route);
    let routes = tier.costs.iter().map(|(route, cost)| (Some(route.to_string()), *cost));
    let mut routes: Vec<_> =
        routes.filter(|(route, _)| !is_per_route || *route == candidate.route).collect();
    let noted = candidate.note.as_ref().filter(|note| now < note.until).map(|it| it.counter.cost);
    // A reservation is cut to the capacity.
    let usual = tier.usual_reservation().map(|units| units.min(capacity));
    let least = noted.into_iter().chain(usual).filter(|&cost| cost > left).min();
    let unlisted = least.filter(|least| routes.iter().all(|(_, cost)| cost != least));
    routes.extend(unlisted.map(|cost| (None, cost)));
    routes.retain(|&(_, cost)| cost > left);
    routes
}
