//! A request as every way in describes it to the limiter.

use std::fmt;

use http::{HeaderMap, Method};

use super::Peer;
use crate::route::Target;

/// The values of `attr:` key parts, which only the application can give.
///
/// Put one in a request's extensions, ahead of the layer that needs it.
///
/// ```
/// # let mut request = http::Request::new(());
/// request.extensions_mut().insert(penstock::Attrs::new().with("user", "42").with("plan", "pro"));
/// ```
#[derive(Clone, Default)]
pub struct Attrs(Vec<(String, String)>);

impl Attrs {
    /// No values yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives `attr:NAME` this value, in place of any earlier one.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.push((name.into(), value.into()));
        self
    }

    /// The value of `attr:NAME`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rev().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Attrs {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(values: I) -> Self {
        values.into_iter().fold(Self::new(), |attrs, (name, value)| attrs.with(name, value))
    }
}

impl fmt::Debug for Attrs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
    pub(crate) query: &'a str,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) peer: Peer,
    /// The target's authority. The `Host` header is matched as well.
    pub host: Option<&'a str>,
    pub attrs: Option<&'a Attrs>,
    /// The body, or as much of it as shows that it is too long.
    pub body: Option<&'a [u8]>,
    /// Replaces the cost in every rate tier.
    pub cost: Option<u32>,
    /// Whether a body may follow, though no header announces one.
    pub(crate) streams_body: bool,
    /// The application's own pattern for this request, for a `route` part where none of ours match.
    pub(crate) app_route: Option<&'a str>,
}

impl<'a> Incoming<'a> {
    #[inline]
    pub fn new(method: &'a Method, target: &'a str, headers: &'a HeaderMap, peer: Peer) -> Self {
        Self::to(method, Target::parse(target), headers, peer)
    }

    #[inline]
    pub(crate) fn to(
        method: &'a Method,
        target: Target<'a>,
        headers: &'a HeaderMap,
        peer: Peer,
    ) -> Self {
        let Target { authority: host, path, query } = target;
        let (attrs, body, cost, app_route) = (None, None, None, None);
        Self {
            method,
            path,
            query,
            headers,
            peer,
            host,
            attrs,
            body,
            cost,
            streams_body: false,
            app_route,
        }
    }
}
