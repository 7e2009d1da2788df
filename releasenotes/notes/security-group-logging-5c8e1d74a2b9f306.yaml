---
features:
  - |
    Neutron's security-group logging works under ``bpf_hybrid``. Add ``bpf_log``
    to the agent's ``[agent] extensions``, and ``log`` to the server's
    ``service_plugins``. It takes Neutron's ``[network_log]`` options, and writes
    the native firewall's lines. Ports share the rate limit fairly, and the log
    says how many lines each has missed. In DevStack, set
    ``INTERNALPORT_LOGGING=True``.
  - |
    ``internalport check`` has the check ``logging``. It warns of an extension
    that would log nothing, such as Neutron's own ``log`` on a hybrid host.
fixes:
  - |
    If the privsep daemon of Neutron's agent died with a call unread, the agent
    never started another, and applied no rules until it was restarted.
