//! The counters that a written key may have: those that it spells out, and those that the index of
//! refusals ties to it. Nothing is scanned.

use std::net::IpAddr;

use crate::operations::report::Relation;
use crate::operations::subjects::{label_of, subjects_as_written};
use crate::policy::{Settings, TierSettings};
use crate::request::{ClientKey, KeyId, KeyPart, KeySpec, Source, WrittenKey};
use crate::store::RefusalNote;

pub(crate) struct CandidateCounter<'s> {
    pub tier: &'s TierSettings,
    pub id: KeyId,
    /// The other ids whose controls cover it.
    pub covering: Vec<KeyId>,
    pub route: Option<String>,
    pub relation: Relation,
    /// A written key for it that holds no secret, where there is more to say than its id.
    pub label: Option<String>,
    /// Whether it is worth showing even with nothing spent.
    pub is_certain: bool,
    /// Where it counts the spelling that was written: the counter of the usual spelling.
    pub twin: Option<KeyId>,
    pub note: Option<RefusalNote>,
}

impl<'s> CandidateCounter<'s> {
    fn new(tier: &'s TierSettings, id: KeyId, covering: Vec<KeyId>, relation: Relation) -> Self {
        let (route, label, twin, note) = (None, None, None, None);
        Self { tier, id, covering, route, relation, label, is_certain: false, twin, note }
    }

    pub(super) fn ids(&self) -> Vec<KeyId> {
        [&[self.id], &self.covering[..]].concat()
    }
}

pub(super) fn address_in(key: &WrittenKey) -> Option<IpAddr> {
    if let WrittenKey::Id(id) = key {
        return id.network().map(|network| network.addr());
    }
    let parts = parts_of(key);
    let (_, text) = parts.iter().find(|(part, _)| part.source == Source::Ip)?;
    crate::request::parse_network(text).ok().map(|network| network.addr())
}

fn parts_of(key: &WrittenKey) -> Vec<(KeyPart, String)> {
    match key {
        WrittenKey::Network(network) => vec![(Source::Ip.into(), network.to_string())],
        WrittenKey::Ipv6(address) => vec![(Source::Ip.into(), address.to_string())],
        WrittenKey::Parts(parts) => parts.clone(),
        WrittenKey::Id(_) => Vec::new(),
    }
}

/// The id of a caller's text, in the tiers where that stands for the whole key.
pub(super) fn id_of_text(key: &WrittenKey) -> Option<KeyId> {
    let WrittenKey::Parts(parts) = key else { return None };
    let [(part, text)] = &parts[..] else { return None };
    (part.source == Source::caller_text()).then(|| ClientKey::of_text(text).id)
}

/// The ids that the index may know the key by.
pub(super) fn index_subjects(key: &WrittenKey, settings: &Settings) -> Vec<KeyId> {
    let prefix = settings.clients.ipv6_prefix;
    let is_address = key.network(prefix).is_some();
    // An address's `network` would bring up its neighbours.
    let specs = settings.tiers.iter().map(|tier| &tier.key).filter(|_| !is_address);
    let mut ids: Vec<KeyId> = specs.filter_map(|spec| key.subject_in(spec, prefix)).collect();
    ids.extend(key.id_in(&KeySpec::address(), prefix).or_else(|| id_of_text(key)));
    ids.extend(subjects_as_written(key, settings));
    ids
}

/// Whether the key is a part of the tier's whose other parts can't be guessed.
pub(super) fn needs_index(key: &WrittenKey, tier: &TierSettings, settings: &Settings) -> bool {
    let prefix = settings.clients.ipv6_prefix;
    let others = tier.key.parts().iter().filter(|part| part.source != Source::Route).count();
    let is_id = matches!(key, WrittenKey::Id(_));
    tier.key.parts().len() > 1
        && (is_id || key.id_in(&tier.key, prefix).is_none() && others > parts_of(key).len())
        && key.subject_in(&tier.key, prefix).is_some()
}

/// In the order of their tiers.
pub(super) fn candidates<'s>(
    key: &WrittenKey,
    notes: Vec<RefusalNote>,
    settings: &'s Settings,
) -> Vec<CandidateCounter<'s>> {
    let mut all = Vec::new();
    for tier in &settings.tiers {
        let mut found = spelled_out(key, tier, settings);
        let mut notes: Vec<_> = notes.iter().filter(|it| it.counter.tier == tier.name).collect();
        notes.sort_by_key(|note| (!note.is_own, &note.counter.label));
        for note in notes {
            add_noted(&mut found, tier, note, settings);
        }
        all.append(&mut found);
    }
    all
}

fn add_noted<'s>(
    found: &mut Vec<CandidateCounter<'s>>,
    tier: &'s TierSettings,
    note: &RefusalNote,
    settings: &Settings,
) {
    let counter = &note.counter;
    let place = found.iter().position(|known| known.id == counter.key).unwrap_or_else(|| {
        let relation = if note.is_own { Relation::Part } else { Relation::Request };
        found.push(CandidateCounter::new(tier, counter.key, Vec::new(), relation));
        found.len() - 1
    });
    let known = &mut found[place];
    if known.covering.is_empty() {
        known.covering.clone_from(&counter.covering);
    }
    if known.label.is_none() && known.route.is_none() {
        // It was written under the policy of its day, which may have had fewer secrets.
        known.label = counter.label.parse().ok().and_then(|key| label_of(&key, settings));
    }
    known.is_certain |= known.twin.is_none();
    known.note.get_or_insert_with(|| note.clone());
}

fn spelled_out<'s>(
    key: &WrittenKey,
    tier: &'s TierSettings,
    settings: &Settings,
) -> Vec<CandidateCounter<'s>> {
    let prefix = settings.clients.ipv6_prefix;
    let label = label_of(key, settings).filter(|_| !matches!(key, WrittenKey::Id(_)));
    let in_each_spelling = |whole: &WrittenKey, route: Option<String>| {
        let Some(id) = whole.id_in(&tier.key, prefix) else { return Vec::new() };
        let covering = whole.covering_ids_in(&tier.key, prefix);
        let new = |id, covering| CandidateCounter {
            route: route.clone(),
            ..CandidateCounter::new(tier, id, covering, Relation::Key)
        };
        let twin = |as_written| CandidateCounter {
            twin: Some(id),
            ..new(as_written, [&[id], &covering[..]].concat())
        };
        let twin = whole.id_as_written_in(&tier.key, prefix).map(twin);
        [new(id, covering.clone())].into_iter().chain(twin).collect::<Vec<_>>()
    };
    let mut found = in_each_spelling(key, None);
    if let Some(own) = found.first_mut() {
        (own.label, own.is_certain) = (label, !matches!(key, WrittenKey::Id(_)));
        return found;
    }
    // Requests that lack the tier's key are counted by address, and callers may be by their text.
    let takes_text = tier.key.is_address() || tier.key.parts().len() > 1;
    let text = id_of_text(key).filter(|_| takes_text);
    let stand_in = key.id_in(&KeySpec::address(), prefix).or(text);
    found.extend(stand_in.map(|id| CandidateCounter {
        label,
        ..CandidateCounter::new(tier, id, Vec::new(), Relation::Key)
    }));
    if key.subject_in(&tier.key, prefix).is_some() {
        for route in routes_of(tier, settings) {
            let parts = [parts_of(key), vec![(Source::Route.into(), route.clone())]].concat();
            found.extend(in_each_spelling(&WrittenKey::Parts(parts), Some(route)));
        }
    }
    found
}

/// Every value that the policy can give a tier's `route` part.
fn routes_of(tier: &TierSettings, settings: &Settings) -> Vec<String> {
    let anywhere = settings.tiers.iter().flat_map(|tier| {
        tier.routes.iter().chain(&tier.except).chain(tier.costs.iter().map(|(pattern, _)| pattern))
    });
    let mut routes: Vec<String> = match tier.routes.is_empty() {
        true => anywhere.map(ToString::to_string).chain(["/*".to_owned()]).collect(),
        false => tier.routes.iter().map(ToString::to_string).collect(),
    };
    routes.sort();
    routes.dedup();
    routes
}
