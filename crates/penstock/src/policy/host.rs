//! The tables of a policy file that belong to the program around the limiter.

use super::parse::Table;
use super::settings::Settings;
use super::warnings::FoundMistake;

/// A program's own tables. They are read with the policy, so one report has the whole file's problems.
pub trait HostTables: Sized {
    fn read(root: &mut Table<'_, '_>, settings: &Settings) -> Self;

    fn mistakes(&self) -> Vec<FoundMistake> {
        Vec::new()
    }

    /// Whether `clients.address_header` is read even though no proxy is trusted.
    fn serves_gateways(&self) -> bool {
        false
    }
}

/// An application, which may share its file with the `penstock` binary.
pub(super) struct Application;

impl HostTables for Application {
    fn read(root: &mut Table<'_, '_>, _: &Settings) -> Self {
        for table in ["server", "gateway", "admin", "log"] {
            root.pass_over(table);
        }
        Self
    }
}
