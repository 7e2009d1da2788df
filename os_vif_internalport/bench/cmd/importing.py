# SPDX-License-Identifier: Apache-2.0
"""``internalport-bench import``."""

import argparse
from collections.abc import Iterable
from collections.abc import Sequence
from typing import Any

from os_vif_internalport.bench.cmd import results
from os_vif_internalport.bench.report import notation
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import saved
from os_vif_internalport.cmd import app


class Import(results.Tabled):
    """Read the saved output of iperf3, iperf 2, netperf, ping or Rally."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            'files',
            metavar='FILE',
            nargs='+',
            help=f"a tool's output, up to {saved.MAX_MIB} MiB, or of "
            f'"rally task report --json", up to {saved.MAX_RALLY_MIB} MiB',
        )
        parser.add_argument(
            '--case',
            metavar='NAME',
            help='the files are repeats of one test: pool them as the rounds '
            'of this case, so that compare knows their noise',
        )
        parser.add_argument(
            '--settings',
            metavar='FILE',
            action='append',
            default=[],
            help='record this output of "internalport settings -f json"; can '
            'be repeated, for several hosts',
        )
        return parser

    def run(self, parsed_args: argparse.Namespace) -> int:
        self.result = saved.import_files(
            parsed_args.files, parsed_args.settings, parsed_args.case
        )
        self.present(parsed_args)
        return app.FOUND_WRONG if self.result.has_failed else 0

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[Sequence[str], Iterable[Any]]:
        # A program gets every file's name. In a table they would not fit.
        is_table = parsed_args.formatter == 'table'
        return ('file', 'tool', 'measure', 'value', 'unit', 'note'), [
            (
                series.cell.case
                if is_table and not series.cell.path
                else series.source.file,
                series.source.tool,
                series.cell.measure.name,
                notation.median(series),
                series.cell.measure.unit,
                notation.as_text(
                    f'{series.cell.case}, {notation.test(series.cell)}'
                )
                if series.cell.path
                else series.source.note,
            )
            for series in self.result.series
            # A ping's note has its loss.
            if series.source and series.cell.measure != model.PING_LOSS
        ]
