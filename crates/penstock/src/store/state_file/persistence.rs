//! What becomes of controls and long counters at a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{OpenError, StateFile};
use crate::policy::{StateFileSetting, StoreSettings, TierSettings};
use crate::store::error::StoreError;
use crate::store::memory::MemoryStore;
use crate::store::snapshot::ControlSnapshot;
use crate::time::Clock;

pub(crate) enum Persistence {
    File(StateFile),
    /// Redis has them, or the policy says to keep nothing.
    NoFileWanted,
    /// The policy doesn't say, and the program has no place of its own.
    NoPlace,
    /// The program's own place can't be written, for this reason.
    Unwritable(PathBuf, String),
}

impl Persistence {
    pub(crate) fn start(
        settings: &StoreSettings,
        memory: &Arc<MemoryStore>,
        controls: &Arc<ControlSnapshot>,
        clock: &Clock,
    ) -> Result<Self, StoreError> {
        let (path, is_named) = match &settings.state_file {
            StateFileSetting::Named(path) | StateFileSetting::Fallback(path)
                if settings.url.is_some() && path.is_file() =>
            {
                tracing::warn!(
                    "the state file {} is not read, since the store is Redis; to bring its bans, \
                     plans and quotas over, run `penstock export` on a node without store.url and \
                     `penstock import` on this one, and then remove it",
                    path.display()
                );
                return Ok(Self::NoFileWanted);
            }
            _ if settings.url.is_some() => return Ok(Self::NoFileWanted),
            StateFileSetting::Off => return Ok(Self::NoFileWanted),
            StateFileSetting::Unset => return Ok(Self::NoPlace),
            StateFileSetting::Named(path) => (path, true),
            StateFileSetting::Fallback(path) => (path, false),
        };
        let about = |problem| format!("the state file {} {problem}", path.display());
        match StateFile::open(path, memory, controls, clock) {
            Ok(file) => Ok(Self::File(file)),
            Err(OpenError::Unusable(problem)) => Err(StoreError(about(problem))),
            Err(OpenError::Unwritable(problem)) if is_named => {
                Err(StoreError(format!("{}; {FIX}", about(problem))))
            }
            Err(OpenError::Unwritable(problem)) => {
                let problem = about(problem);
                tracing::warn!("{problem}, so nothing is kept across a restart; {FIX}");
                Ok(Self::Unwritable(path.clone(), problem))
            }
        }
    }

    pub(crate) fn file(&self) -> Option<&StateFile> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    /// The state file's place, and why it is not up to date.
    pub(crate) fn status(&self) -> Option<(&Path, Option<String>)> {
        match self {
            Self::File(file) => Some((file.path(), file.problem())),
            Self::Unwritable(path, problem) => Some((path, Some(problem.clone()))),
            Self::NoFileWanted | Self::NoPlace => None,
        }
    }

    /// Refuses a quota that each restart would silently forget.
    pub(crate) fn check(&self, tier: &TierSettings) -> Result<(), StoreError> {
        let cause = match self {
            Self::NoPlace if tier.is_quota() => "there is no state file",
            Self::Unwritable(_, problem) if tier.is_quota() => problem,
            _ => return Ok(()),
        };
        Err(StoreError(format!(
            "tier `{}` has a window of a day or more, which a restart would forget, since {cause}; \
             {FIX}",
            tier.name
        )))
    }
}

const FIX: &str = "under [store], write `state_file = \"PATH\"` with a place that can be written, \
                   `url = \"redis://HOST\"`, or `state_file = \"off\"` to keep nothing, and restart";
