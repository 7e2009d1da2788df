/* SPDX-License-Identifier: Apache-2.0 */
/* Opens, follows and revokes connections of every protocol. */
#pragma once

#include "policy.h"
#include "sctp.h"
#include "table.h"
#include "tcp.h"

/* Conntrack's defaults. */
#define BRIEF_S 30
#define UDP_STREAM_S 120
#define SCTP_S 210
#define SCTP_CLOSED_S 10
#define OTHER_S 600
#define DCCP_S (12 * 3600)
/* An exchange of UDP that is over by then, such as DNS's, is no stream. */
#define UDP_EXCHANGE_S 2

/* No frame comes from it. */
#define NO_MAC 0
#define REVOKED 1

INLINE __u32 allowed_by(__u32 generation)
{
	return generation << 1;
}

INLINE bool is_reply_in(const struct connection *connection,
			const struct packet *packet)
{
	return packet->direction != (connection->flags & ORIGIN);
}

INLINE bool is_stream(const struct connection *connection, __u32 now_s)
{
	return connection->flags & ASSURED ||
	       (connection->flags & REPLIED &&
		now_s >= connection->born_s + UDP_EXCHANGE_S);
}

/* For all but TCP, which has states. */
INLINE __u32 lifetime_s(__u8 protocol, bool is_assured)
{
	switch (protocol) {
	case UDP:
	case UDPLITE:
		return is_assured ? UDP_STREAM_S : BRIEF_S;
	case SCTP:
		return is_assured ? SCTP_S : BRIEF_S;
	case DCCP:
		return is_assured ? DCCP_S : OTHER_S;
	case ICMP:
	case ICMPV6:
		return BRIEF_S;
	}
	return OTHER_S;
}

INLINE void prolong(struct connection *connection, const struct packet *packet,
		    bool is_assured)
{
	if (is_assured)
		connection->flags |= ASSURED;
	connection->expires_s =
		packet->now_s +
		lifetime_s(packet->flow.protocol, connection->flags & ASSURED);
}

INLINE void end_in(struct connection *connection, const struct packet *packet,
		   __u32 seconds)
{
	connection->flags &= ~ASSURED;
	connection->expires_s = packet->now_s + seconds;
}

INLINE enum outcome follow_sctp(struct connection *connection,
				const struct packet *packet)
{
	if (!follow_tags(&connection->sctp, packet))
		return INVALID;
	if (ends_association(packet))
		end_in(connection, packet, SCTP_CLOSED_S);
	else
		/* Anyone can send an INIT, and have it answered. */
		prolong(connection, packet,
			connection->flags & REPLIED &&
				!packet->chunk.offered_tag);
	return BELONGS;
}

INLINE enum outcome follow_dccp(struct connection *connection,
				const struct packet *packet)
{
	bool is_reply = is_reply_in(connection, packet);
	__u8 type = packet->dccp_type;

	if (is_reply && (connection->flags & ASSURED
				 ? type == DCCP_REQUEST
				 : type != DCCP_RESPONSE && type != DCCP_RESET))
		return INVALID;
	if (type == DCCP_RESET && packet->direction == FROM_GUEST)
		end_in(connection, packet, BRIEF_S);
	else
		prolong(connection, packet,
			connection->flags & REPLIED && !is_reply &&
				type != DCCP_REQUEST);
	return BELONGS;
}

INLINE enum outcome advance(struct connection *connection,
			    const struct packet *packet, __u8 protocol)
{
	enum outcome outcome = BELONGS;

	switch (protocol) {
	case TCP: {
		/* A copy, so that the fast path's packet stays in registers. */
		struct segment segment = packet->segment;

		outcome = follow_tcp(connection, &segment);
		break;
	}
	case UDP:
	case UDPLITE:
		prolong(connection, packet,
			is_stream(connection, packet->now_s));
		break;
	case SCTP:
		outcome = follow_sctp(connection, packet);
		break;
	case DCCP:
		outcome = follow_dccp(connection, packet);
		break;
	case ICMP:
	case ICMPV6:
		prolong(connection, packet, false);
		break;
	default:
		prolong(connection, packet, connection->flags & REPLIED);
	}
	if (!(connection->flags & REPLIED) && outcome == BELONGS &&
	    is_reply_in(connection, packet))
		connection->flags |= REPLIED;
	return outcome;
}

SEPARATE int follow(struct connection *connection, const struct packet *packet)
{
	return connection && packet
		       ? advance(connection, packet, packet->flow.protocol)
		       : INVALID;
}

SEPARATE int open_connection(const struct table *table,
			     const struct packet *packet, __u32 has_room,
			     __u64 rule)
{
	struct connection fresh = {};

	if (!table || !packet)
		return false;
	fresh.flow = packet->flow;
	fresh.owner = owner_of(packet->slot, packet->direction == FROM_GUEST
						     ? packet->mac
						     : NO_MAC);
	fresh.judged = allowed_by(packet->generation);
	fresh.flags = packet->direction;
	fresh.rule = rule & ~LOGGED;
	fresh.born_s = packet->now_s;
	if (packet->flow.protocol == TCP) {
		open_tcp(&fresh, &packet->segment);
	} else {
		prolong(&fresh, packet, false);
		if (packet->flow.protocol == SCTP)
			follow_tags(&fresh.sctp, packet);
	}
	return store(table, &fresh, packet->now_s, has_room);
}

/* Whether today's rules allow a live entry. It faces each generation once. */
INLINE bool is_allowed(const struct port *port, struct connection *entry,
		       const struct packet *packet)
{
	__u32 allowed = allowed_by(packet->generation);

	if ((entry->judged & ~REVOKED) != allowed) {
		__u64 rule = still_allows(port, entry);

		entry->owner = owner_of(packet->slot, NO_MAC);
		entry->rule = rule & ~LOGGED;
		entry->judged = rule ? allowed : allowed | REVOKED;
	}
	return entry->judged == allowed;
}

/*
 * A revoked connection keeps its entry, or else the rules of the other
 * direction could pick it up as a new one. It stays, even in a flood, while
 * that is tried.
 */
INLINE void stay_revoked(struct connection *entry, const struct packet *packet)
{
	__u32 until_s = packet->now_s;

	if (packet->flow.protocol == TCP) {
		__u8 type = packet->segment.type;

		until_s += TCP_UNANSWERED_S;
		if (packet->direction == FROM_GUEST &&
		    (type == SEG_FIN || type == SEG_RST))
			entry->expires_s = until_s;
	} else if (entry->flags & ENDED) {
		/* Or two that keep sending could never use these ports again.
		 */
		return;
	} else {
		until_s += lifetime_s(packet->flow.protocol, true);
	}
	if (!is_reply_in(entry, packet))
		return;
	entry->flags |= ASSURED;
	if (until_s > entry->expires_s)
		entry->expires_s = until_s;
}

/* For a packet that only refers to a connection, and does not advance it. */
INLINE bool vouches(const struct port *port, struct connection *entry,
		    const struct packet *packet)
{
	bool is_held = take(&entry->lock);
	bool is_valid = slot_of(entry) == packet->slot &&
			!has_expired(entry, packet->now_s) &&
			is_allowed(port, entry, packet);

	release(&entry->lock, is_held);
	return is_valid;
}

/*
 * If an ICMP error goes to the sender of a connection's packet, gives the key
 * of that. Apart from its callers, so that the stack never has to hold both
 * this and the reading of a packet, nor the quoted packet and its judging.
 */
SEPARATE int match_quoted(const struct table *table, const struct packet *error,
			  const struct flow *quoted, __u64 *key)
{
	__u32 difference = 0;

	if (!table || !error || !quoted || !key)
		return false;
	if (error->direction == TO_GUEST)
		for (int i = 0; i < 4; i++)
			difference |= error->flow.local[i] ^ quoted->local[i];
	else
		for (int i = 0; i < 4; i++)
			difference |= error->flow.remote[i] ^ quoted->remote[i];
	*key = key_of(table, quoted);

	struct connection *entry = entry_at(*key);

	return !difference && entry && is_entry_of(entry, error->slot, quoted);
}

SEPARATE int find_quoted(struct __sk_buff *skb, const struct table *table,
			 const struct packet *error, __u64 *key)
{
	struct packet quoted = {};

	if (!table || !error || !key)
		return false;
	quoted.at = error->at;
	quoted.end = error->end;
	quoted.direction = !error->direction;
	quoted.is_quoted = true;
	return (error->flow.version == 4 ? read_ipv4(skb, &quoted)
					 : read_ipv6(skb, &quoted)) &&
	       read_transport(skb, &quoted) &&
	       (quoted.role == ROLE_OPENS || quoted.role == ROLE_FOLLOWS) &&
	       match_quoted(table, error, &quoted.flow, key);
}

INLINE bool is_related(struct __sk_buff *skb, const struct port *port,
		       const struct table *table, const struct packet *error)
{
	__u64 key = 0;

	if (!find_quoted(skb, table, error, &key))
		return false;

	struct connection *entry = bpf_map_lookup_elem(&connections2, &key);

	return entry && vouches(port, entry, error);
}
