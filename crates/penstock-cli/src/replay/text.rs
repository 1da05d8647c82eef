//! Text from a log, made safe to show.

const LONGEST: usize = 160;
/// A query, or a header or field that is named like a credential.
const BEFORE_SECRETS: [&str; 8] =
    ["?", "authorization", "bearer", "cookie", "key", "password", "secret", "token"];

/// The start of a line that could not be read. Reports get passed around, and there is no telling
/// where a secret ends in such a line, so it stops where one might begin.
pub fn excerpt(line: &[u8]) -> String {
    let mut shown = printable(line);
    let lower = shown.to_ascii_lowercase();
    let ends = BEFORE_SECRETS.iter().filter_map(|sign| Some(lower.find(sign)? + sign.len()));
    if let Some(end) = ends.min().filter(|&end| end < shown.len()) {
        shown.replace_range(end.., "…");
    }
    shown
}

/// Escapes whatever a terminal would obey or a reader could not see, and cuts long text short.
pub fn printable(bytes: &[u8]) -> String {
    let mut shown = String::new();
    for (index, letter) in String::from_utf8_lossy(bytes).chars().enumerate() {
        match letter {
            _ if index == LONGEST => return shown + "…",
            '"' | '\'' | '\\' => shown.push(letter),
            _ => shown.extend(letter.escape_debug()),
        }
    }
    shown
}
