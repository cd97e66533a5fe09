//! Links within the repository.

use std::fs;
use std::path::Path;

use support::*;

use crate::markdown::{self, Page};

fn broken_links(file: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for (line, link) in Page::read(file).links {
        let (name, anchor) = link.split_once('#').unwrap_or((&link, ""));
        let target = match name {
            "" => file.to_owned(),
            _ if name.contains("://") => continue,
            _ => file.parent().unwrap().join(name),
        };
        let lacks = if !target.exists() {
            "file"
        } else if anchor.is_empty() || Page::read(&target).anchors.iter().any(|it| it == anchor) {
            continue;
        } else {
            "heading"
        };
        let file = file.display();
        broken.push(format!("{file}:{line}: {link} leads to no {lacks}"));
    }
    broken
}

#[test]
fn every_link_resolves() {
    let files = markdown::files(repository(), "md");
    assert!(files.contains(&repository().join("docs/tutorial.md")));
    let broken: Vec<_> = files.iter().flat_map(|it| broken_links(it)).collect();
    assert!(broken.is_empty(), "\n{}", broken.join("\n"));
}

#[test]
fn the_readme_lists_every_page() {
    let links = Page::read(&repository().join("README.md")).links;
    for entry in fs::read_dir(repository().join("docs")).unwrap() {
        let page = format!("docs/{}", entry.unwrap().file_name().display());
        let is_listed = links.iter().any(|(_, link)| *link == page);
        assert!(is_listed || !page.ends_with(".md"), "{page} is not listed");
    }
}

#[test]
fn broken_links_are_found() {
    let project = Project::new();
    project.write("b.md", "# `ninf map`, again\n# Twice\n# Twice\n");
    project.write(
        "a.md",
        "# Here\n[fine](#here) [fine](b.md#ninf-map-again) [fine](b.md#twice-1) `[code](c.md)`\n\n\
         | A |\n|---|\n| [no](c.md) |\n\n[no](b.md#here) ![no](c.svg)\n",
    );
    let file = project.path("a.md");
    let expected = [
        "6: c.md leads to no file",
        "8: b.md#here leads to no heading",
        "8: c.svg leads to no file",
    ];
    let expected = expected.map(|it| format!("{}:{it}", file.display()));
    assert_eq!(broken_links(&file), expected);
}
