//! Diagnostics as the user sees them: in source order, over the user's own lines.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Patch, Renderer, Snippet};
use ninf_model::Interface;

use super::{Diagnostic, Diagnostics, Place};
use crate::limits::MAX_DIAGNOSTICS;
use crate::preprocess::{Location, Source};

/// What [`Build::check`](crate::Build::check) found. It displays as plain text.
#[derive(Clone, Debug)]
pub struct Report {
    plain: String,
    colored: String,
    ninfg_errors: String,
    errors: usize,
    warnings: usize,
    interface: Option<Interface>,
}

impl Report {
    /// The number of errors.
    pub fn errors(&self) -> usize {
        self.errors
    }

    /// The number of warnings.
    pub fn warnings(&self) -> usize {
        self.warnings
    }

    /// What the file declares, unless it has errors.
    pub fn interface(&self) -> Option<&Interface> {
        self.interface.as_ref()
    }

    /// The text with ANSI colours, for a terminal.
    pub fn colored(&self) -> impl fmt::Display {
        &self.colored
    }

    /// A line for each error, in the form that Ninf-G's `ng_gen` has.
    pub fn ninfg_errors(&self) -> &str {
        &self.ninfg_errors
    }

    pub(crate) fn new(
        source: &Source,
        diagnostics: &Diagnostics,
        interface: Option<Interface>,
    ) -> Self {
        let mut shown: Vec<_> = diagnostics.shown.iter().collect();
        shown.sort_by_key(|diagnostic| match diagnostic.place {
            Place::Original(_) => 0,
            Place::Text(span) => span.start,
            Place::File => usize::MAX,
        });
        let mut messages: Vec<_> = shown
            .iter()
            .map(|diagnostic| groups(source, diagnostic))
            .collect();
        if diagnostics.discarded.is_some() {
            let note = format!(
                "at most {MAX_DIAGNOSTICS} errors and {MAX_DIAGNOSTICS} warnings are shown"
            );
            messages.push(vec![Group::with_title(Level::NOTE.primary_title(note))]);
        }
        let render = |renderer: Renderer| {
            messages
                .iter()
                .map(|groups| renderer.render(groups) + "\n\n")
                .collect()
        };
        Self {
            plain: render(Renderer::plain()),
            colored: render(Renderer::styled()),
            ninfg_errors: (shown.iter().filter(|diagnostic| diagnostic.is_error))
                .map(|diagnostic| ninfg_line(source, diagnostic))
                .collect(),
            errors: diagnostics.errors,
            warnings: diagnostics.warnings,
            interface: interface.filter(|_| diagnostics.errors == 0),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plain)
    }
}

fn locate(source: &Source, diagnostic: &Diagnostic) -> Option<Location> {
    match &diagnostic.place {
        Place::File => None,
        Place::Text(span) => source.locate(*span),
        Place::Original(location) => Some(location.clone()),
    }
}

fn ninfg_line(source: &Source, diagnostic: &Diagnostic) -> String {
    let (file, line) = locate(source, diagnostic).map_or((0, 1), |at| (at.file, at.line));
    printable(&format!(
        "\"{}\", line {line}: {}\n",
        source.name(file),
        diagnostic.message
    ))
}

fn groups<'a>(source: &'a Source, diagnostic: &'a Diagnostic) -> Vec<Group<'a>> {
    let level = if diagnostic.is_error {
        Level::ERROR
    } else {
        Level::WARNING
    };
    let mut group = Group::with_title(level.primary_title(&diagnostic.message));
    if let Some(primary) = locate(source, diagnostic) {
        let mut marks = vec![(primary.clone(), AnnotationKind::Primary, None)];
        if let Some((span, label)) = &diagnostic.related {
            marks.extend(
                source
                    .locate(*span)
                    .map(|at| (at, AnnotationKind::Context, Some(label))),
            );
        }
        for line in marks.chunk_by(|a, b| (a.0.file, a.0.line) == (b.0.file, b.0.line)) {
            let (first, ..) = &line[0];
            let Some(snippet) = snippet(source, first) else {
                let origin = Origin::path(source.name(first.file)).line(first.line);
                group = group.element(origin.char_column(first.columns.start + 1));
                continue;
            };
            let annotations = line
                .iter()
                .map(|(at, kind, label)| kind.span(at.columns.clone()).label(*label));
            group = group.element(snippet.annotations(annotations));
        }
        let line = source
            .original_line(primary.file, primary.line)
            .unwrap_or_default();
        // The preprocessor also respells letters that are not ASCII.
        if !primary.is_exact && line.get(primary.columns).is_some_and(<[u8]>::is_ascii) {
            group = group.element(Level::NOTE.message("this text comes from a macro"));
        }
    } else {
        group = group.element(Origin::path(source.name(0)));
    }
    match (&diagnostic.help, patched(source, diagnostic)) {
        (None, _) => vec![group],
        (Some(help), None) => vec![group.element(Level::HELP.message(printable(help)))],
        (Some(help), Some(patched)) => vec![
            group,
            Level::HELP
                .secondary_title(printable(help))
                .element(patched),
        ],
    }
}

/// The fix, if all of it falls on text that the user wrote on one line.
fn patched<'a>(source: &'a Source, diagnostic: &'a Diagnostic) -> Option<Snippet<'a, Patch<'a>>> {
    let first = source.locate(diagnostic.edits.first()?.0)?;
    let patch = |(span, replacement): &'a (_, String)| {
        let at = source.locate(*span)?;
        let fits = at.is_exact && at.is_whole && (at.file, at.line) == (first.file, first.line);
        fits.then(|| Patch::new(at.columns, replacement))
    };
    let patches: Option<Vec<_>> = diagnostic.edits.iter().map(patch).collect();
    Some(snippet(source, &first)?.patches(patches?))
}

/// The line, unless it is too long to be worth drawing.
fn snippet<'a, T: Clone>(source: &'a Source, at: &Location) -> Option<Snippet<'a, T>> {
    let line = source
        .original_line(at.file, at.line)
        .filter(|line| line.len() <= 2000)?;
    // One `?` for each byte of another encoding keeps the columns right.
    let chunks = line.utf8_chunks();
    let text: String = chunks
        .map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len()))
        .collect();
    let fits = text.is_char_boundary(at.columns.start) && text.is_char_boundary(at.columns.end);
    fits.then(|| {
        Snippet::source(text)
            .line_start(at.line)
            .path(source.name(at.file))
    })
}

/// The renderer passes help through untouched, and help can quote the file.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "?")
}
