use std::fmt;

use crate::policy::PolicyError;

/// Why a limiter could not be built or changed. Deciding a request never fails.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy is not valid.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// The policy has no tier of this name, though the application uses one.
    #[error("the policy has no tier named `{name}`, which the application attaches in code")]
    #[non_exhaustive]
    UnknownTier {
        /// The name that the application asked for.
        name: String,
    },
    /// The policy is valid but can't be enforced here.
    #[error("{message}")]
    #[non_exhaustive]
    Setup {
        /// Why, and what to do.
        message: String,
    },
}

impl Error {
    pub(crate) fn setup(message: impl fmt::Display) -> Self {
        Self::Setup { message: message.to_string() }
    }
}

/// Reads as `Display` does, since `main` and `unwrap` show errors through `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
