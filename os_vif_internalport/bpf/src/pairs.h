/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds a connection without its ports, for fragments that have none.
 *
 * Two addresses and a protocol lead to two witnesses: the connection that was
 * opened or fragmented last, and an established one that a sweep came across.
 * A pair goes with its last witness, so there are no more than connections.
 */
#pragma once

#include "entry.h"

enum witness { LATEST, LASTING };

/* A later fragment does not show what is behind AH. */
INLINE __u8 outer_protocol(const struct flow *flow)
{
	return flow->has_ah ? AUTHENTICATION : flow->protocol;
}

INLINE __u64 pair_key_of(const struct table *table, const struct flow *flow)
{
	return hash_of(table, flow, flow->version, outer_protocol(flow));
}

INLINE bool is_same_pair(const struct flow *one, const struct flow *other)
{
	return !difference(one, other, 2 * sizeof(one->local)) &&
	       one->version == other->version &&
	       outer_protocol(one) == outer_protocol(other);
}

SEPARATE int add_witness(const struct table *table, const struct flow *flow,
			 __u64 key, __u32 which)
{
	if (!table || !flow)
		return false;

	__u64 pair_key = pair_key_of(table, flow);
	struct pair *pair = bpf_map_lookup_elem(&pairs2, &pair_key);

	if (!pair) {
		struct pair fresh = { { key, 0 } };

		return !bpf_map_update_elem(&pairs2, &pair_key, &fresh,
					    BPF_NOEXIST);
	}
	if (which == LATEST)
		pair->witnesses[LATEST] = key;
	else
		pair->witnesses[LASTING] = key;
	return true;
}

INLINE void remove_witness(__u64 pair_key, __u64 key)
{
	struct pair *pair = bpf_map_lookup_elem(&pairs2, &pair_key);

	if (!pair)
		return;
	for (int i = 0; i < WITNESSES; i++)
		__sync_val_compare_and_swap(&pair->witnesses[i], key, 0);
	if (!ONCE(pair->witnesses[LATEST]) && !ONCE(pair->witnesses[LASTING]))
		bpf_map_delete_elem(&pairs2, &pair_key);
}
