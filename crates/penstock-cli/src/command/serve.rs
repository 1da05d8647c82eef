//! `penstock serve`.

use std::num::NonZero;
use std::path::PathBuf;

use penstock::internal::{PolicySource, parse_duration};
use sd_notify::NotifyState;

use super::PolicyArgs;
use crate::server::{self, Server};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,

    /// Instead of a policy file: one limit for each client address, such as 100/min or 5/15m
    #[arg(long, value_name = "N/WINDOW", value_parser = policy_for_limit, conflicts_with_all = ["config", "env_file"])]
    limit: Option<String>,

    /// The API to stand in front of; repeat it for several [policy: server.upstream]
    #[arg(long, value_name = "URL")]
    upstream: Vec<String>,

    /// Run no proxy, even if the policy names an upstream
    #[arg(long, conflicts_with_all = ["upstream", "listen"])]
    no_proxy: bool,

    #[command(flatten)]
    process: ProcessArgs,

    /// Where counters live: `memory` or a Redis URL [policy: store.url]
    #[arg(long, value_name = "URL")]
    store: Option<String>,

    /// Open a Unix socket here for `penstock reload`
    #[arg(long, value_name = "PATH")]
    reload_socket: Option<PathBuf>,
}

/// The flags that `demo` shares.
#[derive(clap::Args)]
pub struct ProcessArgs {
    /// The proxy's address; port 0 picks a free one [policy: server.listen]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,

    /// The address for metrics, probes, the admin API and the dashboard [policy: admin.listen]
    #[arg(long, value_name = "ADDRESS")]
    admin_listen: Option<String>,

    /// The decision service's address [policy: gateway.listen]
    #[arg(long, value_name = "ADDRESS")]
    gateway_listen: Option<String>,

    /// How many threads serve requests [policy: server.workers]
    #[arg(long, value_name = "N")]
    workers: Option<NonZero<u16>>,
}

impl ProcessArgs {
    /// The policy's keys that these flags set.
    pub fn settings(self) -> Vec<(String, String)> {
        given([
            ("server.listen", self.listen),
            ("admin.listen", self.admin_listen),
            ("gateway.listen", self.gateway_listen),
            ("server.workers", self.workers.map(|workers| workers.to_string())),
        ])
    }
}

pub fn given(
    settings: impl IntoIterator<Item = (&'static str, Option<String>)>,
) -> Vec<(String, String)> {
    settings.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { policy, limit, upstream, no_proxy, process, store, reload_socket } = args;
    let upstream = (no_proxy || !upstream.is_empty()).then(|| upstream.join(","));
    let mut flags = process.settings();
    let state_file = limit.is_some().then(|| "off".to_owned());
    flags.extend(given([
        ("server.upstream", upstream),
        ("store.url", store),
        ("store.state_file", state_file),
    ]));

    let policy_file = limit.is_none().then(|| policy.config.clone());
    let read_source = Box::new(move || {
        let source = match &limit {
            Some(text) => built_in_source("the command line", text),
            None => policy.source()?,
        };
        Ok(PolicySource { flags: flags.clone(), ..source })
    });
    server::block_on(async {
        let server = Server::start(read_source, policy_file, reload_socket).await?;
        if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
            tracing::warn!(%error, "can't tell systemd that the server has started");
        }
        server.run().await;
        Ok(())
    })
}

/// A policy that comes from no file.
pub fn built_in_source(name: &str, text: &str) -> PolicySource {
    PolicySource { text: text.to_owned(), name: name.to_owned(), ..PolicySource::default() }
}

/// The text of the policy that `--limit` stands for.
fn policy_for_limit(limit: &str) -> Result<String, String> {
    let (units, window) = limit
        .split_once('/')
        .ok_or("write a number, a slash and a window, such as 100/min or 5/15m")?;
    let units: u32 =
        units.trim().parse().map_err(|_| "the part before the slash must be a whole number")?;
    let window = window.trim();
    let count = if window.starts_with(char::is_alphabetic) { "1" } else { "" };
    let millis = parse_duration(&format!("{count}{window}"))?.as_millis();
    Ok(format!("[[tier]]\nname = \"default\"\nlimit = {units}\nwindow = \"{millis}ms\"\n"))
}
