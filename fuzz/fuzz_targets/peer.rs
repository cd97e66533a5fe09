#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| ninf_runtime::fuzzing::peer(data));
