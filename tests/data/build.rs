//! Compiles the IDL files that the tests call.

fn main() {
    ninf_idl::compile("matrices.idl");
    ninf_idl::compile("native.idl");
    ninf_idl::compile("../idl/shrink.idl");
}
