/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Passes the usual frame at half the cost: TCP or UDP straight after IP, in a
 * connection that today's rules have allowed already.
 *
 * It takes the same steps as the rest of the program, but inlined and on the
 * frame in place. It changes nothing unless the frame passes.
 */
#pragma once

#include <linux/if_ether.h>

#include "tracking.h"

/* Only the first bucket, as nearly every flow is there. */
INLINE struct connection *find_quickly(const struct port *port,
				       const struct packet *packet)
{
	__u32 slot = packet->slot;
	__u64 hash = hash_of(port, &packet->flow);
	void *table = bpf_map_lookup_elem(&tables2, &slot);
	struct bucket *bucket = table ? bucket_of(table, port, hash, 0) : NULL;

	if (!bucket)
		return NULL;
#pragma unroll
	for (int i = 0; i < PLACES; i++)
		if (ONCE(bucket->tags[i]) == tag_of(hash))
			return &bucket->places[i];
	return NULL;
}

INLINE bool continues(const struct port *port, const struct packet *packet)
{
	if (packet->role == ROLE_NONE)
		return false;

	struct connection *entry = find_quickly(port, packet);

	if (!entry || !is_same(&entry->flow, &packet->flow) ||
	    has_expired(entry, packet->now_s) ||
	    entry->generation != packet->generation)
		return false;
	if (packet->way == FROM_GUEST &&
	    (entry->sender != sender_of(packet) || is_from_server(packet)))
		return false;
	return advance(entry, packet) == BELONGS;
}

INLINE bool is_usual_transport(const struct port *port, struct packet *packet,
			       const void *header, const void *end)
{
	const struct tcp *tcp = header;
	const struct udp *udp = header;

	packet->role = ROLE_OPENS;
	if (packet->flow.protocol == UDP) {
		if ((void *)(udp + 1) > end || !is_there(packet, sizeof(*udp)))
			return false;
		take_udp(packet, udp);
		return continues(port, packet);
	}
	if (packet->flow.protocol != TCP || (void *)(tcp + 1) > end ||
	    !is_there(packet, sizeof(*tcp)) ||
	    segment_of(tcp->flags) == SEG_SYN)
		return false;
	take_tcp(packet, tcp);
	return continues(port, packet);
}

INLINE bool is_usual(struct __sk_buff *skb, const struct port *port,
		     const struct packet *unread, __be16 type, enum way way)
{
	/* The caller may yet need its own, and this one can stay in registers.
	 */
	struct packet packet = {
		.mac = unread->mac,
		.at = ETH_HLEN,
		.end = unread->end,
		.way = way,
		.slot = unread->slot,
		.now_s = unread->now_s,
		.generation = unread->generation,
	};
	const void *end = (void *)(long)skb->data_end;
	const struct ipv4 *ip = (void *)(long)skb->data + ETH_HLEN;
	const struct ipv6 *ip6 = (void *)ip;

	if (port->mode != MODE_STATEFUL || skb->vlan_present)
		return false;
	if (type == bpf_htons(ETH_P_IP))
		return (void *)(ip + 1) <= end &&
		       ip->version_and_words == 0x45 &&
		       take_ipv4(skb, &packet, ip) && !packet.is_fragment &&
		       is_usual_transport(port, &packet, ip + 1, end);
	return type == bpf_htons(ETH_P_IPV6) && (void *)(ip6 + 1) <= end &&
	       ip6->next != HOP_BY_HOP && take_ipv6(skb, &packet, ip6) &&
	       is_usual_transport(port, &packet, ip6 + 1, end);
}

/* Inlined too, their stack would take the deepest calls past its limit. */
static SEPARATE bool is_usual_from_guest(struct __sk_buff *skb,
					 const struct port *port,
					 const struct packet *unread,
					 __be16 type)
{
	return is_usual(skb, port, unread, type, FROM_GUEST);
}

static SEPARATE bool is_usual_to_guest(struct __sk_buff *skb,
				       const struct port *port,
				       const struct packet *unread, __be16 type)
{
	return is_usual(skb, port, unread, type, TO_GUEST);
}
