//! `penstock init`, and the policies that ship in the binary.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::builder::PossibleValuesParser;

use super::DEFAULT_POLICY;

pub const PRESET_NAMES: [&str; 5] = ["clipcash", "stellarkraal", "login", "saas", "llm"];
const STARTER: &str = include_str!("../../presets/starter.toml");
const ENV_EXAMPLE: &str = include_str!("../../presets/penstock.env.example");

pub fn preset(name: &str) -> Option<&'static str> {
    match name {
        "clipcash" => Some(include_str!("../../presets/clipcash.toml")),
        "stellarkraal" => Some(include_str!("../../presets/stellarkraal.toml")),
        "login" => Some(include_str!("../../presets/login.toml")),
        "saas" => Some(include_str!("../../presets/saas.toml")),
        "llm" => Some(include_str!("../../presets/llm.toml")),
        _ => None,
    }
}

fn cases(preset: Option<&str>) -> &'static str {
    match preset {
        Some("clipcash") => include_str!("../../presets/clipcash.test.toml"),
        Some("stellarkraal") => include_str!("../../presets/stellarkraal.test.toml"),
        Some("login") => include_str!("../../presets/login.test.toml"),
        Some("saas") => include_str!("../../presets/saas.test.toml"),
        Some("llm") => include_str!("../../presets/llm.test.toml"),
        _ => include_str!("../../presets/starter.test.toml"),
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Start from a whole policy, with an example env file beside it
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(PRESET_NAMES))]
    preset: Option<String>,

    /// The file to write. Its test cases go beside it
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_POLICY)]
    config: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let preset = args.preset.as_deref().and_then(preset);
    let name = args.config.display();
    if !create(&args.config, preset.unwrap_or(STARTER))? {
        bail!("{name} already exists; move it away, or name another file with --config");
    }
    let mut out = io::stdout();
    writeln!(out, "Wrote {name}")?;
    let beside = crate::cases::file_beside(&args.config);
    match create(&beside, cases(args.preset.as_deref()))? {
        true => writeln!(out, "Wrote {}", beside.display())?,
        false => writeln!(out, "Left {} as it was", beside.display())?,
    }
    let example = args.config.with_file_name("penstock.env.example");
    if preset.is_some() && create(&example, ENV_EXAMPLE)? {
        writeln!(out, "Wrote {}", example.display())?;
    }
    let flag = if args.config == *DEFAULT_POLICY { String::new() } else { format!(" -c {name}") };
    writeln!(
        out,
        "Set your upstream and routes, then run `penstock check{flag}`, `penstock test{flag}` and \
         `penstock serve{flag}`."
    )?;
    Ok(())
}

/// Returns false, and leaves it alone, where the file exists.
fn create(path: &Path, text: &str) -> anyhow::Result<bool> {
    match File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        result => result.map(|()| true).with_context(|| format!("can't write {}", path.display())),
    }
}
