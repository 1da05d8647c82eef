//! Reads the manual, so that tests run its examples as they are printed.
//!
//! A section is named `page.md#anchor`, and runs to the next heading of any level.

mod reader;

use std::fs;
use std::path::{Path, PathBuf};

pub use reader::Reader;

use crate::repository;

pub struct Section {
    pub anchor: String,
    /// Its lines outside fenced blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub language: String,
    pub text: String,
}

/// The README, and the pages under `docs/`.
pub fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.chain([repository().join("README.md")]).collect()
}

/// The sections of a Markdown file that starts with a heading.
#[track_caller]
pub fn sections(page: &Path) -> Vec<Section> {
    let text = fs::read_to_string(page).unwrap_or_else(|error| panic!("{page:?}: {error}"));
    let mut sections: Vec<Section> = Vec::new();
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        if line.starts_with('#') {
            sections.push(Section { anchor: anchor(line), prose: String::new(), blocks: vec![] });
            continue;
        }
        let section = sections.last_mut().expect("a heading comes first");
        if let Some(language) = line.strip_prefix("```") {
            let inside = lines.by_ref().take_while(|line| *line != "```");
            let text = inside.flat_map(|line| [line, "\n"]).collect();
            section.blocks.push(Block { language: language.to_owned(), text });
        } else {
            section.prose.extend([line, "\n"]);
        }
    }
    sections
}

#[track_caller]
pub fn section(name: &str) -> Section {
    let (page, anchor) = name.split_once('#').expect("a name such as `page.md#anchor`");
    let folder = repository().join(if page == "README.md" { "" } else { "docs" });
    let found = sections(&folder.join(page)).into_iter().find(|section| section.anchor == anchor);
    found.unwrap_or_else(|| panic!("the manual has no {name}"))
}

/// The text of a section's first block in this language.
#[track_caller]
pub fn block(name: &str, language: &str) -> String {
    let found = section(name).blocks.into_iter().find(|block| block.language == language);
    found.unwrap_or_else(|| panic!("{name} has no {language} block")).text
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.chars().filter(|&it| it.is_alphanumeric() || "-_".contains(it)).collect()
}
