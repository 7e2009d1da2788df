/* SPDX-License-Identifier: Apache-2.0 */
/* A packet, as the rules and the connection table need to know it. */
#pragma once

#include <linux/if_ether.h>

#include "connection.h"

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

enum segment_type { SEG_SYN = 1, SEG_SYN_ACK, SEG_FIN, SEG_ACK, SEG_RST };
enum offer { OFFERS_SCALE = 1, OFFERS_SACK = 2 };

/* All that following TCP takes, so that the rest need not be handed on. */
struct segment {
	/* A SYN and a FIN each count as a byte. */
	__u32 seq, end;
	/* The second is the highest that it acknowledges, selectively or not.
	 */
	__u32 ack, sack;
	__u32 now_s;
	__u16 window;
	__u8 type, direction;
	__u8 offers, scale;
	/* Set only where they matter: in a reset, and in a SYN. */
	union {
		bool has_ack, has_options;
	};
	/* Its end is in another fragment. */
	bool is_partial;
};

/* The first chunk of an SCTP packet. */
struct first_chunk {
	__u32 tag, offered_tag;
	__u16 type, flags;
};

struct packet {
	struct flow flow;
	/* The source's MAC address, in the first six bytes. */
	__u64 mac;
	/* Offsets in the frame: of the next header to read, and of the end. */
	__u32 at, end;
	union {
		struct segment segment;
		struct first_chunk chunk;
		__u8 dccp_type;
	};
	__u32 datagram_id;
	/* Where this fragment's data start: in the frame, and in the datagram.
	 */
	__u32 fragment_at, fragment_offset;
	/* For ICMP, the query's id, and the type with the code. */
	__u16 source_port, destination_port;
	__u8 direction, role;
	bool is_quoted, is_fragment;
	/* The circumstances, which are read once. */
	__u32 slot, now_s, generation;
	/* Of the options of TCP, which are read only if they matter. */
	__u32 option_bytes;
};

INLINE struct packet begin_packet(struct __sk_buff *skb,
				  const struct port *port, __u64 mac,
				  __u32 now_s, enum direction direction)
{
	struct packet packet = {};

	packet.mac = mac;
	packet.at = ETH_HLEN;
	packet.end = skb->len;
	packet.direction = direction;
	packet.slot = skb->tc_classid;
	packet.now_s = now_s;
	/* It is read before the rules, and written after them. */
	packet.generation = ONCE(port->generation);
	return packet;
}

INLINE bool is_there(const struct packet *packet, __u32 size)
{
	return packet->at + size <= packet->end;
}

/* Reads from the header that is next, but never the frame's padding. */
#define READ(skb, packet, header)            \
	(is_there(packet, sizeof(header)) && \
	 !bpf_skb_load_bytes(skb, (packet)->at, &(header), sizeof(header)))
