/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Follows a TCP connection through conntrack's states, for its lifetimes.
 *
 * We stand between the ends, and a segment that passes may yet be lost. So one
 * that does not fit the state, but might be true, passes and is only noted:
 * the other end's answer then shows whether it was.
 */
#pragma once

#include "closing.h"

enum outcome {
	BELONGS,
	/* It is left to the rules, and opens nothing. */
	INVALID,
	/* The connection is over, and this may open another. */
	REOPENS,
};

/* What a segment leads to, if not to a state. */
enum { UNSURE = CLOSED + 1, IMPOSSIBLE, ANEW };

/* Conntrack's defaults. */
#define TCP_ESTABLISHED_S (5 * 24 * 3600)
#define TCP_CHANGING_S 120
#define TCP_WAITING_S 60
#define TCP_LAST_ACK_S 30
#define TCP_CLOSED_S 10
#define MAX_REPEATS 3

INLINE __u8 flags_of_both(const struct connection *connection)
{
	return connection->tcp.sides[0].flags | connection->tcp.sides[1].flags;
}

INLINE __u8 after_syn(const struct connection *connection, __u8 direction,
		      bool is_reply)
{
	__u8 state = connection->state;

	if (state <= BOTH_SYN_SENT)
		return is_reply ? BOTH_SYN_SENT : state;
	if (state == TIME_WAIT || (state == CLOSED && !is_reply)) {
		if (flags_of_both(connection) & CLOSED_FIRST ||
		    was_last(connection, SEG_RST, direction))
			return ANEW;
		return UNSURE;
	}
	return is_reply ? IMPOSSIBLE : UNSURE;
}

INLINE __u8 next_state(const struct connection *connection, __u8 type,
		       __u8 direction, bool is_reply)
{
	__u8 state = connection->state;
	bool is_opening = state <= BOTH_SYN_SENT;

	switch (type) {
	case SEG_ACK:
		if (state == ESTABLISHED)
			return state;
		if (is_opening)
			return is_reply ? UNSURE : IMPOSSIBLE;
		if (state == SYN_RECEIVED)
			return is_reply && !(connection->flags & SIMULTANEOUS)
				       ? state
				       : ESTABLISHED;
		return state == FIN_WAIT || state == LAST_ACK ? state + 1
							      : state;
	case SEG_SYN:
		return after_syn(connection, direction, is_reply);
	case SEG_SYN_ACK:
		if (is_reply)
			return is_opening ? SYN_RECEIVED : UNSURE;
		return state == BOTH_SYN_SENT || state == SYN_RECEIVED
			       ? SYN_RECEIVED
			       : IMPOSSIBLE;
	case SEG_FIN:
		if (is_opening)
			return IMPOSSIBLE;
		if (state <= ESTABLISHED)
			return FIN_WAIT;
		return state < LAST_ACK ? LAST_ACK : state;
	}
	return CLOSED;
}

INLINE void note_unsure(struct connection *connection, const struct ends *ends,
			const struct segment *segment)
{
	struct last_segment *last = &connection->tcp.last;

	last->type = segment->type;
	last->direction = segment->direction;
	last->seq = segment->seq;
	last->end = segment->end;
	last->window = segment->window;
	if (segment->type == SEG_ACK && connection->state == SYN_SENT)
		last->ack = segment->ack;
	if (segment->type == SEG_SYN && !ends->is_reply) {
		ends->sender->next_scale = segment->scale;
		ends->sender->next_flags = segment->offers;
		connection->flags &= ~(SIMULTANEOUS | CHALLENGED);
		if (connection->state == LAST_ACK)
			connection->flags |= CHALLENGED;
	}
}

/* Both ends have begun anew: the SYN that we were unsure of is accepted. */
INLINE void start_over(struct connection *connection, const struct ends *ends)
{
	struct tcp_side *client = ends->receiver, *server = ends->sender;

	client->end = client->max_end = connection->tcp.last.end;
	client->max_window = at_least(connection->tcp.last.window, 1);
	client->scale = client->next_scale;
	client->flags = client->next_flags;
	*server = (struct tcp_side){ .flags = server->flags & LIBERAL };
	connection->flags &= ~CHALLENGED;
}

INLINE void count_repeats(struct connection *connection,
			  const struct segment *segment)
{
	struct last_segment *last = &connection->tcp.last;

	if (last->direction == segment->direction &&
	    last->seq == segment->seq && last->end == segment->end &&
	    last->ack == segment->ack && last->window == segment->window) {
		connection->repeats += connection->repeats < MAX_REPEATS;
		return;
	}
	last->seq = segment->seq;
	last->end = segment->end;
	last->ack = segment->ack;
	last->window = segment->window;
	connection->repeats = 0;
}

INLINE __u32 tcp_lifetime_s(const struct connection *connection, __u8 state,
			    __u8 type)
{
	if (state == ESTABLISHED) {
		if (type == SEG_RST || !(connection->flags & REPLIED) ||
		    connection->repeats >= MAX_REPEATS ||
		    flags_of_both(connection) & UNACKNOWLEDGED ||
		    !connection->tcp.last.window)
			return TCP_UNANSWERED_S;
		return TCP_ESTABLISHED_S;
	}
	if (state == SYN_RECEIVED || state == CLOSE_WAIT)
		return TCP_WAITING_S;
	if (state == LAST_ACK)
		return TCP_LAST_ACK_S;
	return state == CLOSED ? TCP_CLOSED_S : TCP_CHANGING_S;
}

INLINE void enter_state(struct connection *connection, const struct ends *ends,
			const struct segment *segment, __u8 type, __u8 state)
{
	__u8 old = connection->state, flags = connection->flags;

	connection->tcp.last.type = type;
	connection->tcp.last.direction = segment->direction;
	connection->state = state;
	if (state == FIN_WAIT && old != FIN_WAIT)
		ends->sender->flags |= CLOSED_FIRST;
	if (!(flags & REPLIED)) {
		if (type == SEG_RST) {
			forget(connection);
			return;
		}
		/* Or a client could keep it for good, all by itself. */
		if (type == SEG_SYN && old == SYN_SENT)
			return;
	} else if (state == ESTABLISHED && !(flags & ASSURED)) {
		connection->flags = flags | ASSURED;
	}
	connection->expires_s =
		segment->now_s + tcp_lifetime_s(connection, state, type);
}

INLINE enum outcome take_segment(struct connection *connection,
				 const struct ends *ends,
				 const struct segment *segment, __u8 type)
{
	__u8 old = connection->state, direction = segment->direction;
	__u8 state = next_state(connection, type, direction, ends->is_reply);
	bool is_closing = type == SEG_FIN || type == SEG_RST;
	/* Anyone may forge the peer's, and an adopted one has no windows. */
	bool needs_proof = is_closing && direction == TO_GUEST &&
			   connection->flags & ADOPTED;

	if (state == IMPOSSIBLE)
		return INVALID;
	if (state == ANEW)
		return REOPENS;
	if (state == UNSURE) {
		if (type != SEG_SYN_ACK ||
		    !was_last(connection, SEG_SYN, !direction) ||
		    segment->ack != connection->tcp.last.end) {
			note_unsure(connection, ends, segment);
			return BELONGS;
		}
		start_over(connection, ends);
		state = SYN_RECEIVED;
	} else if (state == BOTH_SYN_SENT) {
		connection->flags |= SIMULTANEOUS;
	} else if (state == TIME_WAIT && old == LAST_ACK &&
		   connection->flags & CHALLENGED &&
		   was_last(connection, SEG_SYN, !direction)) {
		connection->flags &= ~CHALLENGED;
		return BELONGS;
	}
	/* Until the peer has been heard, only the guest's ACK says where it is.
	 */
	if (needs_proof &&
	    (!ends->receiver->max_window ||
	     (!ends->sender->max_window && segment->seq != ends->sender->end)))
		return BELONGS;

	enum reset reset = type == SEG_RST
				   ? weigh_reset(connection, ends, segment)
				   : RESET_EXACT;

	if (reset == RESET_OLD)
		return INVALID;
	if (reset == RESET_INEXACT)
		state = old;
	if (reset != RESET_UNCHECKED) {
		enum fit fit = fit_window(ends, segment, type, old);

		if (fit == IN_WINDOW) {
			if (type == SEG_ACK)
				count_repeats(connection, segment);
		} else if (!(ends->sender->flags & LIBERAL) || needs_proof) {
			if (fit == STALE || needs_proof)
				return BELONGS;
			if (is_closing)
				note_stray_close(connection, segment);
			return INVALID;
		}
	}
	enter_state(connection, ends, segment, type, state);
	return BELONGS;
}

SEPARATE int follow_tcp(struct connection *connection,
			const struct segment *segment)
{
	if (!connection || !segment)
		return INVALID;

	struct tcp_side *sides = connection->tcp.sides;
	bool is_inward = segment->direction == TO_GUEST;
	struct ends ends = {
		.sender = is_inward ? &sides[TO_GUEST] : &sides[FROM_GUEST],
		.receiver = is_inward ? &sides[FROM_GUEST] : &sides[TO_GUEST],
		.is_reply = is_inward != (connection->flags & ORIGIN),
	};

	return take_segment(connection, &ends, segment, segment->type);
}

INLINE void trust_windows(struct connection *connection)
{
	for (int direction = FROM_GUEST; direction <= TO_GUEST; direction++)
		connection->tcp.sides[direction].flags = LIBERAL | OFFERS_SACK;
}

INLINE void open_tcp(struct connection *connection,
		     const struct segment *segment)
{
	struct tcp_side side = {};
	bool is_syn = segment->type == SEG_SYN;

	if (is_syn)
		begin_side(&side, segment);
	else
		join_side(&side, segment);
	if (segment->is_partial)
		side.flags |= FRAGMENTS;
	if (segment->direction == TO_GUEST)
		connection->tcp.sides[TO_GUEST] = side;
	else
		connection->tcp.sides[FROM_GUEST] = side;
	if (!is_syn)
		trust_windows(connection);
	connection->tcp.last.type = segment->type;
	connection->tcp.last.direction = segment->direction;
	connection->state = is_syn ? SYN_SENT : ESTABLISHED;
	connection->expires_s =
		segment->now_s + (is_syn ? TCP_CHANGING_S : TCP_UNANSWERED_S);
}
