# SPDX-License-Identifier: Apache-2.0

"""An endpoint on this machine."""

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import dataclasses
import os
import selectors
import shlex
import subprocess
import time

from os_vif_internalport.bench.traffic import endpoint


@dataclasses.dataclass(frozen=True)
class LocalEndpoint:
    """Runs commands behind a prefix, such as ``ip netns exec vm1``.

    The prefix must exec its command, so that ending one ends the other.
    """

    prefix: tuple[str, ...] = ()

    def run(self, argv: Sequence[str], timeout_s: float) -> endpoint.Completed:
        with self._spawn(argv, stderr=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout_s)
            except subprocess.TimeoutExpired:
                raise endpoint.EndpointError(
                    f'{described(argv)} did not end within {timeout_s:g} s'
                ) from None
        output = (stdout + stderr).decode(errors='replace')
        return endpoint.Completed(process.returncode, output)

    @contextlib.contextmanager
    def start(self, argv: Sequence[str]) -> Iterator[endpoint.Background]:
        with self._spawn(argv, stderr=subprocess.STDOUT) as process:
            assert process.stdout is not None
            yield Output(described(argv), process.stdout.fileno())

    @contextlib.contextmanager
    def _spawn(
        self, argv: Sequence[str], stderr: int
    ) -> Iterator[subprocess.Popen[bytes]]:
        command = [*self.prefix, *argv]
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                # ping translates its messages and its decimal point.
                env={**os.environ, 'LC_ALL': 'C'},
            )
        except OSError as exc:
            raise endpoint.EndpointError(
                f'cannot run {command[0]}: {exc.strerror}'
            ) from exc
        try:
            yield process
        finally:
            # Only root may end sudo, which is otherwise left to end by itself.
            with contextlib.suppress(PermissionError):
                process.kill()
                process.wait()
            for pipe in filter(None, (process.stdout, process.stderr)):
                pipe.close()


def described(argv: Sequence[str]) -> str:
    """Return a command for a message, without the text of any script."""
    return shlex.join('...' if '\n' in word else word for word in argv)


def in_namespace(name: str) -> LocalEndpoint:
    return LocalEndpoint(('ip', 'netns', 'exec', name))


class Output:
    """What a running command writes to a pipe."""

    def __init__(self, name: str, pipe: int) -> None:
        self._name = name
        self._pipe = pipe
        self._output = b''

    @property
    def text(self) -> str:
        return self._output.decode(errors='replace')

    def wait_for(self, text: str, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        with selectors.DefaultSelector() as selector:
            selector.register(self._pipe, selectors.EVENT_READ)
            while text.encode() not in self._output:
                left_s = deadline - time.monotonic()
                if left_s <= 0 or not selector.select(left_s):
                    raise self._error(f'was not ready within {timeout_s:g} s')
                chunk = os.read(self._pipe, 4096)
                if not chunk:
                    raise self._error('ended before it was ready')
                self._output += chunk

    def _error(self, what: str) -> endpoint.EndpointError:
        said = self.text[-500:].strip()
        return endpoint.EndpointError(
            f'{self._name} {what}: {said or "no output"}'
        )
