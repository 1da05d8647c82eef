//! Cookies, as applications read them.

use std::borrow::Cow;

use http::HeaderMap;
use http::header::COOKIE;
use percent_encoding::percent_decode;

/// Unquoted and percent-decoded.
pub(crate) fn values<'h>(
    headers: &'h HeaderMap,
    name: &str,
) -> impl Iterator<Item = Cow<'h, [u8]>> {
    let lines = headers.get_all(COOKIE).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';')).filter_map(move |pair| {
        let (own, value) = pair.split_at(pair.iter().position(|&byte| byte == b'=')?);
        let value = is_same_name(trim(own), name.as_bytes()).then(|| trim(&value[1..]))?;
        let unquoted = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
        Some(percent_decode(unquoted.unwrap_or(value)).into())
    })
}

/// PHP reads a dot, a space or a bracket in a name as `_`.
fn is_same_name(own: &[u8], name: &[u8]) -> bool {
    let is_same =
        |(own, wanted): (&u8, &u8)| own == wanted || (*wanted == b'_' && b". [".contains(own));
    own.len() == name.len() && own.iter().zip(name).all(is_same)
}

/// Django takes off any white space: as UTF-8 under WSGI, and as Latin-1 under ASGI.
fn trim(text: &[u8]) -> &[u8] {
    let text = text.trim_ascii();
    if text.first().is_none_or(u8::is_ascii) && text.last().is_none_or(u8::is_ascii) {
        return text;
    }
    if let Ok(text) = str::from_utf8(text) {
        return text.trim().as_bytes();
    }
    let is_blank = |byte: &&u8| char::from(**byte).is_whitespace();
    let text = &text[text.iter().take_while(is_blank).count()..];
    &text[..text.len() - text.iter().rev().take_while(is_blank).count()]
}

/// The one spelling of a value, if it has another. Python undoes escapes such as `\141`, and Rack
/// takes `+` for a space.
pub(crate) fn respelled(value: &[u8]) -> Option<Vec<u8>> {
    let mut text = match value.contains(&b'\\') {
        true => percent_decode(&unescaped(value)).collect(),
        false => value.contains(&b' ').then(|| value.to_vec())?,
    };
    text.iter_mut().filter(|byte| **byte == b' ').for_each(|byte| *byte = b'+');
    Some(text)
}

fn unescaped(mut rest: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(rest.len());
    loop {
        let byte;
        (byte, rest) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, rest)
            }
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return text,
        };
        text.push(byte);
    }
}
