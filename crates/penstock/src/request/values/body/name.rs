//! The spellings under which some framework would take a name for the field.

pub(super) struct FieldName<'a> {
    pub(super) written: &'a str,
    /// `user.email` and `user[email]` are both `user`, `email`.
    pub(super) path: Vec<&'a str>,
    letters: Vec<char>,
}

/// What a form's name is to the field.
#[derive(PartialEq, Eq)]
pub(super) enum NameMatch {
    Other,
    Same,
    /// `email[]` or `email[$ne]`, which make the field a list or an object.
    Inside,
}

impl<'a> FieldName<'a> {
    pub(super) fn new(written: &'a str) -> Self {
        let letters = written.chars().filter(|letter| letter.is_alphanumeric()).map(fold).collect();
        Self { written, path: segments(written).collect(), letters }
    }

    /// Only letters and digits are compared. PHP drops leading spaces, turns dots and spaces into
    /// `_` and stops at a zero byte; Express and Rails drop stray brackets; ASP.NET ignores case.
    pub(super) fn relation(&self, form_name: &str) -> NameMatch {
        let mut wanted = self.letters.as_slice();
        for letter in form_name.chars().take_while(|&letter| letter != '\0') {
            match wanted {
                [] if letter == '[' => return NameMatch::Inside,
                _ if !letter.is_alphanumeric() => {}
                [next, rest @ ..] if *next == fold(letter) => wanted = rest,
                _ => return NameMatch::Other,
            }
        }
        if wanted.is_empty() && !form_name.is_empty() { NameMatch::Same } else { NameMatch::Other }
    }
}

/// What is left of `path` below the JSON member `key`, if that member lies on it.
pub(super) fn below<'p>(path: &'p [&'p str], key: &str) -> Option<&'p [&'p str]> {
    let rest = segments(key).try_fold(path, |path, segment| {
        let (next, rest) = path.split_first()?;
        next.chars().map(fold).eq(segment.chars().map(fold)).then_some(rest)
    })?;
    (rest.len() < path.len()).then_some(rest)
}

fn segments(name: &str) -> impl Iterator<Item = &str> {
    name.split(['.', '[', ']']).filter(|segment| !segment.is_empty())
}

/// Go matches JSON names by Unicode case folding, under which `ſ` is `s` and the Kelvin sign `k`.
fn fold(letter: char) -> char {
    letter.to_uppercase().flat_map(char::to_lowercase).next().unwrap_or(letter)
}
