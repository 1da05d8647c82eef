//! Where the requests came from. A crowd shows here even when none of its clients stands out.

use std::cmp::Reverse;

use hashbrown::HashMap;
use penstock::KeyId;
use penstock::internal::{KeyPart, KeySpec, Source, WrittenKey};
use serde::Serialize;

use super::words::top;
use crate::replay::source::Agents;
use crate::replay::tally::Clients;
use crate::replay::text::agent_shown;

#[derive(Serialize)]
pub struct Network {
    pub network: String,
    pub requests: u64,
    pub refused: u64,
    pub clients: usize,
}

#[derive(Serialize)]
pub struct UserAgent {
    pub user_agent: String,
    pub requests: u64,
}

pub fn busiest_agents(agents: &Agents) -> Vec<UserAgent> {
    let busiest = top(agents.requests.iter(), |&(agent, &requests)| (Reverse(requests), agent));
    busiest
        .map(|(agent, &requests)| UserAgent { user_agent: agent_shown(agent), requests })
        .collect()
}

/// Where a tier counts by user agent, their written keys. The engine shows any header as an id.
pub fn agents_by_id(key: &KeySpec, agents: &Agents) -> HashMap<KeyId, String> {
    let [part @ KeyPart { source: Source::Header(name), .. }] = key.parts() else {
        return HashMap::new();
    };
    let named = |agent: &Vec<u8>| {
        let written = format!("{}={}", part.source, agent_shown(agent));
        let agent = String::from_utf8_lossy(agent).into_owned();
        Some((WrittenKey::Parts(vec![(part.clone(), agent)]).id_in(key, 0)?, written))
    };
    agents.requests.keys().filter(|_| name == http::header::USER_AGENT).filter_map(named).collect()
}

pub fn busiest_networks(clients: &mut Clients) -> Vec<Network> {
    let networks = clients.networks().into_iter();
    let busiest = top(networks, |(network, tally)| (Reverse(tally.requests), *network));
    let rows = busiest.map(|(network, tally)| Network {
        network: network.to_string(),
        requests: tally.requests,
        refused: tally.refused,
        clients: tally.clients,
    });
    rows.collect()
}
