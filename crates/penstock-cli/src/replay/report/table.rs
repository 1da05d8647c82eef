//! The report for a terminal.

use std::io::{self, Write};

use super::words::{advice, left_out, percent, some_of};
use super::{Report, TierReport};
use crate::numbers::{count, counted};

/// How many clients and networks are shown. JSON and HTML have more.
const SHOWN: usize = 5;

impl Report {
    pub fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let (requests, clients) =
            (counted(self.requests, "request"), counted(self.clients, "client"));
        writeln!(out, "{requests} from {clients}, {} to {} UTC", self.from, self.to)?;
        self.write_headline(out)?;
        let heading =
            ["TIER", "LIMIT", "MATCHED", "REFUSED", "SHARE", "CLIENTS", "CLIENTS REFUSED"];
        write_columns(out, "", 2, heading, self.tiers.iter().map(summary))?;
        self.tiers.iter().try_for_each(|tier| self.write_refusals(out, tier))?;
        self.write_sources(out)?;
        self.write_suggestions(out)?;
        self.write_skipped(out)?;
        if !self.notes.is_empty() {
            writeln!(out, "\n{}", self.notes.join("\n"))?;
        }
        Ok(())
    }

    fn write_headline(&self, out: &mut impl Write) -> io::Result<()> {
        match self.refused {
            0 => writeln!(out, "{}", self.headline.verdict)?,
            refused => writeln!(
                out,
                "Would refuse {} from {} ({}){}",
                some_of(refused, self.requests),
                counted(self.clients_refused, "client"),
                percent(self.clients_refused, self.clients),
                self.reservation(),
            )?,
        }
        self.headline.caveats.iter().try_for_each(|caveat| writeln!(out, "{caveat}"))?;
        writeln!(out)
    }

    fn write_sources(&self, out: &mut impl Write) -> io::Result<()> {
        if let Some(peak) = &self.peak {
            let (step, requests) = (self.step(), counted(peak.requests, "request"));
            writeln!(out, "\nTraffic peaks in the {step} from {}: {requests}", peak.time)?;
        }
        let networks = self.top_networks.iter().take(SHOWN).map(|it| {
            let share = percent(it.requests, self.requests);
            [it.network.clone(), count(it.requests), share, count(it.clients), count(it.refused)]
        });
        let heading = ["BUSIEST NETWORK", "REQUESTS", "SHARE", "CLIENTS", "REFUSED"];
        write_columns(out, "  ", 1, heading, networks)?;
        if self.top_user_agents.is_empty() {
            return Ok(());
        }
        // Last in its line, since one may be long.
        writeln!(out, "  REQUESTS  SHARE  BUSIEST USER AGENT")?;
        self.top_user_agents.iter().take(SHOWN).try_for_each(|it| {
            let (requests, share) = (count(it.requests), percent(it.requests, self.requests));
            writeln!(out, "  {requests:>8}  {share:>5}  {}", it.user_agent)
        })
    }

    fn write_refusals(&self, out: &mut impl Write, tier: &TierReport) -> io::Result<()> {
        match self.worst_step(tier) {
            Some((time, refused)) => {
                let (step, refused) = (self.step(), counted(refused, "request"));
                writeln!(out, "\n{} refuses most in the {step} from {time}: {refused}", tier.name)?;
            }
            None if tier.refused > 0 => {
                writeln!(out, "\n{} refuses only outside the period", tier.name)?
            }
            None => return Ok(()),
        }
        let clients = tier.top_clients.iter().take(SHOWN).map(|client| {
            let [first, last] = [client.first_refused, client.last_refused]
                .map(|time| time.map(|it| it.to_string()).unwrap_or_default());
            [client.key.clone(), count(client.refused), count(client.requests), first, last]
        });
        write_columns(
            out,
            "  ",
            1,
            ["CLIENT", "REFUSED", "OF", "FIRST REFUSED", "LAST REFUSED"],
            clients,
        )?;
        let routes = (tier.top_routes.iter())
            .map(|it| [it.route.clone(), count(it.refused), percent(it.refused, tier.refused)]);
        write_columns(out, "  ", 1, ["ROUTE", "REFUSED", "SHARE"], routes)
    }

    fn write_suggestions(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.tiers.iter().filter_map(|tier| {
            let suggestion = tier.suggestion.as_ref()?;
            let peak = &suggestion.peak;
            let [p50, p90, p99, p999, max] =
                [peak.p50, peak.p90, peak.p99, peak.p999, peak.max].map(count);
            let (name, limit, clients) =
                (tier.name.clone(), tier.limit_text(), count(suggestion.clients));
            Some([
                name,
                limit,
                clients,
                p50,
                p90,
                p99,
                p999,
                max,
                advice(suggestion.p99),
                advice(suggestion.p999),
            ])
        });
        let mut rows = rows.peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        writeln!(
            out,
            "\nEach client's peak use in one window, and the smallest limit that leaves a share of clients untouched"
        )?;
        let heading = [
            "TIER",
            "LIMIT",
            "CLIENTS",
            "MEDIAN",
            "P90",
            "P99",
            "P99.9",
            "MAX",
            "FOR 99%",
            "FOR 99.9%",
        ];
        write_columns(out, "", 2, heading, rows)?;
        for tier in &self.tiers {
            if let Some(outliers) = tier.suggestion.as_ref().and_then(|it| left_out(&it.outliers)) {
                writeln!(out, "In {}, {outliers}", tier.name)?;
            }
        }
        Ok(())
    }

    fn write_skipped(&self, out: &mut impl Write) -> io::Result<()> {
        if self.skipped == 0 {
            return Ok(());
        }
        writeln!(out, "\nSkipped {}: {}", counted(self.skipped, "line"), self.skipped_text())?;
        for line in &self.skipped_lines {
            writeln!(out, "  {}:{}: {}: {}", line.file, line.line, line.reason, line.text)?;
        }
        Ok(())
    }
}

fn summary(tier: &TierReport) -> [String; 7] {
    let name = format!("{}{}", tier.name, if tier.shadow { " (shadow)" } else { "" });
    tier.summary(name, percent)
}

/// The first `text_columns` are aligned left, and the figures after them right.
fn write_columns<const N: usize>(
    out: &mut impl Write,
    indent: &str,
    text_columns: usize,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max)
    });
    for row in &rows {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if column < text_columns {
                format!("{cell:<width$}")
            } else {
                format!("{cell:>width$}")
            }
        });
        writeln!(out, "{indent}{}", cells.collect::<Vec<_>>().join("  "))?;
    }
    Ok(())
}
