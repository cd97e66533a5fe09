use ninf_runtime::{Data, ninf_remote};

#[derive(Data)]
struct Options {
    steps: u32,
}

#[ninf_remote]
fn steps(options: &Options) -> u32 {
    options.steps
}

fn main() {}
