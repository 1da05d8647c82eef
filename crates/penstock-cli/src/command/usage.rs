//! `penstock usage`.

use std::io::{self, BufRead, BufReader, BufWriter, Write};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::admin_api::{NodeArgs, TOKEN_HELP, segment, text};

const COLUMNS: [&str; 5] = ["id", "label", "plan", "used", "limit"];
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
    if about["note"].is_string() {
        writeln!(io::stderr(), "{}", text(&about["note"]))?;
    }
    let mut out = BufWriter::new(io::stdout().lock());
    match (json, csv) {
        (true, _) => writeln!(out, "{head}")?,
        (_, true) => write_record(&mut out, COLUMNS.map(str::to_owned))?,
        _ => {
            let [from, until] = ["from", "until"].map(|field| day(&about[field]));
            writeln!(out, "From the start of {from} to the start of {until}, UTC.\n")?;
            write_row(&mut out, COLUMNS.map(str::to_uppercase))?;
        }
    }
    let mut is_whole = false;
    for line in lines {
        let line = line.context(CUT_SHORT)?;
        is_whole = line == "]}";
        if json {
            writeln!(out, "{line}")?;
        } else if !is_whole {
            let key: Value = serde_json::from_str(line.trim_end_matches(',')).context(CUT_SHORT)?;
            let cells = COLUMNS.map(|column| text(&key[column]));
            if csv { write_record(&mut out, cells)? } else { write_row(&mut out, cells)? }
        }
    }
    ensure!(is_whole, CUT_SHORT);
    Ok(out.flush()?)
}

fn day(seconds: &Value) -> String {
    let at = jiff::Timestamp::from_second(seconds.as_i64().unwrap_or(0)).unwrap_or_default();
    at.strftime("%F").to_string()
}

/// The widths are fixed, so that no row has to be held back.
fn write_row(out: &mut impl Write, [id, label, plan, used, limit]: [String; 5]) -> io::Result<()> {
    writeln!(out, "{}", format!("{id:27}  {used:>10}  {limit:>10}  {plan:12}  {label}").trim_end())
}

fn write_record(out: &mut impl Write, cells: [String; 5]) -> io::Result<()> {
    // One record at a time, and its flush goes no farther than this buffer.
    let mut record = csv::WriterBuilder::new().buffer_capacity(128).from_writer(Vec::new());
    record.write_record(cells.map(|cell| crate::command::spreadsheet::as_text(&cell)))?;
    out.write_all(&record.into_inner().map_err(|error| error.into_error())?)
}
