//! Policies written in code. A builder fills the same tree that a file does.

mod key;
mod tier;
mod usage;

use std::fmt;
use std::path::Path;
use std::time::Duration;

pub use key::Key;
pub use tier::Tier;
pub use usage::Usage;

use super::host::Application;
use super::parse::kind::word_for;
use super::parse::{Node, Value};
use super::read::{self, DIALECTS, ON_ERROR, RESET_FORMS, STACKINGS};
use super::{Dialect, OnStoreError, Policy, PolicyError, ResetForm, Stacking};

/// Builds a [`Policy`] in code.
///
/// Each method sets the key of a policy file that it names, and replaces an earlier value.
/// [`build`](Self::build) validates them all as a file's are, but never expands `${NAME}`.
///
/// ```
/// use std::time::Duration;
/// use penstock::{Policy, Tier};
///
/// let minute = Duration::from_secs(60);
/// let policy = Policy::builder()
///     .tier(Tier::new("default", 100, minute).fallback())
///     .tier(Tier::new("login", 10, minute).routes(["POST /login"]))
///     .exempt_routes(["/healthz"])
///     .trusted_proxies(["10.0.0.0/8"])
///     .build()?;
/// # Ok::<(), penstock::PolicyError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct PolicyBuilder {
    document: Node,
}

impl PolicyBuilder {
    /// Validates the policy.
    ///
    /// # Errors
    ///
    /// If the same policy would be an error in a file. The error lists every problem at once.
    pub fn build(self) -> Result<Policy, PolicyError> {
        let (settings, warnings, Application) =
            read::document(&self.document, read::in_code("the policy"))?;
        Ok(Policy { settings, warnings })
    }

    /// Adds a tier after those so far.
    pub fn tier(mut self, tier: Tier) -> Self {
        self.document.extend("tier", Value::List(vec![tier.table]));
        self
    }

    /// Adds a cost that is known only after the response.
    pub fn usage(mut self, usage: Usage) -> Self {
        self.document.extend("usage", Value::Table(vec![usage.0]));
        self
    }

    /// `stacking`: how a request pays when several tiers apply.
    pub fn stacking(self, stacking: Stacking) -> Self {
        self.text("stacking", word_for(STACKINGS, &stacking))
    }

    /// `format_suffix`: whether `/login.json` also pays in the tiers of `/login`, as by default.
    pub fn format_suffix(self, is_on: bool) -> Self {
        self.set("format_suffix", Node::text(is_on))
    }

    /// `method_override`: whether a `POST` also pays in the tiers of the method that it asks to be
    /// taken for, as by default.
    pub fn method_override(self, is_on: bool) -> Self {
        self.set("method_override", Node::text(is_on))
    }

    /// `silence_warnings`: the [codes](super::Warning::code) of warnings to leave out.
    pub fn silence_warnings(self, codes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("silence_warnings", Node::list(codes))
    }

    /// `exempt.addresses`: addresses and CIDRs that skip every tier.
    pub fn exempt_addresses(self, networks: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("exempt.addresses", Node::list(networks))
    }

    /// `exempt.routes`: route patterns that skip every tier.
    pub fn exempt_routes(self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("exempt.routes", Node::list(patterns))
    }

    /// `clients.deny`: addresses and CIDRs that get 403, even where exempt.
    pub fn deny(self, networks: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("clients.deny", Node::list(networks))
    }

    /// `clients.trusted_proxies`: the peers whose address header is believed.
    pub fn trusted_proxies(self, networks: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("clients.trusted_proxies", Node::list(networks))
    }

    /// `clients.trusted_hops`: how many proxies stand in front, instead of a list of them. Safe
    /// only where nothing else can reach the application.
    pub fn trusted_hops(self, hops: u8) -> Self {
        self.text("clients.trusted_hops", hops)
    }

    /// `clients.address_header`: where trusted proxies put the client's address. The default is
    /// `x-forwarded-for`.
    pub fn address_header(self, name: impl AsRef<str>) -> Self {
        self.text("clients.address_header", name.as_ref())
    }

    /// `clients.ipv6_prefix`: IPv6 clients are counted per network of this many bits, 56 by default.
    pub fn ipv6_prefix(self, bits: u8) -> Self {
        self.text("clients.ipv6_prefix", bits)
    }

    /// `jwt.secret`: verifies HMAC tokens for [`Key::jwt`].
    pub fn jwt_secret(self, secret: impl AsRef<str>) -> Self {
        self.text("jwt.secret", secret.as_ref())
    }

    /// `jwt.public_key`: verifies tokens for [`Key::jwt`]. It is PEM text, or the path of a PEM
    /// file, whose changes a limiter follows.
    pub fn jwt_public_key(self, pem_or_path: impl AsRef<str>) -> Self {
        self.text("jwt.public_key", pem_or_path.as_ref())
    }

    /// `jwt.jwks_url`: where the keys are published that verify tokens for [`Key::jwt`].
    pub fn jwt_jwks_url(self, url: impl AsRef<str>) -> Self {
        self.text("jwt.jwks_url", url.as_ref())
    }

    /// `jwt.from`: where the token is, as `bearer`, `cookie:NAME` or `header:NAME`. The first that
    /// verifies is used.
    pub fn jwt_from(self, places: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("jwt.from", Node::list(places))
    }

    /// `jwt.algorithms`: the only algorithms accepted, such as `RS256`.
    pub fn jwt_algorithms(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("jwt.algorithms", Node::list(names))
    }

    /// `jwt.issuer`: a token's `iss` must be one of these.
    pub fn jwt_issuer(self, issuers: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("jwt.issuer", Node::list(issuers))
    }

    /// `jwt.audience`: a token's `aud` must hold one of these, or `*` accepts any. It is required
    /// with [`jwt_jwks_url`](Self::jwt_jwks_url).
    pub fn jwt_audience(self, audiences: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("jwt.audience", Node::list(audiences))
    }

    /// `response.headers`: the dialects of limit headers, which may be none.
    pub fn headers(self, dialects: impl IntoIterator<Item = Dialect>) -> Self {
        let words = dialects.into_iter().map(|dialect| word_for(DIALECTS, &dialect));
        self.set("response.headers", Node::list(words))
    }

    /// `response.reset`: how the `*-Reset` headers name an instant.
    pub fn reset_form(self, form: ResetForm) -> Self {
        self.text("response.reset", word_for(RESET_FORMS, &form))
    }

    /// `response.refusal_body`: the body of a 429, with `{{retry_after}}`, `{{limit}}`,
    /// `{{window}}` and `{{tier}}` filled in.
    pub fn refusal_body(self, template: impl AsRef<str>) -> Self {
        self.text("response.refusal_body", template.as_ref())
    }

    /// `response.refusal_content_type`: the type of a refusal body. The default is JSON, HTML or
    /// plain text, by how the body starts.
    pub fn refusal_content_type(self, media_type: impl AsRef<str>) -> Self {
        self.text("response.refusal_content_type", media_type.as_ref())
    }

    /// `response.cors_origins`: origins whose pages may read refusals and limit headers, or `*`.
    pub fn cors_origins(self, origins: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("response.cors_origins", Node::list(origins))
    }

    /// `store.url`: `memory`, the default, or a Redis URL.
    pub fn store_url(self, url: impl AsRef<str>) -> Self {
        self.text("store.url", url.as_ref())
    }

    /// `store.username`: the Redis user, if the URL has none.
    pub fn store_username(self, name: impl AsRef<str>) -> Self {
        self.text("store.username", name.as_ref())
    }

    /// `store.password`: the Redis password, if the URL has none.
    pub fn store_password(self, password: impl AsRef<str>) -> Self {
        self.text("store.password", password.as_ref())
    }

    /// `store.ca_file`: a PEM file of the authorities that Redis's certificate is checked against.
    pub fn store_ca_file(self, path: impl AsRef<Path>) -> Self {
        self.text("store.ca_file", path.as_ref().display())
    }

    /// `store.tls_server_name`: the name that Redis's certificate must cover, if not the URL's host.
    pub fn store_tls_server_name(self, name: impl AsRef<str>) -> Self {
        self.text("store.tls_server_name", name.as_ref())
    }

    /// `store.tls_verify`: whether Redis's certificate is checked, as it is by default.
    pub fn store_tls_verify(self, verify: bool) -> Self {
        self.text("store.tls_verify", verify)
    }

    /// `store.tls_cert`: a PEM file with the client certificate that Redis is shown.
    pub fn store_tls_cert(self, path: impl AsRef<Path>) -> Self {
        self.text("store.tls_cert", path.as_ref().display())
    }

    /// `store.tls_key`: a PEM file with the key of the client certificate.
    pub fn store_tls_key(self, path: impl AsRef<Path>) -> Self {
        self.text("store.tls_key", path.as_ref().display())
    }

    /// `store.prefix`: starts every Redis key. The default is `penstock`.
    pub fn store_prefix(self, prefix: impl AsRef<str>) -> Self {
        self.text("store.prefix", prefix.as_ref())
    }

    /// `store.timeout`: the longest that a request waits for the store. By default it is 100 ms
    /// and four round trips, up to a second.
    pub fn store_timeout(self, timeout: Duration) -> Self {
        self.text("store.timeout", written(timeout))
    }

    /// `store.on_error`: what tiers do while the store can't be reached.
    pub fn on_store_error(self, action: OnStoreError) -> Self {
        self.text("store.on_error", word_for(ON_ERROR, &action))
    }

    /// `store.nodes`: how many processes share the store. In an outage each takes its share.
    /// Unset, it is the number last seen in Redis.
    pub fn store_nodes(self, nodes: u32) -> Self {
        self.text("store.nodes", nodes)
    }

    /// `store.max_keys`: the most counters kept in memory, a million by default.
    pub fn store_max_keys(self, keys: usize) -> Self {
        self.text("store.max_keys", keys)
    }

    /// `store.state_file`: where the memory store keeps bans, overrides, plans and counters of an
    /// hour or more across restarts. `"off"` keeps nothing.
    pub fn store_state_file(self, path: impl AsRef<Path>) -> Self {
        self.text("store.state_file", path.as_ref().display())
    }

    /// `events.url`: where each [`Event`](crate::Event) is posted. It takes the `webhooks` feature.
    pub fn events_url(self, url: impl AsRef<str>) -> Self {
        self.text("events.url", url.as_ref())
    }

    /// `events.secret`: signs what is posted, as Standard Webhooks describes.
    pub fn events_secret(self, secret: impl AsRef<str>) -> Self {
        self.text("events.secret", secret.as_ref())
    }

    /// `metrics.prefix`: starts every metric's name. The default is `penstock`.
    pub fn metrics_prefix(self, prefix: impl AsRef<str>) -> Self {
        self.text("metrics.prefix", prefix.as_ref())
    }

    /// `metrics.routes`: further route patterns, used only as labels.
    pub fn metrics_routes(self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set("metrics.routes", Node::list(patterns))
    }

    fn text(self, path: &str, value: impl ToString) -> Self {
        self.set(path, Node::text(value))
    }

    fn set(mut self, path: &str, node: Node) -> Self {
        self.document.set(path, node);
        self
    }
}

/// Shows no values, since some are secrets.
impl fmt::Debug for PolicyBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("PolicyBuilder").finish_non_exhaustive()
    }
}

/// Keeps what is below a millisecond, so that it is refused instead of silently dropped.
fn written(duration: Duration) -> String {
    format!("{}.{:09}s", duration.as_secs(), duration.subsec_nanos())
}
