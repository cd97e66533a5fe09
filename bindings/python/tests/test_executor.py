"""Python functions on a pool."""

import collections
import concurrent.futures
import decimal
import functools
import importlib
import operator
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import ninf
import numpy as np
import pytest
import tasks
from tasks import Refusal, hold, note, pid, refuse, square
from waiting import eventually, holders, is_alive


@pytest.fixture(scope="module")
def shared(private_cache):
    with ninf.Executor(max_workers=2) as executor:
        yield executor


@pytest.fixture(params=["standard", "ninf"])
def make(request):
    """Every test that takes this holds for Python's own executor too."""
    standard = concurrent.futures.ProcessPoolExecutor
    return standard if request.param == "standard" else ninf.Executor


def test_both_keep_order_and_raise_in_place(make, tmp_path):
    with make(max_workers=2) as executor:
        assert isinstance(executor, concurrent.futures.Executor)
        for size in 1, 7:
            squares = executor.map(square, range(50), chunksize=size)
            assert list(squares) == [it * it for it in range(50)]
        assert list(executor.map(pow, [2, 3, 4], iter([5, 2]))) == [32, 9]
        assert list(executor.map(square, [])) == []
        quotients = executor.map(divmod, [7, 7, 7], [2, 0, 3])
        assert next(quotients) == (3, 1)
        with pytest.raises(ZeroDivisionError):
            next(quotients)
        assert list(quotients) == []
        assert executor.submit(dict, fn=1, self=2).result() == {"fn": 1, "self": 2}
        with pytest.raises(TypeError, match="pickle"):
            executor.submit(square, threading.Lock()).result()
        with pytest.raises(TypeError, match="pickle"):
            executor.submit(threading.Lock).result()
        assert isinstance(executor.submit(sys.exit, 3).exception(), SystemExit)
        with pytest.raises(ValueError):
            executor.map(square, [1], chunksize=0)

        slow, quick = executor.submit(hold, tmp_path), executor.submit(square, 3)
        ended = concurrent.futures.as_completed([slow, quick])
        assert next(ended) is quick
        (tmp_path / "go").touch()
        assert list(ended) == [slow]
    with pytest.raises(ValueError):
        make(max_workers=0)


def test_for_both_a_timeout_ends_the_wait_and_cancel_stops_what_has_not_begun(
    make, tmp_path
):
    with make(max_workers=1) as executor:
        running = executor.submit(hold, tmp_path)
        holders(tmp_path)
        queued = [executor.submit(note, tmp_path, it) for it in range(20)]
        with pytest.raises(concurrent.futures.TimeoutError):
            running.result(timeout=0.01)
        with pytest.raises(concurrent.futures.TimeoutError):
            next(executor.map(note, [tmp_path], [99], timeout=0.01))
        assert running.running() and not running.cancel()
        heard = []
        queued[-1].add_done_callback(heard.append)
        assert not queued[-1].running() and queued[-1].cancel()
        assert queued[-1].cancelled() and heard == [queued[-1]]
        with pytest.raises(concurrent.futures.CancelledError):
            queued[-1].result()
        (tmp_path / "go").touch()
    assert running.result() is None and not running.cancel()
    assert (tmp_path / "notes").read_text().split() == list(map(str, range(19)))


def test_both_shut_down_alike(make, tmp_path):
    executor = make(max_workers=1)
    worker, running = executor.submit(pid).result(), executor.submit(hold, tmp_path)
    holders(tmp_path)
    queued = [executor.submit(square, it) for it in range(20)]
    executor.shutdown(wait=False, cancel_futures=True)
    eventually(queued[-1].cancelled)
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(pid)
    assert not running.done()
    (tmp_path / "go").touch()
    assert running.result() is None
    eventually(lambda: not is_alive(worker))

    with make(max_workers=1) as executor:
        worker, late = executor.submit(pid).result(), executor.map(square, range(30))
    assert not is_alive(worker) and sum(late) == 8555


def test_closures_classes_and_later_changes(shared):
    Point, factor, table = collections.namedtuple("Point", "x y"), 2, [1]

    def scale(point):
        return Point(point.x * factor, table[0])

    assert shared.submit(scale, Point(3, 0)).result() == (6, 1)
    factor, table[0] = 5, 7
    scaled = shared.submit(scale, Point(3, 0)).result()
    assert scaled == (15, 7) and type(scaled) is Point

    def plain(x):
        return x * factor

    assert shared.submit(plain, 1).result() == 5
    factor = 6
    assert shared.submit(plain, 1).result() == 6


def test_arrays_keep_their_form_and_are_taken_as_they_were_given(shared):
    grid = np.arange(120_000.0).reshape(300, 400)
    forms = [grid, grid.T, grid[::2, 1::3], grid.astype(">f4"), grid[:0], grid > 9]
    forms += [np.array(["a", None] * 9000), np.ma.masked_less(grid, 5), np.array(1.5)]
    for form, back in zip(forms, shared.map(lambda it: it, forms), strict=True):
        assert (type(back), back.dtype, back.shape) == (
            type(form),
            form.dtype,
            form.shape,
        )
        assert np.array_equal(back, form) and back.flags.writeable
    many = [np.full(4000, it) for it in range(600)]
    assert np.array_equal(shared.submit(list, many).result(), many)

    sums = []
    for value in range(20):
        grid[:] = value
        sums.append(shared.submit(np.mean, grid))
    assert [it.result() for it in sums] == list(range(20))
    shared.submit(lambda it: it.fill(0), grid).result()
    assert grid.min() == 19


def test_a_large_array_may_change_once_it_is_submitted():
    array, ends = np.zeros(4 << 20), lambda it: (it[0], it[-1])
    with ninf.Executor(max_workers=2) as executor:
        futures = []
        for value in range(12):
            array[:] = value
            futures.append(executor.submit(ends, array))
            array[:] = -1
            # Some find an idle worker, and the others queue.
            if value % 3 == 0:
                futures[-1].result()
        assert [it.result() for it in futures] == [(it, it) for it in range(12)]
        crash = executor.submit(lambda _: os._exit(1), array)
        assert isinstance(crash.exception(), ninf.WorkerLostError)
        assert executor.submit(ends, array).result() == (-1, -1)


def test_ctrl_c_ends_the_wait_for_a_worker_that_does_not_read():
    array = np.ones(4 << 20)
    with ninf.Executor(max_workers=1) as executor:
        worker = executor.submit(pid).result()
        os.kill(worker, signal.SIGSTOP)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
            executor.submit(np.sum, array)
        del array
        os.kill(worker, signal.SIGCONT)
        assert executor.submit(np.sum, np.ones(4 << 20)).result() == 4 << 20


def test_an_array_that_a_worker_keeps_is_not_overwritten():
    def keep(array):
        kept = vars(sys).setdefault("kept", [])
        kept.append(array[1:])
        return [it[0] for it in kept]

    with ninf.Executor(max_workers=1) as executor:
        *_, last = executor.map(keep, (np.full(1 << 18, it) for it in range(5)))
    assert last == [0, 1, 2, 3, 4]


def test_a_large_function_is_sent_once_to_each_worker():
    table = np.arange(1 << 17)
    with ninf.Executor(max_workers=2) as executor:
        found = [executor.submit(lambda at: table[at], it) for it in range(40)]
        assert [it.result() for it in found] == list(range(40))
        assert table.nbytes < executor.traffic().sent < 2.1 * table.nbytes


def test_an_exception_comes_back_as_itself_with_its_traceback(shared):
    with pytest.raises(Refusal) as caught:
        shared.submit(refuse, 7).result()
    assert caught.value.code == 7 and str(caught.value) == "code 7"
    assert 'tasks.py", line' in str(caught.value.__cause__)

    def unpicklable():
        raise KeyError(threading.Lock())

    with pytest.raises(ninf.RoutineError, match="KeyError(.|\n)*in unpicklable"):
        shared.submit(unpicklable).result()
    with pytest.raises(ModuleNotFoundError, match="absent"):
        shared.submit(__import__, "absent").result()


def test_a_crash_fails_one_task():
    def step(k):
        import ctypes

        return ctypes.string_at(0) if k == 5 else k

    with ninf.Executor(max_workers=2) as executor:
        futures = [executor.submit(step, it) for it in range(40)]
        error = futures.pop(5).exception()
        assert isinstance(error, ninf.Error) and "SIGSEGV" in str(error)
        assert [it.result() for it in futures] == [*range(5), *range(6, 40)]


def test_retries_and_timeouts(tmp_path):
    def once():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "done"

    with ninf.Executor(max_workers=1, retries=1) as executor:
        assert executor.submit(once).result() == "done"
    with ninf.Executor(max_workers=1, timeout=1) as executor:
        with pytest.raises(TimeoutError):
            executor.submit(time.sleep, 600).result()
        assert executor.submit(square, 3).result() == 9


def test_workers_draw_different_numbers(shared, tmp_path):
    import seeded

    held = np.random.default_rng(1)

    def draw():
        hold(tmp_path)
        return random.random(), np.random.random(), held.random(), seeded.RNG.random()

    both = [shared.submit(draw) for _ in range(2)]
    holders(tmp_path, 2)
    (tmp_path / "go").touch()
    assert len({it for future in both for it in future.result()}) == 8
    inside = functools.partial(lambda it, _: it[0].random(), [held])
    assert len(set(shared.map(inside, range(4)))) == 4
    passed = [shared.submit(lambda it: it(), lambda: held.random()) for _ in range(4)]
    assert len({it.result() for it in passed}) == 4
    given = shared.submit(lambda it: it.random(), np.random.default_rng(1))
    assert given.result() == np.random.default_rng(1).random()


def test_the_initializer_runs_on_every_worker_and_its_failure_is_told():
    def prepare(value):
        global prepared
        prepared = value

    with ninf.Executor(max_workers=2, initializer=prepare, initargs=[4]) as executor:
        assert set(executor.map(lambda _: prepared, range(30))) == {4}
        assert executor.submit(os._exit, 1).exception()
        assert set(executor.map(lambda _: prepared, range(30))) == {4}
    for failing, words in (refuse, "code 3"), (os._exit, "ended its worker"):
        with ninf.Executor(
            max_workers=1, initializer=failing, initargs=[3]
        ) as executor:
            for _ in range(3):
                with pytest.raises(concurrent.futures.BrokenExecutor, match=words):
                    executor.submit(square, 2).result()


def test_a_journal_knows_the_code_and_all_that_it_uses(tmp_path):
    def run(function, items, **options):
        (tmp_path / "notes").write_text("")
        with ninf.Executor(
            journal=tmp_path / "j", max_workers=1, **options
        ) as executor:
            results = list(executor.map(function, items))
        return results, (tmp_path / "notes").read_text().split()

    def times(factor):
        return lambda k: note(tmp_path, k) * factor

    assert run(times(2), [1, 2]) == ([2, 4], ["1", "2"])
    assert run(times(2), [3, 2, 1, 1]) == ([6, 4, 2, 2], ["3", "1"])
    assert run(times(3), [1]) == ([3], ["1"])
    assert run(lambda k: note(tmp_path, k) + 1, [1], version="a") == ([2], ["1"])
    assert run(lambda k: note(tmp_path, k) * 5, [1], version="a") == ([5], ["1"])

    def edited(k):
        return note(tmp_path, k) + 1

    assert run(edited, [1], version="a") == ([2], ["1"])

    def edited(k):
        return 1 + note(tmp_path, k)

    assert run(edited, [1], version="a") == ([2], [])
    assert run(lambda k: 2 + note(tmp_path, k), [1]) == ([3], ["1"])
    assert run(lambda k: 3 + note(tmp_path, k), [1]) == ([4], ["1"])


def test_a_version_1_journal_opens(tmp_path):
    sample = Path(__file__).with_name("executor-version-1.journal")
    (tmp_path / "j").write_bytes(sample.read_bytes())
    with ninf.Executor(journal=tmp_path / "j", version="sample") as executor:
        assert executor.submit(os.urandom, 4).result().hex() == "7549336c"


def test_handles_are_arguments_and_results(shared, site, kit):
    ones = shared.defer(np.ones, 1 << 16)
    table = shared.defer(lambda it: {"sum": it.sum()}, ones)
    assert shared.submit(lambda it: it[0]["sum"], [table]).result() == 1 << 16
    assert table.fetch() == {"sum": 1 << 16}
    assert shared.submit(np.sum, ninf.DataHandle(np.arange(5.0))).result() == 10
    assert site.handle(kit).dot(ones, ones) == 1 << 16
    failed = shared.defer(refuse, 2)
    with pytest.raises(Exception, match="code 2"):
        shared.submit(square, failed).result()


def test_a_function_calls_a_compiled_routine(shared, site, kit):
    handle = site.handle(kit)
    for routine in kit.square, handle.square, lambda it: kit.square(it):
        assert list(shared.map(routine, range(4))) == [0, 1, 4, 9]
    tally = site.object(kit.tally)
    with pytest.raises(ninf.ArgumentError, match="cannot be sent to a worker"):
        shared.submit(lambda: tally.add(1)).result()


def test_several_sites_and_an_elastic_size(site, tmp_path):
    other = site.options(env={"SIDE": "other"})
    with ninf.Executor(site, 2, also={other: 1}, at_most=1, least=0) as executor:
        both = [
            executor.submit(lambda: hold(tmp_path) or os.getenv("SIDE")) for _ in "ab"
        ]
        holders(tmp_path, 2)
        (tmp_path / "go").touch()
        assert {it.result() for it in both} == {None, "other"}


def test_a_map_takes_its_items_as_it_goes(shared):
    items = iter(range(10**9))
    results = shared.map(square, items, buffersize=10)
    assert [next(results) for _ in range(5)] == [0, 1, 4, 9, 16]
    results.close()
    assert next(items) == 15


class Account:
    def __init__(self, start=0):
        self.balance = start + 0

    def add(self, amount, tell=None):
        self.balance += amount
        return tell(self.balance) if tell else self.balance

    def keep(self, rule):
        self.rule = rule

    def apply(self, x):
        return self.rule(x)


def test_objects_keep_state_and_call_back(site):
    first, heard = site.object(Account, start=10), []
    assert first.add(1) == 11 and first.add.submit(2).result() == 13
    assert first.add(1, lambda it: heard.append(it) or "seen") == "seen"
    assert heard == [14] and first.balance == 14
    with pytest.raises(Refusal):
        first.add(1, tell=refuse)
    first.keep(square)
    with pytest.raises(ninf.CallbackError, match="by_value"):
        first.apply(3)
    first.keep(ninf.by_value(square))
    assert first.apply(3) == 9
    with pytest.raises(AttributeError):
        first.absent  # noqa: B018
    with pytest.raises(TypeError):
        site.object(Account, None)
    assert site.object(collections.Counter, "abb").most_common(1) == [("b", 2)]


def test_pools_of_objects(site):
    pool = site.pool(functools.partial(Account, 100), 2)
    pool.add.options(on_every_worker=True)(5)
    assert list(pool.add.map([0] * 9)) == [105] * 9
    a, b = site.objects(Account, 2)
    assert [a.add(1), b.add(5), a.add(1)] == [1, 5, 2]


def test_both_give_each_task_its_own_callable_and_wait_for_done_callbacks(
    make, tmp_path
):
    heard = []
    with make(max_workers=1) as executor:
        step = functools.partial(operator.iadd, np.zeros(1))
        assert list(executor.map(step, [1, 1, 1])) == [1, 1, 1]
        with pytest.raises(np.exceptions.AxisError, match="axis 2"):
            executor.submit(np.sum, [1], 2).result()
        held = executor.submit(hold, tmp_path)
        held.add_done_callback(lambda _: time.sleep(0.3) or heard.append(1))
        (tmp_path / "go").touch()
    assert heard == [1]


def test_a_class_is_as_it_was_at_each_submit_but_keeps_what_the_worker_set_up(site):
    class Model:
        gain, table, made = 0, None, 0

        def count(self, *_):
            Model.made += 1
            return Model.made

    def prepare():
        Model.table = 7

    with ninf.Executor(max_workers=1, initializer=prepare) as executor:
        for gain in 1, 2, 1:
            Model.gain = gain
            assert executor.submit(lambda: (Model.gain, Model.table)).result() == (
                gain,
                7,
            )
    model = site.object(Model)
    assert [model.count(), model.count(), model.count(Model())] == [1, 2, 3]


def test_a_changed_constant_of_a_module_reaches_each_task(site, monkeypatch, tmp_path):
    with ninf.Executor(max_workers=1, journal=tmp_path / "j") as executor:
        late = executor.map(tasks.amplify, range(4), buffersize=1)
        for gain in 5, 1, 6:
            monkeypatch.setattr(tasks, "GAIN", gain)
            assert executor.submit(tasks.amplify, 10).result() == 10 * gain
        monkeypatch.setitem(tasks.OFFSETS, "x", 100)
        assert executor.submit(tasks.amplify, 10).result() == 160
        assert list(late) == [0, 1, 2, 3]
    account = site.object(Account)
    account.keep(ninf.by_value(tasks.amplify))
    assert account.apply(1) == 106


def test_a_file_that_a_worker_leaves_open_is_written(site, tmp_path):
    class Log:
        def __init__(self):
            self.file, self.cycle = open(tmp_path / "log", "w"), self  # noqa: SIM115
            self.file.write("kept")

    ninf.Handle.close(site.object(Log))
    assert (tmp_path / "log").read_text() == "kept"


def test_one_programs_file_feeds_the_next_on_the_workers(site, tmp_path):
    (tmp_path / "tools.idl").write_text("""Module tools;
        Define count(IN int n, OUT filename to) Runs "seq {n} > {to}";
        Define last(IN filename from, OUT filename to) Runs "tail -n 100 {from} > {to}";""")
    pool = site.pool(ninf.load(tmp_path / "tools.idl"), 2)
    numbers, end = ninf.DataHandle.empty(), ninf.DataHandle.empty()
    pool.count.defer(100_000, numbers)
    pool.last.defer(numbers, end)
    assert end.fetch().split() == [b"%d" % it for it in range(99_901, 100_001)]
    assert (pool.traffic().sent, pool.traffic().fetched) == (0, 601)


def test_functions_of_the_global_generators_use_the_workers_own(shared):
    from random import gauss

    from scipy.stats import norm

    rand = np.random.rand

    def draw(seed):
        random.seed(seed)
        np.random.seed(seed)
        return gauss(0, 1), rand(), norm.rvs()

    assert list(shared.map(draw, [1, 2, 1])) == [draw(1), draw(2), draw(1)]
    own = functools.partial(lambda it: it.random(), np.random.default_rng(1))
    assert shared.submit(own).result() == np.random.default_rng(1).random()


def test_a_cached_function_and_the_settings_of_libraries_arrive(
    shared, monkeypatch, tmp_path
):
    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert shared.submit(fibonacci, 80).result() == fibonacci(80)
    third = functools.partial(operator.truediv, decimal.Decimal(1), 3)
    with decimal.localcontext(decimal.Context(50)), np.errstate(divide="raise"):
        assert shared.submit(third).result() == third()
        assert type(shared.submit(np.log, 0).exception()) is FloatingPointError
    assert shared.submit(third).result() == third()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Refusal, "severity", 2)
    assert shared.submit(lambda: (Path.cwd(), Refusal.severity)).result() == (
        tmp_path,
        2,
    )


def test_a_journal_sees_a_package_that_a_task_imports(monkeypatch, tmp_path):
    (tmp_path / "parts").mkdir()
    monkeypatch.syspath_prepend(tmp_path)

    def read():
        from parts.size import SIZE

        return SIZE

    for size in 1, 22:
        (tmp_path / "parts/size.py").write_text(f"SIZE = {size}")
        with ninf.Executor(max_workers=1, journal=tmp_path / "j") as executor:
            assert executor.submit(read).result() == size


def test_changed_constants_reach_the_modules_that_import_them(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "knobs.py").write_text("K = 1\nTABLE = {}\nRNG = None\nLOCK = None")
    (tmp_path / "engine.py").write_text(
        "from knobs import K, TABLE\nTWICE = 2 * K\ndef read(): return K, TWICE, TABLE"
    )
    knobs = importlib.import_module("knobs")
    knobs.K, knobs.LOCK = 5, threading.Lock()
    engine = importlib.import_module("engine")
    with ninf.Executor(max_workers=2, journal=tmp_path / "j") as executor:
        assert executor.submit(engine.read).result() == (5, 10, {})
        knobs.K = knobs.TABLE["a"] = 6
        assert executor.submit(engine.read).result() == (5, 10, {"a": 6})
        knobs.RNG = np.random.default_rng(0)
        both = executor.map(lambda _: hold(tmp_path) or knobs.RNG.random(), "ab")
        holders(tmp_path, 2)
        (tmp_path / "go").touch()
        assert len(set(both)) == 2


def test_a_done_callback_may_shut_its_executor_down(tmp_path):
    executor = ninf.Executor(max_workers=1)
    first, second = executor.submit(hold, tmp_path), executor.submit(pid)
    first.add_done_callback(lambda _: executor.shutdown())
    (tmp_path / "go").touch()
    worker = second.result(timeout=60)
    eventually(lambda: not is_alive(worker))


def test_a_big_executor_has_agents(tmp_path):
    config = tmp_path / "ninf.toml"
    config.write_text("sites.big = { url = 'local', workers_per_agent = 2 }")
    table = np.arange(100_000)
    with ninf.site("big", config=config) as site, ninf.Executor(site, 3) as executor:
        sums = executor.map(lambda it: int(table[it:].sum()), range(200))
        assert list(sums) == [int(table[it:].sum()) for it in range(200)]
        with pytest.raises(ZeroDivisionError):
            executor.submit(divmod, 1, 0).result()
        matrix = np.asfortranarray(np.arange(6000.0).reshape(60, 100))
        for value in matrix, matrix.astype("u1"), table.astype("u1"), 0.5, [1, 2], "ab":
            kept = executor.defer(lambda it: it, value)
            again = executor.defer(lambda it: it, kept)
            for found in again.fetch(), executor.submit(lambda it: it, again).result():
                assert np.array_equal(found, value)
                assert np.asarray(found).dtype == np.asarray(value).dtype
        assert executor.submit(np.sum, ninf.DataHandle(matrix)).result() == matrix.sum()
        file = ninf.DataHandle.file(config)
        read = executor.submit(lambda it: Path(it).read_text(), file)
        assert read.result() == config.read_text()
