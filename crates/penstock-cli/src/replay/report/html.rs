//! The report as one page that loads nothing and runs nothing.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;

use html_escape::encode_text as text;

use super::chart::{Bar, Chart};
use super::words::{Time, advice, left_out, percent};
use super::{Report, Step, TierReport};
use crate::numbers::{Millis, count, counted};
use crate::replay::suggest::Suggestion;

const HEAD: &str = concat!(
    r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Penstock replay</title>
<style>
"#,
    include_str!("report.css"),
    "</style>\n"
);
const MOST_BAND_LABELS: usize = 6;
const SHOWN_LOGS: usize = 5;

impl Report {
    pub fn html(&self) -> String {
        fmt::from_fn(|out| {
            writeln!(out, "{HEAD}<main>")?;
            self.write_overview(out)?;
            self.write_tiers(out)?;
            self.tiers
                .iter()
                .filter(|tier| has_details(tier))
                .try_for_each(|tier| self.write_tier(out, tier))?;
            self.write_busiest(out)?;
            self.write_skipped_lines(out)?;
            writeln!(out, "</main>")
        })
        .to_string()
    }

    fn write_overview(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let logs = if self.logs.len() > SHOWN_LOGS {
            counted(self.logs.len(), "log")
        } else {
            self.logs.join(", ")
        };
        writeln!(out, r#"<header><p class="brand">Penstock replay</p>"#)?;
        writeln!(out, "<h1>{}</h1>", text(&self.headline.verdict))?;
        for caveat in &self.headline.caveats {
            writeln!(out, r#"<p class="caveat">{}</p>"#, text(caveat))?;
        }
        writeln!(
            out,
            r#"<p class="quiet">{} to {} UTC · {}</p></header>"#,
            self.from,
            self.to,
            text(&logs)
        )?;
        let is_any_judged = self.tiers.is_empty() || self.tiers.iter().any(|tier| tier.judged);
        let refusals = |name, part: u64, whole: u64, noun| match is_any_judged {
            true => (name, count(part), format!("{} of {noun}", percent(part, whole))),
            false => (name, "?".to_owned(), "not judged".to_owned()),
        };
        let skipped = format!("{} skipped", counted(self.skipped, "line"));
        let (clients, refused) = (self.clients as u64, self.clients_refused as u64);
        write_figures(
            out,
            &[
                ("Requests", count(self.requests), skipped),
                refusals("Refused", self.refused, self.requests, "requests"),
                ("Clients", count(clients), "by address".to_owned()),
                refusals("Clients refused", refused, clients, "clients"),
            ],
        )?;
        for note in &self.notes {
            writeln!(out, r#"<p class="note">{}</p>"#, text(note))?;
        }
        let chart = self.time_chart("Requests", "tall", |step| (step.requests, step.refused));
        let legend = r#"<p class="legend"><i class="passed"></i>Not refused <i class="refused"></i>Refused</p>"#;
        writeln!(out, "<section><h2>Traffic</h2>{legend}{chart}</section>")
    }

    fn write_tiers(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let heading =
            ["Tier", "Limit", "Matched", "Refused", "Share", "Clients", "Clients refused"];
        let rows = self.tiers.iter().map(|tier| {
            let name = text(&tier.name);
            let name = match has_details(tier) {
                true => format!(r##"<a href="#tier-{name}">{name}</a>"##).into(),
                false => name,
            };
            tier.summary(format!("{name}{}", badge(tier)), share)
        });
        out.write_str("<section><h2>Tiers</h2>")?;
        write_table(out, heading, rows)?;
        out.write_str("</section>\n")
    }

    fn write_busiest(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let networks = self.top_networks.iter().map(|it| {
            let share = percent(it.requests, self.requests);
            [code(&it.network), count(it.requests), share, count(it.clients), count(it.refused)]
        });
        out.write_str("<section><h2>Busiest networks</h2>")?;
        write_table(out, ["Network", "Requests", "Share", "Clients", "Refused"], networks)?;
        if !self.top_user_agents.is_empty() {
            let agents = (self.top_user_agents.iter()).map(|it| {
                [code(&it.user_agent), count(it.requests), percent(it.requests, self.requests)]
            });
            out.write_str("</section>\n<section><h2>Busiest user agents</h2>")?;
            write_table(out, ["User agent", "Requests", "Share"], agents)?;
        }
        out.write_str("</section>\n")
    }

    fn write_tier(&self, out: &mut Formatter<'_>, tier: &TierReport) -> fmt::Result {
        let name = text(&tier.name);
        write!(out, r#"<section id="tier-{name}"><h2>{name}{}</h2>"#, badge(tier))?;
        writeln!(
            out,
            r#"<p class="quiet">{} · {} · by {}</p>"#,
            tier.limit_text(),
            tier.algorithm,
            text(&tier.key)
        )?;
        if tier.refused > 0 {
            let refused = |step: &Step| {
                step.tiers.get(&tier.name).map_or((0, 0), |&refused| (refused, refused))
            };
            match self.worst_step(tier) {
                Some(_) => self.time_chart("Refusals", "short", refused).fmt(out)?,
                None => out.write_str("<p>It refuses only outside the period.</p>")?,
            }
            write_refusals(out, tier, self.from.0..=self.to.0)?;
        }
        if let Some(suggestion) = &tier.suggestion {
            write_suggestion(out, tier, suggestion)?;
        }
        out.write_str("</section>\n")
    }

    fn write_skipped_lines(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.skipped == 0 {
            return Ok(());
        }
        writeln!(
            out,
            r#"<section><h2>Skipped lines</h2><p class="quiet">{}</p>"#,
            self.skipped_text()
        )?;
        for line in &self.skipped_lines {
            writeln!(
                out,
                "<h3>{}:{}: {}</h3><pre>{}</pre>",
                text(&line.file),
                line.line,
                line.reason,
                text(&line.text)
            )?;
        }
        out.write_str("</section>\n")
    }
}

fn has_details(tier: &TierReport) -> bool {
    tier.refused > 0 || tier.suggestion.is_some()
}

fn badge(tier: &TierReport) -> &'static str {
    match (tier.judged, tier.shadow) {
        (false, _) => r#" <span class="badge">not judged</span>"#,
        (_, true) => r#" <span class="badge">shadow</span>"#,
        _ => "",
    }
}

fn code(words: &str) -> String {
    format!("<code>{}</code>", text(words))
}

/// A percentage, and a meter that shows it.
fn share(part: u64, whole: u64) -> String {
    let (words, width) = (percent(part, whole), 100.0 * part as f64 / whole.max(1) as f64);
    format!(r#"{}<span class="meter"><i style="width:{width:.1}%"></i></span>"#, text(&words))
}

fn write_refusals(
    out: &mut Formatter<'_>,
    tier: &TierReport,
    period: RangeInclusive<Millis>,
) -> fmt::Result {
    out.write_str(r#"<div class="pair">"#)?;
    let when =
        |time: Time| time.format(if period.contains(&time.0) { "%b %-d %T" } else { "%F %T" });
    let clients = tier.top_clients.iter().map(|it| {
        let [first, last] =
            [it.first_refused, it.last_refused].map(|it| it.map(when).unwrap_or_default());
        [code(&it.key), count(it.refused), count(it.requests), first, last]
    });
    write_table(out, ["Client", "Refused", "Of", "First refused", "Last refused"], clients)?;
    let routes = (tier.top_routes.iter())
        .map(|it| [code(&it.route), count(it.refused), share(it.refused, tier.refused)]);
    write_table(out, ["Route", "Refused", "Share"], routes)?;
    out.write_str("</div>\n")
}

fn write_suggestion(
    out: &mut Formatter<'_>,
    tier: &TierReport,
    suggestion: &Suggestion,
) -> fmt::Result {
    let peak = &suggestion.peak;
    let stride = peak.histogram.len().div_ceil(MOST_BAND_LABELS);
    let bars = peak.histogram.iter().enumerate().map(|(nth, band)| {
        let span = if band.from == band.to {
            count(band.to)
        } else {
            format!("{} to {}", count(band.from), count(band.to))
        };
        let tooltip = format!("{span}: {}", counted(band.clients, "client"));
        Bar {
            value: band.clients as u64,
            refused: 0,
            label: Vec::from_iter((nth % stride == 0).then(|| format!("≤{}", count(band.to)))),
            tooltip,
        }
    });
    let title = "Clients by their peak use in one window".to_owned();
    write!(out, r#"<div class="pair">{}"#, Chart { title, style: "short", bars: bars.collect() })?;
    let [p99, p999] = [suggestion.p99, suggestion.p999].map(|found| {
        let refused = found.map(|found| {
            format!(
                "refuses {} of {}",
                count(found.clients_refused),
                counted(suggestion.clients, "client")
            )
        });
        (advice(found), refused.unwrap_or_else(|| "no limit is enough".to_owned()))
    });
    write_figures(
        out,
        &[
            ("Limit that spares 99%", p99.0, p99.1),
            ("Limit that spares 99.9%", p999.0, p999.1),
            ("Median peak", count(peak.p50), format!("90th percentile {}", count(peak.p90))),
            (
                "Highest peak",
                count(peak.max),
                format!("limit now {}", tier.limit.map_or("none".to_owned(), count)),
            ),
        ],
    )?;
    out.write_str("</div>\n")?;
    match left_out(&suggestion.outliers) {
        Some(outliers) => writeln!(out, r#"<p class="note">{}.</p>"#, text(&outliers)),
        None => Ok(()),
    }
}

/// Each figure has a name, a value and a remark.
fn write_figures(out: &mut Formatter<'_>, figures: &[(&str, String, String)]) -> fmt::Result {
    out.write_str("<dl>")?;
    for (name, value, remark) in figures {
        write!(out, r#"<div><dt>{name}<dd>{value}<dd class="quiet">{remark}</div>"#)?;
    }
    out.write_str("</dl>\n")
}

/// Cells are HTML. Each names its column, since on a phone a wide table has no head.
fn write_table<const N: usize>(
    out: &mut Formatter<'_>,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let class = if N > 3 { "wide" } else { "narrow" };
    writeln!(out, r#"<table class="{class}"><thead><tr><th>{}<tbody>"#, heading.join("<th>"))?;
    for row in rows {
        write!(out, "<tr><th>{}", row[0])?;
        for (column, cell) in heading.iter().zip(&row).skip(1) {
            write!(out, r#"<td data-column="{column}">{cell}"#)?;
        }
        writeln!(out)?;
    }
    out.write_str("</table>\n")
}
