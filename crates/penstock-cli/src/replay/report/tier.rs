//! One tier's part of a report.

use std::cmp::Reverse;

use penstock::KeyId;
use penstock::internal::TierSettings;
use serde::Serialize;

use super::sources::agents_by_id;
use super::words::{TOP, Time, top};
use crate::numbers::count;
use crate::replay::source::Agents;
use crate::replay::suggest::Suggestion;
use crate::replay::tally::TierTally;
use crate::replay::text::printable;

const OTHER_ROUTES: &str = "all others";

#[derive(Serialize)]
pub struct TierReport {
    pub(super) name: String,
    /// `None` is unlimited.
    pub(super) limit: Option<u32>,
    /// `None` for a concurrency tier.
    window: Option<String>,
    pub(super) algorithm: &'static str,
    pub(super) key: String,
    pub(super) shadow: bool,
    pub judged: bool,
    /// Why it was not judged.
    pub(super) reason: Option<String>,
    pub matched: u64,
    /// Of those, the ones whose line can't tell the key.
    pub(super) unjudged: u64,
    pub(super) refused: u64,
    pub(super) clients: usize,
    pub(super) clients_refused: usize,
    pub(super) top_clients: Vec<Client>,
    /// They add up to `refused`.
    pub(super) top_routes: Vec<RefusedRoute>,
    #[serde(skip_serializing_if = "Option::is_none")]
    all_clients: Option<Vec<Client>>,
    pub suggestion: Option<Suggestion>,
}

#[derive(Serialize)]
pub struct Client {
    pub key: String,
    pub requests: u64,
    pub refused: u64,
    pub first_refused: Option<Time>,
    pub last_refused: Option<Time>,
}

#[derive(Serialize)]
pub struct RefusedRoute {
    pub route: String,
    pub refused: u64,
}

impl TierReport {
    pub(super) fn new(
        tier: &TierSettings,
        obstacle: Option<&str>,
        tally: &mut TierTally,
        agents: &Agents,
    ) -> Self {
        let (top_routes, agents) = (routes(tally), agents_by_id(&tier.key, agents));
        let requests_by_key = tally.requests_by_key.counts();
        let client = |id: &KeyId, key: &str| {
            let refusals = tally.refused_keys.get(id);
            Client {
                key: printable(agents.get(id).map_or(key, String::as_str).as_bytes()),
                requests: requests_by_key.get(id).copied().unwrap_or(0),
                refused: refusals.map_or(0, |it| it.refused),
                first_refused: refusals.map(|it| Time(it.first)),
                last_refused: refusals.map(|it| Time(it.last)),
            }
        };
        let worst = top(tally.refused_keys.iter(), |(_, key)| (Reverse(key.refused), &key.written));
        let all_clients = tally.names.as_ref().map(|names| {
            let mut all: Vec<_> = names.iter().map(|(id, key)| client(id, key)).collect();
            all.sort_unstable_by(|a, b| (b.requests, &a.key).cmp(&(a.requests, &b.key)));
            all
        });
        Self {
            name: tier.name.clone(),
            limit: tier.limit.units(),
            window: tier.written_window(),
            algorithm: tier.algorithm.name(),
            key: printable(tier.key.to_string().as_bytes()),
            shadow: tier.shadow,
            judged: obstacle.is_none(),
            reason: obstacle.map(|reason| printable(reason.as_bytes())),
            matched: tally.matched,
            unjudged: if obstacle.is_some() { tally.matched } else { tally.unjudged },
            refused: tally.refused,
            clients: requests_by_key.len(),
            clients_refused: tally.refused_keys.len(),
            top_clients: worst.map(|(id, key)| client(id, &key.written)).collect(),
            top_routes,
            all_clients,
            suggestion: None,
        }
    }

    pub(super) fn is_wholly_judged(&self) -> bool {
        self.judged && self.unjudged == 0
    }

    pub(super) fn judged_requests(&self) -> u64 {
        self.matched - self.unjudged
    }

    /// Its row in the table of tiers. `share` writes a part of a whole.
    pub(super) fn summary(&self, name: String, share: fn(u64, u64) -> String) -> [String; 7] {
        let found = |figure| if self.judged { figure } else { "?".to_owned() };
        [
            name,
            self.limit_text(),
            count(self.matched),
            found(count(self.refused)),
            found(share(self.refused, self.judged_requests())),
            found(count(self.clients)),
            found(count(self.clients_refused)),
        ]
    }

    pub(super) fn limit_text(&self) -> String {
        match (self.limit, &self.window) {
            (None, _) => "unlimited".to_owned(),
            (Some(limit), Some(window)) => format!("{} per {window}", count(limit)),
            (Some(limit), None) => format!("{} at once", count(limit)),
        }
    }
}

fn routes(tally: &TierTally) -> Vec<RefusedRoute> {
    let mut listed = tally.routes.rolled_up(TOP);
    listed.sort_unstable_by(|one, other| (other.1, &one.0).cmp(&(one.1, &other.0)));
    let rest = tally.refused - listed.iter().map(|(_, refused)| refused).sum::<u64>();
    listed.extend((rest > 0).then(|| (OTHER_ROUTES.into(), rest)));
    let row = |(route, refused): (Vec<u8>, u64)| RefusedRoute { route: printable(&route), refused };
    listed.into_iter().map(row).collect()
}
