//! Notices when all clients seem to share a proxy's address, and so its counters.

use std::cell::Cell;
use std::net::IpAddr;
use std::sync::Once;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::spared::Doubt;
use crate::metrics::{Metrics, Occurrence};
use crate::policy::ClientSettings;
use crate::request::{ClientAddress, Message, Peer, has_forwarding_header, is_private};

/// One request in this many is looked at.
const STRIDE: u8 = 16;
/// So a verdict rests on about a thousand requests.
const SAMPLES: usize = 60;
const FEW_PEERS: usize = 3;
const NEARLY_ALL: usize = SAMPLES * 95 / 100;
/// How long the status tells of a sign.
const REMEMBERED: Duration = Duration::from_secs(600);

thread_local! {
    static TICK: Cell<u8> = const { Cell::new(0) };
}

pub(crate) struct PeerWatch {
    /// The peer that last looked like a proxy, and when.
    suspect: Mutex<Option<(IpAddr, Instant)>>,
    samples: Mutex<Vec<IpAddr>>,
    header_warning: Once,
    peers_warning: Once,
    ban_warning: Once,
}

impl Default for PeerWatch {
    fn default() -> Self {
        Self {
            suspect: Mutex::default(),
            samples: Mutex::default(),
            header_warning: Once::new(),
            peers_warning: Once::new(),
            ban_warning: Once::new(),
        }
    }
}

impl PeerWatch {
    pub(crate) fn observe(
        &self,
        request: &Message<'_>,
        ClientAddress { address, is_known }: ClientAddress,
        clients: &ClientSettings,
        metrics: &Metrics,
    ) {
        if matches!(request.peer, Peer::Client(_)) {
            return;
        }
        let has_ignored_header = match request.peer {
            _ if is_private(address) => !is_known && !clients.trusts(address),
            Peer::Socket(_) if clients.trusts_nobody() => {
                has_forwarding_header(request.headers, clients)
            }
            _ => false,
        };
        if has_ignored_header {
            self.note_untrusted_header(address, metrics);
        }
        if TICK.replace((TICK.get() + 1) % STRIDE) == 0 {
            self.sample(address, metrics);
        }
    }

    /// An address that has lately seemed to stand for many clients.
    pub(crate) fn suspect(&self) -> Option<IpAddr> {
        let suspect = *self.suspect.lock();
        suspect.filter(|(_, since)| since.elapsed() < REMEMBERED).map(|(peer, _)| peer)
    }

    /// A new policy may trust it.
    pub(crate) fn forget(&self) {
        self.suspect.lock().take();
    }

    /// Or else a set-up in which `ban_for` bans nobody would go unnoticed.
    pub(in crate::engine) fn note_spared(&self, tier: &str, address: IpAddr, doubt: Doubt) {
        if matches!(doubt, Doubt::Proxy | Doubt::PrivateAddress) && !address.is_unspecified() {
            self.ban_warning.call_once(|| {
                tracing::warn!(
                    tier,
                    %address,
                    "`ban_for` banned nobody for a refusal, since {}. If it is one, list it in \
                     `clients.trusted_proxies` and have it name its clients",
                    doubt.cause()
                );
            });
        }
    }

    fn note_suspect(&self, peer: IpAddr) {
        if let Some(mut suspect) = self.suspect.try_lock() {
            *suspect = Some((peer, Instant::now()));
        }
    }

    fn note_untrusted_header(&self, peer: IpAddr, metrics: &Metrics) {
        self.note_suspect(peer);
        metrics.count(Occurrence::UntrustedForwardingHeader);
        self.header_warning.call_once(|| {
            tracing::warn!(
                %peer,
                "a request has a forwarding header, which is ignored since its sender isn't \
                 trusted. If that is a proxy, all its clients share one counter: list it in \
                 `clients.trusted_proxies`"
            );
        });
    }

    fn sample(&self, address: IpAddr, metrics: &Metrics) {
        let Some(mut samples) = self.samples.try_lock() else { return };
        samples.push(address);
        if samples.len() < SAMPLES {
            return;
        }
        samples.retain(|&address| is_private(address));
        samples.sort_unstable();
        let same = samples.chunk_by(PartialEq::eq);
        let mut counts: Vec<_> = same.map(|same| (same.len(), same[0])).collect();
        counts.sort_unstable_by(|one, other| other.cmp(one));
        samples.clear();
        if counts.iter().take(FEW_PEERS).map(|(count, _)| count).sum::<usize>() >= NEARLY_ALL {
            self.note_suspect(counts[0].1);
            metrics.count(Occurrence::FewPrivatePeers);
            self.peers_warning.call_once(|| {
                tracing::warn!(
                    "nearly all traffic comes from a few loopback or private addresses. If those \
                     are proxies, all their clients share one counter or one exemption: list them \
                     in `clients.trusted_proxies`"
                );
            });
        }
    }
}
