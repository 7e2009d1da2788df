/* SPDX-License-Identifier: Apache-2.0 */
/* How far to believe a TCP reset, and a close that is out of the window. */
#pragma once

#include "window.h"

#define TCP_UNANSWERED_S 300

INLINE bool was_last(const struct connection *connection, __u8 type,
		     __u8 direction)
{
	return connection->tcp.last.type == type &&
	       connection->tcp.last.direction == direction;
}

enum reset {
	RESET_OLD,
	/* It ends the connection if it is in the window. */
	RESET_EXACT,
	/* Its receiver will ask for an exact one, as RFC 5961 has it. */
	RESET_INEXACT,
	/* The windows may be those of an earlier connection. */
	RESET_UNCHECKED,
};

INLINE enum reset weigh_reset(const struct connection *connection,
			      const struct ends *ends,
			      const struct segment *reset)
{
	const struct last_segment *last = &connection->tcp.last;
	__u8 state = connection->state, flags = connection->flags;
	__u32 expected = ends->receiver->max_ack;

	if (state > ESTABLISHED)
		return RESET_UNCHECKED;
	if (ends->receiver->flags & HAS_ACKED && last->type != SEG_SYN) {
		bool is_open = state == ESTABLISHED && flags & ASSURED;

		if (!is_open && !reset->seq)
			return RESET_EXACT;
		if (is_after(expected, reset->seq))
			return RESET_OLD;
		/* It may follow data that is not yet acknowledged. */
		if (!is_open || reset->seq == expected ||
		    (was_last(connection, SEG_ACK, reset->direction) &&
		     reset->seq == last->end))
			return RESET_EXACT;
		return RESET_INEXACT;
	}
	/* It may answer a segment that we were unsure of. */
	if (reset->ack == last->end &&
	    (last->type == SEG_ACK
		     ? !(flags & ASSURED)
		     : flags & REPLIED && was_last(connection, SEG_SYN,
						   !reset->direction)))
		return RESET_UNCHECKED;
	if (state == SYN_SENT && reset->seq == last->ack &&
	    was_last(connection, SEG_ACK, !(flags & ORIGIN)))
		return RESET_UNCHECKED;
	return RESET_EXACT;
}

/* If both ends close out of the window, it is we who have lost track. */
INLINE void note_stray_close(struct connection *connection,
			     const struct segment *segment)
{
	__u32 soon_s = segment->now_s + TCP_UNANSWERED_S;

	if (!(connection->flags & ASSURED))
		return;
	if (!was_last(connection, SEG_FIN, !segment->direction) &&
	    !was_last(connection, SEG_RST, !segment->direction)) {
		connection->tcp.last.type = segment->type;
		connection->tcp.last.direction = segment->direction;
	} else if (connection->expires_s > soon_s) {
		connection->expires_s = soon_s;
	}
}
