//! The manual's page on gateways, as it is printed.

use serde_json::Value;
use testkit::Request;
use testkit::manual::{Reader, block};

use crate::ONE_LOGIN;
use crate::deployed::{Files, Kind};

#[test]
#[ignore = "needs curl"]
fn a_check_gets_the_answer_that_is_shown() {
    let mut reader = Reader::new();
    // The preset's admin listener must move to a free port too.
    let start = block("gateways.md#behind-a-gateway", "sh");
    reader.run(&format!("{} --admin-listen 127.0.0.1:9100", start.trim_end()));
    let gateway = reader.address(8081);
    reader.server.as_mut().unwrap().wait_for_port(gateway);
    let printed = reader.follow("gateways.md#from-any-language");
    let [mut answer, mut shown] = [printed, block("gateways.md#from-any-language", "json")]
        .map(|text| serde_json::from_str::<Value>(&text).unwrap());
    for json in [&mut answer, &mut shown] {
        assert!(json["headers"]["x-ratelimit-reset"].take().is_string());
    }
    assert_eq!(answer, shown);
}

#[test]
#[ignore = "needs nginx"]
fn the_two_servers_of_nginx_limit_a_site() {
    let servers = block("gateways.md#nginx", "nginx")
        .replace("listen 80;", "listen 127.0.0.1:8000;")
        .replace("127.0.0.80:80;", "127.0.0.80:8000;")
        .replace("# Your rules.", "location / { proxy_pass http://127.0.0.1:4000; }");
    let other_port = "upstream penstock_site_8000 { server 127.0.0.80:8000; }";
    let config = format!("events {{}}\nhttp {{\naccess_log off;\n{other_port}\n{servers}}}");
    let deployment = Files::shipped(Kind::Nginx).rewrite("nginx.conf", config).start(ONE_LOGIN);
    assert_eq!(deployment.statuses(&Request::post("/auth/login"), 2), [200, 429]);
}
