//! The entry point of the `idl` target in `fuzz/`.

use std::path::Path;

use ninf_model::Interface;

use crate::binding::{Definition, Site};
use crate::diagnostics::Diagnostics;
use crate::emit_c::Routine;
use crate::emit_rust::Server;
use crate::preprocess::Source;
use crate::{Dialect, Report, check, emit_c, emit_rust, parse};

/// Runs every pass but the preprocessor and the C compiler, in both dialects.
pub fn compile(text: &[u8]) {
    for dialect in [Dialect::NinfG, Dialect::OmniRpc] {
        let (source, mut diagnostics) = (Source::of(text), Diagnostics::default());
        let statements = parse::parse(&source.text, dialect, &mut diagnostics);
        let program = check::check(
            &statements,
            (&source.text, "/".as_ref()),
            dialect,
            &mut diagnostics,
        );
        let report = Report::new(&source, &diagnostics, None);
        if report.errors() > 0 {
            assert!(!report.to_string().is_empty());
            continue;
        }
        // A program would panic at its start on a description that it cannot read.
        let description = program.interface.to_description();
        let read = Interface::from_description(&description).expect("our own description");
        assert_eq!(read.to_description(), description);

        let (symbol, folder) = ("module", Path::new("out"));
        for unit in emit_c::units(&program, &source, symbol, folder, true) {
            let bind = |routine: &Routine| {
                let (method, code, call) = (routine.method, routine.code, routine.call()?);
                let site = Site {
                    method,
                    code,
                    call,
                    is_declared: false,
                };
                Some(site.bind(&Definition::Unknown {
                    symbol: call.name.clone(),
                }))
            };
            let bindings: Result<Vec<_>, _> = unit
                .routines
                .iter()
                .map(|it| bind(it).transpose())
                .collect();
            bindings.map(|bindings| unit.text(&bindings)).ok();
        }
        emit_c::table(
            &program,
            &source,
            (symbol, folder),
            &Default::default(),
            &Default::default(),
        );
        let links = Vec::new();
        emit_rust::module(
            &program,
            Some(&Server {
                symbol,
                links,
                characters: Default::default(),
            }),
        );
        emit_rust::module(&program, None);
    }
}
