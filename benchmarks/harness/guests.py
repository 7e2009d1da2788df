# SPDX-License-Identifier: Apache-2.0
"""The guests' usual security group, and their packet rate."""

from os_vif_internalport.bench.lab.network import cases
from os_vif_internalport.bench.lab.network import fabrics
from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import senders

RULES = [*firewall.ALLOW_EGRESS] + [
    firewall.Rule('ingress', protocol=protocol, remote_cidr='192.0.2.0/24')
    for protocol in ('icmp', 'tcp', 'udp')
]


def packet_rate(bed: cases.TestBed, fabric: str) -> float:
    """Send from VM to VM for a second."""
    method = model.Method(rounds=1, seconds=1, seed=0)
    plan = fabrics.plan([fabric], [fabrics.VM_TO_VM], ['udp'], method)
    [(case, test, _)] = plan.steps
    with bed.use(case, test) as pairs:
        [found] = senders.send(test, pairs)
    return found[test.flows[0].stat].value
