//! What release 0.2.0 added to the API, with the types that a caller sees. It only has to compile.
#![expect(dead_code)]

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::future::Ready;
use std::net::IpAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, Response, StatusCode};
use penstock::adapter::*;
use penstock::operator::*;
use penstock::*;

type Done<T> = Result<T, OperationError>;
type Names = [&'static str; 1];
type Sleep = fn(Duration) -> Ready<()>;
type Read = fn(IpAddr) -> Ready<Result<Bytes, ()>>;

fn any<T>() -> T {
    unreachable!()
}

fn is<T>(_: T) {}

macro_rules! methods {
    ($($owner:ty { $($name:ident($($given:ty),*) $(.$later:tt)? -> $gives:ty;)* })*) => {
        $($(is::<$gives>(any::<$owner>().$name($(any::<$given>()),*)$(.$later)?);)*)*
    };
}

macro_rules! fields {
    ($($owner:ty { $($name:ident: $kind:ty),* })*) => { $($(is::<$kind>(any::<$owner>().$name);)*)* };
}

macro_rules! variants {
    ($($owner:ident { $($name:ident),* })*) => { $($(is::<$owner>($owner::$name);)*)* };
}

async fn the_engine() {
    is::<LimiterBuilder>(Limiter::builder(any::<Policy>()));
    is::<Request>(Request::new(&Method::GET, "/", any::<&HeaderMap>(), any::<IpAddr>()));
    is::<Request>(Request::from_head(any::<&Parts>(), any::<Peer>()));
    is::<usize>(Request::MAX_PROMPT);
    is([Peer::Socket, Peer::TrustedHop, Peer::Client].map(|peer| peer(any::<IpAddr>())));
    is::<Caller>(Caller::parts(&[("ip", "203.0.113.7")]));
    is([Settlement::new(), Settlement::unserved(), StatusCode::OK.into()]);
    is::<ManualClock>(ManualClock::at(0_u64));
    is::<(Allowance, Result<(), StoreError>)>((any::<Charging>().await, any::<Settling>().await));
    is::<&Decision>(any::<&Allowance>());
    methods! {
        LimiterBuilder {
            clock(&ManualClock) -> LimiterBuilder; pausable_clock(&PausableClock) -> LimiterBuilder;
            with_bodies() -> LimiterBuilder; default_state_file(&str) -> LimiterBuilder;
            build() -> Result<Limiter, Error>;
        }
        &Limiter {
            started().await -> (); is_ready() -> bool; flush().await -> (); close().await -> ();
            policy() -> Arc<Policy>; operator() -> Operator; on_event(fn(&Event)) -> Subscription;
            resolve(&Request).await -> Resolution; try_resolve(&Request) -> Option<Resolution>;
            resolve_reading(&Request, Read).await -> Result<Resolution, ()>;
            resolve_in(&str, Caller) -> Resolution; explain(&Request) -> Explanation;
            wait(fn() -> Resolution, Sleep).await -> Allowance; stop_waiting() -> ();
            trusts(IpAddr) -> bool; forwarded_client(IpAddr, &HeaderMap) -> Option<IpAddr>;
            reads_header(&str) -> bool; remove_lookalike_headers(&mut HeaderMap) -> ();
        }
        &TierHandle { name() -> &str; limiter() -> &Limiter; resolve(Caller) -> Resolution; }
        Request {
            path(&str) -> Request; host(&str) -> Request; route(&str) -> Request;
            attrs(&Attrs) -> Request; has_body(bool) -> Request; body(&[u8]) -> Request;
            max_body(usize) -> Request; cost(u32) -> Request; plan(&str) -> Request;
            tier(&str) -> Request; also(&[&str]) -> Request; known_keys(&[KnownKey]) -> Request;
            early(bool) -> Request; after(&Decision) -> Request;
        }
        Caller {
            limit(Limit) -> Caller; window(Duration) -> Caller; block_for(Duration) -> Caller;
            block_and_clear(Duration) -> Caller;
        }
        &Resolution { wants_body() -> bool; wants_prompt() -> bool; }
        Resolution {
            then(Resolution) -> Resolution; admit() -> Admission; spend() -> Charging;
            peek() -> Charging; record() -> Charging; give_back() -> Settling;
            reset().await -> Result<(), StoreError>; settle(Receipt, u32) -> Settling;
        }
        Charging { try_now() -> Result<Allowance, Charging>; }
        Admission {
            try_now() -> Result<Allowance, Admission>;
            wait(fn() -> Option<Resolution>, Sleep).await -> Allowance;
        }
        &Allowance {
            awaits_status() -> bool; holds_slot() -> bool; receipt() -> Option<Receipt>;
            reply() -> Response<Bytes>; write_headers(&mut HeaderMap) -> ();
            for_each_header(fn(&http::HeaderName, &[u8])) -> ();
        }
        Allowance { settle(Settlement) -> Settling; release() -> Settling; }
        Settlement {
            units(u32) -> Settlement; units_in(&str, u32) -> Settlement; usage(&str, u64) -> Settlement;
        }
        Settling { within_timeout() -> Settling; is_done() -> bool; }
        &Decision {
            reason() -> Reason; detail() -> Option<&str>; is_client_known() -> bool;
            waited() -> Duration; unix_millis() -> u64; observe(&Method, StatusCode, Duration) -> ();
            allow_origin(&mut HeaderMap) -> (); settle(Settlement) -> Settling;
            report_usage(&str, u64) -> Settling; banned_by() -> Option<&str>;
            awaits_usage() -> bool; limit_encodings(&mut HeaderMap) -> ();
            read_usage(StatusCode, &mut HeaderMap) -> Option<UsageReader>;
        }
        &TierDecision {
            position() -> usize; key() -> _; key_id() -> KeyId; key_parts() -> _;
            known_key() -> Option<KnownKey>; route() -> Option<&str>; spends() -> Option<&str>;
            cost() -> u32; used() -> Option<u32>; can_never_fit() -> bool; is_hidden() -> bool;
        }
        UsageReader {
            wants_body() -> bool; feed(&[u8]) -> (); trailers(&mut HeaderMap) -> ();
            finish() -> Settling; abort() -> Settling;
        }
        &ManualClock { unix_millis() -> u64; advance(Duration) -> (); advance_to(u64) -> (); }
        Reason { name() -> &str; }
    }
    fields! {
        Explanation {
            client: IpAddr, is_client_known: bool, readings: Vec<String>, is_exempt: bool,
            rejection: Option<(StatusCode, String)>, needs_keys: bool, applied: Vec<AppliedTier>,
            skipped: Vec<SkippedTier>
        }
        AppliedTier {
            name: String, key: String, id: KeyId, limit: u32, cost: u32, route: Option<String>,
            is_shadow: bool, is_hidden: bool, reason: String
        }
        SkippedTier { name: String, reason: String }
    }
    variants! { Reason { Allowed, Exempt, Refused, Unavailable, Denied, Banned, BadKey, BadCall } }
}

fn the_builder() {
    is([Key::network(), Key::api_key(), Key::basic(), Key::attr("name").email()]);
    is::<Usage>(Usage::new("tokens", ["openai"], 1_u64).unit(1_u64));
    methods! {
        PolicyBuilder {
            usage(Usage) -> PolicyBuilder; format_suffix(bool) -> PolicyBuilder;
            method_override(bool) -> PolicyBuilder; jwt_from(Names) -> PolicyBuilder;
            store_tls_server_name(&str) -> PolicyBuilder; store_tls_verify(bool) -> PolicyBuilder;
            store_tls_cert(&str) -> PolicyBuilder; store_tls_key(&str) -> PolicyBuilder;
            store_state_file(&str) -> PolicyBuilder; events_url(&str) -> PolicyBuilder;
            events_secret(&str) -> PolicyBuilder;
        }
        Tier {
            when(Key, Names) -> Tier; spends(&str) -> Tier; ban_for(Duration) -> Tier;
            notify_at([u32; 1]) -> Tier; hidden(bool) -> Tier; status(StatusCode) -> Tier;
            max_wait(Duration) -> Tier; max_waiting(u32) -> Tier;
        }
        &Policy { path_without_secrets(&str) -> Cow<str>; }
        Algorithm { name() -> &str; }
        Limit { units() -> Option<u32>; }
    }
    variants! { Dialect { OpenAi, Anthropic } }
}

async fn the_operator() {
    is([Effect::Ban, Effect::Plan(any()), Effect::Override { tier: any(), limit: any::<Limit>() }]);
    is([ControlKind::Ban, ControlKind::Plan, ControlKind::Override { tier: any::<String>() }]);
    is([OperationError::Invalid, OperationError::NotFound].map(|error| error(any::<String>())));
    is(OperationError::Store(any::<StoreError>()));
    methods! {
        Operator {
            put(&str, Effect, Option<Duration>).await -> Done<Control>;
            put_with_label(&str, Effect, Option<Duration>, &str).await -> Done<Control>;
            remove(&str, ControlKind).await -> Done<Control>;
            bans(usize, usize) -> ControlPage; overrides(usize, usize) -> ControlPage;
            plans(usize, usize) -> ControlPage; search(&str, usize, usize) -> ControlPage;
            look_up(&str).await -> Done<ClientReport>; status() -> Status;
            reset(&str, Option<&str>).await -> Done<ResetReport>; reset_all() -> Done<()>;
            usage(&str, &str).await -> Done<UsageListing>;
            export().await -> Done<Export>; import() -> Import;
        }
        UsageListing { period() -> Range<u64>; next_page().await -> Done<Option<Vec<KeyUsage>>>; }
        Export { next_lines().await -> Done<Option<Vec<u8>>>; }
        Import { read(&[u8]) -> Done<()>; apply().await -> Done<ImportReport>; }
        &Control { key() -> String; }
        &CounterReport { refuses() -> bool; }
        &Status { is_kept() -> bool; }
        Verdict { name() -> &str; }
    }
    fields! {
        Control {
            label: Option<String>, effect: Effect, since: u64, until: Option<u64>,
            beneath: Option<Box<Control>>, by_tier: Option<String>
        }
        ControlPage { controls: Vec<Control>, total: usize }
        ClientReport {
            key: String, verdict: Verdict, caveats: Vec<String>, read_as: Vec<String>,
            others: Vec<String>, owners: BTreeMap<String, String>, is_denied: bool, is_exempt: bool,
            ban: Option<Control>, plan: Option<Control>, overrides: Vec<Control>,
            counters: Vec<CounterReport>
        }
        CounterReport {
            tier: String, is_shadow: bool, is_quota: bool, key: String, relation: Relation,
            route: Option<String>, given_window: Option<Duration>, limit: Limit,
            is_limit_known: bool, capacity: Option<u32>, used: u32, remaining: Option<u32>,
            resets_at: u64, reset_after: Duration, retry_after: Option<Duration>, may_refuse: bool,
            too_costly: Vec<(Option<String>, u32)>, limit_override: Option<Control>,
            ban: Option<Control>
        }
        ResetReport { cleared: Vec<CounterReport>, client: ClientReport }
        KeyUsage {
            id: String, label: Option<String>, plan: Option<String>, used: u32, limit: Option<Limit>
        }
        ImportReport { entries: usize, entries_changed: usize, counters: usize, counters_changed: usize }
        Status {
            is_shared: bool, is_store_up: bool, store_errors: u64, has_controls: bool, nodes: u32,
            has_current_controls: bool, state_file: Option<PathBuf>, state_file_error: Option<String>,
            jwt_error: Option<String>, keys: usize, max_keys: usize, evictions: u64,
            suspected_proxy: Option<IpAddr>, needs_restart: Vec<&str>, problems: Vec<&str>
        }
    }
    variants! {
        Relation { Key, Part, Request }
        Verdict { Denied, Banned, Refused, PartlyRefused, Exempt, Unknown, WithinLimits, NotSeen }
    }
}

fn events() {
    if let EventKind::LimitReached { percent, used, limit, .. } = any() {
        is::<[u32; 3]>([percent, used, limit]);
    }
    methods! { &Event { text() -> String; } EventKind { name() -> &str; } Subscription { cancel() -> (); } }
    fields! {
        Event {
            id: String, kind: EventKind, at: u64, tier: Option<String>, key: String,
            key_id: Option<KeyId>, until: Option<u64>
        }
    }
    variants! { EventKind { Banned, Blocked } }
}

fn adapters() {
    is::<fn(IpAddr) -> IpAddr>(counted_ip);
    is::<fn(&str) -> Option<IpAddr>>(parse_address);
    is::<fn(StatusCode, &str) -> Response<Bytes>>(problem);
    is([KeyId::UNKNOWN, KeyId::of_address(any::<IpAddr>(), 56_u8), "".parse().unwrap()]);
    is::<(KnownKey, PausableClock)>((KnownKey::new("tier"), PausableClock::default()));
    methods! { &PausableClock { pause_at(u64) -> (); resume() -> (); } }
    fields! {
        KnownKey { tier: &str, id: Option<KeyId>, limit: Option<u32>, plan: Option<&str>, cost: Option<u32> }
    }
}

fn traits() {
    fn shared<T: Clone + Debug + Send + Sync + 'static>() {}
    fn sent<T: Debug + Send + 'static>() {}
    fn serialized<T: serde::Serialize, Both: serde::Serialize + serde::de::DeserializeOwned>() {}
    fn error<T: std::error::Error + Send + Sync + 'static>() {}
    shared::<(ManualClock, PausableClock, Explanation, Event, Usage, KeyId, Peer, Reason)>();
    shared::<(Control, ControlPage, ClientReport, ResetReport, KeyUsage, ImportReport, Status)>();
    sent::<(Resolution, Admission, Charging, Settling, UsageReader, Subscription)>();
    sent::<(LimiterBuilder, UsageListing, Export, Import)>();
    serialized::<Event, Receipt>();
    error::<OperationError>();
    error::<StoreError>();
}
