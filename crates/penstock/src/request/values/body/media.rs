//! What a body's headers say about how to read it.

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName};
use mime::Mime;

use crate::request::bad_part::BadPart;

/// Some clients put the charset in `Content-Encoding`, and most applications read on regardless.
const NO_CODINGS: [&str; 6] = ["identity", "none", "utf-8", "utf8", "us-ascii", "iso-8859-1"];

pub(super) struct Media {
    pub(super) format: Format,
    /// The charset agrees with UTF-8 on ASCII alone.
    ascii_only: bool,
}

#[derive(PartialEq, Eq)]
pub(super) enum Format {
    Json,
    /// The labels that `curl -d` and `fetch` put on anything, and no label at all.
    FormOrJson,
    Multipart {
        boundary: String,
    },
}

impl Media {
    pub(super) fn admits(&self, value: &str) -> Result<(), BadPart> {
        if self.ascii_only && !value.is_ascii() { Err(not_utf8()) } else { Ok(()) }
    }
}

pub(super) fn of_request(headers: &HeaderMap) -> Result<Media, BadPart> {
    let only = |name: HeaderName, plain: &[&str]| {
        let is_plain =
            |item: &[u8]| plain.iter().any(|it| item.eq_ignore_ascii_case(it.as_bytes()));
        let lines = headers.get_all(name).into_iter();
        let items = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
        items.map(<[u8]>::trim_ascii).all(|item| item.is_empty() || is_plain(item))
    };
    if !only(CONTENT_ENCODING, &NO_CODINGS) || !only(TRANSFER_ENCODING, &["chunked"]) {
        return Err(BadPart::unsupported("the body must not be compressed"));
    }
    let mut labels = headers.get_all(CONTENT_TYPE).into_iter();
    let Some(label) = labels.next() else { return parse("text/plain") };
    // Node takes the first, PHP joins them, and Rails stops at a comma.
    if labels.any(|other| other != label) || label.as_bytes().contains(&b',') {
        return Err(BadPart::new("the request has more than one Content-Type"));
    }
    parse(label.to_str().unwrap_or_default())
}

pub(super) fn parse(label: &str) -> Result<Media, BadPart> {
    let unreadable = || {
        BadPart::unsupported(
            "the Content-Type must be application/json, application/x-www-form-urlencoded or \
             multipart/form-data",
        )
    };
    // HTTP allows spaces and empty parameters where the parser doesn't.
    let pieces: Vec<_> =
        label.split(';').map(str::trim).filter(|piece| !piece.is_empty()).collect();
    let media: Mime = pieces.join(";").parse().map_err(|_| unreadable())?;
    let format = match media.essence_str() {
        "application/x-www-form-urlencoded" | "text/plain" => Format::FormOrJson,
        "multipart/form-data" => Format::Multipart { boundary: boundary(&media)? },
        _ if media.type_() == mime::MULTIPART => return Err(unreadable()),
        _ if media.suffix().unwrap_or(media.subtype()) == mime::JSON => Format::Json,
        _ => return Err(unreadable()),
    };
    Ok(Media { format, ascii_only: is_ascii_only(&media)? })
}

fn is_ascii_only(media: &Mime) -> Result<bool, BadPart> {
    // Counting the word also finds a second charset, `charset*` and one hidden in another value.
    let mentions = media.as_ref().to_ascii_lowercase().matches("charset").count();
    let charset = media.get_param(mime::CHARSET).map(|name| name.as_str().to_ascii_lowercase());
    match (mentions, charset.as_deref()) {
        (0, _) | (1, Some("utf-8" | "utf8")) => Ok(false),
        (1, Some("us-ascii" | "iso-8859-1" | "windows-1252")) => Ok(true),
        _ => Err(not_utf8()),
    }
}

/// PHP takes the first parameter with `boundary` anywhere in it, so there may be no other.
fn boundary(media: &Mime) -> Result<String, BadPart> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"'()+_-./:=?*".contains(&byte);
    let mut parameters = media.params().filter(|(name, _)| *name != mime::CHARSET);
    match (parameters.next(), parameters.next()) {
        (Some((mime::BOUNDARY, value)), None)
            if (1..=70).contains(&value.as_str().len()) && value.as_str().bytes().all(is_plain) =>
        {
            Ok(value.as_str().to_owned())
        }
        _ => Err(BadPart::new("multipart/form-data needs one plain boundary")),
    }
}

fn not_utf8() -> BadPart {
    BadPart::unsupported("the charset must be UTF-8")
}
