/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Connections, and the maps that hold them. table.py has the same structures.
 *
 * As with maps.h, a change of layout needs new names and a migration.
 */
#pragma once

#include "maps.h"

/* The loader raises it for a host that is allowed more. */
#define MAX_CONNECTIONS (1 << 21)
/* One for each 32 bits of a flow and of a MAC address, and one to add. */
#define SEEDS 13
#define WITNESSES 2
#define RECENT_DATAGRAMS 128

/* A query and its answer differ by type, so each direction's queries are apart.
 */
enum kind { KIND_PLAIN, KIND_QUERY };

struct flow {
	__u32 local[4], remote[4];
	__u16 local_port, remote_port;
	__u8 protocol, version;
	/* Plus the direction, unless it is plain. */
	__u8 kind;
	/* IPv6's AH: conntrack looks behind it, but ip6tables-nft does not. */
	bool has_ah;
} __attribute__((aligned(8)));

enum connection_flag {
	/* The direction of the first packet: the rules of that direction must
	   allow it. */
	ORIGIN = 1,
	REPLIED = 2,
	/* It has gone on after the reply. */
	ASSURED = 4,
	/* It came from another table, without TCP's numbers. */
	ADOPTED = 8,
	/* It is being deleted, so it cannot be used again. */
	GONE = 16,
	SIMULTANEOUS = 32,
	/* The next ACK answers a stray SYN, and not the last FIN. */
	CHALLENGED = 64,
	/* An operator has ended it, so no rule allows it any more. */
	ENDED = 128,
};

/* What one end of a TCP connection has sent, and may send. */
struct tcp_side {
	/* The number after its data, and the edge of the other's window. */
	__u32 end, max_end;
	/* The most that it has offered, or 0 until it has been heard. */
	__u32 max_window;
	__u32 max_ack;
	__u8 scale, flags;
	/* From a SYN amid the connection, in case the other end accepts it. */
	__u8 next_scale, next_flags;
};

struct last_segment {
	__u32 seq, end, ack;
	__u16 window;
	__u8 type, direction;
};

struct tcp_numbers {
	/* By the direction in which that end sends. */
	struct tcp_side sides[2];
	struct last_segment last;
};

/* By direction: the tag that packets bear, and one that has been offered. */
struct sctp_tags {
	__u32 used[2], offered[2];
};

struct connection {
	struct flow flow;
	/* The guest's MAC address, once checked, and above it the slot. */
	__u64 owner;
	/* Twice the generation that judged it, plus 1 if that revoked it. */
	__u32 judged;
	/* Its last second, on the monotonic clock. */
	__u32 expires_s;
	union {
		struct tcp_numbers tcp;
		struct sctp_tags sctp;
	};
	__u8 flags, state;
	/* How often TCP's last segment has come again. */
	__u16 repeats;
	/* These two are the table's, and outlast a connection. */
	__u32 lock;
	/* The key of the entry behind it in its queue. */
	__u64 next;
	/* Last, as few packets need them. */
	__u64 rule;
	__u32 born_s, unused;
};

/* The keys of connections between two addresses, in one protocol. */
struct pair {
	__u64 witnesses[WITNESSES];
};

/* A port's share of the table. Only the agent writes it. */
struct table {
	__u64 seed[SEEDS];
	/* The most connections of this port, or 0 if it is closed. */
	__u32 per_port;
	__u32 per_host;
};

struct queue {
	__u64 head, tail;
	/* The last entry of the lap that is under direction, if one is. */
	__u64 lap_end;
	__u32 next_lap_s;
	__u32 lock;
};

enum queue_name { FRESH, TRANSIENT, SETTLED, QUEUES };

/* Only the programs write these two. */
struct usage {
	struct queue queues[QUEUES];
	__u32 count;
	/* Until then, the sweeping is left to the agent. */
	__u32 attended_s;
};

struct total {
	__u32 count;
	/* How many slots have had connections, and which is swept next. */
	__u32 slots, cursor;
};

/* The fate of a port's latest first fragments. */
struct datagrams {
	__u64 notes[RECENT_DATAGRAMS];
	/* By direction. See may_overlap(). */
	__u32 long_headers_s[2], low_fragments_s[2];
	__u64 count;
};

/* What the programs "adopt" and "end" are given. */
struct adoption {
	struct flow flow;
	__u32 slot, left_s;
	__u32 flags, state;
};

/* What the program "ask" is given. */
struct question {
	struct flow flow;
	__u64 mac;
	__u32 slot, direction;
	__u32 source_port, destination_port;
};

#define GROWING(value_type)                           \
	struct {                                      \
		__uint(type, BPF_MAP_TYPE_HASH);      \
		__uint(map_flags, BPF_F_NO_PREALLOC); \
		__uint(max_entries, MAX_CONNECTIONS); \
		__type(key, __u64);                   \
		__type(value, value_type);            \
	}

GROWING(struct connection) connections2 SEC(".maps");
GROWING(struct pair) pairs2 SEC(".maps");
ARRAY(struct table, MAX_PORTS) tables2 SEC(".maps");
ARRAY(struct usage, MAX_PORTS) usage2 SEC(".maps");
ARRAY(struct total, 1) total2 SEC(".maps");
ARRAY(struct datagrams, MAX_PORTS) datagrams2 SEC(".maps");
