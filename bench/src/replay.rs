//! How fast `penstock replay` reads an access log.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use testkit::penstock;

use crate::report::{Figure, Target};
use crate::rounds::{Effort, alternate};
use crate::workload::address;

const LINES_A_SECOND: u32 = 200;
/// `#` stands for an id, so that few requests are alike.
const REQUESTS: [&str; 5] = [
    "GET /clips?page=#",
    "GET /clips/#",
    "GET /users/#/videos",
    "POST /auth/login",
    "POST /clips/#/mint",
];

pub fn lines(effort: Effort) -> Vec<Figure> {
    let lines = effort.span.as_millis() as u32 * 1_000;
    let folder = tempfile::tempdir().unwrap();
    write_log(&folder.path().join("access.log"), lines);
    testkit::run(penstock().args(["init", "--preset", "clipcash"]).current_dir(&folder)).success();

    let replay = || {
        let started = Instant::now();
        let output = penstock()
            .args(["replay", "access.log", "--json"])
            .current_dir(&folder)
            .output()
            .unwrap();
        let took = started.elapsed();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["requests"], lines);
        [took.as_secs_f64() * 1e9 / f64::from(lines)]
    };
    let [times] = alternate(effort.rounds, vec![("Penstock", Box::new(replay))]);
    // A million lines a second.
    vec![Figure::new("A replayed log line", " ns", times, Target::AtMost(1000.0))]
}

/// The combined format. One line in ten is from one busy client, so that some are refused.
fn write_log(path: &Path, lines: u32) {
    let mut log = BufWriter::new(File::create(path).unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for line in 0..lines {
        let client = address(if line % 10 == 0 { 1 } else { random.u32(2..50_000) });
        let second = line / LINES_A_SECOND;
        let time = format!("{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60);
        let request =
            random.choice(REQUESTS).unwrap().replace('#', &random.u32(..100_000).to_string());
        let agent = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";
        writeln!(
            log,
            r#"{client} - - [01/Mar/2026:{time} +0000] "{request} HTTP/1.1" 200 512 "-" "{agent}""#
        )
        .unwrap();
    }
    log.flush().unwrap();
}
