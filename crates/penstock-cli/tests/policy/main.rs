//! Policies as users meet them: through `init`, `check`, `explain` and `schema`.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

mod cases;
mod commands;
mod defaults;
mod diagnostics;
mod files;
mod manual;
mod presets;
mod routes;
mod samples;
mod steps;
mod warnings;

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use testkit::{Output, penstock, run};

/// A valid tier, to which a test adds keys.
const TIER: &str = "[[tier]]\nname = \"a\"\nlimit = 10\nwindow = \"60s\"\n";

/// A user's working directory.
struct Folder(TempDir);

impl Folder {
    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with_policy(policy: impl AsRef<[u8]>) -> Self {
        Self::empty().file("penstock.toml", policy)
    }

    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = penstock();
        command.current_dir(self.0.path()).args(arguments);
        command
    }

    fn run(&self, arguments: &[&str]) -> Output {
        run(&mut self.command(arguments))
    }
}

fn check(policy: &str) -> Output {
    Folder::with_policy(policy).run(&["check"])
}

/// Ignores how columns are padded.
#[track_caller]
fn assert_shows(text: &str, pieces: &[&str]) {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for piece in pieces {
        assert!(squeezed(text).contains(&squeezed(piece)), "`{piece}` is not in:\n{text}");
    }
}
