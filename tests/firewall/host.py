# SPDX-License-Identifier: Apache-2.0
"""A host with real bridges and a real firewall driver, in its own process.

Each port is its Linux bridge with a tap and a qvb. Frames are sent into the
far end of one, and looked for at the far end of the other.
"""

import copy
import logging
import multiprocessing
import os
import pathlib
import re
import shutil
import socket
import threading
import traceback
import uuid

import eventlet
from neutron.agent import firewall as drivers
from neutron.agent.linux import ip_conntrack
from oslo_config import cfg
from pyroute2 import netns

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.sandbox import namespaces
from os_vif_internalport.bench.lab.sandbox import programs
from os_vif_internalport.iptables.driver import vlan_guard

_ALL_PROTOCOLS = 3
# iptables never sees this type of frame, so it always gets through.
_END = bytes.fromhex('020000000001 020000000002 88b5') + bytes(50)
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
        driver, known = self.driver, self._known
        with driver.defer_apply():
            for group, rules in cloud.rules.items():
                if known and rules != known.rules.get(group):
                    driver.security_group_updated('sg_rule', [group])
                if known and cloud.members(group) != known.members(group):
                    driver.security_group_updated('sg_member', [group])
                driver.update_security_group_rules(group, copy.deepcopy(rules))
                driver.update_security_group_members(
                    group, cloud.members(group)
                )
            for port_id in driver.ports.keys() - cloud.ports.keys():
                driver.remove_port_filter(driver.ports[port_id])
            for port_id in cloud.ports:
                if port_id in driver.ports:
                    driver.update_port_filter(cloud.device(port_id))
                else:
                    driver.prepare_port_filter(cloud.device(port_id))
            driver.remove_trusted_ports(
                {*driver.trusted_ports} - {*cloud.trusted}
            )
            driver.process_trusted_ports(cloud.trusted)
        self._known = cloud
        self._await_conntrack()

    def send(self, frames):
        """Return what comes out, for each port's id, direction and frame."""
        # On one CPU, frames keep their order.
        cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cpus)])
        arrived = []
        for port_id, is_egress, frame in frames:
            guest, switch = self._ends[port_id]
            source, sink = (guest, switch) if is_egress else (switch, guest)
            source.send(frame)
            source.send(_END)
            arrived.append(
                [
                    each
                    for each in iter(lambda s=sink: s.recv(2048), _END)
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
        short_id = port_id[:11]
        qbr = f'qbr{short_id}'
        programs.ip(
            f'link add {qbr} up type bridge ageing_time 0 mcast_snooping 0',
            f'link add tap{short_id} up master {qbr} type veth peer '
            f'name g{short_id}',
            f'link add qvb{short_id} up master {qbr} type veth peer '
            f'name o{short_id}',
            f'link set g{short_id} up',
            f'link set o{short_id} up',
        )
        self._ends[port_id] = [_listen(prefix + short_id) for prefix in 'go']
        # The bridge forwards only once the kernel has noticed both carriers.
        for name in (f'tap{short_id}', f'qvb{short_id}'):
            while 'forwarding' not in programs.run(
                'bridge', 'link', 'show', 'dev', name
            ):
                programs.run('ip', 'link', 'show', name)

    def _await_conntrack(self):
        done = threading.Event()

        class Last:
            device_info_list, rule = [], {}

            @property
            def remote_ips(self):
                done.set()

        self.driver.ipconntrack._queue.put(Last())
        while not done.is_set():
            # Up to Neutron 26 the worker is a green thread.
            eventlet.sleep(0.002)


def _listen(device):
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    end.bind((device, _ALL_PROTOCOLS))
    end.settimeout(20)
    return end
