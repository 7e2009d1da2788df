/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows a TCP connection through conntrack's states, without its windows.
 *
 * Anyone may forge the peer's segments, but only the guest can send the
 * guest's. So a connection's life is cut short only by the guest, or by a
 * reset that bears the very number that the guest expects.
 */
#pragma once

#include "table.h"

enum tcp_state {
	SYN_SENT = 1,
	BOTH_SYN_SENT,
	SYN_RECEIVED,
	ESTABLISHED,
	FIN_WAIT,
	CLOSE_WAIT,
	LAST_ACK,
	TIME_WAIT,
	CLOSED,
};

enum outcome {
	BELONGS,
	/* It is left to the rules, and changes nothing. */
	INVALID,
	/* The connection is over, and this may open another. */
	REOPENS,
};

#define TCP_ESTABLISHED_S (5 * 24 * 3600)
#define TCP_UNPROVED_S 300
#define TCP_CHANGING_S 120
#define TCP_CLOSED_S 10
/* A peer's reset may be this far ahead of the guest's acknowledgements. */
#define RESET_LEAD (1 << 18)
#define LARGEST_SEGMENT (1 << 16)

#define SEGMENT(type, way) ((type) << 1 | (way))

INLINE void note_numbers(struct connection *connection,
			 const struct packet *packet)
{
	if (packet->type == SEG_RST)
		return;
	if (packet->way == FROM_GUEST) {
		connection->guest_seq = packet->seq;
		if (packet->type != SEG_SYN) {
			connection->guest_ack = packet->ack;
			if (!(connection->flags & GUEST_ACKED))
				connection->flags |= GUEST_ACKED;
		}
	} else if (!(connection->flags & PROVED) && packet->type != SEG_SYN &&
		   ((connection->flags & ORIGIN) == FROM_GUEST ||
		    connection->flags & REPLIED) &&
		   packet->ack - connection->guest_seq + LARGEST_SEGMENT <=
			   2 * LARGEST_SEGMENT) {
		connection->flags |= PROVED;
	}
}

INLINE bool is_certain_reset(const struct connection *connection,
			     const struct packet *packet)
{
	if (packet->way == FROM_GUEST)
		return true;
	if (connection->flags & GUEST_ACKED)
		return packet->seq == connection->guest_ack;
	return (connection->flags & (ORIGIN | REPLIED)) == TO_GUEST ||
	       packet->ack == connection->guest_seq + 1;
}

INLINE void set_tcp_lifetime(struct connection *connection)
{
	__u8 state = connection->state;
	__u8 flags = connection->flags & ~(KEPT | DOUBTFUL);
	bool is_open = state >= ESTABLISHED && !connection->has_ended;

	if (flags & PROVED &&
	    (is_open || state == FIN_WAIT || state == CLOSE_WAIT))
		flags |= KEPT;
	if (flags != connection->flags)
		connection->flags = flags;
	if (is_open)
		connection->lifetime_s =
			flags & PROVED ? TCP_ESTABLISHED_S : TCP_UNPROVED_S;
	else
		connection->lifetime_s =
			state == CLOSED ? TCP_CLOSED_S : TCP_CHANGING_S;
}

INLINE void open_tcp(struct connection *connection, const struct packet *packet)
{
	connection->state = packet->type == SEG_SYN ? SYN_SENT : ESTABLISHED;
	connection->last_segment = SEGMENT(packet->type, packet->way);
	note_numbers(connection, packet);
	set_tcp_lifetime(connection);
}

INLINE enum outcome follow_tcp(struct connection *connection,
			       const struct packet *packet, bool is_reply)
{
	__u8 state = connection->state, last = connection->last_segment;
	__u8 way = packet->way;
	bool is_opening = state <= BOTH_SYN_SENT;

	switch (packet->type) {
	case SEG_ACK:
		if (is_opening && !is_reply)
			return INVALID;
		if (state == SYN_RECEIVED &&
		    (!is_reply || connection->flags & SIMULTANEOUS))
			state = ESTABLISHED;
		else if (state == FIN_WAIT)
			state = CLOSE_WAIT;
		else if (state == LAST_ACK && last != SEGMENT(SEG_SYN, !way))
			state = TIME_WAIT;
		break;
	case SEG_SYN:
		if (state == TIME_WAIT || (state == CLOSED && !is_reply)) {
			if (way == TO_GUEST && !connection->has_ended)
				return INVALID;
			if (connection->flags & CLOSING ||
			    last == SEGMENT(SEG_RST, way))
				return REOPENS;
		} else if (is_reply) {
			if (!is_opening)
				return INVALID;
			state = BOTH_SYN_SENT;
			connection->flags |= SIMULTANEOUS;
		}
		break;
	case SEG_SYN_ACK:
		if (!is_reply && state != BOTH_SYN_SENT &&
		    state != SYN_RECEIVED)
			return INVALID;
		if (is_opening) {
			state = SYN_RECEIVED;
		} else if (is_reply && last == SEGMENT(SEG_SYN, !way)) {
			/* Both ends have begun anew, unnoticed. */
			state = SYN_RECEIVED;
			connection->has_ended = false;
			connection->flags &= ~(CLOSING | SIMULTANEOUS);
		}
		break;
	case SEG_FIN:
		if (is_opening)
			return INVALID;
		if (way == FROM_GUEST)
			connection->has_ended = true;
		if (state <= ESTABLISHED) {
			state = FIN_WAIT;
			connection->flags |= CLOSING;
		} else if (state <= CLOSE_WAIT) {
			state = LAST_ACK;
		}
		break;
	case SEG_RST:
		if (!is_certain_reset(connection, packet)) {
			if (packet->seq - connection->guest_ack < RESET_LEAD)
				connection->flags |= DOUBTFUL;
			return BELONGS;
		}
		if (!(connection->flags & REPLIED)) {
			forget(connection);
			return BELONGS;
		}
		state = CLOSED;
		connection->has_ended = true;
	}
	if (state != connection->state)
		connection->state = state;
	connection->last_segment = SEGMENT(packet->type, way);
	connection->seen_s = packet->now_s;
	note_numbers(connection, packet);
	set_tcp_lifetime(connection);
	return BELONGS;
}
