//! Resolves one HTTP request, and again once its body or its token's key has come.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use http::header::CONTENT_LENGTH;
use triomphe::UniqueArc;

use super::claims::Claims;
use super::judge;
use super::request::Request;
use super::select::{Notes, Selection};
use crate::engine::charge::Resolution;
use crate::engine::decision::{Reason, Record};
use crate::engine::limiter::Limiter;
use crate::engine::rules::no_such_tier;
use crate::engine::spared::Spared;
use crate::request::{BodyFields, ClientAddress, MessageValues, RequestToken};
use crate::response::cors;

/// Reading a body up to this size costs less than asking whether its client is refused anyway.
const SMALL_BODY: u64 = 4096;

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

    pub(super) async fn select_with_keys(&mut self, body: Option<&[u8]>) {
        self.select(body, None);
        if self.needs_keys && !std::mem::replace(&mut self.has_fetched_keys, true) {
            Box::pin(self.record.rules.tokens.fetch_keys()).await;
            self.token = RequestToken::default();
            self.select(body, None);
        }
    }

    pub(super) async fn finish_reading<B: AsRef<[u8]>, E, F: Future<Output = Result<B, E>>>(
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

    /// Whether a body that isn't here could change the answer.
    pub(super) fn wants_body(&self) -> bool {
        self.needs_body || self.wants_form || self.wants_prompt
    }

    pub(super) fn finish(mut self) -> Resolution {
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
            wants_body: self.wants_body(),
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
