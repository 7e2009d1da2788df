# SPDX-License-Identifier: Apache-2.0
"""Finds what a run made in a project, and removes it.

Each resource gets its run's name in the very call that creates it, so that
no kill can leave one unmarked, and no record is needed to find it.
"""

from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import dataclasses
import functools
import re
import secrets
from typing import Any

from openstack import exceptions
from openstack import utils

from os_vif_internalport.bench.cloud import apis
from os_vif_internalport.bench.cloud import shell

TAG = apis.APP_NAME

_RUN = re.compile(rf'{TAG}-[0-9a-f]{{12}}')
_DELETION_S = 300
# Nova may keep a deleted server for days, in case it is wanted back.
_GONE = ('DELETED', 'SOFT_DELETED')
_ROUTER_PORTS = (
    'network:router_interface',
    'network:router_interface_distributed',
    'network:ha_router_replicated_interface',
)


@dataclasses.dataclass(frozen=True)
class Leftover:
    run: str
    kind: str
    id: str
    remove: Callable[[], object]


def new_run() -> str:
    return f'{TAG}-{secrets.token_hex(6)}'


def find(api: Any) -> Iterator[Leftover]:
    """Yield those of all runs, in the order in which they can be removed."""
    compute, network = api.compute, api.network
    # An administrator would see those of every project.
    own = {'project_id': api.current_project_id}
    for kind, found, remove in (
        (
            'server',
            compute.servers(name=TAG),
            functools.partial(_delete_server, compute),
        ),
        ('floating IP', network.ips(**own), network.delete_ip),
        ('port', network.ports(**own), network.delete_port),
        (
            'router',
            network.routers(**own),
            functools.partial(_delete_router, network),
        ),
        ('network', network.networks(**own), network.delete_network),
        (
            'security group',
            network.security_groups(**own),
            network.delete_security_group,
        ),
        ('server group', compute.server_groups(), compute.delete_server_group),
        ('key pair', compute.keypairs(), compute.delete_keypair),
    ):
        for each in found:
            if _RUN.fullmatch(run := _mark(kind, each)):
                yield Leftover(
                    run, kind, each.id, functools.partial(remove, each.id)
                )


def remove(api: Any, run: str) -> None:
    """Go on past a failure, and look again until nothing is left."""
    # A refusal passes too: a port is in use until its server has gone.
    again = apis.retrying(lambda error: isinstance(error, apis.FAILURES))
    try:
        again(_sweep, api, run)
    except apis.FAILURES as error:
        raise shell.Error(
            f'some of {run} is left: {error}\n'
            'Remove it with "internalport-bench cleanup"'
        ) from error


def _sweep(api: Any, run: str) -> None:
    # A call that Ctrl-C cut short may yet create its resource.
    for _ in range(3):
        left = [each for each in find(api) if each.run == run]
        if not left:
            return
        refusals = []
        for each in left:
            try:
                each.remove()
            except apis.FAILURES as error:
                refusals.append(error)
        if refusals:
            raise refusals[0]
    raise exceptions.SDKException('the cloud still lists what it deleted')


def _mark(kind: str, resource: Any) -> str:
    if kind == 'server':
        return str(resource.metadata.get(TAG))
    is_named = kind in ('server group', 'key pair')
    return str(resource.name if is_named else resource.description)


def _delete_server(compute: Any, server_id: str) -> None:
    compute.delete_server(server_id)
    polls = utils.iterate_timeout(
        _DELETION_S, f'server {server_id} is still being deleted', wait=1
    )
    with contextlib.suppress(exceptions.NotFoundException):
        for _ in polls:
            if compute.get_server(server_id).status in _GONE:
                return


def _delete_router(network: Any, router_id: str) -> None:
    for port in network.ports(device_id=router_id):
        if port.device_owner in _ROUTER_PORTS:
            # By position, as openstacksdk 4.14 renamed the parameter.
            network.remove_interface_from_router(router_id, None, port.id)
    network.delete_router(router_id)
