//! The `Authorization` header, as applications read it.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use http::HeaderMap;
use http::header::AUTHORIZATION;

use crate::request::bad_part::BadPart;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// As each is usually written. Any other is counted with one capital.
const SCHEMES: [&str; 11] = [
    "Bearer",
    "Token",
    "Basic",
    "Api-Key",
    "ApiKey",
    "JWT",
    "OAuth",
    "DPoP",
    "NTLM",
    "SSWS",
    "AWS4-HMAC-SHA256",
];

/// A line's scheme, and what follows it.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.trim_ascii();
    let (scheme, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace)?);
    Some((scheme, rest.trim_ascii()))
}

/// The word after the scheme. Applications take just that, so what follows must make no new key.
fn first_word(credentials: &[u8]) -> &[u8] {
    let mut words = credentials.split(u8::is_ascii_whitespace);
    words.find(|word| !word.iter().all(ends_parameter)).unwrap_or_default()
}

fn ends_parameter(byte: &u8) -> bool {
    matches!(byte, b',' | b';')
}

/// Rails finds `K` in `"K"`, `token="K"` and `K,junk`. A list that starts with any other parameter
/// holds no token, and may need all its items to tell clients apart.
pub(crate) fn token_in(word: &[u8]) -> Option<&[u8]> {
    let first = word.split(ends_parameter).find(|item| !item.is_empty())?;
    let named = first.strip_prefix(b"token=").filter(|rest| rest.iter().any(|&it| it != b'='));
    let token = named.unwrap_or(first);
    let token = token.strip_prefix(b"\"").unwrap_or(token);
    let token = token.strip_suffix(b"\"").unwrap_or(token);
    let is_parameter = token.iter().skip_while(|&&byte| byte != b'=').any(|&byte| byte != b'=');
    (!token.is_empty() && (named.is_some() || !is_parameter)).then_some(token)
}

/// The word after `Bearer` in each line, or after `Token`, which Rails takes for the same.
pub(crate) fn bearer_words(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    headers.get_all(AUTHORIZATION).into_iter().filter_map(|line| {
        let (scheme, rest) = split(line.as_bytes())?;
        match scheme.eq_ignore_ascii_case(b"bearer") {
            true => Some(first_word(rest)),
            false => token_in(first_word(rest)).filter(|_| scheme.eq_ignore_ascii_case(b"token")),
        }
    })
}

/// The token in a header of the policy's choice, which may have a scheme before it.
#[cfg(feature = "jwt")]
pub(crate) fn without_scheme(line: &[u8]) -> &[u8] {
    split(line).map_or(line, |(_, rest)| first_word(rest))
}

/// The one spelling of a line, if it has another.
pub(crate) fn respelled(line: &[u8]) -> Option<Vec<u8>> {
    let (scheme, rest) = split(line)?;
    let usual = SCHEMES.iter().find(|usual| scheme.eq_ignore_ascii_case(usual.as_bytes()));
    let rest: Cow<'_, [u8]> = match usual {
        Some(&("Bearer" | "Token")) => token_in(first_word(rest)).unwrap_or(rest).into(),
        Some(&"Basic") => {
            let digits: Vec<u8> = rest.iter().copied().filter(is_digit).collect();
            BASE64.encode(decode(&digits)).into_bytes().into()
        }
        _ => rest.into(),
    };
    let scheme: Cow<'_, [u8]> = match usual {
        Some(usual) => usual.as_bytes().into(),
        None => {
            let mut scheme = scheme.to_ascii_lowercase();
            scheme[..1].make_ascii_uppercase();
            scheme.into()
        }
    };
    let after_scheme = line.strip_prefix(&*scheme).and_then(|it| it.strip_prefix(b" "));
    (after_scheme != Some(&*rest)).then(|| [&*scheme, b" ", &*rest].concat())
}

/// `Bearer K` for `Token K`, and the other way round.
pub(super) fn under_other_scheme(line: &[u8]) -> Option<Vec<u8>> {
    let (scheme, rest) = split(line)?;
    let pairs = [("Bearer", "Token "), ("Token", "Bearer ")];
    let (_, other) = pairs.iter().find(|(own, _)| scheme.eq_ignore_ascii_case(own.as_bytes()))?;
    Some([other.as_bytes(), rest].concat())
}

/// Whether they are Basic credentials that go on after padding, which only some decoders skip.
pub(crate) fn goes_on_after_padding(line: &[u8]) -> bool {
    split(line).is_some_and(|(scheme, rest)| {
        scheme.eq_ignore_ascii_case(b"basic")
            && rest.iter().skip_while(|&&byte| byte != b'=').any(is_digit)
    })
}

pub(crate) fn not_base64() -> BadPart {
    BadPart::new("the Basic credentials are not valid base64")
}

fn is_digit(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

/// A lone digit at the end holds no byte.
fn decode(digits: &[u8]) -> Vec<u8> {
    let whole = digits.len() - usize::from(digits.len() % 4 == 1);
    BASE64.decode(&digits[..whole]).unwrap_or_default()
}

/// The user name in each line of Basic credentials.
///
/// Decoders differ on what is not base64: they skip it, stop at it or give it a value. So the name
/// must end before it, and before the comma with which a server joins two lines.
pub(crate) fn basic_users(headers: &HeaderMap) -> Result<Vec<Vec<u8>>, BadPart> {
    let lines = headers.get_all(AUTHORIZATION);
    let is_one_line = lines.iter().nth(1).is_none();
    let user = |encoded: &[u8]| {
        let (digits, rest) = encoded.split_at(encoded.iter().take_while(|it| is_digit(it)).count());
        let mut name = decode(digits);
        match name.iter().position(|&byte| byte == b':') {
            Some(colon) => name.truncate(colon),
            None if is_one_line && rest.iter().all(|&byte| byte == b'=') => {}
            None => return Err(not_base64()),
        }
        // Django REST framework reads Latin-1 where it isn't UTF-8.
        let latin_1 = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect();
        Ok(String::from_utf8(name).unwrap_or_else(|error| latin_1(error.as_bytes())).into_bytes())
    };
    let credentials = lines.iter().filter_map(|line| split(line.as_bytes()));
    let basic = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic"));
    basic.map(|(_, encoded)| user(encoded)).collect()
}
