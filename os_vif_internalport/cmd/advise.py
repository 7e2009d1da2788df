# SPDX-License-Identifier: Apache-2.0
"""``internalport advise``."""

from __future__ import annotations

import argparse
from typing import Any

from cliff import show

from os_vif_internalport import exception
from os_vif_internalport.cmd import host_command
from os_vif_internalport.host import presence
from os_vif_internalport.operate import advice
from os_vif_internalport.operate import agent_conf
from os_vif_internalport.operate import origin
from os_vif_internalport.operate import status
from os_vif_internalport.operate.checks import catalogue
from os_vif_internalport.operate.checks import facts

#: Each figure, and its decimals. The model is good for no more.
_FIGURES = {
    'rules_now': None,
    'rules_with_stock': None,
    'rules_with_index': None,
    'gain_so_far': 2,
    'gain_with_firewall': 2,
    'gain_with_link': 2,
    'gain_with_both': 2,
    'gain_with_bpf': 2,
    'gain_with_bpf_and_link': 2,
}
_OBSTACLES = (facts.Result.FAILED, facts.Result.WARNING)


class Advise(host_command.Command, show.ShowOne):
    """Say what each part is worth on this host. This changes nothing."""

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[list[str], list[Any]]:
        seen = facts.Facts(
            self.settings.host(host_command.MAX_LOOKING_S),
            self.service,
            agent_conf.read(parsed_args.agent_config_file),
        )
        if cause := (
            seen.privsep_failure
            or seen.ovsdb_failure
            or seen.status.firewall.blind_because
        ):
            raise exception.HostError(cause)
        found = seen.status
        adviser = advice.Adviser(
            found, status.host_keeps_veths(seen.host, found)
        )
        figures = adviser.advice()
        is_ours = presence.is_present(presence.DRIVER)
        fields: dict[str, Any] = {
            **origin.labels(),
            'firewall': found.firewall.layout.value,
            'compute_driver': 'internalport' if is_ours else 'stock',
            'ports': len(found.ports),
        }
        for name, decimals in _FIGURES.items():
            fields[name] = figures and round(getattr(figures, name), decimals)
        lists = {
            'in_the_way': [
                f'{check.name}: {finding.detail}'
                for check in catalogue.FOR_SWITCHING
                if (finding := check.run(seen)).result in _OBSTACLES
            ],
            'keep_a_veth': [*map(': '.join, adviser.refusals().items())],
            'miss_the_shortcut': [*adviser.misses()],
        }
        for name, lines in lists.items():
            is_data = host_command.is_for_programs(parsed_args)
            fields[name] = (
                lines if is_data else host_command.cell(lines, parsed_args)
            )
        return [*fields], [*fields.values()]
