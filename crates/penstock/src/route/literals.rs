//! Values by the text of a segment.

use hashbrown::HashTable;

/// Only the policy fills it, so a hash that a client could foresee does no harm.
pub(super) struct Literals<V>(HashTable<Literal<V>>);

struct Literal<V> {
    digest: u64,
    text: Box<str>,
    value: V,
}

/// Adds a byte to a text's digest, which starts at 0. Eight bytes fit in without loss.
#[inline]
pub(super) fn digest_with(digest: u64, byte: u8) -> u64 {
    digest.rotate_left(8) ^ u64::from(byte)
}

pub(super) fn digest_of(text: &str) -> u64 {
    text.bytes().fold(0, digest_with)
}

#[inline]
fn hash(digest: u64) -> u64 {
    let product = u128::from(digest) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

impl<V> Default for Literals<V> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<V: Default> Literals<V> {
    pub(super) fn entry(&mut self, text: &str) -> &mut V {
        let digest = digest_of(text);
        let entry = self.0.entry(hash(digest), |own| *own.text == *text, |own| hash(own.digest));
        let fresh = || Literal { digest, text: text.into(), value: V::default() };
        &mut entry.or_insert_with(fresh).into_mut().value
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    pub(super) fn get(&self, text: &str, digest: u64) -> Option<&V> {
        let is_same = |own: &Literal<V>| {
            (own.digest, own.text.len()) == (digest, text.len())
                && (text.len() <= size_of::<u64>() || *own.text == *text)
        };
        self.0.find(hash(digest), is_same).map(|found| &found.value)
    }
}
