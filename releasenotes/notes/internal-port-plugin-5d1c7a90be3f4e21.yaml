---
features:
  - |
    The ``internalport`` os-vif plugin joins a hybrid port's Linux bridge to
    ``br-int`` with an OVS internal port. Switch it on in ``nova.conf`` with
    ``compute_driver = internalport.InternalPortDriver``.
  - |
    ``internalport-bench fabrics`` measures the internal port against a veth
    pair on the kernel datapath, and ``internalport-bench import`` reads saved
    iperf and ping output.
