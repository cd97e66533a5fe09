//! Compiles the routines that are measured.

fn main() {
    ninf_idl::compile("bench.idl");
    // This is a module of its own, since a module that has state is isolated on a pool.
    ninf_idl::compile("peer.idl");
}
