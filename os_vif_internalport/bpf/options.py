# SPDX-License-Identifier: Apache-2.0
"""The BPF firewall's options, in the configuration of Neutron's agent."""

from oslo_config import cfg

from os_vif_internalport.bpf import table

GROUP = 'SECURITYGROUP'

OPTIONS: list[cfg.Opt] = [
    cfg.IntOpt(
        'bpf_connections_per_port',
        default=table.PER_PORT,
        min=64,
        max=1 << 26,
        help='The most connections that one port may have. Memory is taken '
        "only for those that it has: up to 345 bytes of the kernel's each.",
    ),
    cfg.IntOpt(
        'bpf_connections_per_host',
        min=64,
        max=1 << 26,
        help='The most connections of all ports together. The last quarter is '
        'kept for ports that have under 32768. By default, one for each 4 KiB '
        "of the host's memory, but from 524288 to 2097152. A higher value "
        'takes effect when the host next boots.',
    ),
    cfg.StrOpt(
        'bpf_bypass',
        default='none',
        choices=[
            ('none', 'Every packet goes through Open vSwitch.'),
            ('host', 'Between guests of this host, routed or not.'),
            ('all', 'Also to and from other hosts, over VLAN and VXLAN.'),
        ],
        help='Where established TCP and UDP connections skip Open vSwitch. '
        'Security groups still judge every packet.',
    ),
    cfg.StrOpt(
        'bpf_metrics_file',
        help="A file for node_exporter's textfile collector, with each "
        "port's drops and connections, and the time that changes take.",
    ),
]
