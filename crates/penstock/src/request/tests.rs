use std::borrow::Cow;

use http::{HeaderMap, HeaderName};

use super::*;

fn behind(proxies: &str) -> ClientSettings {
    let trusted_proxies = proxies.split(',').map(|text| parse_network(text).unwrap()).collect();
    ClientSettings { trusted_proxies, ..Default::default() }
}

fn headers(lines: &[(&'static str, &str)]) -> HeaderMap {
    let line = |&(name, value): &(_, &str)| (HeaderName::from_static(name), value.parse().unwrap());
    lines.iter().map(line).collect()
}

/// The client of a request from 10.0.0.1, with a `?` where it isn't known.
fn client_of(
    peer: fn(std::net::IpAddr) -> Peer,
    settings: &ClientSettings,
    lines: &[(&'static str, &str)],
) -> String {
    let client = ClientAddress::resolve(peer([10, 0, 0, 1].into()), &headers(lines), settings);
    format!("{}{}", client.address, if client.is_known { "" } else { "?" })
}

const XFF: &str = "x-forwarded-for";

#[test]
fn the_header_is_read_from_the_right_up_to_the_first_untrusted_address() {
    for (line, client) in [
        ("203.0.113.7", "203.0.113.7"),
        ("1.1.1.1, 203.0.113.7", "203.0.113.7"),
        ("\"junk, 203.0.113.7:1111", "203.0.113.7"),
        ("::ffff:203.0.113.7 , 10.0.0.2", "203.0.113.7"),
        ("[2001:db8::1]:443", "2001:db8::1"),
        ("10.0.0.3, 10.0.0.2", "10.0.0.3"),
        ("1.1.1.1, unknown, 10.0.0.2", "10.0.0.2?"),
        ("1.1.1.1,", "10.0.0.1?"),
    ] {
        assert_eq!(
            client_of(Peer::Socket, &behind("10.0.0.0/8"), &[(XFF, line)]),
            client,
            "{line}"
        );
        assert_eq!(client_of(Peer::Socket, &behind("10.9.0.0/16"), &[(XFF, line)]), "10.0.0.1?");
    }
    let lines = [(XFF, "1.1.1.1"), (XFF, "203.0.113.7"), (XFF, "10.0.0.2")];
    assert_eq!(client_of(Peer::Socket, &behind("10.0.0.0/8"), &lines), "203.0.113.7");
}

#[test]
fn trusted_hops_count_from_the_right() {
    let settings = ClientSettings { trusted_hops: 2, ..Default::default() };
    let lines = [(XFF, "1.1.1.1, 203.0.113.7, 198.51.100.1")];
    assert_eq!(client_of(Peer::Socket, &settings, &lines), "203.0.113.7");
    assert_eq!(client_of(Peer::TrustedHop, &settings, &lines), "203.0.113.7");
    assert_eq!(client_of(Peer::Socket, &settings, &[]), "10.0.0.1");
}

#[test]
fn forwarded_follows_its_quoting() {
    let settings = ClientSettings { address_header: http::header::FORWARDED, ..behind("10.0.0.1") };
    for (line, client) in [
        ("for=1.1.1.1, proto=https;For=203.0.113.7", "203.0.113.7"),
        (r#"for="[2001:db8::1]:4711""#, "2001:db8::1"),
        (r#"for="1.1.1.1, for=203.0.113.7"#, "203.0.113.7"),
        (r#"for=203.0.113.7;host="x,for=1.1.1.1;a=\"""#, "203.0.113.7"),
        ("for=203.0.113.7;for=1.1.1.1", "10.0.0.1?"),
        ("for=_hidden", "10.0.0.1?"),
    ] {
        let lines = [("forwarded", line), (XFF, "9.9.9.9")];
        assert_eq!(client_of(Peer::Socket, &settings, &lines), client, "{line}");
    }
}

#[test]
fn a_gateway_vouches_for_one_hop_only() {
    let cloudflare = ClientSettings {
        address_header: HeaderName::from_static("cf-connecting-ip"),
        ..behind("198.51.100.1")
    };
    let from = |hop| [(XFF, hop), ("cf-connecting-ip", "1.1.1.1")];
    assert_eq!(client_of(Peer::TrustedHop, &cloudflare, &from("203.0.113.7")), "203.0.113.7");
    assert_eq!(client_of(Peer::TrustedHop, &cloudflare, &from("198.51.100.1")), "1.1.1.1");
    assert_eq!(client_of(Peer::TrustedHop, &cloudflare, &[]), "10.0.0.1?");
}

#[test]
fn the_longest_prefix_wins_within_one_family() {
    let entry = |(text, value)| (parse_network(text).unwrap(), value);
    let entries = [("10.0.0.0/8", 8), ("::ffff:10.1.0.0/112", 16), ("::/0", 0)];
    let map: AddressMap<u8> = entries.into_iter().map(entry).collect();
    let get = |text: &str| map.get(text.parse().unwrap()).copied();
    assert_eq!(
        [get("10.1.2.3"), get("::ffff:10.2.0.1"), get("11.0.0.1")],
        [Some(16), Some(8), None]
    );
}

fn spec(parts: &[&str]) -> KeySpec {
    KeySpec::new(parts.iter().map(|part| part.parse().unwrap()).collect()).unwrap()
}

fn id(written: &str, parts: &[&str]) -> Option<String> {
    written.parse::<WrittenKey>().unwrap().id_in(&spec(parts), 56).map(|id| id.to_string())
}

/// Stores keep these, so they may never change.
#[test]
fn ids_are_stable() {
    assert_eq!(id("203.0.113.7", &["ip"]).unwrap(), "0000042000000000cb007107");
    assert_eq!(id("2001:db8:1:2ff::9", &["ip"]).unwrap(), "0000063820010db800010200");
    assert_eq!(
        id("header:X-Api-Key=abc", &["header:x-api-key"]).unwrap(),
        "5e0c630aedca7e9dc0c8553f"
    );
    assert_eq!(
        id("ip=203.0.113.7&body:email=A@x.org", &["body:email|lower", "ip"]).unwrap(),
        "893e4170cfa010b56f9bbbf3"
    );
}

#[test]
fn no_two_lists_of_values_share_an_id() {
    let two = spec(&["attr:a", "attr:b"]);
    let id = |a: &str, b: &str| two.id(&[Cow::from(a.as_bytes()), Cow::from(b.as_bytes())]);
    assert_ne!(id("ab", "c"), id("a", "bc"));
    assert_ne!(id("a&attr:b=b", "c"), id("a", "b&attr:b=c"));
    assert_ne!(spec(&["attr:a"]).id(&[b"x".into()]), spec(&["query:a"]).id(&[b"x".into()]));
}

#[test]
fn a_written_key_fits_only_a_tier_with_its_parts() {
    assert_eq!(id("attr:a=1", &["attr:b"]), None);
    assert_eq!(id("attr:a=1", &["attr:a", "route"]), None);
    assert_eq!(id("10.0.0.0/8", &["ip"]), None);
    let owner =
        "attr:a=1".parse::<WrittenKey>().unwrap().subject_in(&spec(&["route", "attr:a"]), 56);
    assert_eq!(owner.map(|id| id.to_string()), id("attr:a=1", &["attr:a"]));
}

#[test]
fn a_key_is_shown_in_a_form_that_reads_back_and_holds_no_secret() {
    for (part, value, shown) in [
        ("attr:user", "a=b", "attr:user=a=b"),
        ("attr:user", "a&ip=1.1.1.1", "id:"),
        ("attr:user", "line\nbreak", "id:"),
        ("bearer", "hunter2", "id:"),
    ] {
        let key = spec(&[part]).key(&[value.as_bytes().into()]);
        assert!(key.to_string().starts_with(shown), "{key}");
        assert_eq!(id(&key.to_string(), &[part]), Some(key.id.to_string()));
    }
    let written: WrittenKey = "cookie:sid=hunter2&x".parse().unwrap();
    assert_eq!(format!("{written:?}"), "cookie:sid=<secret>");
}

#[test]
fn an_unbracketed_port_is_no_part_of_an_address() {
    const CLOUDFRONT: &str = "cloudfront-viewer-address";
    for (name, line, client) in [
        (CLOUDFRONT, "2001:db8:a:0:0:0:0:1:50123", "2001:db8:a::1"),
        (CLOUDFRONT, "2001:db8::a:0:0:0:1:443", "2001:db8:0:a::1"),
        (CLOUDFRONT, "2001:db8::1:443", "2001:db8::1"),
        (CLOUDFRONT, "[2001:db8::1]:443", "2001:db8::1"),
        (CLOUDFRONT, "203.0.113.7:443", "203.0.113.7"),
        (CLOUDFRONT, "2001:db8::1:70000", "10.0.0.1?"),
        (XFF, "2001:db8:a:0:0:0:0:1:50123", "2001:db8:a::1"),
        (XFF, "2001:db8::1:443", "2001:db8::1:443"),
    ] {
        let address_header = HeaderName::from_static(name);
        let settings = ClientSettings { address_header, ..behind("10.0.0.1") };
        assert_eq!(client_of(Peer::Socket, &settings, &[(name, line)]), client, "{line}");
    }
}

#[test]
fn a_network_is_a_24_or_a_48() {
    let network = |written| id(written, &["network"]);
    for (one, same) in [
        ("network=203.0.113.0/24", "203.0.113.7"),
        ("network=203.0.113.200", "64:ff9b::203.0.113.7"),
        ("network=2001:db8:a::/48", "2001:db8:a:ffff::1"),
    ] {
        assert!(network(one).is_some() && network(one) == network(same), "{one}");
    }
    assert_ne!(network("203.0.113.7"), network("203.0.112.7"));
    assert_eq!([network("203.0.112.0/23"), network("64:ff9b::/96")], [None, None]);
    assert!("network=10.0.0.0/8".parse::<WrittenKey>().unwrap_err().contains("/24"));
}

#[test]
fn email_makes_one_value_of_an_accounts_spellings() {
    for (sent, counted) in [
        (" A nn\t@Example.com\u{1f}", "ann@example.com"),
        ("ann+a+b@example.com", "ann@example.com"),
        ("\u{ff21}nn\u{ff0b}x@example.com", "ann@example.com"),
        ("l\u{131}z@example.com", "liz@example.com"),
        ("E\u{301}ve@example.com", "\u{e9}ve@example.com"),
        ("+1555+x@sms.example", "+1555@sms.example"),
        ("C++ fan", "c++fan"),
    ] {
        assert_eq!(key::suffix::Suffix::Email.apply(sent), counted);
    }
}

#[test]
fn a_basic_name_is_read_only_where_every_decoder_agrees() {
    for (lines, name) in [
        (&["Basic YW5uOm9uZQ=="][..], Ok("ann")),
        (&["bASIC \t YW5uOm9uZR"], Ok("ann")),
        (&["Basic YW5uOm9-_ junk"], Ok("ann")),
        (&["Basic YW5u"], Ok("ann")),
        (&["Basic 6Tp4"], Ok("\u{e9}")),
        (&["Bearer YW5uOm9uZQ=="], Ok("")),
        (&["Basic YW.5uOm9uZQ=="], Err(400)),
        (&["Basic YW=5uOm9uZQ=="], Err(400)),
        (&["Basic YW", "5uOm9uZQ=="], Err(400)),
    ] {
        let lines: Vec<_> = lines.iter().map(|line| ("authorization", *line)).collect();
        let read = key::authorization::basic_users(&headers(&lines));
        let read = read.map(|names| names.concat()).map_err(|error| error.status.as_u16());
        assert_eq!(read, name.map(Vec::from), "{lines:?}");
    }
}
