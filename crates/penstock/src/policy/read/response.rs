//! `[response]`.

use http::{HeaderValue, Uri};

use crate::policy::parse::kind::{Kind, choice, text, word_for};
use crate::policy::parse::{Shape, Table, nearest};
use crate::policy::settings::{Dialect, ResetForm, ResponseSettings};

pub(in crate::policy) const DIALECTS: &[(&str, Dialect)] = &[
    ("x-ratelimit", Dialect::XRateLimit),
    ("draft-6", Dialect::Draft6),
    ("draft-7", Dialect::Draft7),
    ("draft-8", Dialect::Draft8),
    ("openai", Dialect::OpenAi),
    ("anthropic", Dialect::Anthropic),
];
pub(in crate::policy) const RESET_FORMS: &[(&str, ResetForm)] =
    &[("unix", ResetForm::Unix), ("seconds", ResetForm::Seconds)];
const PLACEHOLDERS: [&str; 4] = ["retry_after", "limit", "window", "tier"];

pub(super) fn read(table: &mut Table<'_, '_>) -> ResponseSettings {
    let mut response = ResponseSettings::default();
    let help = "The dialects of limit headers, or [] for none. Default: x-ratelimit and draft-8.";
    if let Some(named) = table.list("headers", choice(DIALECTS), help) {
        let all = DIALECTS.iter().map(|(_, dialect)| *dialect);
        response.headers = all.filter(|dialect| named.contains(dialect)).collect();
    }
    let help =
        "The form of the *-Reset headers. Default: unix for x-ratelimit, seconds for draft-6.";
    response.reset = table.one("reset", choice(RESET_FORMS), help);
    let help = "The body of a refusal, with {{retry_after}}, {{limit}}, {{window}} and {{tier}} filled \
                in. Default: an RFC 9457 problem.";
    response.refusal_body = table.one("refusal_body", refusal_body(), help);
    let help =
        "The type of a refusal_body. Default: JSON, HTML or plain text, by how the body starts.";
    response.refusal_content_type = table.one("refusal_content_type", content_type(), help);
    let help = "Origins whose pages may read refusals and limit headers, or * for any.";
    response.cors_origins = table.list("cors_origins", origin(), help).unwrap_or_default();

    let is_draft =
        |it: &&Dialect| matches!(it, Dialect::Draft6 | Dialect::Draft7 | Dialect::Draft8);
    let drafts = response.headers.iter().filter(is_draft);
    let drafts: Vec<_> = drafts.map(|dialect| word_for(DIALECTS, dialect)).collect();
    if drafts.len() > 1 {
        let names = drafts.join(" and ");
        table.refuse("headers", format!("{names} each write RateLimit-Policy; keep one of them"));
    }
    response
}

pub(super) fn refusal_body() -> Kind<String> {
    text().then(|body| {
        let is_word =
            |inside: &&str| inside.chars().all(|c| c.is_alphanumeric() || "_- ".contains(c));
        let insides = body.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
        let Some(unknown) =
            insides.filter(is_word).find(|word| !PLACEHOLDERS.contains(&word.trim()))
        else {
            return Ok(body);
        };
        let fix = match nearest(unknown.trim(), PLACEHOLDERS) {
            Some(name) => format!("did you mean {{{{{name}}}}}?"),
            None => format!("the placeholders are {}", PLACEHOLDERS.join(", ")),
        };
        Err(format!("{{{{{unknown}}}}} is not a placeholder; {fix}"))
    })
}

fn content_type() -> Kind<HeaderValue> {
    Kind::new(Shape::Text, |text| {
        let value = text.parse::<mime::Mime>().ok().and_then(|_| text.parse().ok());
        value.ok_or_else(|| "this is not a media type; write one such as \"text/plain\"".to_owned())
    })
}

/// An origin as a browser sends it: in lower case, and without a default port.
fn origin() -> Kind<String> {
    Kind::new(Shape::Text, |text| {
        let origin = text.trim_end_matches('/').to_ascii_lowercase();
        let is_origin = origin.parse::<Uri>().is_ok_and(|url| {
            let parts = url.scheme_str().zip(url.authority());
            parts.is_some_and(|(scheme, host)| origin == format!("{scheme}://{host}"))
        });
        if origin != "*" && (!is_origin || origin.contains(['*', '@'])) {
            return Err(
                "this is not an origin; write a scheme and a whole host with no path, such \
                        as \"https://app.example.com\", or \"*\" alone"
                    .to_owned(),
            );
        }
        let default_port = if origin.starts_with("https:") { ":443" } else { ":80" };
        Ok(origin.strip_suffix(default_port).unwrap_or(&origin).to_owned())
    })
}
