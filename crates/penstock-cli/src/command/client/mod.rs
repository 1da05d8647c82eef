//! `penstock client`.
//!
//! Each command first looks the key up, in a body, and then acts on the names that the node gives
//! back. So a secret is in no URL.

mod plan_sheet;
mod report;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::builder::ArgPredicate::IsPresent;
use http::Method;
use serde_json::{Value, json};
use tabwriter::TabWriter;

use self::report::{texts, write_client};
use super::admin_api::{Api, NodeArgs, NotFound, TOKEN_HELP, Unconfirmed, segment, text};

#[derive(clap::Args)]
#[command(after_help = TOKEN_HELP)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show where a client stands in each tier
    Show(ClientArgs),
    /// Forget a client's counters and blocks, but no quota of a day or more unless --tier names it
    Reset {
        #[command(flatten)]
        target: ClientArgs,
        /// Only in this tier
        #[arg(long)]
        tier: Option<String>,
    },
    /// Answer a client, or a CIDR, with 403
    Ban {
        #[command(flatten)]
        target: ClientArgs,
        #[command(flatten)]
        term: Term,
        /// Ban a range wider than a /16, or a /32 in IPv6, without being asked
        #[arg(long)]
        yes: bool,
    },
    /// Lift a ban
    Unban(ClientArgs),
    /// Give a client a limit of its own in one tier
    Override {
        #[command(flatten)]
        target: ClientArgs,
        /// The tier's name
        #[arg(long)]
        tier: String,
        /// A number, or `unlimited`
        #[arg(long, required_unless_present = "remove")]
        limit: Option<String>,
        #[command(flatten)]
        term: Term,
        /// Remove the override
        #[arg(long, conflicts_with_all = ["limit", "term"])]
        remove: bool,
    },
    /// Put a client on one of the policy's plans, or many from a CSV file
    #[command(mut_arg("key", |key| {
        key.index(1).required(false).required_unless_present("from").default_value_if("from", IsPresent, "")
    }))]
    Plan {
        #[command(flatten)]
        target: ClientArgs,
        /// The plan's name
        #[arg(index = 2, required_unless_present_any = ["remove", "from"])]
        plan: Option<String>,
        /// A name for the client, which `penstock usage` shows and these commands take
        #[arg(long, value_name = "TEXT")]
        label: Option<String>,
        /// Assign all or none of a CSV file with the columns key, plan and perhaps label
        #[arg(long, value_name = "FILE", conflicts_with_all = ["key", "plan", "label", "term", "remove", "json"])]
        from: Option<PathBuf>,
        #[command(flatten)]
        term: Term,
        /// Take the client off its plan
        #[arg(long, conflicts_with_all = ["plan", "label", "term"])]
        remove: bool,
    },
}

#[derive(clap::Args)]
struct ClientArgs {
    /// An address, an email, an API key or a label; PART=VALUE such as header:x-api-key=abc, or id:HEX; for a ban or an override, also a CIDR
    key: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArgs,
}

#[derive(clap::Args)]
struct Term {
    /// For how long, such as 1h [default: until it is removed]
    #[arg(id = "term", long = "for", value_name = "DURATION")]
    length: Option<String>,
}

pub fn run(Args { action }: Args) -> anyhow::Result<()> {
    let (Action::Show(target)
    | Action::Unban(target)
    | Action::Reset { target, .. }
    | Action::Ban { target, .. }
    | Action::Override { target, .. }
    | Action::Plan { target, .. }) = &action;
    let api = target.node.api()?;
    if let Action::Plan { from: Some(file), .. } = &action {
        return plan_sheet::assign(&api, file);
    }
    let look_up = |key: &str| api.call(Method::POST, "lookup", &json!({ "key": key }));
    let (client, replies) = match &action {
        Action::Show(_) => (look_up(&target.key)?, Vec::new()),
        Action::Reset { tier, .. } => {
            let body = json!({ "key": target.key, "tier": tier });
            let mut reply = api.call(Method::POST, "reset", &body)?;
            (reply["client"].take(), vec![reply])
        }
        _ => {
            let client = look_up(&target.key)?;
            let key = pinned(&target.key, &client)?;
            let replies = send_asking(&api, calls(&action, &client)?)?;
            (look_up(&key)?, replies)
        }
    };
    let remarks = ["effect", "note"].map(|field| replies.iter().map(move |it| text(&it[field])));
    let mut remarks: Vec<String> =
        remarks.into_iter().flatten().filter(|it| !it.is_empty()).collect();
    remarks.dedup();
    remarks.iter().try_for_each(|remark| writeln!(io::stderr(), "{remark}"))?;
    let mut out = TabWriter::new(io::stdout());
    match target.json {
        true => writeln!(out, "{client:#}")?,
        false => write_client(&mut out, &client)?,
    }
    Ok(out.flush()?)
}

/// The typed key, in a form that names this client even once nothing is left of it.
fn pinned(typed: &str, client: &Value) -> anyhow::Result<String> {
    let (key, others) = (text(&client["key"]), texts(&client["others"]));
    ensure!(others.is_empty(), "that names {key} and {}; give one", others.join(" and "));
    let prefixes = texts(&client["read_as"]);
    if key.is_empty() {
        let forms = prefixes.iter().map(|prefix| format!("`{prefix}VALUE` or "));
        let forms: String = forms.collect();
        bail!("no client has been seen by that; to name one all the same, write {forms}an address");
    }
    let is_label = text(&client["plan"]["label"]).eq_ignore_ascii_case(typed.trim());
    Ok(if is_label && prefixes.is_empty() { key } else { prefixes.concat() + typed.trim() })
}

/// One call for each name that the client goes by: tiers may spell a key differently, as with `|lower`.
struct Calls {
    method: Method,
    routes: BTreeSet<String>,
    body: Value,
}

/// Asks at the terminal where the node wants to know whether that was meant.
fn send_asking(api: &Api, mut calls: Calls) -> anyhow::Result<Vec<Value>> {
    let question = match send(api, &calls).map_err(anyhow::Error::downcast) {
        Ok(replies) => return Ok(replies),
        Err(Ok(Unconfirmed(question))) => question,
        Err(Err(error)) => return Err(error),
    };
    let size = question.split_once(". ").map_or(&*question, |(size, _)| size);
    ensure!(io::stdin().is_terminal(), "{size}; add --yes to ban them all");
    write!(io::stderr(), "{size}. Ban them all? [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nobody was banned");
    calls.body["confirm"] = true.into();
    send(api, &calls)
}

/// A removal succeeds if any of the names had an entry.
fn send(api: &Api, Calls { method, routes, body }: &Calls) -> anyhow::Result<Vec<Value>> {
    let (mut replies, mut missing) = (Vec::new(), None);
    for route in routes {
        match api.call(method.clone(), route, body) {
            Ok(reply) => replies.push(reply),
            Err(error) if error.is::<NotFound>() => missing = Some(error),
            Err(error) => return Err(error),
        }
    }
    missing.filter(|_| replies.is_empty()).map_or(Ok(replies), Err)
}

fn calls(action: &Action, client: &Value) -> anyhow::Result<Calls> {
    let owners = || client["owners"].as_object().into_iter().flatten();
    let owner_in = |tier: &String| match client["owners"].get(tier) {
        Some(owner) => Ok(owner),
        None => {
            let tiers: Vec<&str> = owners().map(|(tier, _)| tier.as_str()).collect();
            bail!("no tier named {tier:?} counts this key; these do: {}", tiers.join(", "))
        }
    };
    let all_names = || owners().map(|(_, owner)| owner).chain([&client["key"]]).collect();
    let calls = |method, prefix: &str, keys: Vec<&Value>, body| {
        let keys = keys.into_iter().filter_map(Value::as_str);
        let routes = keys.map(|key| format!("{prefix}/{}", segment(key))).collect();
        Calls { method, routes, body }
    };
    let method = |remove: bool| if remove { Method::DELETE } else { Method::PUT };
    Ok(match action {
        Action::Show(_) | Action::Reset { .. } => calls(Method::GET, "", Vec::new(), Value::Null),
        Action::Ban { term, yes, .. } => {
            calls(Method::PUT, "bans", all_names(), json!({ "for": term.length, "confirm": yes }))
        }
        Action::Unban(_) => calls(Method::DELETE, "bans", all_names(), json!({})),
        Action::Override { tier, limit, term, remove, .. } => {
            // An override can outlive its tier.
            let keys = if *remove { all_names() } else { vec![owner_in(tier)?] };
            let body = json!({ "limit": limit, "for": term.length });
            calls(method(*remove), &format!("overrides/{}", segment(tier)), keys, body)
        }
        Action::Plan { plan, label, term, remove, .. } => {
            let body = json!({ "plan": plan, "label": label, "for": term.length });
            calls(method(*remove), "plans", all_names(), body)
        }
    })
}
