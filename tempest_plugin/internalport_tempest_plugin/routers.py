# SPDX-License-Identifier: Apache-2.0
"""Finds the namespace of a router."""

import shlex
from typing import Any

from tempest import config

from internalport_tempest_plugin import hosts
from internalport_tempest_plugin import waiting
from os_vif_internalport.bench.cloud import shell

CONF = config.CONF


def host_of(client: Any, router_id: str, server_host: str) -> str:
    """Return the host that routes for a server's host."""
    router = client.show_router(router_id)['router']
    return waiting.until(
        lambda: _host(client, router, server_host),
        f'an active L3 agent has the router {router_id}: it has no namespace',
    )


def namespace(client: Any, router_id: str, server_host: str) -> shell.Shell:
    """Return the ``qrouter-`` namespace that routes for a server's host."""
    host = host_of(client, router_id, server_host)
    name = f'qrouter-{router_id}'
    outside = hosts.Host(host).root.behind(
        CONF.internalport.router_exec_prefix
    )
    if name not in outside.output('ip', 'netns', 'list').split():
        raise shell.Error(f'{host} has no router namespace {name}')
    inside = outside.behind(shlex.join(['ip', 'netns', 'exec', name]))
    inside.require('iperf3')
    return inside


def _host(client: Any, router: Any, server_host: str) -> str | None:
    if router.get('distributed'):
        return server_host
    for agent in client.list_l3_agents_hosting_router(router['id'])['agents']:
        # A standby router has the namespace, but no address in it.
        if not router.get('ha') or agent['ha_state'] == 'active':
            return str(agent['host'])
    return None
