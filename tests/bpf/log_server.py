# SPDX-License-Identifier: Apache-2.0
"""Neutron's RPC for logs, with both of its ends in the agent's process.

Its messages and objects are real. The transport is oslo.messaging's in
memory, and a dictionary stands for the database.
"""

import importlib
import types

from oslo_config import cfg

from tests.bpf import agent

_rows = {}
_state = types.SimpleNamespace(is_down=False)


def _neutron(module):
    """Only after the fork, as eventlet may have to come first."""
    return importlib.import_module(f'neutron.{module}')


def start(path, logs, **options):
    """For ``prepare``: load the extension, as an agent does."""
    agent.as_deployed()
    from neutron_lib import rpc
    from oslo_log import log

    handlers = _neutron('api.rpc.handlers.resources_rpc')
    _neutron('conf.common').register_core_common_config_opts()
    log.register_options(cfg.CONF)
    cfg.CONF([], default_config_files=[], default_config_dirs=[])
    lines = log.getLogger('neutron.services.logapi').logger
    lines.setLevel('INFO')
    lines.propagate = False
    errors = log.logging.FileHandler(f'{path}.errors')
    errors.setLevel('ERROR')
    log.getLogger('os_vif_internalport').logger.addHandler(errors)
    # This registers the option.
    importlib.import_module('oslo_messaging').TransportURL.parse(cfg.CONF)
    cfg.CONF.set_override('transport_url', 'fake:/')
    rpc.init(cfg.CONF)

    _rows.update((each['id'], each) for each in logs)
    _neutron('objects.logapi.logging_resource').Log.get_objects = _select
    handlers.version_manager.get_resource_versions = lambda kind: {'1.0'}
    connection = rpc.Connection()
    connection.create_consumer(
        'q-plugin', [handlers.ResourcesPullRpcCallback()]
    )

    managers = _neutron('agent.l2.l2_agent_extensions_manager')
    cfg.CONF.set_override('extensions', ['bpf_log'], 'agent')
    _state.manager = managers.L2AgentExtensionsManager(cfg.CONF)
    options['local_output_log_base'] = str(path)
    for name, value in options.items():
        cfg.CONF.set_override(name, value, 'network_log')
    ours = 'os_vif_internalport.bpf.driver.log'
    writer = importlib.import_module(f'{ours}.writer')
    writer.COLLECT_S, writer.TELL_MISSED_S = 0.05, 0.5
    extension = importlib.import_module(f'{ours}.extension')
    extension.RETRY_S = 0.1
    _state.manager.initialize(connection, 'ovs')
    connection.consume_in_threads()


def finish_start(driver):
    whole = types.SimpleNamespace(
        context=_context(), sg_agent=types.SimpleNamespace(firewall=driver)
    )
    capabilities = _neutron('plugins.ml2.drivers.agent.capabilities')
    capabilities.notify_init_event('Open vSwitch agent', whole)


def publish(event, row, driver):
    _rows[row['id']] = row
    if event == 'deleted':
        del _rows[row['id']]
    _neutron('api.rpc.handlers.resources_rpc').ResourcesPushRpcApi().push(
        _context(), [_as_object(row)], event
    )


def set_down(is_down, driver):
    _state.is_down = is_down


def _context():
    from neutron_lib import context

    return context.get_admin_context_without_session()


def _select(context, _pager, **filters):
    if _state.is_down:
        raise RuntimeError('the database is down')
    rows = [*_rows.values()]
    return [_as_object(r) for r in rows if filters.items() <= r.items()]


def _as_object(row):
    return _neutron('objects.logapi.logging_resource').Log(**row)
