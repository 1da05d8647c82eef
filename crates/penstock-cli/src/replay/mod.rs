//! Runs access logs through a policy.
//!
//! On one thread, `source` reads lines, `log` makes entries of them and `order` merges those by
//! time. On another, `player` puts them to the production limiter and `tally` counts its decisions,
//! which `report` shows. `scope` says which tiers a log can judge, and `suggest` replays again with
//! other limits.

mod entry;
mod lane;
mod log;
mod order;
mod player;
mod progress;
mod report;
mod scope;
mod secret;
mod source;
mod suggest;
mod tally;
mod text;

use std::path::PathBuf;

use anyhow::{Context, Result};
use penstock::internal::{Settings, policy_of};

use self::entry::Entry;
use self::lane::Turn;
pub use self::log::{FieldMapping, LogFormat};
use self::log::{Hints, Parser};
use self::player::Player;
pub use self::report::Report;
use self::scope::{LogSurvey, Scope};
use self::source::LogFile;
use self::suggest::Recording;
use self::tally::Totals;

const NO_ROOM: &str = "can't use a temporary file; set TMPDIR to a folder with room";

/// `policy` must be on the memory store.
pub fn replay(
    policy: &Settings,
    logs: &[PathBuf],
    fields: &[FieldMapping],
    formats: &[LogFormat],
    suggests: bool,
    lists_all_clients: bool,
) -> Result<Report> {
    let progress = progress::reading();
    let mut survey = LogSurvey::new(policy, fields);
    let usual_names = scope::usual_names(policy);
    let hints = Hints { fields: fields.to_vec(), formats: formats.to_vec(), usual_names };
    let mut parser = Parser::new(&survey.extras, &hints).map_err(anyhow::Error::msg)?;
    let open =
        |path: &PathBuf| LogFile::open(path, &mut parser, &progress, |entry| survey.observe(entry));
    let sources = logs.iter().map(open).collect::<Result<Vec<_>>>()?;
    let names = sources.iter().map(|source| source.name.clone()).collect();
    if !sources.iter().any(|source| source.is_pipe) {
        progress::show_end(&progress);
    }

    let scope = Scope::new(policy, &survey);
    let mut tally = Totals::new(&scope, lists_all_clients);
    let mut player = Player::new(policy_of(scope.replayed.clone()), &scope);
    let mut recording =
        suggests.then(|| Recording::new(policy.tiers.len())).transpose().context(NO_ROOM)?;
    parser.keep_only(&scope.extras);
    let mut watch = |entry: &Entry<'_>, turn: Option<Turn<'_>>| {
        if !matches!(turn, Some(Turn::Held)) {
            tally.count(entry, turn.and_then(Turn::decision));
        }
        match recording.as_mut().zip(turn) {
            Some((recording, turn)) => recording.add(entry, turn).context(NO_ROOM),
            None => Ok(()),
        }
    };
    let intake = order::merge(sources, parser, |entry| match scope.stays_rejected(entry) {
        true => watch(entry, None),
        false => player.play(entry, |entry, turn| watch(entry, Some(turn))),
    })?;
    player.finish(|entry, turn| watch(entry, Some(turn)))?;

    let mut report = Report::new(&scope, names, intake, tally);
    if let Some(recording) = &mut recording {
        progress::trying_limits(&progress, report.tiers.len());
        for (index, tier) in progress.wrap_iter(report.tiers.iter_mut().enumerate()) {
            if tier.judged && tier.matched > 0 {
                tier.suggestion = suggest::suggest(&scope, recording, index)?;
            }
        }
    }
    progress.finish_and_clear();
    Ok(report)
}
