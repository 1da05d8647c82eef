//! Query parameters, as applications read them.

use std::borrow::Cow;

use super::sent::Sent;
use crate::request::key::KeyPart;

/// Values that only some applications would find pay beside the one that all of them do.
pub(crate) fn values<'q>(part: &KeyPart, query: &'q str, name: &str) -> Sent<'q> {
    let pairs = |text: &'q str| form_urlencoded::parse(text.as_bytes());
    let mut others = Vec::new();
    let plain = pairs(query).filter_map(|(own, value)| {
        if own == name {
            return Some(bytes(value));
        }
        others.extend(is_spelling(&own, name).then_some(value));
        None
    });
    let sent = Sent::only(part, plain);
    // Rack 2, and older Go and Python, also end a pair at a semicolon.
    if query.contains(';') {
        let named = query.split(['&', ';']).flat_map(pairs).filter(|it| is_spelling(&it.0, name));
        others.extend(named.map(|(_, value)| value));
    }
    sent.and_each(part, others.into_iter().map(bytes))
}

fn bytes(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}

fn is_spelling(own: &str, name: &str) -> bool {
    own.len() >= name.len() && folded(own).eq(folded(name))
}

/// Rails and Express drop stray brackets, and make a list of `key[]` or `key[0]`, which a database
/// or `String()` then takes for its item. PHP drops leading spaces, stops at a zero byte, and reads
/// a dot, a space or an open bracket as `_`.
fn folded(name: &str) -> impl Iterator<Item = u8> {
    let mut name = name.split('\0').next().unwrap_or_default().trim_start_matches([' ', '[', ']']);
    while let Some(list) = (name.strip_suffix(']'))
        .and_then(|rest| rest.trim_end_matches(|it: char| it.is_ascii_digit()).strip_suffix('['))
    {
        name = list;
    }
    let bytes = name.bytes().filter(|&byte| byte != b']');
    bytes.map(|byte| if b". [".contains(&byte) { b'_' } else { byte })
}
