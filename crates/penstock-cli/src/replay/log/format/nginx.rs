//! nginx's `log_format NAME [escape=KIND] STRING...;`.

use super::super::escape::Escapes;
use super::description::{LogFormat, Piece};
use super::quoting::{split_quoted, unescaped};

pub fn parse(text: &str) -> Result<LogFormat, String> {
    let is_directive = text.starts_with("log_format");
    let mut words = match words(text) {
        Some(words) if is_directive => words.into_iter().skip(2).collect(),
        None if is_directive => return Err("a quote is never closed".to_owned()),
        // `"$remote_addr" "$request"` is a format whose fields are quoted.
        Some(words) if text.starts_with('\'') || text.ends_with("\";") => words,
        Some(words) if words.len() == 1 => words,
        _ => vec![text],
    };
    let kind = words.first().and_then(|word| word.strip_prefix("escape="));
    words.drain(..usize::from(kind.is_some()));
    let escapes = if kind == Some("none") { Escapes::None } else { Escapes::Backslashes };
    let dashes_empty_values = matches!(kind, None | Some("default"));
    let pieces = pieces(&words.into_iter().map(unescaped).collect::<String>())?;
    let dashes_no_query = dashes_empty_values && pieces.windows(2).any(is_query_with_mark);
    Ok(LogFormat { dashes_no_query, ..LogFormat::new(pieces, escapes)? })
}

fn is_query_with_mark(pair: &[Piece]) -> bool {
    matches!(pair, [Piece::Variable(mark), Piece::Variable(query)]
        if mark == "is_args" && matches!(query.as_str(), "args" | "query_string"))
}

/// The words of one directive, without their quotes.
fn words(mut rest: &str) -> Option<Vec<&str>> {
    let mut words = Vec::new();
    loop {
        rest = rest.trim_start();
        let (word, after) = match rest.chars().next() {
            None | Some(';') => return Some(words),
            Some('#') => {
                rest = rest.split_once('\n').map_or("", |(_, next_line)| next_line);
                continue;
            }
            Some(quote @ ('"' | '\'')) => split_quoted(&rest[1..], quote)?,
            Some(_) => {
                let end = rest.find(|letter: char| letter.is_whitespace() || letter == ';');
                rest.split_at(end.unwrap_or(rest.len()))
            }
        };
        words.push(word);
        rest = after;
    }
}

/// Text with `$name` and `${name}` in it.
pub(super) fn pieces(text: &str) -> Result<Vec<Piece>, String> {
    let mut parts = text.split('$');
    let mut pieces = vec![Piece::Text(parts.next().unwrap_or_default().to_owned())];
    for part in parts {
        let (name, rest) = match part.strip_prefix('{') {
            Some(braced) => braced.split_once('}').ok_or("a `${` is never closed")?,
            None => {
                let end =
                    part.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
                part.split_at(end.unwrap_or(part.len()))
            }
        };
        if name.is_empty() {
            return Err("a `$` has no name after it".to_owned());
        }
        pieces.push(Piece::Variable(name.to_lowercase()));
        pieces.extend((!rest.is_empty()).then(|| Piece::Text(rest.to_owned())));
    }
    Ok(pieces)
}
