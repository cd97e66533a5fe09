"""Groups of objects, and checkpoints."""

import concurrent.futures
import json
import subprocess
import sys
import threading

import ninf
import numpy as np
import pytest


@pytest.fixture
def group(site, served):
    return site.objects([served.Tally(start) for start in (1.0, 2.0, 3.0)])


def test_a_method_runs_on_all_with_the_same_or_their_own_arguments(group):
    x = np.array([1.0, 2.0])
    assert group.add(x, None) == [4, 5, 6]
    assert group.add.each(x, weights=[[1, 0], None, [0, 0]]) == [5, 8, 6]
    out = np.zeros((3, 2))
    group.fill.each(out)
    assert out[:, 1].tolist() == [5, 8, 6]
    assert group[1:].add.options(timeout=60)(x, None) == [11, 9]
    with pytest.raises(ninf.ArgumentError, match="every call would write to `x`"):
        group.fill(x)
    with pytest.raises(ninf.ArgumentError, match="3 members.*got 2"):
        group.fill.each(out[:2])


def test_callbacks_run_on_this_thread_while_all_members_run(group):
    seen = {}

    def go_on(value):
        seen[value] = threading.current_thread()
        return len(seen) < 3

    group["count"](go_on)
    assert seen == dict.fromkeys([1, 2, 3], threading.current_thread())
    with pytest.raises(ZeroDivisionError):
        group["count"](lambda value: 1 / (value - 2) > 9)


def test_a_group_goes_back_to_its_checkpoint(site, served, group, tmp_path):
    group.checkpoint().write(tmp_path / "saved")
    group.add([10.0], None)
    with pytest.raises(ninf.RestoredError, match="(?s)whole group.*SIGABRT"):
        group[1].crash()
    assert group.add([0.0], None) == [1, 2, 3]

    saved = ninf.Checkpoint.read(tmp_path / "saved")
    with site.restore_group(served.Tally, saved) as again:
        assert again.add([1.0], None) == [2, 3, 4]
    with pytest.raises(ninf.ArgumentError, match="not of"):
        site.restore_group(served.Scale, saved)


def test_one_object_is_saved_and_restored(site, served):
    tally = site.object(served.Tally(1.0))
    saved = tally.checkpoint()
    tally.add([1.0], None)
    tally.rollback()
    assert (
        tally.add([0.0], None)
        == site.restore(served.Tally, saved).add([0.0], None)
        == 1
    )


def test_the_command_takes_and_prints_absent_values(served, tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "ninf", words[0], served, "shift", *words[1:]]
        return subprocess.run(
            command, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    assert run("call", "x=[1]", "by=2") == '{"x": [3.0]}\n'
    assert run("call", "x=[1]", "by=null") == '{"x": [2.0]}\n'
    assert run("call") == '{"x": null}\n'
    (tmp_path / "in.csv").write_text("x,by\n[1],2\n[1],\n,5\n")
    run("map", "--params", tmp_path / "in.csv", "--out", tmp_path / "out.jsonl")
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [list(row.values())[2] for row in rows] == [[3], [2], None]


def test_a_loss_that_only_an_unread_future_knows_fails_the_next_call(site, served):
    tally = site.object(served.Tally(1.0))
    tally.checkpoint()
    concurrent.futures.wait([tally.crash.submit()])
    with pytest.raises(ninf.RestoredError):
        tally.add([1.0], None)
    assert isinstance(tally.crash.submit().exception(), ninf.RestoredError)
    assert tally.add([1.0], None) == 2


def test_an_option_that_python_cannot_tell_from_none_is_refused(site, served):
    handle = site.handle(served)
    assert (handle.nest(0), handle.nest(2)) == (None, 2)
    with pytest.raises(ninf.Error, match=r"Some\(None\)"):
        handle.nest(1)
