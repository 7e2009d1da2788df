---
features:
  - |
    ``internalport rehearse --firewall bpf_hybrid`` tries the BPF firewall on a
    host before the switch, in a network namespace of its own. It fails on a
    host that gives guests' connections a conntrack helper.
  - |
    The playbook ``switch.yaml`` rehearses before it selects ``bpf_hybrid``. If
    the agent does not come up healthy with a new firewall driver, it puts the
    former setting back.
fixes:
  - |
    The guide's roll-back left the guests of a BPF host on their last rules. If
    you have followed it, use the recipe on the page "Rescue without the
    package". The playbooks no longer take a host from BPF to iptables while
    its bridge filtering is off, which left new ports open.
