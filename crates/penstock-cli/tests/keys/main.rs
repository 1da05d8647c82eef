//! Keys, tokens, bodies, plans and protection for logins, through the binary and on every store.
#![cfg(test)]

mod bodies;
mod counting;
mod held;
mod identity;
mod issuer;
mod presets;
mod store;
mod tokens;
