/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Judges the fragments after a datagram's first, which have no ports.
 *
 * One shares the fate of its first, if that is among the port's latest. If
 * not, it may have overtaken it, and we cannot hold it back. It then passes if
 * a rule or a connection allows its addresses and protocol. That delivers
 * nothing unless the first passes too, and this one cannot overwrite its ports.
 */
#pragma once

#include "tracking.h"

#define DATAGRAM_S 60
/* Longer than any receiver waits for the rest of a datagram. */
#define REASSEMBLY_S 120
/* As far as any transport header is read, and as far as any may reach. */
#define SHORT_HEADERS 24
#define LONGEST_HEADERS 512

/* A note is one word, so that no CPU reads half of one. */
union note {
	__u64 word;
	struct {
		__u64 verdict : 8;
		__u64 seen_s : 16;
		__u64 name : 40;
	};
};

/* After a change of the port's rules, its notes no longer apply. */
INLINE __u64 name_of(const struct table *table, const struct packet *packet)
{
	__u64 hash = hash_of(table, &packet->flow, packet->datagram_id,
			     packet->generation << 2 | packet->direction << 1 |
				     (packet->flow.version == 6));

	hash += table->seed[10] * (__u32)packet->mac +
		table->seed[11] * (packet->mac >> 32);
	return hash >> 24;
}

INLINE struct datagrams *datagrams_of(__u32 slot)
{
	return bpf_map_lookup_elem(&datagrams2, &slot);
}

/*
 * In IPv6, extension headers can push the ports of a first fragment to where a
 * later one may write. Each of the two is rare, and harmless by
 * itself. So whichever comes first keeps the other out for a while, which no
 * flood can make us forget.
 */
INLINE bool may_overlap(struct datagrams *datagrams,
			const struct packet *packet, bool is_first)
{
	int direction = packet->direction == TO_GUEST;
	__u32 *headers_s = direction ? &datagrams->long_headers_s[TO_GUEST]
				     : &datagrams->long_headers_s[FROM_GUEST];
	__u32 *fragments_s = direction
				     ? &datagrams->low_fragments_s[TO_GUEST]
				     : &datagrams->low_fragments_s[FROM_GUEST];
	__u32 *mine = is_first ? headers_s : fragments_s;
	__u32 *theirs = is_first ? fragments_s : headers_s;

	if (packet->now_s < ONCE(*theirs))
		return true;
	__sync_lock_test_and_set(mine, packet->now_s + REASSEMBLY_S);
	/* Again, as another CPU may have the other fragment. */
	return packet->now_s < ONCE(*theirs);
}

/* Returns the first fragment's verdict, which may have changed. */
SEPARATE int note_first_fragment(const struct table *table,
				 const struct packet *first, __u32 verdict)
{
	if (!table || !first)
		return DROP_CLOSED;

	struct datagrams *datagrams = datagrams_of(first->slot);
	__u32 bytes = first->at - first->fragment_at;
	union note note = {};

	if (!datagrams)
		return DROP_CLOSED;
	if (verdict == PASS && bytes > SHORT_HEADERS &&
	    (bytes > LONGEST_HEADERS || may_overlap(datagrams, first, true)))
		verdict = DROP_FRAGMENT;
	note.verdict = verdict;
	note.seen_s = first->now_s;
	note.name = name_of(table, first);

	__u64 count = __sync_fetch_and_add(&datagrams->count, 1);

	ONCE(datagrams->notes[count % RECENT_DATAGRAMS]) = note.word;
	return verdict;
}

/* Returns the first fragment's verdict, or VERDICTS if that is not known. */
SEPARATE int find_note(const struct datagrams *datagrams, __u64 name,
		       __u32 now_s)
{
	if (!datagrams)
		return VERDICTS;

	__u64 count = ONCE(datagrams->count);

	for (int age = 1; age <= RECENT_DATAGRAMS; age++) {
		union note note = { ONCE(
			datagrams->notes[(count - age) % RECENT_DATAGRAMS]) };

		/* Another CPU may have read the clock a moment later. */
		if (note.name == name)
			return (__u16)(now_s + 1 - note.seen_s) <= DATAGRAM_S
				       ? note.verdict
				       : VERDICTS;
	}
	return VERDICTS;
}

INLINE bool has_connection(const struct port *port, const struct table *table,
			   const struct packet *packet)
{
	__u64 key = pair_key_of(table, &packet->flow);
	struct pair *pair = bpf_map_lookup_elem(&pairs2, &key);

	for (int i = 0; pair && i < WITNESSES; i++) {
		key = ONCE(pair->witnesses[i]);

		struct connection *entry =
			bpf_map_lookup_elem(&connections2, &key);

		if (entry && is_same_pair(&entry->flow, &packet->flow) &&
		    vouches(port, entry, packet))
			return true;
	}
	return false;
}

/* In IPv6 a later fragment may name another protocol than the first does. */
INLINE __u32 least_offset(const struct flow *flow)
{
	bool is_long = flow->version == 6 || flow->protocol == TCP ||
		       flow->protocol == SCTP || flow->protocol == DCCP;

	return is_long ? SHORT_HEADERS : sizeof(struct udp);
}

SEPARATE int judge_later_fragment(const struct port *port,
				  const struct table *table,
				  const struct packet *packet)
{
	if (!port || !table || !packet)
		return DROP_CLOSED;

	struct datagrams *datagrams = datagrams_of(packet->slot);
	__u32 offset = packet->fragment_offset;

	/* A closed table has no secret to name datagrams by. */
	if (!datagrams || !table->per_port ||
	    offset < least_offset(&packet->flow))
		return DROP_FRAGMENT;

	int first = find_note(datagrams, name_of(table, packet), packet->now_s);

	if (first == VERDICTS) {
		if (packet->direction == FROM_GUEST &&
		    !may_send(port, &packet->flow, packet->mac, 0))
			return DROP_SPOOFED;
		if (!allows_some_port(port, &packet->flow, packet->direction) &&
		    !(port->mode == MODE_STATEFUL &&
		      has_connection(port, table, packet)))
			return DROP_FRAGMENT;
	} else if (first != PASS) {
		return DROP_FRAGMENT;
	}
	if (packet->flow.version == 6 && offset < LONGEST_HEADERS &&
	    may_overlap(datagrams, packet, false))
		return DROP_FRAGMENT;
	return PASS;
}
