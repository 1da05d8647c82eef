//! `${NAME}` in a policy's strings, and the env file behind it.

use std::collections::HashMap;

use super::diagnostic::PolicyError;

/// Expansion can multiply a small file, so what it yields is bounded too.
const MAX_EXPANDED: usize = 16 << 20;

/// The process's environment over the variables of an env file.
#[derive(Default)]
pub(super) struct Environment {
    /// The file may serve other programs too, so a value that can't be expanded is `None` here,
    /// and an error only once it is used.
    file: HashMap<String, Option<String>>,
    expanded: usize,
}

pub(super) struct Expanded {
    pub text: String,
    /// The variables that supplied some of it.
    pub variables: Vec<String>,
}

impl Environment {
    pub fn with_file(name: &str, text: &str) -> Result<Self, PolicyError> {
        let text = text.lines().map(escape_value).collect::<Vec<_>>().join("\n") + "\n";
        let mut environment = Self::default();
        for variable in dotenvy::from_read_iter(text.as_bytes()) {
            let (key, value) = variable.map_err(|error| unreadable_line(name, &text, &error))?;
            let value = environment.expand(&value).ok().map(|expanded| expanded.text);
            if environment.expanded > MAX_EXPANDED {
                return Err(PolicyError::new(format!("{name}: {}", too_much())));
            }
            environment.file.insert(key, value);
        }
        Ok(environment)
    }

    pub fn expand(&mut self, mut rest: &str) -> Result<Expanded, String> {
        let (mut text, mut variables) = (String::new(), Vec::new());
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                text.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (name, default, after) = split_reference(after)?;
            let value = match (self.get(name)?, default) {
                (Some(value), _) => {
                    self.spend(value.len())?;
                    variables.push(name.to_owned());
                    value
                }
                (None, Some(default)) => default.to_owned(),
                (None, None) => {
                    return Err(format!(
                        "the environment variable {name} is not set; set it, put it in an env \
                         file, or give it a default as `${{{name}:-default}}`"
                    ));
                }
            };
            text.extend([before, &value]);
            rest = after;
        }
        text.push_str(rest);
        Ok(Expanded { text, variables })
    }

    /// Empty counts as unset.
    fn get(&self, name: &str) -> Result<Option<String>, String> {
        let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else {
            return match self.file.get(name) {
                Some(None) => Err(format!(
                    "in the env file, {name} refers to a variable that is not set; set that \
                     above it, or put the value in single quotes to keep `${{` as it is"
                )),
                value => Ok(value.cloned().flatten().filter(|value| !value.is_empty())),
            };
        };
        value.into_string().map(Some).map_err(|_| format!("the variable {name} is not UTF-8 text"))
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.expanded += bytes;
        match self.expanded {
            ..=MAX_EXPANDED => Ok(()),
            _ => Err(too_much()),
        }
    }
}

fn too_much() -> String {
    format!("variables expand to more than {} MiB; shorten them", MAX_EXPANDED >> 20)
}

/// Splits what follows `${` into the name, the default and the rest.
fn split_reference(text: &str) -> Result<(&str, Option<&str>, &str), String> {
    const FORMS: &str = "write `${NAME}` or `${NAME:-default}`, or `$${` for a literal `${`";
    let (inside, rest) =
        text.split_once('}').ok_or_else(|| format!("`${{` is not closed; {FORMS}"))?;
    let (name, default) = inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b)));
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(format!("`${{` is not followed by a variable's name; {FORMS}"));
    }
    if inside.contains("${") {
        return Err("a default can't hold another variable; give it a plain value".to_owned());
    }
    Ok((name, default, rest))
}

/// People write `LIST=a, b`, `TOKEN=x$y` and `FILE=C:\certs`, as Docker and Node's dotenv take
/// them. dotenvy follows the shell, and would reject two and silently cut the token short. This
/// escapes a line so that dotenvy only unquotes it.
fn escape_value(line: &str) -> String {
    let Some((name, value)) = line.split_once('=') else { return line.to_owned() };
    let value = value.trim().replace('\t', " ");
    let escaped = match value.chars().next() {
        Some('\'') => value.replace("${", "$${"),
        Some('"') => value.replace("\\$", "$").replace('$', "\\$"),
        _ => ["\\", " ", "'", "$"].iter().fold(
            value.split(" #").next().unwrap_or_default().trim_end().to_owned(),
            |value, special| value.replace(special, &format!("\\{special}")),
        ),
    };
    format!("{name}={escaped}")
}

/// dotenvy's own message quotes the line, which may hold a secret.
fn unreadable_line(name: &str, text: &str, error: &dotenvy::Error) -> PolicyError {
    let start = match error {
        dotenvy::Error::LineParse(unread, _) => text.rfind(unread.as_str()),
        _ => None,
    };
    let line = start.map(|start| format!(":{}", text[..start].matches('\n').count() + 1));
    PolicyError::new(format!(
        "{name}{}: this line is not `NAME=value`; close any quote, and start a comment with `#`",
        line.unwrap_or_default()
    ))
}
