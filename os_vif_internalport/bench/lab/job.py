# SPDX-License-Identifier: Apache-2.0
"""Has a study played in the lab. The other half is ``worker``."""

from collections.abc import Generator
import dataclasses
import subprocess
import sys

import msgspec

from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bench.lab.sandbox import launcher
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.bench.measure import rounds
from os_vif_internalport.bench.measure import study
from os_vif_internalport.bench.results import model

#: Each line from the worker: a name from here, a space, and JSON.
EVENTS: dict[str, type[rounds.Event]] = {
    each.__name__: each for each in (str, model.HostFacts, rounds.Observation)
}
FAILURE = 'failure'

# It travels as one argument, quoted twice, and Linux allows 128 KiB.
_MAX_PLAN_BYTES = 60_000


@dataclasses.dataclass(frozen=True)
class Job:
    plan: study.Study
    datapath: launcher.Datapath
    clock: launcher.Clock
    guests: str

    def run(self) -> Generator[rounds.Event, None, None]:
        programs.require('ethtool', 'iperf3', 'ovs-vswitchd', 'ping', 'sysctl')
        has_vms = self.guests == 'qemu'
        lab = launcher.Lab(self.datapath, self.clock, has_vms=has_vms)
        encoded = msgspec.json.encode(self)
        if len(encoded) > _MAX_PLAN_BYTES:
            raise errors.LabError(
                f'the plan takes {len(encoded):,} bytes, and the lab takes '
                f'{_MAX_PLAN_BYTES:,}: split the scenario'
            )
        # Neutron's dependencies warn of much that a user cannot act on.
        command = [sys.executable, '-Wignore', '-m', f'{__package__}.worker']
        command += [encoded.decode()]
        with lab.start(command, stdout=subprocess.PIPE) as worker:
            for line in worker.stdout or ():
                name, _, body = line.partition(' ')
                if name == FAILURE:
                    raise errors.LabError(msgspec.json.decode(body))
                yield msgspec.json.decode(body, type=EVENTS[name])
            if status := worker.wait():
                raise errors.LabError(f'the lab ended with status {status}')
