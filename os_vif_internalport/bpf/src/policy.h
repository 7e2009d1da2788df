/* SPDX-License-Identifier: Apache-2.0 */
/* A port's rules: those that Neutron gives every port, and its groups'. */
#pragma once

#include "packet.h"

enum {
	LISTENER_QUERY = 130,
	LISTENER_REPORT = 131,
	ROUTER_ADVERTISEMENT = 134,
	NEIGHBOUR_SOLICITATION = 135,
	NEIGHBOUR_ADVERTISEMENT = 136,
	LISTENER_REPORT_2 = 143,
};

#define PORTS(source, destination) ((__u32)(source) << 16 | (destination))
#define ANY_MAC 0

INLINE __u32 ports_of(const struct packet *packet)
{
	return PORTS(packet->source_port, packet->destination_port);
}

INLINE bool is_icmpv6(const struct flow *flow)
{
	return flow->version == 6 && flow->protocol == ICMPV6;
}

INLINE bool is_dhcp_request(const struct flow *flow, __u32 ports)
{
	return flow->protocol == UDP &&
	       ports == (flow->version == 4 ? PORTS(68, 67) : PORTS(546, 547));
}

/* No rule and no connection lets a guest serve DHCP or act as a router. */
INLINE bool is_from_server(const struct packet *packet)
{
	const struct flow *flow = &packet->flow;

	if (is_icmpv6(flow))
		return packet->destination_port >> 8 == ROUTER_ADVERTISEMENT;
	return flow->protocol == UDP &&
	       is_dhcp_request(flow, PORTS(packet->destination_port,
					   packet->source_port));
}

/* What a guest sends to get an address, while it has none. */
INLINE bool needs_no_address(const struct flow *flow, __u32 ports)
{
	__u8 type = ports >> 8;

	if (flow->local[0] | flow->local[1] | flow->local[2] | flow->local[3] |
	    flow->has_ah)
		return false;
	if (flow->version == 4)
		return flow->remote[0] == 0xffffffff &&
		       is_dhcp_request(flow, ports);
	return is_icmpv6(flow) && bpf_ntohl(flow->remote[0]) >> 16 == 0xff02 &&
	       (type == LISTENER_REPORT || type == NEIGHBOUR_SOLICITATION ||
		type == LISTENER_REPORT_2);
}

INLINE bool is_always_allowed(const struct flow *flow, __u32 direction,
			      __u32 ports)
{
	__u8 type = ports >> 8;

	if (direction == FROM_GUEST)
		return is_icmpv6(flow) || is_dhcp_request(flow, ports);
	return is_icmpv6(flow) &&
	       (type == LISTENER_QUERY || type == NEIGHBOUR_SOLICITATION ||
		type == NEIGHBOUR_ADVERTISEMENT);
}

INLINE const __u32 *holds(__u64 owner, __u64 subset, __u8 version,
			  const __u32 *address)
{
	struct address_key key = {
		.bits = ALL_BITS(key),
		.owner = owner,
		.version = version,
		.address = { address[0], address[1], address[2], address[3] },
	};

	__builtin_memcpy(key.subset, &subset, sizeof(key.subset));
	return bpf_map_lookup_elem(&addresses2, &key);
}

SEPARATE int may_send(const struct port *port, const struct flow *flow,
		      __u64 mac, __u32 ports)
{
	if (!port || !flow)
		return false;
	return port->unchecked >> (flow->version & 7) & 1 ||
	       needs_no_address(flow, ports) ||
	       holds(port->sources, mac, flow->version, flow->local);
}

/* Returns a rule's id, which is negative, or the next clause's index, or 0. */
SEPARATE __s64 try_clause(__u64 policy, __u32 index, const struct flow *flow,
			  __u32 source_port)
{
	struct index_key key = { ALL_BITS(key), policy, index };
	const struct clause *clause = bpf_map_lookup_elem(&clauses2, &key);
	__u32 outside = 0;

	if (!clause || !flow)
		return 0;
	for (int i = 0; i < 4; i++)
		outside |= (flow->local[i] & clause->local_mask[i]) ^
			   clause->local[i];
	if (outside || source_port < clause->first_source_port ||
	    source_port > clause->last_source_port)
		return clause->next;
	if (!clause->owner)
		return clause->rule;

	const __u32 *found = holds(clause->owner, clause->subset, flow->version,
				   flow->remote);

	if (!found)
		return clause->next;
	return clause->subset ? clause->rule >> 32 << 32 | *found
			      : clause->rule;
}

/* The narrowest service that fits leads on to the clauses of the wider ones. */
SEPARATE __u64 policy_allows(__u64 policy, const struct flow *flow,
			     __u32 direction, __u32 ports)
{
	if (!flow)
		return false;

	struct service_key key = {
		.bits = ALL_BITS(key),
		.owner = policy,
		.direction = direction,
		.version = flow->version,
		.protocol = flow->has_ah ? AUTHENTICATION : flow->protocol,
		.port = bpf_htons((__u16)ports),
	};
	const __u32 *first = bpf_map_lookup_elem(&services2, &key);
	__s64 next = first ? *first : 0;

	for (int i = 0; i < MAX_LOOKUPS && next > 0; i++)
		next = try_clause(policy, next, flow, ports >> 16);
	return next < 0 ? next : 0;
}

/* Returns the id of the first rule that does, perhaps with LOGGED, or 0. */
SEPARATE __u64 allows(const struct port *port, const struct flow *flow,
		      __u32 direction, __u32 ports)
{
	if (!port || !flow)
		return false;
	if (!flow->has_ah && is_always_allowed(flow, direction, ports))
		return BUILT_IN;

	struct index_key key = { ALL_BITS(key), port->policies, 0 };
	const struct policy_list *list = bpf_map_lookup_elem(&lists2, &key);

	if (!list)
		return false;
	for (int i = 0; i < MAX_POLICIES && list->ids[i]; i++) {
		__u64 rule =
			policy_allows(list->ids[i], flow, direction, ports);

		if (rule)
			return i < list->logged ? rule | LOGGED : rule;
	}
	return false;
}

/* Whether a rule allows these addresses and this protocol, at any port. */
INLINE bool allows_some_port(const struct port *port, const struct flow *flow,
			     __u32 direction)
{
	return allows(port, flow, direction, 0) ||
	       allows(port, flow, direction + PORTLESS, 0);
}

/* By which rule the packet that opened a connection would do so today. */
SEPARATE __u64 still_allows(const struct port *port,
			    const struct connection *connection)
{
	if (!port || !connection || connection->flags & ENDED)
		return false;

	const struct flow *flow = &connection->flow;
	__u32 outward = PORTS(flow->local_port, flow->remote_port);

	if ((connection->flags & ORIGIN) == TO_GUEST)
		return allows(port, flow, TO_GUEST,
			      PORTS(flow->remote_port, flow->local_port));
	return may_send(port, flow, ANY_MAC, outward)
		       ? allows(port, flow, FROM_GUEST, outward)
		       : 0;
}
