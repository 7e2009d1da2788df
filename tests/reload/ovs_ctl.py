# SPDX-License-Identifier: Apache-2.0
"""Open vSwitch's own script, on a switch of the lab."""

import os

from os_vif_internalport.bench.lab.sandbox import programs


def force_reload_kmod(switch):
    folder = str(switch.directory)
    paths = {f'OVS_{k}DIR': folder for k in ('RUN', 'LOG', 'DB', 'SYSCONF')}
    said = programs.run(
        *('/usr/share/openvswitch/scripts/ovs-ctl', 'force-reload-kmod'),
        *('--no-monitor', '--no-record-hostname', '--system-id=lab'),
        env=os.environ | paths,
    )
    if 'Removing openvswitch module' not in said or 'failed' in said:
        raise AssertionError(f'the module was not reloaded:\n{said}')
