/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds and locks an entry of the connection table.
 *
 * All ports share one hash map, which takes memory as it fills. The key is a
 * hash of the flow under the port's secret seed, so that it is quick to look
 * up, and short enough to link entries by. The entry has the flow itself.
 *
 * The kernel may reuse a deleted entry's memory at once. So whoever changes an
 * entry locks it first, and only then checks that it is the right one.
 */
#pragma once

#include "packet.h"

#define SPINS 512
#define MAC_BITS 48

enum tcp_state {
	SYN_SENT = 1,
	BOTH_SYN_SENT,
	SYN_RECEIVED,
	ESTABLISHED,
	FIN_WAIT,
	CLOSE_WAIT,
	LAST_ACK,
	TIME_WAIT,
	CLOSED,
};

typedef __u64 __attribute__((may_alias)) word;

/* Multilinear, so which flows collide depends on the seed alone. */
INLINE __u64 hash_addresses(const struct table *table, const struct flow *flow)
{
	const __u64 *seed = table->seed;
	__u64 hash = seed[SEEDS - 1] + seed[0] * flow->local[0] +
		     seed[4] * flow->remote[0];

	if (flow->version == 6)
		for (int i = 1; i < 4; i++)
			hash += seed[i] * flow->local[i] +
				seed[4 + i] * flow->remote[i];
	return hash;
}

/* Never 0, which ends a queue. */
INLINE __u64 hash_of(const struct table *table, const struct flow *flow,
		     __u32 one, __u32 other)
{
	return (hash_addresses(table, flow) + table->seed[8] * one +
		table->seed[9] * other) |
	       1;
}

INLINE __u64 key_of(const struct table *table, const struct flow *flow)
{
	return hash_of(table, flow,
		       flow->local_port | (__u32)flow->remote_port << 16,
		       flow->protocol | flow->version << 8 | flow->kind << 16 |
			       flow->has_ah << 24);
}

INLINE struct table *table_of(__u32 slot)
{
	return bpf_map_lookup_elem(&tables2, &slot);
}

INLINE struct connection *entry_at(__u64 key)
{
	return bpf_map_lookup_elem(&connections2, &key);
}

INLINE __u64 owner_of(__u32 slot, __u64 mac)
{
	return (__u64)slot << MAC_BITS | mac;
}

INLINE __u32 slot_of(const struct connection *entry)
{
	return entry->owner >> MAC_BITS;
}

INLINE __u64 difference(const struct flow *one, const struct flow *other,
			__u32 bytes)
{
	__u64 found = 0;

	for (__u32 i = 0; i < bytes / sizeof(word); i++)
		found |= ((const word *)one)[i] ^ ((const word *)other)[i];
	return found;
}

INLINE bool is_entry_of(const struct connection *entry, __u32 slot,
			const struct flow *flow)
{
	return !difference(&entry->flow, flow, sizeof(*flow)) &&
	       slot_of(entry) == slot;
}

INLINE bool has_expired(const struct connection *entry, __u32 now_s)
{
	return now_s > entry->expires_s;
}

INLINE void forget(struct connection *entry)
{
	entry->expires_s = 0;
}

/* No new connection may push such a one out. */
INLINE bool is_established(const struct connection *entry)
{
	if (entry->flags & ENDED)
		return false;
	if (entry->flow.protocol != TCP)
		return entry->flags & ASSURED;
	return entry->flags & REPLIED && entry->state >= ESTABLISHED &&
	       entry->state <= CLOSE_WAIT;
}

SEPARATE int wait_for_lock(__u32 *lock)
{
	for (int i = 0; lock && i < SPINS; i++)
		if (!__sync_lock_test_and_set(lock, 1))
			return true;
	return false;
}

/*
 * Under a bpf_spin_lock, Linux 5.15 allows no call and no lookup. This lock
 * does, but it fails if its holder is interrupted for long. A packet is then
 * judged without it, which at worst leaves one of TCP's numbers behind until
 * the next segment. Nothing is ever linked or deleted without it.
 */
INLINE bool take(__u32 *lock)
{
	return !__sync_lock_test_and_set(lock, 1) || wait_for_lock(lock);
}

INLINE void release(__u32 *lock, bool is_held)
{
	if (is_held)
		__sync_lock_test_and_set(lock, 0);
}
