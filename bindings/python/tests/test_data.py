"""Data handles."""

import copy
import itertools
import os
import signal
import subprocess
import sys

import ninf
import numpy as np
import pytest
from ninf import DataHandle
from waiting import eventually, holders, is_alive

GRID = np.arange(1200.0).reshape(30, 40)


@pytest.fixture(params=["handle", "pool"])
def target(request, site, kit):
    return site.handle(kit) if request.param == "handle" else site.pool(kit, 2)


def test_a_handle_stands_for_in_inout_and_out(target):
    given = GRID.copy()
    a, b = DataHandle(given), DataHandle.empty()
    given[:] = 0
    before = [a.copy(), copy.deepcopy(a)]
    assert target.number(a) is None
    assert target.number.submit(a).result() is None
    assert target.copy(a, B=b) is b
    assert target.traffic() == ninf.Traffic(GRID.nbytes, 0, 0, 0)
    assert (b.fetch() == 3 * GRID).all()
    assert target.traffic().fetched == b.info().traffic.fetched == GRID.nbytes
    assert (target.copy(a) == 3 * GRID).all()
    assert all((it.fetch() == GRID).all() for it in before)


def test_pending_results_are_passed_on_and_give_their_sizes(target, tmp_path):
    x = DataHandle(GRID)
    target.stall.defer(str(tmp_path), x)
    holders(tmp_path)
    for _ in range(5):
        x = target.copy.defer(x)
        target.number.defer(x)
    info = x.info()
    assert (info.shape, info.dtype, info.done) == ((30, 40), np.float64, False)
    assert repr(x) == "<ninf data handle: float64, (30, 40), persistent, pending>"
    (tmp_path / "go").touch()
    target.wait_deferred()
    assert x.info().done and x.info().copies == ["local"]
    assert target.traffic().fetched == 0
    assert (x.fetch() == 6 * GRID).all()


def test_a_deferred_call_gives_handles_to_what_a_call_gives(site, handle, served):
    count, twice = handle.bump.defer(1, 2.5)
    assert handle.bump.defer(count, twice).count is count
    assert [(it.fetch(), it.info().shape) for it in (count, twice)] == [
        (3, ()),
        (5, ()),
    ]
    assert type(count.fetch()) is int and count.copy().fetch() == 3
    assert handle.nothing.defer() is None
    assert handle.iota.defer(1).fetch().shape == (1,)
    assert handle.shout.defer("a").fetch() == "A"
    assert handle.reverse.defer(["a"]).fetch() == ["a"]
    assert handle.reverse(handle.reverse.defer(["a", None]), n=2) == ["a", None]
    assert handle.ask.defer(20, lambda x: x + 1).fetch() == 21

    rust = site.handle(served)
    particle = {"name": "p", "position": [1.0, 2.0], "charge": None}
    moved = rust.moved.defer(rust.moved.defer(particle, 1.0), DataHandle(0.5))
    assert moved.fetch() == particle | {"position": [2.5, 2.0]}
    table, text = rust.table.defer(2, DataHandle([True, False]))
    assert (table.fetch().tolist(), text.fetch()) == ([[1, 0], [2, 1]], "made")


def test_a_size_that_only_a_result_can_tell_is_waited_for(site, handle, served):
    x = site.handle(served).ramp.defer(1000)
    assert handle.dot(x, x) == sum(k * k for k in range(1000))


def test_the_modes(site, kit):
    pool = site.pool(kit, 2)
    for mode, times in ("volatile", 3), ("sticky", 1):
        a = DataHandle(GRID, mode=mode)
        for _ in range(3):
            pool.copy(a)
        assert (a.mode, a.info().traffic.sent) == (mode, times * GRID.nbytes)
    once = pool.copy.defer(GRID)
    once.mode = "volatile"
    assert (pool.copy(once) == GRID).all()
    with pytest.raises(ninf.DataLostError, match="volatile"):
        pool.copy(once)


def test_a_map_shares_a_handle_or_takes_one_for_each_call(site, kit):
    pool, x = site.pool(kit, 2), DataHandle(np.ones(1000))
    rows = (np.full(1000, k, float) for k in range(50))
    assert list(pool.dot.map(x, rows)) == [1000 * k for k in range(50)]
    assert x.info().traffic.sent == 8000
    places = [DataHandle.empty() for _ in range(3)]
    assert list(pool.iota.map(range(3), v=places)) == places
    assert [it.fetch().tolist() for it in places] == [[], [0], [0, 1]]
    with pytest.raises(ninf.ArgumentError, match="every call would write to `v`"):
        pool.iota.map(range(3), v=places[0])


def test_a_failure_reaches_dependants_and_the_wait(site, served):
    pool = site.pool(served, 2)
    last = pool.root.defer(pool.root.defer(-4.0))
    for wait in last.wait, last.fetch, pool.wait_deferred:
        with pytest.raises(ninf.RoutineError, match="-4 is negative"):
            wait()
    assert isinstance(last.info().error, ninf.RoutineError)
    pool.wait_deferred()


def test_a_deferred_callbacks_exception_fails_the_call(handle):
    answer = handle.ask.defer(0, lambda x: 1 // x)
    for wait in answer.fetch, handle.wait_deferred:
        with pytest.raises(ninf.CallbackError, match="ZeroDivisionError"):
            wait()


def test_lost_data_is_made_again_only_if_that_is_safe(site, kit):
    pool = site.pool(kit, 1)
    safe = pool.copy.options(repeatable=True).defer(GRID)
    unsafe = pool.copy.defer(GRID)
    pool.wait_deferred()
    os.kill(pool.pid(), signal.SIGKILL)
    assert (safe.fetch() == GRID).all()
    with pytest.raises(ninf.DataLostError, match="kit/copy"):
        unsafe.fetch()


def test_a_result_keeps_its_worker_until_it_or_its_site_goes(site, kit):
    def result(target):
        return target.pid(), target.copy.defer(GRID)

    pid, x = result(site.pool(kit, 1))
    assert (x.fetch() == GRID).all() and is_alive(pid)
    del x
    eventually(lambda: not is_alive(pid))

    pid, x = result(site.handle(kit))
    x.close()
    eventually(lambda: not is_alive(pid))
    with pytest.raises(ninf.ClosedError):
        x.fetch()

    kept = [result(site.pool(kit, 1)), result(site.handle(kit))]
    for _, x in kept:
        x.wait()
    site.close()
    for pid, x in kept:
        assert not is_alive(pid)
        with pytest.raises(ninf.DataLostError, match="closed"):
            x.fetch()


def test_data_passes_between_sites_that_were_opened_apart(handle, kit):
    with ninf.site("local") as other:
        for size in 100, 1000:
            x = handle.copy.defer(np.ones((size, size)))
            assert other.handle(kit).copy(x).sum() == size * size


@pytest.mark.parametrize("dtype", "?bBhHiIlLfdFD")
def test_numpy_reads_what_ninf_writes_and_ninf_what_numpy_writes(dtype, tmp_path):
    shapes = [(), (0, 3), (5,), (2, 3, 4)]
    for shape, order in itertools.product(shapes, "CF"):
        values = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
        np.save(tmp_path / "in.npy", np.asarray(values, order=order))
        for x in DataHandle.from_file(tmp_path / "in.npy"), DataHandle(values):
            assert (x.info().dtype, x.info().shape) == (dtype, shape)
            np.testing.assert_array_equal(x.fetch(), values)
            x.fetch_to(tmp_path / "out.npy")
            np.testing.assert_array_equal(
                np.load(tmp_path / "out.npy"), values, strict=True
            )


def test_a_sites_file_is_read_there_and_gives_its_sizes(site, handle, tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(GRID))
    GRID.tofile(tmp_path / "a.raw")
    there = site.options(work_directory=tmp_path)
    for a in (
        DataHandle.from_file("a.npy", site=there),
        DataHandle.from_file(tmp_path / "a.raw", float, GRID.shape, site=site),
    ):
        assert (handle.copy(a) == GRID).all()
        assert (a.info().shape, handle.traffic().sent) == (GRID.shape, 0)


def test_a_result_is_stored_and_loaded_by_another_process(site, handle, kit, tmp_path):
    stored = handle.copy.defer(GRID).store(site, tmp_path / "b.npy")
    assert stored.info().file == ("local", tmp_path / "b.npy")
    assert handle.traffic().fetched == 0
    site.close()
    stored.save(tmp_path / "b.ref")
    assert (np.load(tmp_path / "b.npy") == GRID).all()
    code = """
import ninf, sys
b = ninf.DataHandle.load("b.ref")
handle = ninf.site().handle(ninf.load(sys.argv[1]))
print(handle.copy(b).sum(), handle.traffic().sent, ninf.DataHandle.load("b.ref").fetch().sum())
"""
    command = [sys.executable, "-c", code, kit]
    said = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=60)
    assert said == f"{GRID.sum()} 0 {GRID.sum()}\n"


def test_a_site_with_no_worker_writes_and_reads_files(site, tmp_path):
    stored = DataHandle(GRID.T.astype(">f8")).store(site, tmp_path / "t.npy")
    stored.save(tmp_path / "t.ref")
    assert (DataHandle.load(tmp_path / "t.ref", site=site).fetch() == GRID.T).all()
    np.save(tmp_path / "t.npy", [1])
    with pytest.raises(ninf.FileError, match="has changed"):
        stored.fetch()


@pytest.mark.testbed
def test_a_file_over_ssh(kit, tmp_path):
    with ninf.site("ssh://plain") as site:
        DataHandle(GRID).store(site, tmp_path / "a.npy").save(tmp_path / "a.ref")
        pool, a = site.pool(kit, 2), DataHandle.load(tmp_path / "a.ref")
        pool.number.defer(a)
        assert (a.fetch() == 2 * GRID).all() and pool.traffic().sent == 0


def test_a_file_handle_stands_for_a_filename(site, handle, tmp_path):
    (tmp_path / "text").write_text("x" * 1234)
    for where in None, site:
        report = DataHandle.empty()
        handle.measure.defer(DataHandle.file(tmp_path / "text", site=where), report)
        assert (report.fetch(), report.info().kind) == (b"1234", "file")
        handle.measure(report, tmp_path / "length")
        assert (tmp_path / "length").read_text() == "4"


def test_misuse_is_explained_and_changes_nothing(site, handle, tmp_path):
    a, raw = DataHandle(GRID), tmp_path / "a.raw"
    GRID.tofile(raw)
    for words, misuse in [
        ("from_file", lambda: DataHandle(raw)),
        ("its `copy`", lambda: DataHandle(a)),
        ("cannot hold float16", lambda: DataHandle(np.ones(1, "f2"))),
        ("cannot hold object", lambda: DataHandle([None])),
        ("300 does not fit", lambda: DataHandle([300], "u1")),
        ("mask", lambda: DataHandle(np.ma.array([1], mask=True))),
        ("'sticky'", lambda: DataHandle([1], mode="stuck")),
        ("`shape`", lambda: DataHandle.from_file(raw, float, [-1])),
        (r"the shape \[7\]", lambda: DataHandle.from_file(raw, float, [7])),
        ("ninf.site", lambda: DataHandle.file(raw, site="local")),
        ("ninf.site", lambda: a.store(None, raw)),
        ("`store`", lambda: a.save(raw)),
        ("empty", lambda: DataHandle.empty().fetch()),
        ("empty", lambda: handle.copy(DataHandle.empty())),
        ("expected double", lambda: handle.copy(DataHandle([[1]]))),
        ("does not fit", lambda: handle.number(a, m=2)),
        ("pass a data handle", lambda: handle.number.defer(GRID.copy())),
        (
            "`IN int n`: it gives an array's size",
            lambda: handle.iota(DataHandle(1, "i4")),
        ),
        ("a callable", lambda: handle.ask(1, a)),
    ]:
        with pytest.raises(ninf.ArgumentError, match=words):
            misuse()
    for words, misuse in [
        ("`dtype`", lambda: DataHandle.from_file(raw)),
        ("absent", lambda: DataHandle.file(tmp_path / "absent")),
        ("absent", lambda: DataHandle.file(tmp_path / "absent", site=site).fetch()),
        ("not a saved data handle", lambda: DataHandle.load(raw)),
    ]:
        with pytest.raises(ninf.FileError, match=words):
            misuse()
    assert (handle.copy(a) == GRID).all()


def test_a_handle_does_not_pass_for_its_data():
    x = DataHandle(GRID)
    for use in [np.sum, np.asarray, bool, float, lambda x: x == 0, lambda x: GRID == x]:
        with pytest.raises(TypeError, match="fetch"):
            use(x)
    assert x in {x} and x != x.copy()


def test_a_relative_path_on_the_local_site_follows_the_client(
    site, kit, tmp_path, monkeypatch
):
    worker, x = site.handle(kit), DataHandle(GRID)
    worker.number(x)
    monkeypatch.chdir(tmp_path)
    x.store(site, "x.npy")
    assert (np.load(tmp_path / "x.npy") == x.fetch()).all()
