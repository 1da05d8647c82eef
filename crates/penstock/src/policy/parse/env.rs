//! `${NAME}` in a policy's strings, and the env file behind it.

use std::collections::HashMap;

use super::env_file::{Assignment, assignments};
use crate::policy::diagnostic::PolicyError;

/// Expansion can multiply a small file, so what it yields is bounded too.
const MAX_EXPANDED: usize = 16 << 20;

/// The process's environment over the variables of an env file.
#[derive(Default)]
pub(crate) struct Environment {
    /// The file may serve other programs too, so a value that can't be read or expanded is an
    /// error only once it is used.
    file: HashMap<String, Result<String, String>>,
    /// Stands in for the process's environment.
    given: Option<HashMap<String, String>>,
    expanded: usize,
}

pub(crate) struct Expanded {
    pub text: String,
    /// The variables that supplied some of it.
    pub variables: Vec<String>,
}

impl Environment {
    pub fn of(variables: HashMap<String, String>) -> Self {
        Self { given: Some(variables), ..Self::default() }
    }

    pub fn with_file(name: &str, text: &str) -> Result<Self, PolicyError> {
        let mut environment = Self::default();
        for Assignment { name: variable, line, value } in assignments(text) {
            // The line is never quoted, since it may hold a secret.
            let value = match value {
                Some(value) => environment.expand(&value).map(|it| it.text).map_err(|_| {
                    "refers to a variable that is not set; set that above it, or put the value in \
                     single quotes to keep `${` as it is"
                }),
                None => {
                    Err("is not set as `NAME=value`; close any quote, and start a comment with `#`")
                }
            };
            if environment.expanded > MAX_EXPANDED {
                return Err(PolicyError::new(format!("{name}: {}", too_much())));
            }
            let value = value.map_err(|cause| format!("{name}:{line}: {variable} {cause}"));
            environment.file.insert(variable.to_owned(), value);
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
        let value = match &self.given {
            Some(given) => given.get(name).map(Into::into),
            None => std::env::var_os(name),
        };
        let Some(value) = value.filter(|value| !value.is_empty()) else {
            return Ok(self.file.get(name).cloned().transpose()?.filter(|value| !value.is_empty()));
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
