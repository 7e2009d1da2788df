# SPDX-License-Identifier: Apache-2.0

"""The ``internalport-bench`` command."""

import argparse
from collections.abc import Iterable
from collections.abc import Sequence
import pathlib
import sys
from typing import Any

from cliff import lister

from os_vif_internalport.bench.results import store
from os_vif_internalport.bench.traffic import saved
from os_vif_internalport.cmd import app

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
    def explain(self, exc: Exception) -> str:
        if isinstance(exc, ModuleNotFoundError):
            module = (exc.name or '').partition('.')[0]
            if module in _EXTRA_MODULES:
                return f'{self.NAME} {_INSTALL_EXTRA.format(module=module)}'
        return super().explain(exc)


def main(argv: Sequence[str] | None = None) -> int:
    description = 'Measure what an OVS internal port gains.'
    return Bench('internalport-bench', description, _COMMANDS).main(argv)


if __name__ == '__main__':
    sys.exit(main())
