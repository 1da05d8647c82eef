//! `openai` and `anthropic`: the tokens of those APIs' replies, whole or streamed.
//!
//! One reader knows both. Many servers speak both, and a client must gain nothing by choosing the
//! one that the policy doesn't name.

use super::amount::{self, FoundAmount, tokens_in};
use super::json::Fields;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReplyField {
    Root,
    Type,
    Status,
    /// The `response` of a Responses event, or the `message` of `message_start`.
    Wrapped,
    Choice,
    /// On the way to text that the model wrote.
    Output,
    /// A tool's arguments, where they are an object.
    Arguments,
    StopReason,
    Usage,
    Figure(Figure),
    Iteration,
    IterationType,
    IterationTokens,
    Elsewhere,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Figure {
    Prompt,
    Input,
    CacheWrite,
    CacheRead,
    Output,
    Total,
}

impl Figure {
    fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"prompt_tokens" => Self::Prompt,
            b"input_tokens" => Self::Input,
            b"cache_creation_input_tokens" => Self::CacheWrite,
            b"cache_read_input_tokens" => Self::CacheRead,
            b"output_tokens" | b"completion_tokens" => Self::Output,
            b"total_tokens" => Self::Total,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub(super) struct ModelReply {
    /// Each is a running total, which a later one replaces and a `null` leaves.
    figures: [Option<u64>; Figure::Total as usize + 1],
    /// Anthropic's compactions are in no other figure.
    compacted: u64,
    /// Whether there has been usage besides that of `message_start`.
    has_report: bool,
    /// Whether the last of that came with a delta, where some servers put zeros for `null`.
    was_in_delta: bool,
    pub is_over: bool,
    /// A background response, which reports only when it is fetched.
    pub is_pending: bool,
    /// Whether it has the shape of either API's replies.
    pub is_familiar: bool,
    output_bytes: u64,
    events_with_output: u64,
    event: ReplyEvent,
}

/// What one event, or a whole reply, has held so far.
#[derive(Default)]
struct ReplyEvent {
    is_opening: bool,
    is_delta: bool,
    has_stopped: bool,
    has_usage: bool,
    has_output: bool,
    is_compaction: bool,
    iteration_tokens: u64,
    compacted: u64,
}

impl ModelReply {
    pub(super) fn found(&self) -> FoundAmount {
        let sum = self.input().unwrap_or(0).saturating_add(self.figure(Figure::Output));
        let total = sum.max(self.figure(Figure::Total)).saturating_add(self.compacted);
        let is_filler = total == 0 && (self.is_pending || self.was_in_delta);
        match () {
            () if !self.has_report || is_filler => FoundAmount::Nothing,
            () if self.is_over => FoundAmount::Final(total),
            () => FoundAmount::SoFar(total),
        }
    }

    /// The tokens that have passed, given the prompt's estimated size.
    pub(super) fn estimate(&self, prompt: u64) -> u64 {
        let seen = tokens_in(self.output_bytes).max(self.events_with_output);
        let input = self.input().filter(|&input| input > 0).unwrap_or(prompt);
        input.saturating_add(seen.max(self.figure(Figure::Output)))
    }

    /// OpenAI's figure includes cached tokens, and Anthropic's leaves them out.
    fn input(&self) -> Option<u64> {
        let cached = self.figure(Figure::CacheWrite).saturating_add(self.figure(Figure::CacheRead));
        let input = self.figures[Figure::Input as usize].map(|input| input.saturating_add(cached));
        self.figures[Figure::Prompt as usize].or(input)
    }

    fn figure(&self, figure: Figure) -> u64 {
        self.figures[figure as usize].unwrap_or(0)
    }

    fn root_member(&mut self, name: &[u8]) -> ReplyField {
        let place = match name {
            b"usage" => ReplyField::Usage,
            b"choices" => ReplyField::Choice,
            b"type" => ReplyField::Type,
            b"status" => return ReplyField::Status,
            b"response" | b"message" => {
                self.event.is_opening = name == b"message";
                return ReplyField::Wrapped;
            }
            b"delta" => {
                self.event.is_delta = true;
                ReplyField::Output
            }
            b"content" | b"output" => ReplyField::Output,
            b"object" | b"data" => ReplyField::Elsewhere,
            _ => return ReplyField::Elsewhere,
        };
        self.event.is_opening &= place != ReplyField::Usage;
        self.is_familiar = true;
        place
    }

    fn output(&mut self, length: u64) {
        if length > 0 {
            self.output_bytes += length;
            self.events_with_output += u64::from(!self.event.has_output);
            (self.event.has_output, self.is_over) = (true, false);
        }
    }
}

impl Fields for ModelReply {
    type Place = ReplyField;
    const ROOT: ReplyField = ReplyField::Root;

    fn member(&mut self, parent: ReplyField, name: &[u8]) -> ReplyField {
        match (parent, name) {
            (ReplyField::Root, _) => self.root_member(name),
            (ReplyField::Wrapped, b"usage") => ReplyField::Usage,
            (ReplyField::Choice, b"delta" | b"text" | b"message") => {
                self.event.is_delta |= name != b"message";
                ReplyField::Output
            }
            (
                ReplyField::Output,
                b"content" | b"text" | b"refusal" | b"reasoning" | b"reasoning_content"
                | b"thinking" | b"summary" | b"partial_json" | b"tool_calls" | b"function"
                | b"function_call" | b"name" | b"arguments" | b"audio" | b"transcript",
            ) => ReplyField::Output,
            (ReplyField::Output, b"input") => ReplyField::Arguments,
            (ReplyField::Output, b"stop_reason") => ReplyField::StopReason,
            (ReplyField::Arguments, _) => {
                self.output(name.len() as u64);
                ReplyField::Arguments
            }
            (ReplyField::Usage, b"iterations") => ReplyField::Iteration,
            (ReplyField::Usage, _) => {
                Figure::named(name).map_or(ReplyField::Elsewhere, ReplyField::Figure)
            }
            (ReplyField::Iteration, b"type") => ReplyField::IterationType,
            (ReplyField::Iteration, _) if Figure::named(name).is_some() => {
                ReplyField::IterationTokens
            }
            _ => ReplyField::Elsewhere,
        }
    }

    fn text(&mut self, place: ReplyField, start: &[u8], length: u64) {
        match (place, start) {
            (ReplyField::Output | ReplyField::Arguments, _) => self.output(length),
            (ReplyField::Type, b"message_stop") => self.is_over = true,
            (ReplyField::Status, b"queued" | b"in_progress") => self.is_pending = true,
            (ReplyField::StopReason, _) => self.event.has_stopped = true,
            (ReplyField::IterationType, b"compaction") => self.event.is_compaction = true,
            _ => {}
        }
    }

    fn word(&mut self, place: ReplyField, written: &[u8]) {
        match place {
            ReplyField::Figure(figure) => {
                if let Some(tokens) = amount::parse(written) {
                    self.figures[figure as usize] = Some(tokens);
                    self.event.has_usage |= !self.event.is_opening;
                    self.has_report |= self.event.has_usage;
                }
            }
            ReplyField::IterationTokens => {
                let tokens = amount::parse(written).unwrap_or(0);
                self.event.iteration_tokens = self.event.iteration_tokens.saturating_add(tokens);
            }
            ReplyField::Arguments => self.output(written.len() as u64),
            ReplyField::Root if written == b"DONE" => self.is_over = true,
            _ => {}
        }
    }

    fn end_object(&mut self, place: ReplyField) {
        let event = &mut self.event;
        match place {
            ReplyField::Iteration => {
                let tokens = std::mem::take(&mut event.iteration_tokens);
                if std::mem::take(&mut event.is_compaction) {
                    event.compacted = event.compacted.saturating_add(tokens);
                    self.compacted = event.compacted;
                }
            }
            ReplyField::Root => {
                if event.has_usage {
                    self.was_in_delta = event.is_delta;
                }
                self.is_over |= event.has_usage && (event.has_stopped || !event.is_delta);
                self.event = ReplyEvent::default();
            }
            _ => {}
        }
    }
}
