# SPDX-License-Identifier: Apache-2.0
"""A host with real bridges and a real firewall driver, in its own process.

Each port is its Linux bridge with a tap and a qvb. Frames are sent into the
far end of one, and looked for at the far end of the other.
"""

import logging
import multiprocessing
import os
import pathlib
import re
import shutil
import traceback
import uuid

from neutron.agent import firewall as drivers
from neutron.agent.linux import ip_conntrack
from oslo_config import cfg
from pyroute2 import netns

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.iptables.driver import vlan_guard
from tests import neutron_agent
from tests import wire

_IP_TYPES = (b'\x08\x00', b'\x86\xdd')


class Remote:
    """Calls the methods of a ``Host`` in its process."""

    def __init__(self, *arguments):
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context('fork').Process(
            target=_serve, args=(theirs, arguments), daemon=True
        )
        self._process.start()

    def __getattr__(self, name):
        def call(*arguments):
            self._pipe.send((name, arguments))
            if not self._pipe.poll(300):
                raise AssertionError(f'{name} hangs')
            failure, result = self._pipe.recv()
            if failure:
                raise AssertionError(failure)
            return result

        return call

    def close(self):
        self._process.kill()
        self._process.join()


def _serve(pipe, arguments):
    # Neutron warns of each rule of two ports whose ids start alike, and logs
    # all the lines of each load that a test makes fail.
    logging.disable(logging.ERROR)
    host = Host(*arguments)
    while True:
        name, arguments = pipe.recv()
        try:
            pipe.send((None, getattr(host, name)(*arguments)))
        except Exception:
            pipe.send((traceback.format_exc(), None))


class Host:
    def __init__(self, backend='nft', has_ipset=True):
        namespaces.require_inside()
        name = str(uuid.uuid4())
        programs.ip(f'netns add {name}')
        netns.setns(name)
        folder = pathlib.Path('/run', name)
        folder.mkdir()
        for family in ('iptables', 'ip6tables'):
            for end in ('', '-save', '-restore'):
                real = shutil.which(f'{family}-{backend}{end}')
                (folder / f'{family}{end}').symlink_to(real)
        os.environ['PATH'] = f'{folder}:{os.environ["PATH"]}'
        programs.run('sysctl', 'net.ipv6.conf.default.addr_gen_mode=1')
        # No entry may expire on one host before it does on the other.
        timers = pathlib.Path('/proc/sys/net/netfilter')
        for timer in timers.glob('nf_conntrack_*timeout*'):
            timer.write_text('3600' if 'frag' not in timer.name else '60')
        self._has_ipset = has_ipset
        self._ends = {}
        self._known = None

    def start(self, driver_name, cloud):
        """Do as a restarted agent does."""
        self.load(driver_name)
        self.follow(cloud)

    def load(self, driver_name):
        """Do as an agent does before it knows of any port."""
        firewall.configure()
        cfg.CONF.set_override('enable_ipset', self._has_ipset, 'SECURITYGROUP')
        # Neutron would hand the new driver the last one's ports and zones.
        ip_conntrack.CONTRACK_MGRS.clear()
        # As the end of the last agent does.
        while vlan_guard.owners:
            vlan_guard.owners.pop().close()
        # In this thread, as an older Neutron's green worker runs in no other.
        self.driver = drivers.load_firewall_driver_class(driver_name)()
        self._known = None

    def plug(self, port_ids):
        for port_id in {*port_ids} - self._ends.keys():
            self._wire(port_id)

    def follow(self, cloud):
        self.plug([*cloud.ports, *cloud.trusted])
        self.tell(cloud)

    def tell(self, cloud):
        """Do as the agent does when it is told of a change."""
        neutron_agent.tell(self.driver, cloud, self._known)
        self._known = cloud
        neutron_agent.await_conntrack(self.driver)

    def send(self, frames):
        """Return what comes out, for each port's id, direction and frame."""
        # On one CPU, frames keep their order.
        cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cpus)])
        arrived = []
        for port_id, is_egress, frame in frames:
            guest, switch = self._ends[port_id]
            source, sink = (guest, switch) if is_egress else (switch, guest)
            arrived.append(
                [
                    each
                    for each in source.send([frame], sink)
                    if each[12:14] in _IP_TYPES and each[6:12] == frame[6:12]
                ]
            )
        os.sched_setaffinity(0, cpus)
        return arrived

    def move_tap(self, port_id, to_port_id):
        """Put a tap in another port's bridge, as nothing should."""
        programs.ip(f'link set tap{port_id[:11]} master qbr{to_port_id[:11]}')
        self._ends[port_id] = (
            self._ends[port_id][0],
            self._ends[to_port_id][1],
        )

    def connections(self):
        listing = ''.join(
            programs.run('conntrack', '-L', '-f', family) + '\n'
            for family in ('ipv4', 'ipv6')
        )
        # Linux assures a UDP flow by the clock, once it is two seconds old.
        listing = re.sub(r'(?m)^(udp .*)\[ASSURED\] ', r'\1', listing)
        # Neutron 22 gives out new zones at each start, so name their ports.
        raw = programs.run('iptables-save', '-t', 'raw')
        ports = {
            z: p for p, z in re.findall(r'-in tap(\S+) .*zone (\d+)', raw)
        }
        listing = re.sub(
            r'zone=(\d+)', lambda z: ports.get(z[1], z[0]), listing
        )
        # Without each entry's time-out and count of users.
        return set(re.sub(r' \d{4} | use=\d+', ' ', listing).splitlines())

    def rules(self):
        return programs.run('iptables-save') + programs.run('ip6tables-save')

    def states(self):
        return re.findall(r'"internalport: ([^"]*)"', self.rules())

    def apply_again(self):
        """Return the commands that Neutron then gives to iptables."""
        return self.driver.iptables.apply()

    def call(self, function, *arguments):
        return function(*arguments)

    def drive(self, function, *arguments):
        """Call a function with the driver, and then the arguments."""
        return function(self.driver, *arguments)

    def _wire(self, port_id):
        wire.add_bridge(port_id[:11])
        self._ends[port_id] = [
            wire.End(wire.add_veth(prefix, port_id[:11]))
            for prefix in ('tap', 'qvb')
        ]
