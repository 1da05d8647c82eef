//! The Prometheus text format, version 0.0.4.

use std::fmt::Display;

/// The type of a family of series.
#[derive(Clone, Copy, Debug)]
pub enum MetricKind {
    Counter,
    Gauge,
    Histogram,
}

/// A page of metrics being written. Names are given without the prefix.
pub struct Exposition {
    prefix: String,
    family: String,
    text: String,
}

impl Exposition {
    pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    pub fn new(prefix: &str) -> Self {
        Self { prefix: prefix.to_owned(), family: String::new(), text: String::new() }
    }

    /// A counter without labels. Its name ends in `_total`.
    pub fn counter(&mut self, name: &str, help: &'static str, value: u64) {
        self.family(name, MetricKind::Counter, help);
        self.sample(&[], value);
    }

    /// A gauge without labels.
    pub fn gauge(&mut self, name: &str, help: &'static str, value: u64) {
        self.family(name, MetricKind::Gauge, help);
        self.sample(&[], value);
    }

    /// Opens the family that the next samples belong to.
    pub fn family(&mut self, name: &str, kind: MetricKind, help: &'static str) {
        let kind = match kind {
            MetricKind::Counter => "counter",
            MetricKind::Gauge => "gauge",
            MetricKind::Histogram => "histogram",
        };
        self.family = format!("{}_{name}", self.prefix);
        self.text.extend(["# HELP ", &self.family, " ", help, "\n"]);
        self.text.extend(["# TYPE ", &self.family, " ", kind, "\n"]);
    }

    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.suffixed_sample("", labels, value);
    }

    pub(super) fn suffixed_sample(
        &mut self,
        suffix: &str,
        labels: &[(&str, &str)],
        value: impl Display,
    ) {
        self.text.extend([&self.family, suffix]);
        for (index, (name, text)) in labels.iter().enumerate() {
            let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            self.text.extend([if index == 0 { "{" } else { "," }, name, "=\"", &text, "\""]);
        }
        self.text.extend([if labels.is_empty() { " " } else { "} " }, &value.to_string(), "\n"]);
    }

    pub fn finish(self) -> String {
        self.text
    }
}
