//! Export and import.

use std::time::Duration;

use penstock::operator::ImportReport;
use penstock::{ControlKind, Effect, Limit, OperationError};

use crate::{Rig, START, Start, on_both_stores};

/// Every later release has to import this file as it is.
const SAMPLE: &str = include_str!("export-v1.jsonl");
const KEY: &str = "203.0.113.7";
const PATHS: [&str; 5] = ["/month", "/fixed", "/sliding", "/bucket", "/login"];
const POLICY: &str = r#"tier = [
  { name = "month", routes = "/month", limit = 2, window = "calendar-month", plans = { pro = 9, top = 20 } },
  { name = "fixed", routes = "/fixed", limit = 5, window = "1h" },
  { name = "sliding", routes = "/sliding", limit = 5, window = "1h", algorithm = "sliding-window" },
  { name = "bucket", routes = "/bucket", limit = 5, window = "1h", algorithm = "token-bucket" },
  { name = "login", routes = "/login", limit = 1, window = "1m", block_for = "2h" },
  { name = "short", limit = 1000, window = "59m" },
]"#;
const TEN_MINUTES: Duration = Duration::from_secs(600);

on_both_stores!(
    an_export_is_written_as_version_1,
    an_import_goes_on_as_the_exporting_node_would,
    an_import_lowers_no_counter_and_undoes_no_later_change,
    a_faulty_file_changes_nothing,
);

fn in_memory(policy: &str) -> Rig {
    Rig::new(&format!("store.state_file = 'off'\n{policy}"))
}

async fn use_up(rig: &Rig) {
    let (operator, term) = (rig.limiter.operator(), Some(12 * TEN_MINUTES));
    operator.put("198.51.100.0/24", Effect::Ban, term).await.unwrap();
    operator.put(KEY, Effect::Plan("pro".into()), None).await.unwrap();
    operator.put(KEY, Effect::Plan("top".into()), term).await.unwrap();
    let raised = Effect::Override { tier: "fixed".into(), limit: Limit::Unlimited };
    operator.put("2001:db8::/56", raised, None).await.unwrap();
    for path in PATHS.repeat(2) {
        drop(rig.get(path).await);
    }
    rig.clock.advance(TEN_MINUTES);
    for path in PATHS.repeat(2) {
        drop(rig.get(path).await);
    }
}

async fn export(rig: &Rig) -> String {
    let (mut export, mut text) = (rig.limiter.operator().export().await.unwrap(), Vec::new());
    while let Some(lines) = export.next_lines().await.unwrap() {
        text.extend(lines);
    }
    String::from_utf8(text).unwrap()
}

async fn import(rig: &Rig, text: &str) -> Result<ImportReport, OperationError> {
    let mut import = rig.limiter.operator().import();
    text.as_bytes().chunks(50).try_for_each(|piece| import.read(piece))?;
    import.apply().await
}

fn changes(report: ImportReport) -> (usize, usize) {
    (report.entries_changed, report.counters_changed)
}

async fn an_export_is_written_as_version_1(start: impl Start) {
    let rig = start(POLICY).await;
    use_up(&rig).await;
    assert_eq!(export(&rig).await, SAMPLE);
}

async fn an_import_goes_on_as_the_exporting_node_would(start: impl Start) {
    let (source, target) = (in_memory(POLICY), start(POLICY).await);
    use_up(&source).await;
    target.clock.advance(TEN_MINUTES);
    assert_eq!(changes(import(&target, SAMPLE).await.unwrap()), (3, 5));
    assert_eq!(export(&target).await, SAMPLE);
    for step in 0..40 {
        assert_eq!(changes(import(&target, SAMPLE).await.unwrap()), (0, 0), "step {step}");
        for path in PATHS {
            let [expected, found] = [source.get(path).await, target.get(path).await]
                .map(|it| (it.is_allowed(), it.remaining(), it.retry_after()));
            assert_eq!(found, expected, "{path}, step {step}");
        }
        [&source, &target].iter().for_each(|rig| rig.clock.advance(Duration::from_secs(271)));
    }
}

async fn an_import_lowers_no_counter_and_undoes_no_later_change(start: impl Start) {
    let rig = start(POLICY).await;
    rig.clock.advance(TEN_MINUTES);
    rig.limiter.operator().put(KEY, Effect::Plan("pro".into()), None).await.unwrap();
    for path in ["/month"; 6].into_iter().chain(["/fixed"]) {
        drop(rig.get(path).await);
    }
    assert_eq!(changes(import(&rig, SAMPLE).await.unwrap()), (2, 4));
    let remaining = [rig.get("/month").await.remaining(), rig.get("/fixed").await.remaining()];
    assert_eq!(remaining, [Some(2), Some(0)]);
}

async fn a_faulty_file_changes_nothing(start: impl Start) {
    let rig = start(POLICY).await;
    rig.clock.advance(TEN_MINUTES);
    let (nothing, long) = (export(&rig).await, "x".repeat(70_000));
    let end = "{\"type\":\"end\",\"entries\":4,\"counters\":5}\n";
    for (from, to, cause) in [
        (end, "", "cut short"),
        ("\"counters\":5}\n", "\"coun", "line 11: EOF"),
        (SAMPLE, " \n", "empty"),
        ("\"version\":1", "\"version\":2", "line 1: the file has version 2"),
        ("\"counters\":5", "\"counters\":6", "line 11: the export had 4 entries and 6"),
        (end, &end.repeat(2), "line 12: it follows"),
        ("198.51.100.0/24", "198.51.100.0/33", "line 2: "),
        ("\"top\"", "\"gold\"", "line 4: no tier of the policy has a plan named \"gold\""),
        ("\"unlimited\"", "-1", "line 5: an override has"),
        ("\"since\":1700000000250}", "\"since\":1900000000000}", "line 3: `since` lies too far"),
        ("\"tier\":\"login\"", "\"tier\":\"gone\"", "line 10: the policy has no tier"),
        ("fixed-window 3600000", "fixed-window 7200000", "line 7: the tier \"fixed\" counts as"),
        ("\"since\":1700000000250}", "\"until\":1900000000}", "line 3: `until` looks like seconds"),
        ("1701388800000", "1709388800000", "line 6: `until` lies too far"),
        ("1700004200250", "1700000700250", "line 8: `spent` goes from"),
        ("\"units\":2", "\"units\":4294967295", "line 8: `spent` has at most"),
        ("\"rate\":5", "\"rate\":0", "line 9: a debt has"),
        ("\"blocked_until\"", "\"blocked\"", "line 10: unknown field `blocked`"),
        ("login", &long, "line 10: it is longer than"),
    ] {
        let error = import(&rig, &SAMPLE.replacen(from, to, 1)).await.unwrap_err();
        assert!(
            matches!(&error, OperationError::Invalid(it) if it.contains(cause)),
            "{cause}: {error}"
        );
    }
    assert_eq!(export(&rig).await, nothing);
}

#[tokio::test]
async fn a_backup_holds_entries_that_the_policy_no_longer_uses() {
    let (rig, restored) = (in_memory(POLICY), in_memory(POLICY));
    let line = r#"{"type":"plan","key":"203.0.113.7","plan":"gone","dormant":true}"#;
    import(&rig, line).await.unwrap();
    assert_eq!(changes(import(&restored, &export(&rig).await).await.unwrap()), (1, 0));
    let kept = restored.limiter.operator().remove(KEY, ControlKind::Plan).await.unwrap();
    assert_eq!((kept.effect, kept.since), (Effect::Plan("gone".into()), START));
}

#[tokio::test]
async fn lines_written_by_hand_need_no_start_and_no_instants() {
    let rig = in_memory(POLICY);
    let text = "\u{feff}{\"type\": \"plan\", \"key\": \"203.0.113.7\", \"plan\": \"pro\"}\r\n\r\n\
                {\"type\": \"ban\", \"key\": \"192.0.2.1\"}";
    for changed in [2, 0] {
        assert_eq!(changes(import(&rig, text).await.unwrap()), (changed, 0));
        rig.clock.advance(TEN_MINUTES);
    }
    assert_eq!(rig.get("/month").await.remaining(), Some(8));
}

#[tokio::test]
async fn counters_that_would_evict_others_are_refused() {
    let with_cap = |cap| in_memory(&format!("store.max_keys = {cap}\n{POLICY}"));
    let (small, exact) = (with_cap(4), with_cap(5));
    [&small, &exact].iter().for_each(|rig| rig.clock.advance(TEN_MINUTES));
    let error = import(&small, SAMPLE).await.unwrap_err().to_string();
    assert!(error.contains("room for 5 counters, so raise store.max_keys from 4"), "{error}");
    assert_eq!(small.limiter.operator().search("", 0, 1).total, 0);
    for changed in [(3, 5), (0, 0)] {
        assert_eq!(changes(import(&exact, SAMPLE).await.unwrap()), changed);
    }
}
