//! `[server]`, `[gateway]` and `[admin]`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use http::Uri;
use penstock::internal::reader::{
    Kind, Shape, Table, addresses, choice, duration, file, flag, number,
};
use penstock::internal::{Secret, Settings};

use super::settings::{AdminSettings, GatewaySettings, OwnTables, ServerSettings, UpstreamHost};

pub(super) fn server(table: &mut Table<'_, '_>, settings: &Settings) -> ServerSettings {
    let mut server = ServerSettings::default();
    let help = "The proxy's address and port. Default: 127.0.0.1:8080.";
    table.set(&mut server.listen, "listen", socket(), help);
    let help = "The application's URL, or several to take in turn. Without it no proxy runs.";
    server.upstream = table.list("upstream", upstream(), help).unwrap_or_default();
    let help = "A PEM file of the authorities that an https upstream is checked against.";
    server.upstream_ca_file = table.one("upstream_ca_file", file(table), help);
    let hosts = choice(&[("client", UpstreamHost::Client), ("upstream", UpstreamHost::Upstream)]);
    let help = "Whose name the upstream gets in Host: the one that the client sent, or its own. \
                Default: client.";
    table.set(&mut server.upstream_host, "upstream_host", hosts, help);
    let help = "Whether field names keep their spelling on HTTP/1, both ways. Default: false.";
    table.set(&mut server.preserve_header_case, "preserve_header_case", flag(), help);
    let help = "Threads that serve requests. Default: one for each CPU.";
    server.workers = table.one("workers", number(1..=1_024), help);
    let help = "A PEM file with the proxy's certificate chain. Turns on TLS, with tls_key.";
    server.tls_cert = table.one("tls_cert", file(table), help);
    server.tls_key = table.one("tls_key", file(table), "A PEM file with the key of tls_cert.");
    let help =
        "Whether trusted proxies' connections start with a PROXY protocol header. Default: false.";
    table.set(&mut server.proxy_protocol, "proxy_protocol", flag(), help);
    timeouts(table, &mut server);

    let connections = || number(1..=100_000_000);
    let help =
        "The most client connections open at once. Default: what descriptors and memory allow.";
    server.max_connections = table.one("max_connections", connections(), help);
    let help =
        "The most connections open at once from one address. Default: half of all, up to 10000.";
    let key = "max_connections_per_address";
    server.max_connections_per_address = table.one(key, connections(), help);
    let help = "The most bytes read for a `body:` key or a prompt. A larger body gets 413. \
                Default: 65536, or 32 MiB where a tier reads prompts or body:model.";
    if super::usage::reads_prompts(settings) {
        server.max_keyed_body = penstock::Request::MAX_PROMPT;
    }
    table.set(&mut server.max_keyed_body, "max_keyed_body", number(1..=64 << 20), help);

    match (&server.tls_cert, &server.tls_key) {
        _ if !table.is_sound() => {}
        (Some(_), None) => table.refuse("tls_cert", "it has no key; set tls_key too"),
        (None, Some(_)) => table.refuse("tls_key", "it has no certificate; set tls_cert too"),
        _ => {}
    }
    server
}

fn timeouts(table: &mut Table<'_, '_>, server: &mut ServerSettings) {
    let help = "How long a client may take to send a request's head. Default: 10s.";
    table.set(&mut server.header_timeout, "header_timeout", duration(1), help);
    let help = "How long a body may stall, and all that one read for a key may take. Default: 60s.";
    table.set(&mut server.body_timeout, "body_timeout", duration(1), help);
    let help = "How long a connection may idle between requests. Default: 75s.";
    table.set(&mut server.idle_timeout, "idle_timeout", duration(1), help);
    let help = "How long connecting to the upstream may take. Default: 5s.";
    table.set(&mut server.connect_timeout, "connect_timeout", duration(1), help);
    let help = "How long the upstream may take to send a response's head. Default: 60s.";
    table.set(&mut server.upstream_timeout, "upstream_timeout", duration(1), help);
    let help = "After SIGTERM, how long to go on accepting while /readyz fails. Default: 0s.";
    table.set(&mut server.shutdown_delay, "shutdown_delay", duration(0), help);
    let help = "After shutdown_delay, how long requests get to finish. Default: 25s.";
    table.set(&mut server.drain_timeout, "drain_timeout", duration(0), help);
}

pub(super) fn gateway(table: &mut Table<'_, '_>) -> GatewaySettings {
    let help = "The decision service's address and port. Without it the service is off.";
    let listen = table.one("listen", socket(), help);
    let help = "Addresses and CIDRs that may ask it. Default: loopback.";
    let callers = addresses(table, "callers", help);
    let help = "How long your gateway waits for an answer, which bounds max_wait. Default: 5s.";
    let timeout = table.one("timeout", duration(1), help);
    let usual = GatewaySettings::default();
    let callers = callers.unwrap_or(usual.callers);
    GatewaySettings { listen, callers, timeout: timeout.unwrap_or(usual.timeout) }
}

pub(super) fn admin(table: &mut Table<'_, '_>) -> AdminSettings {
    let token = Kind::new(Shape::Secret, |text| match text.bytes().all(|b| b.is_ascii_graphic()) {
        true => Ok(Secret(text.to_owned())),
        false => Err("it can't be sent as a bearer token; use ASCII without spaces".to_owned()),
    });
    let help = "The admin listener's address and port. Without it the listener is off.";
    let listen = table.one("listen", socket(), help);
    let help =
        "The admin API's bearer token. Without it only /metrics, /healthz and /readyz are served.";
    AdminSettings { listen, token: table.one("token", token, help) }
}

/// What spans several tables.
pub(super) fn refuse_clashes(root: &mut Table<'_, '_>, own: &OwnTables, settings: &Settings) {
    let server = &own.server;
    if server.proxy_protocol && settings.clients.trusted_proxies.is_empty() && root.is_sound() {
        let message = "it needs clients.trusted_proxies; list the peers that may send the header";
        root.refuse("server.proxy_protocol", message);
    }
    let listeners = [
        ("server.listen", (!server.upstream.is_empty()).then_some(server.listen)),
        ("gateway.listen", own.gateway.listen),
        ("admin.listen", own.admin.listen),
    ];
    let mut taken: Vec<(&str, SocketAddr)> = Vec::new();
    for (key, own) in listeners.into_iter().filter_map(|(key, own)| Some((key, own?))) {
        if let Some((other, _)) = taken.iter().find(|(_, its)| takes(*its, own) || takes(own, *its))
        {
            root.refuse(key, format!("{other} has port {} too; give each its own", own.port()));
        }
        taken.push((key, own));
    }
    let mut upstreams =
        server.upstream.iter().filter_map(|url| parse_socket(url.authority()?.as_str()));
    let is_here = |to: SocketAddr| to.ip().is_loopback() || to == server.listen;
    if upstreams.any(|to| is_here(to) && takes(server.listen, to)) {
        let problem =
            format!("it is the proxy's own address, {}, so requests would loop", server.listen);
        root.refuse(
            "server.upstream",
            format!("{problem}; name the application, or change server.listen"),
        );
    }
}

/// Where this machine reaches a listener, which may be bound to every address.
pub fn reachable(mut listener: SocketAddr) -> SocketAddr {
    if listener.ip().is_unspecified() {
        listener.set_ip(match listener {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    listener
}

/// Whether a listener on `own` gets the connections to `other`.
fn takes(own: SocketAddr, other: SocketAddr) -> bool {
    let is_wider = own.ip().is_unspecified() && own.is_ipv4() == other.is_ipv4();
    own.port() != 0 && own.port() == other.port() && (own.ip() == other.ip() || is_wider)
}

fn parse_socket(text: &str) -> Option<SocketAddr> {
    text.to_ascii_lowercase().replacen("localhost:", "127.0.0.1:", 1).parse().ok()
}

fn socket() -> Kind<SocketAddr> {
    Kind::new(Shape::Text, |text| {
        parse_socket(text).ok_or_else(|| {
            let port =
                text.rsplit(':').next().and_then(|port| port.parse().ok()).unwrap_or(8080_u16);
            format!(
                "this is not an address and a port; write \"127.0.0.1:{port}\" for this machine \
                 alone, or \"0.0.0.0:{port}\" or \"[::]:{port}\" for every interface"
            )
        })
    })
}

fn upstream() -> Kind<Uri> {
    const EXAMPLE: &str = "write a scheme, a host and a port, such as \"http://127.0.0.1:4000\"";
    Kind::new(Shape::Text, |text| {
        let url: Uri = text.parse().unwrap_or_default();
        let (host, authority) =
            (url.host().unwrap_or(""), url.authority().map_or("", |a| a.as_str()));
        let problem = if !matches!(url.scheme_str(), Some("http" | "https")) || host.is_empty() {
            "this is not an http or https URL"
        } else if authority.contains('@') {
            "an upstream has no user or password"
        } else if authority != host && matches!(url.port_u16(), None | Some(0)) {
            "its port is not a number from 1 to 65535"
        } else if url.path() != "/" || url.query().is_some() {
            "an upstream has no path or query, since each request keeps its own"
        } else {
            return Ok(url);
        };
        Err(format!("{problem}; {EXAMPLE}"))
    })
}
