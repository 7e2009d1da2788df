# SPDX-License-Identifier: Apache-2.0
import setuptools

TEMPEST_PLUGIN = 'internalport_tempest_plugin'

setuptools.setup(
    # No bound: a distribution builds offline, with the pbr that it has.
    setup_requires=['pbr'],
    pbr=True,
    packages=[
        *setuptools.find_packages(include=['os_vif_internalport*']),
        *setuptools.find_packages('tempest_plugin'),
    ],
    # Other projects install a package called tempest_plugin.
    package_dir={TEMPEST_PLUGIN: f'tempest_plugin/{TEMPEST_PLUGIN}'},
)
