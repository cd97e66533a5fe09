"""A pool's tasks of C and Fortran are like separate runs."""

import json
import os
from pathlib import Path

import ninf
import numpy as np
import pytest
from waiting import eventually, is_alive


@pytest.fixture(scope="module")
def legacy(private_cache):
    return ninf.load(Path(__file__).with_name("legacy.idl"))


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def here(site, work):
    return site.options(work_directory=work)


@pytest.fixture(
    params=[
        "local",
        pytest.param("ssh://plain", marks=pytest.mark.testbed),
        pytest.param("slurm+ssh://plain", marks=pytest.mark.testbed),
    ]
)
def anywhere(request, tmp_path, work):
    lines = f'[sites.s]\nurl = "{request.param}"\nwork_directory = "{work}"\n'
    if request.param.startswith("slurm"):
        setup = [f"export SLURM_CONF={os.environ['TESTBED_FAR_SLURM_CONF']}"]
        lines += f"setup = {json.dumps(setup)}\n"
    (tmp_path / "ninf.toml").write_text(lines)
    with ninf.site("s", config=tmp_path / "ninf.toml") as site:
        yield site


def kept(work, pattern):
    return sorted(it.read_text() for it in work.glob(f"ninf-files/*/*/{pattern}"))


def test_state_files_and_stops_on_every_kind_of_site(anywhere, legacy, work):
    (work / "offset.dat").write_text("100\n")
    (work / "fort.10").write_text("an old run's\n")
    pool = anywhere.pool(legacy, 3)
    assert list(pool.add.map(range(20))) == list(range(1000, 1020))
    assert list(pool.park.map(range(12))) == list(range(100, 112))
    assert kept(work, "task-*/left.dat") == sorted(f"{k}\n" for k in range(12))
    assert (work / "fort.10").read_text() == "an old run's\n"
    assert int((work / "left.dat").read_text()) in range(12)

    ends = list(pool.halt.options(repeatable=True).map(range(9)).return_exceptions())
    for k, end in enumerate(ends):
        if k % 3 != 1:
            assert end == k
            continue
        assert isinstance(end, ninf.StoppedError)
        assert str(end).count(f"residual of {k}") == 1
        assert "no convergence" in str(end)
    [summary] = pool.summary()
    assert summary.lost == 0 and summary.started <= 3


def test_streams_and_numbers_on_every_kind_of_site(anywhere, legacy):
    def streams(workers, rows):
        pool = anywhere.pool(legacy, workers)
        assert list(pool.variable.map(["NINF_TASK"] * 11)) == list(map(str, range(11)))
        return np.hstack([list(it.map(rows)) for it in (pool.roll, pool.draw)])

    many = streams(3, [5] * 20 + [6])
    assert all(len(set(column)) == 21 for column in many.T)
    assert (streams(1, [6] + [5] * 20) == np.roll(many, 1, axis=0)).all()


def test_a_seed_gives_the_stream_that_it_gives_alone(here, legacy):
    pool, alone = here.pool(legacy, 2), here.handle(legacy)
    assert pool.sow(42) == alone.sow(42)


def test_a_seed_on_every_worker_chooses_streams_that_differ(here, legacy):
    def streams(workers, seed):
        pool = here.pool(legacy, workers)
        pool.sow.options(on_every_worker=True)(seed)
        rows = [0] * 4
        seeds = [[int(it)] for it in pool.variable.map(["NINF_SEED"] * 4)]
        return np.hstack([list(pool.roll.map(rows)), list(pool.draw.map(rows)), seeds])

    first = streams(3, 42)
    assert (streams(1, 42) == first).all()
    assert len(set(np.append(first, streams(1, 43)))) == 2 * first.size


def test_a_journal_that_grows_on_several_pools_repeats_no_stream(here, legacy, work):
    def draw(pool, count):
        return {it[0] for it in pool.roll.map([0] * count).journal(work / "journal")}

    pool = here.pool(legacy, 2)
    assert draw(pool, 3) < draw(pool, 6)
    assert len(draw(here.pool(legacy, 2), 12)) == 12


def test_a_declined_entrys_stop_is_not_repeated(here, legacy, work):
    pool = here.pool(legacy, 1)
    with pytest.raises(ninf.StoppedError, match="status 3"):
        pool.leave.options(repeatable=True)()
    assert (work / "left.txt").read_text() == "x"
    assert pool.count() == 1


def test_handles_and_declined_entries_keep_their_state(here, legacy):
    handle, pool = here.handle(legacy), here.pool(legacy, 1)
    assert [handle.add(1), handle.add(1)] == [1001, 2002]
    assert [pool.count(), pool.count()] == [1, 2]
    assert handle.variable("NINF_TASK") is None


def test_tasks_start_from_what_calls_on_every_worker_left(here, legacy, work):
    pool = here.pool(legacy, 2)
    pool.add.options(on_every_worker=True)(50)
    assert list(pool.add.map([1, 2, 3, 4])) == [2051, 2052, 2053, 2054]
    pool.start.options(on_every_worker=True)(8)
    assert [pool.next() for _ in range(5)] == [8] * 5
    assert pool.sh("cat table.dat").split() == ["8", "9"]
    assert pool.team.options(on_every_worker=True)() == 3
    assert [pool.team() for _ in range(5)] == [3] * 5
    assert pool.summary()[0].started <= 2


def test_a_worker_that_cannot_fork_is_replaced_for_each_task(here, legacy):
    pool = here.pool(legacy, 2)
    assert pool.serve.options(on_every_worker=True)(100) == 100
    serve = pool.serve.options(repeatable=True)
    *sums, stop, last = serve.map([1, 2, 3, -1, 5]).return_exceptions()
    assert [*sums, last] == [101, 102, 103, 105]
    assert isinstance(stop, ninf.StoppedError) and "status 3" in str(stop)
    assert pool.summary()[0].lost == 0
    pool.close()


def test_callbacks_data_handles_and_files_pass(here, legacy, tmp_path):
    pool = here.pool(legacy, 2)
    for _ in range(3):
        y, calls, name = pool.sum(np.arange(3.0), lambda x, word: (2 * x, word + "ed"))
        assert (list(y), calls, name) == ([0, 2, 4], 1, "asked")
    data = ninf.DataHandle(np.ones(300_000))
    for _ in range(3):
        pool.double_it.defer(data)
    assert (data.fetch() == 8).all()
    pool.named(7, tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == "7"


def test_a_task_hears_that_it_is_cancelled(here, legacy, tmp_path):
    pool = here.pool(legacy, 1)
    future = pool.wait.submit(str(tmp_path / "mark"))
    eventually((tmp_path / "mark").exists)
    future.cancel()
    assert pool.add(1) == 1001
    assert pool.summary()[0].started == 1


def test_a_crash_is_repeated_if_that_is_allowed(here, legacy, tmp_path):
    pool = here.pool(legacy, 1)
    with pytest.raises(ninf.WorkerLostError, match="SIGKILL"):
        pool.dies_once(str(tmp_path / "a"))
    assert pool.dies_once.options(repeatable=True)(str(tmp_path / "b")) == 7
    assert pool.summary()[0].lost == 0


def test_a_stateless_routine_that_crashes_costs_one_worker(here, legacy):
    pool = here.pool(legacy, 1)
    for _ in range(4):
        with pytest.raises(ninf.WorkerLostError, match="SIGSEGV"):
            pool.poke.options(repeatable=True)(8)
    assert pool.summary()[0].lost == 1


def test_programs_see_the_work_directory_and_leave_it_alone(here, legacy, work):
    (work / "sub").mkdir()
    for name in "in.txt", "sub/deep.txt", "../above.txt":
        (work / name).write_text("old ")
    script = """
        ln -s in.txt fort.5; cat fort.5 sub/deep.txt ../above.txt; find . -type f | sort
        echo $NINF_TASK >>sub/deep.txt; mv sub moved; rm in.txt; cat moved/deep.txt
        mkdir out && echo $NINF_TASK >out/$NINF_TASK.txt
    """
    pool = here.pool(legacy, 2)
    for k, printed in enumerate(pool.sh.map([script] * 6)):
        assert printed == f"old old old ./in.txt\n./sub/deep.txt\nold {k}\n"
    assert (
        (work / "in.txt").read_text() == (work / "sub/deep.txt").read_text() == "old "
    )
    assert [(work / f"out/{k}.txt").read_text() for k in (0, 5)] == ["0\n", "5\n"]
    (work / "in.txt").write_text("new")
    (work / "late.txt").write_text("er")
    assert {pool.sh("cat in.txt late.txt") for _ in range(4)} == {"newer"}


def test_a_big_file_is_read_in_place_and_never_changed(here, legacy, work):
    text = "5\n" + " " * (17 << 20)
    (work / "big.dat").write_text(text)
    pool = here.pool(legacy, 1)
    assert pool.first() == 5
    with pytest.raises(ninf.FileError, match=r"tried to change .*big\.dat"):
        pool.log("big.dat")
    assert pool.sh("echo 6 >big.dat; cat big.dat") == "6\n"
    assert (work / "big.dat").read_text() == text


def test_tasks_that_write_to_one_absolute_path_fail(here, legacy, tmp_path):
    script = f"""
        cd {tmp_path}; echo $NINF_TASK >shared.txt; touch $NINF_TASK
        until [ -e 0 ] && [ -e 1 ]; do sleep 0.01; done; cat shared.txt
    """
    pool = here.pool(legacy, 2)
    for future in [pool.sh.submit(script) for _ in range(2)]:
        with pytest.raises(ninf.FileError, match=r"shared\.txt at the same time"):
            future.result()


def test_what_a_task_leaves_running_ends_with_it(here, legacy):
    pool = here.pool(legacy, 1)
    assert not is_alive(int(pool.sh("setsid sleep 100 >/dev/null & echo $!")))


def test_each_object_has_its_own_directory(here, legacy, work):
    pool = here.pool(legacy.notebook, 3)
    pool.write.options(on_every_worker=True)(4)
    assert (work / "note.txt").exists()
    assert {it.result() for it in [pool.read.submit() for _ in range(60)]} == {4}
    pool.close()
    assert len(kept(work, "worker-*/note.txt")) >= 1
    assert not (work / "ninf-files/in-use").exists()
