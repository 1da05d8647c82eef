//! Drives `issuer.mjs`, which signs tokens with an independent library and serves its JWKS.

use std::net::SocketAddr;

use serde_json::{Value, json};
use testkit::{Certificate, Process, Request, free_address, node};

pub struct Issuer {
    pub address: SocketAddr,
    pub process: Process,
}

impl Issuer {
    pub fn start() -> Self {
        Self::start_with(None)
    }

    /// Also serves the JWKS over TLS on a port.
    pub fn start_with(tls: Option<(u16, &Certificate)>) -> Self {
        let (address, mut command) =
            (free_address(), node("crates/penstock-cli/tests/keys/issuer.mjs"));
        command.arg(address.port().to_string());
        if let Some((port, certificate)) = tls {
            command.arg(port.to_string()).args([&certificate.cert, &certificate.key]);
        }
        Self { address, process: Process::serve(&mut command, address) }
    }

    /// A token from the key pair `key`, such as `ES256` or `ES256-old`, which is also its key id.
    pub fn token(&self, key: &str, claims: &Value) -> String {
        let header = json!({ "alg": key.split('-').next(), "kid": key });
        self.sign(&json!({ "key": key, "header": header, "claims": claims }))
    }

    pub fn hmac_token(&self, algorithm: &str, secret: &str, claims: &Value) -> String {
        self.sign(&json!({ "secret": secret, "header": { "alg": algorithm }, "claims": claims }))
    }

    pub fn sign(&self, order: &Value) -> String {
        self.call("/sign", order)
    }

    pub fn public_key(&self, key: &str) -> String {
        self.call("/pem", &json!({ "key": key })) + "\n"
    }

    /// Replaces the JWKS. Each entry names its key pair as `kid`.
    pub fn publish(&self, entries: &Value) {
        self.call("/publish", entries);
    }

    pub fn fetches(&self) -> u32 {
        self.call("/fetches", &Value::Null).parse().unwrap()
    }

    fn call(&self, path: &str, order: &Value) -> String {
        Request::post(path).json(order).send(self.address).text().to_owned()
    }
}
