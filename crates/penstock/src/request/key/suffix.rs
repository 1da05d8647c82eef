//! `|lower` and `|email`, which make one value of a name's spellings. Stored ids depend on both.

use std::fmt;
use std::str::FromStr;

use unicode_normalization::UnicodeNormalization;

/// Four times the longest email address. Normalising can make text 18 times longer.
const LONGEST_NORMALISED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suffix {
    Lower,
    Email,
}

impl Suffix {
    pub(crate) fn apply(self, value: &str) -> String {
        match self {
            Self::Lower => value.trim_matches(is_blank).to_lowercase(),
            Self::Email => email(value),
        }
    }
}

/// JavaScript's `trim` also takes off a byte order mark.
fn is_blank(letter: char) -> bool {
    letter.is_whitespace() || letter == '\u{feff}'
}

fn email(value: &str) -> String {
    // Python's `strip` takes the four separators for white space.
    let mut text = value.replace(|it| is_blank(it) || matches!(it, '\x1c'..='\x1f'), "");
    if !text.is_ascii() && text.len() <= LONGEST_NORMALISED {
        // Django's login form takes `ａnn` for `ann`, and a database that compares in upper case
        // takes `ı` for `i`.
        text = text.nfkc().filter(|&letter| !is_blank(letter)).collect::<String>().to_uppercase();
    }
    // A name that starts with `+` is a phone number, and has no tag.
    if let Some(at) = text.rfind('@')
        && let Some((plus, _)) = text[..at].match_indices('+').find(|(place, _)| *place > 0)
    {
        text.replace_range(plus..at, "");
    }
    text.to_lowercase()
}

impl FromStr for Suffix {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "lower" => Ok(Self::Lower),
            "email" => Ok(Self::Email),
            _ => Err("a key part takes one suffix, `|lower` or `|email`".to_owned()),
        }
    }
}

impl fmt::Display for Suffix {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Lower => "|lower",
            Self::Email => "|email",
        })
    }
}
