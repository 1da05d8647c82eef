//! The policies that 0.1.0 showed or wrote go on loading, and limit what they did.

use std::fs;

use testkit::{Output, penstock, run};

use crate::transcript::play;
use crate::{path_of, read};

pub fn check(policy: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("penstock.toml"), policy).unwrap();
    run(penstock().current_dir(&folder).arg("check"))
}

#[test]
fn in_memory_they_limit_what_they_did() {
    play("manual.txt");
}

#[test]
fn the_presets_limit_what_they_did() {
    play("presets.txt");
}

#[test]
#[ignore = "needs redis"]
fn on_redis_they_limit_what_they_did() {
    play("redis.txt");
}

#[test]
fn none_is_left_out_of_the_transcripts() {
    let played =
        ["manual", "presets", "redis"].map(|name| read(&format!("transcripts/{name}.txt")));
    for entry in fs::read_dir(path_of("policies")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(played.iter().any(|text| text.contains(&name)), "{name}");
    }
}

#[test]
fn every_warning_can_still_be_silenced() {
    let codes = "mintable-key, client-chosen-plan, victim-lockout, quota-in-memory, no-tiers, \
        unreachable-route, looser-than-general, missing-param, cost-exceeds-plan, unused-setting, \
        every-address, weak-secret, plain-jwks, body-not-json, empty-routes, any-audience, \
        misspelled-plan";
    check(&format!("silence_warnings = '{codes}'\n{}", read("policies/readme.toml"))).success();
}
