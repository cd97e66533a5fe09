//! `ninf describe`: what a server executable serves.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use ninf_runtime::model::{
    Backend, Distribution, Entry, EntryKind, Interface, Isolation, Method, Number, Order, Param,
    Role, Shape, Type,
};

use crate::agents::interface_of;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ninf describe ./routines")]
pub struct Args {
    /// The server executable, or agent://NAME
    #[arg(value_name = "EXE")]
    program: PathBuf,
    /// Print JSON instead of IDL
    #[arg(long)]
    json: bool,
}

pub fn run(client: &ninf_runtime::Client, args: Args) -> ExitCode {
    let text = match interface_of(client, &args.program) {
        Ok(interface) if args.json => interface.to_description() + "\n",
        Ok(interface) => to_idl(&interface),
        Err(error) => return crate::fail(error),
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => crate::fail(error),
        _ => ExitCode::SUCCESS,
    }
}

/// The interface with empty bodies.
pub fn to_idl(interface: &Interface) -> String {
    let mut parts = Vec::new();
    for entries in interface.entries.chunk_by(|a, b| a.module == b.module) {
        parts.push(format!("Module {};\n", entries[0].module));
        parts.extend(entries.iter().map(entry));
    }
    if parts.is_empty() {
        parts.push("/* This program serves nothing. */\n".to_owned());
    }
    parts.join("\n")
}

fn entry(entry: &Entry) -> String {
    let mut options = match entry.backend {
        Backend::Mpi => "Backend \"MPI\"\n",
        Backend::Blacs => "Backend \"BLACS\"\n",
        _ => "",
    }
    .to_owned();
    if entry.methods.iter().any(|method| method.shrink) {
        options += "Shrink \"yes\"\n";
    }
    options += &match (&entry.isolation, entry.kind) {
        (Some(Isolation::Declined), _) => "Isolate \"no\"\n".to_owned(),
        (Some(Isolation::Isolated(why)), EntryKind::Function) => {
            format!("/* Isolated on a pool: {}. */\n", why.replace('*', ""))
        }
        (Some(Isolation::Stateless), EntryKind::Function) => "/* Stateless. */\n".to_owned(),
        _ => String::new(),
    };
    let mut params = entry.methods.iter().flat_map(|method| &method.params);
    let note = match params.all(is_idl) {
        true => "",
        false => "/* This entry has types or shapes that Ninf-G's IDL lacks. */\n",
    };
    let (name, text) = (&entry.name, description(&entry.description));
    if let (EntryKind::Function, [only]) = (entry.kind, &entry.methods[..]) {
        let text = if text.is_empty() {
            description(&only.description)
        } else {
            text
        };
        return format!("{note}Define {}", method(name, only, &(text + &options)));
    }
    let mut members = String::new();
    for member in &entry.methods {
        if member.role == Role::Constructor {
            members += "/* A constructor. */\n";
        }
        members += "DefMethod ";
        members += &method(&member.name, member, &description(&member.description));
    }
    let members: String = members
        .lines()
        .map(|line| format!("    {line}\n"))
        .collect();
    format!("{note}DefClass {name}\n{text}{options}{{\n{members}}}\n")
}

fn method(name: &str, method: &Method, options: &str) -> String {
    let declare = |param: &Param| {
        let modifier = match param.distribution {
            Distribution::Allocate => "allocate ",
            Distribution::Broadcast => "broadcast ",
            _ => "",
        };
        modifier.to_owned() + &param.to_idl(&method.params)
    };
    let params: Vec<_> = method.params.iter().map(declare).collect();
    let cost = method.calc_order.as_ref();
    let cost = cost.map(|cost| format!("CalcOrder {}\n", cost.to_idl(&method.params)));
    let (params, cost) = (params.join(", "), cost.unwrap_or_default());
    format!("{name}({params})\n{options}{cost}{{ }}\n")
}

/// A line with the text as a string, if there is any.
fn description(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if c.is_ascii_control() => format!("\\{:03o}", u32::from(c)),
        _ => c.to_string(),
    };
    match text {
        "" => String::new(),
        _ => format!("\"{}\"\n", text.chars().map(escape).collect::<String>()),
    }
}

fn is_idl(param: &Param) -> bool {
    use Number::{C32, C64, F32, F64, I8, I16, I32, I64};
    let has_type = match &param.ty {
        Type::Callback(params) => params.iter().all(is_idl),
        Type::String | Type::File => true,
        Type::Number(number) => [I8, I16, I32, I64, F32, F64, C32, C64].contains(number),
        _ => false,
    };
    has_type
        && match param.shape {
            Shape::Scalar => !param.mode.is_returned() || param.ty == Type::File,
            Shape::Array(_) => param.order != Order::ColumnMajor && !param.has_length(),
            _ => false,
        }
}
