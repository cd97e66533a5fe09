import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import ninf
import pytest

IDL = """Module one;
Define value(OUT int *x) Required "value.o" Calls "C" value_of(x);
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "a b'$c"
    folder.mkdir()
    (folder / "one.idl").write_bytes(
        b"\xef\xbb\xbf" + IDL.replace("\n", "\r\n").encode()
    )
    (folder / "value.c").write_text(
        '#include "v.h"\nvoid value_of(int *x) { *x = V; }\n'
    )
    (folder / "v.h").write_text("#ifndef V\n#define V 1\n#endif\n")
    return folder


def test_a_build_is_kept_until_an_input_changes(site, project, monkeypatch):
    def load(**options):
        program = ninf.load(project / "one.idl", **options)
        return os.fspath(program), site.handle(program).value()

    first, old = load(), ninf.load(project / "one.idl")
    assert first[1] == 1 and load() == first
    assert load(define={"V": 7})[1] == 7
    assert [load(define={"V": it})[1] for it in (False, None)] == [0, 1]
    with monkeypatch.context() as patch:
        patch.setenv("CFLAGS", "-DV=8")
        assert load()[1] == 8
    Path(first[0]).parents[1].joinpath("manifest.json").write_text("{")
    (project / "v.h").write_text("#define V 2\n")
    assert load()[1] == 2
    assert site.handle(old).value() == 1
    assert sorted(it.name for it in project.iterdir()) == ["one.idl", "v.h", "value.c"]


def test_failures_say_where(project):
    (project / "value.c").write_text("void value_of(int *x) { *x = oops; }\n")
    with pytest.raises(ninf.BuildError, match=r"value\.c:1"):
        ninf.load(project / "one.idl")
    (project / "one.idl").write_text("Module one;\nDefine f(IN double a[n]) { }\n")
    with pytest.raises(ninf.BuildError, match=r"one\.idl:2"):
        ninf.load(project / "one.idl")
    with pytest.raises(ninf.FileError, match="two.idl"):
        ninf.load(project / "two.idl")
    with pytest.raises(ninf.FileError, match="server executable"):
        ninf.load(shutil.which("true"))


def test_a_cached_build_repeats_its_warnings(tmp_path):
    source = tmp_path / "noisy.idl"
    source.write_text("Module noisy;\nDefine f(OUT int *x) { *x = 1 / 0; }\n")
    for _ in range(2):
        with pytest.warns(UserWarning, match="division by zero"):
            ninf.load(source)


def test_a_header_that_hides_another_and_a_new_search_path_count(
    site, project, monkeypatch
):
    def value():
        return site.handle(ninf.load(project / "one.idl")).value()

    (project / "v.h").unlink()
    for number, name in enumerate(["first", "second"], 1):
        (project / name).mkdir()
        (project / name / "v.h").write_text(f"#define V {number}\n")
        monkeypatch.setenv("CPATH", str(project / name))
        assert value() == number
    (project / "v.h").write_text("#define V 3\n")
    assert value() == 3


def test_a_library_that_flags_find_counts(site, tmp_path, monkeypatch):
    idl = tmp_path / "m.idl"
    idl.write_text('Module m; Library "-lmine"; Define f(OUT int *r) Calls r = g();')
    monkeypatch.setenv("LDFLAGS", f"-L{tmp_path}/new -L {tmp_path}/old")
    for number, folder in enumerate(["old", "old", "new"]):
        (tmp_path / "g.c").write_text(f"int g(void) {{ return {number}; }}")
        script = f"mkdir -p {folder}; cc -c g.c; ar rc {folder}/libmine.a g.o"
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
        assert site.handle(ninf.load(idl)).f() == number


def test_ctrl_c_during_a_build_leaves_no_temporary_files(tmp_path):
    temporary, fifo = tmp_path / "tmp", tmp_path / "gate"
    temporary.mkdir()
    os.mkfifo(fifo)
    (tmp_path / "m.idl").write_text("Module m;\nDefine f() { }\n")
    # This compiler waits at the gate once the build has temporary files.
    compiler = tmp_path / "slow-cc"
    compiler.write_text(
        f'#!/bin/sh\n[ -z "$(ls -A "$TMPDIR")" ] || cat "{fifo}"\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    with (
        subprocess.Popen(
            ["env", "--default-signal=INT", "ninf", "build", "m.idl"],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(temporary), "CC": str(compiler)},
            start_new_session=True,
        ) as build,
        open(fifo, "w"),
    ):
        assert list(temporary.iterdir())
        os.killpg(build.pid, signal.SIGINT)
        build.wait()
    deadline = time.monotonic() + 60
    while list(temporary.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
