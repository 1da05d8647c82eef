//! `penstock export` and `penstock import`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::admin_api::{Api, NodeArgs, TOKEN_HELP, print_note, text};

#[derive(clap::Args)]
#[command(after_help = TOKEN_HELP)]
pub struct ExportArgs {
    /// Replaced only by a whole export [default: standard output]
    file: Option<PathBuf>,
    #[command(flatten)]
    node: NodeArgs,
}

#[derive(clap::Args)]
#[command(after_help = TOKEN_HELP)]
pub struct ImportArgs {
    /// What `penstock export` wrote, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn export(ExportArgs { file, node }: ExportArgs) -> anyhow::Result<()> {
    let api = node.api()?;
    let end = match file.filter(|path| path != Path::new("-")) {
        Some(path) => {
            export_to(&api, &path).with_context(|| format!("{} was not written", path.display()))?
        }
        None => copy_export(&api, io::stdout().lock())?,
    };
    let (entries, counters) = (&end["entries"], &end["counters"]);
    Ok(writeln!(
        io::stderr(),
        "Exported. Bans, overrides and plans: {entries}. Counters: {counters}."
    )?)
}

fn export_to(api: &Api, path: &Path) -> anyhow::Result<Value> {
    // A device or a pipe is written to, and a link's target is what gets replaced.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return copy_export(api, File::options().write(true).open(path)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    let end = copy_export(api, &mut draft)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(end)
}

/// Returns the `end` line.
fn copy_export(api: &Api, out: impl Write) -> anyhow::Result<Value> {
    let (mut out, mut last) = (io::BufWriter::new(out), String::new());
    for line in BufReader::new(api.download("export")?).lines() {
        last = line.context("the export was cut short")?;
        writeln!(out, "{last}")?;
    }
    out.flush()?;
    let last: Value = serde_json::from_str(&last).unwrap_or_default();
    match last["type"].as_str() {
        Some("end") => Ok(last),
        Some("error") => bail!("the export failed: {}", text(&last["detail"])),
        _ => bail!("the export was cut short"),
    }
}

pub fn import(ImportArgs { file, node }: ImportArgs) -> anyhow::Result<()> {
    let api = node.api()?;
    let source: Box<dyn Read + Send> = match file == Path::new("-") {
        true => Box::new(io::stdin()),
        false if file.is_dir() => bail!("{} is a folder; name the export in it", file.display()),
        false => {
            Box::new(File::open(&file).with_context(|| format!("can't read {}", file.display()))?)
        }
    };
    let reply = api.upload("import", source)?;
    print_note(&reply)?;
    let [entries, set, counters, raised] =
        ["entries", "entries_changed", "counters", "counters_changed"]
            .map(|field| text(&reply[field]));
    Ok(writeln!(
        io::stdout(),
        "Bans, overrides and plans: {entries} read, {set} set. Counters: {counters} read, {raised} raised."
    )?)
}
