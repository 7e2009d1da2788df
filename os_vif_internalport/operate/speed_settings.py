# SPDX-License-Identifier: Apache-2.0
"""What bears on a host's speed, for a result to record.

Options are taken from a fixed list, so no password can be among them.
"""

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import importlib.metadata
import os
import pathlib
import platform
import re
import subprocess

from oslo_config import cfg

from os_vif_internalport import exception
from os_vif_internalport.operate import agent_conf

_PACKAGES = ('os-vif-internalport', 'os-vif', 'nova', 'neutron')
_POOL = 'max_pool_size max_overflow'
# An API under uWSGI takes its workers from there.
_UWSGI = 'processes threads workers'
#: For each service and section, the options that are recorded.
OPTIONS = {
    'nova': {
        'DEFAULT': 'compute_driver debug executor_thread_pool_size '
        'max_concurrent_builds osapi_compute_workers vif_plugging_is_fatal '
        'vif_plugging_timeout',
        'conductor': 'workers',
        'scheduler': 'workers',
        'database': _POOL,
        'libvirt': 'cpu_mode rx_queue_size tx_queue_size '
        'use_virtio_for_bridges virt_type',
        'os_vif_internalport': 'link_type',
        'os_vif_ovs': 'default_qos_type isolate_vif network_device_mtu',
        'uwsgi': _UWSGI,
    },
    'neutron': {
        'DEFAULT': 'api_workers core_plugin debug executor_thread_pool_size '
        'global_physnet_mtu l3_ha router_distributed rpc_state_report_workers '
        'rpc_workers service_plugins',
        'agent': 'arp_responder enable_distributed_routing extensions '
        'l2_population minimize_polling polling_interval tunnel_csum '
        'tunnel_types',
        'database': _POOL,
        'ml2': 'extension_drivers mechanism_drivers path_mtu '
        'project_network_types tenant_network_types',
        'ovs': 'datapath_type qos_meter_bandwidth',
        'quotas': 'quota_driver',
        'securitygroup': 'enable_ipset enable_security_group firewall_driver',
        'uwsgi': _UWSGI,
    },
}
USUAL_FILES = {
    'nova': ('/etc/nova/nova.conf', '/etc/nova/nova-api-uwsgi.ini'),
    'neutron': (*agent_conf.USUAL_FILES, '/etc/neutron/neutron-api-uwsgi.ini'),
}
_OFFLOAD = re.compile(
    r'^([rt]x-checksumming|scatter-gather|(?:tcp|generic)-\w+-offload'
    r'|tx-udp_tnl-segmentation): (on|off)',
    re.MULTILINE,
)

Setting = tuple[str, str]


def versions() -> Iterator[Setting]:
    """Yield those of the packages that are installed beside this one."""
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            yield f'version.{name}', importlib.metadata.version(name)


def machine(devices: Sequence[str]) -> Iterator[Setting]:
    """Without ``devices``, the offloads are those of the physical cards."""
    yield 'kernel', platform.release()
    yield 'cpus', str(os.cpu_count())
    with contextlib.suppress(exception.HostError):
        yield 'version.ovs', _output('ovs-vsctl', '--version').split()[3]
    cards = sorted(pathlib.Path('/sys/class/net').glob('*/device'))
    for device in devices or [card.parent.name for card in cards]:
        try:
            listing = _output('ethtool', '--show-features', device)
        except exception.HostError:
            # Nova's container may lack ethtool.
            if devices:
                raise
            continue
        for feature, state in _OFFLOAD.findall(listing):
            yield f'offload.{device}.{feature}', state


def options(service: str, files: Sequence[str]) -> Iterator[Setting]:
    """Yield the listed options that these files, or the usual ones, set."""
    usual = [name for name in USUAL_FILES[service] if os.access(name, os.R_OK)]
    found: dict[tuple[str, str], str] = {}
    for name in files or usual:
        # The parser alone: "$other" in a value could stand for a password.
        sections: dict[str, dict[str, list[str]]] = {}
        try:
            cfg.ConfigParser(name, sections).parse()
        except OSError as error:
            raise exception.Error(f'{name}: {error.strerror}') from None
        except UnicodeDecodeError:
            raise exception.Error(f'{name}: not UTF-8') from None
        except cfg.ParseError as error:
            # Its own message quotes the line.
            raise exception.Error(
                f'{name}:{error.lineno}: {error.msg}'
            ) from None
        for section, values in sections.items():
            found |= {(section.lower(), k): v[-1] for k, v in values.items()}
    for section, names in OPTIONS[service].items():
        for option in names.split():
            if (value := found.get((section.lower(), option))) is not None:
                yield f'{service}.{section}.{option}', value


def _output(*argv: str) -> str:
    try:
        done = subprocess.run(argv, capture_output=True, text=True)
    except OSError as error:
        raise exception.HostError(f'{argv[0]}: {error.strerror}') from error
    if done.returncode:
        raise exception.HostError(f'{" ".join(argv)}: {done.stderr.strip()}')
    return done.stdout
