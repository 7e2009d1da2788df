# SPDX-License-Identifier: Apache-2.0
"""``internalport drops``."""

from __future__ import annotations

import argparse
import datetime
import json
from typing import Any

from cliff import lister

from os_vif_internalport.cmd import host_command
from os_vif_internalport.cmd import seeing
from os_vif_internalport.cmd import streaming
from os_vif_internalport.contract import insight
from os_vif_internalport.operate import origin
from os_vif_internalport.operate import sight

_WIDTHS = dict(
    zip(
        ('time', *insight.Drop._fields),
        (29, 36, 9, 10, 8, 15, 11, 15, 16, 0),
    )
)


class Drops(seeing.Command, lister.Lister):
    """Count the frames that the firewall has dropped, or follow them."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            '--follow',
            action='store_true',
            help='print each drop as it happens, until Ctrl-C. With -f json, '
            'each line is an object',
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> host_command.Table:
        seen = self.look(parsed_args)
        if parsed_args.follow:
            self._follow(seen, parsed_args.formatter == 'json')
        self.remark(seen.firewall.drops_lack)
        rows = [
            (port_id, cause, count)
            for name, port_id in seen.ports.items()
            for cause, count in seen.firewall.drops(name).items()
            if count
        ]
        columns = ('port', 'cause', 'frames')
        return host_command.with_origin(columns, rows, parsed_args)

    def _follow(self, seen: sight.Sight, as_json: bool) -> None:
        out, labels = self.app.stdout, origin.labels()
        drops = seen.firewall.follow_drops(list(seen.ports))
        line = streaming.liner(_WIDTHS)
        if not as_json:
            streaming.table(out, _WIDTHS, ())
            out.flush()
        for each in seen.renamed(drops):
            now = datetime.datetime.now().astimezone()
            time = now.isoformat(timespec='milliseconds')
            if as_json:
                fields = {'time': time, **each._asdict(), **labels}
                out.write(json.dumps(fields) + '\n')
            elif isinstance(each, insight.Missed):
                out.write(f'{time} {each.port} missed {each.missed} drops\n')
            else:
                out.write(line((time, *each)))
            out.flush()
