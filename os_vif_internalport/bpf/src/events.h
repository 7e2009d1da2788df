/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What an operator can see: how often each rule is used, and single frames.
 *
 * A port has a small ring of its latest drops, and one of its latest accepts,
 * while someone follows them. Followers read those at intervals. That limits
 * the rate, serves any number of them, and keeps one port's flood to itself.
 */
#pragma once

#include "entry.h"
#include "policy.h"
#include "transport.h"

#define RING_EVENTS 64
#define EVENT_BYTES 128
/* The time of a probe, which leaves no trace. */
#define PROBE_S 0
#define RINGS (MAX_PORTS * EVENT_KINDS)

/* A ring's key is its port's slot times EVENT_KINDS, plus one of these. */
enum event_kind { EVENT_DROP, EVENT_ACCEPT, EVENT_KINDS };

struct event {
	/* The sum of the other words, by which a follower sees a torn one. */
	__u64 sum;
	/* Counted from 1, in its ring. */
	__u64 number;
	__u64 rule;
	/* Its version is 0 if the frame shows none. */
	struct flow flow;
	__u32 length;
	__u8 verdict, direction;
	/* The frame shows its ports, if its protocol has any. */
	bool is_whole;
	__u8 unused;
	__u8 frame[EVENT_BYTES];
};

struct ring {
	struct event events[RING_EVENTS];
};

struct use_key {
	__u32 bits;
	__u64 owner;
	__u64 rule;
} __attribute__((packed, aligned(4)));

/* Followers write until which second, so one that dies soon costs nothing. */
ARRAY(__u32, RINGS) followed2 SEC(".maps");
ARRAY(__u64, RINGS) recorded2 SEC(".maps");
/* The owner is a port's name. The agent deletes those of rules that went. */
TRIE(struct use_key, __u64) uses2 SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, RINGS);
	__type(key, __u32);
	__type(value, struct ring);
} rings2 SEC(".maps");

INLINE __u32 ring_of(__u32 slot, __u32 verdict)
{
	return slot * EVENT_KINDS +
	       (verdict == PASS ? EVENT_ACCEPT : EVENT_DROP);
}

INLINE bool is_followed(__u32 ring, __u32 now_s)
{
	__u32 *until_s = bpf_map_lookup_elem(&followed2, &ring);

	return until_s && now_s < *until_s;
}

/* It reads the frame again, so that no other packet pays for keeping that. */
INLINE void describe(struct __sk_buff *skb, struct event *event)
{
	struct packet packet = {};

	packet.at = ETH_HLEN;
	packet.end = skb->len;
	packet.direction = event->direction;
	event->is_whole = (skb->protocol == bpf_htons(ETH_P_IP)
				   ? read_ipv4(skb, &packet)
				   : skb->protocol == bpf_htons(ETH_P_IPV6) &&
					     read_ipv6(skb, &packet)) &&
			  read_transport(skb, &packet) &&
			  packet.role != ROLE_LATER_FRAGMENT;
	event->flow = packet.flow;
}

SEPARATE int record(struct __sk_buff *skb, __u32 direction, __u32 verdict,
		    __u64 rule)
{
	__u32 key = ring_of(skb->tc_classid, verdict);
	__u64 *recorded = bpf_map_lookup_elem(&recorded2, &key);
	struct ring *ring = bpf_map_lookup_elem(&rings2, &key);

	if (!recorded || !ring)
		return false;

	__u64 number = __sync_fetch_and_add(recorded, 1) + 1;
	struct event *event = &ring->events[number % RING_EVENTS];
	__u64 bytes = skb->len, sum = 0;

	event->number = number;
	event->rule = rule;
	event->length = bytes;
	event->verdict = verdict;
	event->direction = direction;
	describe(skb, event);
	if (bytes > EVENT_BYTES)
		bytes = EVENT_BYTES;
	barrier_var(bytes);
	if (bytes < ETH_HLEN || bytes > EVENT_BYTES ||
	    bpf_skb_load_bytes(skb, 0, event->frame, bytes))
		return false;
	for (__u32 i = 1; i < sizeof(*event) / sizeof(word); i++)
		sum += ((word *)event)[i];
	event->sum = sum;
	return true;
}

INLINE void count_use(__u64 port_name, __u64 rule)
{
	struct use_key key = { ALL_BITS(key), port_name, rule };
	__u64 *uses = bpf_map_lookup_elem(&uses2, &key), first = 1;

	if (uses)
		__sync_fetch_and_add(uses, 1);
	else
		bpf_map_update_elem(&uses2, &key, &first, BPF_NOEXIST);
}

/* For a packet that a rule has let pass. Returns whether to record it. */
SEPARATE int note_use(const struct port *port, const struct packet *packet,
		      __u64 rule, __u32 has_opened)
{
	if (!port || !packet || packet->now_s == PROBE_S || rule == BUILT_IN)
		return false;
	if (has_opened || port->mode == MODE_STATELESS)
		count_use(port->name, rule & ~LOGGED);
	return rule & LOGGED &&
	       is_followed(ring_of(packet->slot, PASS), packet->now_s);
}
