//! Text from a log, made safe to show.

const LONGEST: usize = 160;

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
