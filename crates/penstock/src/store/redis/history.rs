//! The cluster's history: one hash for each hour. This is a stored format.

use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use redis::Script;

use super::controls::ControlLink;
use crate::store::error::StoreError;
use crate::store::report::history::{
    HISTORY_LENGTH, HistoryBatch, HistoryRow, NAMED_IN_A_ROW, RefusedClient, StoredHour,
};
use crate::time::{HOUR, MINUTE, Millis};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/history.lua")));

pub(super) type HashFields = Vec<(String, String)>;

fn name(hour: Millis) -> String {
    format!("history:{}", hour / HOUR)
}

fn writer_field(writer: u64) -> String {
    format!("writer {writer:016x}")
}

pub(super) async fn add(link: &ControlLink, batch: &HistoryBatch) -> Result<(), StoreError> {
    let now = link.context().clock.now().unix;
    let lifetime = (batch.hour + HOUR + HISTORY_LENGTH).saturating_sub(now).max(1);
    let mut script = SCRIPT.key(link.key(&name(batch.hour)));
    script.arg((writer_field(batch.writer), batch.number, lifetime, NAMED_IN_A_ROW));
    for ((minute, tier), row) in &batch.rows {
        script.arg(format!("{} {tier}", minute / MINUTE)).arg(encode(row));
    }
    let script = &script;
    link.exchange(Duration::ZERO, |mut it| async move { script.invoke_async(&mut it).await }).await
}

pub(super) async fn read(link: &ControlLink, hour: Millis) -> Result<HashFields, StoreError> {
    link.query(&link.on("HGETALL", &name(hour))).await
}

/// Call it off the store's thread, where requests would wait for it.
pub(super) fn decode_hour(fields: HashFields, writer: u64) -> StoredHour {
    let (mut hour, own) = (StoredHour::default(), writer_field(writer));
    for (field, value) in fields {
        if field == own {
            hour.last_batch = value.parse().unwrap_or_default();
        } else if let Some((minute, tier)) = field.split_once(' ')
            && let Some(at) = minute.parse().ok().and_then(|it| MINUTE.checked_mul(it))
        {
            hour.rows.insert((at, tier.to_owned()), decode(&value));
        }
    }
    hour
}

/// A key as it is shown has no line break.
fn encode(row: &HistoryRow) -> String {
    let mut text = String::new();
    for (outcome, count) in &row.counts {
        let _infallible = writeln!(text, "c {count} 0 0 {outcome}");
    }
    for (kind, clients) in [('k', &row.keys), ('a', &row.addresses)] {
        for RefusedClient { key, refused, first, last } in clients {
            let _infallible = writeln!(text, "{kind} {refused} {first} {last} {key}");
        }
    }
    text
}

/// Passes over the lines that it doesn't know.
fn decode(text: &str) -> HistoryRow {
    let mut row = HistoryRow::default();
    for (kind, entry) in text.lines().filter_map(decode_line) {
        match kind {
            "c" => row.counts.push((entry.key, entry.refused)),
            "k" => row.keys.push(entry),
            "a" => row.addresses.push(entry),
            _ => {}
        }
    }
    row
}

fn decode_line(line: &str) -> Option<(&str, RefusedClient)> {
    let mut words = line.splitn(5, ' ');
    let kind = words.next()?;
    let mut number = || words.next()?.parse::<u64>().ok();
    let (refused, first, last) = (number()?, number()?, number()?);
    Some((kind, RefusedClient { key: words.next()?.to_owned(), refused, first, last }))
}
