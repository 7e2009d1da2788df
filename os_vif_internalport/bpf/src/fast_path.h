/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Passes the common frame at half the cost: TCP or UDP straight after IP, in a
 * connection that today's rules have allowed already.
 *
 * It takes the same steps as the rest of the program, but inlined and on the
 * frame in place. It follows no frame that it leaves undecided.
 */
#pragma once

#include "options.h"
#include "tracking.h"

enum finding { UNDECIDED, PASSES, IS_INVALID };

INLINE bool is_current(const struct connection *entry,
		       const struct packet *packet)
{
	return is_entry_of(entry, packet->slot, &packet->flow) &&
	       !has_expired(entry, packet->now_s) &&
	       entry->judged == allowed_by(packet->generation) &&
	       (packet->direction == TO_GUEST || !is_from_server(packet));
}

INLINE bool knows_sender(const struct connection *entry,
			 const struct packet *packet)
{
	return packet->direction == TO_GUEST ||
	       entry->owner == owner_of(packet->slot, packet->mac);
}

/* For the guest's first answer. Its ports matter only if it has no address. */
INLINE bool learn_sender(const struct port *port, struct connection *entry,
			 const struct packet *packet)
{
	if (!may_send(port, &entry->flow, packet->mac, 0))
		return false;
	entry->owner = owner_of(packet->slot, packet->mac);
	return true;
}

/*
 * Most segments are the next in order, and acknowledge something recent. Those
 * are within every bound, whatever the windows, and take few of the steps.
 */
INLINE bool follows_in_order(struct connection *entry,
			     const struct segment *segment,
			     enum direction direction)
{
	struct tcp_side *sender = &entry->tcp.sides[direction];
	struct tcp_side *receiver = &entry->tcp.sides[!direction];
	struct ends ends = { sender, receiver,
			     direction != (entry->flags & ORIGIN) };
	struct numbers numbers = { segment->seq, segment->end, segment->ack,
				   segment->ack };
	__u8 type = segment->type, state = entry->state;

	if (segment->seq != sender->end || segment->sack != segment->ack ||
	    is_after(segment->seq, sender->max_end) ||
	    receiver->end - segment->ack > LEAST_ACK_LAG ||
	    !sender->max_window || (__s32)receiver->max_window <= 0 ||
	    (entry->flags & (REPLIED | CHALLENGED)) != REPLIED ||
	    state < SYN_RECEIVED)
		return false;
	if (type == SEG_ACK)
		count_repeats(entry, segment);
	else if (type != SEG_FIN)
		return false;
	move_windows(&ends, &numbers, segment->window << (sender->scale & 15),
		     true);
	if (type == SEG_ACK && state == ESTABLISHED)
		enter_state(entry, &ends, segment, SEG_ACK, ESTABLISHED);
	else if (type == SEG_ACK)
		enter_state(
			entry, &ends, segment, SEG_ACK,
			next_state(entry, SEG_ACK, direction, ends.is_reply));
	else
		enter_state(
			entry, &ends, segment, SEG_FIN,
			next_state(entry, SEG_FIN, direction, ends.is_reply));
	return true;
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

INLINE enum finding continues(const struct port *port,
			      const struct packet *packet, __u8 protocol)
{
	struct table *table = table_of(packet->slot);

	if (!table || packet->role == ROLE_NONE)
		return UNDECIDED;

	struct connection *entry = entry_at(key_of(table, &packet->flow));
	enum finding finding = UNDECIDED;

	if (!entry)
		return UNDECIDED;
	if (protocol == UDP && changes_nothing(entry, packet) &&
	    knows_sender(entry, packet))
		return is_current(entry, packet) ? PASSES : UNDECIDED;

	bool is_held = take(&entry->lock);

	if (is_current(entry, packet) &&
	    (knows_sender(entry, packet) || learn_sender(port, entry, packet)))
		finding = (protocol == TCP &&
			   follows_in_order(entry, &packet->segment,
					    packet->direction)) ||
					  advance(entry, packet, protocol) ==
						  BELONGS
				  ? PASSES
				  : IS_INVALID;
	release(&entry->lock, is_held);
	return finding;
}

INLINE enum finding try_transport(struct __sk_buff *skb,
				  const struct port *port,
				  struct packet *packet, const void *header,
				  const void *end)
{
	const struct tcp *tcp = header;
	const struct udp *udp = header;

	packet->role = ROLE_OPENS;
	if (packet->flow.protocol == UDP) {
		if ((void *)(udp + 1) > end || !is_there(packet, sizeof(*udp)))
			return UNDECIDED;
		take_udp(packet, udp);
		return continues(port, packet, UDP);
	}
	if (packet->flow.protocol != TCP || (void *)(tcp + 1) > end ||
	    !is_there(packet, sizeof(*tcp)) ||
	    (tcp->flags & (SYN | ACK)) == SYN)
		return UNDECIDED;
	take_tcp(packet, tcp);
	if (!read_options_at(skb, packet, (const __be32 *)(tcp + 1), end))
		return UNDECIDED;
	return continues(port, packet, TCP);
}

/* The frame starts at that offset. */
INLINE enum finding try_fast_path(struct __sk_buff *skb, __u32 at,
				  const struct port *port, __u64 mac,
				  __be16 type, __u32 now_s,
				  enum direction direction)
{
	struct packet packet = begin_packet(skb, port, mac, now_s, direction);
	const void *end = (void *)(long)skb->data_end;
	const struct ipv4 *ip = (void *)(long)skb->data + at + ETH_HLEN;
	const struct ipv6 *ip6 = (void *)ip;

	packet.at += at;
	if (port->mode != MODE_STATEFUL)
		return UNDECIDED;
	if (type == bpf_htons(ETH_P_IP)) {
		if ((void *)(ip + 1) > end || ip->version_and_words != 0x45 ||
		    !take_ipv4(skb, &packet, ip) || packet.is_fragment)
			return UNDECIDED;
		return try_transport(skb, port, &packet, ip + 1, end);
	}
	if (type != bpf_htons(ETH_P_IPV6) || (void *)(ip6 + 1) > end ||
	    ip6->next == HOP_BY_HOP || !take_ipv6(skb, &packet, ip6))
		return UNDECIDED;
	return try_transport(skb, port, &packet, ip6 + 1, end);
}

/* Inlined too, their stack would take the deepest calls past its limit. */
static SEPARATE int try_from_guest(struct __sk_buff *skb,
				   const struct port *port, __u64 mac,
				   __be16 type, __u32 now_s)
{
	return try_fast_path(skb, 0, port, mac, type, now_s, FROM_GUEST);
}

static SEPARATE int try_to_guest(struct __sk_buff *skb, const struct port *port,
				 __be16 type, __u32 now_s)
{
	return try_fast_path(skb, 0, port, NO_MAC, type, now_s, TO_GUEST);
}
