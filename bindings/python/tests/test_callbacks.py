import threading

import ninf
import numpy as np
import pytest


@pytest.fixture(params=["call", "submit", "pool", "map"])
def run(request, site, kit):
    """Makes one call in each of the ways."""
    target = site.pool(kit, 1) if request.param in ("pool", "map") else site.handle(kit)

    def run(name, *args):
        if request.param == "submit":
            return target[name].submit(*args).result()
        if request.param == "map":
            return next(target[name].map(*([it] for it in args)))
        return target[name](*args)

    return run


def test_a_callback_changes_and_returns_values(run):
    seen, x = [], np.zeros(2)

    def step(k, state):
        seen.append(state)
        state += 1
        return [0, k], 10

    assert run("visit", x, step) == 30
    assert x.tolist() == [3, 3]
    assert [it.tolist() for it in seen] == [[1, 1], [2, 2], [3, 3]]


def test_its_exception_reaches_the_caller(run):
    mine = KeyError("mine")

    def refuse(question):
        raise mine

    with pytest.raises(KeyError) as caught:
        run("ask", 1, refuse)
    assert caught.value is mine and caught.traceback[-1].name == "refuse"
    assert run("ask", 1, lambda question: question + 1) == 2


@pytest.mark.parametrize(
    ("returned", "words"),
    [(None, r"\(extra, weight\)"), (([0, 0], 1.5), "weight"), (([0], 1), "extra")],
)
def test_a_wrong_result_is_named(handle, returned, words):
    with pytest.raises(ninf.Error, match=f"step.*{words}"):
        handle.visit(np.zeros(2), lambda k, state: returned)


def test_a_blocking_calls_callback_runs_on_its_thread_and_may_call_out(site, kit):
    first, second = site.handles(kit, 2)
    threads = []

    def answer(question):
        threads.append(threading.current_thread())
        return second.square(question)

    assert first.ask(5, answer) == 25
    assert threads == [threading.current_thread()]


def test_waiting_for_its_own_handle_is_an_error(handle):
    for inner in handle.square, lambda x: handle.square.submit(x).result():
        with pytest.raises(ninf.CallbackError, match="own handle"):
            handle.ask(5, inner)
        with pytest.raises(ninf.CallbackError, match="own handle"):
            handle.ask.submit(5, inner).result()


def test_callbacks_that_wait_for_each_other_are_an_error(site, kit):
    first, second = site.handles(kit, 2)

    def answer(question):
        return second.ask.submit(question, first.square).result()

    with pytest.raises(ninf.CallbackError, match="wait for each other"):
        first.ask(5, answer)
    assert first.square(3) == second.square(3) == 9
