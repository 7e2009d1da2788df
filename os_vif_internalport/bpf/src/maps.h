/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the programs share with the agent. layout.py has the same structures.
 *
 * An upgrade keeps these maps, and with them every connection. So a change of
 * layout needs a new digit in the map's name, and a migration in the loader.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define INLINE static __always_inline
/* The verifier checks such a function once, and not once for each path to it.
 * In return, it cannot know that the arguments are not null.
 */
#define SEPARATE __attribute__((noinline))
#define ONCE(field) (*(volatile typeof(field) *)&(field))

#define MAX_PORTS 8192
/* Of a port: its groups', and one for the rules of the port itself. */
#define MAX_POLICIES 256
#define MAX_LOOKUPS 1000

enum direction { FROM_GUEST, TO_GUEST };

/* Added to the direction of a service for fragments, which have no ports. */
#define PORTLESS 2

enum mode { MODE_CLOSED, MODE_OPEN, MODE_STATELESS, MODE_STATEFUL };

enum verdict {
	PASS,
	DROP_CLOSED,
	DROP_MALFORMED,
	DROP_SPOOFED,
	DROP_SERVER,
	DROP_NO_RULE,
	DROP_FRAGMENT,
	DROP_TABLE_FULL,
	DROP_HOST,
	DROP_VLAN,
	VERDICTS
};

struct host {
	/* Until then, on the monotonic clock, frames may skip the bridge. */
	__u64 heartbeat_ns;
};

struct port {
	/* The id of the list of its policies. */
	__u64 policies;
	/* The id of the addresses that the guest may send from. */
	__u64 sources;
	/* A digest of its own id, which no later port in this slot has. */
	__u64 name;
	/* A connection of another generation has to face the rules again. */
	__u32 generation;
	__u32 qvb, tap;
	__u32 max_frame;
	__u8 mode;
	/* Bit 4 or 6: stock does not check that IP version's sources. */
	__u8 unchecked;
	/* The rest is for the agent and the tools. */
	__u16 refused_rules;
	char id[44];
};

struct drops {
	__u64 by_verdict[VERDICTS];
};

/* Every key begins with the length of its prefix, and the id of its owner. */
#define ALL_BITS(key) (8 * (sizeof(key) - sizeof((key).bits)))

struct index_key {
	__u32 bits;
	__u64 owner;
	__u32 index;
} __attribute__((packed, aligned(4)));

struct address_key {
	__u32 bits;
	__u64 owner;
	/* The sender's MAC address, or the index of a clause. */
	__u8 subset[6];
	__u16 version;
	__u32 address[4];
} __attribute__((packed, aligned(4)));

struct service_key {
	__u32 bits;
	__u64 owner;
	__u8 direction, version, unused, protocol;
	/* For ICMP, the type and the code. */
	__be16 port;
	__u16 padding;
} __attribute__((packed, aligned(4)));

/* A policy is the rules of one security group. The list ends at an id of 0. */
struct policy_list {
	__u64 ids[MAX_POLICIES];
	/* So many of the first are logged. */
	__u64 logged;
};

/*
 * A rule's id is a digest of its group's id, above a digest of its fields. So
 * it outlasts changes to other rules. The top bit is set, and the lowest free.
 */
#define LOGGED 1ULL
/* Stands for the rules that every port has. */
#define BUILT_IN 2ULL

/* Who may use a service. Clauses are counted from 1. */
struct clause {
	/* Of the remote addresses: a group's members, the policy itself for its
	 * rules' networks, or 0 for anyone.
	 */
	__u64 owner;
	__u64 rule;
	__u32 subset;
	__u32 next;
	__u32 local[4], local_mask[4];
	__u16 first_source_port, last_source_port;
	__u32 unused;
};

struct network {
	__u8 address[16];
	__u8 length, is_given;
};

/* A rule as Neutron gave it. Only the tools read it. */
struct rule {
	__u64 id;
	char group[40], remote_group[40];
	struct network remote, local;
	__u16 ports[2], source_ports[2];
	/* A protocol of 0 is any. */
	__u8 direction, version, protocol, unused;
};

/* An address that a port may send from. Only the tools read it. */
struct source {
	struct network network;
	__u8 version, mac[6];
};

/* Whether a port bypasses Open vSwitch, in words. Only the tools read it. */
struct standing {
	char text[256];
};

#define ARRAY(value_type, count)                  \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(max_entries, count);       \
		__type(key, __u32);               \
		__type(value, value_type);        \
	}

/* A trie takes memory only for what it holds. Each port's share is limited by
 * the agent, so the whole has no limit that one port could reach for all. Any
 * higher, and the kernel would refuse the array that stands for it in BTF.
 */
#define TRIE(key_type, value_type)                      \
	struct {                                        \
		__uint(type, BPF_MAP_TYPE_LPM_TRIE);    \
		__uint(map_flags, BPF_F_NO_PREALLOC);   \
		__uint(max_entries, 0x3fffffff);        \
		__uint(key_size, sizeof(key_type));     \
		__uint(value_size, sizeof(value_type)); \
	}

ARRAY(struct host, 1) host2 SEC(".maps");
ARRAY(struct port, MAX_PORTS) ports2 SEC(".maps");
ARRAY(struct drops, MAX_PORTS) drops2 SEC(".maps");
TRIE(struct index_key, struct policy_list) lists2 SEC(".maps");
/* The value is the index of the service's first clause. */
TRIE(struct service_key, __u32) services2 SEC(".maps");
TRIE(struct index_key, struct clause) clauses2 SEC(".maps");
/* For a rule's network, the value is the lower half of that rule's id. */
TRIE(struct address_key, __u32) addresses2 SEC(".maps");
TRIE(struct index_key, struct rule) rules2 SEC(".maps");
TRIE(struct index_key, struct source) sources2 SEC(".maps");
TRIE(struct index_key, struct standing) standings2 SEC(".maps");
