/* SPDX-License-Identifier: Apache-2.0 */
/* Has both ports judge a packet, and does to it what was done to the probe. */
#pragma once

#include "sight.h"

/* It is as it came, and has to go through Open vSwitch. */
#define SLOW (-2)
/* A head, and the two bytes of IPv4's checksum. */
#define REWRITTEN_BYTES (sizeof(struct head) + 2)
/* BPF_F_ADJ_ROOM_DECAP_L3_IPV6, which older headers lack. */
#define LEAVES_IPV6 (1 << 8)

static SEPARATE int try_wrapped(struct __sk_buff *skb, const struct port *port,
				__be16 type, __u32 now_s)
{
	return try_fast_path(skb, VXLAN_BYTES, port, NO_MAC, type, now_s,
			     TO_GUEST);
}

/* Returns the index of the port's tap, if its firewall lets the frame in. */
INLINE __u32 admit(struct __sk_buff *skb, enum door from, __u32 slot,
		   __be16 type, __u32 now_s)
{
	const struct port *port = bpf_map_lookup_elem(&ports2, &slot);

	if (!port)
		return 0;
	skb->tc_classid = slot;
	return (from == WRAPPED
			? try_wrapped(skb, port, type, now_s)
			: try_to_guest(skb, port, type, now_s)) == PASSES
		       ? port->tap
		       : 0;
}

INLINE long rewrite(struct __sk_buff *skb, __u32 at, const struct route *route,
		    const struct sample *sample)
{
	const __u64 *head = route->out.head.words;
	__u64 words[] = {
		head[0],
		head[1],
		head[2] | sample->varying,
		(__u16)~fold((__u16)~sample->checksum + route->checksum_change),
	};

	return bpf_skb_store_bytes(skb, at, words, REWRITTEN_BYTES, 0);
}

/* Without FIXED_GSO, the kernel would shrink the guest's segments. */
INLINE long make_way(struct __sk_buff *skb)
{
	return bpf_skb_adjust_room(skb, VXLAN_BYTES, BPF_ADJ_ROOM_MAC,
				   BPF_F_ADJ_ROOM_FIXED_GSO |
					   BPF_F_ADJ_ROOM_ENCAP_L3_IPV4 |
					   BPF_F_ADJ_ROOM_ENCAP_L4_UDP |
					   BPF_F_ADJ_ROOM_ENCAP_L2_ETH |
					   BPF_F_ADJ_ROOM_ENCAP_L2(ETH_HLEN));
}

static SEPARATE long wrap(struct __sk_buff *skb, const struct route *route,
			  __u16 id)
{
	struct wrapper wrapper = route->out.wrapper;
	__u32 length = skb->len - ETH_HLEN;
	__u32 outer = bpf_htons(length);

	wrapper.words[2] |= outer | (__u32)id << 16;
	wrapper.words[3] |= (__u16)~fold(route->wrapper_sum + outer + id);
	wrapper.words[4] |= (__u64)bpf_htons(length - sizeof(struct ipv4))
			    << 48;
	return bpf_skb_store_bytes(skb, 0, &wrapper, sizeof(wrapper), 0);
}

INLINE long cut_off(struct __sk_buff *skb, int bytes, __u64 flags)
{
	return bpf_skb_adjust_room(skb, -bytes, BPF_ADJ_ROOM_MAC,
				   BPF_F_ADJ_ROOM_FIXED_GSO | flags);
}

INLINE long unwrap(struct __sk_buff *skb, __u8 version)
{
	if (version == 4)
		return cut_off(skb, VXLAN_BYTES, 0);
	if (!cut_off(skb, VXLAN_BYTES, LEAVES_IPV6))
		return 0;
	/* Before Linux 6.3, only this tells the kernel that IPv6 is left. */
	if (bpf_skb_change_proto(skb, bpf_htons(ETH_P_IPV6), 0))
		return -1;
	return cut_off(skb,
		       VXLAN_BYTES + sizeof(struct ipv6) - sizeof(struct ipv4),
		       0);
}

INLINE int send_to_tap(struct __sk_buff *skb, enum door from,
		       const struct route *route, const struct sample *sample)
{
	__u32 tap = admit(skb, from, route->out.device,
			  type_of(&route->in.head), sample->now_s);

	if (!tap)
		return SLOW;
	if (from == WRAPPED && unwrap(skb, route->tuple.version))
		return TC_ACT_SHOT;
	if (from == CARD && route->in.vlan && bpf_skb_vlan_pop(skb))
		return TC_ACT_SHOT;
	if ((from == WRAPPED || route->is_rewritten) &&
	    rewrite(skb, 0, route, sample))
		return TC_ACT_SHOT;
	return bpf_redirect(tap, 0);
}

INLINE int send_to_card(struct __sk_buff *skb, const struct route *route,
			const struct sample *sample)
{
	if (route->door == WRAPPED) {
		if (skb->len > 0xffff - VXLAN_BYTES ||
		    (sample->is_gso && route->tuple.protocol != TCP) ||
		    make_way(skb))
			return SLOW;
		if (wrap(skb, route, sample->varying >> 16) ||
		    (route->is_rewritten &&
		     rewrite(skb, VXLAN_BYTES, route, sample)))
			return TC_ACT_SHOT;
	} else if (route->is_rewritten && rewrite(skb, 0, route, sample)) {
		return TC_ACT_SHOT;
	}
	if (route->out.vlan &&
	    bpf_skb_vlan_push(skb, bpf_htons(ETH_P_8021Q), route->out.vlan))
		return TC_ACT_SHOT;
	skb->priority = route->priority;
	skb->mark = route->mark;
	skb->queue_mapping = route->queue;
	bpf_set_hash(skb, route->hash);
	return bpf_redirect(route->out.device, 0);
}

/* The sender is the port of the tap that it came in by, if it did. */
INLINE int replay(struct __sk_buff *skb, enum door from,
		  const struct port *sender, const struct route *route,
		  const struct sample *sample)
{
	if (from != TAP)
		return send_to_tap(skb, from, route, sample);
	if (try_from_guest(skb, sender, source_mac(&route->in.head),
			   type_of(&route->in.head), sample->now_s) != PASSES)
		return SLOW;
	return route->door == TAP ? send_to_tap(skb, TAP, route, sample)
				  : send_to_card(skb, route, sample);
}
