import re
from pathlib import Path

import ninf
import pytest
from ninf import _errors


def test_every_kind_of_the_runtime_has_a_class_of_its_own():
    source = (Path(__file__).parents[3] / "ninf-runtime/src/error.rs").read_text()
    body = source.split("enum ErrorKind")[1].split("\n}")[0]
    # No caller gets a hidden kind.
    kinds = re.findall(r"(?<!hidden\)\]\n)^    (\w+),$", body, re.MULTILINE)
    classes = {type(_errors.of_kind(kind, "")) for kind in kinds}
    assert len(classes) == len(kinds) > 15 and ninf.Error not in classes
    assert all(it.__name__ in ninf.__all__ for it in classes)


def test_a_timeout(handle, tmp_path):
    with pytest.raises(ninf.CallTimeoutError) as caught:
        handle.wait_ready()
        handle.hold.options(timeout=0.05)(str(tmp_path), 1)
    assert isinstance(caught.value, TimeoutError)


def test_lost_workers_and_objects(site, kit):
    with pytest.raises(ninf.WorkerLostError, match="SIGKILL"):
        site.handle(kit).crash()
    with pytest.raises(ninf.ObjectLostError):
        site.object(kit.tally).die()


def test_a_rust_routines_error_and_panic(site, served):
    handle = site.options(output=lambda *_: None).handle(served)
    with pytest.raises(ninf.RoutineError, match="-1 is negative"):
        handle.root(-1)
    with pytest.raises(ninf.PanicError, match="not a number"):
        handle.root(float("nan"))
    assert handle.root(4) == 2


def test_bad_sites(site, kit, tmp_path):
    with pytest.raises(ninf.ConfigError, match="nowhere"):
        ninf.site("nowhere")
    with pytest.raises(ninf.LaunchError, match="absent"):
        site.options(work_directory=tmp_path / "absent").handle(kit).nothing()
    with pytest.raises(ninf.ResourceError, match="max_call_size"):
        site.options(max_call_size=1000).handle(kit).iota(1000)
    with pytest.raises(ninf.ArgumentError, match="`cpus`"):
        site.options(cpus="many")


def test_advice_is_in_python(site, kit, tmp_path):
    with pytest.raises(ninf.ConfigError, match="`site.options`"):
        site.options(cpus=2).handle(kit)
    with pytest.raises(ninf.ArgumentError, match=r"site.pool\(program, 1\)"):
        site.handle(kit).pid.options(cores=1)()
    with pytest.raises(ninf.CallTimeoutError, match=r"ninf.Timeouts\(execution="):
        site.pool(kit, 1).pid.options(timeout=0)()


def test_the_wrong_thing_for_a_site(site, kit):
    with pytest.raises(ninf.ArgumentError, match="site.object"):
        site.handle(kit.tally)
    with pytest.raises(ninf.ArgumentError, match="ninf.load"):
        site.pool("kit.idl", 2)
    with pytest.raises(ninf.ArgumentError, match="site.handle"):
        kit.nothing()
    assert kit.square(2) == 4
    with pytest.raises(ninf.UnknownEntryError, match="no function `sqare`.*square"):
        site.handle(kit).sqare(2)
