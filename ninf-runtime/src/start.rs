//! A program's first step: it becomes a client, or plays the part that it was started for.

use crate::{Client, Result};

/// Starts Ninf, as [`#[ninf_runtime::main]`](macro@crate::main) does. Call it first in `main`, or
/// first in a test. A routine calls it to start workers of its own.
///
/// Ninf starts workers and invoke servers by running this same program again. In those
/// processes `init` takes over and never returns, so whatever comes before it runs there too.
pub fn init() -> Result<Client> {
    init_after(|| {})
}

/// As [`init`], where `setup` runs first in the client and in each worker.
pub(crate) fn init_after(setup: impl FnOnce()) -> Result<Client> {
    take_over_if_asked(setup);
    Client::of_this_program()
}

/// The whole `main` of a program that only serves the routines linked into it.
///
/// Run by hand, it lists them and exits with status 2.
pub fn serve() -> ! {
    take_over_if_asked(|| {});
    eprintln!(
        "This is a Ninf server executable: a client starts it, through `ninf call`, the GridRPC API or `Site::with_program`. It serves:"
    );
    for entry in &crate::worker::own_interface().entries {
        for method in &entry.methods {
            eprintln!(
                "  {}({})",
                crate::Routine::new(entry, method),
                method.params_to_idl()
            );
        }
    }
    std::process::exit(2)
}

fn take_over_if_asked(setup: impl FnOnce()) {
    ninf_invoke::serve_if_asked();
    describe_if_asked();
    crate::agent::serve_if_asked();
    setup();
    crate::worker::serve_if_asked();
}

/// `ninf describe` names a file for the interface, since the program may print before `init`.
fn describe_if_asked() {
    // It runs only programs that hold this name, so the optimiser must leave the text whole.
    let Some(file) = std::env::var_os(std::hint::black_box("NINF_DESCRIBE_INTO")) else {
        return;
    };
    let description = crate::worker::own_interface().to_description();
    if let Err(error) = std::fs::write(&file, description) {
        eprintln!("ninf: cannot write {}: {error}", file.display());
        std::process::exit(1);
    }
    std::process::exit(0)
}
