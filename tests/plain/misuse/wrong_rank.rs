use ninf_runtime::ndarray::{Array3, ArrayView2};
use ninf_runtime::ninf_remote;

#[ninf_remote]
fn trace(a: ArrayView2<f64>) -> f64 {
    a.diag().sum()
}

#[ninf_runtime::main]
fn main(client: ninf_runtime::Client) {
    let handle = client.site("local").unwrap().handle().unwrap();
    let _ = trace::remote(&handle, &Array3::<f64>::zeros((2, 2, 2)));
}
