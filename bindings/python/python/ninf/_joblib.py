"""The joblib backend "ninf", which is registered whenever joblib is imported."""

import concurrent.futures
import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._executor import Executor, entered


def _call(batch: Callable[[], Any]) -> Any:
    return batch()


class _Backend:
    """Runs joblib's tasks on `executor`, or else on the one whose `with` block is open.

    Without either it makes its own, from `site` and the other keywords of `Executor`.
    """

    supports_retrieve_callback = supports_timeout = True
    default_n_jobs = -1

    def __init__(
        self,
        executor: Executor | None = None,
        nesting_level: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(nesting_level=nesting_level)  # type: ignore[call-arg]
        self._given, self._options = executor, options
        self._own: Executor | None = None
        self._futures: set[concurrent.futures.Future[Any]] = set()

    def _executor(self, n_jobs: int | None = None) -> Executor:
        if self._given or (entered and not self._options):
            return self._given or entered[-1]
        if self._own is None:
            size = n_jobs if n_jobs and n_jobs > 0 else None
            self._own = Executor(**{"max_workers": size, "least": 0, **self._options})
        return self._own

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        # With 1, joblib would run the tasks in this process, and not on the site.
        return 1 if n_jobs == 1 else max(2, self._executor(n_jobs)._max_workers)

    def configure(self, n_jobs: int = 1, parallel: Any = None, **_: Any) -> int:
        self.parallel = parallel
        return self.effective_n_jobs(n_jobs)

    def submit(
        self, func: Callable[[], Any], callback: Callable[[Any], object] | None = None
    ) -> Any:
        future = self._executor().submit(_call, func)
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        if callback is not None:
            future.add_done_callback(callback)
        return future

    # This is its name before joblib 1.5.
    apply_async = submit

    def retrieve_result_callback(self, future: concurrent.futures.Future[Any]) -> Any:
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        for future in list(self._futures):
            if not future.done():
                future.cancel(force=True)  # type: ignore[call-arg]

    def terminate(self) -> None:
        self.reset_batch_stats()  # type: ignore[attr-defined]


def _register(joblib: ModuleType) -> None:
    parallel = importlib.import_module("joblib.parallel")
    bases = _Backend, parallel.AutoBatchingMixin, parallel.ParallelBackendBase
    joblib.register_parallel_backend(
        "ninf", type("NinfBackend", bases, {"__module__": __name__})
    )


class _Watcher(importlib.abc.MetaPathFinder):
    """Importing joblib now would slow down every program that does not use it."""

    def __init__(self) -> None:
        self._is_finding = False

    def find_spec(
        self, name: str, path: Any = None, target: Any = None
    ) -> ModuleSpec | None:
        if name != "joblib" or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_finding = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _register(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def register_when_imported() -> None:
    if joblib := sys.modules.get("joblib"):
        _register(joblib)
    else:
        sys.meta_path.insert(0, _Watcher())
