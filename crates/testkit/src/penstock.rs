//! The `penstock` binary, as a user runs it.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::{Output, Process, Request, Response, Upstream, free_address, run, tool_path};

const POLICY_FILE: &str = "penstock.toml";

/// A command for the binary that Cargo built beside this program, or the one at `$PENSTOCK_BIN`.
///
/// Its environment is empty, so that a developer's own `REDIS_URL` can't reach a preset.
pub fn penstock() -> Command {
    let program = env::var_os("PENSTOCK_BIN").map(PathBuf::from).unwrap_or_else(|| {
        let this = env::current_exe().unwrap();
        let folder = this.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap();
        folder.join("penstock")
    });
    let mut command = Command::new(program);
    command.env_clear();
    command
}

/// Sets up one run in a temporary folder of its own. Listeners go on free ports, through flags.
pub struct Launch {
    command: Command,
    folder: TempDir,
    address: SocketAddr,
    admin: Option<SocketAddr>,
    gateway: Option<SocketAddr>,
    proxies: bool,
}

impl Launch {
    /// Any command that takes the flags of `serve`, such as `["demo", "stellarkraal"]`.
    pub fn new(arguments: &[&str]) -> Self {
        Self::of(penstock(), arguments)
    }

    fn of(mut command: Command, arguments: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        command.args(arguments).current_dir(&folder);
        Self { command, folder, address: free_address(), admin: None, gateway: None, proxies: true }
    }

    /// Writes a file where the policy's relative paths start.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), content).unwrap();
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets its wall clock, as `faketime -f` would. That wrapper is not run, since it fails where
    /// a killed process has left a semaphore under its id.
    #[track_caller]
    pub fn wall_clock(self, time: &str) -> Self {
        let prefix = tool_path("faketime").ancestors().nth(2).unwrap().to_owned();
        self.env("LD_PRELOAD", prefix.join("$LIB/faketime/libfaketimeMT.so.1"))
            .env("FAKETIME", time)
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn upstream(self, upstream: &Upstream) -> Self {
        self.args(&["--upstream", &upstream.url()])
    }

    /// Puts the proxy on a chosen address, as for a restart.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.address = address;
        self
    }

    pub fn no_proxy(mut self) -> Self {
        self.proxies = false;
        self.args(&["--no-proxy"])
    }

    pub fn admin(mut self) -> Self {
        self.admin = Some(free_address());
        self
    }

    pub fn gateway(mut self) -> Self {
        self.gateway = Some(free_address());
        self
    }

    /// Starts it, and waits until every listener accepts connections.
    #[track_caller]
    pub fn start(mut self) -> Penstock {
        let listeners = self.pass_listeners();
        let mut process = Process::spawn(&mut self.command);
        for address in listeners {
            process.wait_for_port(address);
        }
        if self.command.get_envs().any(|(name, _)| name == "FAKETIME") {
            // libfaketime has them open, and would leave them behind when it is killed.
            for name in ["faketime_shm", "sem.faketime_sem"] {
                let _ = fs::remove_file(format!("/dev/shm/{name}_{}", process.id()));
            }
        }
        let Self { folder, address, admin, gateway, .. } = self;
        Penstock { process, address, admin, gateway, folder }
    }

    /// Runs it to its end, for a start that should fail.
    #[track_caller]
    pub fn run(mut self) -> Output {
        self.pass_listeners();
        run(&mut self.command)
    }

    fn pass_listeners(&mut self) -> Vec<SocketAddr> {
        let proxy = self.proxies.then_some(self.address);
        let flags = [
            ("--listen", proxy),
            ("--admin-listen", self.admin),
            ("--gateway-listen", self.gateway),
        ];
        let pass = |(flag, address): (&str, Option<SocketAddr>)| {
            self.command.args([flag, &address?.to_string()]);
            address
        };
        flags.into_iter().filter_map(pass).collect()
    }
}

/// A running server, killed on drop.
pub struct Penstock {
    pub process: Process,
    /// The proxy's listener.
    pub address: SocketAddr,
    admin: Option<SocketAddr>,
    gateway: Option<SocketAddr>,
    folder: TempDir,
}

impl Penstock {
    /// `penstock serve` with this policy.
    pub fn serve(policy: &str) -> Launch {
        Launch::new(&["serve"]).file(POLICY_FILE, policy)
    }

    /// The same from release 0.1.0, which `scripts/install-tools` builds.
    #[track_caller]
    pub fn serve_first_release(policy: &str) -> Launch {
        let mut command = Command::new(tool_path("penstock-0.1.0"));
        command.env_clear();
        Launch::of(command, &["serve"]).file(POLICY_FILE, policy)
    }

    /// `penstock demo` with this preset, and its admin listener.
    pub fn demo(preset: &str) -> Launch {
        Launch::new(&["demo", preset]).admin()
    }

    #[track_caller]
    pub fn admin(&self) -> SocketAddr {
        self.admin.expect("started without `.admin()`")
    }

    #[track_caller]
    pub fn gateway(&self) -> SocketAddr {
        self.gateway.expect("started without `.gateway()`")
    }

    /// Its working directory, which holds `penstock.toml`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Response {
        self.send(&Request::get(target))
    }

    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        request.send(self.address)
    }

    /// Sends a request several times, and gives the status of each.
    pub fn statuses(&self, request: &Request, times: usize) -> Vec<u16> {
        (0..times).map(|_| self.send(request).status).collect()
    }

    /// Replaces the policy file in one step, as an editor does.
    pub fn write_policy(&self, policy: &str) {
        let draft = self.folder().join("draft.toml");
        fs::write(&draft, policy).unwrap();
        fs::rename(draft, self.folder().join(POLICY_FILE)).unwrap();
    }

    /// The text of `/metrics`.
    pub fn metrics(&self) -> String {
        Request::get("/metrics").send(self.admin()).text().to_owned()
    }

    /// The sum of the series called `name` that have all these labels; 0 if there is none.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let value_if_wanted = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let wanted = series.split('{').next() == Some(name)
                && labels
                    .iter()
                    .all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")));
            wanted.then(|| value.parse::<f64>().unwrap())
        };
        self.metrics().lines().filter_map(value_if_wanted).sum()
    }
}
