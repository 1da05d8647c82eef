use super::*;

fn series(name: &'static str, values: &[f64]) -> Series {
    Series { name, values: values.to_vec() }
}

#[test]
fn a_ratio_is_the_median_of_each_rounds_own() {
    let both = vec![series("Penstock", &[10.0, 30.0, 20.0]), series("nginx", &[20.0, 20.0, 16.0])];
    assert_eq!(
        Figure::new("CPU", " µs", both, Target::RatioAtMost(1.0)).to_string(),
        "| CPU | 20.0 µs (10.0–30.0) | nginx | 20.0 µs (16.0–20.0) | 1.25× (0.50–1.50) | ≤ 1× | **no** |\n"
    );
}

#[test]
fn a_figure_may_stand_alone() {
    let alone = vec![series("Penstock", &[4.0, 5.0])];
    assert_eq!(
        Figure::new("Idle", " MB", alone, Target::AtMost(20.0)).to_string(),
        "| Idle | 4.50 MB (4.00–5.00) |  |  |  | ≤ 20 MB | yes |\n"
    );
}
