/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the header after IP's: the ports, and the packet's role. */
#pragma once

#include "network.h"

enum { FIN = 1, SYN = 2, RST = 4, ACK = 16, URG = 32 };
enum {
	SCTP_INIT = 1,
	SCTP_INIT_ACK = 2,
	SCTP_HEARTBEAT = 4,
	SCTP_ABORT = 6,
	SCTP_SHUTDOWN_COMPLETE = 14,
};
enum { DCCP_REQUEST = 0, DCCP_RESPONSE = 1, DCCP_RESET = 7 };

/* What an INIT has at least, after its chunk's header. */
#define SCTP_INIT_BYTES 16
#define MAX_CHUNKS 16
#define GRE_PPP 0x880b

struct ports {
	__be16 source, destination;
};

struct tcp {
	struct ports ports;
	__be32 seq, ack;
	__u8 words, flags;
	__be16 window, checksum, urgent;
};

struct udp {
	struct ports ports;
	__be16 length, checksum;
};

INLINE void set_flow_ports(struct packet *packet, __u16 source,
			   __u16 destination)
{
	bool is_from_guest = packet->direction == FROM_GUEST;

	packet->flow.local_port = is_from_guest ? source : destination;
	packet->flow.remote_port = is_from_guest ? destination : source;
}

INLINE void set_ports(struct packet *packet, const struct ports *ports)
{
	packet->source_port = bpf_ntohs(ports->source);
	packet->destination_port = bpf_ntohs(ports->destination);
	set_flow_ports(packet, packet->source_port, packet->destination_port);
}

INLINE __u8 segment_of(__u8 flags)
{
	switch (flags & (FIN | SYN | RST | ACK | URG)) {
	case ACK:
	case ACK | URG:
		return SEG_ACK;
	case SYN:
	case SYN | URG:
		return SEG_SYN;
	case SYN | ACK:
		return SEG_SYN_ACK;
	case FIN | ACK:
	case FIN | ACK | URG:
		return SEG_FIN;
	case RST:
	case RST | ACK:
		return SEG_RST;
	}
	return 0;
}

INLINE void take_tcp(struct packet *packet, const struct tcp *tcp)
{
	struct segment *segment = &packet->segment;
	__u32 length = 4 * (tcp->words >> 4);
	__u8 flags = tcp->flags, type = segment_of(flags);
	bool is_sound =
		type && length >= sizeof(*tcp) && is_there(packet, length);

	set_ports(packet, &tcp->ports);
	segment->seq = bpf_ntohl(tcp->seq);
	segment->end = segment->seq + (packet->end - packet->at - length) +
		       !!(flags & (SYN | FIN));
	segment->ack = segment->sack = bpf_ntohl(tcp->ack);
	segment->now_s = packet->now_s;
	segment->window = bpf_ntohs(tcp->window);
	segment->type = type;
	segment->direction = packet->direction;
	segment->is_partial = packet->is_fragment;
	if (type == SEG_RST)
		segment->has_ack = flags & ACK;
	else if (flags & SYN)
		segment->has_options = length > sizeof(*tcp);
	if (!is_sound)
		packet->role = ROLE_NONE;
	else if (type != SEG_SYN && type != SEG_ACK)
		packet->role = ROLE_FOLLOWS;
	packet->at += sizeof(*tcp);
	packet->option_bytes = is_sound ? length - sizeof(*tcp) : 0;
}

INLINE void take_udp(struct packet *packet, const struct udp *udp)
{
	set_ports(packet, &udp->ports);

	__u32 length = bpf_ntohs(udp->length);

	/* UDP-Lite has there what its checksum covers, and 0 for all. */
	if (packet->flow.protocol == UDPLITE && !length)
		length = sizeof(*udp);
	if (length < sizeof(*udp) ||
	    (!is_there(packet, length) && !packet->is_fragment))
		packet->role = ROLE_NONE;
	packet->at += sizeof(*udp);
}

INLINE bool read_tcp(struct __sk_buff *skb, struct packet *packet)
{
	struct tcp tcp;

	if (!READ(skb, packet, tcp))
		return false;
	take_tcp(packet, &tcp);
	return true;
}

INLINE bool read_udp(struct __sk_buff *skb, struct packet *packet)
{
	struct udp udp;

	if (!READ(skb, packet, udp))
		return false;
	take_udp(packet, &udp);
	return true;
}

struct chunk {
	__u8 type, flags;
	__be16 length;
};

/* Each must have a length. An INIT and its answer are whole, and alone. */
INLINE bool are_sound_chunks(struct __sk_buff *skb, const struct packet *packet,
			     struct chunk *chunk)
{
	__u32 at = packet->at - sizeof(*chunk);

	for (int i = 0; i < MAX_CHUNKS; i++) {
		__u32 length = bpf_ntohs(chunk->length);

		at += (length + 3) & ~3;

		bool is_last = at + sizeof(*chunk) > packet->end;

		if (length < sizeof(*chunk))
			return false;
		if (chunk->type == SCTP_INIT || chunk->type == SCTP_INIT_ACK)
			return !i && is_last &&
			       is_there(packet, SCTP_INIT_BYTES);
		if (is_last ||
		    bpf_skb_load_bytes(skb, at, chunk, sizeof(*chunk)))
			break;
	}
	return true;
}

INLINE bool read_sctp(struct __sk_buff *skb, struct packet *packet)
{
	struct {
		struct ports ports;
		__u32 tag, checksum;
		struct chunk chunk;
	} sctp;
	__u32 offered_tag;

	if (!READ(skb, packet, sctp))
		return false;
	set_ports(packet, &sctp.ports);
	packet->at += sizeof(sctp);

	__u8 type = sctp.chunk.type;

	packet->chunk.type = type;
	packet->chunk.flags = sctp.chunk.flags;
	packet->chunk.tag = sctp.tag;
	if ((type == SCTP_INIT || type == SCTP_INIT_ACK) &&
	    READ(skb, packet, offered_tag))
		packet->chunk.offered_tag = offered_tag;
	if (!are_sound_chunks(skb, packet, &sctp.chunk)) {
		packet->role = ROLE_NONE;
	} else if (type == SCTP_INIT) {
		if (sctp.tag || !packet->chunk.offered_tag)
			packet->role = ROLE_NONE;
	} else if (type != SCTP_HEARTBEAT) {
		packet->role = ROLE_FOLLOWS;
	}
	return true;
}

INLINE bool read_dccp(struct __sk_buff *skb, struct packet *packet)
{
	struct {
		struct ports ports;
		__u8 words, coverage;
		__be16 checksum;
		__u8 type, seq[3];
	} dccp;

	if (!READ(skb, packet, dccp))
		return false;
	set_ports(packet, &dccp.ports);
	packet->dccp_type = dccp.type >> 1 & 15;
	if (packet->dccp_type > 9 || 4 * dccp.words < sizeof(dccp) ||
	    packet->at + 4 * dccp.words > packet->end)
		packet->role = ROLE_NONE;
	else if (packet->dccp_type != DCCP_REQUEST)
		packet->role = ROLE_FOLLOWS;
	packet->at += sizeof(dccp);
	return true;
}

/* Conntrack tells PPTP's tunnels apart by the call, and no others. */
INLINE void read_gre(struct __sk_buff *skb, struct packet *packet)
{
	struct {
		__u8 flags, version;
		__be16 protocol;
	} gre;
	struct {
		__be16 length, call;
	} pptp;

	if (!READ(skb, packet, gre) || (gre.version & 7) != 1)
		return;
	packet->at += sizeof(gre);
	if (gre.protocol == bpf_htons(GRE_PPP) && READ(skb, packet, pptp))
		set_flow_ports(packet, 0, bpf_ntohs(pptp.call));
	else
		packet->role = ROLE_NONE;
}

/* Echo, timestamp, information and mask; echo and node information. */
INLINE bool is_query(__u8 protocol, __u8 type)
{
	if (protocol == ICMPV6)
		return type == 128 || type == 139;
	return type == 8 || type == 13 || type == 15 || type == 17;
}

INLINE bool is_error(__u8 protocol, __u8 type)
{
	if (protocol == ICMPV6)
		return type < 128;
	return (type >= 3 && type <= 5) || type == 11 || type == 12;
}

INLINE bool read_icmp(struct __sk_buff *skb, struct packet *packet)
{
	struct {
		__u8 type, code;
		__be16 checksum, id, sequence;
	} icmp;
	__u8 protocol = packet->flow.protocol;

	packet->role = ROLE_NONE;
	if (protocol != (packet->flow.version == 4 ? ICMP : ICMPV6))
		return true;
	if (!READ(skb, packet, icmp))
		return false;
	packet->at += sizeof(icmp);
	packet->source_port = bpf_ntohs(icmp.id);
	packet->destination_port = icmp.type << 8 | icmp.code;

	/* If this is an answer, to what. Only IPv4's echo is out of line. */
	__u8 asked = icmp.type == 0 ? 8 : icmp.type == 9 ? 0 : icmp.type - 1;

	if (is_error(protocol, icmp.type)) {
		packet->role = ROLE_ERROR;
	} else if (is_query(protocol, icmp.type)) {
		packet->role = ROLE_OPENS;
		packet->flow.kind = KIND_QUERY + packet->direction;
		set_flow_ports(packet, packet->source_port,
			       packet->destination_port);
	} else if (is_query(protocol, asked)) {
		packet->role = ROLE_FOLLOWS;
		packet->flow.kind = KIND_QUERY + !packet->direction;
		set_flow_ports(packet, asked << 8 | icmp.code,
			       packet->source_port);
	}
	return true;
}

INLINE bool has_ports(__u8 protocol)
{
	return protocol == TCP || protocol == UDP || protocol == SCTP ||
	       protocol == DCCP || protocol == UDPLITE;
}

/* Fails if a header is cut short. */
SEPARATE int read_transport(struct __sk_buff *skb, struct packet *packet)
{
	struct ports ports;

	if (!packet || !skip_extensions(skb, packet))
		return false;
	if (packet->fragment_offset) {
		packet->role = ROLE_LATER_FRAGMENT;
		return true;
	}
	packet->role = ROLE_OPENS;
	if (packet->is_quoted && has_ports(packet->flow.protocol)) {
		if (!READ(skb, packet, ports))
			return false;
		set_ports(packet, &ports);
		return true;
	}
	switch (packet->flow.protocol) {
	case TCP:
		return read_tcp(skb, packet);
	case UDP:
	case UDPLITE:
		return read_udp(skb, packet);
	case ICMP:
	case ICMPV6:
		return read_icmp(skb, packet);
	case SCTP:
		return read_sctp(skb, packet);
	case DCCP:
		return read_dccp(skb, packet);
	case GRE:
		read_gre(skb, packet);
		break;
	case NO_NEXT_HEADER:
		if (packet->flow.version == 6)
			packet->role = ROLE_NONE;
	}
	return true;
}
