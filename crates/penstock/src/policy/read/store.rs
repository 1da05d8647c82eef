//! `[store]`.

use super::file;
use crate::policy::parse::kind::{Kind, choice, duration, flag, name, number, secret, text};
use crate::policy::parse::{Shape, Table};
use crate::policy::settings::{OnStoreError, Secret, StateFileSetting, StoreSettings};

const SCHEMES: [&str; 6] =
    ["redis", "rediss", "redis+cluster", "rediss+cluster", "redis+sentinel", "rediss+sentinel"];

pub(in crate::policy) const ON_ERROR: &[(&str, OnStoreError)] = &[
    ("local", OnStoreError::Local),
    ("allow", OnStoreError::Allow),
    ("refuse", OnStoreError::Refuse),
];

pub(super) fn read(table: &mut Table<'_, '_>) -> StoreSettings {
    let mut store = StoreSettings::default();
    let help = "memory (the default), redis://HOST, redis+cluster://HOST,HOST or \
                redis+sentinel://HOST,HOST/NAME, with rediss for TLS.";
    let url = table.one("url", url(), help);
    store.is_chosen = url.as_ref().is_some_and(|url| url.is_some() || !table.is_fallback("url"));
    store.url = url.flatten();
    store.username = table.one("username", text(), "The Redis user, if the URL has none.");
    store.password = table.one("password", secret(), "The Redis password, if the URL has none.");
    tls(table, &mut store);
    let help = "Starts every Redis key. Default: penstock.";
    table.set(&mut store.prefix, "prefix", name("-_.:/"), help);
    let help = "The longest that a request waits for the store. Default: 100ms and four round \
                trips, up to 1s.";
    store.timeout = table.one("timeout", duration(1), help);
    let help = "While the store is down: count in this process (local, the default), allow all, \
                or refuse all with 503.";
    table.set(&mut store.on_error, "on_error", choice(ON_ERROR), help);
    let help = "How many processes share the store. In an outage each takes its share of a limit. \
                Default: the number last seen in Redis.";
    store.nodes = table.one("nodes", number(1..=100_000), help);
    let help = "The most counters kept in memory. Default: 1000000.";
    table.set(&mut store.max_keys, "max_keys", number(1..=1_000_000_000), help);
    let help = "Where the memory store keeps bans, overrides, plans and counters of an hour or more \
                across restarts, or off. Default for serve: beside the policy, or in $STATE_DIRECTORY.";
    let state_file = state_file(table);
    table.set(&mut store.state_file, "state_file", state_file, help);

    if let Some(nodes @ 2..) = store.nodes.filter(|_| table.is_sound() && store.url.is_none()) {
        let problem = format!("in memory, each of {nodes} nodes would allow the whole limit");
        table.refuse("nodes", format!("{problem}; set store.url to a Redis that they share"));
    }
    store
}

fn tls(table: &mut Table<'_, '_>, store: &mut StoreSettings) {
    let help = "A PEM file of the authorities that Redis's certificate is checked against, or of \
                that certificate.";
    store.ca_file = table.one("ca_file", file(table), help);
    let help = "The name that Redis's certificate must cover. Default: the host in the URL.";
    store.tls_server_name = table.one("tls_server_name", text(), help);
    let help = "Whether Redis's certificate is checked. Default: true.";
    store.tls_verify = table.one("tls_verify", flag(), help);
    let help = "A PEM file with the client certificate that Redis is shown, with tls_key.";
    store.tls_cert = table.one("tls_cert", file(table), help);
    store.tls_key = table.one("tls_key", file(table), "A PEM file with the key of tls_cert.");
    if table.is_sound() && store.tls_cert.is_some() != store.tls_key.is_some() {
        let given = if store.tls_cert.is_some() { "tls_cert" } else { "tls_key" };
        table.refuse(given, "it is half of a client certificate; set both tls_cert and tls_key");
    }
}

fn state_file(table: &Table<'_, '_>) -> Kind<StateFileSetting> {
    let folder = table.folder().to_owned();
    Kind::new(Shape::Text, move |text| match text.to_ascii_lowercase().as_str() {
        "off" => Ok(StateFileSetting::Off),
        "on" | "true" | "false" | "yes" | "no" | "none" => {
            Err("this is a switch, and no file's name; write a path, or \"off\"".to_owned())
        }
        _ => Ok(StateFileSetting::Named(folder.join(text))),
    })
}

fn url() -> Kind<Option<Secret>> {
    Kind::new(Shape::Secret, |text| match text.split_once("://") {
        _ if text.eq_ignore_ascii_case("memory") => Ok(None),
        Some((scheme, rest)) if SCHEMES.contains(&&*scheme.to_lowercase()) && !rest.is_empty() => {
            Ok(Some(Secret(format!("{}://{rest}", scheme.to_lowercase()))))
        }
        _ => Err(format!(
            "this is not a store; write \"memory\", or a URL such as \"redis://127.0.0.1:6379\" \
             whose scheme is one of {}",
            SCHEMES.join(", ")
        )),
    })
}
