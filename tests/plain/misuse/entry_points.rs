#[ninf_runtime::ninf_test]
fn two(_: ninf_runtime::Client, _: u32) {}

#[ninf_runtime::main]
async fn main() {}
