//! One sequence of requests goes to @nestjs/throttler, and to the policy that the manual gives for it.

use testkit::{Penstock, Process, Upstream, free_address, node};

use crate::{request, unix_now};

const ROUTES: [&str; 5] =
    ["GET /clips", "GET /clips/1", "GET /clips/2", "POST /auth/login", "GET /health"];

#[test]
#[ignore = "needs node"]
fn agrees_with_the_throttler() {
    let address = free_address();
    let mut app = node("crates/penstock-cli/tests/presets/nest-app.mjs");
    let _nest = Process::serve(app.arg(address.port().to_string()), address);
    let upstream = Upstream::start();
    let policy = testkit::manual::block("migrating.md#nestjsthrottler", "toml");
    let penstock = Penstock::serve(&policy).upstream(&upstream).start();

    let mut random = fastrand::Rng::with_seed(1);
    let (started, mut refusals) = (unix_now(), 0);
    for _ in 0..150 {
        let client = random.choice(["127.0.0.2", "127.0.0.3"]).unwrap();
        let request = request(random.choice(ROUTES).unwrap()).from(client);
        let (theirs, ours) = (request.send(address), penstock.send(&request));
        assert_eq!((ours.status, ours.text()), (theirs.status, theirs.text()), "{request:?}");

        let close =
            |name| ours.number(name).abs_diff(theirs.number(name)) <= unix_now() - started + 1;
        if ours.status == 429 {
            // The manual: the throttler sends no limit headers with a refusal.
            refusals += 1;
            assert!(close("retry-after"), "{request:?}");
            continue;
        }
        for name in ["x-ratelimit-limit", "x-ratelimit-remaining"] {
            assert_eq!(ours.header(name), theirs.header(name), "{name} of {request:?}");
        }
        assert!(theirs.header("x-ratelimit-reset").is_none() || close("x-ratelimit-reset"));
    }
    assert!(refusals > 40, "the sequence should spend every tier, but saw {refusals} refusals");
}
