//! Tokens whose signature has been checked. Only genuine ones get in, so forgeries evict nothing.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::claims::TokenClaims;

const SHARDS: usize = 16;
/// The whole cache, by [`CachedToken::weight`]: some 20,000 tokens of a usual size.
pub(super) const BUDGET: usize = 32 << 20;
/// About what parsed claims take beyond their text.
const ENTRY_OVERHEAD: usize = 1024;

/// Stands for a token, so that no credential is kept.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub(super) fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

#[derive(Default)]
pub(super) struct TokenCache([Mutex<CacheShard>; SHARDS]);

/// Two generations: when the young one fills up, whatever was not used during it is dropped.
#[derive(Default)]
struct CacheShard {
    young: HashMap<Fingerprint, CachedToken, foldhash::fast::RandomState>,
    young_weight: usize,
    old: HashMap<Fingerprint, CachedToken, foldhash::fast::RandomState>,
}

struct CachedToken {
    claims: Arc<TokenClaims>,
    weight: usize,
}

impl TokenCache {
    pub(super) fn get(&self, token: Fingerprint) -> Option<Arc<TokenClaims>> {
        let mut shard = self.shard(token).lock();
        if let Some(entry) = shard.young.get(&token) {
            return Some(entry.claims.clone());
        }
        let entry = shard.old.remove(&token)?;
        let claims = entry.claims.clone();
        shard.insert(token, entry);
        Some(claims)
    }

    pub(super) fn insert(&self, token: Fingerprint, claims: Arc<TokenClaims>, token_length: usize) {
        let entry = CachedToken { claims, weight: token_length + ENTRY_OVERHEAD };
        self.shard(token).lock().insert(token, entry);
    }

    fn shard(&self, token: Fingerprint) -> &Mutex<CacheShard> {
        &self.0[usize::from(token.0[0]) % SHARDS]
    }
}

impl CacheShard {
    fn insert(&mut self, token: Fingerprint, entry: CachedToken) {
        if self.young_weight + entry.weight > BUDGET / SHARDS / 2 {
            self.old = mem::take(&mut self.young);
            self.young_weight = 0;
        }
        self.young_weight += entry.weight;
        self.young.insert(token, entry);
    }
}
