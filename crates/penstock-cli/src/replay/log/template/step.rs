//! A format as the steps in which a line is matched.

use std::ops::Range;

use super::super::field::Names;
use super::super::format::{LogFormat, Piece};
use super::stop::Stop;
use super::value::Value;

/// A value and the text after it. Either may be missing.
#[derive(Default)]
pub struct Step {
    pub value: Option<Value>,
    pub stop: Stop,
    pub text: Box<[u8]>,
    /// Whether the value is a list, which a space after a comma doesn't end.
    pub passes_commas: bool,
    /// Whether the text is a last quote, after which only a blank or the line's end may come.
    pub needs_gap: bool,
    /// What follows need not match.
    pub may_end: bool,
    /// Where the value lies in the line at hand.
    pub span: Range<usize>,
    /// Where the text ends in that line.
    pub end: usize,
}

pub fn steps_of(format: &LogFormat, names: &Names) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for (index, piece) in format.pieces.iter().enumerate() {
        let step_for = |name, layout| {
            let value = Value::new(name, layout, format, index, names);
            Step::of(value, &format.pieces[index + 1..], format.is_loose)
        };
        match (piece, steps.last_mut()) {
            (Piece::Variable(name), _) => steps.push(step_for(name, None)),
            (Piece::Time(layout), _) => steps.push(step_for("time_local", Some(layout))),
            (Piece::Text(text), Some(last)) if !last.may_end => last.text = text.as_bytes().into(),
            (Piece::Text(text), _) => {
                steps.push(Step { text: text.as_bytes().into(), ..Step::default() });
            }
            (Piece::MayEnd, Some(last)) => last.may_end = true,
            (Piece::MayEnd, None) => {}
        }
    }
    steps
}

impl Step {
    /// Still without its text, which is the first of the pieces `after` it.
    fn of(value: Value, after: &[Piece], is_loose: bool) -> Self {
        let text = match after.first() {
            Some(Piece::Text(text)) => text.as_bytes(),
            _ => &[],
        };
        let stop = match (text.first(), after.first()) {
            (Some(b'"'), _) if value.is_quoted => Stop::ClosingQuote,
            (Some(b' '), _) if is_loose => Stop::Blank,
            (Some(&blank @ (b' ' | b'\t')), _) => Stop::BlankOrEnd(blank),
            (Some(&byte), _) => Stop::At(byte),
            (None, Some(next)) => Stop::Word {
                is_before_path: matches!(next, Piece::Variable(name) if name.ends_with("uri")),
            },
            (None, None) => Stop::LineEnd,
        };
        Self {
            stop,
            passes_commas: value.is_list && text.starts_with(b" "),
            needs_gap: text == b"\"" && matches!(after.get(1), None | Some(Piece::MayEnd)),
            value: Some(value),
            ..Self::default()
        }
    }

    /// Whether a longer value may be tried. A quoted one would swallow the quoted fields after it.
    pub fn may_grow(&self) -> bool {
        matches!(self.stop, Stop::At(_) | Stop::Blank | Stop::BlankOrEnd(_))
    }
}
