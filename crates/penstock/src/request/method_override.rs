//! The methods that a `POST` asks to be taken for.
//!
//! Unlike a `body:` key, nothing here is refused for its shape: most of these bodies have no
//! `_method`, and are none of our business.

use std::collections::HashMap;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, Method};
use serde_json::value::RawValue;

use super::bad_part::BadPart;
use super::message::Message;
use super::route::known_method;

pub(crate) const METHOD_HEADERS: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];
/// Each has the path read once more.
const MOST: usize = 2;
/// Frameworks take the first of a `Content-Type`'s boundaries, or the last.
const MOST_BOUNDARIES: usize = 4;

/// `body` is as much of it as may be searched.
pub(crate) fn overrides(message: &Message<'_>, body: &[u8]) -> Result<Vec<Method>, BadPart> {
    let mut methods = Vec::new();
    let mut offer = |value: &str| {
        let method = known_method(value.trim_matches(|it: char| it.is_whitespace() || it == '\0'));
        methods.extend(method.filter(|method| method != Method::POST && !methods.contains(method)));
    };
    for line in message.lines_of(&METHOD_HEADERS) {
        line.split(',').for_each(&mut offer);
    }
    search_pairs(message.query.as_bytes(), &mut offer);
    if !body.is_empty() {
        let formats = Formats::of(message.headers);
        if formats.is_form {
            search_pairs(body, &mut offer);
        }
        if formats.is_multipart {
            search_parts(message.headers, &String::from_utf8_lossy(body), &mut offer);
        }
        if formats.is_json {
            search_json(body, &mut offer);
        }
    }
    match methods.len() {
        ..=MOST => Ok(methods),
        _ => Err(BadPart::new(format!("the request names more than {MOST} other methods"))),
    }
}

/// Whether a body follows in which `_method` is looked for. JSON is read only whole, and one of
/// unknown length may be a stream that waits for its answer.
pub(crate) fn may_override_in_body(message: &Message<'_>, max_body: usize) -> bool {
    let length = message.headers.get(CONTENT_LENGTH);
    let length = length.and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    let is_streamed = || message.has_body || message.headers.contains_key(TRANSFER_ENCODING);
    if !length.map_or_else(is_streamed, |length| length > 0) {
        return false;
    }
    let Formats { is_form, is_multipart, is_json } = Formats::of(message.headers);
    is_form || is_multipart || (is_json && length.is_some_and(|length| length <= max_body))
}

/// What some framework would take the body for.
struct Formats {
    is_form: bool,
    is_multipart: bool,
    is_json: bool,
}

impl Formats {
    fn of(headers: &HeaderMap) -> Self {
        let labels = || headers.get_all(CONTENT_TYPE).into_iter().map(|label| label.as_bytes());
        let says = |word: &str| {
            let is_word = |piece: &[u8]| piece.eq_ignore_ascii_case(word.as_bytes());
            labels().any(|label| label.windows(word.len()).any(is_word))
        };
        let is_multipart = says("multipart/");
        Self {
            // Rack reads a form where there is no label, and where multipart has no boundary.
            is_form: says("application/x-www-form-urlencoded")
                || labels().next().is_none_or(<[u8]>::is_empty)
                || (is_multipart && boundaries(headers).next().is_none()),
            is_multipart,
            is_json: says("/json") || says("+json"),
        }
    }
}

/// PHP turns a dot into `_` and stops at a zero byte. Rack and Express drop brackets.
fn is_the_field(name: &str) -> bool {
    let name = name.trim_start_matches([' ', '[', ']']).split(['[', ']', '\0']).next();
    let rest = name.and_then(|name| name.strip_prefix(['_', '.']));
    rest.is_some_and(|rest| rest.eq_ignore_ascii_case("method"))
}

fn search_pairs(pairs: &[u8], offer: &mut impl FnMut(&str)) {
    for (name, value) in pairs.split(|&byte| byte == b';').flat_map(form_urlencoded::parse) {
        if is_the_field(&name) {
            offer(&value);
        }
    }
}

fn boundaries(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let labels = headers.get_all(CONTENT_TYPE).into_iter().map(|label| label.as_bytes());
    let after_word = labels.flat_map(|label| {
        let is_word = |&at: &usize| {
            label.get(at..at + 8).is_some_and(|word| word.eq_ignore_ascii_case(b"boundary"))
        };
        (0..label.len()).filter(is_word).map(|at| &label[at..])
    });
    after_word.take(MOST_BOUNDARIES).filter_map(|rest| {
        let value = rest.splitn(2, |&byte| byte == b'=').nth(1)?;
        let value = value.strip_prefix(b"\"").unwrap_or(value);
        value.split(|byte| b"\";,".contains(byte)).next().filter(|value| !value.is_empty())
    })
}

fn search_parts(headers: &HeaderMap, body: &str, offer: &mut impl FnMut(&str)) {
    for boundary in boundaries(headers) {
        let delimiter = format!("--{}", String::from_utf8_lossy(boundary));
        for part in body.split(&delimiter) {
            let blank_line = ["\n\r\n", "\n\n"].iter().filter_map(|line| part.find(line)).min();
            let (head, content) = part.split_at(blank_line.unwrap_or_default());
            let head = head.replace('\\', "");
            if head.split(['=', ':', ';', '"', '\'', '\r', '\n', ' ', '\t']).any(is_the_field) {
                offer(content);
            }
        }
    }
}

/// Laravel and Phoenix take a JSON object's members for a form's fields. The others stay
/// unparsed, or a huge number or a deep list beside `_method` would hide it.
fn search_json(body: &[u8], offer: &mut impl FnMut(&str)) {
    let holds = |text: &[u8]| memchr::memmem::find(body, text).is_some();
    if (holds(b"_method") || holds(b"\\u00"))
        && let Ok(members) = serde_json::from_slice::<HashMap<String, &RawValue>>(body)
        && let Some(member) = members.get("_method")
        && let Ok(method) = serde_json::from_str::<String>(member.get())
    {
        offer(&method);
    }
}
