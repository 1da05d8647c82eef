use proptest::prelude::*;

use super::time::TimeReader;
use super::{Extra, Hints, LogFormat, LogState, Parser, Skip};

/// 2026-03-01T12:00:00Z
const NOON: u64 = 1_772_366_400_000;

/// Address, milliseconds past noon, method, target, status and the extras, joined by spaces.
fn read(line: impl AsRef<[u8]>, extras: &[Extra], flags: &[&str]) -> Result<String, Skip> {
    let fields = flags.iter().map(|flag| flag.parse().unwrap()).collect();
    read_with(&Hints { fields, ..Hints::default() }, line.as_ref(), extras)
}

/// Reads the last of the lines. An extra that the log can't tell is `!`.
fn read_with(hints: &Hints, lines: &[u8], extras: &[Extra]) -> Result<String, Skip> {
    let (mut parser, mut log) = (Parser::new(extras, hints).unwrap(), LogState::default());
    let mut lines = lines.split(|&byte| byte == b'\n');
    let last = lines.next_back().unwrap();
    lines.for_each(|line| _ = parser.parse(line, &mut log));
    let (entry, _) = parser.parse(last, &mut log)?;
    let texts = [entry.method, entry.target].map(String::from_utf8_lossy).join(" ");
    let shown = |value| format!(" <{}>", String::from_utf8_lossy(value));
    let extras: String = entry.extras.map(|value| value.map_or(" !".to_owned(), shown)).collect();
    Ok(format!(
        "{} {} {texts} {}{extras}",
        entry.address,
        entry.time - NOON,
        entry.status.unwrap_or(0)
    ))
}

fn combined(head: &str, rest: &str) -> String {
    format!("{head} [01/Mar/2026:12:00:00 +0000] {rest}")
}

#[test]
fn every_spelling_of_a_time_is_the_same_instant() {
    let whole = [
        "01/Mar/2026:12:00:00 +0000",
        "1/mar/2026:07:00:00 -0500",
        "01/Mar/2026:17:45:00 +0545",
        "01/Mar/2026:13:00:00 +01:00",
        "[01/Mar/2026:12:00:00 +0000]",
        "01/Mar/2026:12:00:00",
        "01/Mar/2026 12:00:00",
        "2026-03-01T12:00:00Z",
        "2026-03-02T01:00:00+13:00",
        "2026-03-01 12:00:00",
        "2026-03-01 14:00:00 +0200",
        "2026-03-01T14:00:00+0200",
        "1772366400",
    ];
    let fractional = [
        "01/Mar/2026:12:00:00.250 +0000",
        "2026-03-01T12:00:00.250999999Z",
        "1772366400.25",
        "1772366400.2509",
        "1772366400250",
        "1772366400250.7",
        "1772366400250999",
        "1772366400250999999",
    ];
    let mut times = TimeReader::default();
    for (texts, instant) in [(&whole[..], NOON), (&fractional[..], NOON + 250)] {
        for text in texts {
            assert_eq!(times.read(text.as_bytes()), Some(instant), "{text}");
        }
    }
    for text in [
        "",
        "-",
        "12",
        "2026-03-01",
        "30/Feb/2026:12:00:00 +0000",
        "01/03/2026 12:00:00",
        "1969-12-31T23:59:59Z",
    ] {
        assert_eq!(times.read(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn the_address_is_found_behind_every_prefix() {
    let cases = [
        ("203.0.113.7 - -", "203.0.113.7", "! !"),
        ("\"203.0.113.7\" - -", "203.0.113.7", "! !"),
        ("203.0.113.7 - Ann [x] Lee", "203.0.113.7", "! !"),
        ("203.0.113.7 - 10.0.0.1", "203.0.113.7", "! !"),
        ("203.0.113.7:5555\t-\t-", "203.0.113.7", "! !"),
        ("::ffff:203.0.113.7 - -", "203.0.113.7", "! !"),
        ("[2001:db8::1]:443 - -", "2001:db8::1", "! !"),
        ("api.example.com:443 203.0.113.7 - -", "203.0.113.7", "<api.example.com:443> !"),
        ("10.0.0.5:80 203.0.113.7 - -", "203.0.113.7", "<10.0.0.5:80> !"),
        ("Mar  1 12:00:00 web nginx[12]: 203.0.113.7 - -", "203.0.113.7", "! !"),
        ("Mar  1 12:00:00 10.0.0.9 nginx: 203.0.113.7 - -", "203.0.113.7", "! !"),
        ("198.51.100.1, 203.0.113.7 - -", "203.0.113.7", "! <198.51.100.1>"),
        ("203.0.113.7 10.0.0.2 - -", "10.0.0.2", "<203.0.113.7> <203.0.113.7>"),
        ("\"203.0.113.7, 10.0.0.3\" 10.0.0.2 - -", "10.0.0.2", "! <203.0.113.7, 10.0.0.3>"),
        ("10.0.0.2 203.0.113.7 - -", "203.0.113.7", "<10.0.0.2> !"),
        ("INFO:werkzeug:203.0.113.7 - -", "203.0.113.7", "! !"),
        ("access.log:2001:db8::1 - -", "2001:db8::1", "! !"),
        ("- 10.0.0.2 - -", "10.0.0.2", "! !"),
    ];
    for (head, address, extras) in cases {
        let entry = read(
            combined(head, r#""GET /a HTTP/1.1" 200 5"#),
            &[Extra::Host, Extra::Forwarded],
            &[],
        );
        assert_eq!(entry, Ok(format!("{address} 0 GET /a 200 {extras}")), "{head}");
    }
}

#[test]
fn a_trailing_forwarded_address_is_told_from_other_fields() {
    let cases = [
        (r#""-" "curl" "198.51.100.1, 10.0.0.2""#, "198.51.100.1, 10.0.0.2"),
        (r#""-" "curl" 0.003 xff="198.51.100.1" up=10.0.0.9:80"#, "198.51.100.1"),
        (r#""-" "curl" 198.51.100.1"#, "198.51.100.1"),
        (r#""198.51.100.1""#, "198.51.100.1"),
        (r#""-" "curl" "203.0.113.7:50123""#, "203.0.113.7:50123"),
        (r#""-" "curl" "203.0.113.7:4711, 10.0.0.3:80""#, "203.0.113.7:4711, 10.0.0.3:80"),
        (r#""-" "curl" 198.51.100.9:8080 "203.0.113.7""#, "203.0.113.7"),
        (r#""-" "curl" "-" "10.0.0.9:8080" 127.0.0.1:40000 198.51.100.9:443"#, ""),
        (r#""-" "curl" "10.0.0.9" "203.0.113.7""#, "203.0.113.7"),
        (r#""-" "curl" 10.0.0.9:40000 "192.168.0.7""#, "192.168.0.7"),
        (r#""1.1.1.1" "a \" 2.2.2.2""#, ""),
    ];
    for (tail, forwarded) in cases {
        let line = combined("10.0.0.1 - -", &format!(r#""GET / HTTP/1.1" 200 5 {tail}"#));
        assert_eq!(
            read(line, &[Extra::Forwarded], &[]),
            Ok(format!("10.0.0.1 0 GET / 200 <{forwarded}>").replace("<>", "!")),
            "{tail}"
        );
    }
}

#[test]
fn odd_requests_keep_their_meaning_and_junk_is_skipped() {
    let cases = [
        (r#""GET /a?key=secret HTTP/2.0" 200"#, Ok("GET /a 200")),
        (r#""GET /old" -"#, Ok("GET /old 0")),
        (r#""GET /a b HTTP/1.1" 400"#, Ok("GET /a%20b 400")),
        (r#""GET /caf\xC3\xa9\x5C\"\\ HTTP/1.1" 404"#, Ok(r#"GET /caf%C3%A9\"\ 404"#)),
        (r#""GET /a"b HTTP/1.1" 404"#, Ok(r#"GET /a"b 404"#)),
        (r#""GET http://example.com/a HTTP/1.1" 200"#, Ok("GET http://example.com/a 200")),
        (r#""OPTIONS * HTTP/1.0" 200"#, Ok("OPTIONS * 200")),
        (r#""\x16\x03\x01 /\x02" 400"#, Err(Skip::Request)),
        (r#""-" 408"#, Err(Skip::Request)),
        (r#""" 400"#, Err(Skip::Request)),
        (r#""t3 12.1.2\n" 400"#, Err(Skip::Request)),
        (r#""GET /cut-sho"#, Err(Skip::Request)),
    ];
    for (rest, expected) in cases {
        assert_eq!(
            read(combined("::1 - -", rest), &[], &[]),
            expected.map(|text| format!("::1 0 {text}")),
            "{rest}"
        );
    }
}

#[test]
fn a_skipped_line_names_what_it_lacks() {
    let cases = [
        ("hello".to_owned(), Skip::Format),
        (combined("example.com - -", r#""GET / HTTP/1.1" 200"#), Skip::Address),
        (r#"::1 - - [noon] "GET / HTTP/1.1" 200"#.to_owned(), Skip::Time),
        (r#"{"ip":"::1","time":"#.to_owned(), Skip::BrokenJson),
        (r#"{"time":1772366400,"method":"GET","path":"/"}"#.to_owned(), Skip::Address),
        (r#"{"ip":"::1","method":"GET","path":"/"}"#.to_owned(), Skip::Time),
        (r#"{"level":"INFO","message":"listening"}"#.to_owned(), Skip::OtherMessage),
        (r#"{"logger":"http.log.error","ts":1772366400,"request":{"remote_ip":"::1","method":"GET","uri":"/"}}"#.to_owned(), Skip::OtherMessage),
    ];
    for (line, skip) in cases {
        assert_eq!(read(&line, &[], &[]), Err(skip), "{line}");
    }
}

#[test]
fn stray_bytes_cost_no_line() {
    let json = b"{\"ip\":\"::1\",\"msec\":\"1772366400.005\",\"request\":\"GET /\\x22 HTTP/1.1\",\"agent\":\"\xff\"}";
    assert_eq!(read(json, &[], &[]), Ok("::1 5 GET /%22 0".to_owned()));
    let text =
        b"::1 - \xff [01/Mar/2026:12:00:00 +0000] \"GET /\xe9 HTTP/1.1\" 200 5 \"\0\" \"\xfe\x1b\"";
    assert_eq!(read(text, &[], &[]), Ok("::1 0 GET /%E9 200".to_owned()));
}

#[test]
fn flags_name_other_fields_and_beat_the_usual_ones() {
    let line = r#"{"ip":"::1","net":{"Peer":"203.0.113.7:99"},"at.ms":1772366400001,"verb":"PUT","to":"/a","q":"b=1",
        "request":"GET /other HTTP/1.1","code":"201","user":7,"keys":["k1","k2"]}"#.replace('\n', "");
    let flags = [
        "address=net.peer",
        "time=at.ms",
        "method=verb",
        "path=to",
        "query=q",
        "status=code",
        "attr:user=user",
        "header:X-Key=keys",
    ];
    let extras =
        [Extra::Query, Extra::Attr("user".to_owned()), Extra::Header("x-key".parse().unwrap())];
    assert_eq!(
        read(line, &extras, &flags),
        Ok("203.0.113.7 1 PUT /a?b=1 201 <?> <7> <k1, k2>".to_owned())
    );
}

fn given(format: &str) -> Hints {
    Hints { formats: vec![format.parse().unwrap()], ..Hints::default() }
}

#[test]
fn a_format_is_read_however_it_is_pasted() {
    let line = r#"::1 [01/Mar/2026:12:00:00 +0000] "GET /a?b HTTP/1.1" 200	"k \"1\"""#;
    let pasted = [
        "$remote_addr [$time_local] \"$request\" $status\t\"$http_x_key\"",
        r#"'$remote_addr [$time_local] "$request" $status\t"$http_x_key"'"#,
        r#""$remote_addr [$time_local] \"$request\" $status\t\"$http_x_key\"";"#,
        "  log_format  main  escape=json  '${remote_addr} [$time_local] ' # who\r\n \
         '\"$request\" $status\\t\"$http_x_key\"\\n'; # what",
        "#log_format main '$remote_addr [$time_local] '\n#  '\"$request\" $status\\t\"$http_x_key\"';",
        r#"%h %t "%r" %>s\t"%{X-Key}i""#,
        r#"%h %t \"%r\" %>s\t\"%{X-Key}i\""#,
        r#""%a %t \"%r\" %s\t\"%!200,304{x-key}i\"" mine"#,
        "LogFormat \"%{c}a %t \\\n\\\"%r\\\" %>s\\t\\\"%{X-Key}i\\\"\" mine",
        r#"CustomLog "${APACHE_LOG_DIR}/a.log" "%h %t \"%m %U%q %H\" %>s\t\"%{X-Key}i\"" env=!x"#,
    ];
    let extras = [Extra::Query, Extra::Header("x-key".parse().unwrap())];
    for format in pasted {
        let entry = read_with(&given(format), line.as_bytes(), &extras);
        assert_eq!(entry, Ok(r#"::1 0 GET /a?b 200 <?> <k "1">"#.to_owned()), "{format}");
    }
}

#[test]
fn values_end_where_their_format_says() {
    let cases = [
        (
            "$remote_addr:$remote_port $time_local $request $status",
            "::1:443 01/Mar/2026:13:00:00 +0100 GET /a HTTP/1.1 200",
        ),
        (
            "$msec $http_user_agent $status $remote_addr $request",
            "1772366400.000 a 404 b c 200 ::1 GET /a HTTP/2.0",
        ),
        (
            "$upstream_addr $upstream_status $status $remote_addr $msec $request",
            "a:1, b:2 502, 404 200 ::1 1772366400 GET /a HTTP/1.1",
        ),
        (
            "$time_iso8601|$http_x_forwarded_for|$request_method|$scheme://$host$request_uri|$status",
            "2026-03-01T12:00:00Z|1.1.1.1, ::1|GET|https://a.test/a|200",
        ),
        (
            "$remote_addr $remote_user $msec $status $request_method $uri$is_args$args $http_x",
            "::1  1772366400 200 GET /a?b",
        ),
        (
            r#""$remote_addr" "$msec" "$request" "$status""#,
            r#""::1" "1772366400" "GET /a HTTP/1.1" "200""#,
        ),
        (
            r#"log_format j escape=json '{"a":"$remote_addr","b":$msec,"c":"$request","d":$status}';"#,
            r#"{"a":"::1","b":1772366400,"c":"GET /\u0061 HTTP/1.1","d":200}"#,
        ),
        (
            "%a %{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t %r %s",
            "::1 01/Mar/2026 07:00:00.000 -0500 GET /a HTTP/1.1 200",
        ),
        (
            "%a [%{%d.%m.%Y %H:%M:%S}t] %r %s 100%%",
            "::1 [01.03.2026 12:00:00] GET /a HTTP/1.1 200 100%",
        ),
        (
            "%h %a %{sec}t.%{usec_frac}t %m %U %q %s %{x}^ti",
            "a.test ::1 1772366400.000999 GET /a  200 -",
        ),
        (
            "#Fields: time c-ip sc-status cs-uri-stem cs-method date",
            "12:00:00\t::1 200 /a GET 2026-03-01",
        ),
    ];
    for (format, line) in cases {
        let entry = read_with(&given(format), line.as_bytes(), &[]);
        assert_eq!(entry, Ok("::1 0 GET /a 200".to_owned()), "{format}");
    }
}

#[test]
fn the_dash_that_nginx_writes_for_no_query_is_no_part_of_the_path() {
    for (escape, logged, target) in [
        ("", "/a-", "/a"),
        ("", "/a--", "/a-"),
        ("", "/a-?b-", "/a-?b-"),
        ("escape=json", "/a-", "/a-"),
    ] {
        let fields = "$remote_addr $msec $request_method $uri$is_args$args $status";
        let hints = given(&format!("log_format main {escape} '{fields}';"));
        let line = format!("::1 1772366400 GET {logged} 200");
        let entry = read_with(&hints, line.as_bytes(), &[Extra::Query]);
        assert_eq!(entry, Ok(format!("::1 0 GET {target} 200 <?>")));
    }
}

#[test]
fn a_line_with_other_fields_than_its_format_is_not_misread() {
    let hints = given(r#"$remote_addr $msec "$request" "$http_x_key""#);
    for line in [
        r#"::1 1772366400 "GET /" "a" "k""#,
        r#"::1 1772366400 "GET /""#,
        "::1 ::2 1772366400 \"GET /\" \"k\"",
    ] {
        assert_eq!(read_with(&hints, line.as_bytes(), &[]), Err(Skip::Mismatch), "{line}");
    }
    let loose = given(&format!("$remote_addr $msec {}$request", "$x ".repeat(100)));
    let endless = format!("::1 1772366400 {}", "a ".repeat(2000));
    assert_eq!(read_with(&loose, endless.as_bytes(), &[]), Err(Skip::Mismatch));
}

#[test]
fn a_format_that_cannot_serve_says_why() {
    let cases = [
        (" - [] \"\"", "single quotes"),
        ("log_format a '$remote_addr", "never closed"),
        ("${remote_addr", "never closed"),
        ("%(h)s %(t)s", "`%(h)s` is no field"),
        (r"%h\n%t %r", "several lines"),
        (&"$a ".repeat(300), "200 fields"),
        ("$time_local $request", "no client address"),
        ("%h %{%H:%M}t %r", "no date and time"),
        ("$remote_addr $msec $uri", "no request"),
    ];
    for (format, words) in cases {
        let hints = |format: LogFormat| Hints { formats: vec![format], ..Hints::default() };
        let error =
            format.parse().and_then(|format| Parser::new(&[], &hints(format))).err().unwrap();
        assert!(error.contains(words), "{format}: {error}");
    }
}

#[test]
fn a_w3c_log_follows_its_latest_fields() {
    let log = "#Fields: date time c-ip\n#Fields: date time cs-method cs-uri-stem c-ip cs(User-Agent) cs(Cookie) X-Key\n\
               2026-03-01 12:00:00 GET /a+b ::1 a/1+(b;+c) a=1;+b=x+y k+1";
    let extras =
        ["user-agent", "cookie", "x-key", "x-other"].map(|it| Extra::Header(it.parse().unwrap()));
    assert_eq!(
        read(log, &extras, &[]),
        Ok("::1 0 GET /a+b 0 <a/1 (b; c)> <a=1; b=x+y> <k+1> !".to_owned())
    );
}

#[test]
fn a_line_that_docker_has_cut_is_put_together() {
    let line = combined("::1 - -", &format!("\"GET /?{} HTTP/1.1\" 200 5\n", "a".repeat(40_000)));
    let wrap = |piece| serde_json::json!({"log": str::from_utf8(piece).unwrap()}).to_string();
    let pieces: Vec<_> = line.as_bytes().chunks(16 << 10).map(wrap).collect();
    assert_eq!(read(&pieces[0], &[], &[]), Err(Skip::Nothing));
    assert_eq!(read(pieces.join("\n"), &[], &[]), Ok("::1 0 GET / 200".to_owned()));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: prop::test_runner::RngSeed::Fixed(8), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_line_is_skipped_or_gives_a_request_that_the_limiter_takes(
        is_json: bool,
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\\[] ,:{}x0\xff\0"[..])), 1..5),
    ) {
        let json = r#"{"ts":1772366400.5,"request":{"remote_ip":"::1","method":"GET","uri":"/a?b"}}"#;
        let text = combined("h 1.1.1.1, ::1 - -", r#""GET /a\x22 HTTP/1.1" 200 5 "-" "c" x="1.2.3.4""#);
        let mut line = if is_json { json.into() } else { text.into_bytes() };
        for (at, byte) in edits {
            *at.get_mut(&mut line) = byte;
        }
        let mut parser = Parser::new(&[Extra::Host, Extra::Forwarded, Extra::Query], &Hints::default()).unwrap();
        if let Ok((entry, _)) = parser.parse(&line, &mut LogState::default()) {
            prop_assert!(http::Method::from_bytes(entry.method).is_ok());
            prop_assert!(entry.target.iter().all(u8::is_ascii_graphic));
            prop_assert_eq!(entry.extras.count(), 3);
        }
    }
}
