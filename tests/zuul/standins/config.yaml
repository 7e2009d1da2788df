# SPDX-License-Identifier: Apache-2.0
#
# In place of OpenDev's config projects and openstack-zuul-jobs. Each job's name
# was looked up in the project that defines it.
---
- pipeline: {name: check, manager: independent, trigger: {}}
- pipeline: {name: gate, manager: dependent, trigger: {}}
- pipeline: {name: periodic, manager: independent, trigger: {}}

- job: {name: base, parent: null, run: run.yaml}
- job: {name: build-openstack-releasenotes}
- job: {name: openstack-tox}
- job: {name: openstack-tox-docs}
- job: {name: openstack-tox-functional-with-sudo}
- job: {name: openstack-tox-pep8}
- job: {name: openstack-tox-py311}
- job: {name: openstack-tox-py313}
