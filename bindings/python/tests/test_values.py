import dataclasses
import pickle
import tracemalloc

import ninf
import numpy as np
import pytest
from ninf import _coerce
from numpy.testing import assert_array_equal


def layouts():
    base = np.arange(200 * 300, dtype=float).reshape(200, 300)
    packed = np.zeros((3, 4), dtype=[("tag", "u1"), ("x", "f8")])
    packed["x"] = base[:3, :4]
    return {
        "c": base,
        "fortran": np.asfortranarray(base),
        "strided": base[1::3, ::2],
        "reversed": base[::-1, ::-1],
        "column": base[:, 5:6],
        "empty": base[:0],
        "broadcast": np.broadcast_to(base[0], (4, 300)),
        "swapped": base.astype(">f8"),
        "packed": packed["x"],
        "integers": base.astype(int),
        "single": base.astype("f4"),
        "list": [[1, 2.5], [3, 4]],
    }


@pytest.mark.parametrize("name", layouts())
def test_any_layout_gives_its_values(handle, name):
    a = layouts()[name]
    for result in handle.copy(a), handle.copy.submit(A=a).result():
        assert result.dtype == float and result.shape == np.shape(a)
        assert_array_equal(result, a)


@pytest.mark.parametrize("name", ["c", "fortran", "strided", "reversed", "column"])
@pytest.mark.parametrize("way", ["call", "submit", "pool", "map"])
def test_inout_changes_only_the_callers_elements(site, kit, name, way):
    a = layouts()[name]
    whole = a if a.base is None else a.base
    expected = a + np.arange(a.size).reshape(a.shape)
    total = whole.sum() + (expected - a).sum()
    if way == "call":
        assert site.handle(kit).number(a) is None
    elif way == "submit":
        site.handle(kit).number.submit(a).result()
    elif way == "pool":
        site.pool(kit, 1).number(a)
    else:
        assert list(site.pool(kit, 1).number.map([a])) == [None]
    assert_array_equal(a, expected)
    assert whole.sum() == total


def test_arrays_are_not_copied_by_numpy(handle):
    a = np.asfortranarray(np.ones((1000, 1000)))
    tracemalloc.start()
    b = handle.copy(a)
    handle.number(a)
    peak = tracemalloc.get_traced_memory()[1]
    a.copy()
    assert peak < a.nbytes / 10 < tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert b.flags.writeable and b.sum() == a.size


def test_an_out_array_can_be_given(handle):
    place = np.zeros((3, 2)).T
    assert handle.copy(np.ones((2, 3)), B=place) is place
    assert place.sum() == 6


def test_sizes_are_arguments_only_where_nothing_implies_them(handle):
    assert_array_equal(handle.iota(3), [0, 1, 2])
    assert handle.iota(np.int64(2)).dtype == np.int32
    assert handle.dot([1, 2], [3, 4], n=2) == 11
    assert handle.grid(np.zeros(6), m=2) is None


def test_scalars_and_several_results(handle):
    assert_array_equal(handle.scalars(-3, np.int8(7), 0.5, 1 + 2j), [-3, 7, 0.5, 1, 2])
    result = handle.bump(4, lambda_=2)
    assert result == (5, 4.0) and result.twice == 4.0 and type(result[0]) is int
    assert pickle.loads(pickle.dumps(result)).twice == 4.0
    count = np.array(7, dtype=np.int32)
    assert handle.bump(count, 0.0)[0] == 8 == count


def test_python_floats_round_but_arrays_do_not(handle):
    g, t = handle.narrow([0.1], np.array([300]))
    assert g[0] == np.float32(0.1) and t[0] == 300


def test_python_integers_stay_exact(handle):
    assert handle.total([2**63 + 1, 1]) == 2**63 + 2
    assert handle.dot([10**20, 0.5], [1, 0]) == handle.bump(0, 10**20)[1] / 2 == 1e20


def test_a_mapped_file_is_not_copied(tmp_path):
    mapped = np.memmap(tmp_path / "z", complex, "w+", shape=4)
    assert np.shares_memory(_coerce.array(mapped, mapped.dtype), mapped)


def frozen():
    a = np.zeros((2, 2))
    a.flags.writeable = False
    return a


REFUSALS = [
    (lambda h: h.narrow(np.zeros(1), [1]), ["f[n]", "float64", "lose"]),
    (lambda h: h.narrow([1e300], [1]), ["f[n]", "1e300 does not fit"]),
    (lambda h: h.narrow([0.0], [70000]), ["s[n]", "70000"]),
    (lambda h: h.narrow([0.0], np.array([65535], "u2")), ["s[n]", "65535"]),
    (lambda h: h.narrow([0.0], [1.5]), ["s[n]", "float64"]),
    (lambda h: h.dot([2**53 + 1], [1]), ["x[n]", str(2**53 + 1)]),
    (lambda h: h.dot([2**63 - 1], [1]), ["x[n]", "without loss"]),
    (lambda h: h.dot([2**53 + 1, 0.5], [1, 1]), ["x[n]", str(2**53 + 1)]),
    (lambda h: h.dot([10**400], [1]), ["x[n]", "too large"]),
    (lambda h: h.total([2**63, -1]), ["x[n]", "-1"]),
    (lambda h: h.total([2**63, 1.0]), ["x[n]", "float64"]),
    (lambda h: h.dot([1], [1j]), ["y[n]", "complex"]),
    (lambda h: h.dot([1], ["1"]), ["y[n]", "list"]),
    (lambda h: h.dot(None, [1]), ["x[n]", "None"]),
    (lambda h: h.dot(np.ma.array([1.0], mask=True), [1]), ["x[n]", "mask"]),
    (lambda h: h.copy(list(np.ma.array([[1.0, 2.0]], mask=[[0, 1]]))), ["mask"]),
    (lambda h: h.dot([1, 2], [1, 2, 3]), ["`y`", "n = 2"]),
    (lambda h: h.dot([1], [1], n=2), ["x[n]", "2 elements"]),
    (lambda h: h.copy(np.zeros(4)), ["A[m][n]", "2-D", "(4,)"]),
    (lambda h: h.copy([[1], [2, 3]]), ["A[m][n]"]),
    (lambda h: h.copy(np.zeros((2, 3)), B=np.zeros((3, 2))), ["`B`"]),
    (lambda h: h.number([[1.0]]), ["A[m][n]", "NumPy array"]),
    (lambda h: h.number(np.zeros((2, 2), "f4")), ["A[m][n]", "float32"]),
    (lambda h: h.number(frozen()), ["A[m][n]", "read-only"]),
    (lambda h: h.grid(np.zeros(6)), ["int m", "by name"]),
    (lambda h: h.iota(2**31), ["int n", "2147483648"]),
    (lambda h: h.iota(2**70), ["int n", str(2**70)]),
    (lambda h: h.iota(2.0), ["int n", "float64"]),
    (lambda h: h.iota(-1), ["v[n]", "-1"]),
    (lambda h: h.iota([1, 2]), ["int n", "one number"]),
    (lambda h: h.iota(), ["`n` is missing", "(n, *, v=None)"]),
    (lambda h: h.iota(1, 2), ["by position"]),
    (lambda h: h.iota(1, n=1), ["twice"]),
    (lambda h: h.iota(m=1), ["no argument `m`"]),
    (lambda h: h.reverse("ab"), ["words[n]", "a list"]),
    (lambda h: h.say(1), ["text", "a string"]),
    (lambda h: h.ask(1, 2), ["answer", "callable"]),
    (lambda h: h.nothing.options(timeout=-1), ["`timeout`", "-1"]),
    (lambda h: h.square.map([1]), ["site.pool"]),
]


@pytest.mark.parametrize(("call", "words"), REFUSALS)
def test_a_bad_argument_is_named_and_costs_nothing(handle, call, words):
    with pytest.raises(ninf.ArgumentError) as caught:
        call(handle)
    assert all(word in str(caught.value) for word in words), caught.value
    assert handle.square(3) == 9


def test_strings_and_files(handle, tmp_path):
    assert handle.shout("grüß \udcff") == "GRüß \udcff"
    assert handle.reverse(["a", None, b"c"]) == ["c", None, "a"]
    (tmp_path / "in").write_text("four")
    assert handle.measure(tmp_path / "in", str(tmp_path / "out")) is None
    assert (tmp_path / "out").read_text() == "4"
    with pytest.raises(ninf.FileError, match="absent"):
        handle.measure(tmp_path / "absent", tmp_path / "out")


def test_the_types_of_rust(site, served):
    handle = site.handle(served)
    particle = dataclasses.make_dataclass("P", ["name", "position", "charge"])
    moved = handle.moved(particle("e", np.array([1.0, 2.0]), None), 0.5)
    assert moved == {"name": "e", "position": [1.5, 2.0], "charge": None}
    assert handle.keyed(2**100) == {(1, 2): 2**100}
    table, note = handle.table(2, [True, False])
    assert (table.tolist(), table.dtype, note) == ([[1, 0], [2, 1]], np.uint8, "made")
    endless = []
    endless.append(endless)
    for bad in {"name": "e"}, object(), endless:
        with pytest.raises(ninf.ArgumentError, match="particle"):
            handle.moved(bad, 0)
