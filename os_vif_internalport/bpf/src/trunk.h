/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds whose a tagged frame is.
 *
 * A trunk's subport has a slot, but no devices: its frames cross its parent's.
 */
#pragma once

#include <linux/if_ether.h>

#include "maps.h"

#define VLAN_ID 0xfff
#define NO_SLOT MAX_PORTS

struct vlan_key {
	__u16 parent, vlan;
};

/* To a subport's slot. Each trunk's parent has VLAN 0, which leads to itself.
 * There is room for every slot from the start, so that no change can fail.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_PORTS);
	__type(key, struct vlan_key);
	__type(value, __u32);
} vlans2 SEC(".maps");

INLINE bool is_tag(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) ||
	       type == bpf_htons(ETH_P_8021AD);
}

/* The kernel has taken the outer tag off, and the type is what follows that. */
static SEPARATE __u32 slot_by_tag(struct __sk_buff *skb,
				  const struct port *port, __be16 type)
{
	struct vlan_key key = { skb->tc_classid, skb->vlan_tci & VLAN_ID };

	/* Open vSwitch takes a tag of VLAN 0 for none, so it hides nothing. */
	if (!key.vlan && !is_tag(type))
		return key.parent;
	if (key.vlan && skb->vlan_proto == bpf_htons(ETH_P_8021Q)) {
		const __u32 *slot = bpf_map_lookup_elem(&vlans2, &key);

		if (slot)
			return *slot;
	}
	/* On a trunk, it may be a subport's of which we have yet to hear. */
	key.vlan = 0;
	return port->mode == MODE_OPEN && !bpf_map_lookup_elem(&vlans2, &key)
		       ? key.parent
		       : NO_SLOT;
}
