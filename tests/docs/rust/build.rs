//! Compiles the routines that the manual calls, and cuts out its Rust excerpts for `src/excerpts.rs`.

use std::io::Write;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;
use std::{env, fs};

fn main() {
    ninf_idl::compile("../given/linalg.idl");
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    println!("cargo::rerun-if-changed=../../../README.md");
    let readme = fs::read_to_string("../../../README.md").unwrap();
    let (_, block) = readme.split_once("```c tally.idl\n").unwrap();
    let file = fs::File::create(out.join("tally.idl")).unwrap();
    (&file)
        .write_all(block.split("```").next().unwrap().as_bytes())
        .unwrap();
    // Cargo would take a file that is newer than the build's start for a change.
    file.set_modified(UNIX_EPOCH).unwrap();
    ninf_idl::compile(out.join("tally.idl"));
    for page in ["calls.md", "failures.md", "pools.md"] {
        let path = format!("../../../docs/{page}");
        println!("cargo::rerun-if-changed={path}");
        let text = fs::read_to_string(path).unwrap();
        let blocks = text.split("```rust,ignore\n").skip(1);
        let code: String = blocks.filter_map(|it| it.split("```").next()).collect();
        fs::write(out.join(page), format!("{{\n{code}}}\n")).unwrap();
    }
}
