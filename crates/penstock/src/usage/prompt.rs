//! What a request to a model says of its own size.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, Method, StatusCode};

use super::amount::{self, tokens_in};
use super::coding::codings;
use super::events::is_padding;
use super::header::items;
use super::json::{Fields, Scanner};
use crate::policy::{UsageSettings, UsageSource};
use crate::request::{BadPart, Message};

/// An image, a sound or a file, whose size in base64 says little of its tokens.
const ATTACHMENT_TOKENS: u64 = 1000;
/// No model writes more, so a larger cap is a way of setting none. Held as it stands, it would fit
/// only an untouched quota, and a hang-up would pay all of that.
const MOST_OUTPUT: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Prompt {
    /// An estimate.
    pub tokens: u64,
    /// The request's own cap on its output, and how many outputs it asks for.
    cap: Option<u64>,
    outputs: u64,
}

impl Prompt {
    /// Without its body, only a request's length is known.
    pub(crate) fn of(headers: &HeaderMap, body: Option<&[u8]>) -> Self {
        let first = body.and_then(|body| body.iter().find(|&&byte| !is_padding(byte)));
        if let (Some(body), Some(b'{' | b'[')) = (body, first) {
            let mut scanner = Scanner::new(Self::default());
            scanner.feed(body);
            scanner.end();
            return scanner.fields;
        }
        let label = headers.get(CONTENT_TYPE).and_then(|label| label.as_bytes().get(..10));
        let tokens = match label.is_some_and(|label| label.eq_ignore_ascii_case(b"multipart/")) {
            true => ATTACHMENT_TOKENS,
            false => tokens_in(body.map_or(declared_length(headers), |body| body.len() as u64)),
        };
        Self { tokens, ..Self::default() }
    }

    /// Whether a body follows that could say more.
    pub(crate) fn is_coming(message: &Message<'_>) -> bool {
        message.has_body
            || declared_length(message.headers) > 0
            || message.headers.contains_key(TRANSFER_ENCODING)
    }

    /// The amount to hold while it runs.
    pub(crate) fn reservation(&self, reserve: u64) -> u64 {
        let in_all = |cap: u64| cap.saturating_mul(self.outputs.max(1)).min(MOST_OUTPUT);
        let output = self.cap.filter(|&cap| cap <= MOST_OUTPUT).map_or(reserve, in_all);
        self.tokens.saturating_add(output)
    }
}

fn declared_length(headers: &HeaderMap) -> u64 {
    headers.get(CONTENT_LENGTH).and_then(|length| amount::parse(length.as_bytes())).unwrap_or(0)
}

/// Refuses a request whose cost could be neither foreseen nor read.
pub(crate) fn check_readable(
    usage: &UsageSettings,
    headers: &HeaderMap,
    body: Option<&[u8]>,
    max_body: usize,
) -> Result<(), BadPart> {
    let is_websocket = |item: &[u8]| item.eq_ignore_ascii_case(b"websocket");
    let needs_body = usage.parses_body() || usage.from.contains(&UsageSource::Bytes);
    if needs_body && headers.get_all(UPGRADE).iter().flat_map(items).any(is_websocket) {
        let name = &usage.name;
        Err(BadPart::new(format!("this route counts `{name}`, which a WebSocket would hide")))
    } else if !usage.reads_prompt() {
        Ok(())
    } else if body.is_some_and(|body| body.len() > max_body) {
        let reason = format!("the body of this request may have {max_body} bytes");
        Err(BadPart { status: StatusCode::PAYLOAD_TOO_LARGE, reason })
    } else if !codings(headers).is_empty() {
        let reason = "the body must not be compressed".to_owned();
        Err(BadPart { status: StatusCode::UNSUPPORTED_MEDIA_TYPE, reason })
    } else {
        Ok(())
    }
}

/// Whether a request only counts tokens, or fetches or cancels what an earlier one has paid for.
/// Its reply may repeat that one's usage.
pub(crate) fn generates_nothing(method: &Method, path: &str) -> bool {
    let is_fetch = matches!(*method, Method::GET | Method::HEAD | Method::DELETE);
    let is_store = |name: &str| matches!(name, "responses" | "completions" | "batches" | "runs");
    // An upstream could read such a path as any other.
    if path.contains(['%', '\\', ';']) || path.contains("/.") {
        return false;
    }
    let mut segments = path.rsplit('/');
    match [segments.next(), segments.next(), segments.next()].map(Option::unwrap_or_default) {
        ["count_tokens", "messages", _] | ["input_tokens", "responses", _] => true,
        ["", ..] => false,
        ["cancel", _, store] => is_store(store),
        [_, parent, grandparent] => is_fetch && (is_store(parent) || is_store(grandparent)),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PromptField {
    Root,
    Cap,
    Outputs,
    Model,
    /// A member of the root, where a number is a setting.
    Top,
    Text,
    /// Within a JSON schema, where the client chooses the names and all is text.
    Schema,
    /// An object whose `data` is an attachment.
    Source,
    Attachment,
}

impl Fields for Prompt {
    type Place = PromptField;
    const ROOT: PromptField = PromptField::Root;

    fn member(&mut self, parent: PromptField, name: &[u8]) -> PromptField {
        if parent != PromptField::Root {
            self.tokens += (name.len() as u64 / 4).max(1);
        }
        match (parent, name) {
            (
                PromptField::Root,
                b"max_tokens" | b"max_completion_tokens" | b"max_output_tokens",
            ) => PromptField::Cap,
            (PromptField::Root, b"n" | b"best_of") => PromptField::Outputs,
            (PromptField::Root, b"model") => PromptField::Model,
            (PromptField::Root, b"prompt" | b"input") => PromptField::Text,
            (PromptField::Root, _) => PromptField::Top,
            (PromptField::Schema, _) | (_, b"parameters" | b"input_schema" | b"schema") => {
                PromptField::Schema
            }
            (_, b"source" | b"input_audio") => PromptField::Source,
            (_, b"image_url" | b"audio_url" | b"video_url" | b"file_data")
            | (PromptField::Source, b"data")
            | (PromptField::Attachment, b"url") => PromptField::Attachment,
            _ => PromptField::Text,
        }
    }

    fn rest_of_name(&mut self, length: u64) {
        self.tokens += tokens_in(length);
    }

    fn text(&mut self, place: PromptField, start: &[u8], length: u64) {
        let is_encoded = || start.iter().all(u8::is_ascii_graphic);
        match place {
            // Python's servers take a quoted number for one.
            PromptField::Cap | PromptField::Outputs => self.word(place, start),
            PromptField::Model => {}
            PromptField::Attachment if is_encoded() => self.tokens += ATTACHMENT_TOKENS,
            _ => self.tokens += tokens_in(length),
        }
    }

    /// Of a repeated setting, the largest: parsers differ on which they take.
    fn word(&mut self, place: PromptField, written: &[u8]) {
        match place {
            PromptField::Cap => self.cap = self.cap.max(amount::parse(written)),
            PromptField::Outputs => {
                self.outputs = self.outputs.max(amount::parse(written).unwrap_or(0))
            }
            PromptField::Root | PromptField::Model | PromptField::Top => {}
            _ => self.tokens += 1,
        }
    }
}
