//! `penstock demo`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use clap::builder::PossibleValuesParser;

use super::init::{PRESET_NAMES, preset};
use super::serve::{ProcessArgs, built_in_source, given};
use crate::config::{Config, reachable};
use crate::demo::{self, Tour};
use crate::server::{self, Server};

#[derive(clap::Args)]
pub struct Args {
    /// The policy to run
    #[arg(default_value = "clipcash", value_parser = PossibleValuesParser::new(PRESET_NAMES))]
    preset: String,

    /// For ten minutes, send the demo about a dozen requests a second from made-up clients
    #[arg(long)]
    traffic: bool,

    /// A file of NAME=value lines for the preset's ${NAME}s; the environment beats it
    #[arg(long, value_name = "FILE")]
    env_file: Option<PathBuf>,

    #[command(flatten)]
    process: ProcessArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    server::block_on(serve(args))
}

async fn serve(args: Args) -> anyhow::Result<()> {
    let api = demo::start_api().await.context("can't start the stand-in API")?;
    let token = new_token()?;
    let text = preset(&args.preset).context("no such preset")?;
    let mut source = built_in_source(&args.preset, text);
    source.env_file = args.env_file;
    source.flags = args.process.settings();
    source.flags.extend(given([
        ("server.upstream", Some(format!("http://{api}"))),
        ("admin.token", Some(token.clone())),
        // Whatever the environment says, a demo stays out of anyone's Redis.
        ("store.url", Some("memory".to_owned())),
        ("store.state_file", Some("off".to_owned())),
        ("store.nodes", Some("1".to_owned())),
        // The made-up clients are named in X-Forwarded-For.
        ("clients.trusted_proxies", args.traffic.then(|| "127.0.0.1,::1".to_owned())),
    ]));
    let config = Config::load(&source)?;
    let settings = config.limits();

    let server = Server::start(Box::new(move || Ok(source.clone())), None, None).await?;
    let proxy = reachable(server.proxy_address.context("the proxy is off")?);
    let admin = server.admin_address.map(reachable);
    write!(
        io::stdout(),
        "{}",
        Tour { preset: &args.preset, settings, proxy, admin, token: &token }
    )?;
    if args.traffic {
        tokio::spawn(demo::send_traffic(proxy, demo::examples(settings)));
    }
    server.run().await;
    Ok(())
}

fn new_token() -> anyhow::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).context("can't make an admin token")?;
    Ok(hex::encode(bytes))
}
