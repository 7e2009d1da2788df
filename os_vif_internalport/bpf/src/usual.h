/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Passes the usual frame at half the cost: TCP or UDP straight after IP, in a
 * connection that today's rules have allowed already.
 *
 * It takes the same steps as the rest of the program, but inlined and on the
 * frame in place. It changes nothing in a frame that it finds unusual.
 */
#pragma once

#include "options.h"
#include "tracking.h"

enum finding { UNUSUAL, PASSES, IS_INVALID };

INLINE bool is_current(const struct connection *entry,
		       const struct packet *packet)
{
	if (difference(&entry->flow, &packet->flow, sizeof(entry->flow)) ||
	    has_expired(entry, packet->now_s) ||
	    entry->judged != allowed_by(packet->generation))
		return false;
	if (packet->way == TO_GUEST)
		return slot_of(entry) == packet->slot;
	return entry->owner == owner_of(packet->slot, packet->mac) &&
	       !is_from_server(packet);
}

/* Only a flow's first datagram of each second needs the lock. */
INLINE bool changes_nothing(const struct connection *entry,
			    const struct packet *packet)
{
	if (!(entry->flags & REPLIED) && is_reply_in(entry, packet))
		return false;
	return entry->expires_s - packet->now_s ==
	       lifetime_s(UDP, is_stream(entry, packet->now_s));
}

INLINE enum finding continues(const struct packet *packet, __u8 protocol)
{
	struct table *table = table_of(packet->slot);

	if (!table || packet->role == ROLE_NONE)
		return UNUSUAL;

	struct connection *entry = entry_at(key_of(table, &packet->flow));
	enum finding finding = UNUSUAL;

	if (!entry)
		return UNUSUAL;
	if (protocol == UDP && changes_nothing(entry, packet))
		return is_current(entry, packet) ? PASSES : UNUSUAL;

	bool is_held = take(&entry->lock);

	if (is_current(entry, packet))
		finding = advance(entry, packet, protocol) == BELONGS
				  ? PASSES
				  : IS_INVALID;
	release(&entry->lock, is_held);
	return finding;
}

INLINE enum finding try_transport(struct __sk_buff *skb, struct packet *packet,
				  const void *header, const void *end)
{
	const struct tcp *tcp = header;
	const struct udp *udp = header;
	const __be32 *option = (const __be32 *)(tcp + 1);

	packet->role = ROLE_OPENS;
	if (packet->flow.protocol == UDP) {
		if ((void *)(udp + 1) > end || !is_there(packet, sizeof(*udp)))
			return UNUSUAL;
		take_udp(packet, udp);
		return continues(packet, UDP);
	}
	if (packet->flow.protocol != TCP || (void *)(tcp + 1) > end ||
	    !is_there(packet, sizeof(*tcp)) ||
	    (tcp->flags & (SYN | ACK)) == SYN)
		return UNUSUAL;
	take_tcp(packet, tcp);

	__u32 length = packet->option_bytes;

	if (length &&
	    (length != TIMESTAMP_BYTES || (void *)(option + 1) > end ||
	     *option != bpf_htonl(TIMESTAMP_START))) {
		struct segment segment = packet->segment;

		if (!read_options(skb, &segment, packet->at, length))
			return UNUSUAL;
		packet->segment = segment;
	}
	return continues(packet, TCP);
}

INLINE enum finding try_usual(struct __sk_buff *skb, const struct port *port,
			      __u64 mac, __be16 type, __u32 now_s, enum way way)
{
	struct packet packet = begin_packet(skb, port, mac, now_s, way);
	const void *end = (void *)(long)skb->data_end;
	const struct ipv4 *ip = (void *)(long)skb->data + ETH_HLEN;
	const struct ipv6 *ip6 = (void *)ip;

	if (port->mode != MODE_STATEFUL || skb->vlan_present)
		return UNUSUAL;
	if (type == bpf_htons(ETH_P_IP)) {
		if ((void *)(ip + 1) > end || ip->version_and_words != 0x45 ||
		    !take_ipv4(skb, &packet, ip) || packet.is_fragment)
			return UNUSUAL;
		return try_transport(skb, &packet, ip + 1, end);
	}
	if (type != bpf_htons(ETH_P_IPV6) || (void *)(ip6 + 1) > end ||
	    ip6->next == HOP_BY_HOP || !take_ipv6(skb, &packet, ip6))
		return UNUSUAL;
	return try_transport(skb, &packet, ip6 + 1, end);
}

/* Inlined too, their stack would take the deepest calls past its limit. */
static SEPARATE int try_from_guest(struct __sk_buff *skb,
				   const struct port *port, __u64 mac,
				   __be16 type, __u32 now_s)
{
	return try_usual(skb, port, mac, type, now_s, FROM_GUEST);
}

static SEPARATE int try_to_guest(struct __sk_buff *skb, const struct port *port,
				 __be16 type, __u32 now_s)
{
	return try_usual(skb, port, NO_MAC, type, now_s, TO_GUEST);
}
