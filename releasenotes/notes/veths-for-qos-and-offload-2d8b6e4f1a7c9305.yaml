---
upgrade:
  - |
    A host whose Neutron agent runs the QoS extension now keeps veths for all
    of its ports, and so does one whose Open vSwitch has ``hw-offload=true``.
    ``nova-compute`` converts such a host's internal ports by itself, one at a
    time, with their connections intact. Neither firewall driver needs them.
  - |
    The Tempest plugin tests bandwidth limits only with the new option
    ``[internalport] qos``. The DevStack plugin no longer enables ``q-qos``.
fixes:
  - |
    A new bandwidth limit no longer acts the wrong way round for its first
    seconds, as a host that can apply one has no internal ports.
  - |
    A trunk's subports work again as soon as their parent's veth is mended.
