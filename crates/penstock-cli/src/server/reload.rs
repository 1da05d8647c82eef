//! Takes up a changed policy while running.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use penstock::Policy;
use penstock::internal::{self, Settings};
use tokio::signal::unix::Signal;
use tokio::time::sleep;

use super::{Node, ReadSource, prepare};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long changed files must stay as they are, so that none is read half written.
const SETTLING_TIME: Duration = Duration::from_millis(200);

pub struct Reloader {
    read_source: ReadSource,
    policy_file: Option<PathBuf>,

    /// Contents are compared, since file watchers miss renames and swapped symbolic links.
    watched: Vec<(PathBuf, Option<Vec<u8>>)>,
}

impl Reloader {
    pub fn load(
        read_source: ReadSource,
        policy_file: Option<PathBuf>,
    ) -> anyhow::Result<(Self, Policy)> {
        let mut reloader = Self { read_source, policy_file, watched: Vec::new() };
        let policy = reloader.read()?;

        Ok((reloader, policy))
    }

    /// Reloads on each hang-up and each change of a file, for ever.
    pub async fn follow(&mut self, node: &Node, hangup: &mut Signal) {
        loop {
            tokio::select! {
                _ = hangup.recv() => {}
                () = self.change() => {}
            }
            let result = self.reload(node).map_err(|error| format!("{error:#}"));
            match &result {
                Ok(()) => tracing::info!("reloaded the policy"),
                Err(error) => tracing::error!("can't reload, so the old policy stays: {error}"),
            }
            node.health.reloaded(result);
        }
    }

    async fn change(&self) {
        let contents = || self.watched.iter().map(|(file, _)| content(file)).collect::<Vec<_>>();
        loop {
            sleep(POLL_INTERVAL).await;
            let seen = contents();
            if !seen.iter().eq(self.watched.iter().map(|(_, content)| content)) {
                sleep(SETTLING_TIME).await;
                if contents() == seen {
                    return;
                }
            }
        }
    }

    /// Each file is noted before it is used, so a change in between brings another reload.
    fn read(&mut self) -> anyhow::Result<Policy> {
        self.watched.iter_mut().for_each(|(file, seen)| *seen = content(file));
        self.watch(self.policy_file.clone());
        let source = (self.read_source)()?;
        self.watch(source.env_file.clone());
        let policy = source.load()?;
        let server = &internal::settings(&policy).server;
        for file in [&server.tls_cert, &server.tls_key, &server.upstream_ca_file] {
            self.watch(file.clone());
        }
        Ok(policy)
    }

    fn watch(&mut self, file: Option<PathBuf>) {
        if let Some(file) = file.filter(|file| self.watched.iter().all(|(known, _)| known != file))
        {
            let content = content(&file);
            self.watched.push((file, content));
        }
    }

    fn reload(&mut self, node: &Node) -> anyhow::Result<()> {
        let policy = self.read()?;
        let settings = internal::settings(&policy);
        let first = internal::settings(&node.first);
        // `generate > penstock.toml` leaves the file empty for as long as the generator runs.
        anyhow::ensure!(
            !settings.tiers.is_empty() || first.tiers.is_empty(),
            "the policy has no tiers, as if half written; to lift a limit, set it to \"unlimited\""
        );
        let (rules, site) = prepare(settings, first)?;
        node.limiter.reload(policy.clone())?;
        node.doors.reload(rules);
        if let (Some(proxy), Some(site)) = (&node.proxy, site) {
            proxy.reload(site);
        }
        node.logger.set_level(settings.log.level);
        for setting in changes_needing_restart(first, settings) {
            tracing::warn!(
                setting,
                "this setting has changed, but takes effect only after a restart"
            );
        }
        Ok(())
    }
}

/// `None` for what is missing, and for a pipe, which reading would use up.
fn content(file: &Path) -> Option<Vec<u8>> {
    file.is_file().then(|| fs::read(file).ok())?
}

fn changes_needing_restart(old: &Settings, new: &Settings) -> impl Iterator<Item = &'static str> {
    [
        ("server.listen", old.server.listen != new.server.listen),
        ("server.upstream", old.server.upstream.is_empty() != new.server.upstream.is_empty()),
        ("server.workers", old.server.workers != new.server.workers),
        ("gateway.listen", old.gateway.listen != new.gateway.listen),
        ("admin.listen", old.admin.listen != new.admin.listen),
        ("store.url", old.store.url != new.store.url),
        ("store.username", old.store.username != new.store.username),
        ("store.password", old.store.password != new.store.password),
        ("store.ca_file", old.store.ca_file != new.store.ca_file),
        ("store.prefix", old.store.prefix != new.store.prefix),
        ("store.timeout", old.store.timeout != new.store.timeout),
        ("store.nodes", old.store.nodes != new.store.nodes),
        ("store.max_keys", old.store.max_keys != new.store.max_keys),
        ("log.format", old.log.format != new.log.format),
    ]
    .into_iter()
    .filter_map(|(setting, has_changed)| has_changed.then_some(setting))
}
