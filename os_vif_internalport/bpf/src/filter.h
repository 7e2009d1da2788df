/* SPDX-License-Identifier: Apache-2.0 */
/* What the programs on a port's devices do with a frame. */
#pragma once

#include <linux/pkt_cls.h>

#include "fast_path.h"
#include "fragments.h"
#include "judge.h"
#include "trunk.h"

/* No helper that is reserved for the GPL is called. */
char licence[] SEC("license") = "Apache-2.0";

#define NS_PER_S 1000000000
#define LOOPBACK 1
#define GO_ON TC_ACT_UNSPEC

struct ethernet {
	/* The first bit on the wire, of either address, says multicast. */
	__u64 destination, source;
	__u64 type;
};

INLINE bool read_ethernet(struct __sk_buff *skb, struct ethernet *ethernet)
{
	const __u16 *frame = (void *)(long)skb->data;

	if ((void *)frame + ETH_HLEN > (void *)(long)skb->data_end)
		return false;
	ethernet->destination = frame[0];
	ethernet->source =
		frame[3] | (__u64)frame[4] << 16 | (__u64)frame[5] << 32;
	ethernet->type = frame[6];
	return ethernet->source && !(ethernet->source & 1);
}

INLINE bool is_ip(const struct ethernet *ethernet)
{
	return ethernet->type == bpf_htons(ETH_P_IP) ||
	       ethernet->type == bpf_htons(ETH_P_IPV6);
}

/* The bridge has rules of its own for everything else. */
INLINE bool may_skip_bridge(struct __sk_buff *skb,
			    const struct ethernet *ethernet,
			    const struct port *port)
{
	return is_ip(ethernet) && !(ethernet->destination & 1) &&
	       !skb->vlan_present &&
	       (skb->len <= port->max_frame || skb->gso_size);
}

/* The full path, for whatever the fast one does not pass. */
SEPARATE int judge_frame(struct __sk_buff *skb, const struct port *port,
			 __u32 now_s, __u32 direction, __u32 finding)
{
	struct ethernet ethernet;

	if (!port || !read_ethernet(skb, &ethernet))
		return DROP_MALFORMED;

	struct packet packet =
		begin_packet(skb, port, ethernet.source, now_s, direction);
	__u16 type = bpf_ntohs(ethernet.type);
	__u8 mode = ONCE(port->mode);

	/* As under the guard, ARP is left to the agent's flows. */
	if (mode == MODE_CLOSED && type != ETH_P_ARP)
		return DROP_CLOSED;
	if (!is_ip(&ethernet))
		return mode != MODE_OPEN && is_tag(ethernet.type)
			       ? DROP_MALFORMED
			       : PASS;
	if (!(type == ETH_P_IP ? read_ipv4(skb, &packet)
			       : read_ipv6(skb, &packet)))
		return DROP_MALFORMED;
	if (mode == MODE_OPEN)
		return PASS;
	if (!read_transport(skb, &packet))
		return DROP_MALFORMED;

	struct table *table = table_of(packet.slot);

	if (!table)
		return DROP_CLOSED;
	if (packet.role == ROLE_LATER_FRAGMENT)
		return judge_later_fragment(port, table, &packet);
	if (mode != MODE_STATEFUL || finding == IS_INVALID)
		packet.role = ROLE_NONE;

	enum verdict verdict = judge_packet(skb, port, table, &packet);

	return packet.is_fragment ? note_first_fragment(table, &packet, verdict)
				  : verdict;
}

INLINE int drop(struct __sk_buff *skb, enum direction direction, __u32 now_s,
		__u64 verdict)
{
	__u32 slot = skb->tc_classid;
	struct drops *drops = bpf_map_lookup_elem(&drops2, &slot);

	barrier_var(verdict);
	if (drops && verdict < VERDICTS)
		__sync_fetch_and_add(&drops->by_verdict[verdict], 1);
	if (is_followed(slot * EVENT_KINDS + EVENT_DROP, now_s))
		record(skb, direction, verdict, 0);
	return TC_ACT_SHOT;
}

/*
 * A frame that a tool gives to an attached program seems to come from the
 * loopback device. It has the slot in the last two bytes of its destination.
 * It is judged as a first packet, leaves no trace, and gets the verdict.
 */
INLINE int probe(struct __sk_buff *skb, enum direction direction)
{
	__u16 given;

	if (bpf_skb_load_bytes(skb, ETH_ALEN - sizeof(given), &given,
			       sizeof(given)))
		return DROP_MALFORMED;

	__u32 slot = given;

	skb->tc_classid = slot;
	return judge_frame(skb, bpf_map_lookup_elem(&ports2, &slot), PROBE_S,
			   direction, IS_INVALID);
}

INLINE int filter(struct __sk_buff *skb, enum direction direction)
{
	__u32 first = 0, slot = skb->tc_classid;
	struct host *host = bpf_map_lookup_elem(&host2, &first);
	struct port *port = bpf_map_lookup_elem(&ports2, &slot);
	struct ethernet ethernet;

	/* The slot may have gone to another device. */
	if (!host || !port || port->qvb != skb->ifindex)
		return skb->ifindex == LOOPBACK ? probe(skb, direction)
						: TC_ACT_SHOT;

	__u64 now_ns = bpf_ktime_get_coarse_ns();
	__u32 now_s = now_ns / NS_PER_S;

	if (!read_ethernet(skb, &ethernet))
		return drop(skb, direction, now_s, DROP_MALFORMED);
	if (skb->vlan_present) {
		slot = slot_by_tag(skb, port, ethernet.type);
		port = bpf_map_lookup_elem(&ports2, &slot);
		if (!port)
			return drop(skb, direction, now_s, DROP_VLAN);
		skb->tc_classid = slot;
	}

	enum finding finding =
		direction == TO_GUEST
			? try_to_guest(skb, port, ethernet.type, now_s)
			: try_from_guest(skb, port, ethernet.source,
					 ethernet.type, now_s);

	if (finding != PASSES) {
		enum verdict verdict =
			judge_frame(skb, port, now_s, direction, finding);

		/* What came in by no device is the host's own. */
		if (verdict != PASS)
			return drop(skb, direction, now_s,
				    direction == FROM_GUEST &&
						    !skb->ingress_ifindex
					    ? DROP_HOST
					    : verdict);
	}
	if (direction == TO_GUEST && port->tap && now_ns < host->heartbeat_ns &&
	    may_skip_bridge(skb, &ethernet, port))
		return bpf_redirect(port->tap, 0);
	return GO_ON;
}

/* Returns the tap's port, if its frame may go straight to qvb. */
INLINE const struct port *find_shortcut(struct __sk_buff *skb, __u64 now_ns)
{
	__u32 first = 0, slot = skb->tc_classid;
	struct host *host = bpf_map_lookup_elem(&host2, &first);
	struct port *port = bpf_map_lookup_elem(&ports2, &slot);
	struct ethernet ethernet;

	if (host && port && port->tap == skb->ifindex &&
	    read_ethernet(skb, &ethernet) &&
	    may_skip_bridge(skb, &ethernet, port) &&
	    now_ns < host->heartbeat_ns)
		return port;
	return NULL;
}
