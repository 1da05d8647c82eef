//! Costs that the upstream's response reports.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::thread;

use flate2::Compression;
use flate2::write::GzEncoder;
use testkit::{
    Connection, Penstock, Received, Redis, Reply, Request, Signal, Upstream, wait_until,
};

use crate::Latch;

const TEXT: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"12345678\"}}]}\n\n";
const USAGE: &str = "data: {\"choices\":[],\"usage\":{\"total_tokens\":42}}\n\ndata: [DONE]\n\n";

fn recipe() -> String {
    testkit::manual::block("usage.md#costs-known-after-the-response", "toml")
}

fn policy(from: &str, tables: &str) -> String {
    format!(
        "{tables}\nusage.tokens = {{ from = '{from}', reserve = 100 }}\n\
         [[tier]]\nname = 'tpm'\nspends = 'tokens'\nlimit = 30_000\nwindow = '1h'\nkey = 'bearer'"
    )
}

/// It reserves ten tokens more than its cap.
fn chat(cap: u32) -> Request {
    let body = format!(r#"{{"model":"m","prompt":"{}","max_tokens":{cap}}}"#, "word".repeat(10));
    Request::post("/v1/chat/completions").bearer("ann").json(body)
}

/// Asks with a request that fails with no body, and so is refunded before its headers leave.
fn remaining(penstock: &Penstock) -> u64 {
    penstock.send(&chat(0).header("x-fail", 1)).number("x-ratelimit-remaining")
}

fn write_chunk(mut stream: &TcpStream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
}

/// Streams `X-Events` events, then its usage once the latch is open, in chunks of `X-Chunk` bytes.
fn model(latch: &Latch) -> Upstream {
    let latch = latch.clone();
    Upstream::raw(move |request: &Received, mut stream| {
        if request.header("x-fail").is_some() {
            return stream.write_all(b"HTTP/1.1 500 \r\nContent-Length: 0\r\n\r\n");
        }
        let number = |name, usual| request.header(name).map_or(usual, |it| it.parse().unwrap());
        let accepted = request.header("accept-encoding").unwrap_or_default();
        assert!(["gzip", "identity"].contains(&accepted), "{accepted}");
        let head = format!("Transfer-Encoding: chunked\r\nContent-Encoding: {accepted}");
        stream.write_all(format!("HTTP/1.1 200 \r\n{head}\r\n\r\n").as_bytes())?;
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        for part in [&TEXT.repeat(number("x-events", 1)), USAGE] {
            gzip.write_all(part.as_bytes())?;
            if part == USAGE {
                latch.wait();
                gzip.try_finish()?;
            } else {
                gzip.flush()?;
            }
            let packed = std::mem::take(gzip.get_mut());
            let bytes = if accepted == "gzip" { &packed } else { part.as_bytes() };
            bytes.chunks(number("x-chunk", 1 << 20)).try_for_each(|it| write_chunk(stream, it))?;
        }
        stream.write_all(b"0\r\n\r\n")
    })
}

fn open_model() -> Upstream {
    let latch = Latch::default();
    latch.open();
    model(&latch)
}

fn read_until(connection: &mut Connection, end: &[u8]) {
    let (mut seen, mut byte) = (Vec::new(), [0]);
    while !seen.ends_with(end) {
        connection.reader.read_exact(&mut byte).unwrap();
        seen.push(byte[0]);
    }
}

#[test]
#[ignore = "needs redis"]
fn parallel_streams_on_three_nodes_never_hold_more_than_the_limit() {
    let (redis, latch) = (Redis::single(), Latch::default());
    let store = format!("store = {{ url = '{}', timeout = '20s' }}", redis.url());
    let (upstream, policy) = (model(&latch), policy("openai", &store));
    let nodes = [(); 3].map(|()| Penstock::serve(&policy).upstream(&upstream).start());
    let open = |n: usize| {
        let mut connection = Connection::open(nodes[n % 3].address);
        connection.write_request(&chat(690)).unwrap();
        connection
    };
    let mut streams: Vec<_> = (0..200).map(open).collect();
    streams.retain_mut(|stream| stream.read_head().unwrap().status != 429);
    assert_eq!((streams.len(), upstream.count()), (42, 42));
    // The first event is here while the upstream still holds the rest back.
    streams.iter_mut().for_each(|stream| read_until(stream, TEXT.as_bytes()));
    assert_eq!(remaining(&nodes[0]), 600);
    latch.open();
    streams.iter_mut().for_each(|stream| read_until(stream, b"0\r\n\r\n"));
    wait_until("the settlements", || remaining(&nodes[1]) == 30_000 - 42 * 42);
}

#[test]
fn neither_compression_nor_splits_hide_usage() {
    let upstream = open_model();
    let penstock = Penstock::serve(&policy("openai", "")).upstream(&upstream).start();
    for (accepted, sent) in [("zstd, br, gzip", "gzip"), ("br", "identity")] {
        for chunk in [1, 3, 1000] {
            let request = chat(5).header("accept-encoding", accepted).header("x-chunk", chunk);
            assert_eq!(penstock.send(&request).header("content-encoding"), Some(sent));
        }
    }
    assert_eq!(remaining(&penstock), 30_000 - 6 * 42);
}

#[test]
fn hanging_up_pays_what_passed_or_the_reservation() {
    let latch = Latch::default();
    let upstream = model(&latch);
    let penstock = Penstock::serve(&policy("openai", "")).upstream(&upstream).admin().start();
    for (nth, (events, left)) in [(2, 29_900), (200, 29_490)].into_iter().enumerate() {
        let mut connection = Connection::open(penstock.address);
        connection.write_request(&chat(90).header("x-events", events)).unwrap();
        (0..events).for_each(|_| read_until(&mut connection, b"}]}"));
        drop(connection);
        let cut = || penstock.metric("penstock_usage_settlements_total", &[("basis", "cut_short")]);
        wait_until("the hang-up", || cut() > nth as f64);
        assert_eq!(remaining(&penstock), left);
    }
    latch.open();
}

#[test]
fn a_stream_that_a_stop_cuts_pays_for_what_passed() {
    let (latch, folder) = (Latch::default(), tempfile::tempdir().unwrap());
    let file = folder.path().join("penstock.state");
    let tables = format!("server.drain_timeout = '1ms'\nstore.state_file = '{}'", file.display());
    let upstream = model(&latch);
    let start = || Penstock::serve(&policy("openai", &tables)).upstream(&upstream).start();
    let mut first = start();
    let mut connection = Connection::open(first.address);
    connection.write_request(&chat(90).header("x-events", 200)).unwrap();
    (0..200).for_each(|_| read_until(&mut connection, b"}]}"));
    first.process.signal(Signal::TERM);
    first.process.wait().success();
    assert_eq!(remaining(&start()), 30_000 - 410);
    latch.open();
}

#[test]
fn a_request_that_would_hide_its_cost_is_refused_and_a_fetch_is_free() {
    let upstream = Upstream::replying(|_| Reply::new(200).body(r#"{"usage":{"total_tokens":42}}"#));
    let penstock = Penstock::serve(&policy("openai", "")).upstream(&upstream).start();
    assert_eq!(penstock.send(&chat(1).header("content-encoding", "gzip")).status, 415);
    let socket = Request::get("/").header("connection", "upgrade").header("upgrade", "WebSocket");
    assert_eq!(penstock.send(&socket).status, 400);
    assert_eq!(penstock.send(&Request::get("/v1/responses/resp_1").bearer("ann")).status, 200);
    assert_eq!(penstock.send(&chat(90)).number("x-ratelimit-remaining"), 29_900);
}

#[test]
fn a_cost_in_a_trailer_is_paid_and_not_passed_on() {
    let upstream = Upstream::raw(|_, mut stream| {
        let head = "HTTP/1.1 200 \r\nTransfer-Encoding: chunked\r\nTrailer: X-Cost, X-Sum\r\n\r\n";
        stream.write_all(format!("{head}2\r\nok\r\n0\r\nX-Cost: 7\r\nX-Sum: 1\r\n\r\n").as_bytes())
    });
    let penstock = Penstock::serve(&policy("header:x-cost", "")).upstream(&upstream).start();
    let response = penstock.send(&chat(1).header("te", "trailers").header("connection", "te"));
    assert_eq!(response.trailers.keys().collect::<Vec<_>>(), ["x-sum"]);
    drop(penstock.send(&chat(1)));
    assert_eq!(upstream.last().header("te"), Some("trailers"));
    assert_eq!(penstock.send(&chat(1)).number("x-ratelimit-remaining"), 30_000 - 2 * 7 - 100);
}

#[test]
fn a_source_that_is_never_found_is_logged() {
    let upstream = Upstream::replying(|_| Reply::new(200).body(r#"{"cost":7}"#));
    let penstock = Penstock::serve(&policy("json:cots", "")).upstream(&upstream).start();
    assert_eq!(penstock.send(&chat(1)).status, 200);
    wait_until("the warning", || penstock.process.stderr().contains("`usage.tokens.from` names"));
}

#[test]
fn a_model_is_found_in_large_prompts_on_default_settings() {
    let upstream = Upstream::start();
    let policy = "tier = [{ name = 'a', limit = 2, window = '1h', key = 'body:model' }]";
    let penstock = Penstock::serve(policy).upstream(&upstream).admin().start();
    let large = |model| format!(r#"{{"input":"{}","model":"{model}"}}"#, "a".repeat(10 << 20));
    let send = |model| Request::post("/").json(large(model)).send(penstock.address).status;
    let mut statuses = thread::scope(|scope| {
        let threads = ["a", "a", "a"].map(|model| scope.spawn(move || send(model)));
        threads.map(|thread| thread.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!((statuses, send("b")), ([200, 200, 429], 200));
    assert!(upstream.last().body == large("b").into_bytes());
    wait_until("the memory", || penstock.metric("penstock_buffered_body_bytes", &[]) == 0.0);
}

#[test]
fn a_way_in_that_can_t_learn_the_usage_does_not_start() {
    let gateway = Penstock::serve(&policy("openai", "")).no_proxy().gateway().run().failure(1);
    assert!(gateway.contains("tier `tpm` `spends`") && gateway.contains("use the proxy"));
    let proxy = Penstock::serve(&policy("app", "")).upstream(&Upstream::start()).run().failure(1);
    assert!(proxy.contains("usage.tokens.from") && proxy.contains("header:x-cost"), "{proxy}");
}

#[test]
fn the_recipe_for_tokens_counts_what_is_reported() {
    let upstream = open_model();
    let penstock = Penstock::serve(&recipe()).upstream(&upstream).start();
    let left = |request: Request| {
        let standing = penstock.send(&request).header("ratelimit").unwrap().to_owned();
        standing.split("\"tpm\";r=").nth(1).unwrap().split(';').next().unwrap().to_owned()
    };
    assert_eq!([left(chat(990)), left(chat(990))], ["29000", "28958"]);
    assert_eq!(penstock.send(&chat(29_990)).status, 429);
}

#[test]
fn the_recipe_for_bandwidth_counts_kilobytes_sent() {
    let upstream = Upstream::replying(|_| Reply::new(200).body(vec![b'a'; 2_500_000]));
    let penstock = Penstock::serve(&recipe()).upstream(&upstream).start();
    let download = Request::get("/files/film.mp4").header("x-api-key", "ann");
    let left = || penstock.send(&download).number("x-ratelimit-remaining");
    assert_eq!([left(), left()], [100_000_000 - 100, 100_000_000 - 2500 - 100]);
}
