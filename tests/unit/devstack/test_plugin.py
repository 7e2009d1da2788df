# SPDX-License-Identifier: Apache-2.0
"""Each phase of the DevStack plugin, over the files of a working cloud.

Set DEVSTACK_DIR to a clone of DevStack to use its functions in place of ours.
"""

import os
import pathlib
import re
import shutil
import subprocess

import fixtures
from oslo_config import cfg
import testtools

CHECKOUT = pathlib.Path(__file__).parents[3]
CLOUD = CHECKOUT / 'tools/cloud.d'
FILES = {
    'nova.conf': CLOUD / 'etc/nova/nova.conf',
    'ml2_conf.ini': CLOUD / 'etc/neutron/plugins/ml2/openvswitch_agent.ini',
    'tempest.conf': CLOUD / 'tempest.conf',
}
DEFAULT_SERVICES = (
    'key,n-api,n-cpu,ovn-controller,ovn-northd,ovs-vswitchd,ovsdb-server,'
    'q-svc,q-ovn-agent,tempest'
)

# What stack.sh does, in its order. What would change the machine only echoes.
STACK = """
set -e
source "$FUNCTIONS"
for name in setup_develop install_package sudo async_wait; do
    eval "function $name { echo $name \\"\\$@\\"; }"
done
function pip_uninstall { echo "$PIP_VIRTUAL_ENV/bin/pip uninstall $1"; }
function ip { :; }
function neutron_service_plugin_class_add { echo "service plugin $1"; }
function openstack { echo "openstack $*" >&2; echo image-id; }
TOP_DIR=$PWD DATA_DIR=$PWD/data NOVA_BIN_DIR=$PWD ENABLED_SERVICES=$SERVICES
NOVA_CONF=$PWD/nova.conf NOVA_CPU_CONF=$PWD/nova-cpu.conf
Q_PLUGIN_CONF_FILE=${PWD#/}/ml2_conf.ini TEMPEST_CONFIG=$PWD/tempest.conf
Q_USE_SECGROUP=True VIRT_DRIVER=libvirt TEMPEST_PLUGINS=0
GLOBAL_VENV=True DEVSTACK_VENV=/venv
INTERNALPORT_KERNEL_ROOT=$PWD
function uname { echo "${LINUX:-6.12.0-1}"; }
function ldconfig { echo "libbpf.so.${LIBBPF:-1} (libc6) => /lib/libbpf"; }
function enable_plugin { :; }
function plugin_agent_add_l2_agent_extension { L2_AGENT_EXTENSIONS+=,$1; }
source <(sed '/^\\[\\[post\\|^\\[\\[test/Q; /^\\[\\[/d' local.conf)
source "$PLUGIN/override-defaults"
source "$PLUGIN/settings"
function phase { source "$PLUGIN/plugin.sh" "$@"; }
"""


class PluginTest(testtools.TestCase):
    def setUp(self):
        super().setUp()
        self.home = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        for name, source in FILES.items():
            shutil.copy(source, self.home / name)
        (self.home / 'internalport').touch(mode=0o755)
        self.local_conf('')
        self.kernel('6.12.0-1')
        self.run_stack(
            'iniset $NOVA_CONF DEFAULT compute_driver libvirt.LibvirtDriver;'
            'iniset ml2_conf.ini securitygroup firewall_driver openvswitch'
        )

    def kernel(self, release, without=''):
        """Install a kernel that has these built in, as depmod lists them."""
        (self.home / 'boot').mkdir(exist_ok=True)
        (self.home / f'boot/vmlinuz-{release}').touch()
        modules = self.home / 'lib/modules' / release
        modules.mkdir(parents=True)
        names = {'virtio_pci', 'virtio_net', 'ata_piix', 'sr_mod', 'isofs'}
        (modules / 'modules.builtin').write_text(
            ''.join(f'kernel/{name}.ko\n' for name in names - {without})
        )
        subprocess.run(
            ['/sbin/depmod', '-b', self.home, release],
            check=True,
            capture_output=True,
        )

    def local_conf(self, text):
        (self.home / 'local.conf').write_text(f'[[local|localrc]]\n{text}\n')

    def sample(self, name):
        source = CHECKOUT / f'devstack/samples/{name}.local.conf'
        shutil.copy(source, self.home / 'local.conf')

    def run_stack(self, script, status=0):
        functions = CLOUD / 'devstack-functions'
        if devstack := os.environ.get('DEVSTACK_DIR'):
            functions = pathlib.Path(devstack, 'functions')
        done = subprocess.run(
            ['bash', '-c', STACK + script],
            cwd=self.home,
            env={
                'PATH': os.environ['PATH'],
                'FUNCTIONS': functions,
                'PLUGIN': CHECKOUT / 'devstack',
                'SERVICES': DEFAULT_SERVICES,
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(status, done.returncode, done.stdout)
        return done.stdout

    def services(self):
        return set(
            re.findall(r'[\w-]+', self.run_stack('echo $ENABLED_SERVICES'))
        )

    def settings(self, name):
        sections = {}
        cfg.ConfigParser(str(self.home / name), sections).parse()
        return {
            (section, option): values
            for section, options in sections.items()
            for option, values in options.items()
        }

    def changes(self, name, script):
        before = self.settings(name)
        self.run_stack(script)
        return {
            option: values[0]
            for (section, option), values in self.settings(name).items()
            if before.get((section, option)) != values
        }

    def test_one_line_replaces_ovn_with_the_agents(self):
        self.sample('one-node')
        self.assertEqual(
            {'key', 'n-api', 'n-cpu', 'q-svc', 'tempest'}
            | {'q-agt', 'q-dhcp', 'q-l3', 'q-meta'},
            self.services(),
        )
        chosen = 'echo $Q_AGENT $Q_ML2_TENANT_NETWORK_TYPE $TEMPEST_PLUGINS'
        self.assertEqual(
            f'openvswitch vxlan {CHECKOUT}[tempest]\n', self.run_stack(chosen)
        )

    def test_every_sample_installs(self):
        for name in ('one-node', 'controller', 'compute'):
            self.sample(name)
            said = self.run_stack(
                'phase stack pre-install; phase stack install'
            )
            self.assertEqual(f'setup_develop {CHECKOUT}\n', said)

    def test_a_compute_node_gets_the_driver_and_no_more(self):
        self.sample('compute')
        self.assertEqual(
            {'n-cpu', 'placement-client', 'q-agt'}, self.services()
        )
        self.assertEqual(
            {
                'compute_driver': 'internalport.InternalPortDriver',
                'link_type': 'internal',
            },
            self.changes('nova.conf', 'phase stack post-config'),
        )
        self.assertEqual(
            {}, self.changes('tempest.conf', 'phase stack test-config')
        )

    def test_the_agent_gets_the_bpf_firewall_and_no_extension(self):
        self.assertEqual(
            {'firewall_driver': 'bpf_hybrid'},
            self.changes('ml2_conf.ini', 'phase stack post-config'),
        )
        found = self.changes('tempest.conf', 'phase stack test-config')
        self.assertNotIn('qos', found)
        self.assertEqual('false', found['indexed_firewall'])

    def test_the_index_is_the_default_where_bpf_cannot_run(self):
        for node, firewall in (
            ('LINUX=5.14.0-570.el9.x86_64', 'bpf_hybrid'),
            ('LINUX=10.0.1', 'bpf_hybrid'),
            ('LINUX=5.4.0-216-generic', 'iptables_hybrid_indexed'),
            ('LINUX=5.13.19', 'iptables_hybrid_indexed'),
            ('LIBBPF=0', 'iptables_hybrid_indexed'),
        ):
            self.local_conf(node)
            said = self.run_stack('echo $INTERNALPORT_FIREWALL')
            self.assertEqual(f'{firewall}\n', said, node)

    def test_the_index_can_be_chosen(self):
        self.local_conf('INTERNALPORT_FIREWALL=iptables_hybrid_indexed')
        found = self.changes('ml2_conf.ini', 'phase stack post-config')
        self.assertEqual('iptables_hybrid_indexed', found['firewall_driver'])
        found = self.changes('tempest.conf', 'phase stack test-config')
        self.assertNotIn('indexed_firewall', found)

    def test_with_the_qos_extension_tempest_tests_limits(self):
        self.local_conf('L2_AGENT_EXTENSIONS=fdb,qos')
        found = self.changes('ml2_conf.ini', 'phase stack post-config')
        self.assertEqual('fdb,qos', found['extensions'])
        found = self.changes('tempest.conf', 'phase stack test-config')
        self.assertEqual('true', found['qos'])

    def test_logging_takes_the_service_plugin_and_our_extension(self):
        self.local_conf('INTERNALPORT_LOGGING=True L2_AGENT_EXTENSIONS=fdb')
        said = self.run_stack(
            'phase stack pre-install; phase stack post-config'
        )
        self.assertIn('service plugin log\n', said)
        found = self.settings('ml2_conf.ini')
        self.assertEqual(['fdb,bpf_log'], found['agent', 'extensions'])

    def test_the_bypass_is_set_for_the_agent_and_for_tempest(self):
        self.local_conf('INTERNALPORT_BYPASS=all')
        found = self.changes('ml2_conf.ini', 'phase stack post-config')
        self.assertEqual('all', found['bpf_bypass'])
        found = self.changes('tempest.conf', 'phase stack test-config')
        self.assertEqual('true', found['bypass'])

    def test_the_stock_firewall_can_be_chosen(self):
        self.local_conf('INTERNALPORT_FIREWALL=iptables_hybrid')
        found = self.changes('ml2_conf.ini', 'phase stack post-config')
        self.assertEqual('iptables_hybrid', found['firewall_driver'])
        found = self.changes('tempest.conf', 'phase stack test-config')
        self.assertEqual('false', found['indexed_firewall'])

    def test_tempest_gets_an_image_that_is_built_unless_one_is_given(self):
        self.assertIn('guest/build', self.run_stack('phase stack test-config'))
        found = self.settings('tempest.conf')
        self.assertEqual(['image-id'], found['internalport', 'image_ref'])

        self.local_conf(
            'INTERNALPORT_IMAGE_NAME=mine INTERNALPORT_FLAVOR_ID=2'
        )
        said = self.run_stack('phase stack test-config')
        self.assertIn('image show mine', said)
        self.assertNotIn('guest/build', said)
        found = self.settings('tempest.conf')
        self.assertEqual(['2'], found['internalport', 'flavor_ref'])

    def test_a_kernel_that_no_guest_can_use_is_found_before_the_install(self):
        self.kernel('6.1.0-lean', without='sr_mod')
        for release, cause in (
            ('6.1.0-absent', 'the kernel 6.1.0-absent is not installed'),
            ('6.1.0-lean', 'the kernel 6.1.0-lean has no module sr_mod'),
        ):
            self.local_conf(f'INTERNALPORT_KERNEL={release}')
            self.assertIn(cause, self.run_stack('phase stack pre-install', 1))
        self.local_conf(
            'INTERNALPORT_KERNEL=6.1.0-absent INTERNALPORT_IMAGE_NAME=mine'
        )
        self.run_stack('phase stack pre-install')

    def test_the_guest_can_have_another_kernel(self):
        self.kernel('6.1.0-other')
        self.local_conf('INTERNALPORT_KERNEL=6.1.0-other')
        said = self.run_stack(
            'phase stack pre-install; phase stack test-config'
        )
        self.assertRegex(said, f'guest/build .* {self.home} 6.1.0-other\n')

    def test_servers_can_be_containers_with_a_key_in_their_image(self):
        self.local_conf(
            'INTERNALPORT_SERVERS=lxc INTERNALPORT_KERNEL=6-absent'
        )
        said = self.run_stack('phase stack pre-install')
        self.assertIn('install_package libvirt-daemon-driver-lxc', said)
        found = self.changes('nova.conf', 'phase stack post-config')
        self.assertEqual(
            ('lxc', 'raw'), (found['virt_type'], found['images_type'])
        )

        said = self.run_stack('phase stack test-config')
        [key] = self.settings('tempest.conf')['internalport', 'image_key_file']
        self.assertRegex(said, f'guest/container .* {key}.pub\n')
        self.assertIn('PRIVATE KEY', pathlib.Path(key).read_text())

    def test_unstack_and_clean_undo_it_all(self):
        before = {name: self.settings(name) for name in FILES}
        before['nova-cpu.conf'] = before['nova.conf']
        self.run_stack(
            'phase stack post-config; phase stack post-config;'
            'cp nova.conf nova-cpu.conf; phase stack test-config'
        )

        self.assertIn('convert --to veth', self.run_stack('phase unstack'))
        self.assertEqual(
            before, {name: self.settings(name) for name in before}
        )

        said = self.run_stack('phase unstack; phase clean; phase clean')
        self.assertIn('/venv/bin/pip uninstall os-vif-internalport', said)
        self.assertEqual([], list(self.home.glob('data/*')))

    def test_a_conflict_stops_it_with_what_to_change(self):
        native = '[[post-config|/ml2]]\n[securitygroup]\nfirewall_driver = '
        for setting, advice in (
            ('Q_AGENT=ovn', 'Q_AGENT=openvswitch'),
            ('Q_ML2_PLUGIN_MECHANISM_DRIVERS=ovn,logger', '=openvswitch'),
            ('Q_USE_SECGROUP=False', 'Q_USE_SECGROUP=True'),
            ('INTERNALPORT_FIREWALL=openvswitch', '=bpf_hybrid'),
            ('INTERNALPORT_LOGGING=yes', 'INTERNALPORT_LOGGING=True'),
            ('INTERNALPORT_LOGGING=True LIBBPF=0', 'indexed cannot log'),
            ('INTERNALPORT_BYPASS=True', 'no bypass True'),
            ('INTERNALPORT_BYPASS=host LIBBPF=0', 'indexed has no bypass'),
            ('VIRT_DRIVER=fake', 'VIRT_DRIVER=libvirt'),
            ('INTERNALPORT_SERVERS=jail', 'no servers jail'),
            ('INTERNALPORT_LINK_TYPE=patch', 'no link type patch'),
            (f'{native}iptables_hybrid', '= bpf_hybrid'),
            (f'{native}openvswitch', 'firewall_driver = bpf_hybrid'),
        ):
            self.local_conf(setting)
            self.assertIn(advice, self.run_stack('phase stack pre-install', 1))
            self.run_stack('phase unstack')
        self.local_conf(f'{native}bpf_hybrid')
        self.run_stack('phase stack pre-install')
