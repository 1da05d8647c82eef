//! What a variable's value may look like, which tells where it ends.

use super::super::escape::Escapes;
use super::super::field::{Field, Names, Place, push_plain};
use super::super::format::{LogFormat, Piece};
use super::super::time::TimeReader;

pub struct Value {
    pub places: Vec<Place>,
    pub shape: Shape,
    /// A space after a comma doesn't end it.
    pub is_list: bool,
    pub is_quoted: bool,
    /// Whether quotes around it are no part of it, though the format shows none.
    pub may_bring_quotes: bool,
    pub times: TimeReader,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Number,
    /// It has no white space, unless it is a list.
    Word,
    Time,
    Request,
    /// It ends at the first place from which the rest of the line matches.
    Text,
}

impl Value {
    /// Of the piece at `index` in the format. A time may have a `layout`.
    pub fn new(
        name: &str,
        layout: Option<&str>,
        format: &LogFormat,
        index: usize,
        names: &Names,
    ) -> Self {
        let mut plain = String::new();
        push_plain(&mut plain, name);
        let (before, after) = (format.pieces[..index].last(), format.pieces.get(index + 1));
        let is_quoted = matches!(before, Some(Piece::Text(text)) if text.ends_with('"'))
            && matches!(after, Some(Piece::Text(text)) if text.starts_with('"'));
        let mut value = Self {
            places: names.places(&plain).unwrap_or_default().to_vec(),
            shape: shape_of(&plain),
            is_list: false,
            is_quoted,
            may_bring_quotes: !is_quoted && plain != "combined_head",
            times: TimeReader::new(layout.map(str::to_owned)),
        };
        let is_addresses = value.fills(Field::Address) || value.fills(Field::Forwarded);
        value.is_list = is_addresses || plain.starts_with("upstream_");
        value.shape = match value.shape {
            _ if format.escapes == Escapes::Pluses => Shape::Word,
            Shape::Text if value.fills(Field::Time) && names.is_flagged[Field::Time as usize] => {
                Shape::Time
            }
            Shape::Request if is_quoted => Shape::Text,
            Shape::Text if is_addresses && !is_quoted => Shape::Word,
            shape => shape,
        };
        value
    }

    pub fn fills(&self, field: Field) -> bool {
        self.rank_in(field).is_some()
    }

    pub fn rank_in(&self, field: Field) -> Option<usize> {
        self.places.iter().find(|place| place.slot == field as usize).map(|place| place.rank)
    }
}

fn shape_of(name: &str) -> Shape {
    match name {
        "time_local" | "time_iso8601" | "msec" => Shape::Time,
        "request" => Shape::Request,
        "status" | "request_time" | "request_length" => Shape::Number,
        "bytes_sent" | "body_bytes_sent" | "remote_port" | "server_port" => Shape::Number,
        "word"
        | "host"
        | "server_name"
        | "server_addr"
        | "scheme"
        | "request_method"
        | "request_id"
        | "upstream_cache_status" => Shape::Word,
        _ => Shape::Text,
    }
}
