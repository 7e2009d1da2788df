# SPDX-License-Identifier: Apache-2.0
"""The ``[internalport]`` section of ``tempest.conf``."""

from oslo_config import cfg
from oslo_config import types

PATHS = (
    'router-to-vm',
    'vm-to-vm',
    'east-west',
    'across-hosts',
    'floating-ip',
    'bypass',
)
MEASURES = ('tcp', 'udp', 'ping')

GROUP = cfg.OptGroup('internalport', title='os-vif-internalport')


def _minimum(name: str, what: str, default: float = 0.9) -> cfg.Opt:
    return cfg.FloatOpt(
        f'min_{name}_ratio',
        default=default,
        min=0,
        help=f'The least {what}. With 0 it is measured, but not judged.',
    )


OPTS: list[cfg.Opt] = [
    cfg.BoolOpt(
        'enabled',
        default=True,
        help='Whether the cloud is meant to run our driver.',
    ),
    cfg.BoolOpt(
        'indexed_firewall',
        default=True,
        help='Whether it is meant to run ``iptables_hybrid_indexed``.',
    ),
    cfg.BoolOpt(
        'qos',
        default=False,
        help="Whether the hosts' agents run the QoS extension. Only then are "
        'limits tested. Such hosts keep veths, so the tests that need an '
        'internal port fail there.',
    ),
    cfg.BoolOpt(
        'bypass',
        default=False,
        help='Whether they are meant to have ``bpf_bypass``. Only then is its '
        'gain tested.',
    ),
    cfg.StrOpt(
        'link_type',
        default='internal',
        choices=['internal', 'veth'],
        help='The link that it is meant to give a new port.',
    ),
    cfg.StrOpt(
        'image_ref',
        help='An image with sshd, sudo, ip, ping, nice, timeout and iperf3, '
        'which reads its key from a config drive. The default is '
        '``[compute] image_ref``.',
    ),
    cfg.StrOpt(
        'image_ssh_user',
        help='The default is ``[validation] image_ssh_user``.',
    ),
    cfg.StrOpt(
        'image_key_file',
        help='A private key that the image accepts, for servers that get no '
        'config drive, as containers do not.',
    ),
    cfg.StrOpt('flavor_ref', help='The default is ``[compute] flavor_ref``.'),
    cfg.ListOpt(
        'compute_hosts',
        default=[],
        help='The hosts that get servers, the first first. The default is all '
        'that are up, by name.',
    ),
    cfg.StrOpt(
        'router_host',
        help="The host whose L3 agent gets the tests' routers, unless they "
        'are distributed. A highly available one is taken from all other '
        'agents. By default Neutron chooses.',
    ),
    cfg.StrOpt(
        'local_host',
        help='The host on which Tempest runs, as Nova and Neutron name it. '
        "It is reached without SSH. The default is this machine's name.",
    ),
    cfg.DictOpt(
        'ssh_addresses',
        default={},
        help='``HOST:ADDRESS`` for each host whose name does not resolve.',
    ),
    cfg.StrOpt(
        'ssh_command',
        default='ssh',
        help='What logs in to a host whose address follows, such as '
        '``ssh -l stack -i KEY``.',
    ),
    cfg.StrOpt(
        'root_prefix',
        default='sudo -n',
        help='What runs a command as root on a host.',
    ),
    cfg.StrOpt(
        'compute_exec_prefix',
        default='',
        help='What then runs it beside nova-compute, such as ``docker exec '
        'nova_compute``.',
    ),
    cfg.StrOpt(
        'router_exec_prefix',
        default='',
        help="What then runs it where routers' namespaces can be seen, with "
        'ping and iperf3.',
    ),
    cfg.StrOpt(
        'command',
        default='internalport',
        help='The ``internalport`` command on a compute host.',
    ),
    cfg.ListOpt(
        'nova_config_files',
        default=[],
        help="nova-compute's configuration files, if not the usual ones.",
    ),
    _minimum('tcp', 'TCP bandwidth of the internal port, over that of veth'),
    _minimum('udp', 'rate of 32-byte packets, over that of veth'),
    _minimum('ping', 'round trip of veth, over that of the internal port'),
    _minimum(
        'no_offloads',
        'TCP bandwidth over that of a veth without offloads, on a path that '
        'stays within one host',
        default=3,
    ),
    _minimum(
        'bypass',
        'rate of 32-byte packets through a router with the bypass, over that '
        'without',
        default=1.1,
    ),
    cfg.ListOpt(
        'measures',
        item_type=types.String(choices=MEASURES),
        default=list(MEASURES),
        help='What is measured on each path.',
    ),
    cfg.ListOpt(
        'gated_paths',
        item_type=types.String(choices=PATHS),
        default=list(PATHS),
        help='The paths to which the minimums apply. The rest are measured. '
        '``router-to-vm`` stands for both of its directions.',
    ),
    cfg.IntOpt(
        'seconds', default=3, min=1, help='The length of one measurement.'
    ),
    cfg.IntOpt(
        'rounds_per_look',
        default=5,
        min=2,
        help='The rounds between two looks at a ratio, and before the first.',
    ),
    cfg.IntOpt(
        'max_rounds',
        default=30,
        min=2,
        help='A ratio that is undecided by then fails as too noisy.',
    ),
    cfg.ListOpt(
        'scenario_files',
        default=[],
        help="Files in Shaker's format. Each becomes a test.",
    ),
    cfg.IntOpt(
        'scenario_time',
        min=1,
        help='Cuts each of their tests to this many seconds.',
    ),
    cfg.IntOpt(
        'scenario_rounds',
        default=3,
        min=1,
        help='How often each of their tests is run over each link.',
    ),
    cfg.BoolOpt(
        'scenario_allow_shell',
        default=False,
        help='Whether their shell tests may run, in the guests.',
    ),
    cfg.BoolOpt(
        'scenario_allow_hosts',
        default=False,
        help='Whether the guests may send traffic to hosts that they name.',
    ),
    cfg.IntOpt(
        'seed',
        help='Fixes the order of the measurements. The default is random.',
    ),
    cfg.StrOpt(
        'output_dir',
        default='internalport-results',
        help='Each test that measures writes its result and reports to a '
        'directory in this one.',
    ),
]


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP.name, OPTS)]
