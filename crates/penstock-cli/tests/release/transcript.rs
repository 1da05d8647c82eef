//! Plays the files in `transcripts/`.
//!
//! `== POLICY` starts a server on that file, with `+redis`, `+gateway` or `+upstream` (a second) if it
//! needs them. Each line after it is `WHAT IS SENT => WHAT COMES BACK`, and ` | ` separates the
//! pieces of either side.
//!
//! | Sent | Back |
//! |---|---|
//! | `METHOD TARGET`, after `admin` or `gateway` for those listeners | A status for each time that it is sent: `200*5 429` |
//! | `$ ARGUMENTS` of the binary, in the server's folder | Its exit code |
//! | `name: value`, a header | The same, in the last reply. With no value, it is absent |
//! | `{…}`, a JSON body | JSON that has at least these fields. `"<number>"` and `"<any>"` stand for values |
//! | | `~ text` that the body or the output holds |
//!
//! In what comes back, `*` is any text. `TOKEN.JWT` is signed with the secret and `ISSUED.JWT` with the
//! key in `jwks.json`; each stands for the file of its name.

use std::fs;

use serde_json::Value;
use testkit::{Launch, Penstock, Redis, Reply, Request, Upstream, penstock, run, wait_until};

use crate::{ADMIN_TOKEN, JWT_SECRET, read};

const ISSUER_KEYS: &str = "https://auth.example.com/.well-known/jwks.json";

pub fn play(transcript: &str) {
    let mut server = None;
    let text = read(&format!("transcripts/{transcript}"));
    for (line, number) in text.lines().zip(1..) {
        if let Some(heading) = line.strip_prefix("== ") {
            let policy = read(heading.split(' ').next().unwrap());
            server = Some(Server::start(&policy, heading));
        } else if !line.is_empty() && !line.starts_with('#') {
            let outcome = server.as_ref().unwrap().exchange(line);
            outcome.unwrap_or_else(|seen| panic!("{transcript}:{number}: {line}\nbut got {seen}"));
        }
    }
}

/// A node whose upstream, store and issuer are all this test's own, whatever its policy names.
pub struct Server {
    pub penstock: Penstock,
    variables: Vec<(&'static str, String)>,
    _others: (Upstream, Upstream, Option<Redis>),
}

impl Server {
    pub fn start(policy: &str, options: &str) -> Self {
        let redis = options.contains("+redis").then(Redis::single);
        let store = redis.as_ref().map_or("memory".into(), Redis::url);
        let application = Upstream::start();
        let issuer = Upstream::replying(|_| Reply::new(200).body(read("jwks.json")));
        assert!(policy.matches("jwks_url").count() == policy.matches(ISSUER_KEYS).count());
        let mut policy = policy.replace(ISSUER_KEYS, &issuer.url());
        if redis.is_some() {
            // A slow machine must not look like an outage.
            policy = policy.replace("[store]\n", "[store]\ntimeout = '20s'\n");
        }
        let variables = vec![
            ("ADMIN_TOKEN", ADMIN_TOKEN.into()),
            ("JWT_SECRET", JWT_SECRET.into()),
            ("REDIS_URL", store.clone()),
            ("REPLICAS", "1".into()),
            ("UPSTREAM_URL", application.url()),
        ];
        let launch = Penstock::serve(&policy).upstream(&application).args(&["--store", &store]);
        let launch =
            variables.iter().fold(launch.admin(), |launch, (name, value)| launch.env(name, value));
        let launch: Launch = if options.contains("+gateway") { launch.gateway() } else { launch };
        let launch = if options.contains("+upstream") { launch.upstream(&issuer) } else { launch };
        let penstock = launch.start();
        wait_until("it to be ready", || {
            Request::get("/readyz").send(penstock.admin()).status == 200
        });
        Self { penstock, variables, _others: (application, issuer, redis) }
    }

    /// Gives what came back, if that is not what the line expects.
    pub fn exchange(&self, line: &str) -> Result<(), String> {
        let (sent, expected) = line.split_once(" => ").unwrap();
        let mut expected = expected.split(" | ");
        let statuses: Vec<u16> = expected.next().unwrap().split(' ').flat_map(repeated).collect();
        let mut answers: Vec<Answer> = statuses.iter().map(|_| self.send(sent)).collect();
        let seen: Vec<u16> = answers.iter().map(|answer| answer.status).collect();
        let last = answers.pop().unwrap();
        match seen == statuses && expected.all(|piece| last.has(piece)) {
            true => Ok(()),
            false => Err(format!("{seen:?} {:?}\n{}{}", last.headers, last.body, last.log)),
        }
    }

    fn send(&self, sent: &str) -> Answer {
        if let Some(arguments) = sent.strip_prefix("$ ") {
            return self.command(arguments);
        }
        let sent = sent.replace("TOKEN.JWT", read("token.jwt").trim());
        let sent = sent.replace("ISSUED.JWT", read("issued.jwt").trim());
        let mut pieces = sent.split(" | ");
        let (request, listener) = match pieces.next().unwrap().split(' ').collect::<Vec<_>>()[..] {
            ["admin", method, target] => {
                let request = Request::new(method, target);
                let needs_token = target.starts_with("/api/") && !sent.contains("authorization");
                let request = if needs_token { request.bearer(ADMIN_TOKEN) } else { request };
                (request, self.penstock.admin())
            }
            ["gateway", method, target] => (Request::new(method, target), self.penstock.gateway()),
            [method, target] => (Request::new(method, target), self.penstock.address),
            _ => panic!("no request in {sent}"),
        };
        let request = pieces.fold(request, |request, piece| match piece.split_once(": ") {
            Some((name, value)) if !piece.starts_with('{') => request.header(name, value),
            _ => request.json(piece),
        });
        let response = request.send(listener);
        let body = response.text().to_owned();
        Answer { status: response.status, headers: response.headers, body, log: String::new() }
    }

    fn command(&self, arguments: &str) -> Answer {
        let (folder, admin) = (self.penstock.folder(), self.penstock.admin().to_string());
        for file in ["access.log", "access.json", "policies/penstock.env.example"] {
            fs::write(folder.join(file.rsplit('/').next().unwrap()), read(file)).unwrap();
        }
        let mut command = penstock();
        command.current_dir(folder).args(arguments.replace("ADMIN_LISTEN", &admin).split(' '));
        command.envs(self.variables.clone()).env("ADMIN_LISTEN", admin);
        let output = run(&mut command);
        let status = output.status.code().unwrap().try_into().unwrap();
        Answer { status, headers: http::HeaderMap::new(), body: output.stdout, log: output.stderr }
    }
}

struct Answer {
    status: u16,
    headers: http::HeaderMap,
    body: String,
    log: String,
}

impl Answer {
    fn has(&self, piece: &str) -> bool {
        if let Some(text) = piece.strip_prefix("~ ") {
            return fits(&format!("*{text}*"), &format!("{}{}", self.body, self.log));
        }
        if piece.starts_with('{') {
            let body = serde_json::from_str(&self.body).unwrap_or_default();
            return holds(&serde_json::from_str(piece).unwrap(), &body);
        }
        let (name, pattern) = piece.split_once(':').unwrap();
        let lines = self.headers.get_all(name).iter().map(|line| line.to_str().unwrap());
        match (pattern.trim(), lines.collect::<Vec<_>>().join(", ")) {
            ("", _) => !self.headers.contains_key(name),
            (pattern, value) => !value.is_empty() && fits(pattern, &value),
        }
    }
}

/// `200*5` is five of 200.
fn repeated(word: &str) -> Vec<u16> {
    let (status, times) = word.split_once('*').unwrap_or((word, "1"));
    vec![status.parse().unwrap(); times.parse().unwrap()]
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start).is_some_and(|text| {
        (0..=text.len()).filter_map(|cut| text.get(cut..)).any(|tail| fits(rest, tail))
    })
}

/// Later releases may add fields, but not take one away or change its type.
pub fn holds(pattern: &Value, value: &Value) -> bool {
    match (pattern, value) {
        (Value::String(word), _) if word == "<any>" => true,
        (Value::String(word), _) if word == "<number>" => value.is_number(),
        (Value::String(pattern), Value::String(text)) => fits(pattern, text),
        (Value::Array(patterns), Value::Array(items)) => {
            patterns.len() == items.len() && patterns.iter().zip(items).all(|(p, i)| holds(p, i))
        }
        (Value::Object(patterns), Value::Object(fields)) => (patterns.iter())
            .all(|(name, pattern)| fields.get(name).is_some_and(|field| holds(pattern, field))),
        _ => pattern == value,
    }
}

#[test]
fn a_missing_field_a_changed_type_or_another_text_does_not_pass() {
    let pattern = serde_json::json!({"a": "<number>", "b": [{"c": null}], "d": "x*z"});
    let holds_in = |text: &str| holds(&pattern, &serde_json::from_str(text).unwrap());
    assert!(holds_in(r#"{"a": 1, "b": [{"c": null, "new": 1}], "d": "xyz"}"#));
    assert!(!holds_in(r#"{"a": "1", "b": [{"c": null}], "d": "xyz"}"#));
    assert!(!holds_in(r#"{"a": 1, "b": [{}], "d": "xyz"}"#));
    assert!(!holds_in(r#"{"a": 1, "b": [], "d": "xyz"}"#));
    assert!(!holds_in(r#"{"a": 1, "b": [{"c": null}], "d": "xy"}"#));
}
