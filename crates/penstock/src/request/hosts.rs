//! The host names under which an application might route a request.

use http::header::HOST;
use smallvec::{SmallVec, smallvec};

use super::address::Peer;
use super::bad_part::BadPart;
use super::message::Message;
use super::route::bare_host;
use super::settings::ClientSettings;

pub(crate) type Hosts<'a> = SmallVec<[&'a str; 2]>;

/// Servers differ on whether the target's authority, `Host` or a proxy's word for it wins.
pub(crate) fn hosts<'a>(
    message: &Message<'a>,
    settings: &ClientSettings,
) -> Result<Hosts<'a>, BadPart> {
    let mut lines = message.headers.get_all(HOST).into_iter();
    let header = lines.next();
    if lines.any(|other| Some(other) != header) {
        return Err(BadPart::new("`Host` was sent twice with different values".to_owned()));
    }
    let header = header.and_then(|line| str::from_utf8(line.as_bytes()).ok());
    let mut hosts: Hosts<'a> = message.host.into_iter().chain(header).map(bare_host).collect();
    hosts.dedup();
    if hosts.is_empty() {
        hosts = smallvec![""];
    }
    let is_trusted = match message.peer {
        Peer::Socket(peer) => settings.trusts(peer),
        Peer::TrustedHop(_) => true,
        Peer::Client(_) => false,
    };
    if is_trusted {
        let listed =
            message.lines_of(&["x-forwarded-host"]).flat_map(|line| line.split([',', ' ']));
        add_ends(&mut hosts, listed);
        let pairs = message.lines_of(&["forwarded"]).flat_map(|line| line.split([',', ';']));
        add_ends(&mut hosts, pairs.filter_map(host_parameter));
    }
    Ok(hosts)
}

/// Of a list, Express and Laravel take the first, and Rails the last.
fn add_ends<'a>(hosts: &mut Hosts<'a>, listed: impl Iterator<Item = &'a str>) {
    let mut listed = listed.filter(|host| !host.is_empty());
    for host in listed.next().into_iter().chain(listed.last()).map(bare_host) {
        if !hosts.contains(&host) {
            hosts.push(host);
        }
    }
}

fn host_parameter(pair: &str) -> Option<&str> {
    let (name, value) = pair.split_once('=')?;
    name.trim().eq_ignore_ascii_case("host").then(|| value.trim().trim_matches('"'))
}
