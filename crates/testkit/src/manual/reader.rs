//! Follows the manual's steps in an empty folder, with its ports moved to free ones.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::section;
use crate::{Process, Signal, Upstream, free_port, penstock, repository, run, tool_path};

const POLICY_FILE: &str = "penstock.toml";
/// Keeps what one script exports for the next, as one terminal would.
const EXPORTS: &str = ".exports";

pub struct Reader {
    /// The server that the last `penstock serve` or `penstock demo` started.
    pub server: Option<Process>,
    /// Stands in for the reader's API, at the manual's ports 3000 and 4000.
    pub upstream: Upstream,
    folder: TempDir,
    programs: TempDir,
    ports: HashMap<u16, u16>,
    variables: Vec<(String, OsString)>,
}

impl Default for Reader {
    fn default() -> Self {
        Self::new()
    }
}

impl Reader {
    pub fn new() -> Self {
        let (folder, programs) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        symlink(penstock().get_program(), programs.path().join("penstock")).unwrap();
        fs::write(folder.path().join(EXPORTS), "").unwrap();
        let upstream = Upstream::start();
        let ports = HashMap::from([3000, 4000].map(|port| (port, upstream.address.port())));
        Self { server: None, upstream, folder, programs, ports, variables: Vec::new() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn file(&mut self, name: &str, text: &str) -> &mut Self {
        let text = self.moved(text);
        fs::write(self.folder().join(name), text).unwrap();
        self
    }

    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Has the manual's port stand for one that is in use already, such as a Redis's.
    pub fn port(&mut self, printed: u16, real: u16) -> &mut Self {
        self.ports.insert(printed, real);
        self
    }

    /// Where a port of the manual really is.
    pub fn address(&mut self, printed: u16) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, *self.ports.entry(printed).or_insert_with(free_port)).into()
    }

    /// Takes a section's blocks in order, and gives what the last script printed.
    ///
    /// - `sh` is [run](Self::run).
    /// - `text` has lines that the script before it must have printed.
    /// - `toml` is the policy, unless it starts with `# NAME.toml` or `# Add to NAME.toml`.
    /// - Any other is left to the caller.
    #[track_caller]
    pub fn follow(&mut self, name: &str) -> String {
        let mut printed = String::new();
        for block in section(name).blocks {
            match block.language.as_str() {
                "sh" => printed = self.run(&block.text),
                "text" => assert_printed(&printed, &self.moved(&block.text)),
                "toml" => self.save(&block.text),
                _ => {}
            }
        }
        printed
    }

    /// Runs a script that must succeed, and gives both its outputs. A line that starts a server
    /// replaces the last one, and is left running.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        let script = self.moved(script);
        let lines: Vec<_> = script.lines().collect();
        let mut printed = String::new();
        for part in lines.chunk_by(|one, next| !is_server(one) && !is_server(next)) {
            if is_server(part[0]) {
                self.serve(part[0]);
            } else {
                let script = format!("exec 2>&1\n{}\nexport -p > {EXPORTS}", part.join("\n"));
                printed += &run(&mut self.shell(&script)).success();
            }
        }
        printed
    }

    fn save(&mut self, toml: &str) {
        let title = toml.lines().next().and_then(|line| line.strip_prefix("# "));
        let name = title.filter(|title| title.ends_with(".toml")).unwrap_or(POLICY_FILE);
        let (name, before) = match name.strip_prefix("Add to ") {
            Some(name) => (name, fs::read_to_string(self.folder().join(name)).unwrap()),
            None => (name, String::new()),
        };
        let text = before + &self.moved(toml);
        fs::write(self.folder().join(name), text).unwrap();
    }

    #[track_caller]
    fn serve(&mut self, line: &str) {
        if let Some(mut old) = self.server.take() {
            old.signal(Signal::INT);
            old.wait();
        }
        let mut line = line.split(" #").next().unwrap().to_owned();
        let policy = fs::read_to_string(self.folder().join(POLICY_FILE)).unwrap_or_default();
        let is_demo = line.starts_with("penstock demo");
        let has_upstream = is_demo || line.contains("--upstream") || policy.contains("upstream =");
        let proxies = has_upstream && !line.contains("--no-proxy");
        // The default ports are printed nowhere, and must move too.
        let proxy = self.address(8080);
        if proxies && !line.contains("--listen") {
            line += &format!(" --listen {proxy}");
        }
        if is_demo && !line.contains("--admin-listen") {
            line += &format!(" --admin-listen {}", self.address(9100));
        }
        let mut server = Process::spawn(&mut self.shell(&format!("exec {line}")));
        if proxies {
            server.wait_for_port(proxy);
        } else {
            server.wait_for_output("listening");
        }
        self.server = Some(server);
    }

    fn shell(&self, script: &str) -> Command {
        let ours = [self.programs.path().to_owned(), repository().join(".tools/bin")];
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(ours.into_iter().chain(env::split_paths(&path))).unwrap();
        let mut command = Command::new(tool_path("bash"));
        command.args(["-euo", "pipefail", "-c", &format!(". ./{EXPORTS}\n{script}")]);
        command.current_dir(self.folder()).env_clear().env("PATH", path);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// The text with each local address on loopback, and at its real port.
    fn moved(&mut self, text: &str) -> String {
        let text = text.replace("localhost:", "127.0.0.1:").replace("0.0.0.0:", "127.0.0.1:");
        let mut pieces = text.split("127.0.0.1:");
        let mut moved = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|it: char| it.is_ascii_digit());
            moved += &match piece[..piece.len() - rest.len()].parse() {
                Ok(port) => format!("{}{rest}", self.address(port)),
                Err(_) => format!("127.0.0.1:{piece}"),
            };
        }
        moved
    }
}

fn is_server(line: &str) -> bool {
    line.starts_with("penstock serve") || line.starts_with("penstock demo")
}

/// Each line must come after the one before, however its columns are padded.
#[track_caller]
fn assert_printed(printed: &str, expected: &str) {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut rest = squeezed(printed);
    for line in expected.lines().map(squeezed) {
        let Some(at) = rest.find(&line) else { panic!("`{line}` is not in:\n{printed}") };
        rest = rest.split_off(at + line.len());
    }
}
