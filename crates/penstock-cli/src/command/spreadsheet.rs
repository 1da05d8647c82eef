//! Cells that a spreadsheet would run as formulas.

/// Marks them as text with an apostrophe. Where the list separator is `;`, one starts a cell too.
pub fn as_text(cell: &str) -> String {
    let mark = |piece: &str| if is_formula(piece) { format!("'{piece}") } else { piece.to_owned() };
    cell.split_inclusive(';').map(mark).collect()
}

/// Undoes [`as_text`].
pub fn unmarked(cell: &str) -> String {
    let unmark =
        |piece| str::strip_prefix(piece, '\'').filter(|it| is_formula(it)).unwrap_or(piece);
    cell.split_inclusive(';').map(unmark).collect()
}

fn is_formula(piece: &str) -> bool {
    // East Asian locales take the full-width signs too.
    const SIGNS: [char; 8] = ['=', '+', '-', '@', '\u{ff1d}', '\u{ff0b}', '\u{ff0d}', '\u{ff20}'];
    piece.trim_start_matches([' ', '"', '\'']).starts_with(SIGNS)
}
