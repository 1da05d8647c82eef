//! `multipart/form-data`, in just the shape that browsers and HTTP clients write.
//!
//! A multipart library would forgive bare line feeds, folded headers, preambles and repeated
//! parameters. Each framework forgives them differently, so here they are all refused.

use super::form;
use super::media::{self, Format};
use super::search::FieldSearch;
use crate::request::bad_part::BadPart;

pub(super) fn read(
    body: &[u8],
    boundary: &str,
    search: &mut FieldSearch<'_>,
) -> Result<(), BadPart> {
    // Files may hold any bytes. `FieldSearch::offer` refuses a value in which some were replaced.
    let body = String::from_utf8_lossy(body);
    let delimiter = format!("--{boundary}");
    let pieces: Vec<_> = body.split(&delimiter).collect();
    let ["" | "\r\n", parts @ .., "--" | "--\r\n"] = pieces.as_slice() else {
        return Err(irregular());
    };
    for part in parts {
        let part = FormPart::parse(part).ok_or_else(irregular)?;
        if !form::is_the_field(part.name, search)? {
            continue;
        }
        let media = media::parse(part.content_type.unwrap_or("text/plain")).ok();
        let media = media.filter(|media| media.format == Format::FormOrJson && !part.is_file);
        media.ok_or_else(|| search.refuse("must be plain UTF-8 text"))?.admits(part.content)?;
        search.offer(part.content)?;
    }
    Ok(())
}

fn irregular() -> BadPart {
    BadPart::new("the multipart body is malformed, or can be read in more than one way")
}

struct FormPart<'a> {
    name: &'a str,
    is_file: bool,
    content_type: Option<&'a str>,
    content: &'a str,
}

impl<'a> FormPart<'a> {
    /// `text` is all that stands between two delimiters.
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix("\r\n")?.strip_suffix("\r\n")?;
        let (head, content) = text.split_once("\r\n\r\n")?;
        let (mut disposition, mut content_type) = (None, None);
        for line in head.split("\r\n") {
            let (header, value) = line.split_once(':').filter(|_| !line.contains(['\r', '\n']))?;
            let value = value.trim_matches(' ');
            match header.to_ascii_lowercase().as_str() {
                "content-disposition" if disposition.is_none() => disposition = Some(value),
                "content-type" if content_type.is_none() => content_type = Some(value),
                // Go decodes quoted-printable, and Django base64.
                "content-transfer-encoding" if matches!(value, "7bit" | "8bit" | "binary") => {}
                "content-length" if value.parse::<u64>().is_ok() => {}
                _ => return None,
            }
        }
        let (name, rest) = split_name(disposition?)?;
        let is_file = !rest.is_empty();
        let regular = !is_file || rest.strip_prefix(';')?.trim_start().starts_with("filename");
        (regular && name_parameters(head) == 1).then_some(Self {
            name,
            is_file,
            content_type,
            content,
        })
    }
}

/// Splits `form-data; name="email"` after the name.
fn split_name(disposition: &str) -> Option<(&str, &str)> {
    let value = disposition.strip_prefix("form-data;")?.trim_start().strip_prefix("name=")?;
    let (name, rest) = match value.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => value.split_at(value.find([';', ' ', '\t', ',', '\'']).unwrap_or(value.len())),
    };
    // These are escapes or separators to some parsers, and text to others.
    (!name.is_empty() && !name.contains(['\\', '"', ';', '=', '%'])).then_some((name, rest))
}

/// Some parsers search for `name=` with no regard for quotes, so a file name could hide one.
fn name_parameters(head: &str) -> usize {
    let head = head.to_ascii_lowercase().replace("filename", "file");
    head.split("name").skip(1).filter(|rest| rest.trim_start().starts_with(['=', '*'])).count()
}
