---
features:
  - |
    Tempest can boot containers (``image_key_file``), choose the hosts of its
    servers and routers (``compute_hosts``, ``router_host``), and measure less
    (``measures``). DevStack has ``INTERNALPORT_SERVERS=lxc``, and
    ``INTERNALPORT_KERNEL`` for the guest's kernel.
upgrade:
  - |
    Tempest's ``min_no_offloads_ratio`` now defaults to 3, as 0.9 passed a port
    that gained nothing. It applies only to paths within one host. Emulated
    guests are too slow to show that gain: use containers, or set it to 0.
  - |
    On the userspace datapath Tempest's speed tests now fail with "cannot
    judge". Set ``gated_paths`` to nothing, and they measure and then skip.
  - |
    ``test_router_to_vm`` now judges both directions. Its result has the path
    ``vm-to-router`` too.
fixes:
  - |
    ``tools/test`` works for a user with sudo. The DevStack plugin builds its
    guest from Debian 12's cloud kernel, removes the bridges that
    ``unstack.sh`` left, and is uninstalled by ``clean.sh``.
