"""Signals, exits and forks, each in an interpreter of its own."""

import os
import signal
import subprocess
import sys

import pytest
from waiting import eventually, holders, is_alive

PROLOGUE = """
import os, signal, sys, threading, time, ninf
signal.signal(signal.SIGINT, signal.default_int_handler)
kit, folder = ninf.load(sys.argv[1]), sys.argv[2]
site = ninf.site("local").options(timeouts=ninf.Timeouts(grace=0.2))
"""


@pytest.fixture
def start(kit, tmp_path):
    started = []

    def start(code):
        command = [sys.executable, "-c", PROLOGUE + code, kit, tmp_path]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(
            subprocess.Popen(command, text=True, start_new_session=True, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    "wait",
    [
        "site.handle(kit).hold(folder, 0)",
        "site.handle(kit).hold.submit(folder, 0).result()",
        "site.pool(kit, 1).hold(folder, 0)",
        "list(site.pool(kit, 1).hold.map(folder, [0, 0]))",
    ],
)
def test_ctrl_c_interrupts_and_ends_a_deaf_routine(start, tmp_path, wait):
    target, call = wait.split(".hold")
    prefix = "list(" if target.startswith("list") else ""
    process = start(f"""
target = {target.removeprefix(prefix)}
try:
    {prefix}target.hold{call}
except KeyboardInterrupt:
    print("interrupted", flush=True)
input()
print(site.handle(kit).square(3))
""")
    [pid] = holders(tmp_path)
    # As a terminal does.
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "interrupted\n"
    eventually(lambda: not is_alive(pid))
    assert process.communicate("\n", timeout=60)[0] == "9\n"


@pytest.mark.parametrize(
    "wait",
    [
        "site.handle(kit).stubborn(ctrl_c)",
        "site.pool(kit, 1).stubborn(ctrl_c)",
    ],
)
def test_ctrl_c_in_a_callback_does_not_wait_for_the_routine(start, wait):
    process = start(f"""
def ctrl_c():
    signal.raise_signal(signal.SIGINT)
try:
    {wait}
except KeyboardInterrupt:
    print("interrupted")
""")
    assert process.communicate(timeout=60) == ("interrupted\n", "")


def test_ctrl_c_in_a_maps_iterator_ends_a_deaf_routine(start, tmp_path):
    process = start("""
def folders():
    time.sleep(0.1)  # A row that is slow to come is sent before the next is asked for.
    yield folder
    while not os.listdir(folder):
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)
pool = site.pool(kit, 1)
pool.wait_ready()
try:
    list(pool.hold.map(folders(), 0))
except KeyboardInterrupt:
    print(pool.square(3))
""")
    assert process.communicate(timeout=60)[0] == "9\n"


def test_ctrl_c_ends_each_wait_for_data_and_leaves_the_calls_running(start, tmp_path):
    process = start("""
signal.signal(signal.SIGALRM, signal.default_int_handler)
pool, x = site.pool(kit, 1), ninf.DataHandle([[1.0] * 100])
made = pool.copy.defer(x)
pool.stall.defer(folder, x)
input()
path = folder + "/x.npy"
for wait in (
    x.wait, x.fetch, pool.wait_deferred, lambda: x.fetch_to(path), lambda: x.store(site, path),
    lambda: pool.copy(x), lambda: made.store(site, path),
):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        wait()
        time.sleep(60)
    except KeyboardInterrupt:
        pass
time.sleep(0.4)  # Beyond the grace, after which a cancelled routine is killed.
# Another thread needs the GIL to end the wait.
threading.Timer(0.05, lambda: open(folder + "/go", "w").close()).start()
print(x.fetch().sum(), made.fetch().sum())
""")
    holders(tmp_path)
    assert process.communicate("\n", timeout=50) == ("100.0 100.0\n", "")


def test_leaving_ends_workers_that_only_data_keeps(start, tmp_path):
    process = start("""
x, y = ninf.DataHandle([[1.0]]), ninf.DataHandle([[1.0]])
site.pool(kit, 1).stall.defer(folder, x)
site.handle(kit).stall.defer(folder, y)
threading.excepthook = lambda _: None
threading.Thread(target=x.fetch, daemon=True).start()
input()
""")
    pids = holders(tmp_path, 2)
    # Leaving waits for the deferred calls.
    with pytest.raises(subprocess.TimeoutExpired):
        process.communicate("\n", timeout=0.3)
    (tmp_path / "go").touch()
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 0 and not any(map(is_alive, pids))


def test_submitting_swallows_no_ctrl_c(start):
    process = start("""
handle = site.handle(kit)
signal.signal(signal.SIGALRM, signal.default_int_handler)
futures = []
for _ in range(200):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            futures.append(handle.nothing.submit())
    except KeyboardInterrupt:
        pass
print(sum(isinstance(it.exception(), KeyboardInterrupt) for it in futures))
""")
    assert process.communicate(timeout=60)[0] == "0\n"


def test_an_object_outlives_ctrl_c_if_its_routine_listens(start, tmp_path):
    process = start("""
handle = site.options(timeouts=ninf.Timeouts(grace=60)).handle(kit)
try:
    handle.hold(folder, 1)
except KeyboardInterrupt:
    print(handle.pid())
""")
    [pid] = holders(tmp_path)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60) == (f"{pid}\n", "")


@pytest.mark.parametrize(
    ("ending", "status"),
    [("pass", 0), ("1 / 0", 1), ("os._exit(3)", 3), ("os.kill(os.getpid(), 9)", -9)],
)
def test_leaving_leaves_no_worker(start, tmp_path, ending, status):
    process = start(f"""
future = site.handle(kit).hold.submit(folder, 0)
pool = site.pool(kit, 1)
threading.Thread(target=lambda: pool.hold.submit(folder, 0).exception(), daemon=True).start()
busy = site.handle(kit).ask.submit(1, lambda x: time.sleep(600))
input()
{ending}
""")
    pids = holders(tmp_path, 2)
    errors = process.communicate("\n", timeout=60)[1]
    assert process.returncode == status, errors
    if status in (0, 1):
        assert not any(map(is_alive, pids))
        assert errors.count("Traceback") == status
    eventually(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize(
    "busy",
    [
        "site.handle(kit).ask.submit(1, spin)",
        "daemon(lambda: site.handle(kit).ask(1, spin))",
        "daemon(lambda: list(site.pool(kit, 1).square.map(map(spin, [1]))))",
        "daemon(lambda: site.handle(kit).dot(type('A', (), {'__array__': spin})(), [1]))",
    ],
)
def test_leaving_while_another_thread_runs_python_for_a_call(start, busy):
    process = start(f"""
began = threading.Event()
def spin(*args, **kwargs):
    began.set()
    while True:
        pass
def daemon(run):
    threading.Thread(target=run, daemon=True).start()
# Gives that thread a turn late in the exit.
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)
sys.slow = Slow()
{busy}
began.wait()
""")
    assert process.communicate(timeout=60)[1] == "" and process.returncode == 0


def test_a_later_exit_handler_can_submit(kit):
    code = """
import atexit, sys
use = lambda: print(ninf.site("local").handle(ninf.load(sys.argv[1])).square.submit(3).result())
atexit.register(use)
import ninf
use()
"""
    command = [sys.executable, "-c", code, kit]
    assert subprocess.check_output(command, timeout=60) == b"9\n9\n"


def test_done_callbacks_run_before_the_exit(start):
    process = start("""
future = site.handle(kit).hold.submit(folder, 1)
future.add_done_callback(lambda it: (time.sleep(0.1), print(type(it.exception()).__name__)))
""")
    assert process.communicate(timeout=60) == ("ClosedError\n", "")


def test_a_fork_is_refused_and_leaves_the_parent_alone(start):
    process = start("""
handle = site.handle(kit)
pid = handle.pid.submit().result()
if os.fork() == 0:
    try:
        handle.pid()
    except ninf.ConfigError as error:
        print("spawn" in str(error))
    sys.exit()
print(os.wait()[1], handle.pid() == pid)
""")
    assert process.communicate(timeout=60)[0] == "True\n0 True\n"
