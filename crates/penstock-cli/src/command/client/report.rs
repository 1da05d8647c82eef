//! A look-up, as `penstock client` prints it.

use std::io::{self, Write};

use serde_json::Value;

use crate::command::admin_api::text;

pub(super) fn write_client(out: &mut impl Write, client: &Value) -> io::Result<()> {
    let key = text(&client["key"]);
    if !key.is_empty() {
        writeln!(out, "{key}")?;
    }
    for fact in facts(client) {
        writeln!(out, "{fact}.")?;
    }
    if items(&client["tiers"]).next().is_some() {
        writeln!(out, "\nTIER\tLIMIT\tUSED\tLEFT\tSTATE")?;
    }
    for counter in items(&client["tiers"]) {
        let [name, route, limit, used, left] =
            ["name", "route", "limit", "used", "remaining"].map(|field| text(&counter[field]));
        let limit = match &counter["capacity"] {
            _ if limit.is_empty() => "unknown".to_owned(),
            burst if burst.is_u64() && *burst != counter["limit"] => {
                format!("{limit} (burst {burst})")
            }
            _ => limit,
        };
        let name = format!("{name} {route}");
        writeln!(out, "{}\t{limit}\t{used}\t{left}\t{}", name.trim_end(), state(counter))?;
    }
    texts(&client["caveats"]).iter().try_for_each(|caveat| writeln!(out, "\n{caveat}"))
}

fn facts(client: &Value) -> Vec<String> {
    let verdict = match client["verdict"].as_str().unwrap_or_default() {
        "refused" => "Being refused",
        "partly_refused" => "Refused on some routes",
        "within_limits" => "Within its limits",
        "not_seen" => "Not seen: nothing is counted for it now",
        "unknown" => "Nothing is known to refuse it, but that is not certain",
        _ => "",
    };
    let (ban, plan) = (&client["ban"], &client["plan"]);
    let (tried, others) = (texts(&client["read_as"]), texts(&client["others"]));
    let tried: Vec<&str> = tried.iter().map(|prefix| prefix.trim_end_matches([' ', '='])).collect();
    let label = text(&plan["label"]);
    let is_named = !label.is_empty() && plan["label"] != client["key"];
    let label = if is_named { format!(" as {label}") } else { String::new() };
    let all = [
        (!verdict.is_empty(), verdict.to_owned()),
        (client["key"] == "" && !tried.is_empty(), format!("Tried as {}", tried.join(", "))),
        (!others.is_empty(), format!("That also names {}", others.join(" and "))),
        (client["denied"] == true, "Denied by the policy".to_owned()),
        (client["exempt"] == true, "Exempt".to_owned()),
        (ban.is_object(), format!("Banned as {}", banned(ban))),
        (plan.is_object(), format!("On the plan {}{label}{}", text(&plan["plan"]), ending(plan))),
    ];
    let is_listed = |entry: &&Value| items(&client["tiers"]).any(|it| it["override"] == **entry);
    let overrides = items(&client["overrides"]).filter(|it| !is_listed(it)).map(|it| {
        format!("Overridden to {} in {}{}", text(&it["limit"]), text(&it["tier"]), ending(it))
    });
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, fact)| fact).chain(overrides).collect()
}

fn state(counter: &Value) -> String {
    let wait = |field: &str| counter[field].as_u64().filter(|&s| s > 0).map(span);
    let refused = if counter["shadow"] == true { "would be refused" } else { "refused" };
    let mut state = vec![match (wait("retry_after"), wait("reset_in")) {
        (Some(wait), _) => format!("{refused} for {wait}"),
        (None, Some(wait)) => format!("units come back in {wait}"),
        (None, None) => "nothing spent".to_owned(),
    }];
    for costly in items(&counter["too_costly"]) {
        let route = Some(text(&costly["route"])).filter(|route| !route.is_empty());
        let what = route.map_or_else(|| "a request that".to_owned(), |it| format!("{it}, which"));
        state.push(format!("{refused} on {what} costs {}", costly["cost"]));
    }
    if counter["override"].is_object() {
        state.push(format!("overridden{}", ending(&counter["override"])));
    }
    if counter["ban"].is_object() {
        state.push(format!("banned as {}", banned(&counter["ban"])));
    }
    if counter["relation"] != "key" {
        state.push(format!("counted as {}", text(&counter["key"])));
    }
    state.join("; ")
}

/// In its two largest units, such as `3h 20m`.
fn span(seconds: u64) -> String {
    let amounts = [
        (seconds / 86_400, 'd'),
        (seconds / 3600 % 24, 'h'),
        (seconds / 60 % 60, 'm'),
        (seconds % 60, 's'),
    ];
    let largest = amounts.iter().skip_while(|(amount, _)| *amount == 0).take(2);
    let shown =
        largest.filter(|(amount, _)| *amount > 0).map(|(amount, unit)| format!("{amount}{unit}"));
    shown.collect::<Vec<_>>().join(" ")
}

fn banned(ban: &Value) -> String {
    let by = ban["by"].is_string().then(|| format!(" by the tier {}", text(&ban["by"])));
    let name = ban["label"].as_str().map_or_else(|| text(&ban["key"]), str::to_owned);
    format!("{name}{}{}", by.unwrap_or_default(), ending(ban))
}

fn ending(control: &Value) -> String {
    let until =
        control["until"].as_i64().and_then(|until| jiff::Timestamp::from_second(until).ok());
    let Some(until) = until else { return String::new() };
    let beneath = &control["beneath"];
    let then = match (&beneath["plan"], &beneath["limit"]) {
        _ if beneath.is_null() => String::new(),
        (Value::Null, Value::Null) => ", and then by a lasting ban".to_owned(),
        (Value::Null, limit) => format!(", and then to {}", text(limit)),
        (plan, _) => format!(", and then on {}", text(plan)),
    };
    format!(" until {until}{then}")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn texts(list: &Value) -> Vec<String> {
    items(list).map(text).collect()
}
