"""A child process that logs to a file and cannot outlive its parent."""

import os
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Self

from stream_app.errors import StreamAppError

# Generous, since a worker compiles its loops at the first start, and a server may have much to load.
START_SECONDS = 600
STOP_SECONDS = 20

# Standard input is a pipe that only the parent can write to, so it ends when the parent does, even by
# SIGKILL. A background shell waits for that, and then ends the process group. `exec` keeps the pid.
_TETHER = f"""
exec 3<&0 </dev/null
(
    trap '' TERM HUP
    read -r _ <&3
    kill -TERM 0; kill -CONT 0
    waited=0
    while kill -0 $$ && [ $waited -lt {STOP_SECONDS} ]; do sleep 1; waited=$((waited + 1)); done
    kill -KILL 0
) >/dev/null 2>&1 &
exec "$@" 3<&-
"""


class Process(ABC):
    """Start it with `start()` or `with`. Once stopped or killed, it can be started again."""

    name: str
    ready_text: str
    """Text that the program prints once it can be used."""

    def __init__(self, log_file: Path) -> None:
        self.log_file = log_file
        self.environment: dict[str, str] | None = None
        self.working_directory: Path | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @abstractmethod
    def prepare(self) -> list[str]:
        """Make what the program needs on disk, and return its command line."""

    def start(self, wait: bool = True) -> Self:
        self.stop()
        self.log_file.parent.mkdir(parents=True, exist_ok=True)
        command = self.prepare()
        with self.log_file.open("ab") as log:
            self._log_start = log.tell()
            # In a group of its own, Ctrl-C reaches only the parent, which stops its children in order. A
            # session of its own would be too much: Linux compares threads' priorities only within one.
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, self.name, *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self.environment,
                cwd=self.working_directory,
                process_group=0,
            )
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self, timeout: float = START_SECONDS) -> Self:
        deadline = time.monotonic() + timeout
        try:
            while self.ready_text not in self.log:
                self.check_running()
                if time.monotonic() > deadline:
                    raise StreamAppError(f"{self.name} was not ready in {timeout:g} s; see {self.log_file}")
                time.sleep(0.02)
        except BaseException:
            self.kill()
            raise
        return self

    def check_running(self) -> None:
        if not self.running:
            code = self.wait()
            how = f"was killed by signal {-code}" if code < 0 else f"stopped: {self.last_words}"
            raise StreamAppError(f"{self.name} {how} (its log is {self.log_file})")

    def stop(self) -> None:
        """Ask it to end, and kill it if it takes too long."""
        try:
            if self.running:
                self.send_signal(signal.SIGTERM)
                self.send_signal(signal.SIGCONT)
                with suppress(subprocess.TimeoutExpired):
                    self.wait(STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        if self._child and self._child.stdin and not self._child.stdin.closed:
            # The tether's shell keeps the group alive until now, so its id cannot have been reused.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.stdin.close()
            self._child.wait()

    def restart(self) -> Self:
        return self.start()

    def send_signal(self, number: int) -> None:
        self._started.send_signal(number)

    def wait(self, timeout: float | None = None) -> int:
        """Wait for it to end, and return its exit code."""
        return self._started.wait(timeout)

    @property
    def pid(self) -> int:
        return self._started.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def log(self) -> str:
        """All that it has printed since it was last started."""
        with self.log_file.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    @property
    def last_words(self) -> str:
        """The line of the log that best says why it ended."""
        return self.log.strip().rpartition("\n")[2]

    @property
    def _started(self) -> subprocess.Popen[bytes]:
        if self._child is None:
            raise RuntimeError(f"{self.name} has not been started")
        return self._child

    def __enter__(self) -> Self:
        return self if self.running else self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
