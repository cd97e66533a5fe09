import inspect
import os
import pydoc
import queue
import re
import subprocess
import sys

import ninf
import pytest
from waiting import eventually, holders, is_alive


def test_objects_keep_their_own_state(site, kit):
    first, second = site.objects(kit.tally, 2)
    assert [first.add(2), second.add(5), first.add(x=1)] == [2, 5, 3]
    assert first.close() == 3
    ninf.Handle.close(first)
    with pytest.raises(ninf.ClosedError):
        first.add(1)


def test_constructors(site, served):
    assert site.object(served.Scale(3)).apply(2) == 6
    assert site.object(served.Scale.inverse(divisor=4)).apply(2) == 0.5
    assert list(site.pool(served.Scale(2), 2).apply.map(range(50))) == list(
        range(0, 100, 2)
    )
    with pytest.raises(ninf.ArgumentError, match="`factor` is missing"):
        site.object(served.Scale)
    with pytest.raises(ninf.PanicError, match="no factor"):
        site.object(served.Scale(0))


def test_functions_that_share_a_name(site, served):
    handle = site.handle(served)
    assert [handle[f"served::{it}/twin"]() for it in ("first", "second")] == [1, 2]
    with pytest.raises(ninf.UnknownEntryError, match="first/twin"):
        handle.twin()


def test_workers_end_with_their_site_or_their_last_reference(kit):
    with ninf.site() as site:
        pid = site.handle(kit).pid()
        eventually(lambda: not is_alive(pid))
        kept = [site.handle(kit), site.options(env={"A": "b"}).pool(kit, 1)]
        pids = [it.pid() for it in kept]
        assert all(map(is_alive, pids))
    assert not any(map(is_alive, pids))
    for use in kept[0].pid, kept[1].pid, lambda: site.handle(kit):
        with pytest.raises(ninf.ClosedError):
            use()


def test_a_site_ends_workers_that_only_a_call_refers_to(site, kit, tmp_path):
    (tmp_path / "free").mkdir()
    (tmp_path / "free/go").touch()
    future = site.handle(kit).hold.submit(str(tmp_path), 1)
    results = site.pool(kit, 1).hold.map([str(tmp_path / "free"), str(tmp_path)], 1)
    next(results)
    pids = holders(tmp_path, 2)
    site.close()
    assert not any(map(is_alive, pids))
    for wait in future.result, results.__next__:
        with pytest.raises(ninf.ClosedError):
            wait()


def test_a_finished_future_or_map_keeps_no_worker(site, kit):
    future = site.handle(kit).pid.submit()
    eventually(lambda: not is_alive(future.result()))
    pool = site.pool(kit, 1)
    pid, results = pool.pid(), pool.square.map([2])
    del pool
    assert list(results) == [4]
    eventually(lambda: not is_alive(pid))


def test_a_site_from_a_file_with_a_hook(kit, tmp_path):
    (tmp_path / "sites.toml").write_text('[sites.mine]\nurl = "local"\n')
    heard = queue.Queue()
    with ninf.site("mine", config=tmp_path / "sites.toml") as site:
        site.options(output=lambda *piece: heard.put(piece)).handle(kit).say("hi")
        assert heard.get(timeout=60) == ("mine:1", False, b"hi\n")


def test_help_and_completion(site, kit, handle):
    def shown(thing):
        return pydoc.render_doc(thing, renderer=pydoc.plaintext)

    signature = "(A, *, m=None, n=None, B=None)"
    assert str(inspect.signature(handle.copy)) == signature
    for thing in handle.copy, handle, kit.copy, kit:
        for words in signature[1:], "Copies a matrix.", "OUT double B[m][n]":
            assert words in shown(thing)
    tally = site.object(kit.tally)
    for thing in tally, kit.tally:
        assert "Keeps a sum." in shown(thing) and "Adds to the sum." in shown(thing)
    assert {"copy", "tally"} <= set(dir(kit))
    assert "copy" in dir(handle) and "add" in dir(tally) and "copy" not in dir(tally)


@pytest.mark.testbed
def test_a_wait_in_the_queue_shows_on_a_terminal(kit, tmp_path):
    program = f"""
import ninf
site = ninf.site("slurm").options(walltime="2h", memory="1G", directives=["--hold"])
site.handle(ninf.load({os.fspath(kit)!r})).pid()
"""
    screen, terminal = os.openpty()
    environment = {**os.environ, "HOME": str(tmp_path)}
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stderr=terminal, env=environment) as client:
        try:
            with open(screen) as shown:
                line = shown.readline()
            job = re.search(r"job (\d+) is pending: .*JobHeld", line)[1]
            query = ["squeue", "-h", "-j", job, "-o", "%l %m %j"]
            listed = subprocess.check_output(query, text=True)
            assert listed.startswith("2:00:00 1G kit-ninf-")
        finally:
            client.kill()
            os.close(terminal)
