"""Runs each round of benchmarks in one process, and takes one sample of each case from it.

asv would start a process for each case, and starting a GPU takes longer than timing a case. It
would also count the repeats within a process as independent samples. They are not, since they share
the machine's state of that moment, and `asv continuous` would report changes where there are none.
"""

import json
import os
import signal
from contextlib import suppress
from multiprocessing.connection import Listener
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from asv import runner, util

_WORKER = Path(__file__).with_name("worker.py")


class Worker:
    """A process in the benchmarks' environment, which runs one case after another."""

    def __init__(self, environment: Any) -> None:
        with Listener() as listener:
            self._process = environment.run(
                ["-P", str(_WORKER), str(listener.address)],
                env=os.environ | environment.env_vars,
                return_popen=True,
            )
            self._connection = listener.accept()

    def run(self, arguments: tuple[str, ...], cwd: str, timeout: float) -> tuple[str, int]:
        """What the case printed, and its exit status."""
        with NamedTemporaryFile() as output:
            try:
                self._connection.send((arguments, cwd, output.name))
                has_ended = self._connection.poll(timeout)
                status = self._connection.recv() if has_ended else util.TIMEOUT_RETCODE
            except (EOFError, ConnectionError):
                status = self._process.wait() or 1
            return output.read().decode(errors="replace"), status

    def stop(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._connection.close()


class RoundSpawner(runner.Spawner):  # type: ignore[misc]
    def __init__(self, environment: Any, benchmark_dir: str, launch_method: str) -> None:
        super().__init__(environment, benchmark_dir)
        self._worker: Worker | None = None
        self._done: set[str] = set()

    def run(
        self,
        name: str,
        params_str: str,
        profile_path: str,
        result_file_name: str,
        timeout: float,
        cwd: str,
    ) -> tuple[str, int]:
        if name in self._done:
            # The next round has begun.
            self._done.clear()
            self.close()
        self._done.add(name)
        self._worker = self._worker or Worker(self.env)
        arguments = (self.benchmark_dir, name, params_str, profile_path, result_file_name)
        output, status = self._worker.run(arguments, cwd, timeout)
        if status:
            # A failed case may have left its device unusable.
            self.close()
        else:
            result = Path(result_file_name)
            result.write_text(json.dumps(one_sample(json.loads(result.read_text()))))
        return output, status

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None


def one_sample(result: Any) -> Any:
    """The quickest of a case's repeats, since other programs can only slow one down."""
    if not isinstance(result, dict):
        return result
    return result | {"samples": [min(result["samples"])]}


def setup() -> None:
    runner.get_spawner = RoundSpawner
