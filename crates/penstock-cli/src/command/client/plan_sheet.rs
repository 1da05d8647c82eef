//! The CSV file of `client plan --from`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use penstock::internal::read_text_within;
use serde_json::json;

use crate::command::admin_api::{Api, print_note};
use crate::command::spreadsheet::unmarked;

/// A million customers, with room for long keys and names.
const LARGEST_FILE: usize = 256 << 20;
/// Which one a spreadsheet writes depends on its locale.
const SEPARATORS: [u8; 3] = *b",;\t";
const MOST_TITLE_ROWS: usize = 20;

/// Where each column is. Any others are the operator's own.
struct Columns {
    /// The header's.
    line: usize,
    key: usize,
    /// Whether the keys are in `id`, as `penstock usage` lists them.
    has_ids: bool,
    plan: usize,
    label: Option<usize>,
    count: usize,
}

pub(super) fn assign(api: &Api, path: &Path) -> anyhow::Result<()> {
    let sheet = read_text_within(path, LARGEST_FILE).map_err(|cause| anyhow!(cause))?;
    let name = || path.display().to_string();
    let (import, planless) =
        as_import(&sheet).context("nothing was imported").with_context(name)?;
    let reply = api.upload("import", io::Cursor::new(import)).with_context(name)?;
    print_note(&reply)?;
    if planless > 0 {
        writeln!(io::stderr(), "Rows passed over for having no plan: {planless}.")?;
    }
    let (read, changed) = (&reply["entries"], &reply["entries_changed"]);
    Ok(writeln!(io::stdout(), "Plans: {read} read, {changed} changed.")?)
}

/// Each line of the import has its row's number, so that the node's errors fit the file.
/// Also counts the ids that have no plan.
fn as_import(text: &str) -> anyhow::Result<(Vec<u8>, usize)> {
    let (separator, columns) = header(text)?;
    let (mut import, mut lines, mut seen) = (Vec::new(), 1, HashMap::new());
    let mut planless = 0;
    for (line, row) in rows(text, separator).filter(|(line, _)| *line != columns.line) {
        let cell = |place: usize| unmarked(row.get(place).unwrap_or_default());
        let (key, plan, label) = (cell(columns.key), cell(columns.plan), columns.label.map(cell));
        if line < columns.line {
            // Sorting a sheet can move its header down.
            let is_title = key.is_empty() || plan.is_empty();
            ensure!(is_title, "line {line} lies above the header; move or delete it");
            continue;
        }
        ensure!(!key.is_empty(), "line {line} has no key");
        // Any other table of customers has an `id` too, which is seldom what they are counted by.
        ensure!(
            !columns.has_ids || key.starts_with("id:"),
            "line {line}: `id` is for the ids that `penstock usage` lists; name the column that \
             holds the keys `key`"
        );
        if columns.has_ids && plan.is_empty() {
            planless += 1;
            continue;
        }
        ensure!(!plan.is_empty(), "line {line} has no plan");
        ensure!(
            row.iter().skip(columns.count).all(str::is_empty),
            "line {line} has more cells than the header; put quotes around one that holds {:?}",
            char::from(separator)
        );
        ensure!(
            !is_rounded_number(&key),
            "line {line}: a spreadsheet has rounded this key to a number; format the column as text"
        );
        import.resize(import.len() + (line - lines), b'\n');
        write!(import, "{}", json!({ "type": "plan", "key": key, "plan": plan, "label": label }))?;
        lines = line;
        if let Some((first, _)) = seen.insert(key, (line, plan.clone())).filter(|it| it.1 != plan) {
            bail!("lines {first} and {line} give one key two plans");
        }
    }
    ensure!(!seen.is_empty(), "no row below its header has a plan");
    Ok((import, planless))
}

/// Those that hold anything, each with the number of its first line.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory, in rows of any length, leaves the reader nothing to fail on.
    let rows = reader.from_reader(text.as_bytes()).into_records().flatten();
    rows.filter(|row| row.iter().any(|cell| !cell.is_empty())).filter_map(|row| {
        // A row's position is that of the empty lines before it.
        let start = row.position()?;
        let empty =
            text.get(start.byte() as usize..)?.bytes().take_while(|&it| it == b'\n').count();
        Some((start.line() as usize + empty, row))
    })
}

fn header(text: &str) -> anyhow::Result<(u8, Columns)> {
    ensure!(!text.trim().is_empty(), "it is empty");
    let top = |separator: u8| {
        rows(text, separator).take(MOST_TITLE_ROWS + 1).map(move |row| (separator, row))
    };
    for (separator, (line, names)) in SEPARATORS.into_iter().flat_map(top) {
        let find = |name: &str| {
            let mut places = (0..names.len()).filter(|&it| names[it].eq_ignore_ascii_case(name));
            let first = places.next();
            ensure!(places.next().is_none(), "it has two columns named `{name}`");
            Ok(first)
        };
        let own = find("key")?;
        let key = if own.is_some() { own } else { find("id")? };
        if let (Some(key), Some(plan)) = (key, find("plan")?) {
            let count = (0..names.len()).rfind(|&it| !names[it].is_empty()).unwrap_or(0) + 1;
            let (has_ids, label) = (own.is_none(), find("label")?);
            return Ok((separator, Columns { line, key, has_ids, plan, label, count }));
        }
    }
    bail!("its header must name the columns `key` (or `id`) and `plan`, and may name `label`")
}

/// As `1.23457E+15`, or `1,23457E+15`.
fn is_rounded_number(key: &str) -> bool {
    key.contains("E+") && key.replace(',', ".").parse::<f64>().is_ok()
}
