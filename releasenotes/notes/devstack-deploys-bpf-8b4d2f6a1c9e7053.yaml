---
upgrade:
  - |
    The DevStack plugin deploys ``bpf_hybrid`` on a node with Linux 5.14 or
    later and ``libbpf.so.1``. To keep the indexed firewall, set
    ``INTERNALPORT_FIREWALL=iptables_hybrid_indexed`` in ``local.conf``. So must
    a ``local.conf`` that names that driver in a ``post-config`` section.
  - |
    The Zuul jobs ``os-vif-internalport-tempest``, ``-tempest-master`` and
    ``-tempest-multinode`` deploy ``bpf_hybrid``. A child job chooses with the
    variable ``internalport_firewall``.
