import itertools
import re

import ninf
import numpy as np
import pytest
from waiting import holders


@pytest.fixture
def pool(site, kit):
    return site.pool(kit, workers=2)


def test_a_map_is_in_order_and_lazy(pool):
    assert list(pool.square.map(x=range(10_000))) == [x * x for x in range(10_000)]
    endless = pool.square.map(itertools.count())
    assert list(itertools.islice(endless, 3)) == [0, 1, 4]
    assert dict(pool.square.map([3, 4]).as_completed()) == {0: 9, 1: 16}
    assert list(pool.square.map([])) == []


def test_brief_tasks_keep_their_own_results_in_batches(pool):
    sizes = [3] * 5000 + [2, 200, 0] + [3] * 5000
    counted = [it.tolist() for it in pool.iota.map(sizes)]
    assert counted == [list(range(n)) for n in sizes]
    bumped = pool.bump.map(range(10_000), 0.5)
    assert list(bumped) == [(k + 1, 1.0) for k in range(10_000)]
    words = [[str(k), None] for k in range(10_000)]
    assert list(pool.reverse.map(words)) == [it[::-1] for it in words]
    results = list(pool.deref.map(range(9001, -999, -1)).return_exceptions())
    assert "SIGSEGV" in str(results.pop(9000))
    assert results == [k for k in range(9001, -999, -1) if k != 1]


def test_a_crash_makes_no_brief_task_print_twice(site, kit, capfd):
    rows = range(9001, -999, -1)
    with site.pool(kit, 2) as pool:
        results = list(pool.noisy.map(rows).return_exceptions())
    assert [it for it in results if isinstance(it, int)] == [k for k in rows if k != 1]
    printed = re.findall(r"<(-?\d+)>", "".join(capfd.readouterr()))
    assert len(printed) > 9000 and len(set(printed)) == len(printed)


def test_what_stays_fixed(pool):
    rows = np.arange(6.0).reshape(3, 2)
    assert list(pool.dot.map(rows, np.array([1.0, 10.0]))) == [10, 32, 54]
    assert list(pool.dot.map(rows, itertools.repeat([1, 0]))) == [0, 2, 4]
    assert list(pool.ask.map(range(3), lambda x: -x)) == [0, -1, -2]
    with pytest.raises(ninf.ArgumentError, match="`x` has 3, `y` has 2"):
        pool.dot.map(rows, [1, 0])
    with pytest.raises(ninf.ArgumentError, match="varies"):
        pool.square.map(3)


def test_calls_cannot_share_an_array_that_they_write(pool):
    with pytest.raises(ninf.ArgumentError, match="every call would write to `v`"):
        pool.iota.map([2, 2], v=np.zeros(2, "i4"))
    with pytest.raises(ninf.ArgumentError, match="every call would write to `x`"):
        pool.visit.map(np.zeros(2), [print, print])
    rows = np.ones((2, 2), "i4")
    list(pool.iota.map(2, v=rows))
    assert rows.tolist() == [[0, 1], [0, 1]]


def test_a_bad_row_keeps_its_place(pool):
    first, bad, last = pool.square.map([2, "x", 3]).return_exceptions()
    assert (first, type(bad), last) == (4, ninf.ArgumentError, 9) and "long x" in str(
        bad
    )
    results = pool.square.map([2, "x", 3])
    assert next(results) == 4
    with pytest.raises(ninf.ArgumentError):
        next(results)
    assert list(results) == []


def test_the_iterators_exception_comes_after_its_results(pool):
    results = pool.square.map(6 // x for x in (3, 2, 0)).return_exceptions()
    assert [next(results), next(results)] == [4, 9]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_only_repeatable_calls_survive_a_crash(pool, tmp_path):
    with pytest.raises(ninf.WorkerLostError):
        list(pool.fragile.map(str(tmp_path / "a"), range(10)))
    fragile = pool.fragile.options(repeatable=True)
    assert list(fragile.map(str(tmp_path / "b"), range(10))) == list(range(10))
    # Each task had a process of its own, so no worker went with it.
    assert pool.summary()[0].lost == 0


def test_a_journal_spares_the_calls_that_it_has(pool, tmp_path):
    asked, journal = [], tmp_path / "journal"

    def sweep(xs, **options):
        results = pool.ask.map(xs, lambda x: asked.append(x) or -x)
        return list(results.journal(journal, **options))

    with pytest.raises(ninf.Error, match="skip_callbacks=True"):
        sweep(range(5))
    assert sweep(range(5), skip_callbacks=True) == [0, -1, -2, -3, -4]
    assert sweep([5, 4, 1], skip_callbacks=True) == [-5, -4, -1]
    assert sorted(asked) == list(range(6))

    asked.clear()
    changed = {"skip_callbacks": True, "version": "2"}
    with pytest.raises(ninf.Error, match='old_results="rerun"'):
        sweep([1], **changed)
    with pytest.raises(ninf.ArgumentError, match="drop"):
        sweep([1], old_results="drop", **changed)
    assert (sweep([1], old_results="keep", **changed), asked) == ([-1], [])
    assert (sweep([1], old_results="rerun", **changed), asked) == ([-1], [1])


def test_dropping_a_map_cancels_the_rest(site, kit, tmp_path):
    pool = site.pool(kit, 1)
    (tmp_path / "go").touch()
    (tmp_path / "stuck").mkdir()
    results = pool.hold.map([str(tmp_path), str(tmp_path / "stuck")], 1)
    next(results)
    holders(tmp_path / "stuck")
    del results
    assert pool.square(2) == 4


def test_several_sites_and_needs(site, kit):
    with ninf.site("local") as other:
        pool = site.pool(kit, 2, at_most=1, also={other.options(tags=["big"]): 1})
        assert len({pool.pid.options(tags=["big"])() for _ in range(20)}) == 1
        assert [it.calls for it in pool.summary()] == [0, 20]
        with pytest.raises(ninf.ConfigError, match="gpu"):
            pool.pid.options(tags=["gpu"])()


def test_the_whole_maps_failure_is_raised_anyway(site, kit, tmp_path):
    pool = site.options(work_directory=tmp_path / "absent").pool(kit, 1)
    with pytest.raises(ninf.LaunchError):
        list(pool.square.map(range(3)).return_exceptions().as_completed())
