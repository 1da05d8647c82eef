//! `penstock test`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use penstock::internal::{PolicySource, Settings};
use tabwriter::TabWriter;

use super::PolicyArgs;
use super::explain::write_text;
use crate::cases::{self, CaseFailure};
use crate::numbers::{count, counted};
use crate::trial;

const LONGEST_SHOWN: usize = 300;

#[derive(clap::Args)]
pub struct Args {
    /// The cases [default: beside the policy, as penstock.test.toml is beside penstock.toml]
    file: Option<PathBuf>,

    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args) -> Result<()> {
    let config = trial::load(args.policy.source()?)?;
    let source = source(&args)?;
    let (name, policy) = (&source.name, args.policy.config.display());
    let cases = cases::read(&source, config.limits())?;
    ensure!(
        !cases.is_empty(),
        "{name} has no cases, so it tests nothing; start each with [[case]]"
    );

    let (mut failed, mut printed) = (0_usize, Ok(()));
    for case in &cases {
        let failure = cases::run(case, &config)?;
        failed += usize::from(failure.is_some());
        printed = printed.and_then(|()| match &failure {
            None => writeln!(io::stdout(), "ok      {}", shown(&case.name)),
            Some(failure) => print_failure(&case.name, failure, &source, config.limits()),
        });
    }
    let all = counted(cases.len(), "case");
    // A reader that has seen enough must not turn a failure into a success.
    ensure!(failed == 0, "{policy} fails {} of the {all} in {name}", count(failed));
    printed?;
    Ok(writeln!(io::stdout(), "\n{policy} passes the {all} in {name}")?)
}

fn source(args: &Args) -> Result<PolicySource> {
    let file = args.file.clone().unwrap_or_else(|| cases::file_beside(&args.policy.config));
    ensure!(
        args.file.is_some() || file.exists(),
        "can't read {}: there is none; write cases there, or name another file",
        file.display()
    );
    ensure!(
        file != args.policy.config,
        "{} is the policy; name the file of cases, and the policy with -c",
        file.display()
    );
    Ok(PolicySource { env_file: args.policy.env_file.clone(), ..PolicySource::read(file)? })
}

fn print_failure(
    case: &str,
    failure: &CaseFailure,
    source: &PolicySource,
    settings: &Settings,
) -> io::Result<()> {
    let before = source.text.get(..failure.offset).unwrap_or_default();
    let number = before.matches('\n').count() + 1;
    let line = source.text.lines().nth(number - 1).unwrap_or_default();
    let mut details = TabWriter::new(Vec::new());
    writeln!(details, "{}:{number}: {}", source.name, failure.problem)?;
    writeln!(details, "  {}\n", shown(line.trim()))?;
    write_text(&mut details, &failure.method, &failure.explanation, settings)?;
    if !failure.units_left.is_empty() {
        writeln!(details, "\nUnits left: {}", failure.units_left.join(", "))?;
    }
    let details = details.into_inner().map_err(|error| io::Error::other(error.to_string()))?;

    let mut out = io::stdout().lock();
    writeln!(out, "FAILED  {}", shown(case))?;
    for line in String::from_utf8_lossy(&details).lines() {
        writeln!(out, "{}", format!("        {line}").trim_end())?;
    }
    writeln!(out)
}

/// One short line that can't steer a terminal.
fn shown(text: &str) -> String {
    let letters = text.chars().take(LONGEST_SHOWN);
    letters.map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}
