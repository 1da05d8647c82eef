//! A policy's words, written so that Markdown shows them as they are.

/// Running text, on one line. It must not start a line.
pub fn text(words: &str) -> String {
    let letters: Vec<char> = one_line(words).chars().collect();
    let is_word = |at: Option<usize>| {
        at.and_then(|at| letters.get(at)).is_some_and(|letter| letter.is_alphanumeric())
    };
    let mut escaped = String::new();
    for (at, &letter) in letters.iter().enumerate() {
        let is_markup = match letter {
            '_' => !(is_word(at.checked_sub(1)) && is_word(Some(at + 1))),
            _ => "\\`*[]<>~".contains(letter),
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([letter]));
    }
    escaped
}

pub fn code(words: impl ToString) -> String {
    let words = one_line(&words.to_string());
    let fence = fence(&words, 1);
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{words}{padding}{fence}")
}

pub fn block(language: &str, lines: &str) -> String {
    let fence = fence(lines, 3);
    format!("{fence}{language}\n{}\n{fence}\n", lines.trim_end())
}

/// One row of a table. A bar ends a cell even inside a code span.
pub fn row<'a>(cells: impl IntoIterator<Item = &'a str>) -> String {
    cells
        .into_iter()
        .fold("|".to_owned(), |row, cell| format!("{row} {} |", cell.replace('|', "\\|")))
}

/// `a, b and c`
pub fn list(items: impl IntoIterator<Item = String>, conjunction: &str) -> String {
    let items: Vec<String> = items.into_iter().collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => {
            format!("{} {conjunction} {last}", others.join(", "))
        }
        _ => items.concat(),
    }
}

fn one_line(words: &str) -> String {
    let words = words.split(|letter: char| letter.is_whitespace() || letter.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// More backticks than any run of them in `content`.
fn fence(content: &str, least: usize) -> String {
    let longest = content.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
