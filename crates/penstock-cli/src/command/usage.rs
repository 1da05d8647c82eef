//! `penstock usage`.

use std::io::{self, BufRead, BufReader, BufWriter, Write};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::admin_api::{NodeArgs, TOKEN_HELP, print_note, segment, text};
use super::spreadsheet::as_text;

const COLUMNS: [&str; 5] = ["id", "label", "plan", "used", "limit"];
const LAST_LINE: &str = "]}";
const CUT_SHORT: &str = "the list was cut short, so don't bill from it; the node's log has why";

#[derive(clap::Args)]
#[command(after_help = TOKEN_HELP)]
pub struct Args {
    /// A tier with a calendar window
    #[arg(long)]
    tier: String,
    /// current, previous, or a UTC month or day such as 2026-03 or 2026-03-31
    #[arg(long, default_value = "current")]
    period: String,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(Args { tier, period, csv, json, node }: Args) -> anyhow::Result<()> {
    let (api, route) =
        (node.api()?, format!("usage?tier={}&period={}", segment(&tier), segment(&period)));
    let mut lines = BufReader::new(api.download(&route)?).lines();
    let head = lines.next().context(CUT_SHORT)?.context(CUT_SHORT)?;
    let about: Value = serde_json::from_str(&format!("{head}]}}")).context(CUT_SHORT)?;
    print_note(&about)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let mut is_whole = false;
    let lines = lines.map(|line| line.context(CUT_SHORT));
    let lines = lines.inspect(|line| is_whole = matches!(line.as_deref(), Ok(LAST_LINE)));
    if json {
        for line in std::iter::once(Ok(head)).chain(lines) {
            writeln!(out, "{}", line?)?;
        }
    } else {
        let keys = lines.filter(|line| !matches!(line.as_deref(), Ok(LAST_LINE)));
        let rows = keys.map(|line| cells(&line?));
        if csv { write_csv(&mut out, rows)? } else { write_table(&mut out, &about, rows)? }
    }
    ensure!(is_whole, CUT_SHORT);
    Ok(out.flush()?)
}

fn cells(line: &str) -> anyhow::Result<[String; 5]> {
    let key: Value = serde_json::from_str(line.trim_end_matches(',')).context(CUT_SHORT)?;
    Ok(COLUMNS.map(|column| text(&key[column])))
}

fn day(seconds: &Value) -> String {
    let at = jiff::Timestamp::from_second(seconds.as_i64().unwrap_or(0)).unwrap_or_default();
    at.strftime("%F").to_string()
}

/// The widths are fixed, so that no row has to be held back.
fn write_table(
    out: &mut impl Write,
    about: &Value,
    rows: impl Iterator<Item = anyhow::Result<[String; 5]>>,
) -> anyhow::Result<()> {
    let [from, until] = ["from", "until"].map(|field| day(&about[field]));
    writeln!(out, "From the start of {from} to the start of {until}, UTC.\n")?;
    for row in std::iter::once(Ok(COLUMNS.map(str::to_uppercase))).chain(rows) {
        let [id, label, plan, used, limit] = row?;
        let line = format!("{id:27}  {used:>10}  {limit:>10}  {plan:12}  {label}");
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

fn write_csv(
    out: &mut impl Write,
    rows: impl Iterator<Item = anyhow::Result<[String; 5]>>,
) -> anyhow::Result<()> {
    // A closed pipe has to be told from a failure.
    let as_io = |error: csv::Error| match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), cause.to_string()),
        _ => io::Error::other(error.to_string()),
    };
    let mut sheet = csv::Writer::from_writer(out);
    for row in std::iter::once(Ok(COLUMNS.map(str::to_owned))).chain(rows) {
        sheet.write_record(row?.map(|cell| as_text(&cell))).map_err(as_io)?;
    }
    Ok(sheet.flush()?)
}
