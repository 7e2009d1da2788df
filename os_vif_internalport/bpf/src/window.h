/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Holds a TCP segment to both ends' windows, with conntrack's bounds:
 *
 *  - it starts no later than the edge of the window that its sender was given;
 *  - it acknowledges nothing that has not been sent;
 *  - neither its data nor its acknowledgement is older than a window.
 *
 * One that fails only the last is stale: it passes, and tells us nothing.
 */
#pragma once

#include "entry.h"

/* An acknowledgement may lag this far, however small the window. */
#define LEAST_ACK_LAG 66000
#define LARGEST_DATAGRAM 65535

/* After those of enum offer. */
enum side_flag {
	/* Its SYN was missed, and with that its scale. No bound is enforced. */
	LIBERAL = 4,
	HAS_ACKED = 8,
	UNACKNOWLEDGED = 16,
	CLOSED_FIRST = 32,
	/* It has sent segments in fragments, so "end" may fall short. */
	FRAGMENTS = 64,
};

enum fit { IN_WINDOW, STALE, OUT_OF_WINDOW };

struct ends {
	struct tcp_side *sender, *receiver;
	bool is_reply;
	__u8 unused[7];
};

INLINE bool is_after(__u32 one, __u32 other)
{
	return (__s32)(other - one) < 0;
}

INLINE __u32 at_least(__u32 number, __u32 least)
{
	return number > least ? number : least;
}

INLINE void begin_side(struct tcp_side *side, const struct segment *syn)
{
	side->end = side->max_end = syn->end;
	side->max_window = at_least(syn->window, 1);
	if (syn->has_options) {
		side->scale = syn->scale;
		side->flags = (side->flags & LIBERAL) | syn->offers;
	}
}

/* The first that is heard of an end whose SYN was missed. */
INLINE void join_side(struct tcp_side *side, const struct segment *segment)
{
	side->end = segment->end;
	side->max_window = at_least(segment->window << (side->scale & 15), 1);
	side->max_end = side->end + side->max_window;
}

INLINE void hear_syn(const struct ends *ends, const struct segment *syn)
{
	begin_side(ends->sender, syn);
	/* Windows are scaled only if both ends offer that. */
	if (ends->is_reply &&
	    !(ends->sender->flags & ends->receiver->flags & OFFERS_SCALE))
		ends->sender->scale = ends->receiver->scale = 0;
}

INLINE void hear_midway(const struct ends *ends, const struct segment *segment,
			__u32 sack)
{
	struct tcp_side *receiver = ends->receiver;

	join_side(ends->sender, segment);
	if (!receiver->max_window)
		receiver->end = receiver->max_end = sack;
	else if (sack == receiver->end + 1)
		/* All that we had seen was a keepalive, which is one behind. */
		receiver->end = sack;
}

/* A segment's numbers, as far as they are to be believed. */
struct numbers {
	__u32 seq, end, ack, sack;
};

INLINE enum fit check_bounds(const struct ends *ends,
			     const struct numbers *numbers)
{
	struct tcp_side *sender = ends->sender, *receiver = ends->receiver;
	__u32 window = receiver->max_window;
	__u32 lag = at_least(sender->max_window, LEAST_ACK_LAG);

	if (is_after(numbers->sack, receiver->end)) {
		if (!(receiver->flags & FRAGMENTS) ||
		    numbers->sack - receiver->end > LARGEST_DATAGRAM)
			return OUT_OF_WINDOW;
		receiver->end = numbers->sack;
	}

	bool is_ahead = is_after(numbers->seq, sender->max_end);

	if ((window && is_after(sender->end - window, numbers->end)) ||
	    is_after(receiver->end - lag, numbers->sack))
		return is_ahead ? OUT_OF_WINDOW : STALE;
	if (!is_ahead)
		return IN_WINDOW;
	if (!window || numbers->end - sender->max_end + 1 > window)
		return OUT_OF_WINDOW;
	/* Some senders overshoot a little, and then have it acknowledged. */
	sender->end = numbers->end;
	sender->flags |= UNACKNOWLEDGED;
	return STALE;
}

INLINE void move_windows(const struct ends *ends, const struct numbers *numbers,
			 __u32 window, bool has_ack)
{
	struct tcp_side *sender = ends->sender, *receiver = ends->receiver;
	__u32 offered = window + (numbers->sack - numbers->ack);
	__u32 edge = numbers->sack + window;
	__u8 flags = sender->flags;

	if (offered > sender->max_window)
		sender->max_window = offered;
	if (is_after(numbers->end, sender->end)) {
		sender->end = numbers->end;
		flags |= UNACKNOWLEDGED;
	}
	if (has_ack &&
	    (!(flags & HAS_ACKED) || is_after(numbers->ack, sender->max_ack))) {
		sender->max_ack = numbers->ack;
		flags |= HAS_ACKED;
	}
	sender->flags = flags;
	if (is_after(numbers->end, sender->max_end) && receiver->max_window)
		receiver->max_window += numbers->end - sender->max_end;
	/* A closed window may be probed with one byte. */
	if (!is_after(receiver->max_end, edge))
		receiver->max_end = edge + !window;
	if (numbers->ack == receiver->end)
		receiver->flags &= ~UNACKNOWLEDGED;
}

INLINE enum fit fit_window(const struct ends *ends,
			   const struct segment *segment, __u8 type, __u8 state)
{
	struct tcp_side *sender = ends->sender, *receiver = ends->receiver;
	bool is_syn = type == SEG_SYN || type == SEG_SYN_ACK;
	bool has_ack = type == SEG_RST ? segment->has_ack : type != SEG_SYN;
	struct numbers numbers = {
		segment->seq,
		segment->end,
		segment->ack,
		receiver->flags & OFFERS_SACK ? segment->sack : segment->ack,
	};

	if (is_syn) {
		bool is_first = !sender->max_window;

		/* An end may start over, with higher numbers. */
		if (is_first ||
		    (is_after(segment->end, sender->end) &&
		     (state == SYN_SENT || state == SYN_RECEIVED))) {
			hear_syn(ends, segment);
			if (type == SEG_SYN && (is_first || ends->is_reply))
				return IN_WINDOW;
		}
	} else if (!sender->max_window) {
		hear_midway(ends, segment, numbers.sack);
	}
	/* Some stacks put zeros in the resets that they send. */
	if (!has_ack || (type == SEG_RST && !numbers.ack))
		numbers.ack = numbers.sack = receiver->end;
	if (type == SEG_RST && !numbers.seq && state == SYN_SENT)
		numbers.seq = numbers.end = sender->end;

	enum fit fit = check_bounds(ends, &numbers);

	if (fit == IN_WINDOW)
		move_windows(ends, &numbers,
			     segment->window
				     << (is_syn ? 0 : sender->scale & 15),
			     has_ack);
	if (segment->is_partial && fit != OUT_OF_WINDOW)
		sender->flags |= FRAGMENTS;
	return fit;
}
