//! A path as logs and reports may show it, where a `param:` key part holds a secret.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::iter;

use percent_encoding::percent_decode_str;

use super::Settings;
use crate::request::route::{other_readings, without_script, without_suffix};
use crate::request::{KeyId, KeyPart, Source};

impl Settings {
    /// `path` with `id:HEX` for each value that a tier counts as a secret. It is the id of that
    /// part alone, so it still tells clients apart.
    pub fn path_without_secrets<'p>(&self, path: &'p str) -> Cow<'p, str> {
        let mut parts = self.tiers.iter().flat_map(|tier| tier.key.parts());
        if !parts.any(|part| secret_param(part).is_some()) {
            return path.into();
        }
        let Ok(others) = other_readings(path) else { return "/…".into() };
        let mut secrets: Vec<(&str, KeyId)> = Vec::new();
        let readings = || iter::once(path).chain(others.iter().map(String::as_str));
        let stems =
            readings().flat_map(|it| without_suffix(it).into_iter().chain(without_script(it)));
        for reading in readings().chain(stems.map(|stem| stem.path)) {
            for (part, value) in self.secrets_in(reading) {
                if !self.spells(value) {
                    secrets.push((value, KeyId::of_part(part, percent_decode_str(value).into())));
                }
            }
        }
        if secrets.is_empty() {
            return path.into();
        }
        if others.is_empty() {
            return masked_in_place(path, secrets).into();
        }
        // In a path with several readings, a secret may be any piece of a segment.
        let segments = path.split('/').map(|segment| {
            let found = secrets.iter().find(|(secret, _)| segment.contains(secret));
            found.map_or(segment.to_owned(), |(_, id)| format!("id:{id}"))
        });
        segments.collect::<Vec<_>>().join("/").into()
    }

    fn secrets_in<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a KeyPart, &'a str)> {
        self.tiers.iter().flat_map(move |tier| {
            let parts = tier.key.parts().iter();
            let params = parts.filter_map(|part| Some((part, secret_param(part)?)));
            params.flat_map(move |(part, name)| {
                let routes = tier.routes.iter().filter(move |route| route.leads(path));
                routes.filter_map(move |route| Some((part, route.param(name, path)?)))
            })
        })
    }

    /// What the policy itself spells out, as in `/users/me`, is no secret, and `replay` needs it.
    fn spells(&self, segment: &str) -> bool {
        let of_tiers = self.tiers.iter().flat_map(|tier| {
            tier.routes.iter().chain(&tier.except).chain(tier.costs.iter().map(|(route, _)| route))
        });
        matches!(segment, "" | "." | "..")
            || of_tiers.chain(&self.exempt.routes).any(|route| route.spells(segment))
    }
}

/// Each secret is a slice of `path`. The text around it stays, so that its route still matches.
fn masked_in_place(path: &str, mut secrets: Vec<(&str, KeyId)>) -> String {
    let start_of = |secret: &str| secret.as_ptr().addr() - path.as_ptr().addr();
    secrets.sort_by_key(|(secret, _)| (start_of(secret), Reverse(secret.len())));
    let (mut masked, mut done) = (String::new(), 0);
    for (secret, id) in secrets {
        if let Some(before) = path.get(done..start_of(secret)) {
            masked += &format!("{before}id:{id}");
        }
        done = done.max(start_of(secret) + secret.len());
    }
    masked + &path[done..]
}

fn secret_param(part: &KeyPart) -> Option<&str> {
    match &part.source {
        Source::Param(name) if part.is_secret() => Some(name),
        _ => None,
    }
}
