//! The patterns that match one reading of a path.

use smallvec::SmallVec;

use crate::engine::rules::{Role, Rule};
use crate::engine::tier::LiveTier;
use crate::request::route::RoutePattern;

pub(super) type Match<'r> = &'r (RoutePattern, Rule);
pub(super) type Matches<'r> = SmallVec<[Match<'r>; 8]>;

/// One reading of the path under one host name, and the patterns that match it.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    pub path: &'a str,
    pub host: &'a str,
    /// In the order of their tiers.
    pub matches: &'a [Match<'a>],
    /// The most specific that any tier's `route` key part may take.
    pub shared: Option<Match<'a>>,
}

impl<'a> Reading<'a> {
    pub(super) fn new<'r: 'a>(path: &'a str, matches: &'a mut [Match<'r>]) -> Self {
        let shared = most_specific(matches.iter().copied().filter(|(_, rule)| rule.is_shared));
        matches.sort_by_key(|(_, rule)| rule.role.tier());
        Self { path, host: "", matches, shared }
    }

    pub(super) fn matches_of(&self, tier: &LiveTier) -> &'a [Match<'a>] {
        let own = Some(tier.index);
        let rest = &self.matches[self.matches.partition_point(|it| it.1.role.tier() < own)..];
        &rest[..rest.iter().take_while(|it| it.1.role.tier() == own).count()]
    }
}

pub(super) fn most_specific<'r>(matches: impl Iterator<Item = Match<'r>>) -> Option<Match<'r>> {
    matches.max_by_key(|(_, rule)| rule.specificity)
}

/// The most specific of a tier's `routes` that matches, and its place among them.
pub(super) fn own_route<'r>(own: &[Match<'r>]) -> Option<(usize, &'r RoutePattern)> {
    let routes = own.iter().filter_map(|(pattern, rule)| match rule.role {
        Role::Route { nth, .. } => Some((rule.specificity, (nth, pattern))),
        _ => None,
    });
    routes.max_by_key(|(specificity, _)| *specificity).map(|(_, route)| route)
}

pub(super) fn has_exception(own: &[Match<'_>]) -> bool {
    own.iter().any(|(_, rule)| matches!(rule.role, Role::Except { .. }))
}

pub(super) fn highest_cost(own: &[Match<'_>]) -> Option<u32> {
    let costs = own.iter().filter_map(|(_, rule)| match rule.role {
        Role::Cost { units, .. } => Some(units),
        _ => None,
    });
    costs.max()
}
