//! `penstock schema`.

use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{:#}", penstock::internal::policy_schema())?)
}
