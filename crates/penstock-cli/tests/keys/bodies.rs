//! `body:` keys in the proxy.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use testkit::{Connection, Process, Request, free_address, node};

use crate::store::{Store, tier};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const LARGEST_BODY: usize = 64 * 1024;

fn policy(limit: u32) -> String {
    tier(
        "account",
        limit,
        "key = 'body:email|lower'\nroutes = 'POST /login'\non_missing_key = 'skip'",
    )
}

fn login(content_type: &str, body: impl Into<Vec<u8>>) -> Request {
    Request::post("/login").header("Content-Type", content_type).body(body)
}

/// A login of `length` bytes that names its account last.
fn padded(length: usize) -> String {
    let login = r#"{"email":"victim"}"#;
    " ".repeat(length - login.len()) + login
}

fn in_chunks(body: &str) -> Request {
    let chunk =
        |bytes: &[u8]| format!("{:x}\r\n{}\r\n", bytes.len(), str::from_utf8(bytes).unwrap());
    let chunks: String = body.as_bytes().chunks(1000).chain([&[][..]]).map(chunk).collect();
    login(JSON, chunks).header("Transfer-Encoding", "chunked")
}

#[test]
fn the_body_is_counted_and_passed_on_unchanged() {
    let proxy = Store::Memory.proxy(&policy(4));
    let largest = padded(LARGEST_BODY);
    let multipart =
        "--b\r\nContent-Disposition: form-data; name=\"email\"\r\n\r\nvictim\r\n--b--\r\n";
    for (request, body) in [
        (login(JSON, &*largest), &*largest),
        (in_chunks(&largest), &largest),
        (login(FORM, "%65mail=Victim&a=%zz"), "%65mail=Victim&a=%zz"),
        (login("multipart/form-data; boundary=b", multipart), multipart),
    ] {
        assert_eq!(proxy.send(&request).status, 200);
        assert!(proxy.application.last().body == body.as_bytes());
    }
    assert_eq!(proxy.send(&login(FORM, "email=victim")).status, 429);
}

#[test]
fn only_routes_with_a_body_key_have_a_size_limit() {
    let proxy = Store::Memory.proxy(&policy(9));
    let large = padded(LARGEST_BODY + 1);
    assert_eq!(proxy.send(&login(JSON, &*large)).status, 413);
    assert_eq!(proxy.send(&in_chunks(&large)).status, 413);
    assert_eq!(proxy.application.count(), 0);
    assert_eq!(proxy.send(&Request::post("/upload").json(&large)).status, 200);
}

#[test]
fn a_body_tier_displaces_a_fallback_that_would_refuse() {
    let keyed = "fallback = true\nkey = 'header:x-key'\non_missing_key = 'refuse'";
    let proxy = Store::Memory.proxy(&(tier("keyed", 9, keyed) + &policy(2)));
    assert_eq!(proxy.allowance(&login(FORM, "email=victim")), 2);
    assert_eq!(proxy.get("/").status, 400);
}

#[test]
fn a_client_that_waits_for_100_continue_gets_it() {
    let proxy = Store::Memory.proxy(&policy(1));
    let mut connection = Connection::open(proxy.address);
    let head = Request::post("/login").header("Expect", "100-continue").header("Content-Length", 7);
    connection.write_request(&head).unwrap();
    assert_eq!(connection.read_head().unwrap().status, 100);
    connection.write("email=a").unwrap();
    assert_eq!(connection.read_response().unwrap().number("x-ratelimit-remaining"), 0);
}

#[test]
#[ignore = "needs node"]
fn no_spelling_that_express_understands_reaches_it_uncounted() {
    let express = free_address();
    let mut command = node("crates/penstock-cli/tests/keys/express-login.mjs");
    let _express = Process::serve(command.arg(express.port().to_string()), express);
    let upstream = format!("http://{express}");
    let penstock = Store::Memory.launch(&policy(1)).args(&["--upstream", &upstream]).start();
    assert_eq!(penstock.send(&login(FORM, "email=victim")).text(), "victim");

    let plain = r#"{"email":"victim"}"#;
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let utf16: Vec<u8> = plain.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (request, status) in [
        (login(JSON, r#"{"\u0065mail":" VICTIM\n"}"#), 429),
        (login(JSON, format!("\u{feff}{plain}")), 429),
        (login(JSON, r#"{"__proto__":{"email":"victim"}}"#), 429),
        (login("text/plain", plain), 429),
        (login("application/vnd.api+json", plain), 429),
        (login(FORM, "a=1&[email]=victim"), 429),
        (login(FORM, "\u{feff}email=victim"), 429),
        (Request::post("/login?email=victim"), 429),
        (Request::post("/login?email=victim").json(r#"{"email":"decoy"}"#), 400),
        (login(JSON, r#"{"email":"decoy","email":"victim"}"#), 400),
        (login(JSON, r#"{"email":["victim"]}"#), 400),
        (login(FORM, "email[]=victim"), 400),
        (login(FORM, r#"{"email":"decoy","pad":"&email=victim&"}"#), 400),
        (login(JSON, plain).header("Content-Type", FORM), 400),
        (login(JSON, padded(LARGEST_BODY + 1)), 413),
        (login(JSON, gzip.finish().unwrap()).header("Content-Encoding", "gzip"), 415),
        (login("application/json; charset=utf-16le", utf16), 415),
        (login("application/json; charset=utf-7", r#"{"email":"+AHY-ictim"}"#), 415),
    ] {
        assert_eq!(request.send(express).text(), "victim", "{request:?}");
        assert_eq!(penstock.send(&request).status, status, "{request:?}");
    }
}
