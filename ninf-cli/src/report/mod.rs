//! `ninf report`: turns a trace into one HTML page.
//!
//! The trace is read twice, so that memory does not grow with its calls: once for its [`layout`],
//! and once to add each event to a [`summary`] and to the pixels of a [`strip`]. If it has calls with
//! data handles, a third reading holds their [`graph`] in memory, to [`replay`] it.

mod chart;
mod digest;
mod dot;
mod failures;
mod graph;
mod layout;
mod page;
mod read;
mod replay;
mod strip;
mod summary;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use self::graph::Graph;
use self::layout::Layout;
use self::read::Trace;
use self::replay::Question;
use self::summary::Summary;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  NINF_TRACE=run.json make run\n  ninf report run.json")]
pub struct Args {
    /// The trace that NINF_TRACE named
    file: PathBuf,
    /// Where to write the page [default: FILE, with the extension .html]
    #[arg(short, long, value_name = "OUT.html")]
    output: Option<PathBuf>,
    /// Also write the graph of the calls with data handles, for Graphviz
    #[arg(long, value_name = "OUT.dot")]
    dot: Option<PathBuf>,
    #[command(flatten)]
    question: Question,
}

pub fn run(args: Args) -> ExitCode {
    match report(&args) {
        Ok(text) => crate::print(text.as_bytes()),
        Err(why) => crate::fail(why),
    }
}

/// Writes the files, and gives what to print.
fn report(args: &Args) -> Result<String, String> {
    let (file, dot) = (&args.file, args.dot.as_deref());
    let output = (args.output.clone()).unwrap_or_else(|| file.with_extension("html"));
    let blame = |why: String| format!("{}: {why}", file.display());
    if is_same_file(file, &output) {
        let why = "the page would replace the trace; name another file with -o";
        return Err(blame(why.into()));
    }
    if dot.is_some_and(|it| is_same_file(it, file) || it == output || is_same_file(it, &output)) {
        let why = "the graph would replace the trace or the page; name another file with --dot";
        return Err(blame(why.into()));
    }
    let mut trace = Trace::open(file).map_err(blame)?;
    let layout = Layout::of(&mut trace).map_err(blame)?;
    let summary = Summary::of(&mut trace, &layout).map_err(blame)?;
    let graph = layout.has_tasks.then(|| Graph::of(&mut trace));
    let graph = graph.transpose().map_err(blame)?;
    if graph.is_none() && (dot.is_some() || args.question.is_asked()) {
        let why = "no call with data handles has succeeded in this trace, so it has no task graph \
                   to draw or replay; leave out --dot, --workers, --latency and --bandwidth";
        return Err(blame(why.into()));
    }
    let digest = (graph.as_ref()).map(|it| digest::of(it, &args.question));
    let page = page::render(
        &trace,
        &layout,
        &summary,
        graph.as_ref().zip(digest.as_deref()),
    );
    write(&output, |out| out.write_all(page.as_bytes()))?;
    if let Some((path, graph)) = dot.zip(graph.as_ref()) {
        write(path, |out| dot::write(graph, out))?;
    }

    let mut text = digest.map(|it| it + "\n").unwrap_or_default();
    for path in dot.into_iter().chain([&*output]) {
        if is_same_file(path, Path::new("/dev/stdout")) {
            return Ok(String::new());
        }
        if path.is_file() {
            text += &format!("{}\n", path.display());
        }
    }
    Ok(text)
}

fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), String> {
    let written = File::create(path).and_then(|file| {
        let mut out = BufWriter::new(file);
        fill(&mut out).and_then(|()| out.flush())
    });
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let id = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    id(a).is_some_and(|a| Some(a) == id(b))
}
