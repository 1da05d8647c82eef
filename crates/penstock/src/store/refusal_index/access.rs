//! Writes and reads the index of refusals, in either store.

use super::{Bucket, COMMON_BUCKET, LINGERS, RefusalNote, bucket_of};
use crate::request::KeyId;
use crate::store::Store;
use crate::store::error::StoreError;
use crate::time::Millis;

/// Few enough that Redis's other clients never wait long behind the script.
const BUCKETS_PER_CALL: usize = 16;

impl Store {
    /// `doubt` is until when a note that never came matters. What Redis doesn't take waits for the
    /// next call. No two calls may overlap.
    pub(crate) async fn note_refusals(
        &self,
        notes: impl Iterator<Item = RefusalNote>,
        doubt: Option<Millis>,
    ) {
        let (index, now) = (&self.refusal_index, self.clock.now().unix);
        index.add(notes, now);
        doubt.inspect(|&until| index.doubt(until));
        let Some(redis) = &self.redis else { return };
        loop {
            let buckets = index.take(BUCKETS_PER_CALL);
            if buckets.is_empty() {
                return;
            }
            if let Err(cause) = redis.note_refusals(buckets.clone(), now).await {
                tracing::debug!(%cause, "can't add to the index of refusals");
                return index.put_back(buckets);
            }
        }
    }

    /// The notes under these subjects, and whether they are all that matter.
    pub(crate) async fn refusal_notes(
        &self,
        subjects: &[KeyId],
    ) -> Result<(Vec<RefusalNote>, bool), StoreError> {
        let mut numbers: Vec<u16> = subjects.iter().map(|&it| bucket_of(it)).collect();
        numbers.push(COMMON_BUCKET);
        numbers.sort_unstable();
        numbers.dedup();
        let stored = match &self.redis {
            Some(redis) => redis.refusal_notes(numbers.clone()).await?,
            None => vec![Bucket::default(); numbers.len()],
        };
        let (mut notes, mut doubt, now) = (Vec::new(), 0, self.clock.now().unix);
        for (number, mut bucket) in numbers.into_iter().zip(stored) {
            bucket.absorb(self.refusal_index.get(number), now);
            doubt = doubt.max(bucket.doubt);
            notes.extend(bucket.notes);
        }
        notes.retain(|note| subjects.contains(&note.subject) && now < note.until + LINGERS);
        Ok((notes, doubt <= now))
    }

    /// How many notes this process holds.
    pub(crate) fn refusal_notes_held(&self) -> usize {
        self.refusal_index.len()
    }
}
