//! NTLM and Negotiate log a connection in, not a request. A link that has carried such a login
//! never returns to the pool that all clients share.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::header::{AUTHORIZATION, VIA, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, Response, StatusCode};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::link::Link;
use super::pool;
use crate::proxy::headers;

/// WinRM spells Negotiate as `Kerberos`, and IIS has `Nego2`.
const SCHEMES: [&[u8]; 3] = [b"ntlm", b"nego", b"kerberos"];
/// The most logins that are half done on one client connection.
const MAX_HANDSHAKES: usize = 32;

/// The links that are kept for one client connection. They close with it.
#[derive(Default)]
pub struct Logins {
    /// Spares other connections the lock.
    is_used: AtomicBool,
    kept: Mutex<Vec<Kept>>,
}

struct Kept {
    owner: Owner,
    upstream: u64,
    pool: pool::Private,
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    /// The connection is one client's, so all its requests are served under the login.
    Connection,
    /// The connection may carry several clients. A link waits only for the next step of its
    /// handshake, forwarded for the same address, and closes once it is logged in.
    Handshake { forwarded_for: u64 },
}

/// A request that logs in, or that may follow a login.
#[derive(Clone, Copy)]
pub struct Login {
    owner: Owner,
    has_credentials: bool,
}

impl Logins {
    /// Call it while the request still has the forwarding headers that it came with.
    pub fn login_of(
        &self,
        fields: &HeaderMap,
        is_multiplexed: bool,
        address_header: &HeaderName,
    ) -> Option<Login> {
        let has_credentials =
            fields.get_all(AUTHORIZATION).iter().any(|value| binds_connection(value.as_bytes()));
        if !has_credentials && !self.is_used.load(Relaxed) {
            return None;
        }
        // A proxy that we don't trust may carry several clients just as well.
        let is_forwarded = |name| name == VIA || headers::is_forwarding(name, address_header);
        if !is_multiplexed && !fields.keys().any(is_forwarded) {
            return Some(Login { owner: Owner::Connection, has_credentials });
        }
        let owner = Owner::Handshake { forwarded_for: hash_addresses(fields, address_header) };
        has_credentials.then_some(Login { owner, has_credentials })
    }

    /// The link that was kept for this request, and the upstream that it leads to.
    pub fn take(&self, login: Login) -> Option<(u64, Box<Link>)> {
        let mut all = self.kept.lock();
        let index = all.iter().position(|kept| kept.owner == login.owner)?;
        let kept = all.remove(index);
        drop(all);
        let mut link = pool::take(kept.pool.id(), Instant::now(), pool::MAX_IDLE_TIME)?;
        link.is_still_ready().then_some((kept.upstream, link))
    }

    /// Decides where the link goes once `response` has been read.
    pub fn keep<B>(&self, login: Login, upstream: u64, link: &mut Link, response: &Response<B>) {
        let was_kept = link.upstream != upstream;
        if !login.has_credentials && !was_kept {
            return;
        }
        if login.owner != Owner::Connection && !continues_handshake(response) {
            link.is_reusable = false;
            return;
        }
        let pool = pool::Private::open();
        link.upstream = pool.id();
        self.is_used.store(true, Relaxed);
        let mut all = self.kept.lock();
        // A connection's slot has a descriptor for only one of them.
        if all.len() == MAX_HANDSHAKES || (!all.is_empty() && pool::has_many_private()) {
            all.remove(0);
        }
        all.push(Kept { owner: login.owner, upstream, pool });
    }
}

fn binds_connection(value: &[u8]) -> bool {
    let value = value.trim_ascii_start();
    let starts_with = |scheme: &&[u8]| {
        value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    };
    SCHEMES.iter().any(starts_with)
}

/// A challenge has a token after its scheme. The scheme alone is a refusal.
fn continues_handshake<B>(response: &Response<B>) -> bool {
    response.status() == StatusCode::UNAUTHORIZED
        && headers::items(response.headers(), &WWW_AUTHENTICATE)
            .any(|challenge| binds_connection(challenge) && challenge.contains(&b' '))
}

fn hash_addresses(fields: &HeaderMap, address_header: &HeaderName) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let mut hasher = KEYS.build_hasher();
    for name in ["x-forwarded-for", "forwarded", "x-real-ip", address_header.as_str()] {
        fields.get_all(name).iter().for_each(|value| (name, value).hash(&mut hasher));
    }
    hasher.finish()
}
