//! What an operator may mean by the text that a customer gave them.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::WrittenKey;
use crate::request::key::{KeyPart, Source};
use crate::request::tokens::unverified_claim;
use crate::request::values::in_headers;

/// One key that the text may stand for.
pub(crate) struct KeyGuess {
    pub key: WrittenKey,
    /// Where the text was bare: what to write before it in order to mean this key alone.
    pub prefix: Option<String>,
}

/// A written key is itself. A header's line and a token give the `parts` that they hold. Any
/// other text may be the value of any of them.
pub(crate) fn guesses<'p>(
    text: &str,
    parts: impl Iterator<Item = &'p KeyPart>,
) -> Result<Vec<KeyGuess>, String> {
    let text = text.trim();
    match text.parse() {
        Ok(key) => return Ok(vec![KeyGuess { key, prefix: None }]),
        Err(cause) if is_meant_as_written(text) => return Err(cause),
        Err(_) => {}
    }
    let mut sources: Vec<&Source> = Vec::new();
    for part in parts.filter(|part| !part.source.is_inherent()) {
        sources.extend((!sources.contains(&&part.source)).then_some(&part.source));
    }
    let (headers, line) = as_header(text).unwrap_or((HeaderMap::new(), text));
    let held_by = |&source: &&Source| {
        let value = match source {
            Source::Jwt(claim) => unverified_claim(line, claim)?,
            _ => {
                let sent = in_headers(&source.clone().into(), &headers);
                String::from_utf8(sent.texts().next()?.to_vec()).ok()?
            }
        };
        Some(KeyGuess { key: one_part(source, value), prefix: None })
    };
    let held: Vec<KeyGuess> = sources.iter().filter_map(held_by).collect();
    let is_token = headers.is_empty();
    if !held.is_empty() && !is_token {
        return Ok(held);
    }
    let caller_text = Source::caller_text();
    sources.extend((!sources.contains(&&caller_text)).then_some(&caller_text));
    let bare = sources.into_iter().flat_map(|source| {
        let needs_scheme = *source == Source::Header(AUTHORIZATION);
        let schemes = if needs_scheme { &["Bearer ", "Token ", ""][..] } else { &[""][..] };
        schemes.iter().map(move |scheme| KeyGuess {
            key: one_part(source, format!("{scheme}{text}")),
            prefix: Some(format!("{source}={scheme}")),
        })
    });
    Ok(held.into_iter().chain(bare).collect())
}

/// The text without what mail and chat put around it, if there is any: `Ann <ann@x.org>`,
/// `mailto:`, quotes, a full stop and characters of no width.
pub(crate) fn unwrapped(text: &str) -> Option<&str> {
    let is_wrapping = |c: char| {
        c.is_whitespace()
            || "\"'`.,;\u{2018}\u{2019}\u{201c}\u{201d}\u{200b}\u{200e}\u{feff}".contains(c)
    };
    let inner = text.trim_matches(is_wrapping);
    let bracketed = inner.strip_suffix('>').and_then(|it| it.rsplit_once('<'));
    let inner = bracketed.map_or(inner, |(_, address)| address);
    let inner = inner.strip_prefix("mailto:").unwrap_or(inner);
    (!inner.is_empty() && inner != text.trim()).then_some(inner)
}

fn is_meant_as_written(text: &str) -> bool {
    let names_a_part = |(name, _): (&str, &str)| name.parse::<KeyPart>().is_ok();
    let is_range = |(address, _): (&str, &str)| address.parse::<std::net::IpAddr>().is_ok();
    text.is_empty()
        || text.starts_with("id:")
        || text.split_once('=').is_some_and(names_a_part)
        || text.split_once('/').is_some_and(is_range)
}

/// `Name: value` or `Bearer value` as a request's headers, and the value.
fn as_header(text: &str) -> Option<(HeaderMap, &str)> {
    let (name, value) = match text.split_once(' ') {
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("bearer") => (AUTHORIZATION, text),
        _ => {
            let (name, value) = text.split_once(':')?;
            (name.trim().parse::<HeaderName>().ok()?, value.trim())
        }
    };
    Some(([(name, HeaderValue::from_bytes(value.as_bytes()).ok()?)].into_iter().collect(), value))
}

fn one_part(source: &Source, value: String) -> WrittenKey {
    WrittenKey::Parts(vec![(source.clone().into(), value)])
}
