/* SPDX-License-Identifier: Apache-2.0 */
/* Opens and follows connections of every protocol, and fragmented datagrams. */
#pragma once

#include "policy.h"
#include "tcp.h"
#include "transport.h"

/* Conntrack's defaults. */
#define BRIEF_S 30
#define DATAGRAM_S 60
#define UDP_STREAM_S 120
#define SCTP_S 210
#define OTHER_S 600
#define DCCP_S (12 * 3600)
/* An exchange of UDP that is over by then, such as DNS's, is no stream. */
#define UDP_EXCHANGE_S 2

#define NO_SENDER (~0ULL)

INLINE __u64 sender_of(const struct packet *packet)
{
	return packet->mac | (__u64)packet->generation << 48;
}

INLINE void keep(struct connection *connection, __u32 lifetime_s)
{
	connection->lifetime_s = lifetime_s;
	if (!(connection->flags & KEPT))
		connection->flags |= KEPT;
}

/* An answer has to bear the tag that was offered. */
INLINE bool follow_sctp(struct connection *connection,
			const struct packet *packet, bool is_reply)
{
	if (!is_reply) {
		if (packet->type == SCTP_INIT)
			connection->next_reply_tag = packet->offered_tag;
		return true;
	}
	if (!packet->tag)
		return false;
	/* A path that a heartbeat has opened learns it from the answer. */
	if (packet->tag == connection->next_reply_tag ||
	    !(connection->reply_tag | connection->next_reply_tag))
		connection->reply_tag = packet->tag;
	return packet->tag == connection->reply_tag;
}

INLINE bool follow_dccp(struct connection *connection,
			const struct packet *packet, bool is_reply)
{
	if (!is_reply)
		return true;
	if (connection->flags & KEPT)
		return packet->type != DCCP_REQUEST;
	return packet->type == DCCP_RESPONSE || packet->type == DCCP_RESET;
}

INLINE enum outcome advance(struct connection *connection,
			    const struct packet *packet)
{
	bool is_reply = packet->way != (connection->flags & ORIGIN);
	bool was_replied = connection->flags & REPLIED;

	switch (packet->flow.protocol) {
	case TCP: {
		enum outcome outcome = follow_tcp(connection, packet, is_reply);

		if (outcome == BELONGS && is_reply && !was_replied &&
		    packet->type != SEG_RST)
			connection->flags |= REPLIED;
		return outcome;
	}
	case UDP:
	case UDPLITE:
		if (was_replied &&
		    packet->now_s - connection->born_s >= UDP_EXCHANGE_S)
			keep(connection, UDP_STREAM_S);
		break;
	case SCTP:
		if (!follow_sctp(connection, packet, is_reply))
			return INVALID;
		if (was_replied)
			keep(connection, SCTP_S);
		break;
	case DCCP:
		if (!follow_dccp(connection, packet, is_reply))
			return INVALID;
		if (packet->type == DCCP_RESET && packet->way == FROM_GUEST) {
			connection->flags &= ~KEPT;
			connection->lifetime_s = BRIEF_S;
		} else if (was_replied && !is_reply &&
			   packet->type != DCCP_REQUEST) {
			keep(connection, DCCP_S);
		}
		break;
	case ICMP:
	case ICMPV6:
		break;
	default:
		if (was_replied)
			keep(connection, OTHER_S);
	}
	if (is_reply && !was_replied)
		connection->flags |= REPLIED;
	connection->seen_s = packet->now_s;
	return BELONGS;
}

SEPARATE int follow(struct connection *connection, const struct packet *packet)
{
	return connection && packet ? advance(connection, packet) : INVALID;
}

SEPARATE int open_connection(const struct port *port,
			     const struct packet *packet,
			     struct connection *old)
{
	if (!port || !packet)
		return false;

	struct connection fresh = {
		.flow = packet->flow,
		.sender = packet->way == FROM_GUEST ? sender_of(packet)
						    : NO_SENDER,
		.seen_s = packet->now_s,
		.lifetime_s = BRIEF_S + 1,
		.generation = packet->generation,
		.flags = packet->way,
	};

	switch (packet->flow.protocol) {
	case TCP:
		open_tcp(&fresh, packet);
		break;
	case UDP:
	case UDPLITE:
		fresh.born_s = packet->now_s;
		break;
	case SCTP:
		fresh.next_reply_tag = packet->offered_tag;
		break;
	case ICMP:
	case ICMPV6:
		break;
	default:
		fresh.lifetime_s = OTHER_S;
	}
	return store(port, packet->slot, &fresh, old);
}

/* Whether an entry is alive, and today's rules allow it. */
INLINE bool is_valid(const struct port *port, struct connection *connection,
		     const struct packet *packet)
{
	if (!connection || has_expired(connection, packet->now_s))
		return false;
	if (connection->generation == packet->generation)
		return true;
	if (!still_allows(port, connection)) {
		connection->flags &= ~KEPT;
		return false;
	}
	connection->sender = NO_SENDER;
	connection->generation = packet->generation;
	return true;
}

/* Whether an ICMP error goes to the sender of a connection's packet. */
SEPARATE int is_related(struct __sk_buff *skb, const struct port *port,
			const struct packet *error)
{
	if (!port || !error)
		return false;

	struct packet quoted = {
		.at = error->at,
		.end = error->end,
		.way = !error->way,
		.is_quoted = true,
	};
	__u32 difference = 0;

	if (!(error->flow.version == 4 ? read_ipv4(skb, &quoted)
				       : read_ipv6(skb, &quoted)) ||
	    !read_transport(skb, &quoted) ||
	    (quoted.role != ROLE_OPENS && quoted.role != ROLE_FOLLOWS))
		return false;
	if (error->way == TO_GUEST)
		for (int i = 0; i < 4; i++)
			difference |=
				error->flow.local[i] ^ quoted.flow.local[i];
	else
		for (int i = 0; i < 4; i++)
			difference |=
				error->flow.remote[i] ^ quoted.flow.remote[i];
	return !difference &&
	       is_valid(port, find(port, error->slot, &quoted.flow), error);
}

INLINE void name_datagram(struct flow *flow, const struct packet *packet)
{
	*flow = packet->flow;
	flow->local_port = packet->datagram_id;
	flow->remote_port = packet->datagram_id >> 16;
	flow->protocol = 0;
	flow->has_ah = false;
	flow->kind = KIND_DATAGRAM + packet->way;
}

/* Lets the later fragments follow a first one that has passed. */
SEPARATE int expect_fragments(const struct port *port,
			      const struct packet *first)
{
	if (!port || !first)
		return false;

	struct connection fresh = {
		.sender = sender_of(first),
		.seen_s = first->now_s,
		.lifetime_s = DATAGRAM_S,
		.generation = first->generation,
		.header_bytes = first->at - first->fragment_at,
	};

	name_datagram(&fresh.flow, first);
	return store(port, first->slot, &fresh,
		     find(port, first->slot, &fresh.flow));
}

SEPARATE int is_expected_fragment(const struct port *port,
				  const struct packet *packet)
{
	struct flow flow;

	if (!port || !packet)
		return false;
	name_datagram(&flow, packet);

	struct connection *datagram = find(port, packet->slot, &flow);

	/* It may not write over the headers by which the first was judged. */
	return datagram && !has_expired(datagram, packet->now_s) &&
	       datagram->sender == sender_of(packet) &&
	       packet->fragment_offset >= datagram->header_bytes;
}
