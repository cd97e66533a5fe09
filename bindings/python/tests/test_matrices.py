"""Arrays that are declared as `a(m, n)`, bounded lengths and letters."""

import tracemalloc
from pathlib import Path
from typing import Any

import ninf
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from numpy.typing import NDArray

BASE = np.arange(400.0 * 300).reshape(400, 300)
LAYOUTS = {
    "c": BASE,
    "fortran": np.asfortranarray(BASE),
    "strided": BASE[::-3, 1::2],
    "integers": np.asfortranarray(BASE, dtype=int),
    "list": [[1, 2, 3], [4, 5, 6]],
    "empty": BASE[:0],
}


@pytest.fixture(scope="module")
def program(private_cache: None) -> ninf.Program:
    return ninf.load(Path(__file__).with_name("matrices.idl"))


@pytest.fixture
def worker(site: ninf.Site, program: ninf.Program) -> ninf.Handle:
    return site.handle(program)


def scaled(a: Any) -> NDArray[Any]:
    return np.asarray(a) * np.arange(1, len(a) + 1)[:, None]


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_index_is_the_same_on_both_sides(worker: ninf.Handle, name: str) -> None:
    a = LAYOUTS[name]
    deferred = worker.scale_rows.defer(ninf.DataHandle(np.asarray(a, dtype=float)))
    for b in worker.scale_rows(a), deferred.fetch():
        assert_array_equal(b, scaled(a))
        assert b.flags.f_contiguous
    for order in "CF":
        place = np.zeros(np.shape(a), order=order)
        assert worker.scale_rows(a, b=place) is place
        assert_array_equal(place, scaled(a))


def test_no_matrix_is_copied_in_python(worker: ninf.Handle) -> None:
    tracemalloc.start()
    results = [worker.scale_rows(LAYOUTS[name]) for name in ("c", "fortran")]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_array_equal(*results)
    assert peak < BASE.nbytes / 10


def test_numpy_reads_a_saved_result(worker: ninf.Handle, tmp_path: Path) -> None:
    worker.scale_rows.defer(BASE).fetch_to(tmp_path / "b.npy")
    saved = np.load(tmp_path / "b.npy")
    assert_array_equal(saved, scaled(BASE))
    assert saved.flags.f_contiguous


@pytest.mark.parametrize("order", "CF")
def test_a_callback_has_the_same_indices(worker: ninf.Handle, order: Any) -> None:
    def answer(x: NDArray[Any]) -> NDArray[Any]:
        assert_array_equal(x, BASE[:2, :3])
        x[0, 1] = -5
        return np.array([[10, 20, 30], [40, 50, 60]], dtype=float, order=order)

    a = BASE[:2, :3].copy(order)
    worker.relay(a, answer)
    assert_array_equal(a, [[10, 15, 32], [340, 351, 362]])


def test_a_size_in_max_is_inferred_but_not_guessed(worker: ninf.Handle) -> None:
    assert worker.pad(np.ones((2, 5))).shape == (5,)
    with pytest.raises(ninf.ArgumentError, match="value for `m`.*by name"):
        worker.pad(np.ones((1, 5)))
    assert worker.pad(np.ones((1, 0)), m=1).shape == (1,)


def test_a_result_has_the_length_that_the_routine_gives(worker: ninf.Handle) -> None:
    place, expected = np.full((3, 2), -1, dtype="i4"), [[0, 1], [10, 11]]
    for z in worker.corner(2).z, worker.corner(2, z=place).z:
        assert z.tolist() == expected
    assert place.tolist() == [*expected, [-1, -1]]
    assert worker.corner.defer(2).z.fetch().tolist() == expected
    with pytest.raises(ninf.Error, match="`rows` to 4"):
        worker.corner(4)


def test_a_char_takes_one_letter(worker: ninf.Handle) -> None:
    assert worker.codes("N", b"T", True) == worker.codes(78, 84, True) == 78_084
    assert worker.codes(b"1", "1", True) == 49_049
    assert worker.codes("N", "T", False) == 0
    for text in "", "No", "é", b"\xe9":
        with pytest.raises(ninf.ArgumentError, match="`IN char a`.*one ASCII"):
            worker.codes(text, "T", True)


def test_a_matrix_in_brackets_does_not_go_to_fortran(worker: ninf.Handle) -> None:
    a = np.full((2, 2), 7.0)
    for given in a, a.tolist(), ninf.DataHandle(a):
        with pytest.raises(ninf.ArgumentError, match=r"a\(m, n\).*rowmajor double a"):
            worker.in_brackets(given)
    with pytest.raises(ninf.ArgumentError, match=r"a\(n \* n\).*rowmajor double a"):
        worker.in_one_bracket(a)
    assert worker.in_one_bracket(a.ravel()) == 7
