//! Takes up a changed policy while running.

use std::collections::BTreeSet;
use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use penstock::internal::PolicySource;
use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::reload_socket::{Environment, ReloadRequest, ReloadSocket, environment};
use super::running::Running;
use super::watch::WatchedFiles;
use crate::config::Config;

/// After this long a reload counts as failed, until it ends.
const PATIENCE: Duration = Duration::from_secs(3);

/// Gives the policy's text as it stands now.
pub type ReadSource = Box<dyn Fn() -> anyhow::Result<PolicySource> + Send>;

pub struct Reloader {
    read_source: ReadSource,
    policy_file: Option<PathBuf>,
    watched: WatchedFiles,
}

/// The settings that have changed, but keep their old values until a restart.
type Deferred = Vec<&'static str>;

impl Reloader {
    pub fn load(
        read_source: ReadSource,
        policy_file: Option<PathBuf>,
    ) -> anyhow::Result<(Self, Arc<Config>)> {
        let mut reloader = Self { read_source, policy_file, watched: WatchedFiles::default() };
        let config = reloader.read(None)?;
        Ok((reloader, config))
    }

    /// Reloads on each hang-up, each request on `socket` and each change of a file, for ever.
    pub async fn follow(
        mut self,
        running: &Arc<Running>,
        hangup: &mut Signal,
        socket: Option<ReloadSocket>,
    ) {
        // Kept from round to round, so that a request that is half read is not lost.
        let mut asked = Box::pin(next_request(socket.as_ref()));
        loop {
            let mut request = tokio::select! {
                _ = hangup.recv() => None,
                () = self.watched.changed() => None,
                request = &mut asked => {
                    asked.set(next_request(socket.as_ref()));
                    Some(request)
                }
            };
            let expected = request.as_mut().and_then(|request| request.environment.take());
            let to_reload = running.clone();
            // On another thread, since a file may take any time to read.
            let mut reloading = spawn_blocking(move || {
                let result = self.reload(&to_reload, expected.as_ref());
                (self, result.map_err(|error| format!("{error:#}")))
            });
            let ended = match timeout(PATIENCE, &mut reloading).await {
                Ok(ended) => ended,
                Err(_) => {
                    let error = "the policy, or a file that it names, is still being read";
                    report(running, Err(error.to_owned()), request.take()).await;
                    reloading.await
                }
            };
            // A panic has been logged, and ends the server in good order.
            let Ok((reloader, result)) = ended else { return };
            self = reloader;
            report(running, result, request).await;
        }
    }

    /// Each file is noted before it is used, so a change in between brings another reload.
    fn read(&mut self, expected: Option<&Environment>) -> anyhow::Result<Arc<Config>> {
        self.watched.refresh();
        self.watched.add(self.policy_file.as_ref());
        let source = (self.read_source)()?;
        self.watched.add(source.env_file.as_ref());
        if let Some(expected) = expected {
            ensure_same_variables(&source, expected)?;
        }
        let config = Config::load(&source)?;
        let server = &config.server;
        for file in [&server.tls_cert, &server.tls_key, &server.upstream_ca_file] {
            self.watched.add(file.as_ref());
        }
        // The limiter follows this one itself, but only a reload's failure raises an alert.
        let jwt = config.limits().jwt.as_ref();
        self.watched.add(jwt.and_then(|jwt| jwt.key_file.as_ref()));
        Ok(Arc::new(config))
    }

    fn reload(
        &mut self,
        running: &Running,
        expected: Option<&Environment>,
    ) -> anyhow::Result<Deferred> {
        let (config, first) = (self.read(expected)?, &running.first);
        // `generate > penstock.toml` leaves the file empty for as long as the generator runs.
        anyhow::ensure!(
            !config.limits().tiers.is_empty() || first.limits().tiers.is_empty(),
            "the policy has no tiers, as if half written; to lift a limit, set it to \"unlimited\""
        );
        running.reload(&config)?;
        Ok(changes_needing_restart(first, &config).collect())
    }
}

async fn next_request(socket: Option<&ReloadSocket>) -> ReloadRequest {
    match socket {
        Some(socket) => socket.next().await,
        None => pending().await,
    }
}

async fn report(
    running: &Running,
    result: Result<Deferred, String>,
    request: Option<ReloadRequest>,
) {
    let answer = match &result {
        Ok(deferred) => {
            for setting in deferred {
                let warning = "this setting has changed, but takes effect only after a restart";
                tracing::warn!(setting, "{warning}");
            }
            tracing::info!("reloaded the policy");
            let in_store = running.limiter.operator().status().needs_restart;
            match [deferred.clone(), in_store].concat().join(", ") {
                settings if settings.is_empty() => Ok(()),
                settings => Err(format!("reloaded all but what takes a restart: {settings}")),
            }
        }
        Err(error) => {
            let error = format!("can't reload, so the old policy stays: {error}");
            tracing::error!("{error}");
            Err(error)
        }
    };
    running.health.reloaded(result);
    if let Some(request) = request {
        request.answer(answer).await;
    }
}

/// A process keeps the environment that it started with, whatever a service manager has read since.
fn ensure_same_variables(source: &PolicySource, expected: &Environment) -> anyhow::Result<()> {
    let env_file = source.env_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
    let lines = source.text.lines().chain(env_file.iter().flat_map(|text| text.lines()));
    let references = lines
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split("${").skip(1));
    let own = environment();
    let changed: BTreeSet<_> = references
        .filter_map(|reference| reference.split(['}', ':']).next())
        .filter(|&name| own.get(name) != expected.get(name))
        .collect();
    anyhow::ensure!(
        changed.is_empty(),
        "these variables have changed in the environment, which takes a restart: {}",
        Vec::from_iter(changed).join(", ")
    );
    Ok(())
}

fn changes_needing_restart(old: &Config, new: &Config) -> impl Iterator<Item = &'static str> {
    [
        ("server.listen", old.server.listen != new.server.listen),
        ("server.upstream", old.server.upstream.is_empty() != new.server.upstream.is_empty()),
        ("server.workers", old.server.workers != new.server.workers),
        ("gateway.listen", old.gateway.listen != new.gateway.listen),
        ("admin.listen", old.admin.listen != new.admin.listen),
        ("log.format", old.log.format != new.log.format),
    ]
    .into_iter()
    .filter_map(|(setting, has_changed)| has_changed.then_some(setting))
}
