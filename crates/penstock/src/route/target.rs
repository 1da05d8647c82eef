//! A request target, cut into its parts and otherwise left as it was sent.

/// Unlike `http::Uri` this refuses nothing, since gateways and logs hand us targets that some
/// other server has accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target<'a> {
    pub authority: Option<&'a str>,
    pub path: &'a str,
    pub query: &'a str,
}

impl<'a> Target<'a> {
    pub(crate) fn parse(target: &'a str) -> Self {
        let target = target.split_once('#').map_or(target, |(before, _)| before);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let absolute = if path.starts_with('/') { None } else { path.split_once("://") };
        let Some((_, rest)) = absolute else { return Self { authority: None, path, query } };
        let (authority, path) = rest.split_at(rest.find(['/', '\\']).unwrap_or(rest.len()));
        Self { authority: Some(authority), path, query }
    }

    #[inline]
    pub(crate) fn of(uri: &'a http::Uri) -> Self {
        let authority = uri.authority().map(http::uri::Authority::as_str);
        Self { authority, path: uri.path(), query: uri.query().unwrap_or_default() }
    }
}
