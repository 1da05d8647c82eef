//! The manual as a whole: its links lead somewhere, its policies load, and a test runs each example.

use std::fs;
use std::path::{Path, PathBuf};

use testkit::manual::{pages, section, sections};
use testkit::{Authority, repository, run};

use crate::Folder;
use crate::samples::schema_keys;

/// Its commands take minutes, and measure speed.
const BENCHMARKS: &str = "benchmarks.md";

/// What a reader would supply: a value for each variable that has no default.
fn variables(policy: &str) -> impl Iterator<Item = (&str, &str)> {
    let names = policy.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.filter(|name| !name.contains(':')).map(|name| match name {
        "REDIS_URL" => (name, "redis://127.0.0.1:1"),
        _ if name.ends_with("URL") => (name, "http://127.0.0.1:1"),
        _ => (name, "0123456789abcdef0123456789abcdef"),
    })
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    target.exists()
        && (anchor.is_empty() || sections(&target).iter().any(|section| section.anchor == anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let others = ["CHANGELOG.md", "examples/README.md", "fuzz/README.md"];
    let (mut links, mut broken) = (0, Vec::new());
    for page in pages().into_iter().chain(others.map(|page| repository().join(page))) {
        let prose: String = sections(&page).into_iter().map(|section| section.prose).collect();
        let outside_code: String = prose.split('`').step_by(2).collect();
        for rest in outside_code.split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            links += 1;
            if !link.starts_with("https://") && !leads_somewhere(&page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(links > 50 && broken.is_empty(), "of {links} links: {broken:#?}");
}

#[test]
fn every_section_with_an_example_is_named_by_a_test() {
    let files = ["crates", "node/test"].map(|folder| files_under(&repository().join(folder)));
    let is_source = |path: &&PathBuf| path.extension().is_some_and(|it| it == "rs" || it == "mjs");
    let read = |path| fs::read_to_string(path).unwrap();
    let sources: String = files.iter().flatten().filter(is_source).map(read).collect();
    let mut untested = Vec::new();
    for page in pages().iter().filter(|page| !page.ends_with(BENCHMARKS)) {
        for section in sections(page) {
            let name = format!("\"{}#{}\"", page.file_name().unwrap().display(), section.anchor);
            let has_example = section.blocks.iter().any(|block| block.language != "toml");
            if has_example && !sources.contains(&name) {
                untested.push(name);
            }
        }
    }
    assert!(untested.is_empty(), "no test names {}", untested.join(", "));
}

#[test]
fn every_policy_in_the_manual_loads_without_a_warning() {
    let authority = Authority::create();
    let sections = pages().into_iter().flat_map(|page| sections(&page));
    let blocks = sections.flat_map(|section| section.blocks);
    let policies = blocks.filter(|it| it.language == "toml" && !it.text.contains("[[case]]"));
    let policies: Vec<_> = policies.map(|block| block.text).collect();
    assert!(policies.len() > 15, "only {} policies were found", policies.len());
    for policy in policies {
        let is_file = |text: &&str| [".pem", ".crt", ".key"].iter().any(|end| text.ends_with(end));
        let here = policy.split('"').filter(is_file).fold(policy.clone(), |text, file| {
            text.replace(&format!("\"{file}\""), &format!("'{}'", authority.root.display()))
        });
        let folder = Folder::with_policy(here);
        let output = run(folder.command(&["check"]).envs(variables(&policy)));
        let is_whole = policy.contains("[[tier]]");
        let is_fine = output.status.success() && (!is_whole || output.stderr.is_empty());
        assert!(is_fine, "{policy}\n{}", output.stderr);
    }
}

#[test]
fn the_reference_has_every_key_under_its_table() {
    let has_row = |anchor: &str, key: &str| {
        let table = section(&format!("policy.md#{anchor}")).prose;
        let mut first_cells = table.lines().filter_map(|row| row.split('|').nth(1));
        first_cells.any(|cell| cell.contains(&format!("`{key}`")))
    };
    for path in schema_keys() {
        let is_listed = match path.split_once('.') {
            Some(("tier", key)) => has_row("tiers", key),
            Some(("usage", key)) => has_row("other-settings", &format!("usage.NAME.{key}")),
            Some((table, key)) => has_row("other-settings", &path) || has_row(table, key),
            None => has_row("top-level-keys", &path),
        };
        assert!(is_listed, "{path}");
    }
}
