//! Hands Redis the bans that `ban_for` has made on this node.

use super::format::row;
use super::link::ControlLink;
use crate::store::error::StoreError;
use crate::store::snapshot::new_bans::{BanBatch, NewBans};

/// What the script says of a ban, unless its client has one already.
const WRITTEN: u64 = 1;
const OVER_THE_CAP: u64 = 2;

/// Of several nodes that ban one client, only the one whose ban is written announces it.
pub(super) async fn write(
    link: &ControlLink,
    new_bans: &NewBans,
    batch: &BanBatch,
) -> Result<(), StoreError> {
    let rows: Vec<_> = batch.bans.iter().map(|ban| row(ban)).collect();
    let results = link.write::<Vec<u64>>("ban", link.context().clock.now().unix, &rows).await;
    // They hold on this node meanwhile.
    let announce_all = |_: &_| new_bans.all().iter().for_each(|ban| new_bans.announce(ban.subject));
    for (ban, result) in batch.bans.iter().zip(results.inspect_err(announce_all)?) {
        match result {
            WRITTEN => new_bans.announce(ban.subject),
            OVER_THE_CAP => new_bans.note_skipped(),
            _ => {}
        }
    }
    Ok(())
}
