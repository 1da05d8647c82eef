//! Hands the JSON in a body to each reader that looks for something there.

use std::io::{self, Write};

use super::amount::FoundAmount;
use super::events::{Framing, Piece};
use super::field::JsonField;
use super::json::Scanner;
use super::model_reply::ModelReply;
use crate::policy::UsageSource;

#[derive(Default)]
pub(super) struct BodyReaders {
    framing: Framing,
    reply: Option<Scanner<ModelReply>>,
    fields: Vec<Scanner<JsonField>>,
    /// Once inflated.
    pub length: u64,
}

impl BodyReaders {
    pub(super) fn add(&mut self, source: &UsageSource) {
        match source {
            UsageSource::OpenAi | UsageSource::Anthropic => {
                self.reply = Some(Scanner::new(ModelReply::default()));
            }
            UsageSource::Json(path) if self.field(path).is_none() => {
                self.fields.push(Scanner::new(JsonField::new(path)));
            }
            _ => {}
        }
    }

    pub(super) fn reply(&self) -> Option<&ModelReply> {
        self.reply.as_ref().map(|scanner| &scanner.fields)
    }

    pub(super) fn found(&self, source: &UsageSource) -> FoundAmount {
        let found = match source {
            UsageSource::Json(path) => self.field(path).map(JsonField::found),
            _ => self.reply().map(ModelReply::found),
        };
        found.unwrap_or(FoundAmount::Nothing)
    }

    pub(super) fn end(&mut self) {
        self.reply.iter_mut().for_each(Scanner::end);
        self.fields.iter_mut().for_each(Scanner::end);
    }

    fn field(&self, path: &[String]) -> Option<&JsonField> {
        self.fields.iter().map(|scanner| &scanner.fields).find(|field| field.path == path)
    }
}

impl Write for BodyReaders {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len() as u64;
        let mut framing = std::mem::take(&mut self.framing);
        framing.feed(bytes, |piece| match piece {
            Piece::Json(json) => {
                self.reply.iter_mut().for_each(|scanner| scanner.feed(json));
                self.fields.iter_mut().for_each(|scanner| scanner.feed(json));
            }
            Piece::EndOfEvent => self.end(),
        });
        self.framing = framing;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
