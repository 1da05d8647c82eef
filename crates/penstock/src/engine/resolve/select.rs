//! Which tiers an HTTP request pays in, under each reading of its path, method and host.

use std::sync::Arc;

use foldhash::HashMap;
use http::{Method, StatusCode};
use smallvec::smallvec;

use super::claims::{Claims, Counted};
use super::reading::{Matches, Reading};
use super::request::Request;
use super::reserve::Reserving;
use crate::engine::rules::{OverrideSearch, Role, Rule};
use crate::engine::tier::LiveTier;
use crate::request::route::{is_plain, other_readings};
use crate::request::{BadPart, Hosts, MessageValues, hosts, may_override_in_body, overrides};

/// A tier's index, and the values of its parts that depend on the reading.
type TierAndPlaces = (usize, Vec<Vec<u8>>);
type Identified = Result<Option<Counted>, BadPart>;

/// Why a tier whose routes match does not apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PassedOver {
    Excepted,
    OtherHost,
    /// Its `when` doesn't hold.
    Unmet,
    /// It is a fallback, and the tier at this index applies.
    Displaced(usize),
    MissingKey,
    Unlimited,
    /// It counts tokens, and the request only fetches or counts some.
    NoTokens,
}

/// What `explain` tells of a selection.
#[derive(Default)]
pub(super) struct Notes {
    pub passed_over: Vec<(usize, PassedOver)>,
    /// The stems, and the paths under another method, that have been tried.
    pub readings: Vec<String>,
}

/// What is kept where there are several readings, so that a long value isn't read again for each.
#[derive(Default)]
struct Known {
    identified: HashMap<TierAndPlaces, Identified>,
    meets_conditions: HashMap<TierAndPlaces, Result<bool, BadPart>>,
}

/// The work of selecting for one request.
pub(super) struct Selection<'a> {
    pub request: &'a Request<'a>,
    pub claims: Claims<'a>,
    pub values: MessageValues<'a>,
    /// The one tier to apply, whatever its routes.
    pub only: Option<&'a Arc<LiveTier>>,
    /// The names of tiers to apply beside the others, whatever their routes.
    added: &'a [&'a str],
    known: Option<Box<Known>>,
    hosts: Option<Hosts<'a>>,
    may_have_stems: bool,
    override_search: OverrideSearch,
    /// The most specific pattern that matched.
    pub label: Option<&'a Rule>,
    pub is_exempt_route: bool,
    /// Whether a tier has been put off until the body is here.
    pub wants_body: bool,
    /// Whether the body, which isn't here, may override the method. It need not be supplied.
    pub wants_form: bool,
    pub reserving: Reserving<'a>,
    pub notes: Option<&'a mut Notes>,
}

impl<'a> Selection<'a> {
    pub(super) fn new(
        request: &'a Request<'a>,
        claims: Claims<'a>,
        values: MessageValues<'a>,
        only: Option<&'a Arc<LiveTier>>,
        added: &'a [&'a str],
    ) -> Self {
        Self {
            request,
            claims,
            values,
            only,
            added,
            known: None,
            hosts: None,
            may_have_stems: false,
            override_search: OverrideSearch::Nowhere,
            label: None,
            is_exempt_route: true,
            wants_body: false,
            wants_form: false,
            reserving: Reserving::default(),
            notes: None,
        }
    }

    /// Claims each distinct counter that any reading of the path, under any of the request's
    /// methods and host names, selects.
    pub(super) fn run(&mut self, body: Option<&'a [u8]>) -> Result<(), BadPart> {
        let max_body = self.request.max_body;
        (self.reserving.body, self.reserving.max_body) = (body, max_body);
        let message = self.values.message;
        let others = if is_plain(message.path) { Vec::new() } else { self.other_readings()? };
        self.read(message.method, message.path)?;
        others.iter().try_for_each(|reading| self.read(message.method, reading))?;
        if self.override_search == OverrideSearch::Nowhere
            || !message.method.as_str().eq_ignore_ascii_case("POST")
        {
            return Ok(());
        }
        let searches_body = self.override_search == OverrideSearch::HeadAndBody;
        self.wants_form =
            searches_body && body.is_none() && may_override_in_body(message, max_body);
        let form = body.filter(|_| searches_body).unwrap_or_default();
        for method in overrides(message, form.get(..max_body).unwrap_or(form))? {
            self.known.get_or_insert_default();
            self.note_reading(|| format!("{method} {}", message.path));
            self.read(&method, message.path)?;
            others.iter().try_for_each(|reading| self.read(&method, reading))?;
        }
        Ok(())
    }

    fn other_readings(&mut self) -> Result<Vec<String>, BadPart> {
        let others = other_readings(self.values.message.path).map_err(|_| BadPart {
            status: StatusCode::URI_TOO_LONG,
            reason: "the path is too long for one that can be read in so many ways".to_owned(),
        })?;
        self.known = (!others.is_empty()).then(Box::default);
        self.may_have_stems = true;
        Ok(others)
    }

    fn read(&mut self, method: &Method, path: &str) -> Result<(), BadPart> {
        let mut matches = Matches::new();
        if !self.find(method, path, &mut matches) {
            return Ok(());
        }
        self.is_exempt_route = false;
        let reading = Reading::new(path, &mut matches);
        if self.claims.rules.reads_host {
            for host in self.hosts()? {
                self.select(&Reading { host, ..reading })?;
            }
        } else {
            self.select(&reading)?;
        }
        if self.may_have_stems {
            let hosts = self.hosts.clone().unwrap_or_else(|| smallvec![""]);
            for host in hosts {
                self.select_by_stems(method, &Reading { host, ..reading })?;
            }
        }
        self.claims.merge();
        Ok(())
    }

    /// Gathers the patterns that match, and returns false if one of them is exempt.
    pub(super) fn find(&mut self, method: &Method, path: &str, matches: &mut Matches<'a>) -> bool {
        let (rules, mut is_counted) = (self.claims.rules, true);
        rules.trie.find(path, |found @ (pattern, rule)| {
            self.override_search = self.override_search.max(rule.override_search);
            if pattern.allows(method) {
                if self.label.is_none_or(|label| rule.specificity > label.specificity) {
                    self.label = Some(rule);
                }
                is_counted &= rule.role != Role::Exempt;
                matches.push(found);
            }
        });
        is_counted
    }

    fn hosts(&mut self) -> Result<Hosts<'a>, BadPart> {
        if let Some(known) = &self.hosts {
            return Ok(known.clone());
        }
        let found = hosts(self.values.message, &self.claims.rules.settings().clients)?;
        Ok(self.hosts.insert(found).clone())
    }

    fn select(&mut self, reading: &Reading<'_>) -> Result<(), BadPart> {
        let (rules, mut displaced_by) = (self.claims.rules, None);
        for tier in self.added.iter().filter_map(|name| rules.tier_named(name)) {
            if self.consider(tier, reading)? && tier.settings().displaces_fallback_where_attached()
            {
                displaced_by.get_or_insert(tier.index);
            }
        }
        if let Some(tier) = self.only {
            return self.consider(tier, reading).map(drop);
        }
        let mut last = None;
        let routed = reading.matches.iter().filter_map(move |(_, rule)| match rule.role {
            Role::Route { tier, .. } if last.replace(tier) != Some(tier) => Some(tier),
            _ => None,
        });
        let candidates = routed.chain(rules.everywhere.iter().copied());
        let candidates = candidates.map(|index| &rules.tiers[index]);
        let mut has_fallback = false;
        for tier in candidates.clone().filter(|tier| !tier.settings().manual) {
            if tier.settings().fallback {
                has_fallback = true;
            } else if self.consider(tier, reading)? && tier.settings().displaces_fallback() {
                displaced_by.get_or_insert(tier.index);
            }
        }
        let is_fallback =
            |tier: &&Arc<LiveTier>| tier.settings().fallback && !tier.settings().manual;
        for tier in candidates.take_while(|_| has_fallback).filter(is_fallback) {
            match displaced_by {
                Some(other) => self.pass_over(tier, PassedOver::Displaced(other)),
                None => drop(self.consider(tier, reading)?),
            }
        }
        Ok(())
    }

    pub(super) fn identify(&mut self, tier: &LiveTier, values: &MessageValues<'_>) -> Identified {
        let settings = tier.settings();
        let mut identify = || self.claims.identify(tier, values, self.request.plan, settings.limit);
        let Some(known) = &mut self.known else { return identify() };
        let places = values.places(settings.key.parts().iter().chain(&settings.plan_from));
        known.identified.entry((tier.index, places)).or_insert_with(identify).clone()
    }

    /// A condition on the body holds until the body is here.
    pub(super) fn meets_conditions(
        &mut self,
        tier: &LiveTier,
        values: &MessageValues<'_>,
    ) -> Result<bool, BadPart> {
        let conditions = &tier.settings().when;
        let all_hold = || {
            let mut testable =
                conditions.iter().filter(|it| values.body.is_some() || !it.reads_body());
            testable.try_fold(true, |so_far, it| Ok(so_far && it.holds(values)?))
        };
        let Some(known) = &mut self.known else { return all_hold() };
        let places = values.places(conditions.iter().map(|condition| &condition.part));
        known.meets_conditions.entry((tier.index, places)).or_insert_with(all_hold).clone()
    }

    pub(super) fn pass_over(&mut self, tier: &LiveTier, reason: PassedOver) {
        if let Some(notes) = &mut self.notes {
            notes.passed_over.push((tier.index, reason));
        }
    }

    pub(super) fn note_reading(&mut self, reading: impl FnOnce() -> String) {
        if let Some(notes) = &mut self.notes {
            notes.readings.push(reading());
        }
    }
}
