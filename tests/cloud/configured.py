# SPDX-License-Identifier: Apache-2.0
"""Fixtures that change a service's settings, and restart it."""

import fixtures

from tests.cloud import cloud


class NovaOption(fixtures.Fixture):
    """Sets an option in a host's nova.conf, and restarts nova-compute."""

    file = cloud.NOVA_CONF
    service = 'nova-compute'

    def __init__(self, host, group, name, value):
        self.host = host
        self.setting = f'\n[{group}]\n{name} = {value}\n'

    def _setUp(self):
        before = self.host.run('cat', self.file).stdout
        self.addCleanup(self._apply, before)
        # Of two values for an option, the last counts.
        self._apply(before + self.setting)

    def _apply(self, text):
        self.host.run('tee', self.file, stdin=text)
        self.host.service('restart', self.service)


class AgentOption(NovaOption):
    file = cloud.AGENT_CONF
    service = cloud.AGENT


class NeutronOption(NovaOption):
    file = '/etc/neutron/neutron.conf'
    service = 'neutron-api'

    def __init__(self, group, name, value):
        super().__init__(cloud.COMPUTE1, group, name, value)


class Qos(AgentOption):
    """Gives a host's agent the QoS extension, and so its ports veths."""

    def __init__(self, host):
        super().__init__(host, 'agent', 'extensions', 'qos')

    def _setUp(self):
        # The agent would remove it only at its next change of ports.
        self.addCleanup(self._ofctl, 'del-flows', 'br-int', 'table=0,reg3=0')
        super()._setUp()
        cloud.wait_until(
            lambda: 'set_queue' in self._ofctl('dump-flows', 'br-int'),
            'the extension has its flow',
        )

    def _ofctl(self, *arguments):
        return self.host.output('ovs-ofctl', '-O', 'OpenFlow13', *arguments)


class StockFirewall(AgentOption):
    def __init__(self, host):
        driver = 'iptables_hybrid'
        super().__init__(host, 'securitygroup', 'firewall_driver', driver)

    def _setUp(self):
        if cloud.BPF:
            self.addCleanup(self.host.filter_bridges, 0)
            self.host.filter_bridges(1)
        super()._setUp()
        if cloud.BPF:
            self.host.leave_bpf()


class StockHost(NovaOption):
    """Uninstalls our package from a host, and runs Nova's own driver."""

    def __init__(self, host):
        driver = 'libvirt.LibvirtDriver'
        super().__init__(host, 'DEFAULT', 'compute_driver', driver)

    def _apply(self, text):
        action = 'uninstall' if text.endswith(self.setting) else 'install'
        self.host.run('cloud-package', action)
        super()._apply(text)
