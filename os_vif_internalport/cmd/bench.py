# SPDX-License-Identifier: Apache-2.0

"""The ``internalport-bench`` command."""

import argparse
from collections.abc import Iterable
from collections.abc import Sequence
import importlib.metadata
import pathlib
import signal
import sys
from typing import Any

from cliff import app
from cliff import commandmanager
from cliff import lister

from os_vif_internalport.bench.results import store
from os_vif_internalport.bench.traffic import saved

PROGRAM = 'internalport-bench'
COULD_NOT_RUN = 2

# Named rather than imported, so that no command pays for another's imports.
_COMMANDS = {
    'fabrics': 'os_vif_internalport.cmd.fabrics:Fabrics',
    'import': 'os_vif_internalport.cmd.bench:Import',
}
_EXTRA_MODULES = ('neutron', 'rich', 'scipy')
_INSTALL_EXTRA = """\
needs the bench extra, which is not installed (no module {module}).
Install it from a clone, or from the repository's URL:
  pip install '/path/to/os-vif-internalport[bench]'
  pip install 'os-vif-internalport[bench] @ git+URL'"""


class Import(lister.Lister):
    """Read the saved output of iperf3, iperf 2 or ping."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'files',
            metavar='FILE',
            nargs='+',
            help=f'the output of one run, up to {saved.MAX_MIB} MiB',
        )
        parser.add_argument(
            '--output',
            metavar='DIR',
            type=pathlib.Path,
            help='write result.json here, keeping any earlier one',
        )
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        # Imported late, so that --help works without the bench extra.
        from os_vif_internalport.bench.report import terminal

        self._result = saved.import_files(parsed_args.files)
        if parsed_args.output:
            written = store.write(self._result, parsed_args.output)
            self.app.LOG.info('%s', written)
        if parsed_args.formatter != 'table' or (
            parsed_args.columns or parsed_args.sort_columns
        ):
            return super().run(parsed_args)
        terminal.show(self._result, self.app.stdout)
        return 0

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[Sequence[str], Iterable[Any]]:
        return ('file', 'tool', 'measure', 'value', 'unit', 'note'), [
            (
                series.source.file,
                series.source.tool,
                series.cell.measure.name,
                series.samples[0].value,
                series.cell.measure.unit,
                series.source.note,
            )
            for series in self._result.series
            if series.source
        ]


class Bench(app.App):
    """cliff's application, with this project's exit statuses."""

    NAME = PROGRAM

    def __init__(self) -> None:
        commands: Any = commandmanager.CommandManager(__name__)
        for name, target in _COMMANDS.items():
            commands.commands[name] = importlib.metadata.EntryPoint(
                name, target, __name__
            )
        super().__init__(
            description='Measure what an OVS internal port gains.',
            version=importlib.metadata.version('os-vif-internalport'),
            command_manager=commands,
            deferred_help=True,
        )

    def interact(self) -> None:
        self.parser.error(f'name a command: {", ".join(_COMMANDS)}')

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
                self.LOG.error('%s', _explain(exc))
            return COULD_NOT_RUN

    def _dispatch(self, argv: list[str]) -> int:
        if argv[0] not in dict(self.command_manager):
            self.parser.error(
                f'{argv[0]!r} is not a command: try {", ".join(_COMMANDS)}'
            )
        factory, name, arguments = self.command_manager.find_command(argv)
        command = factory(self, self.options)
        parser = command.get_parser(f'{PROGRAM} {name}')
        return command.run(parser.parse_args(arguments))


def _explain(exc: Exception) -> str:
    if isinstance(exc, ModuleNotFoundError):
        module = (exc.name or '').partition('.')[0]
        if module in _EXTRA_MODULES:
            return f'{PROGRAM} {_INSTALL_EXTRA.format(module=module)}'
    lines = [*(str(exc) or repr(exc)).splitlines()]
    lines += getattr(exc, '__notes__', [])
    # Messages quote files, which must not be able to drive the terminal.
    return '\n'.join(
        f'{PROGRAM}: '
        + ''.join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
        for line in lines
    )


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return Bench().run(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == '__main__':
    sys.exit(main())
