"""The script that a Python worker runs. Even a Python 3.6 must get as far as its first message."""

import importlib.util
import json
import os
import sys


def main() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    with open(os.path.join(folder, "plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    theirs, ours = ("{}.{}".format(*it) for it in (plan["version"], sys.version_info))
    if ours != theirs:
        sys.exit(
            f"ninf: the site's Python, {sys.executable}, is {ours}, but the client's is "
            f"{theirs}, and functions travel only within one version; name a Python {theirs} "
            "in the site's key `python`, or load one in `setup`"
        )
    os.environ["NINF_PYTHON_COMMAND"] = sys.argv.pop()
    sys.path[:] = [os.path.join(folder, "ninf.zip")] + [
        it
        for it in sys.path
        if os.path.realpath(it) != os.path.dirname(os.path.realpath(__file__))
    ]
    path = os.path.join(folder, "_native.so")
    spec = importlib.util.spec_from_file_location("ninf._native", path)
    assert spec and spec.loader
    try:
        native = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(native)
    except ImportError as error:
        sys.exit(
            f"ninf: the site's Python cannot load Ninf's module: {error}. If the site's C "
            "library is too old for it, install a released wheel of Ninf on the client"
        )
    importlib.import_module("ninf._worker").main(folder, plan)


if __name__ == "__main__":
    main()
