//! Finds a client by whatever was typed, and says where it stands.

mod candidates;
mod counters;
mod reset;

use std::collections::BTreeMap;

use self::candidates::{
    CandidateCounter, address_in, candidates, id_of_text, index_subjects, needs_index,
};
use super::labels;
use super::operator::OperationError::{self, Invalid};
use super::operator::Operator;
use super::refusal_indexing;
use super::report::{ClientReport, CounterReport, Relation, Verdict};
use super::subjects::{label_of, shown, subjects, subjects_as_written};
use crate::controls::{ControlKind, Subject};
use crate::policy::{Settings, TierSettings};
use crate::request::{KeyGuess, KeyId, KeySpec, Source, WrittenKey, guesses, unwrapped};

/// How many of the keys that share a label are looked at.
const MOST_NAMESAKES: usize = 20;

/// All that is known of one written key.
pub(super) struct ClientFindings<'s> {
    pub key: WrittenKey,
    pub report: ClientReport,
    pub candidates: Vec<CandidateCounter<'s>>,
    /// For each of the report's counters, its candidate's place.
    pub places: Vec<usize>,
    /// Whether anything is counted, noted or set for it.
    is_seen: bool,
}

impl Operator<'_> {
    /// A client's counters, ban, plan and overrides, and what else refuses its requests. It spends
    /// nothing.
    ///
    /// Besides a written key, it takes a bare value such as an email or an API key, a header's
    /// line, or a token, and tries those against the policy's key parts. It also takes the label
    /// that a client was given.
    ///
    /// # Errors
    ///
    /// Where a written key is malformed or no tier counts by it, or Redis can't be reached.
    pub async fn look_up(self, key: &str) -> Result<ClientReport, OperationError> {
        Ok(self.search_text(key, &self.0.policy().settings).await?.report)
    }

    /// The one client that `text` names, to act on. Bare text must name one that has been seen,
    /// or else a slip of the keyboard would be confirmed.
    pub(super) async fn named(
        self,
        text: &str,
        settings: &Settings,
    ) -> Result<WrittenKey, OperationError> {
        if let [KeyGuess { key, prefix: None }] = &guesses_for(text, settings)?[..] {
            return Ok(key.clone());
        }
        let ClientFindings { key, report, is_seen, .. } = self.search_text(text, settings).await?;
        if !report.others.is_empty() {
            let others = report.others.join(" and ");
            return Err(Invalid(format!("that names {} and {others}; give one", report.key)));
        }
        if !is_seen {
            let forms = report.read_as.iter().map(|prefix| format!("`{prefix}VALUE`"));
            let forms = forms.chain(["an address".to_owned()]).collect::<Vec<_>>().join(" or ");
            return Err(Invalid(format!(
                "no client has been seen by that; to name one all the same, write {forms}"
            )));
        }
        Ok(key)
    }

    /// The text as it is, or failing that without what was pasted along with it.
    async fn search_text<'s>(
        self,
        text: &str,
        settings: &'s Settings,
    ) -> Result<ClientFindings<'s>, OperationError> {
        let exact = self.search_exactly(text, settings).await?;
        let is_readable = |inner: &&str| guesses_for(inner, settings).is_ok();
        let Some(inner) =
            unwrapped(text).filter(|_| exact.report.key.is_empty()).filter(is_readable)
        else {
            return Ok(exact);
        };
        let mut found = self.search_exactly(inner, settings).await?;
        // No prefix makes a written key of the whole text.
        found.report.read_as.clear();
        Ok(if found.is_seen { found } else { exact })
    }

    /// The guess that is worst off among those that have been seen.
    async fn search_exactly<'s>(
        self,
        text: &str,
        settings: &'s Settings,
    ) -> Result<ClientFindings<'s>, OperationError> {
        let (mut surveys, mut tried) = (Vec::new(), Vec::new());
        let guesses = guesses_for(text, settings)?;
        let labelled = self.labelled(text, &guesses, settings);
        let passed_over = labelled.len().saturating_sub(MOST_NAMESAKES);
        let labelled = labelled.into_iter().take(MOST_NAMESAKES);
        for KeyGuess { key, prefix } in guesses.into_iter().chain(labelled) {
            let is_counted = subjects(&key, &ControlKind::Ban, settings).is_ok();
            tried.extend(prefix.clone().filter(|_| is_counted));
            let mut survey = self.survey(key, settings).await?;
            survey.report.read_as.extend(prefix);
            surveys.push(survey);
        }
        surveys.sort_by_key(|it| (!it.is_seen, it.report.verdict));
        let mut surveys = surveys.into_iter();
        let mut best = surveys.next().ok_or_else(|| Invalid("the key is empty".to_owned()))?;
        best.report.others = surveys.filter(|it| it.is_seen).map(|it| it.report.key).collect();
        best.report.others.retain(|other| *other != best.report.key);
        if passed_over > 0 {
            let caveat = format!("Keys with this label that were not looked at: {passed_over}.");
            best.report.caveats.push(caveat);
        }
        if !best.is_seen && !best.report.read_as.is_empty() {
            // It may be a secret that was tried as a name, so nothing of it is given back.
            let ClientReport { key, read_as, owners, counters, .. } = &mut best.report;
            (*key, *read_as, *owners, *counters) =
                (String::new(), tried, BTreeMap::new(), Vec::new());
            best.places.clear();
        }
        Ok(best)
    }

    /// The keys whose label is this bare text, but for those that it spells out anyway.
    fn labelled(self, text: &str, guesses: &[KeyGuess], settings: &Settings) -> Vec<KeyGuess> {
        if guesses.iter().all(|guess| guess.prefix.is_none()) {
            return Vec::new();
        }
        let (controls, now) = self.snapshot();
        let mut bearers = labels::bearers(text.trim(), &controls, now);
        for KeyGuess { key, .. } in guesses {
            let own = subjects(key, &ControlKind::Ban, settings).unwrap_or_default();
            bearers.retain(|subject| !own.contains(subject));
        }
        let written = |subject: Subject| match subject {
            // An address has its plan under its id, but its ban and overrides under itself.
            Subject::Key(id) => id.network().map_or(WrittenKey::Id(id), WrittenKey::Network),
            Subject::Network(network) => WrittenKey::Network(network),
        };
        bearers
            .into_iter()
            .map(|subject| KeyGuess { key: written(subject), prefix: None })
            .collect()
    }

    pub(super) async fn survey<'s>(
        self,
        key: WrittenKey,
        settings: &'s Settings,
    ) -> Result<ClientFindings<'s>, OperationError> {
        let as_text =
            |error| Ok::<_, OperationError>(vec![Subject::Key(id_of_text(&key).ok_or(error)?)]);
        let subjects = subjects(&key, &ControlKind::Ban, settings).or_else(as_text)?;
        refusal_indexing::round(self.0).await;
        let in_index = index_subjects(&key, settings);
        let (notes, is_whole) = self.0.core().store.refusal_notes(&in_index).await?;
        let (candidates, address) = (candidates(&key, notes, settings), address_in(&key));
        let (places, mut counters): (Vec<_>, Vec<_>) =
            self.read_counters(&candidates, address, settings).await?.into_iter().unzip();

        let (controls, now) = self.snapshot();
        let own_ids = subjects.iter().filter_map(|subject| match subject {
            Subject::Key(id) => Some(*id),
            Subject::Network(_) => None,
        });
        let as_written = subjects_as_written(&key, settings);
        let spelled_out = candidates.iter().filter(|it| it.relation == Relation::Key);
        let all_ids = spelled_out.flat_map(CandidateCounter::ids).chain(own_ids);
        let all_ids: Vec<KeyId> = all_ids.chain(as_written.iter().copied()).collect();
        // Commands act on the key that they are given here, and must reach such an entry too.
        let has_entry = |id: &&KeyId| {
            let has = |kind| controls.matching(&kind, &[**id], None, now).is_some();
            has(ControlKind::Ban) || has(ControlKind::Plan)
        };
        let subject = as_written.iter().find(has_entry).map_or(subjects[0], |&id| Subject::Key(id));
        let ban = match &key {
            // A ban on the first address of a range is not one on the range.
            WrittenKey::Network(network) => {
                (controls.matching(&ControlKind::Ban, &all_ids, None, now))
                    .or_else(|| controls.enclosing(&ControlKind::Ban, *network, now))
            }
            _ => controls.matching(&ControlKind::Ban, &all_ids, address, now),
        };
        let (ban, plan) = (ban, controls.matching(&ControlKind::Plan, &all_ids, address, now));
        let (ban, plan) = (ban.map(|it| shown(it, settings)), plan.map(|it| shown(it, settings)));
        counters
            .iter_mut()
            .for_each(|it| it.ban = it.ban.take().filter(|its| Some(its) != ban.as_ref()));

        let overrides = settings.tiers.iter().filter_map(|tier| {
            let kind = ControlKind::Override { tier: tier.name.clone() };
            Some(shown(controls.matching(&kind, &all_ids, address, now)?, settings))
        });
        let overrides: Vec<_> = overrides.collect();
        let is_seen = ban.is_some()
            || plan.is_some()
            || !overrides.is_empty()
            || counters.iter().any(CounterReport::is_spent)
            || candidates.iter().any(|candidate| candidate.note.is_some());
        let mut report = ClientReport {
            key: label_of(&key, settings).unwrap_or_else(|| subject.to_string()),
            verdict: Verdict::Unknown,
            caveats: Vec::new(),
            read_as: Vec::new(),
            others: Vec::new(),
            owners: owners(&key, &counters, settings),
            is_denied: address.is_some_and(|address| settings.clients.deny.contains(address)),
            is_exempt: address.is_some_and(|address| settings.exempt.addresses.contains(address)),
            ban,
            plan,
            overrides,
            counters,
        };
        let is_range = in_index.is_empty();
        report.caveats = doubts(&report, is_range, is_whole);
        report.verdict = verdict(&report, is_seen);
        report.caveats.extend(unlisted(&key, settings).filter(|_| !is_range));
        let seems_clear =
            matches!(report.verdict, Verdict::Unknown | Verdict::WithinLimits | Verdict::NotSeen);
        if seems_clear && is_only_in_body(&key) {
            report.caveats.push(
                "A request that is turned away for its address may not have its body read, so \
                 look up their address too."
                    .to_owned(),
            );
        }
        Ok(ClientFindings { key, report, candidates, places, is_seen })
    }
}

pub(super) fn guesses_for(
    text: &str,
    settings: &Settings,
) -> Result<Vec<KeyGuess>, OperationError> {
    guesses(text, settings.tiers.iter().flat_map(|tier| tier.key.parts())).map_err(Invalid)
}

fn is_only_in_body(key: &WrittenKey) -> bool {
    matches!(key, WrittenKey::Parts(parts)
        if parts.iter().all(|(part, _)| matches!(part.source, Source::Body(_))))
}

fn owners(
    key: &WrittenKey,
    counters: &[CounterReport],
    settings: &Settings,
) -> BTreeMap<String, String> {
    let (label, prefix) = (label_of(key, settings), settings.clients.ipv6_prefix);
    let counts_it = |tier: &TierSettings| {
        let is_own = |it: &&CounterReport| it.relation != Relation::Request;
        counters.iter().filter(is_own).any(|counter| counter.tier == tier.name)
    };
    // An id doesn't tell its parts, but a tier that has counted it does.
    let homes: Vec<_> = settings.tiers.iter().filter(|it| counts_it(it)).collect();
    let is_whole_key_of = |tier: &&TierSettings| {
        counters.iter().any(|it| it.tier == tier.name && it.relation == Relation::Key)
    };
    let whole = settings.tiers.iter().find(is_whole_key_of).map(|tier| &tier.key);
    let may_count_id = |tier: &TierSettings| {
        if let Some(whole) = whole {
            return counts_it(tier) || tier.key.subjects().any(|it| has_same_parts(&it, whole));
        }
        let shares_a_part = |home: &&TierSettings| {
            let mut sources = home.key.parts().iter().map(|part| &part.source);
            sources.any(|source| tier.key.parts().iter().any(|part| part.source == *source))
        };
        counts_it(tier)
            || !tier.key.is_address() && (homes.is_empty() || homes.iter().any(shares_a_part))
    };
    let owner_in = |tier: &TierSettings| {
        let id = match key {
            WrittenKey::Network(_) | WrittenKey::Ipv6(_) => return Some(key.to_string()),
            WrittenKey::Id(id) => {
                Some(*id).filter(|id| id.network().is_some() || may_count_id(tier))?
            }
            WrittenKey::Parts(_) => match key.subject_in(&tier.key, prefix) {
                Some(id) => id,
                None => {
                    return id_of_text(key)
                        .filter(|_| counts_it(tier))
                        .map(|id| format!("id:{id}"));
                }
            },
        };
        Some(label.clone().unwrap_or_else(|| format!("id:{id}")))
    };
    settings.tiers.iter().filter_map(|tier| Some((tier.name.clone(), owner_in(tier)?))).collect()
}

fn has_same_parts(one: &KeySpec, other: &KeySpec) -> bool {
    one.parts().iter().map(|it| &it.source).eq(other.parts().iter().map(|it| &it.source))
}

/// Each reason why something unseen may refuse the client.
fn doubts(report: &ClientReport, is_range: bool, is_index_whole: bool) -> Vec<String> {
    if is_range {
        return vec!["A range has no counters of its own. Look up one address.".to_owned()];
    }
    let unsure = report.counters.iter().filter(|it| it.may_refuse && !it.is_shadow);
    let mut doubts: Vec<String> = unsure
        .map(|it| format!("Its limit in {} comes with each request, and may be spent.", it.tier))
        .collect();
    doubts.dedup();
    if !is_index_whole {
        doubts.push(
            "The index of refusals is incomplete after a flood, a restart or an import, so a \
             counter that refuses this client may be missing. Have them try again."
                .to_owned(),
        );
    }
    doubts
}

fn unlisted(key: &WrittenKey, settings: &Settings) -> Option<String> {
    let tiers = settings.tiers.iter().filter(|tier| needs_index(key, tier, settings));
    let names: Vec<&str> = tiers.map(|tier| &*tier.name).collect();
    (!names.is_empty()).then(|| {
        format!("In {}, only counters that have run out are found and reset.", names.join(", "))
    })
}

/// The report's caveats are only its doubts so far.
fn verdict(report: &ClientReport, is_seen: bool) -> Verdict {
    let any = |test: fn(&CounterReport) -> bool| report.counters.iter().any(test);
    match () {
        () if report.is_denied => Verdict::Denied,
        () if report.ban.is_some() => Verdict::Banned,
        () if any(|it| it.ban.is_some()) => Verdict::Refused,
        () if report.is_exempt => Verdict::Exempt,
        () if any(|it| it.refuses() && it.retry_after.is_some()) => Verdict::Refused,
        () if is_seen && any(CounterReport::refuses) => Verdict::PartlyRefused,
        () if !report.caveats.is_empty() => Verdict::Unknown,
        () if is_seen => Verdict::WithinLimits,
        () => Verdict::NotSeen,
    }
}
