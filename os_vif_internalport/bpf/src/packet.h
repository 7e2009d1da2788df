/* SPDX-License-Identifier: Apache-2.0 */
/* A packet, as the rules and the connection table need to know it. */
#pragma once

#include "maps.h"

enum protocol {
	HOP_BY_HOP = 0,
	ICMP = 1,
	TCP = 6,
	UDP = 17,
	DCCP = 33,
	ROUTING = 43,
	FRAGMENT = 44,
	GRE = 47,
	AUTHENTICATION = 51,
	ICMPV6 = 58,
	NO_NEXT_HEADER = 59,
	DESTINATION_OPTIONS = 60,
	SCTP = 132,
	UDPLITE = 136,
};

/* What a packet can be to a connection. */
enum role {
	/* Nothing: conntrack calls it invalid or untracked. A rule may pass it.
	 */
	ROLE_NONE,
	ROLE_OPENS,
	ROLE_FOLLOWS,
	/* An ICMP error, which quotes a packet. */
	ROLE_ERROR,
	ROLE_LATER_FRAGMENT,
};

enum segment { SEG_SYN = 1, SEG_SYN_ACK, SEG_FIN, SEG_ACK, SEG_RST };

struct packet {
	struct flow flow;
	/* The source's MAC address, in the first six bytes. */
	__u64 mac;
	/* Offsets in the frame: of the next header to read, and of the end. */
	__u32 at, end;
	union {
		struct {
			__u32 seq, ack;
		};
		struct {
			__u32 tag, offered_tag;
		};
	};
	__u32 datagram_id;
	/* Where this fragment's data start: in the frame, and in the datagram.
	 */
	__u32 fragment_at, fragment_offset;
	/* For ICMP, the query's id, and the type with the code. */
	__u16 source_port, destination_port;
	__u8 way, role;
	/* TCP's segment, or the type of SCTP's first chunk or DCCP's packet. */
	__u8 type;
	bool is_quoted, is_fragment;
	/* The circumstances, which are read once. */
	__u32 slot, now_s, generation;
};

INLINE bool is_there(const struct packet *packet, __u32 size)
{
	return packet->at + size <= packet->end;
}

/* Reads from the header that is next, but never the frame's padding. */
#define READ(skb, packet, header)            \
	(is_there(packet, sizeof(header)) && \
	 !bpf_skb_load_bytes(skb, (packet)->at, &(header), sizeof(header)))
