//! Lists the nodes that share the policy's prefix, and so its counters and bans.

use crate::store::error::StoreError;
use crate::store::redis::connection::Address;
use crate::store::redis::context::RedisContext;
use crate::store::redis::presence;
use crate::store::report::finding::Finding;
use crate::store::report::finding::Severity::Fine;
use crate::store::report::node_report::NodeReport;

/// `master` holds the controls.
pub(super) async fn list(
    context: &RedisContext,
    prefix: &str,
    master: &Address,
) -> Result<Vec<Finding>, StoreError> {
    let reading = async {
        let mut connection = context.target.connect(master, &context.target.login).await?;
        presence::read(&mut connection, context).await
    };
    let roll = master.within(context.patience(), reading).await?;
    let (now, nodes) = (roll.now, roll.reports(None));
    let describe = |NodeReport { name, version, policy, last_seen, .. }: &NodeReport| {
        let ago = now.saturating_sub(*last_seen) / 1000;
        let text = format!("node {name}: version {version}, policy {policy}, seen {ago} s ago");
        Fine.of(text.replace(char::is_control, "\u{fffd}"))
    };
    let summary = match nodes.len() {
        0 => format!("no running node has noted itself under the prefix {prefix}"),
        1 => format!("1 node keeps its counters and bans under the prefix {prefix}"),
        count => format!("{count} nodes share the counters and bans under the prefix {prefix}"),
    };
    Ok(std::iter::once(Fine.of(summary)).chain(nodes.iter().map(describe)).collect())
}
