//! The blocks, links and anchors of a Markdown file.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub struct Block {
    pub line: usize,
    pub language: String,
    /// What follows the language, after the opening fence.
    pub words: Vec<String>,
    pub text: String,
}

#[derive(Default)]
pub struct Page {
    pub blocks: Vec<Block>,
    /// Each target, with its line.
    pub links: Vec<(usize, String)>,
    pub anchors: Vec<String>,
}

impl Page {
    pub fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path);
        Self::parse(&text.unwrap_or_else(|error| panic!("{}: {error}", path.display())))
    }

    pub fn parse(source: &str) -> Self {
        let mut page = Self::default();
        // Of the heading or block that is open.
        let mut text = String::new();
        for (event, range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || source[..range.start].matches('\n').count() + 1;
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((line(), dest_url.into_string()));
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let info = match &kind {
                        CodeBlockKind::Fenced(info) => info,
                        CodeBlockKind::Indented => "",
                    };
                    let mut words = info.split([' ', ',']).map(str::to_owned);
                    page.blocks.push(Block {
                        line: line(),
                        language: words.next().unwrap_or_default(),
                        words: words.collect(),
                        text: String::new(),
                    });
                    text.clear();
                }
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.last_mut().unwrap().text = text.clone()
                }
                _ => {}
            }
        }
        page
    }

    /// As GitHub makes them.
    fn add_anchor(&mut self, heading: &str) {
        let mut name = heading.to_lowercase().replace(' ', "-");
        name.retain(|it| it.is_alphanumeric() || "-_".contains(it));
        let mut names = (1..).map(|count| format!("{name}-{count}"));
        let anchor = match self.anchors.contains(&name) {
            true => names.find(|it| !self.anchors.contains(it)).unwrap(),
            false => name.clone(),
        };
        self.anchors.push(anchor);
    }
}

/// The files with this extension below a folder, but for those in hidden folders, builds and virtual environments.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), entry.file_name());
        let is_foreign = name.to_string_lossy().starts_with('.')
            || name == "target"
            || name == "_tree"
            || path.join("pyvenv.cfg").exists();
        if entry.file_type().unwrap().is_dir() && !is_foreign {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found
}
