//! Starts each gateway from its files under `deploy/`, changing only the ports.

use std::fs;

use testkit::{Gateway, Penstock, Request, Upstream, free_address, repository, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Nginx,
    Traefik,
    Caddy,
    Envoy,
}

pub struct Deployment {
    pub gateway: Gateway,
    pub penstock: Penstock,
    pub application: Upstream,
}

impl Deployment {
    pub fn start(kind: Kind, policy: &str) -> Self {
        Self::edited(kind, policy, &[])
    }

    /// Makes the `edits` that an operator would, each a text and its replacement.
    pub fn edited(kind: Kind, policy: &str, edits: &[(&str, &str)]) -> Self {
        let (penstock, application) = (crate::decision_service(policy).start(), Upstream::start());
        let address = free_address();
        let ports =
            [("8000", address), ("8081", penstock.gateway()), ("4000", application.address)];
        let file = |name: &str| {
            let text = fs::read_to_string(repository().join("deploy").join(name)).unwrap();
            let text = edits.iter().fold(text, |text, (old, new)| text.replace(old, new));
            // Whole numbers are compared, since one free port may contain another's digits.
            let words = text.split_inclusive(|letter: char| !letter.is_ascii_digit());
            let with_port = |word: &str| match ports.iter().find(|(old, _)| word.starts_with(old)) {
                Some((old, new)) => word.replacen(old, &new.port().to_string(), 1),
                None => word.to_owned(),
            };
            words.map(with_port).collect::<String>()
        };
        let gateway = match kind {
            Kind::Nginx => {
                let snippet = file("nginx/penstock.conf");
                Gateway::nginx(&file("nginx/nginx.conf"), &[("penstock.conf", &snippet)], address)
            }
            Kind::Traefik => Gateway::traefik(
                &file("traefik/traefik.yml"),
                &file("traefik/routing.yml"),
                address,
            ),
            Kind::Caddy => Gateway::caddy(&file("caddy/Caddyfile"), address),
            Kind::Envoy => Gateway::envoy(&file("envoy/envoy.yaml"), address),
        };
        let probe = Request::get("/ready").from("127.0.0.250");
        wait_until("the gateway's routes", || gateway.send(&probe).status == 200);
        Self { gateway, penstock, application }
    }

    pub fn statuses(&self, request: &Request, times: usize) -> Vec<u16> {
        (0..times).map(|_| self.gateway.send(request).status).collect()
    }
}
