//! What people put before and after the combined format, which only its looks can explain.

use std::iter::successors;
use std::net::{IpAddr, SocketAddr};

use penstock::internal::is_private;

use super::request::{address, peer_and_hops};

/// Systems give the ports from here up to outgoing connections.
const FIRST_CLIENT_PORT: u16 = 32768;
const FIRST_USER_PORT: u16 = 1024;
const MOST_LABELS: usize = 3;

/// What comes before the time: `[prefix] [host | hops] peer ident user`.
pub struct Head<'a> {
    pub host: &'a [u8],
    pub peer: IpAddr,
    pub hops: &'a [u8],
}

impl<'a> Head<'a> {
    /// The peer is the address before the ident's `-`, or else the first that no other follows.
    pub fn parse(mut rest: &'a [u8]) -> Option<Self> {
        let (mut before, mut best): (&[u8], _) = (&[], None);
        while !rest.is_empty() {
            let (word, after) = split_list(rest);
            if let Some((peer, hops)) = peer_and_hops(bare(word)).or_else(|| labelled(word, after))
            {
                let head = Self::after(bare(before), peer, hops);
                let next = bare(split_list(after).0);
                if next == b"-" {
                    return Some(head);
                }
                best = best.or_else(|| peer_and_hops(next).is_none().then_some(head));
            }
            (before, rest) = (word, after);
        }
        best
    }

    /// An address before the peer is a virtual host or a forwarded client. It is offered as both,
    /// since only a policy that trusts the peer takes it for the client.
    fn after(before: &'a [u8], peer: IpAddr, hops: &'a [u8]) -> Self {
        if before.is_empty() {
            return Self { host: &[], peer, hops };
        }
        // Collectors put `nginx[12]:` and `web-1 |` first.
        let is_host = before.last().is_some_and(|last| last.is_ascii_alphanumeric())
            || (before.ends_with(b"]") && address(before).is_some());
        let is_forwarded = match looks(before).filter(|_| hops.is_empty()) {
            // Before a public address, it is the proxy or the server.
            Some(Looks::Private | Looks::PrivateWithClientPort) => is_private(peer),
            other => other.is_some(),
        };
        Self {
            host: if is_host && !before.contains(&b',') { before } else { &[] },
            peer,
            hops: if is_forwarded { before } else { hops },
        }
    }
}

/// The peer in `INFO:werkzeug:203.0.113.7 -`, as Python's logging and `grep` label a line.
fn labelled<'a>(word: &'a [u8], after: &[u8]) -> Option<(IpAddr, &'a [u8])> {
    let rests = (1..=MOST_LABELS)
        .filter_map(|labels| word.splitn(labels + 1, |&it| it == b':').nth(labels));
    rests.filter(|_| after.starts_with(b" - ")).find_map(peer_and_hops)
}

/// Among the fields past the standard ones and the head's `hops`, the first that looks most like
/// `X-Forwarded-For`. The head comes last, since its address may be the host that was asked for.
pub fn forwarded_in<'a>(tail: &'a [u8], hops: &'a [u8]) -> &'a [u8] {
    if tail.is_empty() {
        return hops;
    }
    let fields = successors(next_field(tail), |(_, rest)| next_field(rest)).map(|(field, _)| field);
    let lists = fields.chain([hops]).filter_map(|field| Some((looks(field)?, field)));
    lists.min_by_key(|(looks, _)| *looks).map_or(hops, |(_, field)| field)
}

/// What a list's likeliest client looks like, likeliest first. Logs name the upstream with its
/// port, but Azure's gateways and IIS forward the client with one too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Looks {
    Public,
    PublicWithClientPort,
    Private,
    PrivateWithClientPort,
    PublicWithUserPort,
}

/// `None` where a field is no list of forwarded addresses.
fn looks(field: &[u8]) -> Option<Looks> {
    let hops = str::from_utf8(field).ok()?.rsplit(',').map(str::trim);
    hops.map_while(address_and_port).filter_map(hop_looks).min()
}

fn address_and_port(hop: &str) -> Option<(IpAddr, Option<u16>)> {
    let with_port = || hop.parse::<SocketAddr>().ok().map(|it| (it.ip(), Some(it.port())));
    let (address, port) = hop.parse::<IpAddr>().ok().map(|it| (it, None)).or_else(with_port)?;
    Some((address.to_canonical(), port))
}

fn hop_looks((address, port): (IpAddr, Option<u16>)) -> Option<Looks> {
    match (is_private(address), port) {
        (false, None) => Some(Looks::Public),
        (true, None) => Some(Looks::Private),
        _ if address.is_loopback() => None,
        (false, Some(FIRST_CLIENT_PORT..)) => Some(Looks::PublicWithClientPort),
        (true, Some(FIRST_CLIENT_PORT..)) => Some(Looks::PrivateWithClientPort),
        (false, Some(FIRST_USER_PORT..)) => Some(Looks::PublicWithUserPort),
        _ => None,
    }
}

/// The value of `word`, `"some words"` or `name=` before either, and what follows it.
fn next_field(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (word, past_word) = split_list(text);
    let Some(quote) = word.iter().position(|&byte| byte == b'"') else {
        let value = word.rsplit(|&byte| byte == b'=').next()?;
        return (!word.is_empty()).then_some((value, past_word));
    };
    let quoted = &text.trim_ascii_start()[quote + 1..];
    let is_end = |at: &usize| {
        quoted[*at] == b'"'
            && !quoted[..*at].ends_with(b"\\")
            && quoted.get(at + 1).is_none_or(u8::is_ascii_whitespace)
    };
    let end = (0..quoted.len()).find(is_end)?;
    Some((&quoted[..end], &quoted[end + 1..]))
}

/// The first word and the rest. A space after a comma does not end the word.
fn split_list(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    let end = text.windows(2).position(|pair| pair[1].is_ascii_whitespace() && pair[0] != b',');
    text.split_at(end.map_or(text.len(), |last| last + 1))
}

fn bare(word: &[u8]) -> &[u8] {
    match word {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] | [b'(', inner @ .., b')'] => inner,
        _ => word,
    }
}
