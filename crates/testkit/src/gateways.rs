//! nginx, Caddy, Traefik and Envoy, each started from the text of its configuration.

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, Request, Response, tool};

/// A running gateway, killed on drop. Relative paths in its configuration start at its folder.
///
/// Each constructor waits until `address`, which the configuration must listen on, is open.
pub struct Gateway {
    pub process: Process,
    pub address: SocketAddr,
    folder: TempDir,
}

impl Gateway {
    /// `config` is a whole `nginx.conf` without `pid` and `daemon`, and `includes` lie beside it.
    /// It needs an `access_log`, since the built-in one is outside the folder.
    #[track_caller]
    pub fn nginx(config: &str, includes: &[(&str, &str)], address: SocketAddr) -> Self {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind}_temp;"));
        let config = config.replacen("\nhttp {", &format!("\nhttp {{ {}", temporary.join(" ")), 1);
        let folder = folder_with(&[&[("nginx.conf", config.as_str())], includes].concat());
        let mut command = tool("nginx");
        command.arg("-p").arg(folder.path());
        command.args(["-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; pid nginx.pid;"]);
        Self::start(command, folder, address)
    }

    /// `caddyfile` must turn off the admin endpoint and automatic HTTPS.
    #[track_caller]
    pub fn caddy(caddyfile: &str, address: SocketAddr) -> Self {
        assert!(caddyfile.contains("admin off") && caddyfile.contains("auto_https off"));
        let folder = folder_with(&[("Caddyfile", caddyfile)]);
        let mut command = tool("caddy");
        command.args(["run", "--config", "Caddyfile", "--adapter", "caddyfile"]);
        command.env("XDG_CONFIG_HOME", folder.path()).env("XDG_DATA_HOME", folder.path());
        Self::start(command, folder, address)
    }

    /// `install` becomes `traefik.yml`, and must turn off the update check. `routing` becomes
    /// `routing.yml`. Traefik answers 404 for a moment after its port opens.
    #[track_caller]
    pub fn traefik(install: &str, routing: &str, address: SocketAddr) -> Self {
        assert!(install.contains("checkNewVersion: false"));
        let folder = folder_with(&[("traefik.yml", install), ("routing.yml", routing)]);
        let mut command = tool("traefik");
        command.arg("--configFile=traefik.yml");
        Self::start(command, folder, address)
    }

    /// `config` is a bootstrap file in YAML.
    #[track_caller]
    pub fn envoy(config: &str, address: SocketAddr) -> Self {
        let folder = folder_with(&[("envoy.yaml", config)]);
        let mut command = tool("envoy");
        // Hot restart claims a socket and shared memory that a second Envoy would collide with.
        command.args(["-c", "envoy.yaml", "--disable-hot-restart", "--concurrency", "1"]);
        command.args(["--log-level", "warn", "--file-flush-interval-msec", "50"]);
        Self::start(command, folder, address)
    }

    #[track_caller]
    fn start(mut command: Command, folder: TempDir, address: SocketAddr) -> Self {
        Self { process: Process::serve(command.current_dir(&folder), address), address, folder }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        request.send(self.address)
    }
}

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    // Started by root, nginx runs its workers as another user.
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}
