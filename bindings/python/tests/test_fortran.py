"""LAPACK, MINPACK and Fortran sources through `ninf.load`, with no wrapper."""

from pathlib import Path

import ninf
import numpy as np
import pytest
import scipy.optimize

CHECKOUT = Path(__file__).resolve().parents[3]


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("order", "CF")
def test_lapack_agrees_with_numpy(site, order):
    lapack = site.handle(ninf.load(CHECKOUT / "examples/dgesv/lapack.idl"))
    random = np.random.default_rng(1)
    a, b = random.normal(size=(9, 9)), random.normal(size=(9, 2))

    x = b.copy(order)
    assert lapack.dgesv(a=a.copy(order), b=x).info == 0
    close(x, np.linalg.solve(a, b))

    x = b.copy(order)
    assert lapack.dgels(a=a[:, :4].copy(order), b=x) == 0
    close(x[:4], np.linalg.lstsq(a[:, :4], b)[0])

    vectors = a.copy(order)
    values, info = lapack.dsyev("V", "U", vectors)
    expected = np.linalg.eigh(a, UPLO="U")
    assert info == 0
    close(values, expected.eigenvalues)
    close(abs(vectors), abs(expected.eigenvectors))


def test_minpack_agrees_with_scipy(site):
    def equations(x):
        return [x[0] ** 2 + x[1] ** 2 - 25, np.exp(x[0]) - 5 * x[1]]

    minpack = site.handle(ninf.load(CHECKOUT / "examples/dgesv/minpack.idl"))
    x = np.array([3.0, 3.0])
    assert minpack.hybrd1(x, 1e-12, lambda n, x, flag: equations(x)).info == 1
    close(x, scipy.optimize.fsolve(equations, [3, 3], xtol=1e-12))


def test_a_module_allocates_results_and_calls_functions_back(site):
    kit = ninf.load(CHECKOUT / "tests/c/bindings/kit.idl")
    handle = site.handle(kit)
    table = handle.table(2, 3)
    assert table.tolist() == [[11, 12, 13], [21, 22, 23]] and table.flags.f_contiguous
    assert handle.integrate(3, lambda x: x * x) == 9
    assert handle.sample(lambda t, power: t**power) == 9
    assert handle.choose("N", "euler") == (11, "ok N")
    assert handle.choose("1", "euler") == (21, "ok 1")
    with pytest.raises(ninf.ArgumentError, match="letter.*reads a character"):
        handle.choose(1, "euler")
    with site.pool(kit, 1) as pool:
        weights = pool.weigh.defer(pool.table.defer(2, 3))
        assert weights.fetch().tolist() == [74, 134]


def test_entries_share_a_module_s_variables_on_one_handle(site, tmp_path):
    (tmp_path / "spring.f90").write_text(
        "module spring\nreal(8) :: k = 0\ncontains\n"
        "subroutine setup(stiffness)\nreal(8) stiffness\nk = stiffness\nend subroutine\n"
        "real(8) function force(x)\nreal(8) x\nforce = -k * x\nend function\nend\n"
    )
    (tmp_path / "m.idl").write_text(
        'Module m; Define setup(IN double k) Required "spring.o" Calls "Fortran" setup(k);\n'
        'Define force(IN double x, OUT double *f) Required "spring.o" Calls "Fortran" f = force(x);'
    )
    first, second = (site.handle(ninf.load(tmp_path / "m.idl")) for _ in range(2))
    first.setup(3)
    assert (first.force(2), second.force(2)) == (-6, 0)


def test_a_callback_that_is_kept_fails_the_later_call(site, tmp_path):
    (tmp_path / "kept.f90").write_text(
        "module kept\nprocedure(real(8)), pointer :: saved\ncontains\n"
        "subroutine keep(g)\nreal(8), external :: g\nsaved => g\nend subroutine\n"
        "real(8) function later()\nlater = saved(1d0)\nend function\nend\n"
    )
    (tmp_path / "kept.idl").write_text(
        "Module kept;\n"
        'Define keep(double g(IN double x)) Required "kept.o" Calls "Fortran" keep(g);\n'
        'Define later(OUT double *r) Required "kept.o" Calls "Fortran" r = later();\n'
    )
    handle = site.handle(ninf.load(tmp_path / "kept.idl"))
    handle.keep(lambda x: 2 * x)
    with pytest.raises(
        ninf.Error, match="`g` was kept and called after `keep` had returned"
    ):
        handle.later()
