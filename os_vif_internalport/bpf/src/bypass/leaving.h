/* SPDX-License-Identifier: Apache-2.0 */
/* The ways out: notes where a probe has come out, and how it looks. */
#pragma once

#include "entering.h"

enum neighbour { NO_NEIGHBOUR = -1, UNCLEARED, CLEARED };

INLINE int neighbour_at(__u64 mac)
{
	const __u32 *found = bpf_map_lookup_elem(&neighbours, &mac);

	return found ? *found : NO_NEIGHBOUR;
}

/* Whether all that it has crossed may be skipped. */
INLINE bool has_clear_path(__u32 origin, const struct route *route)
{
	const struct head *in = &route->in.head, *out = &route->out.head;
	__u8 version = route->tuple.version;
	__u8 routers = hops_of(in, version) - hops_of(out, version);

	if (origin % 2 == TO_GUEST)
		return !routers && route->door == TAP &&
		       route->out.device == origin / 2;
	if (neighbour_at(source_mac(out)) == UNCLEARED)
		return false;
	if (routers)
		return routers == 1 &&
		       neighbour_at(destination_mac(in)) == CLEARED;
	return destination_mac(in) == destination_mac(out) &&
	       source_mac(in) == source_mac(out);
}

/* Or it is a copy of a flooded frame, whose other copies we may not see. */
INLINE bool is_where_it_belongs(struct __sk_buff *skb, enum door to,
				const struct route *route,
				const struct sight *sight)
{
	__u64 mac = destination_mac(&sight->head);
	__u32 slot = route->out.device;

	if (to != TAP)
		return !(mac & 1) && neighbour_at(mac) == NO_NEIGHBOUR &&
		       !has_foreign_tag(skb);

	const struct port *port = bpf_map_lookup_elem(&ports2, &slot);
	const __u64 *own = bpf_map_lookup_elem(&guests, &slot);

	return port && own && *own == mac && port->qvb == skb->ifindex &&
	       !skb->vlan_present &&
	       (skb->len <= port->max_frame || sight->sample.is_gso);
}

/* Of the part of IPv4's header that is in a head. */
INLINE __u64 sum_of_head(const struct head *head)
{
	return ((head->words[1] >> 48) + (head->words[2] >> 32)) % 0xffff;
}

INLINE void note_treatment(struct __sk_buff *skb, enum door to,
			   struct route *route)
{
	const struct head *in = &route->in.head, *out = &route->out.head;
	__u8 version = route->tuple.version;

	route->is_rewritten = !are_same(in, out, sizeof(*in));
	route->is_routed = hops_of(in, version) != hops_of(out, version);
	route->checksum_change =
		version == 4
			? (0xffff - sum_of_head(in) + sum_of_head(out)) % 0xffff
			: 0;
	if (to == TAP)
		return;
	if (to == WRAPPED)
		route->wrapper_sum =
			sum_of_ipv4((void *)&route->out.wrapper + ETH_HLEN) %
			0xffff;
	route->priority = skb->priority;
	route->mark = skb->mark;
	route->queue = skb->queue_mapping;
	route->hash = bpf_get_hash_recalc(skb);
}

/* Tells two ways out apart: the wrapper's fourth word has the far host. */
INLINE __u64 way_out(const struct route *route)
{
	const struct passage *out = &route->out;

	return ((__u64)out->device << 32 | out->vlan << 2 | route->door) +
	       (route->door == WRAPPED
			? (out->wrapper.words[3] ^ (__u16)out->wrapper.words[4])
			: 0);
}

INLINE void count_exit(struct __sk_buff *skb, enum door to, __u32 origin,
		       struct route *route, const struct sight *sight)
{
	__u64 before = way_out(route);
	bool is_sound = note_passage(skb, to, &route->out, sight);

	route->door = to;
	if (to == TAP)
		route->out.device = skb->tc_classid;
	note_treatment(skb, to, route);
	/* The tunnel's device has merged probes, so they cannot be counted. */
	if (sight->sample.is_gso && !route->largest[1] &&
	    origin % 2 == TO_GUEST)
		route->is_bulk = true;
	if (!is_sound || (route->seen && before != way_out(route)) ||
	    ++route->seen > route->sent ||
	    !is_where_it_belongs(skb, to, route, sight) ||
	    !has_clear_path(origin, route))
		route->is_spoiled = route->is_doubted = true;
}

/*
 * A probe keeps its tag in a tunnel. It must not be taken for that of a route
 * which a tenant has numbered like the tunnel, and so lead that to the
 * underlay.
 */
INLINE bool may_be_a_tunnels(const struct tuple *tuple)
{
	__u32 port = bpf_ntohs(tuple->ports >> 16);

	return tuple->protocol == UDP &&
	       bpf_map_lookup_elem(&tunnel_ports, &port);
}

/* One whose addresses or ports have changed finds no route, and is lost. */
INLINE void leave(struct __sk_buff *skb, enum door to)
{
	__u32 tag = skb->tc_index, origin = tag & ORIGIN_MASK;
	struct sight sight;

	skb->tc_index = 0;
	if (tag & VOUCHED || (to == WRAPPED && !as_vxlan(skb)) ||
	    !see_tuple(skb, to, &sight.tuple) || !see_rest(skb, to, &sight) ||
	    (to == CARD && may_be_a_tunnels(&sight.tuple)))
		return;

	struct route *route = take_route(origin, &sight.tuple);

	if (!route)
		return;
	if (route->epoch == tag >> EPOCH_SHIFT)
		count_exit(skb, to, origin, route, &sight);
	release(&route->lock, true);
}

INLINE bool is_tagged(struct __sk_buff *skb)
{
	return skb->tc_index >> EPOCH_SHIFT;
}
