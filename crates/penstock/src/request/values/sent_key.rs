//! From the values of a key's parts to its counters, and to the ids that controls may name.

use std::borrow::Cow;
use std::net::IpAddr;

use smallvec::SmallVec;

use super::sent::{MOST_KEYS, Sent, SentValue};
use crate::request::bad_part::BadPart;
use crate::request::key::{ClientKey, KeyId, KeyPart, KeySpec, Scope};

/// Of all of a request's keys in one tier. Each is hashed, and may repeat a long value.
const MOST_BYTES: usize = 1 << 20;

pub(crate) type KeyIds = SmallVec<[KeyId; 4]>;
type Texts<'k> = SmallVec<[Cow<'k, [u8]>; 4]>;

/// A key with at most one value for each of its parts.
#[derive(Clone, Copy)]
pub(crate) struct SentKey<'k> {
    pub spec: &'k KeySpec,
    /// Empty where the key is the address alone, whose id needs no text.
    pub(crate) values: &'k [Option<&'k SentValue<'k>>],
    pub(crate) address: Option<IpAddr>,
    pub(crate) ipv6_prefix: u8,
    /// The element of a batch that it comes from.
    pub element: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Spelling {
    Counted,
    AsSent,
    /// See [`KeyPart::synonym`].
    Synonym,
}

impl<'k> SentKey<'k> {
    /// `None` where a part is missing.
    pub(crate) fn key(&self) -> Option<ClientKey> {
        match self.spec.is_address() {
            true => Some(ClientKey::of_address(self.address?, self.ipv6_prefix)),
            false => Some(self.spec.key(&self.texts(self.spec.whole(), Spelling::Counted)?)),
        }
    }

    /// The key in its sender's own spelling, if that is not the one that is counted.
    pub(crate) fn key_as_sent(&self) -> Option<ClientKey> {
        self.id(self.spec.whole(), Spelling::AsSent).map(ClientKey::as_sent)
    }

    /// The ids of the whole key, in each spelling.
    pub(crate) fn own_ids(&self) -> impl Iterator<Item = KeyId> {
        self.ids_of(self.spec.whole())
    }

    /// Besides its counter's, the ids whose bans, overrides and plans cover it, closest first.
    pub(crate) fn covering_ids(&self) -> impl Iterator<Item = KeyId> {
        let others = [Spelling::AsSent, Spelling::Synonym].into_iter();
        let whole = others.filter_map(|spelling| self.id(self.spec.whole(), spelling));
        whole.chain(self.spec.narrower().iter().flat_map(|&scope| self.ids_of(scope)))
    }

    fn ids_of(&self, scope: Scope) -> impl Iterator<Item = KeyId> {
        let spellings = [Spelling::Counted, Spelling::AsSent, Spelling::Synonym];
        spellings.into_iter().filter_map(move |spelling| self.id(scope, spelling))
    }

    fn id(&self, scope: Scope, spelling: Spelling) -> Option<KeyId> {
        if self.spec.is_address_in(scope) {
            let address = self.address.filter(|_| spelling == Spelling::Counted)?;
            return Some(KeyId::of_address(address, self.ipv6_prefix));
        }
        Some(self.spec.id_in(scope, &self.texts(scope, spelling)?))
    }

    /// `None` where a part is missing, or none has such a spelling.
    fn texts(&self, scope: Scope, spelling: Spelling) -> Option<Texts<'k>> {
        let (mut texts, mut has_spelling) = (Texts::new(), spelling == Spelling::Counted);
        for (part, value) in scope.select(self.spec.parts().iter().zip(self.values)) {
            let other = spelled(part, (*value)?, spelling);
            has_spelling |= other.is_some();
            texts.push(other.unwrap_or(Cow::Borrowed(&(*value)?.text)));
        }
        has_spelling.then_some(texts)
    }

    /// Visits each combination of the parts' values, element by element.
    pub(crate) fn for_each(
        self,
        parts: &[Sent<'_>],
        visit: &mut impl FnMut(SentKey<'_>) -> Result<(), BadPart>,
    ) -> Result<(), BadPart> {
        let values = parts.iter().flat_map(|sent| &sent.values);
        let mut elements: SmallVec<[_; 1]> =
            values.filter_map(|value| value.element).map(Some).collect();
        if elements.is_empty() {
            elements.push(None);
        } else {
            elements.sort_unstable();
            elements.dedup();
        }
        let (mut keys, mut bytes) = (0, 0);
        for element in elements {
            let mut visit = |values: &[Option<&SentValue<'_>>]| {
                // One part's values can't multiply.
                if parts.len() > 1 {
                    keys += 1;
                    bytes += values.iter().flatten().map(|value| value.text.len()).sum::<usize>();
                    if keys > MOST_KEYS || (keys > 1 && bytes > MOST_BYTES) {
                        let most = format!("{MOST_KEYS} values of `{}`", self.spec);
                        return Err(BadPart::new(format!(
                            "a request may have {most}, of 1 MiB in all"
                        )));
                    }
                }
                visit(SentKey { values, element, ..self })
            };
            combine(parts, element, &mut SmallVec::new(), &mut visit)?;
        }
        Ok(())
    }
}

fn spelled<'k>(
    part: &KeyPart,
    value: &'k SentValue<'_>,
    spelling: Spelling,
) -> Option<Cow<'k, [u8]>> {
    match spelling {
        Spelling::Counted => None,
        Spelling::AsSent => value.as_sent.as_deref().map(Cow::Borrowed),
        Spelling::Synonym => part.synonym(&value.text),
    }
}

fn combine<'k>(
    rest: &'k [Sent<'_>],
    element: Option<usize>,
    chosen: &mut SmallVec<[Option<&'k SentValue<'k>>; 4]>,
    visit: &mut impl FnMut(&[Option<&SentValue<'_>>]) -> Result<(), BadPart>,
) -> Result<(), BadPart> {
    let Some((next, rest)) = rest.split_first() else { return visit(chosen) };
    let mut values = next.values.iter().filter(|it| it.element.is_none() || it.element == element);
    let mut value = values.next();
    loop {
        chosen.push(value);
        combine(rest, element, chosen, visit)?;
        chosen.pop();
        value = values.next();
        if value.is_none() {
            return Ok(());
        }
    }
}
