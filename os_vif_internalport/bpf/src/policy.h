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

INLINE bool is_always_allowed(const struct flow *flow, __u32 way, __u32 ports)
{
	__u8 type = ports >> 8;

	if (way == FROM_GUEST)
		return is_icmpv6(flow) || is_dhcp_request(flow, ports);
	return is_icmpv6(flow) &&
	       (type == LISTENER_QUERY || type == NEIGHBOUR_SOLICITATION ||
		type == NEIGHBOUR_ADVERTISEMENT);
}

INLINE bool holds(__u64 set, __u64 mac, __u8 version, const __u32 *address)
{
	struct address_key key = {
		.bits = 8 * (sizeof(key) - sizeof(key.bits)),
		.set = set,
		.version = version,
		.address = { address[0], address[1], address[2], address[3] },
	};

	__builtin_memcpy(key.mac, &mac, sizeof(key.mac));
	return bpf_map_lookup_elem(&addresses1, &key);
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

SEPARATE int term_allows(const struct term *term, const struct flow *flow,
			 __u32 source_port)
{
	if (!term || !flow || source_port < term->first_source_port ||
	    source_port > term->last_source_port)
		return false;
	if (term->remote_set &&
	    !holds(term->remote_set, ANY_MAC, flow->version, flow->remote))
		return false;
	return !term->local_set ||
	       holds(term->local_set, ANY_MAC, flow->version, flow->local);
}

SEPARATE int allows(const struct port *port, const struct flow *flow, __u32 way,
		    __u32 ports)
{
	if (!port || !flow)
		return false;
	if (!flow->has_ah && is_always_allowed(flow, way, ports))
		return true;

	struct service_key key = {
		.bits = 8 * (sizeof(key) - sizeof(key.bits)),
		.way = way,
		.version = flow->version,
		.protocol = flow->has_ah ? AUTHENTICATION : flow->protocol,
		.port = bpf_htons((__u16)ports),
	};

	for (int i = 0; i < 2; i++) {
		key.policy = port->policies[i];
		if (!key.policy)
			continue;

		struct service *service = bpf_map_lookup_elem(&services1, &key);

		if (!service)
			continue;
		for (int j = 0; j < MAX_TERMS && service->terms[j].is_used; j++)
			if (term_allows(&service->terms[j], flow, ports >> 16))
				return true;
	}
	return false;
}

/* Whether the packet that opened a connection would do so today. */
SEPARATE int still_allows(const struct port *port,
			  const struct connection *connection)
{
	if (!port || !connection)
		return false;

	const struct flow *flow = &connection->flow;
	__u32 outward = PORTS(flow->local_port, flow->remote_port);

	if ((connection->flags & ORIGIN) == TO_GUEST)
		return allows(port, flow, TO_GUEST,
			      PORTS(flow->remote_port, flow->local_port));
	return may_send(port, flow, ANY_MAC, outward) &&
	       allows(port, flow, FROM_GUEST, outward);
}
