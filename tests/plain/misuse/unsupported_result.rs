use ninf_runtime::ninf_remote;

#[ninf_remote]
fn open() -> std::io::Result<std::fs::File> {
    std::fs::File::open("data")
}

fn main() {}
