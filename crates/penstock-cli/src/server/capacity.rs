//! Divides the process's descriptors and memory among all that clients can make it hold.

use http::uri::Scheme;
use penstock::Algorithm;

use super::resources::Resources;
use super::workers;
use crate::config::Config;
use crate::connection::body_budget::BodyLimits;
use crate::connection::slots::SlotLimits;

/// A connection with a request, its link to the upstream and a small keyed body.
const SLOT_BYTES: usize = 110_000;
/// The records that TLS holds, on one side of a slot that is stalled both ways.
const TLS_BYTES: usize = 45_000;
/// The program, the queue of log lines, and the buffers that all connections share.
const BASE_BYTES: usize = 64 << 20;
/// A counter in the memory store, with its part of the table.
const COUNTER_BYTES: usize = 64;
const SLIDING_COUNTER_BYTES: usize = 160;
/// A body may pass its limit by one read, and the other listeners' are smaller than this.
const BODY_MARGIN: usize = 1 << 20;
/// Standard streams, listeners, signals and the main thread's runtime; and each worker's runtime.
const BASE_DESCRIPTORS: usize = 20;
const WORKER_DESCRIPTORS: usize = 4;
const MAX_DEFAULT_SHARE: usize = 10_000;
/// An address that is not among `gateway.callers` needs only to be told so.
const STRANGER_SHARE: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub proxy: SlotLimits,
    pub gateway: SlotLimits,
    pub admin: SlotLimits,
    pub bodies: BodyLimits,
    /// For each worker and upstream.
    pub idle_links: usize,
    /// How many refused connections each listener may keep open while it tells them why.
    pub open_refusals: usize,
    /// Whether the policy's own sizes leave connections less than a quarter of the memory.
    pub is_memory_short: bool,
}

impl Capacity {
    /// The listeners and workers are those of `first`, the settings that the process started with.
    pub fn new(resources: Resources, settings: &Config, first: &Config) -> Self {
        let Resources { descriptors, memory } = resources;
        let (server, ipv6_prefix) = (&settings.server, settings.limits().clients.ipv6_prefix);
        let workers = workers::count(first.server.workers);

        let largest_body = server.max_keyed_body + BODY_MARGIN;
        let bodies = (memory / 8).max(2 * largest_body);
        let slides =
            settings.limits().tiers.iter().any(|tier| tier.algorithm == Algorithm::SlidingWindow);
        let counter = if slides { SLIDING_COUNTER_BYTES } else { COUNTER_BYTES };
        let counters = first.limits().store.max_keys.saturating_mul(counter);
        let memory_left = memory.saturating_sub(counters).saturating_sub(BASE_BYTES + bodies);
        let has_tls_upstream =
            server.upstream.iter().any(|url| url.scheme() == Some(&Scheme::HTTPS));
        let tls_sides = usize::from(server.tls_cert.is_some()) + usize::from(has_tls_upstream);
        let by_memory = memory_left.max(memory / 4) / (SLOT_BYTES + tls_sides * TLS_BYTES);

        let admin = (descriptors.min(by_memory) / 16).clamp(4, 1024);
        let open_refusals = (descriptors / 128).clamp(1, 256);
        // The sixteenth is for Redis, name look-ups and the files of a reload.
        let kept = BASE_DESCRIPTORS + workers * WORKER_DESCRIPTORS + descriptors / 16;
        let descriptors_left = descriptors.saturating_sub(kept + admin + 2 * open_refusals);

        // A slot has two descriptors, and for every four slots there may be an idle link.
        let listeners = usize::from(!first.server.upstream.is_empty())
            + usize::from(first.gateway.listen.is_some());
        let by_descriptors = descriptors_left / 9 * 4 / listeners.max(1);
        let by_memory = by_memory.saturating_sub(admin) / 5 * 4 / listeners.max(1);
        let total = server.max_connections.unwrap_or(by_memory).min(by_descriptors.max(2)).max(1);
        let share = server.max_connections_per_address;
        let share = share.unwrap_or(total.div_ceil(2).min(MAX_DEFAULT_SHARE));
        let idle_links = total.max(by_memory).min(by_descriptors) / 4;

        let slots = |total, per_address| SlotLimits { total, per_address, ipv6_prefix };
        Self {
            proxy: slots(total, share),
            gateway: slots(total, share.min(STRANGER_SHARE)),
            admin: slots(admin, admin / 2),
            bodies: BodyLimits {
                total: bodies,
                per_client: (bodies / 4).max(largest_body),
                deadline: server.body_timeout,
                ipv6_prefix,
            },
            idle_links: (idle_links / workers / server.upstream.len().max(1)).max(1),
            open_refusals,
            is_memory_short: memory_left < memory / 4,
        }
    }
}

#[cfg(test)]
mod tests {
    use penstock::internal::PolicySource;

    use super::*;

    fn config(tables: &str) -> Config {
        let text = format!("server.upstream = 'http://a'\nserver.workers = 2\n{tables}");
        Config::load(&PolicySource { text, ..PolicySource::default() }).unwrap()
    }

    fn capacity(descriptors: usize, mebibytes: usize, tables: &str) -> Capacity {
        let settings = &config(tables);
        Capacity::new(Resources { descriptors, memory: mebibytes << 20 }, settings, settings)
    }

    #[test]
    fn the_manual_s_figures_hold() {
        let manual = include_str!("../../../../docs/proxy.md").replace(',', "");
        for (descriptors, mebibytes) in [(1024, 512), (1 << 20, 512), (1 << 20, 16_384)] {
            let Capacity { proxy, admin, bodies, .. } = capacity(descriptors, mebibytes, "");
            let row = format!(
                "| {descriptors} | {mebibytes} MiB | {} | {} | {} | {} MiB |",
                proxy.total,
                proxy.per_address,
                admin.total,
                bodies.total >> 20
            );
            assert!(manual.contains(&row), "{row}");
        }
    }

    #[test]
    fn all_that_clients_can_hold_fits_in_the_manifests_memory() {
        let sliding =
            "[[tier]]\nname = 'a'\nlimit = 1\nwindow = '1m'\nalgorithm = 'sliding-window'";
        for (tables, counters) in [
            ("", 64_000_000),
            ("gateway.listen = '127.0.0.1:1'", 64_000_000),
            ("server.max_keyed_body = 67_108_864", 64_000_000),
            (sliding, 160_000_000),
        ] {
            let it = capacity(1 << 20, 512, tables);
            let gateway = if tables.starts_with("gateway") { it.gateway.total } else { 0 };
            let slots = it.proxy.total + gateway + it.admin.total + 2 * it.idle_links;
            assert!(slots * SLOT_BYTES + it.bodies.total + counters + BASE_BYTES <= 512 << 20);
            assert!(!it.is_memory_short, "{tables}");
        }
        assert!(capacity(1 << 20, 512, "store.max_keys = 10_000_000").is_memory_short);
    }

    #[test]
    fn a_slot_is_larger_for_each_side_that_has_tls() {
        let mut settings = config("");
        let slots = |settings: &Config| {
            let resources = Resources { descriptors: 1 << 20, memory: 512 << 20 };
            Capacity::new(resources, settings, settings).proxy.total
        };
        settings.server.tls_cert = Some("cert.pem".into());
        assert_eq!(slots(&settings) / 100, 16);
        settings.server.upstream.push("https://b".parse().unwrap());
        assert_eq!(slots(&settings) / 100, 12);
    }

    #[test]
    fn a_set_limit_may_pass_the_memory_but_not_the_descriptors() {
        let total =
            |descriptors| capacity(descriptors, 512, "server.max_connections = 50_000").proxy.total;
        assert_eq!(total(1 << 20), 50_000);
        assert!(total(4096) < 2048);
    }
}
