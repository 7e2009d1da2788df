/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The ways in: a packet takes its route, or becomes one of its probes.
 *
 * Every packet of a route that goes the slow way is a probe, and none takes the
 * route until all of those have come out. So none overtakes another.
 */
#pragma once

#include "replay.h"

/* One in so many packets without a route asks for one. A prime, so that flows
 * which take turns all get to ask.
 */
#define PATIENCE 31

INLINE const struct clearance *clearance_of_host(void)
{
	__u32 first = 0;

	return bpf_map_lookup_elem(&clearance, &first);
}

INLINE struct tally *tally_of(__u32 origin)
{
	__u32 slot = origin / 2;

	return bpf_map_lookup_elem(&tallies, &slot);
}

INLINE void hand_in_count(struct route *route, __u32 origin)
{
	struct tally *tally = tally_of(origin);

	if (tally)
		__sync_fetch_and_add(&tally->packets, route->packets);
	route->was_taken = route->packets;
	route->packets = 0;
}

/* Or strangers could fill a port's routes with what its firewall drops. */
static SEPARATE bool is_answered(__u32 origin, const struct tuple *tuple)
{
	const ipv4_word *words = (const ipv4_word *)tuple->addresses;
	bool is_from_guest = origin % 2 == FROM_GUEST;
	struct table *table = table_of(origin / 2);
	struct flow flow = {
		.local_port =
			bpf_ntohs(tuple->ports >> (is_from_guest ? 0 : 16)),
		.remote_port =
			bpf_ntohs(tuple->ports >> (is_from_guest ? 16 : 0)),
		.protocol = tuple->protocol,
		.version = tuple->version,
	};

	for (int i = 0; i < 4 && (!i || tuple->version == 6); i++) {
		__u32 source = words[i];
		__u32 destination =
			tuple->version == 6 ? words[4 + i] : words[1];

		flow.local[i] = is_from_guest ? source : destination;
		flow.remote[i] = is_from_guest ? destination : source;
	}

	struct connection *entry =
		table ? entry_at(key_of(table, &flow)) : NULL;

	return entry && is_entry_of(entry, origin / 2, &flow) &&
	       entry->flags & REPLIED && !(entry->judged & REVOKED) &&
	       !has_expired(entry, bpf_ktime_get_coarse_ns() / NS_PER_S);
}

/* Too large for the stack. Nothing writes it. */
ARRAY(struct route, 1) blank SEC(".maps");

/* Gives a connection the route that is its by hash, unless that is in use. */
static SEPARATE int claim(__u32 origin, const struct tuple *tuple)
{
	__u32 first = 0, slot = origin / 2, hash = hash_tuple(tuple);
	__u32 key = route_key(origin, hash);
	__u16 *digest = digest_at(origin, hash);
	const struct route *fresh = bpf_map_lookup_elem(&blank, &first);

	if (!fresh || !digest || !bpf_map_lookup_elem(&guests, &slot) ||
	    !is_answered(origin, tuple))
		return false;

	struct route *route = bpf_map_lookup_elem(&routes, &key);

	if (!route) {
		bpf_map_update_elem(&routes, &key, fresh, BPF_NOEXIST);
		route = bpf_map_lookup_elem(&routes, &key);
	}
	if (!route || !take(&route->lock))
		return false;
	if (route->until_ns + PERIOD_NS < bpf_ktime_get_coarse_ns()) {
		hand_in_count(route, origin);
		route->tuple = *tuple;
		*digest = hash;
		route->origin = origin;
		route->was_taken = false;
		route->is_doubted = route->is_bulk = false;
	}
	release(&route->lock, true);
	return true;
}

INLINE void wait_for_route(__u32 origin, const struct tuple *tuple)
{
	struct tally *tally = tally_of(origin);

	if (tally && ++tally->waiting >= PATIENCE) {
		tally->waiting = 0;
		claim(origin, tuple);
	}
}

INLINE bool is_same_way(struct __sk_buff *skb, enum door from,
			const struct passage *in, const struct sight *sight)
{
	if (!are_same(&in->head, &sight->head, sizeof(in->head)))
		return false;
	if (from == TAP || from == TUNNEL)
		return true;
	if (in->device != skb->ifindex || in->vlan != vlan_of(skb))
		return false;
	if (from == CARD)
		return true;

	const word *frame = reach(skb, sizeof(in->wrapper));
	__u64 found = 0;

	if (!frame)
		return false;
	for (int i = 0; i < 8; i++)
		found |= in->wrapper.words[i] ^ wrapper_word(frame, i);
	return !found;
}

INLINE bool note_passage(struct __sk_buff *skb, enum door door,
			 struct passage *passage, const struct sight *sight)
{
	passage->device = skb->ifindex;
	passage->vlan = vlan_of(skb);
	passage->head = sight->head;
	if (door != WRAPPED)
		return true;

	const word *frame = reach(skb, sizeof(passage->wrapper));

	for (int i = 0; frame && i < 8; i++)
		passage->wrapper.words[i] = wrapper_word(frame, i);
	return frame;
}

/* Forgets all that was learned. The agent's word is read before the ports. */
INLINE bool begin_period(struct __sk_buff *skb, enum door from, __u32 origin,
			 struct route *route, const struct sight *sight,
			 __u32 generation, __u64 now_ns)
{
	__u32 slot = origin / 2;

	hand_in_count(route, origin);
	if (!bpf_map_lookup_elem(&guests, &slot) ||
	    !note_passage(skb, from, &route->in, sight))
		return false;
	route->generation = generation;
	route->until_ns = now_ns + PERIOD_NS;
	route->sent = route->seen = route->largest[0] = route->largest[1] = 0;
	route->epoch = route->epoch % EPOCHS + 1;
	route->is_spoiled = route->is_doubted;
	route->is_doubted = false;
	return true;
}

INLINE bool is_ready(const struct route *route, const struct sample *sample)
{
	return route->sent == route->seen && !route->is_spoiled &&
	       sample->size <= (sample->is_gso ? route->largest[1]
					       : route->largest[0]) &&
	       !(route->is_routed && sample->padding);
}

INLINE void make_probe(struct __sk_buff *skb, __u32 origin, struct route *route,
		       const struct sample *sample)
{
	if (sample->is_gso && route->largest[1] < sample->size)
		route->largest[1] = sample->size;
	if (!sample->is_gso && route->largest[0] < sample->size)
		route->largest[0] = sample->size;
	route->sent++;
	skb->tc_index = route->epoch << EPOCH_SHIFT | origin;
}

/* If it may not, it has been made a probe, or has no part in this period. */
INLINE bool may_take(struct __sk_buff *skb, enum door from, __u32 origin,
		     struct route *route, const struct sight *sight,
		     __u64 now_ns)
{
	const struct clearance *given = clearance_of_host();
	const struct sample *sample = &sight->sample;

	if (!given || !sample->is_plain) {
		/* What follows it stays behind it, and needs no route. */
		hand_in_count(route, origin);
		route->tuple.version = route->until_ns = 0;
		return false;
	}

	bool is_cleared = now_ns < ONCE(given->until_ns);
	__u32 generation = ONCE(given->generation);

	if (now_ns >= route->until_ns || route->generation != generation) {
		if (from == TUNNEL || !is_cleared ||
		    !begin_period(skb, from, origin, route, sight, generation,
				  now_ns))
			return false;
	} else if (!is_same_way(skb, from, &route->in, sight)) {
		route->is_spoiled = true;
		return false;
	}
	if (from == WRAPPED && (sample->is_gso || route->is_bulk)) {
		route->is_bulk = true;
		skb->tc_index = route->epoch << EPOCH_SHIFT | VOUCHED | origin;
		return false;
	}
	if (is_cleared && is_ready(route, sample))
		return true;
	make_probe(skb, origin, route, sample);
	return false;
}

INLINE struct route *find_ready(struct __sk_buff *skb, enum door from,
				__u32 origin, struct sample *sample,
				__u64 now_ns)
{
	struct sight sight;

	if (origin > ORIGIN_MASK || !see_tuple(skb, from, &sight.tuple))
		return NULL;

	struct route *route = take_route(origin, &sight.tuple);

	if (!route) {
		wait_for_route(origin, &sight.tuple);
		return NULL;
	}
	if (from != TAP)
		now_ns = bpf_ktime_get_coarse_ns();
	if (see_rest(skb, from, &sight) &&
	    may_take(skb, from, origin, route, &sight, now_ns)) {
		sight.sample.now_s = now_ns / NS_PER_S;
		sight.sample.unused = 0;
		*sample = sight.sample;
		return route;
	}
	release(&route->lock, true);
	return NULL;
}

/* Inlined, its stack would be beneath the firewall's deepest calls. */
#define FINDER(door)                                                        \
	static SEPARATE struct route *ready_at_##door(                      \
		struct __sk_buff *skb, __u32 origin, struct sample *sample, \
		__u64 now_ns)                                               \
	{                                                                   \
		return find_ready(skb, door, origin, sample, now_ns);       \
	}

FINDER(TAP)
FINDER(CARD)
FINDER(WRAPPED)
FINDER(TUNNEL)

/* Returns what tc is to do with it, or SLOW. Only a tap gives the last two. */
INLINE int enter(struct __sk_buff *skb, enum door from, __u32 origin,
		 const struct port *sender, __u64 now_ns)
{
	struct sample sample __attribute__((aligned(8)));
	struct route *route =
		from == TAP    ? ready_at_TAP(skb, origin, &sample, now_ns)
		: from == CARD ? ready_at_CARD(skb, origin, &sample, now_ns)
		: from == WRAPPED
			? ready_at_WRAPPED(skb, origin, &sample, now_ns)
			: ready_at_TUNNEL(skb, origin, &sample, now_ns);

	if (!route)
		return SLOW;

	int action = replay(skb, from, sender, route, &sample);

	if (action == SLOW)
		make_probe(skb, origin, route, &sample);
	else
		route->packets++;
	release(&route->lock, true);
	return action;
}

/* For a frame from another host, to that MAC address in that VLAN or VNI. */
INLINE int enter_for(struct __sk_buff *skb, enum door from, __u64 mac,
		     __u32 segment)
{
	__u64 key = (mac & MAC_MASK) | (__u64)segment << MAC_BITS;
	const __u32 *slot = bpf_map_lookup_elem(&stations, &key);

	return slot ? enter(skb, from, 2 * *slot + TO_GUEST, NULL, 0) : SLOW;
}
