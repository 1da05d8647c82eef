//! Finds the outside programs that `scripts/install-tools` installs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// Where a program is: under `.tools/`, or else on the `PATH`. Panics if it is missing.
#[track_caller]
pub fn tool_path(name: &str) -> PathBuf {
    let ours = [".tools/bin", ".tools/venv/bin"].map(|folder| repository().join(folder));
    let path = env::var_os("PATH").unwrap_or_default();
    // Debian keeps nginx and HAProxy off an ordinary user's PATH.
    let folders = ours.into_iter().chain(env::split_paths(&path)).chain(["/usr/sbin".into()]);
    match folders.map(|folder| folder.join(name)).find(|program| program.is_file()) {
        Some(program) => program,
        None => panic!("`{name}` is not installed: run scripts/install-tools"),
    }
}

/// A command for the program that [`tool_path`] finds.
#[track_caller]
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(tool_path(name));
    // A developer's own proxy must not see, or break, requests to loopback.
    command.env("no_proxy", "*").env("NO_PROXY", "*");
    command
}

/// Runs a script, given by its path from the repository's root, in Node.js.
#[track_caller]
pub fn node(script: &str) -> Command {
    let mut command = tool("node");
    command.arg(repository().join(script));
    command
}

/// Runs a script, given by its path from the repository's root, in the tools' Python.
#[track_caller]
pub fn python(script: &str) -> Command {
    let mut command = tool("python3");
    command.args(["-u", "-B"]).arg(repository().join(script));
    command
}
