/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Routes, and what the agent says of them. bypass/layout.py has the same
 * structures. Each agent makes these maps anew, so they may change freely.
 */
#pragma once

#include "../connection.h"

/* A port in a later slot does not bypass. */
#define BYPASS_PORTS 1024
/* Each port has 2 to this power in each direction, which no other can take. */
#define ROUTE_BITS 9
/* With the 10 ms by which the coarse clock may lag, that is 100 ms. */
#define PERIOD_NS 90000000
#define MAX_NEIGHBOURS 65536

/* The start of a frame, less the fields that change from packet to packet. */
struct head {
	__u64 words[3];
};

/* VXLAN's headers and the inner frame's Ethernet header, likewise. */
struct wrapper {
	__u64 words[8];
};

/* What a route is for. It stays as it is all the way, or there is no route. */
struct tuple {
	/* The source and the destination, end to end. */
	__u64 addresses[4];
	__u32 ports;
	__u8 protocol, version;
	__u16 unused;
};

/* How a frame comes in or goes out. The tunnel's device leads only in. */
enum door { TAP, CARD, WRAPPED, TUNNEL };

/* A frame, as it was at a door. */
struct passage {
	/* Or, for the way out to a tap, its port's slot. */
	__u32 device;
	/* 0, or the tag with bit 16 set. */
	__u32 vlan;
	struct head head;
	struct wrapper wrapper;
};

/* One direction of one connection. Only the holder of its lock may look. */
struct route {
	__u32 lock;
	/* The host's, when the period began. */
	__u32 generation;
	struct tuple tuple;
	/* The end of the period. */
	__u64 until_ns;
	/* The period's probes: how many went in, and how many came out. */
	__u32 sent, seen;
	/* The largest frame among them, and the largest segment of GSO. No
	 * larger one takes the route, so every MTU on the way holds.
	 */
	__u32 largest[2];
	/* Those that have taken it, and are not yet in the port's tally. */
	__u32 packets;
	/* The period's number, from 1 to 15. */
	__u8 epoch;
	/* Nothing takes it in this period. */
	bool is_spoiled;
	/* Nor in the next, as a probe went astray. */
	bool is_doubted;
	/* It comes in segments of GSO, which only the kernel can unwrap. */
	bool is_bulk;
	struct passage in, out;
	/* The rest is of the way out. */
	__u8 door;
	bool is_rewritten, is_routed;
	/* For the tools: some packet took it in the last period. */
	bool was_taken;
	__u16 checksum_change, wrapper_sum;
	/* These choose the card's queue, its class and a bond's member. */
	__u32 priority, mark, hash, queue;
	/* For the tools too. */
	__u64 origin;
};

/* The agent's word that nothing on the way needs to see every packet. */
struct clearance {
	__u64 until_ns;
	/* A route of another generation is not believed. */
	__u32 generation;
	/* For the tools: how long it has been without, between two of them. */
	__u32 lapsed_ms;
};

struct tally {
	__u64 packets;
	/* Packets without a route, since one last asked for it. */
	__u32 waiting, unused;
};

/* Of the tuples of an origin's routes. Most packets without one stop here. */
struct digests {
	__u16 by_route[1 << ROUTE_BITS];
};

#define HASH(key_type, value_type, count)             \
	struct {                                      \
		__uint(type, BPF_MAP_TYPE_HASH);      \
		__uint(map_flags, BPF_F_NO_PREALLOC); \
		__uint(max_entries, count);           \
		__type(key, key_type);                \
		__type(value, value_type);            \
	}

ARRAY(struct clearance, 1) clearance SEC(".maps");
/* By slot, the MAC address of each port that may bypass. */
HASH(__u32, __u64, BYPASS_PORTS) guests SEC(".maps");
/* Their slots, by that address with the low bits of the VLAN id or VNI. */
HASH(__u64, __u32, BYPASS_PORTS) stations SEC(".maps");
/* Each other port of Open vSwitch: 1 for a router's that may be skipped. */
HASH(__u64, __u32, MAX_NEIGHBOURS) neighbours SEC(".maps");
/* The UDP ports to which the host's own tunnels send. */
HASH(__u32, __u32, 256) tunnel_ports SEC(".maps");
/* None is ever deleted, so none can change hands while it is being read. */
HASH(__u32, struct route, 2 * BYPASS_PORTS << ROUTE_BITS) routes SEC(".maps");
ARRAY(struct digests, 2 * BYPASS_PORTS) digests SEC(".maps");
ARRAY(struct tally, BYPASS_PORTS) tallies SEC(".maps");

/*
 * A probe has a tag in skb->tc_index, which outlasts Open vSwitch, a router's
 * namespace and the tunnel's device, and leaves the mark to Neutron. Its lowest
 * bits are the origin: twice the slot, plus the direction at that port.
 */
#define ORIGIN_MASK (2 * BYPASS_PORTS - 1)
/* Not yet a probe: it came by its route's way, and is being unwrapped. */
#define VOUCHED (2 * BYPASS_PORTS)
#define EPOCH_SHIFT 12
#define EPOCHS 15

/* Its highest bits choose the route, and its lowest 16 are the digest. */
INLINE __u32 hash_tuple(const struct tuple *tuple)
{
	const __u64 *words = tuple->addresses;
	__u64 sum = words[0] + words[1] + words[2] + words[3] + tuple->ports +
		    tuple->protocol;

	return sum * 0x9e3779b97f4a7c15 >> 32;
}

INLINE __u32 route_key(__u32 origin, __u32 hash)
{
	return origin << ROUTE_BITS | hash >> (32 - ROUTE_BITS);
}

INLINE __u16 *digest_at(__u32 origin, __u32 hash)
{
	struct digests *its = bpf_map_lookup_elem(&digests, &origin);

	return its ? &its->by_route[hash >> (32 - ROUTE_BITS)] : NULL;
}
