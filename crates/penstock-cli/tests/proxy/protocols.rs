//! HTTP versions, TLS and the PROXY protocol.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};
use testkit::{Authority, Connection, Process, Request, Upstream, free_address, node, run, tool};

use crate::{is_closed, node_upstream, proxy_to};

const BEHIND_BALANCER: &str =
    "[clients]\ntrusted_proxies = [\"127.0.0.1\"]\n[server]\nproxy_protocol = true\n";

pub fn http2(url: &str, scene: &str) -> Value {
    run(node("crates/penstock-cli/tests/proxy/http2.mjs").args([url, scene])).json()
}

#[test]
fn an_http_1_0_client_needs_no_host_and_gets_no_chunks() {
    let upstream = Upstream::raw(|_, mut stream| {
        stream
            .write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n")
    });
    let proxy = proxy_to(&upstream.url(), "");
    let mut client = Connection::open(proxy.address);
    client.write("GET / HTTP/1.0\r\n\r\n").unwrap();
    let response = String::from_utf8(client.read_to_end().unwrap()).unwrap();
    assert!(response.starts_with("HTTP/1.0 200") && response.ends_with("\r\n\r\nok"), "{response}");
    assert_eq!(upstream.last().header("host"), Some(&*upstream.address.to_string()));
}

#[test]
fn an_http_1_0_upstream_does_not_end_the_client_s_connection() {
    let upstream = Upstream::raw(|_, mut stream| {
        stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nuntil the close")?;
        Err(std::io::ErrorKind::Other.into())
    });
    let proxy = proxy_to(&upstream.url(), "");
    let mut client = Connection::open(proxy.address);
    for _ in 0..2 {
        assert_eq!(client.send(&Request::get("/")).text(), "until the close");
    }
}

#[test]
fn a_head_response_keeps_its_length_and_its_connections() {
    let upstream = Upstream::start();
    let proxy = proxy_to(&upstream.url(), "");
    let mut client = Connection::open(proxy.address);
    assert_eq!(client.send(&Request::new("HEAD", "/")).number("content-length"), 2);
    assert_eq!(client.send(&Request::get("/")).text(), "ok");
    assert_eq!(upstream.last().connection, 0);
}

#[test]
#[ignore = "needs curl"]
fn http_2_gets_no_body_for_head_and_only_lengths_that_it_allows() {
    let upstream = Upstream::raw(|request, mut stream| {
        let rest = match &*request.target {
            "/empty" => "204 No Content\r\nContent-Length: 2\r\n\r\n",
            _ => "200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nok",
        };
        write!(stream, "HTTP/1.1 {rest}")
    });
    let closed = "[[tier]]\nname = \"closed\"\nlimit = 0\nwindow = \"1h\"\nroutes = [\"/closed\"]";
    let proxy = proxy_to(&upstream.url(), closed);
    for (flag, path, expected) in
        [("--head", "closed", "429 0"), ("--get", "empty", "204 0"), ("--get", "twice", "200 2")]
    {
        let mut curl = tool("curl");
        curl.args(["-sS", "--noproxy", "*", "--http2-prior-knowledge", "-o", "/dev/null", flag]);
        curl.args(["-w", "%{http_code} %{size_download}"]);
        assert_eq!(run(curl.arg(format!("http://{}/{path}", proxy.address))).stdout, expected);
    }
}

#[test]
fn nothing_but_a_websocket_can_become_a_tunnel() {
    let upstream = Upstream::raw(|_, mut stream| {
        stream.write_all(b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n")
    });
    let proxy = proxy_to(&upstream.url(), "");
    let connect = proxy.send(&Request::new("CONNECT", &upstream.address.to_string()));
    assert_eq!((connect.status, upstream.count()), (405, 0));
    assert!(connect.header("allow").is_some());

    let upgrade = |to| {
        Request::get("/").header("Connection", "Upgrade, HTTP2-Settings").header("Upgrade", to)
    };
    assert_eq!(proxy.send(&upgrade("h2c").header("HTTP2-Settings", "AAMAAABk")).status, 502);
    assert_eq!(
        (upstream.last().header("upgrade"), upstream.last().header("http2-settings")),
        (None, None)
    );
    assert_eq!(proxy.send(&upgrade("h2c, WebSocket")).status, 502);
    assert_eq!(upstream.last().header("upgrade"), Some("websocket"));
}

#[test]
#[ignore = "needs curl and openssl"]
fn curl_gets_the_version_that_it_offers_over_tls() {
    let (upstream, authority) = (Upstream::start(), Authority::create());
    let issued = authority.issue("proxy");
    let tables = format!("[server]\ntls_cert = {:?}\ntls_key = {:?}", issued.cert, issued.key);
    let proxy = proxy_to(&upstream.url(), &tables);
    let host = format!("localhost:{}", proxy.address.port());
    for (flag, version) in [("--http2", "2"), ("--http1.1", "1.1"), ("--http1.0", "1")] {
        let mut curl = tool("curl");
        curl.args(["-sS4", flag, "-d", "hello", "-w", " %{http_version}", "--cacert"])
            .arg(&authority.root);
        let output = run(curl.arg(format!("https://{host}/x?y"))).success();
        assert_eq!(output.trim_end_matches(".0"), format!("ok {version}"));
        let received = upstream.last();
        assert_eq!((&*received.target, &*received.body), ("/x?y", &b"hello"[..]));
        assert_eq!(received.header("host"), Some(&*host));
        assert_eq!(received.header("x-forwarded-proto"), Some("https"));
    }
}

#[test]
#[ignore = "needs node"]
fn http_2_messages_keep_their_meaning() {
    let (_node, upstream) = node_upstream();
    let proxy = proxy_to(&upstream, "");
    let seen = http2(&proxy.url(""), "messages");
    assert_eq!(seen["received"]["headers"]["cookie"], "a=1; b=2");
    assert_eq!(seen["received"]["length"], 5, "the body of a GET of unknown length");
    assert_eq!(seen["received"]["trailers"], json!({"x-sum": "5"}));
    assert_eq!(seen["trailers"], json!({"x-checksum": "abc"}));
    assert_eq!(seen["streams"], 256);
    assert_eq!(http2(&proxy.url(""), "cancelling"), json!({"mixedUp": 0}));
}

#[test]
#[ignore = "needs haproxy, curl and openssl"]
fn haproxy_names_the_client_in_either_version_even_under_tls() {
    let (upstream, authority) = (Upstream::start(), Authority::create());
    let issued = authority.issue("proxy");
    let tables =
        format!("{BEHIND_BALANCER}tls_cert = {:?}\ntls_key = {:?}", issued.cert, issued.key);
    let proxy = proxy_to(&upstream.url(), &tables);
    for (option, client) in [("send-proxy", "127.0.0.5"), ("send-proxy-v2", "127.0.0.6")] {
        let (front, config) = (free_address(), proxy.folder().join("haproxy.cfg"));
        let timeouts = "timeout connect 30s\n timeout client 30s\n timeout server 30s";
        let section = format!("listen front\n mode tcp\n {timeouts}\n bind {front}");
        fs::write(&config, format!("{section}\n server one {} {option}\n", proxy.address)).unwrap();
        let _haproxy = Process::serve(tool("haproxy").arg("-f").arg(&config), front);

        let mut curl = tool("curl");
        curl.args([
            "-isS",
            "--interface",
            client,
            "-H",
            "X-Forwarded-For: 203.0.113.9",
            "--cacert",
        ]);
        let response = run(curl.arg(&authority.root).arg(format!("https://{front}/"))).success();
        assert!(response.contains("x-ratelimit-remaining: 999999999"), "{response}");
        assert_eq!(upstream.last().header("x-forwarded-for"), Some(client));
    }
}

#[test]
fn a_proxy_header_is_required_of_trusted_peers_and_believed_of_no_others() {
    const LINE: &str = "PROXY TCP6 2001:db8::7 2001:db8::1 1234 80\r\n";
    let upstream = Upstream::start();
    let proxy = proxy_to(&upstream.url(), BEHIND_BALANCER);
    let send = |peer: &str, header: &[u8]| {
        let mut client = Connection::connect(proxy.address, peer.parse().ok()).unwrap();
        header.chunks(3).try_for_each(|piece| client.write(piece)).ok()?;
        let status = client.try_send(&Request::get("/")).ok()?.status;
        Some((status, upstream.last().header("x-forwarded-for")?.to_owned()))
    };
    assert_eq!(send("127.0.0.1", LINE.as_bytes()), Some((200, "2001:db8::7".into())));
    assert_eq!(send("127.0.0.1", b"PROXY UNKNOWN\r\n"), Some((200, "127.0.0.1".into())));
    assert_eq!(
        send("127.0.0.1", b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0"),
        Some((200, "127.0.0.1".into()))
    );
    assert_eq!(send("127.0.0.2", b""), Some((200, "127.0.0.2".into())));
    assert!(matches!(send("127.0.0.2", LINE.as_bytes()), Some((400, _)) | None));
    assert_eq!(send("127.0.0.1", b""), None);
    assert_eq!(send("127.0.0.1", b"PROXY TCP4 1.2.3 4.5.6.7 1 2\r\n"), None);
    assert_eq!(upstream.count(), 4);
    proxy.process.wait_for_output("no valid PROXY protocol header");

    let mut endless = Connection::open(proxy.address);
    endless.write(format!("PROXY {}", "x".repeat(200))).unwrap();
    assert!(is_closed(&mut endless));
}
