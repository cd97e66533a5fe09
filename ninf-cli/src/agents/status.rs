//! `ninf status` and `ninf top`: how runs, agents and this machine's pools are getting on.

use std::fmt::Write as _;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use ninf_runtime::agent::{Named, Overview, Status};
use ninf_runtime::{Client, Result};

use crate::http::Listener;
use crate::live::Page;

#[derive(clap::Args)]
pub struct Where {
    /// Also look on this site, for what other machines have started there
    #[arg(long, value_name = "SITE")]
    on: Vec<String>,
    /// Print JSON: a list, or an object for one run
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(after_help = "\
It lists the detached runs and the agents of this machine and of the sites that it has used, and the pools of your programs
here. An agent that has died is started again.

Examples:
  ninf status
  ninf status --json")]
pub struct Args {
    /// A run's id or an agent's URL, to see its workers, failures and output too
    run: Option<String>,
    #[command(flatten)]
    place: Where,
}

#[derive(clap::Args)]
#[command(
    after_help = "Ctrl-C ends it. Without a terminal it prints once.\n\nExample:\n  ninf top | cat"
)]
pub struct Top {
    /// Also look on this site, for what other machines have started there
    #[arg(long, value_name = "SITE")]
    on: Vec<String>,
    /// Serve a live page on this machine, and print its URL, which holds a secret
    #[arg(long)]
    web: bool,
    /// The page's port [default: any free one]
    #[arg(long, requires = "web")]
    port: Option<u16>,
}

pub fn run(client: &Client, Args { run, place }: Args) -> ExitCode {
    let Some(id) = run else {
        return list(client, &place, |_| true);
    };
    let status = match id.starts_with("agent://") {
        true => Named::find(client, &id).and_then(|it| it.status()),
        false => client.attach(&id).and_then(|it| it.status()),
    };
    status.map_or_else(crate::fail, |status| match place.json {
        true => print_json(&status),
        false => crate::print(table(&[status], true).as_bytes()),
    })
}

fn overview(client: &Client, sites: &[String]) -> Result<Overview> {
    (sites.iter()).try_fold(Overview::new(client), |all, it| {
        Ok(all.also(&client.site(it)?))
    })
}

/// The statuses, and the errors of the machines that cannot be reached.
fn look(overview: &mut Overview) -> (Vec<Status>, Vec<ninf_runtime::Error>) {
    let (found, errors): (Vec<_>, Vec<_>) = overview.look().into_iter().partition(Result::is_ok);
    (
        found.into_iter().flatten().collect(),
        errors.into_iter().filter_map(Result::err).collect(),
    )
}

pub fn list(client: &Client, place: &Where, is_wanted: fn(&Status) -> bool) -> ExitCode {
    let (mut all, errors) = match overview(client, &place.on) {
        Ok(mut overview) => look(&mut overview),
        Err(error) => return crate::fail(error),
    };
    all.retain(is_wanted);
    let printed = match place.json {
        true => print_json(&all),
        false => crate::print(table(&all, false).as_bytes()),
    };
    errors
        .into_iter()
        .fold(printed, |_, error| crate::fail(error))
}

pub fn top(client: &Client, args: Top) -> ExitCode {
    let mut overview = match overview(client, &args.on) {
        Ok(overview) => overview,
        Err(error) => return crate::fail(error),
    };
    if args.web {
        return serve_page(overview, args.port.unwrap_or(0)).unwrap_or_else(crate::fail);
    }
    loop {
        let (all, errors) = look(&mut overview);
        let text = table(&all, true)
            + &String::from_iter(errors.iter().map(|it| format!("\nerror: {it}\n")));
        let size = rustix::termios::tcgetwinsize(std::io::stdout());
        let Some(size) = size.ok().filter(|_| std::io::stdout().is_terminal()) else {
            return crate::print(text.as_bytes());
        };
        let [rows, columns] = [(size.ws_row, 24), (size.ws_col, 80)]
            .map(|(it, usual)| usize::from(if it == 0 { usual } else { it }));
        // Each line is drawn over the old one, so that the screen does not flicker.
        let line = |it: &str| String::from_iter(it.chars().take(columns - 1)) + "\x1b[K\n";
        let screen = String::from_iter(text.lines().take(rows - 1).map(line));
        crate::print(format!("\x1b[H{screen}\x1b[J").as_bytes());
        let _ = std::io::Write::flush(&mut std::io::stdout());
        std::thread::sleep(Duration::from_secs(1));
    }
}

fn serve_page(mut overview: Overview, port: u16) -> std::result::Result<ExitCode, String> {
    let listener = Listener::bind(port)?;
    let page = Page::start(&listener.base(), "ninf top", "", move || overview.look());
    let page = page.map_err(|error| format!("cannot start a thread: {error}"))?;
    Ok(listener.serve(Box::leak(Box::new(page))))
}

fn print_json(value: &impl serde::Serialize) -> ExitCode {
    serde_json::to_string_pretty(value)
        .map_or_else(crate::fail, |it| crate::print((it + "\n").as_bytes()))
}

fn done(status: &Status) -> String {
    status.tasks.map_or_else(
        || status.done.to_string(),
        |all| format!("{} of {all}", status.done),
    )
}

pub fn time_left(status: &Status) -> Option<String> {
    Some(
        match status
            .seconds_left
            .filter(|it| *it > 0 && !status.state.is_over())?
        {
            seconds @ ..100 => format!("{seconds} s"),
            seconds @ 100..6000 => format!("{} min", (seconds + 30) / 60),
            seconds => format!("{:.1} h", seconds as f64 / 3600.0),
        },
    )
}

fn size(bytes: u64) -> String {
    match bytes {
        0 => "-".to_owned(),
        1..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// A run's progress in one line.
pub fn progress(status: &Status) -> String {
    let mut line = format!("{}, {} done", status.state, done(status));
    (status.failed > 0).then(|| write!(line, ", {} failed", status.failed));
    time_left(status).map(|it| write!(line, ", {it} left"));
    line
}

/// A line for each, and under it what it waits for. `is_full` adds its workers, failures and output.
fn table(all: &[Status], is_full: bool) -> String {
    if all.is_empty() {
        return "nothing is running, and no results are kept\n".to_owned();
    }
    let heading = [
        "ID", "STATE", "DONE", "FAILED", "LEFT", "WORKERS", "SIZE", "SITE", "WORK",
    ]
    .map(String::from);
    let cells = |it: &Status| {
        let left = time_left(it).unwrap_or("-".to_owned());
        [
            it.id.clone(),
            it.state.to_string(),
            done(it),
            it.failed.to_string(),
            left,
            it.started.to_string(),
            size(it.bytes),
            it.site.clone(),
            it.work.clone(),
        ]
    };
    let rows = Vec::from_iter([heading].into_iter().chain(all.iter().map(cells)));
    let width = |at: usize| {
        rows.iter()
            .map(|it| it[at].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; 9] = std::array::from_fn(width);
    let mut text = String::new();
    for (row, status) in rows
        .iter()
        .zip([None].into_iter().chain(all.iter().map(Some)))
    {
        let line = String::from_iter(
            row.iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}  ")),
        );
        text += &(line.trim_end().to_owned() + "\n");
        let mut add = |label: &str, line: &str| {
            text += &format!("    {label}{}\n", line.replace('\n', "\n      "))
        };
        let Some(status) = status else { continue };
        (!status.reason.is_empty()).then(|| add("", &status.reason));
        (status.waiting.iter()).for_each(|(why, count)| add(&format!("{count} waiting: "), why));
        if is_full {
            if !status.state.is_over() {
                add(
                    "",
                    &format!("driven by process {} on {}", status.pid, status.host),
                );
            }
            status.workers.iter().for_each(|it| add("", it));
            (status.cancelled > 0).then(|| add("", &format!("{} cancelled", status.cancelled)));
            status.failures.iter().for_each(|it| add("failed: ", it));
            status.losses.iter().for_each(|it| add("lost: ", it));
            status.output.iter().for_each(|it| add("", it));
        }
    }
    // Names and messages come from users' code, and must not act on the terminal.
    text.replace(|it: char| it.is_control() && it != '\n', " ")
}
