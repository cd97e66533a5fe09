"""What a task sees, which build runs it, and what a close does with deferred calls."""

import shutil
import subprocess
import sys
from pathlib import Path

import ninf
import numpy as np
import pytest

IDL = """Module m;
Globals {
    #include <stdio.h>
    #include <unistd.h>
}
Define build(OUT int *number) { *number = NUMBER; }
Define write(IN int micros, IN string text, OUT filename to) {
    usleep(micros);
    FILE *file = fopen(to, "w");
    fputs(text, file);
    fclose(file);
}
Define first(IN int n, IN double x[n], OUT double *r) { *r = x[0]; }
DefClass box {
    DefState { int held; }
    DefMethod set(IN int v) { held = v; }
    DefMethod get(OUT int *v) { usleep(2000); *v = held; }
}
"""


@pytest.fixture(scope="module")
def builds(tmp_path_factory: pytest.TempPathFactory) -> list[ninf.Program]:
    path = tmp_path_factory.mktemp("builds") / "m.idl"
    path.write_text(IDL)
    return [ninf.load(path, define={"NUMBER": str(it)}) for it in (1, 2)]


def test_a_call_on_every_worker_overtakes_no_task(
    site: ninf.Site, builds: list[ninf.Program]
) -> None:
    pool, futures = site.pool(builds[0].box, 2), []
    for value in 1, 2, 3:
        pool.set.options(on_every_worker=True)(value)
        futures += [pool.get.submit() for _ in range(9)]
    assert [it.result() for it in futures] == [1] * 9 + [2] * 9 + [3] * 9


def test_a_sites_executable_is_used(builds: list[ninf.Program], tmp_path: Path) -> None:
    shutil.copy(builds[1], tmp_path / "there")
    config = tmp_path / "ninf.toml"
    config.write_text("[sites.own]\nurl = 'local'\nexecutable = 'there'")
    with ninf.site("own", config=config) as own, ninf.site("local") as local:
        assert own.handle(builds[0]).build() == own.pool(builds[0], 1).build() == 2
        assert local.pool(builds[0], 1, at_most=0, also=[own]).build() == 2


@pytest.mark.parametrize("least", [0, 1])
def test_a_pool_keeps_its_build(
    site: ninf.Site, builds: list[ninf.Program], tmp_path: Path, least: int
) -> None:
    path = tmp_path / "m"
    shutil.copy(builds[0], path)
    program = ninf.load(path)
    pool = site.pool(program, 1, least=least)
    # A file can be overwritten in place only while no worker runs it.
    if least:
        path.unlink()
    shutil.copy(builds[1], path)
    assert (pool.build(), site.pool(program, 1).build()) == (1, 2)


def test_a_sites_file_is_never_read_as_it_is_later(
    site: ninf.Site, builds: list[ninf.Program], tmp_path: Path
) -> None:
    with pytest.raises(ninf.FileError, match="x.npy"):
        ninf.DataHandle.from_file(tmp_path / "x.npy", site=site)
    np.save(tmp_path / "x.npy", np.ones(1000))
    x = ninf.DataHandle.from_file(tmp_path / "x.npy", float, [1000], site=site)
    np.save(tmp_path / "x.npy", np.zeros(1000))
    with pytest.raises(ninf.FileError, match="has changed"):
        site.pool(builds[0], 1).first(x)


@pytest.mark.parametrize("target", ["site.pool(m, 1)", "site.handle(m)"])
@pytest.mark.parametrize(
    ("micros", "end", "words"),
    [
        (10**5, "", ""),
        (10**5, "it.close(); os._exit(0)", ""),
        (10**5, "site.close(); os._exit(0)", ""),
        (10**9, "del it", "dropped 1 deferred call of m/write"),
        (10**9, "1 / 0", "dropped 1 deferred call of m/write"),
        (10**9, "with site: 1 / 0", "dropped 1 deferred call of m/write"),
    ],
)
def test_an_end_waits_for_deferred_calls_or_names_them(
    builds: list[ninf.Program],
    tmp_path: Path,
    target: str,
    micros: int,
    end: str,
    words: str,
) -> None:
    code = f"""
import ninf, os, sys
m, site = ninf.load(sys.argv[1]), ninf.site("local").options(timeouts=ninf.Timeouts(grace=0.1))
it = {target}
it.write.defer({micros}, "done", "out")
{end}
"""
    command = [sys.executable, "-c", code, str(Path(builds[0]))]
    run = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False
    )
    if words:
        assert run.stderr.count(words) == 1, run.stderr
    else:
        assert (run.stderr, (tmp_path / "out").read_text()) == ("", "done")


def test_a_close_raises_an_error_that_nobody_collected(
    site: ninf.Site, builds: list[ninf.Program], tmp_path: Path
) -> None:
    pool = site.pool(builds[0], 1)
    pool.write.options(timeout=0.05).defer(10**9, "", tmp_path / "out")
    with pytest.raises(ninf.CallTimeoutError, match="m/write"):
        pool.close()
    pool = site.pool(builds[0], 1)
    pool.write.defer(10**9, "", tmp_path / "out")
    pool.cancel_deferred()
    pool.close()
