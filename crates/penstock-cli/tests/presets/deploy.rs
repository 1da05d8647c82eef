//! The policy that the container examples ship with.

use testkit::{Penstock, Redis, Upstream, repository};

#[test]
#[ignore = "needs redis-server"]
fn two_nodes_share_the_container_policys_limit() {
    let policy =
        std::fs::read_to_string(repository().join("deploy/containers/penstock.toml")).unwrap();
    // A loaded test machine must not look like an outage.
    let policy = policy.replace("[store]", "[store]\ntimeout = '5s'");
    let (redis, upstream) = (Redis::single(), Upstream::start());
    let nodes = [(); 2].map(|()| {
        let launch = Penstock::serve(&policy).admin().env("REPLICAS", "2");
        launch.env("REDIS_URL", redis.url()).env("UPSTREAM_URL", upstream.url()).start()
    });
    let remaining = nodes.each_ref().map(|node| node.get("/").number("x-ratelimit-remaining"));
    assert_eq!(remaining, [99, 98]);
}
