//! What `store.url` names.

use super::address::Address;
use super::tls::RedisTls;
use super::url_options::{UrlOptions, decode};
use crate::policy::StoreSettings;
use crate::store::error::StoreError;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Topology {
    Single,
    Sentinel { group: String },
    Cluster,
}

/// It has no `Debug`, so that a password can't reach a log.
#[derive(Clone, Default)]
pub(crate) struct RedisLogin {
    pub username: Option<String>,
    pub password: Option<String>,
    pub database: u32,
}

impl RedisLogin {
    pub(crate) fn is_given(&self) -> bool {
        self.username.is_some() || self.password.is_some()
    }
}

pub(crate) struct RedisTarget {
    pub topology: Topology,
    /// The server, the sentinels, or some nodes of the cluster. Never empty.
    pub seeds: Vec<Address>,
    pub login: RedisLogin,
    /// For sentinels that ask for one.
    pub sentinel_login: RedisLogin,
    pub tls: Option<RedisTls>,
    pub only_ipv6: Option<bool>,
}

/// No part of the URL is quoted, since a mistake can put the password anywhere in it.
fn bad_url(problem: &str) -> StoreError {
    StoreError(format!("store.url {problem}"))
}

impl RedisTarget {
    pub(crate) fn new(settings: &StoreSettings) -> Result<Self, StoreError> {
        let url = settings.url.as_ref().map_or("", |url| url.0.trim());
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let (transport, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
        if !matches!((transport, kind), ("redis" | "rediss", "" | "cluster" | "sentinel")) {
            return Err(bad_url(
                "must start with redis://, redis+cluster:// or redis+sentinel://, or rediss for TLS",
            ));
        }
        // A password may hold `@` or `?` as it is, on either side of the hosts.
        let own_login = ["?sentinel_", "&sentinel_"].iter().filter_map(|it| rest.find(it)).min();
        let login_end = rest[..own_login.unwrap_or(rest.len())].rfind('@');
        let (user, rest) = login_end.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let options = UrlOptions::parse(query).map_err(bad_url)?;
        let (topology, database) = parse_path(kind, path, options.database)?;

        let default_port = if kind == "sentinel" { 26379 } else { 6379 };
        let seeds = hosts.split(',').map(|host| parse_host(host.trim(), default_port));
        let seeds = seeds.collect::<Option<Vec<_>>>().ok_or_else(|| {
            bad_url("needs a host and an optional port, such as redis://cache.internal:6379")
        })?;
        if topology == Topology::Single && seeds.len() > 1 {
            return Err(bad_url("lists several hosts: use redis+cluster:// or redis+sentinel://"));
        }

        let (username, password) = user.split_once(':').unwrap_or((user, ""));
        let login = RedisLogin {
            username: settings.username.clone().or_else(|| decode(username)),
            password: settings.password.clone().map(|secret| secret.0).or_else(|| decode(password)),
            database,
        };
        let sentinel_login = sentinel_login(&options, &topology, &login)?;
        let tls = match transport == "rediss" || options.asks_for_tls {
            true => Some(RedisTls::new(settings, &seeds, !options.skips_verification)?),
            false => ensure_no_tls_key(settings).map(|()| None)?,
        };
        Ok(Self { topology, seeds, login, sentinel_login, tls, only_ipv6: options.only_ipv6 })
    }
}

fn parse_host(text: &str, default_port: u16) -> Option<Address> {
    let url = url::Url::parse(&format!("redis://{text}")).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
    Some(Address { host, port: url.port().unwrap_or(default_port) })
}

/// The path holds a Sentinel group's name, and then a database number.
fn parse_path(kind: &str, path: &str, option: Option<u32>) -> Result<(Topology, u32), StoreError> {
    let (topology, database) = match kind {
        "sentinel" => {
            let (group, database) = path.split_once('/').unwrap_or((path, ""));
            let group = decode(group).ok_or_else(|| {
                bad_url("must name the master, as in redis+sentinel://a:26379,b:26379/mymaster")
            })?;
            (Topology::Sentinel { group }, database)
        }
        "cluster" => (Topology::Cluster, path),
        _ => (Topology::Single, path),
    };
    let database = match database.trim_end_matches('/') {
        "" => option.unwrap_or(0),
        number => number.parse().map_err(|_| bad_url("may end only in a database number"))?,
    };
    if option.is_some_and(|option| option != database) {
        return Err(bad_url("names one database in its path and another in ?db"));
    }
    if topology == Topology::Cluster && database != 0 {
        return Err(bad_url("names a database, but a cluster has only database 0"));
    }
    Ok((topology, database))
}

fn sentinel_login(
    options: &UrlOptions,
    topology: &Topology,
    login: &RedisLogin,
) -> Result<RedisLogin, StoreError> {
    let own = RedisLogin {
        username: options.sentinel_username.clone(),
        password: options.sentinel_password.clone(),
        database: 0,
    };
    match topology {
        _ if !own.is_given() => Ok(RedisLogin { database: 0, ..login.clone() }),
        Topology::Sentinel { .. } => Ok(own),
        _ => Err(bad_url("has a login for sentinels, so it must start with redis+sentinel://")),
    }
}

/// Whoever sets one of these believes that the connection is encrypted.
fn ensure_no_tls_key(settings: &StoreSettings) -> Result<(), StoreError> {
    let keys = [
        ("ca_file", settings.ca_file.is_some()),
        ("tls_server_name", settings.tls_server_name.is_some()),
        ("tls_verify", settings.tls_verify == Some(true)),
        ("tls_cert", settings.tls_cert.is_some()),
    ];
    match keys.into_iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(bad_url(&format!("must start with rediss where store.{key} is set"))),
        None => Ok(()),
    }
}
