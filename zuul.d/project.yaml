# SPDX-License-Identifier: Apache-2.0
---
- project:
    check:
      jobs: &jobs
        - openstack-tox-pep8
        - os-vif-internalport-mypy
        - openstack-tox-py311
        - openstack-tox-py313
        - openstack-tox-docs
        - build-openstack-releasenotes
        - os-vif-internalport-functional
        - os-vif-internalport-functional-bpf
        - os-vif-internalport-tempest
        - os-vif-internalport-tempest-indexed
        - os-vif-internalport-tempest-multinode
        - os-vif-internalport-tempest-speed
        # Zuul silently drops a job whose parents lack its branch, but refuses
        # the change if another job depends on that one. If it says that one of
        # these "was not run", move &release in jobs.yaml to a maintained one.
        - noop:
            dependencies:
              - os-vif-internalport-tempest
              - os-vif-internalport-tempest-indexed
              - os-vif-internalport-tempest-multinode
              - os-vif-internalport-tempest-speed
            # They skip such changes, unless a job that runs needs them.
            irrelevant-files:
              - ^.*\.rst$
              - ^doc/.*$
              - ^releasenotes/.*$
    gate:
      jobs: *jobs
    periodic:
      jobs:
        - os-vif-internalport-tempest-master
        - os-vif-internalport-compare
