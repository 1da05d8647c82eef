use super::connection::{RedisTarget, Topology};
use super::script::encoding::{ScriptReply, Terms};
use crate::policy::{Secret, StoreSettings};

fn target(url: &str) -> Result<RedisTarget, String> {
    let settings = StoreSettings { url: Some(Secret(url.to_owned())), ..StoreSettings::default() };
    RedisTarget::new(&settings).map_err(|error| error.to_string())
}

#[test]
fn a_url_gives_the_topology_the_servers_and_the_login() {
    let group = Topology::Sentinel { group: "main".to_owned() };
    for (url, topology, ports, database) in [
        ("redis://ann:p%40ss@a/3", Topology::Single, vec![6379], 3),
        ("REDISS://ann:p@ss@[::1]:7000", Topology::Single, vec![7000], 0),
        ("redis+cluster://ann:p%40ss@a:1, b:2", Topology::Cluster, vec![1, 2], 0),
        ("rediss+sentinel://ann:p%40ss@a,b:2/main/4", group, vec![26379, 2], 4),
    ] {
        let RedisTarget { topology: found, seeds, login, .. } = target(url).unwrap();
        let found_ports: Vec<u16> = seeds.iter().map(|seed| seed.port).collect();
        assert_eq!((found, found_ports, login.database), (topology, ports, database));
        assert_eq!(
            (login.username.as_deref(), login.password.as_deref()),
            (Some("ann"), Some("p@ss"))
        );
    }
}

#[test]
fn a_bad_url_is_explained_without_its_password() {
    for (url, cause) in [
        ("http://:hunter2@a", "must start with redis://"),
        ("redis://:hunter2@a:1,b:2", "several hosts"),
        ("redis://user:hunter2", "needs a host"),
        ("redis://a/hunter2", "database number"),
        ("redis://a?password=hunter2", "unknown ?option"),
        ("redis://a?family=hunter2", "0, 4 or 6"),
        ("redis://a/1?db=2", "another in ?db"),
        ("rediss://a?ssl_cert_reqs=hunter2", "none, optional or required"),
        ("rediss://a?ssl_ca_certs=hunter2", "store.ca_file"),
        ("redis://a?sentinel_password=hunter2", "redis+sentinel://"),
        ("redis+sentinel://:hunter2@a", "name the master"),
        ("redis+cluster://:hunter2@a/1", "only database 0"),
    ] {
        let error = target(url).err().unwrap();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
    }
}

#[test]
fn the_options_of_other_clients_are_followed_or_ignored() {
    let shared = target("redis://a:1?family=0&db=2&socket_timeout=5&connectTimeout=9").unwrap();
    assert_eq!((shared.only_ipv6, shared.login.database, shared.tls.is_some()), (None, 2, false));
    assert_eq!(target("redis://a/?family=6").unwrap().only_ipv6, Some(true));
    let sentinel = target("redis+sentinel://:p@a/main?family=4&sentinel_password=q@r").unwrap();
    assert_eq!(sentinel.sentinel_login.password.as_deref(), Some("q@r"));
    for (url, verifies) in [
        ("rediss://a", true),
        ("redis://a?ssl=True", true),
        ("rediss://a?ssl_cert_reqs=required", true),
        ("rediss://a?ssl_cert_reqs=none", false),
        ("rediss://a?ssl_cert_reqs=CERT_NONE", false),
        ("rediss://a?skip_verify=true", false),
    ] {
        assert_eq!(target(url).unwrap().tls.unwrap().verifies, verifies, "{url}");
    }
}

#[test]
fn the_policy_has_the_last_word_on_verifying() {
    let target = |url: &str, settings| {
        RedisTarget::new(&StoreSettings { url: Some(Secret(url.to_owned())), ..settings })
    };
    let strict = || StoreSettings { tls_verify: Some(true), ..StoreSettings::default() };
    let named = || StoreSettings { tls_server_name: Some("b".into()), ..StoreSettings::default() };
    for settings in [strict, named] {
        assert!(target("rediss://a?ssl_cert_reqs=none", settings()).unwrap().tls.unwrap().verifies);
        let error = target("redis://a", settings()).err().unwrap().to_string();
        assert!(error.contains("must start with rediss"), "{error}");
    }
}

#[test]
fn a_number_in_a_reply_is_small_enough_to_add_to() {
    let terms = Terms { deadline: 0.0, virtual_now: None };
    for (sent, read) in [(1e30, 1 << 53), (f64::INFINITY, 1 << 53), (f64::NAN, 0), (-1.0, 0)] {
        assert_eq!(ScriptReply::new(&sent.to_be_bytes(), terms).unwrap().real_now, read);
    }
}
