//! `penstock client`.
//!
//! Each command first looks the key up, in a body, and then acts on the names that the node gives
//! back. So a secret is in no URL.

mod api;

use std::collections::BTreeSet;
use std::io::{self, Write};

use http::Method;
use penstock::internal::format_duration;
use serde_json::{Value, json};
use tabwriter::TabWriter;

use self::api::{Api, segment};
use super::PolicyArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show where a client stands in each tier
    Show(Target),
    /// Forget a client's counters and blocks
    Reset {
        #[command(flatten)]
        target: Target,
        /// Only in this tier
        #[arg(long)]
        tier: Option<String>,
    },
    /// Answer a client, or a CIDR, with 403
    Ban {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        term: Term,
    },
    /// Lift a ban
    Unban(Target),
    /// Give a client a limit of its own in one tier
    Override {
        #[command(flatten)]
        target: Target,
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
    /// Put a client on one of the policy's plans
    Plan {
        #[command(flatten)]
        target: Target,
        /// The plan's name
        #[arg(required_unless_present = "remove")]
        plan: Option<String>,
        #[command(flatten)]
        term: Term,
        /// Take the client off its plan
        #[arg(long, conflicts_with_all = ["plan", "term"])]
        remove: bool,
    },
}

#[derive(clap::Args)]
struct Target {
    /// An address, a CIDR, PART=VALUE such as header:x-api-key=abc, or id:HEX
    key: String,
    /// The admin listener [default: the policy's admin.listen]
    #[arg(long, value_name = "URL")]
    admin_url: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArgs,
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
    let api = Api::new(target.admin_url.clone(), &target.policy)?;
    let look_up = || api.call(Method::POST, "lookup", &json!({ "key": target.key }));
    let (method, routes, body) = calls(&action, &look_up()?);
    let mut note = Value::Null;
    for route in routes {
        note = api.call(method.clone(), &route, &body)?["note"].take();
    }
    if note.is_string() {
        writeln!(io::stderr(), "{}", text(&note))?;
    }
    let (client, mut out) = (look_up()?, TabWriter::new(io::stdout()));
    match target.json {
        true => writeln!(out, "{client:#}")?,
        false => write_client(&mut out, &client)?,
    }
    Ok(out.flush()?)
}

fn calls(action: &Action, client: &Value) -> (Method, BTreeSet<String>, Value) {
    // The client's own key, unless the counters that are meant go by others.
    let routes =
        |prefix: &str, field: &str, tier: Option<&String>, query: &str| -> BTreeSet<String> {
            let counters = counters(client)
                .filter(|counter| tier.is_none_or(|tier| counter["name"] == **tier));
            let mut keys: Vec<&Value> = counters.map(|counter| &counter[field]).collect();
            keys.extend((keys.is_empty() || tier.is_none()).then_some(&client["key"]));
            keys.iter()
                .filter_map(|key| Some(format!("{prefix}/{}{query}", segment(key.as_str()?))))
                .collect()
        };
    let method = |remove: bool| if remove { Method::DELETE } else { Method::PUT };
    match action {
        Action::Show(_) => (Method::GET, BTreeSet::new(), Value::Null),
        Action::Reset { tier, .. } => {
            let query = tier.as_deref().map(|tier| format!("?tier={}", segment(tier)));
            (
                Method::DELETE,
                routes("clients", "key", tier.as_ref(), &query.unwrap_or_default()),
                json!({}),
            )
        }
        Action::Ban { term, .. } => {
            (Method::PUT, routes("bans", "owner", None, ""), json!({ "for": term.length }))
        }
        Action::Unban(_) => (Method::DELETE, routes("bans", "owner", None, ""), json!({})),
        Action::Override { tier, limit, term, remove, .. } => {
            let routes = routes(&format!("overrides/{}", segment(tier)), "owner", Some(tier), "");
            (method(*remove), routes, json!({ "limit": limit, "for": term.length }))
        }
        Action::Plan { plan, term, remove, .. } => (
            method(*remove),
            routes("plans", "owner", None, ""),
            json!({ "plan": plan, "for": term.length }),
        ),
    }
}

fn counters(client: &Value) -> impl Iterator<Item = &Value> {
    client["tiers"].as_array().into_iter().flatten()
}

fn write_client(out: &mut impl Write, client: &Value) -> io::Result<()> {
    writeln!(out, "{}", text(&client["key"]))?;
    let (ban, plan) = (&client["ban"], &client["plan"]);
    for (holds, fact) in [
        (client["denied"] == true, "Denied by the policy".to_owned()),
        (client["exempt"] == true, "Exempt".to_owned()),
        (ban.is_object(), format!("Banned as {}{}", text(&ban["key"]), ending(ban))),
        (plan.is_object(), format!("On the plan {}{}", text(&plan["plan"]), ending(plan))),
    ] {
        if holds {
            writeln!(out, "{fact}.")?;
        }
    }
    if counters(client).next().is_none() {
        return writeln!(out, "No tier is counting it.");
    }
    writeln!(out, "\nTIER\tLIMIT\tLEFT\tSTATE")?;
    for counter in counters(client) {
        let wait = |field: &str| {
            counter[field].as_u64().filter(|&s| s > 0).map(|s| format_duration(s * 1000))
        };
        let mut state = match (wait("retry_after"), wait("reset_in")) {
            (Some(wait), _) if counter["shadow"] == true => format!("would be refused for {wait}"),
            (Some(wait), _) => format!("refused for {wait}"),
            (None, Some(wait)) => format!("units come back in {wait}"),
            (None, None) => "nothing spent".to_owned(),
        };
        if counter["override"].is_object() {
            state += &format!("; overridden{}", ending(&counter["override"]));
        }
        let [name, route, limit, left] =
            ["name", "route", "limit", "remaining"].map(|f| text(&counter[f]));
        writeln!(out, "{}\t{limit}\t{left}\t{state}", format!("{name} {route}").trim_end())?;
    }
    Ok(())
}

fn ending(control: &Value) -> String {
    let until =
        control["until"].as_i64().and_then(|until| jiff::Timestamp::from_second(until).ok());
    until.map(|until| format!(" until {until}")).unwrap_or_default()
}

/// Keys are chosen by clients, so they must not reach a terminal as escape codes.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace(char::is_control, "\u{fffd}"),
        other => other.to_string(),
    }
}
