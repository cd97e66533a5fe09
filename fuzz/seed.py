"""Adds the project's own samples to each target's corpus."""

import hashlib
import re
import struct
from collections.abc import Iterator
from pathlib import Path

FUZZ = Path(__file__).resolve().parent
ROOT = FUZZ.parent

JOB = b"""JOB_CREATE 1
hostname node
port 0
client_name desk
executable_path /bin/worker
backend NORMAL
count 2
staging false
argument a%20b
work_directory /home
environment A=b
redirect_enable true
stdout_file out
stderr_file err
status_polling 0
refresh_credential 0
queue_name short
ninf_secret key
ninf_escaping true
JOB_CREATE_END
"""
DESCRIPTION = (
    b'{"version":1,"entries":[{"module":"m","name":"f","kind":"class","methods":[{"name":"g",'
    b'"shrink":true,"params":[{"name":"n","mode":"in","type":"i64"},{"name":"a","mode":"out",'
    b'"type":"f64","shape":{"array":[{"size":"$0 2 *"},{"size":"$0 $0 neg 4 ?",'
    b'"range":{"start":"0","end":"$0","step":"2"}}]}}]}]}]}'
)
GREETINGS = [
    b'{"job":1,"index":0,"host":"h","pid":2,"address":"[::1]:9","relayed":false,"nonce":"00"}',
    b'{"nonce":"00","proof":"00"}',
    b'"00"',
    (
        b'{"Accepted":{"worker":1,"entry":"m/f","terms":{"compress":false,"max_size":9,'
        b'"interval":{"secs":5,"nanos":0}}}}'
    ),
]


def matches(files: str, pattern: bytes) -> Iterator[bytes]:
    for path in ROOT.glob(files):
        yield from re.findall(pattern, path.read_bytes(), re.DOTALL)


def idl() -> Iterator[bytes]:
    for folder in ["ninf-idl/tests", "tests", "examples"]:
        for text in matches(f"{folder}/**/*.idl", rb".+"):
            yield re.sub(rb"(?m)^#.*", b"", text)


def frames() -> Iterator[bytes]:
    yield DESCRIPTION
    yield from matches("ninf-runtime/src/client/machine/tests.rs", rb'r#"(\{.*?)"#')
    for kind, body in enumerate(GREETINGS, 1):
        yield struct.pack("<2sBBIQ", b"Nf", 1, kind, len(body), 0) + body
    # One sound call of each routine at each size, in the actions of `fuzzing/machines.rs`.
    for routine in range(6):
        for size in range(6):
            yield bytes([size, 0, routine, size]) + bytes.fromhex(
                "01 03 13 11 04 01 03 03 11 04"
            )


def invoke() -> Iterator[bytes]:
    yield JOB
    yield from matches("docs/*invoke-server*.md", rb"```\w*\n(.*?)```")
    yield b"CREATE_NOTIFY 1 S j\nSTATUS_NOTIFY j DONE ok\nNINF_EXIT_NOTIFY j 0 EXITED 1\n"
    yield b"NINF_OUTPUT_NOTIFY j 0 STDOUT a%0A\nSM\nfeature NINF_SECRET\nREPLY_END\nS\nF why\n"


def config() -> Iterator[bytes]:
    yield from matches("docs/*.md", rb"```toml\n(.*?)```")
    yield from matches("docs/*.md", rb"`([a-z+]+://[^`\s]+)`")
    yield from matches("docs/*.md", rb"```text\n(<.*?)```")
    yield from matches("ninf-runtime/src/config/ninfg/samples/*", rb".+")
    yield from matches("examples/*/ninf.toml", rb".+")
    yield from matches("ninf-runtime/src/config/tests.rs", rb'r#"(.*?)"#')


def journal() -> Iterator[bytes]:
    yield from matches("ninf-runtime/src/**/*.journal", rb".+")
    yield from matches("tests/c/e2e/*.journal", rb".+")


def npy() -> Iterator[bytes]:
    for dtype in ["|b1", "<f2", ">i4", "<f8", "<c16"]:
        for shape, count in [("()", 1), ("(3,)", 3), ("(2, 3)", 6), ("(0, 9)", 0)]:
            for order, version, length in [(False, 1, "H"), (True, 2, "I")]:
                text = f"{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': {shape}, }}\n"
                start = struct.pack(f"<6sH{length}", b"\x93NUMPY", version, len(text))
                yield start + text.encode() + b"\1" * (count * int(dtype[2:]))


def peer() -> Iterator[bytes]:
    for key in [1, 2]:
        yield b"n" * 32 + struct.pack("<QB", key, 1)
    # Forms of eight bytes, in postcard: bytes in two orders, text, a serde value and a file.
    forms = [
        "00 02 01 08 08 00",
        "04 02 02 02 04 08 00",
        "01 00 08 00",
        "02 00 08 00",
        "03 00 08 01 61",
    ]
    for form in forms:
        # The flags seal a descriptor or choose the disk. The answer is missing, bytes or a descriptor.
        for flags, answer in [(0, 0), (0, 1), (128, 1), (0, 2), (14, 2)]:
            yield bytes([flags]) + bytes.fromhex(form) + bytes([answer]) + bytes(8)


def mux() -> Iterator[bytes]:
    def frame(kind: int, stream: int, number: int = 0, body: bytes = b"") -> bytes:
        return struct.pack("<BII", kind, stream, number or len(body)) + body

    opening, data, ask, ack, end, stop = range(1, 7)
    yield (
        frame(data, 0, body=b"reply")
        + frame(ask, 0)
        + frame(ack, 0, 100)
        + frame(end, 0)
    )
    yield (
        frame(opening, 1, body=b"shell") + frame(data, 1, body=b"ls\n") + frame(end, 1)
    )
    yield b"".join(
        frame(opening, id, body=b"x") + frame(stop, id) for id in [1, 3, 5, 7]
    )
    yield frame(stop, 2) + frame(end, 2) + frame(ack, 2, 100) + b"Last login: today\n"


for samples in [idl, frames, invoke, config, journal, npy, peer, mux]:
    corpus = FUZZ / "corpus" / samples.__name__
    corpus.mkdir(parents=True, exist_ok=True)
    for sample in samples():
        (corpus / hashlib.sha1(sample).hexdigest()).write_bytes(sample)
