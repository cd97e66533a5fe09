use ninf_runtime::ninf_remote;

struct Walk(i64);

#[ninf_remote(checkpoint)]
impl Walk {
    fn new() -> Self {
        Self(0)
    }
}

fn main() {}
