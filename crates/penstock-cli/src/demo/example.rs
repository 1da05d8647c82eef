//! Requests that a policy's tiers count, made up from the tiers themselves.

use http::Method;
use penstock::Algorithm;
use penstock::internal::{Count, RoutePattern, Settings, Source, TierSettings};
use serde_json::{Map, Value};

use crate::trial::example_of;

pub const WRONG_PASSWORD: &str = "wrong";

pub struct Example {
    pub tier: String,
    /// How many of these the tier allows at once.
    pub allowance: u32,
    pub method: Method,
    pub path: String,
    key: Vec<Source>,
    should_fail: bool,
}

/// One request for each route of each tier that a run of plain requests can use up.
pub fn examples(settings: &Settings) -> Vec<Example> {
    let tiers = settings.tiers.iter().filter(|tier| tier.when.is_empty() && tier.spends.is_none());
    let tiers = tiers
        .filter(|tier| !tier.shadow && !tier.manual && tier.algorithm != Algorithm::Concurrency);
    let routes = |tier: &TierSettings| -> Vec<_> {
        match &tier.routes[..] {
            [] => Example::new(tier, None).into_iter().collect(),
            routes => routes.iter().filter_map(|route| Example::new(tier, Some(route))).collect(),
        }
    };
    tiers.flat_map(routes).collect()
}

impl Example {
    fn new(tier: &TierSettings, route: Option<&RoutePattern>) -> Option<Self> {
        let anywhere = || (Method::GET, "/hello".to_owned());
        let (method, path) = route.map_or_else(anywhere, |route| example_of(route, "42"));
        Some(Self {
            tier: tier.name.clone(),
            allowance: tier.burst.or(tier.limit.units()).filter(|&units| units > 0)?,
            method,
            path,
            key: tier.key.parts().iter().map(|part| part.source.clone()).collect(),
            should_fail: tier.count != Count::All,
        })
    }

    /// The headers that carry the tier's key for `user`.
    pub fn headers(&self, user: &str) -> Vec<(&str, String)> {
        let keys = self.key.iter().filter_map(|source| match source {
            Source::Bearer | Source::ApiKey => {
                Some(("Authorization", format!("Bearer key-of-{user}")))
            }
            Source::Header(name) => Some((name.as_str(), format!("key-of-{user}"))),
            _ => None,
        });
        keys.chain(self.body(user).map(|_| ("Content-Type", "application/json".to_owned())))
            .collect()
    }

    pub fn body(&self, user: &str) -> Option<String> {
        let mut fields = Map::new();
        for source in &self.key {
            if let Source::Body(field) = source {
                let value = match field.as_str() {
                    "model" => "small".to_owned(),
                    _ => format!("{user}@example.com"),
                };
                fields.insert(field.clone(), value.into());
            }
        }
        if self.should_fail {
            fields.insert("password".to_owned(), WRONG_PASSWORD.into());
        }
        (!fields.is_empty()).then(|| Value::from(fields).to_string())
    }
}
