//! Resolve: the first of the three steps.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use http::header::CONTENT_LENGTH;
use triomphe::UniqueArc;

use super::caller::Caller;
use super::charge::Resolution;
use super::claims::Claims;
use super::decision::{Reason, Record};
use super::limiter::Limiter;
use super::request::Request;
use super::rules::Rules;
use super::select::{Notes, Selection};
use super::spared::Spared;
use super::tier::LiveTier;
use crate::request::{BadPart, BodyFields, ClientAddress, MessageValues, PartValues, RequestToken};
use crate::response::cors;

/// Reading a body up to this size costs less than asking whether its client is refused anyway.
const SMALL_BODY: u64 = 4096;

impl Limiter {
    /// Finds who sent a request, whether they are denied, banned or exempt, and its counter, limit
    /// and cost in each tier. It waits only to fetch a JWKS, which takes a tokio runtime.
    pub async fn resolve(&self, request: &Request<'_>) -> Resolution {
        let mut resolver = Resolver::new(self, request);
        resolver.select_with_keys(request.body).await;
        resolver.finish()
    }

    /// [`Self::resolve`] without waiting. It is `None` only where a JWKS has to be fetched first.
    pub fn try_resolve(&self, request: &Request<'_>) -> Option<Resolution> {
        let mut resolver = Resolver::new(self, request);
        resolver.select(request.body, None);
        (!resolver.needs_keys).then(|| resolver.finish())
    }

    /// [`Self::resolve`] for a request whose body is still to come. `read` is called at most once,
    /// with the client's address, and only if a tier that applies has a `body:` key or reserves
    /// by the prompt, or the body may override the method with one that a tier names.
    ///
    /// A body that is large or slow is not waited for if the other tiers refuse the request already.
    ///
    /// # Errors
    ///
    /// Those of `read`.
    pub async fn resolve_reading<B: AsRef<[u8]>, E, F: Future<Output = Result<B, E>>>(
        &self,
        request: &Request<'_>,
        read: impl FnOnce(IpAddr) -> F,
    ) -> Result<Resolution, E> {
        let mut resolver = Resolver::new(self, request);
        resolver.select_with_keys(request.body).await;
        if !resolver.needs_body && !resolver.wants_form && !resolver.wants_prompt {
            return Ok(resolver.finish());
        }
        // Boxed, so that other requests don't carry its size around.
        Box::pin(resolver.finish_reading(read)).await
    }

    /// [`TierHandle::resolve`](crate::TierHandle::resolve) by a tier's name, which leaves a reload
    /// free to remove the tier. An unknown name is a [`Reason::BadCall`].
    pub fn resolve_in<'a>(&self, tier: &str, caller: impl Into<Caller<'a>>) -> Resolution {
        let rules = self.0.rules.load_full();
        resolve_caller(
            rules,
            |it| it.tier_named(tier).ok_or_else(|| no_such_tier(tier)),
            &caller.into(),
        )
    }
}

fn no_such_tier(name: &str) -> String {
    format!("the policy has no tier named {name:?}")
}

pub(super) fn resolve_caller(
    rules: Arc<Rules>,
    find_tier: impl FnOnce(&Rules) -> Result<&Arc<LiveTier>, String>,
    caller: &Caller<'_>,
) -> Resolution {
    let mut record = Record::new(rules);
    if let Err(cause) = claim_for_caller(&mut record, find_tier, caller) {
        record.reject_call(cause);
    }
    Resolution::new(record)
}

fn claim_for_caller(
    record: &mut Record,
    find_tier: impl FnOnce(&Rules) -> Result<&Arc<LiveTier>, String>,
    caller: &Caller<'_>,
) -> Result<(), String> {
    let rules = &*record.rules;
    let tier = find_tier(rules)?;
    let variant = tier.variant(caller.timing, &rules.core)?;
    let tier = variant.as_ref().unwrap_or(tier);
    let values = caller.values(&tier.settings().key, rules.settings().clients.ipv6_prefix)?;
    caller.check_part_names(tier.settings(), rules.settings())?;
    let controls = &rules.core.store.controls();
    let mut claims = Claims { rules, controls, tiers: &mut record.tiers, has_banned_key: false };
    let usual = caller.limit.unwrap_or(tier.settings().limit);
    let selected = match claims.identify(tier, &values, caller.plan, usual) {
        Ok(Some(counted)) => {
            claims.add_or_reserve(tier, counted, caller.cost, None);
            Ok(())
        }
        Err(problem) if !tier.settings().shadow => Err(problem),
        _ => Ok(()),
    };
    let (screened, banned_by) = claims.screen(&values);
    (record.reason, record.problem) = judge(screened, selected);
    record.banned_by = banned_by;
    record.client.address = values.address().unwrap_or(record.client.address);
    Ok(())
}

fn judge(
    screened: Option<Reason>,
    selected: Result<(), BadPart>,
) -> (Reason, Option<Box<BadPart>>) {
    match (screened, selected) {
        (None, Err(problem)) => (Reason::BadKey, Some(problem.into())),
        (screened, _) => (screened.unwrap_or(Reason::Allowed), None),
    }
}

/// One HTTP request on its way to a [`Resolution`].
pub(super) struct Resolver<'a> {
    request: &'a Request<'a>,
    pub record: UniqueArc<Record>,
    token: RequestToken,
    pub is_preflight: bool,
    /// Its token is signed with a key that a JWKS fetch might bring.
    pub needs_keys: bool,
    needs_body: bool,
    wants_form: bool,
    wants_prompt: bool,
    has_fetched_keys: bool,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(limiter: &Limiter, request: &'a Request<'a>) -> Self {
        let (mut record, message) = (Record::new(limiter.0.rules.load_full()), &request.message);
        let settings = record.rules.settings();
        let client = ClientAddress::resolve(message.peer, message.headers, &settings.clients);
        let origin = cors::allowed_origin(&settings.response, message.headers);
        let is_preflight = origin.is_some() && cors::is_preflight(message);
        (record.client, record.origin) = (client, origin);
        record.outer = request.outer.cloned();
        Self {
            request,
            record,
            token: RequestToken::default(),
            is_preflight,
            needs_keys: false,
            needs_body: false,
            wants_form: false,
            wants_prompt: false,
            has_fetched_keys: false,
        }
    }

    /// Finds the claims, or the reason why the request makes none, as far as is known by now.
    pub(super) fn select(&mut self, body: Option<&[u8]>, notes: Option<&mut Notes>) {
        let (record, request, token) = (&mut *self.record, self.request, &self.token);
        let (rules, message) = (&*record.rules, &request.message);
        let only = match request.tier {
            _ if self.is_preflight => rules.preflight.as_ref(),
            Some(name) => match rules.tier_named(name) {
                None => return record.reject_call(no_such_tier(name)),
                tier => tier,
            },
            None => None,
        };
        let added = if self.is_preflight { &[] } else { request.added };
        if let Some(name) = added.iter().find(|name| rules.tier_named(name).is_none()) {
            return record.reject_call(no_such_tier(name));
        }
        let fields = body.map(|bytes| BodyFields::new(bytes, request.max_body));
        let values = MessageValues {
            message,
            client: record.client,
            ipv6_prefix: rules.settings().clients.ipv6_prefix,
            body: fields.as_ref(),
            claims: &|name| token.claim(name, &rules.tokens, message.headers),
            reading: message.path,
            pattern: None,
        };
        let controls = &rules.core.store.controls();
        record.tiers.clear();
        let claims = Claims { rules, controls, tiers: &mut record.tiers, has_banned_key: false };
        let mut selection = Selection::new(request, claims, values, only, added);
        selection.notes = notes;
        let selected = rules.keyed_headers.refuse_lookalikes(message.headers);
        let selected = selected.and_then(|()| selection.run(body));

        let (screened, banned_by) = selection.claims.screen(&values);
        record.banned_by = banned_by;
        if rules.bans_by_itself {
            record.spared = Spared::of(message, record.client, &rules.settings().clients);
        }
        // An exempt address still shows its token and body where a ban may name them.
        let shows_keys = screened.is_none_or(|it| it == Reason::Exempt && controls.has_key_bans());
        self.needs_keys = shows_keys && token.needs_keys();
        self.needs_body = shows_keys && selection.wants_body && selected.is_ok();
        self.wants_form = shows_keys && selection.wants_form && selected.is_ok();
        self.wants_prompt =
            screened.is_none() && selection.reserving.wants_prompt && selected.is_ok();
        record.prompt_tokens = selection.reserving.prompt_tokens();
        let exempt_route =
            (selection.is_exempt_route && selected.is_ok()).then_some(Reason::Exempt);
        record.label = selection.label.map_or(0, |rule| rule.label);
        (record.reason, record.problem) = judge(screened.or(exempt_route), selected);
    }

    async fn select_with_keys(&mut self, body: Option<&[u8]>) {
        self.select(body, None);
        if self.needs_keys && !std::mem::replace(&mut self.has_fetched_keys, true) {
            Box::pin(self.record.rules.tokens.fetch_keys()).await;
            self.token = RequestToken::default();
            self.select(body, None);
        }
    }

    async fn finish_reading<B: AsRef<[u8]>, E, F: Future<Output = Result<B, E>>>(
        mut self,
        read: impl FnOnce(IpAddr) -> F,
    ) -> Result<Resolution, E> {
        self.leave_out_what_is_paid();
        // A reservation by the body's length could be far more than its prompt asks for.
        self.record.tiers.retain(|claim| !claim.settings().reads_prompt());
        let length = self.request.message.headers.get(CONTENT_LENGTH);
        let length = length.and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        let is_small = length.is_some_and(|length| length <= SMALL_BODY);
        let mut reading = pin!(read(self.record.client.address));
        let first = {
            let mut peeking = pin!(self.record.early_refusal());
            poll_fn(|context| match is_small.then(|| reading.as_mut().poll(context)) {
                Some(Poll::Ready(body)) => Poll::Ready(Ok(body)),
                _ => peeking.as_mut().poll(context).map(Err),
            })
            .await
        };
        let body = match first {
            Ok(body) => body?,
            Err(None) => reading.await?,
            Err(refusal) => {
                (self.needs_body, self.wants_prompt) = (false, false);
                return Ok(Resolution { refusal, ..self.finish() });
            }
        };
        let (body, mut others) = (body.as_ref(), std::mem::take(&mut self.record.tiers));
        self.select_with_keys(Some(body)).await;
        // Or else a client could have large bodies searched without end, by spoiling each.
        let pays_for_search = self.record.reason == Reason::BadKey
            && (SMALL_BODY as usize + 1..=self.request.max_body).contains(&body.len());
        if pays_for_search {
            others.retain(|it| it.settings().key.is_address() && !it.settings().awaits_response());
            self.record.tiers = others;
        }
        Ok(Resolution { pays_for_search, ..self.finish() })
    }

    fn finish(mut self) -> Resolution {
        self.leave_out_what_is_paid();
        let record = &mut *self.record;
        if self.needs_body && !self.request.is_early {
            record.reject_call("a tier reads a `body:` part, but no body was supplied".to_owned());
        }
        let (core, settings) = (&record.rules.core, record.rules.settings());
        let rests_on_address = (record.reason == Reason::Allowed && !record.tiers.is_empty())
            || settings.exempt.addresses.contains(record.client.address);
        if rests_on_address && record.outer.is_none() {
            let message = &self.request.message;
            core.peer_watch.observe(message, record.client, &settings.clients, &core.metrics);
        }
        Resolution {
            wants_body: self.needs_body || self.wants_form || self.wants_prompt,
            wants_prompt: self.wants_prompt,
            ..Resolution::new(self.record)
        }
    }

    fn leave_out_what_is_paid(&mut self) {
        if let Some(outer) = self.request.outer {
            let Record { rules, tiers, .. } = &mut *self.record;
            // Each limiter numbers its counters for itself.
            let is_ours = |outer: &&Record| Arc::ptr_eq(&outer.rules.core, &rules.core);
            let ours = || outer.0.outers().chain([&*outer.0]).filter(is_ours);
            let paid = || ours().flat_map(|outer| &outer.tiers[outer.first_own()..]);
            tiers.retain(|claim| !paid().any(|paid| paid.is_same_counter(claim)));
        }
    }
}
