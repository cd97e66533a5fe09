//! Whose `dcomplex` and `scomplex` an OmniRPC module has.

use support::*;

#[test]
fn a_module_has_its_own_complex_types_or_ours() {
    let project = Project::new();
    project.write("outer.h", "#include <inner.h>\n");
    project.write(
        "deep/inner.h",
        "typedef struct { char re, im; } dcomplex;\n",
    );
    project.write("uses.h", "static dcomplex one = 1;\n");
    for (start, size, expected) in [
        ("", "sizeof(dcomplex) + sizeof(scomplex)", 24),
        (
            "Globals { typedef struct pair { short re, im; } *pointer, dcomplex; }",
            "sizeof(dcomplex) + sizeof(scomplex)",
            12,
        ),
        ("Globals {\n#define scomplex char\n}", "sizeof(scomplex)", 1),
        (
            "Globals { typedef struct { dcomplex z, w; } two; typedef dcomplex alias; }",
            "sizeof(two) + sizeof(alias)",
            48,
        ),
        (
            "CompileOptions \"-Ideep\";\nGlobals {\n#include \"outer.h\"\n}",
            "sizeof(dcomplex)",
            2,
        ),
        ("Globals {\n#include \"uses.h\"\n}", "sizeof one", 16),
        ("Define g(IN dcomplex z[2]) { }", "1", 1),
    ] {
        let entry = format!("Define f(OUT int n[]) {{ *n = {size}; }}");
        project.write("m.idl", format!("Module m;\n{start}\n{entry}\n"));
        let printed = project.run("ninf build --dialect omnirpc m.idl >&2; ninf call m f");
        assert_eq!(printed, format!("{{\"n\": {expected}}}\n"), "{start}");
    }
}
