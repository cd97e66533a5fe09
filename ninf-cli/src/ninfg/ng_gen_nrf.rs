//! `ng_gen_nrf`: the files in which a Ninf-G client finds executables. `MODULE.mak` runs it.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;

use base64::Engine;
use ninf_idl::standalone::INTERFACE_COMMENT;
use ninf_runtime::model::{Entry, Interface, escape_xml};

use crate::installation::Installation;
use crate::server_executable::interface_of;

const USAGE: &str = "\
Usage: ng_gen_nrf MODULE EXECUTABLE...

Writes MODULE.HOST.nrf and MODULE.HOST.ngdef, which list the executables' entries.

Example:
  ninf build linalg.idl && ng_gen_nrf linalg linalg";

const NAMESPACES: &str = "http://ninf.apgrid.org/2006/12";

pub fn run(args: &[OsString]) -> Result<ExitCode, String> {
    let [module, programs @ ..] = args else {
        return Err(format!("name a module\n\n{USAGE}"));
    };
    let module = module.to_string_lossy();
    if module == "-h" || module == "--help" {
        println!("{USAGE}");
        return Ok(ExitCode::SUCCESS);
    }
    let mut entries = Vec::new();
    for program in programs {
        let path = std::path::absolute(program).map_err(|error| error.to_string())?;
        let text = (path
            .to_str()
            .filter(|text| !text.contains(char::is_control)))
        .ok_or_else(|| format!("{path:?} must be UTF-8 with no control character"))?;
        let found = interface_of(Path::new(program))?.entries.into_iter();
        entries.extend(found.map(|entry| (own_entry(&module, entry, program), text.to_owned())));
    }
    let host = super::facts::host_name()?;
    let ng_dir = Installation::for_ninfg()?.root;
    let nrf = nrf(&host, &ng_dir.to_string_lossy(), &entries);
    super::write_all(&[
        (format!("{module}.{host}.nrf"), nrf.into()),
        (
            format!("{module}.{host}.ngdef"),
            ngdef(&host, &entries).into(),
        ),
    ])?;
    Ok(ExitCode::SUCCESS)
}

/// The module's own entry, from its makefile, if `program` is another module's stub of that name.
fn own_entry(module: &str, found: Entry, program: &OsStr) -> Entry {
    if found.module == module {
        return found;
    }
    let makefile = std::fs::read_to_string(format!("{module}.mak")).unwrap_or_default();
    let descriptions = (makefile.lines()).filter_map(|line| line.strip_prefix(INTERFACE_COMMENT));
    let interfaces = descriptions.filter_map(|text| Interface::from_description(text).ok());
    let mut entries = interfaces.flat_map(|interface| interface.entries);
    let Some(mut own) = entries.find(|entry| entry.name == found.name) else {
        return found;
    };
    let (path, other) = (own.path(), found.path());
    let mut renamed = found;
    renamed.module.clone_from(&own.module);
    let signatures =
        |entry: &Entry| Vec::from_iter(entry.methods.iter().map(|it| entry.fingerprint(it)));
    if signatures(&own) != signatures(&renamed) {
        eprintln!(
            "warning: {} is now that of `{other}`, whose signature differs, so calls of `{path}` \
             will be refused; build each module in a folder of its own",
            program.display()
        );
    }
    (own.isolation, own.prints) = (renamed.isolation, renamed.prints);
    own
}

fn nrf(host: &str, ng_dir: &str, entries: &[(Entry, String)]) -> String {
    let mut text = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<nrf:NinfGRemoteInformation
 xmlns:nrf="{NAMESPACES}/NinfGRemoteInformation"
 xmlns:rei="{NAMESPACES}/RemoteExecutableInformation">
"#
    );
    for (entry, path) in entries {
        let [host, path, ng_dir] = [host, path, ng_dir].map(escape_xml);
        let (class, description) = (entry.to_ninfg_xml(), entry.to_description_xml());
        let _ = write!(
            text,
            "<rei:RemoteExecutableInformation>
<rei:hostName>{host}</rei:hostName>
<rei:path>{path}</rei:path>
<rei:ngdir>{ng_dir}</rei:ngdir>
{class}{description}</rei:RemoteExecutableInformation>
"
        );
    }
    text + "</nrf:NinfGRemoteInformation>\n"
}

fn ngdef(host: &str, entries: &[(Entry, String)]) -> String {
    let mut text = format!("HOST_INFO\nGridRPC-Hostname: {host}\nGridRPC-MpirunNoOfCPUs: 1\n");
    for (entry, path) in entries {
        let Entry { module, name, .. } = entry;
        let encode = |chunk| base64::engine::general_purpose::STANDARD.encode(chunk);
        let xml = entry.to_ninfg4_xml();
        let lines: Vec<_> = xml.as_bytes().chunks(45).map(encode).collect();
        let _ = write!(
            text,
            "
FUNCTION_INFO
GridRPC-Hostname: {host}
GridRPC-Funcname: {module}/{name}
GridRPC-Module: {module}
GridRPC-Entry: {name}
GridRPC-Path: {path}
GridRPC-Stub:: {}
",
            lines.join("\n ")
        );
    }
    text
}
