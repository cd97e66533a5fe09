//! Gives any bytes to both ends of a transfer between workers, for the `peer` target in `fuzz/`.

use std::fs::File;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

use super::serve::Server;
use super::{BYTES, DESCRIPTOR, MISSING, NAME_LEN, Request, dial};
use crate::data::Buffer;
use crate::os::files::Scratch;
use crate::store::body::{Body, Item};
use crate::store::request::{Pulled, decode};
use crate::store::{Form, Items, Kind};
use crate::transport::{Link, Socket};

const NAME: [u8; NAME_LEN] = [b'n'; NAME_LEN];
const STORED: &[u8] = b"stored";
/// A worker makes room for what its own client announces, so a bigger form would find nothing.
const MOST_BYTES: u64 = 2 << 20;

/// The bytes are a request. They are also a byte of flags, a [`Form`], and the answer to a request.
pub(crate) fn exercise(bytes: &[u8], scratch: &Scratch) {
    serve(bytes);
    if let Some((&flags, rest)) = bytes.split_first()
        && let Ok((form, answer)) = decode::<Form>(rest)
        && let Ok(form) = form.checked()
        && form.bytes <= MOST_BYTES
    {
        pull(form, answer, flags, scratch);
    }
}

/// A server gives out its one item only for its own name and the item's key.
fn serve(request: &[u8]) {
    let mut stored = Items::default();
    let form = Form::new(Kind::Serde, Vec::new(), STORED.len() as u64);
    stored.insert(
        1,
        Item::new(form, Body::Heap(Buffer::from_vec(STORED.to_vec()))),
    );
    let server = Server {
        name: String::from_utf8_lossy(&NAME).into_owned(),
        stored: Arc::new(Mutex::new(stored)),
    };
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(request).unwrap();
    ours.shutdown(Shutdown::Write).unwrap();
    let _ = server.answer_local(theirs);
    let mut answer = Vec::new();
    // A server that leaves bytes unread resets the connection, after its answer.
    let _ = std::io::Read::read_to_end(&mut ours, &mut answer);
    let expected = match request.strip_prefix(&NAME).and_then(<[u8]>::first_chunk) {
        Some([1, 0, 0, 0, 0, 0, 0, 0, _]) => [&[BYTES], STORED].concat(),
        Some(_) => vec![MISSING],
        None => Vec::new(),
    };
    assert_eq!(answer, expected);
}

/// What is stored has exactly the form's length, and the bytes that the peer sent.
fn pull(form: Form, answer: &[u8], flags: u8, scratch: &Scratch) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let mut peer = Socket::unix(theirs).unwrap();
    let content = answer.get(1..).unwrap_or_default();
    if answer.first() == Some(&DESCRIPTOR) {
        let mut file = File::from(memfd_create("fuzz", MemfdFlags::ALLOW_SEALING).unwrap());
        file.write_all(content).unwrap();
        fcntl_add_seals(&file, SealFlags::from_bits_truncate(u32::from(flags & 15))).unwrap();
        peer.enclose(file.into());
    }
    peer.write([answer, &[]]).unwrap();
    rustix::net::shutdown(peer.socket(), rustix::net::Shutdown::Write).unwrap();
    let request = Request {
        server: NAME,
        key: 1,
        takes_descriptor: true,
    };
    let answer = dial::ask_locally(ours, &request);
    let (pulled, body) = dial::receive(answer, &form, flags >= 128, scratch).unwrap();
    assert_eq!(
        body.is_some(),
        matches!(pulled, Pulled::Copied | Pulled::Shared)
    );
    if let Some(body) = body {
        let buffer = Item::new(form.clone(), body).copy().unwrap();
        assert_eq!(buffer.bytes(), &content[..form.bytes as usize]);
        let _ = form.join(buffer);
    }
}
