"""Detached runs and named agents. An agent ends when its home is removed."""

import itertools
import os
import shutil
import subprocess
import sys

import ninf
import numpy as np
import pytest

IDL = """Module m;
Globals {
    #include <unistd.h>
    static int calls;
}
Define scale(IN int n, INOUT double x[n], IN double by, OUT double *sum) {
    *sum = 0;
    for (int i = 0; i < n; i++) *sum += x[i] *= by;
}
Define count(IN int by, OUT int *n) { *n = calls += by; }
DefClass total {
    DefState { int sum; }
    DefMethod add(IN int x, OUT int *now, OUT int *pid) { *now = sum += x; *pid = getpid(); }
}
Define odd(IN int n, INOUT double v[n:1,n,2]) Shrink "yes" { v[1] += 100; }
Define append(IN int k, INOUT filename text) { fprintf(fopen(text, "a"), "%d", k); fflush(NULL); }
Define draw(IN int k, OUT int *r) { *r = rand(); }
"""
SQUARES = sum(x * x for x in range(300))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, served):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    shutil.rmtree(tmp_path / ".ninf", ignore_errors=True)


@pytest.fixture(scope="module")
def m(tmp_path_factory, private_cache):
    path = tmp_path_factory.mktemp("agents") / "m.idl"
    path.write_text(IDL)
    return ninf.load(path)


def run(*words):
    return subprocess.check_output(list(map(os.fspath, words)), text=True).strip()


def test_a_detached_map_gives_what_it_gives_attached(site, m):
    pool = site.pool(m, 2)
    pool.count.options(on_every_worker=True)(40)
    runs = [pool.count.detach(1), pool.draw.map([1, 2, 2]).detach()]
    assert ninf.attach(runs[0].id).result() == 41
    other = site.pool(m, 1)
    other.count.options(on_every_worker=True)(40)
    assert ninf.attach(runs[1].id).results() == list(other.draw.map([1, 2, 2]))
    x = np.array([1.0, 2.0])
    scaled = pool.scale.detach(x, 3).result()
    assert (list(x), list(scaled.x), scaled.sum) == ([1, 2], [3, 6], 9)
    assert list(pool.odd.detach(np.arange(3.0)).result()) == [0, 101, 2]
    assert run("ninf", "collect", runs[0].id) == "task,n,error\n0,41,"


def test_a_bad_row_starts_nothing(site, m, home):
    pool = site.pool(m, 1)
    with pytest.raises(ninf.ArgumentError, match="`k`|int k"):
        pool.draw.map([1, "two"]).detach()
    with pytest.raises(ZeroDivisionError):
        pool.draw.map(1 // k for k in (1, 0)).detach()
    with pytest.raises(ninf.ArgumentError, match="only a pool's"):
        site.handle(m).count.detach(1)
    assert not list(home.glob(".ninf/runs/*"))


@pytest.mark.parametrize("on", ["local", "slurm+ssh://login.example.org"])
def test_python_functions_outlive_their_script(home, on):
    (home / "helper.py").write_text("OFFSET = 7\n")
    (home / "script.py").write_text(
        """import os, sys, time, numpy as np, ninf, helper
table = np.arange(5000.0)
def start(value):
    os.environ["STARTED"] = value
def f(k, gate):
    while os.path.exists(gate):
        time.sleep(0.01)
    if k == 4 and not os.path.exists(gate + ".died"):
        open(gate + ".died", "w").close()
        os._exit(1)
    return table[k] + helper.OFFSET + 1 // k, os.environ["STARTED"]
executor = ninf.Executor(ninf.site(sys.argv[1]).options(python=sys.executable), 1, retries=2, initializer=start, initargs=["yes"])
print(executor.detach(f, [3, 0, 4], [os.path.abspath("gate")] * 3).id)
"""
    )
    (home / "gate").touch()
    found = ninf.attach(run(sys.executable, "script.py", on))
    early = found.results(wait=False, return_exceptions=True)
    assert [type(it) for it in early] == [ninf.CancelledError] * 3
    (home / "helper.py").write_text("OFFSET = 1000\n")
    (home / "gate").unlink()
    first, failure, last = found.results(return_exceptions=True)
    assert (first, last) == ((10, "yes"), (11, "yes"))
    assert isinstance(failure, ZeroDivisionError)
    assert (found.wait()["state"], found.status()["failed"]) == ("finished", 1)
    found.remove()


def test_rust_detaches_a_map_and_attaches_by_its_id(served):
    made = run(served, "local", "detach")
    assert run(served, made, "attach") == str(SQUARES)
    assert sum(ninf.attach(made).results()) == SQUARES


def test_rust_c_and_python_share_an_agent_and_one_is_killed(served, home):
    (home / "c.c").write_text(
        """#include <grpc.h>
        #include <stdio.h>
        int main(void) {
            grpc_function_handle_t handle;
            unsigned long square;
            if (grpc_initialize(NULL) || grpc_function_handle_init(&handle, "agent://a", "served/slow_square")) return 1;
            for (unsigned long x = 0; !grpc_call(&handle, x, &square); x++) {
                printf("%lu\\n", square);
                fflush(stdout);
            }
            return 2;
        }"""
    )
    run("ng_cc", "-o", "c", "c.c")
    run("ninf", "agent", "start", "a", served, "-n", "2")
    with (
        subprocess.Popen(["./c"], stdout=subprocess.PIPE, text=True) as c,
        ninf.site("agent://a") as agent,
    ):
        try:
            assert list(map(int, itertools.islice(c.stdout, 3))) == [0, 1, 4]
            pool = agent.pool(ninf.load("agent://a"), 2)
            rust = subprocess.Popen(
                [served, "agent://a", "map"], stdout=subprocess.PIPE
            )
            squares = pool.slow_square.map(range(300))
            first = sum(itertools.islice(squares, 100))
            assert c.poll() is None
        finally:
            c.kill()
        assert first + sum(squares) == SQUARES == int(rust.communicate()[0])
    run("ninf", "agent", "stop", "a")


def test_clients_of_an_agent_see_no_state_of_each_other(m):
    run("ninf", "agent", "start", "a", m, "-n", "1")
    with ninf.site("agent://a") as agent:
        one, other, pool = agent.handle(m), agent.handle(m), agent.pool(m, 1)
        assert [one.count(1), one.count(1), other.count(1), pool.count(1)] == [
            1,
            2,
            1,
            1,
        ]
        pool.count.options(on_every_worker=True)(40)
        assert [pool.count(1), pool.count(1), agent.pool(m, 1).count(1)] == [41, 41, 1]
        with pytest.raises(ninf.ConfigError, match="cannot change them"):
            agent.options(env={"A": "1"}).handle(m)
        x = ninf.DataHandle(np.array([1.0, 2.0]))
        pool.scale.defer(x, 2)
        x.store(agent, "best.npy")
    with ninf.site("agent://a") as agent:
        kept = ninf.DataHandle.from_file("best.npy", site=agent)
        assert agent.pool(m, 1).scale(kept, 10) == 60


def test_a_named_object_that_has_ended_never_starts_afresh_unseen(m):
    run("ninf", "agent", "start", "a", m, "-n", "1")
    with ninf.site("agent://a/sum") as site:
        one, other = site.object(m.total), site.object(m.total)
        assert [one.add(100).now, other.add(100).now] == [100, 200]
        os.kill(one.add(0).pid, 9)
        for lost in one, other:
            with pytest.raises(ninf.ObjectLostError):
                lost.add(100)
        assert site.object(m.total).add(1).now == 1


def test_a_graph_resumes_from_its_saved_results(site, m):
    def graph(factors):
        with site.pool(m, 2) as pool:
            pool.journal_deferred("graph.journal", "saved")
            x = ninf.DataHandle(np.array([1.0, 2.0]))
            sums = [pool.scale.defer(x, by) for by in factors]
            pool.wait_deferred()
            return [it.fetch() for it in sums], pool.summary()[0].calls

    assert graph([2, 2]) == ([6, 12], 2)
    assert graph([2, 2, 5]) == ([6, 12, 60], 1)
    assert graph([3, 2]) == ([9, 18], 2)


def test_a_resumed_graph_draws_the_numbers_of_a_plain_one(site, m):
    def draws(count, journal):
        with site.pool(m, 1) as pool:
            if journal:
                pool.journal_deferred("graph.journal", "saved")
            return [pool.draw.defer(0).fetch() for _ in range(count)]

    assert draws(2, True) + draws(4, True)[2:] == draws(4, False)
    objects = site.pool(m.total, 1)
    objects.journal_deferred("objects.journal", "saved")
    with pytest.raises(ninf.ArgumentError, match="cannot skip a method"):
        objects.add.defer(1)


def test_two_tasks_of_a_map_cannot_change_one_file(site, m, home):
    (home / "log").write_text("0")
    rows = site.pool(m, 1).append.map([1, 2], ["log", "./log"]).return_exceptions()
    assert "would be lost" in str(list(rows)[1])
    assert (home / "log").read_text() == "01"
