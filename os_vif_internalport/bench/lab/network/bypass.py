# SPDX-License-Identifier: Apache-2.0
"""The BPF firewall with its bypass, for a host on which no agent stays."""

from collections.abc import Sequence

from neutron.conf.agent import ovsdb_api
from oslo_config import cfg
import tenacity

from os_vif_internalport.bench.lab.network import firewall
from os_vif_internalport.bench.lab.network import switch as switch_
from os_vif_internalport.bench.lab.sandbox import errors
from os_vif_internalport.bpf import options
from os_vif_internalport.bpf.bypass import reading
from os_vif_internalport.bpf.bypass import watch

_WHOLE = {'host': 'yes, on this host', 'all': 'yes'}


def secure(
    switch: switch_.Switch,
    ports: Sequence[firewall.Port],
    agent: firewall.Agent,
) -> None:
    """Filter ports for good. All else on the host must be wired by now."""
    watch.VALID_S = firewall.BPF_HEARTBEAT_S
    ovsdb_api.register_ovsdb_api_opts()
    cfg.CONF.register_opts(options.OPTIONS, options.GROUP)
    cfg.CONF.set_override('bpf_bypass', agent.bypass, group=options.GROUP)
    cfg.CONF.set_override('ovsdb_connection', switch.connection, group='OVS')
    firewall.secure(firewall.BPF, ports)
    _await_bypass(agent.bypassing, _WHOLE[agent.bypass])


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(errors.LabError),
    wait=tenacity.wait_fixed(0.5),
    stop=tenacity.stop_after_attempt(240),
    reraise=True,
)
def _await_bypass(port_ids: Sequence[str], whole: str) -> None:
    standings = reading.standings()
    for port_id in port_ids:
        if (said := standings.get(port_id[:11])) != whole:
            raise errors.LabError(f'a guest has not got the bypass: {said}')
