//! The `NAME=value` lines of an env file.
//!
//! People write `LIST=a, b`, `TOKEN=x$y` and `FILE=C:\certs`, as Docker and Node's dotenv take
//! them. The parsers on offer follow the shell, which rejects two of those and cuts the token short.

/// What a line says of one variable.
pub(crate) struct Assignment<'a> {
    pub name: &'a str,
    /// Counted from 1.
    pub line: usize,
    /// With its references still to be expanded. `None` where the line can't be read.
    pub value: Option<String>,
}

/// Lines end in `\n`. One that is broken is given under each name that it may be meant for, since
/// the file may serve other programs too, and only a variable that we need makes it our error.
pub(super) fn assignments(mut rest: &str) -> Vec<Assignment<'_>> {
    let (mut found, mut line) = (Vec::new(), 1);
    while !rest.is_empty() {
        let whole = first_line(rest);
        let (left, right) = whole.split_once('=').unwrap_or((whole, ""));
        let words: Vec<_> =
            left.split([' ', '\t', ':', '"', '\'']).filter(|w| !w.is_empty()).collect();
        let name = left.trim().strip_prefix("export ").unwrap_or(left).trim();
        let mut length = whole.len();
        match words[..] {
            _ if left.trim_start().starts_with('#') => {}
            // To Docker a name alone means the environment's value.
            [] | [_] if left == whole => {}
            [.., last] if name == last && left != whole => {
                let start = whole.len() - right.len();
                let read = value(&rest[start..]);
                length = read.as_ref().map_or(length, |(_, taken)| start + taken);
                found.push(Assignment { name, line, value: read.map(|(value, _)| value) });
            }
            _ => {
                let meant = [words.iter().find(|word| **word != "export"), words.last()];
                let names = meant.into_iter().take(if left == whole { 1 } else { 2 }).flatten();
                found.extend(names.map(|name| Assignment { name, line, value: None }));
            }
        }
        line += rest[..length].matches('\n').count() + 1;
        rest = rest.get(length + 1..).unwrap_or_default();
    }
    found
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or(text)
}

/// The value at the start of `text`, and how many bytes lie before the end of its last line.
fn value(text: &str) -> Option<(String, usize)> {
    let opening = text.trim_start_matches([' ', '\t']);
    let (value, after) = if let Some(inside) = opening.strip_prefix('\'') {
        let (value, after) = inside.split_once('\'')?;
        (value.replace("${", "$${"), after)
    } else if let Some(inside) = opening.strip_prefix('"') {
        double_quoted(inside)?
    } else {
        let line = first_line(text);
        let end = [" #", "\t#"].iter().filter_map(|comment| line.find(comment)).min();
        return Some((line[..end.unwrap_or(line.len())].trim().to_owned(), line.len()));
    };
    let tail = first_line(after);
    let is_whole = matches!(tail.trim_start().chars().next(), None | Some('#'));
    is_whole.then_some((value, text.len() - after.len() + tail.len()))
}

/// The text up to the closing quote, and what follows that.
fn double_quoted(inside: &str) -> Option<(String, &str)> {
    let (mut value, mut letters) = (String::new(), inside.chars());
    loop {
        match letters.next()? {
            '"' => return Some((value, letters.as_str())),
            '\\' => match letters.next()? {
                'n' => value.push('\n'),
                escaped @ ('\\' | '"' | '\'' | '$' | ' ') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            letter => value.push(letter),
        }
    }
}
