//! Nothing that a client writes in a forwarding header changes the address it is counted under.

#![no_main]

use std::net::IpAddr;
use std::sync::LazyLock;

use http::{HeaderMap, HeaderValue};
use libfuzzer_sys::fuzz_target;
use penstock::adapter::parse_address;
use penstock::{Limiter, ManualClock, Peer, Request};

const CLIENT: [u8; 4] = [203, 0, 113, 7];
const PROXY: [u8; 4] = [10, 0, 0, 1];

/// Each header, and what two proxies in a row add to it.
const APPENDED: [(&str, &str); 4] = [
    ("x-forwarded-for", "203.0.113.7, 10.0.0.2"),
    ("x-forwarded-for", "[::ffff:203.0.113.7]:4711,10.0.0.2:80"),
    ("forwarded", "for=203.0.113.7, for=10.0.0.2"),
    ("forwarded", r#"For="203.0.113.7:4711";host="a,\"b;for=1.1.1.1", proto=https;for=10.0.0.2"#),
];

static CASES: LazyLock<Vec<(&str, &str, Limiter)>> = LazyLock::new(|| {
    let cases = ["trusted_proxies = ['10.0.0.0/8']", "trusted_hops = 2"].map(|trust| {
        APPENDED.map(|(header, appended)| {
            let tier = "[[tier]]\nname = 'a'\nlimit = 1\nwindow = '1s'";
            let policy = format!("[clients]\n{trust}\naddress_header = '{header}'\n{tier}");
            let limiter = Limiter::builder(policy.parse().unwrap()).clock(&ManualClock::at(0));
            (header, appended, limiter.build().unwrap())
        })
    });
    cases.concat()
});

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            let is_shared = matches!(v4.octets(), [100, 64..128, ..]);
            v4.is_loopback() || v4.is_private() || v4.is_link_local() || is_shared
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}

fuzz_target!(|sent: &[u8]| {
    if let Some(address) = str::from_utf8(sent).ok().and_then(parse_address) {
        assert_eq!(address, address.to_canonical());
        assert_eq!(parse_address(&address.to_string()), Some(address));
    }
    if HeaderValue::from_bytes(sent).is_err() {
        return;
    }
    let the_client = (CLIENT.into(), true);
    for (header, appended, limiter) in CASES.iter() {
        let resolve = |peer: [u8; 4], lines: &[&[u8]]| {
            let mut headers = HeaderMap::new();
            for line in lines {
                headers.append(*header, HeaderValue::from_bytes(line).unwrap());
            }
            let request =
                Request::new(&http::Method::GET, "/", &headers, Peer::Socket(peer.into()));
            let found = limiter.explain(&request);
            (found.client, found.is_client_known)
        };
        let on_one_line = [sent, b", ", appended.as_bytes()].concat();
        assert_eq!(resolve(PROXY, &[&on_one_line]), the_client);
        assert_eq!(resolve(PROXY, &[sent, appended.as_bytes()]), the_client);

        // From the proxy itself the header may say anything, but a bad entry never leads past a proxy.
        let (address, is_known) = resolve(PROXY, &[sent]);
        assert!(is_known || limiter.trusts(address) || is_private(address));
        if !limiter.trusts(IpAddr::from(CLIENT)) {
            assert_eq!(resolve(CLIENT, &[sent]), the_client);
        }
    }
});
