//! From a file or a builder to validated [`Settings`].
//!
//! Both become one tree of text (`document`), and one set of readers (`read`) validates that
//! tree. The keys those readers ask for (`catalog`) also give the JSON Schema and the hints for
//! misspelled keys, so none of these can drift apart.

mod builder;
mod diagnostic;
mod duration;
mod host;
mod object;
mod parse;
mod read;
mod schema;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod warnings;

use std::borrow::Cow;
use std::path::Path;
use std::str::FromStr;

pub use self::builder::{Key, PolicyBuilder, Tier, Usage};
pub use self::diagnostic::{PolicyError, Warning};
pub use self::duration::{format_duration, parse_duration};
pub use self::object::{allowing_no_tiers, object_schema, policy_from_object, tier_from_object};
pub use self::schema::policy_schema;
pub use self::settings::*;
pub use self::source::PolicySource;

/// What a program needs to read tables of its own from a policy file.
pub mod reader {
    pub use crate::policy::host::HostTables;
    pub use crate::policy::parse::catalog::Shape;
    pub use crate::policy::parse::kind::{Kind, choice, duration, flag, number, text};
    pub use crate::policy::parse::table::Table;
    pub use crate::policy::read::{addresses, file};
    pub use crate::policy::warnings::{FoundMistake, every_address, weak_secret};
}

/// A validated set of tiers, and the settings that they share.
///
/// Read one with [`Policy::from_file`], parse one from TOML text, or start from
/// [`Policy::builder`].
///
/// ```
/// let policy: penstock::Policy = r#"
///     [[tier]]
///     name = "login"
///     limit = 10
///     window = "60s"
///     routes = ["POST /login"]
/// "#
/// .parse()?;
/// assert!(policy.warnings().is_empty());
/// # Ok::<(), penstock::PolicyError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) settings: Settings,
    warnings: Vec<Warning>,
}

impl Policy {
    /// Reads a policy file. Its `${NAME}` references are filled from the process's environment.
    ///
    /// # Errors
    ///
    /// If the file can't be read, a variable is unset, or the policy is not valid. The error lists
    /// each problem with its line and a fix.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        PolicySource::read(path)?.load()
    }

    /// Like [`Policy::from_file`], with `NAME=value` lines for what the environment leaves unset.
    ///
    /// # Errors
    ///
    /// As [`Policy::from_file`], and if the env file can't be read, or the line of a variable
    /// that the policy needs is malformed.
    pub fn from_file_and_env_file(
        path: impl AsRef<Path>,
        env_file: impl AsRef<Path>,
    ) -> Result<Self, PolicyError> {
        PolicySource { env_file: Some(env_file.as_ref().into()), ..PolicySource::read(path)? }
            .load()
    }

    /// Starts a policy in code, with every setting at its default and no tiers.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::default()
    }

    /// What is valid, but probably not what was meant.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// A request's path as a log may show it, with an id for each segment that a tier's `param:`
    /// counts as a secret.
    pub fn path_without_secrets<'p>(&self, path: &'p str) -> Cow<'p, str> {
        self.settings.path_without_secrets(path)
    }

    pub(crate) fn log_warnings(&self) {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }

    pub(crate) fn from_settings(settings: Settings) -> Self {
        Self { settings, warnings: Vec::new() }
    }
}

/// Parses TOML text. Relative paths in it start at the working directory.
impl FromStr for Policy {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        PolicySource { text: text.to_owned(), name: "policy".to_owned(), ..Default::default() }
            .load()
    }
}
