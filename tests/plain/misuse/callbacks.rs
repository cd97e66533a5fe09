use ninf_runtime::ninf_remote;

#[ninf_remote]
fn awaiting(_progress: impl AsyncFnMut(u32)) {}

#[ninf_remote]
fn perhaps(_progress: Option<impl FnMut(u32)>) {}

#[ninf_remote]
fn boxed(_progress: Box<dyn FnMut(u32)>) {}

fn main() {}
