//! The pieces of a line, whichever server described them.

use super::super::escape::Escapes;

/// Far more than any server has variables.
const MOST_PIECES: usize = 400;

#[derive(Clone, Debug)]
pub struct LogFormat {
    pub pieces: Vec<Piece>,
    pub escapes: Escapes,
    /// Whether a space stands for any run of spaces and tabs.
    pub is_loose: bool,
    /// Whether it is Heroku's router's.
    pub is_router: bool,
    pub is_built_in: bool,
    /// Whether a path with no query has a `-` after it, as nginx writes `$uri$is_args$args`.
    pub dashes_no_query: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// By nginx's name for it.
    Variable(String),
    /// A time in a layout of `strftime`'s.
    Time(String),
    /// What follows need not match. It is then the line's tail.
    MayEnd,
}

impl LogFormat {
    pub(super) fn new(written: Vec<Piece>, escapes: Escapes) -> Result<Self, String> {
        let mut pieces: Vec<Piece> = Vec::new();
        for piece in written {
            match (pieces.as_mut_slice(), piece) {
                ([.., Piece::Text(text)], Piece::Text(more)) => text.push_str(&more),
                // `$uri$is_args$args`, and Apache's `%U%q`.
                ([.., Piece::Variable(path)], Piece::Variable(query))
                    if path.ends_with("uri")
                        && matches!(&*query, "is_args" | "args" | "query_string") =>
                {
                    *path = "request_uri".to_owned();
                }
                (_, piece) => pieces.push(piece),
            }
        }
        // Lines come without the white space around them.
        if let Some(Piece::Text(first)) = pieces.first_mut() {
            *first = first.trim_ascii_start().to_owned();
        }
        if let Some(Piece::Text(last)) = pieces.last_mut() {
            *last = last.trim_ascii_end().to_owned();
        }
        pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
        if pieces.len() > MOST_PIECES {
            return Err(format!("a format may have {} fields", MOST_PIECES / 2));
        }
        if pieces.iter().any(|it| matches!(it, Piece::Text(text) if text.contains(['\n', '\r']))) {
            return Err("it takes several lines for a request, and replay reads one".to_owned());
        }
        Ok(Self {
            pieces,
            escapes,
            is_loose: false,
            is_router: false,
            is_built_in: false,
            dashes_no_query: false,
        })
    }
}
