//! The files under `deploy/` that run a node, and what the manual says to do with them.

use testkit::manual::block;
use testkit::{Penstock, Redis, Upstream, repository};

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

/// These commands need systemd, Docker or a cluster, so they are compared and not run.
#[test]
fn the_manual_s_commands_agree_with_the_files() {
    let agree = |section: &str, file: &str, pairs: &[(&str, &str)]| {
        let (commands, text) = (block(section, "sh"), read(file));
        for (in_commands, in_file) in pairs {
            assert!(commands.contains(in_commands), "{section} lacks {in_commands}");
            assert!(text.contains(in_file), "{file} lacks {in_file}");
        }
        for path in commands.split_whitespace().filter(|word| word.starts_with("deploy/")) {
            assert!(repository().join(path).is_file(), "{section} names {path}");
        }
    };
    let unit = [
        ("penstock /usr/local/bin/", "ExecStart=/usr/local/bin/penstock "),
        ("/etc/penstock/penstock.toml", "WorkingDirectory=/etc/penstock\n"),
    ];
    agree("deploy.md#systemd", "deploy/systemd/penstock.service", &unit);
    let image = [
        ("-p 8080:8080", "0.0.0.0:8080"),
        (":/etc/penstock:ro", "WORKDIR /etc/penstock\n"),
        (":/var/lib/penstock ", "STATE_DIRECTORY=/var/lib/penstock\n"),
    ];
    agree("deploy.md#docker", "Dockerfile", &image);
    let manifest = [
        ("create configmap penstock ", "configMap: { name: penstock }"),
        ("create secret generic penstock ", "secretRef: { name: penstock }"),
    ];
    agree("deploy.md#kubernetes", "deploy/containers/kubernetes.yaml", &manifest);
}

#[test]
#[ignore = "needs redis-server"]
fn two_nodes_share_the_container_policys_limit() {
    let policy = read("deploy/containers/penstock.toml");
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
