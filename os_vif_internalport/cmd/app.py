# SPDX-License-Identifier: Apache-2.0
"""What the two commands share: cliff, with this project's exit statuses."""

from __future__ import annotations

from collections.abc import Mapping
from collections.abc import Sequence
import importlib.metadata
import signal
import sys
from typing import Any
import warnings

from cliff import app
from cliff import commandmanager

FOUND_WRONG = 1
COULD_NOT_RUN = 2


class App(app.App):
    def __init__(
        self, name: str, description: str, commands: Mapping[str, str]
    ) -> None:
        """Commands are named, so that none pays for another's imports."""
        self.NAME = name
        self._names = ', '.join(commands)
        manager: Any = commandmanager.CommandManager('')
        for command, target in commands.items():
            manager.commands[command] = importlib.metadata.EntryPoint(
                command, target, __name__
            )
        super().__init__(
            description=description,
            version=importlib.metadata.version('os-vif-internalport'),
            command_manager=manager,
            deferred_help=True,
        )

    def main(self, argv: Sequence[str] | None) -> int:
        if not sys.warnoptions:
            # Importing OpenStack's libraries prints a page of them.
            warnings.simplefilter('ignore')
        try:
            return self.run(list(sys.argv[1:] if argv is None else argv))
        except KeyboardInterrupt:
            return 128 + signal.SIGINT

    def interact(self) -> None:
        self.parser.error(f'name a command: {self._names}')

    def run_subcommand(self, argv: list[str]) -> int:
        # cliff exits 1 on an exception, but here 1 is a verdict: the
        # command did its job and found something wrong.
        try:
            return self._dispatch(argv)
        except BrokenPipeError:
            raise
        except Exception as exc:
            if self.options.debug:
                self.LOG.exception('%s failed', argv[0])
            else:
                self.LOG.error('%s', self.explain(exc))
            return COULD_NOT_RUN

    def explain(self, exc: Exception) -> str:
        lines = [*(str(exc) or repr(exc)).splitlines()]
        lines += getattr(exc, '__notes__', [])
        return '\n'.join(f'{self.NAME}: {as_text(line)}' for line in lines)

    def _dispatch(self, argv: list[str]) -> int:
        if argv[0] not in dict(self.command_manager):
            self.parser.error(
                f'{argv[0]!r} is not a command: try {self._names}'
            )
        factory, name, arguments = self.command_manager.find_command(argv)
        command = factory(self, self.options, cmd_name=name)
        parser = command.get_parser(f'{self.NAME} {name}')
        return command.run(parser.parse_args(arguments))


def as_text(line: str) -> str:
    """Escape what could drive a terminal: messages quote others' text."""
    return ''.join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
