/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A port's table of connections.
 *
 * It is no hash map of the kernel's: a plain one needs a process to sweep it,
 * which the agent cannot do while it is down, and an LRU one lets a flood push
 * out idle connections. Here a flow has a place in one of two buckets, and a
 * new one takes the place of one that has expired or is not established.
 *
 * A place's tag is part of its flow's hash. A writer swaps it for TAG_BUSY
 * first, so that no reader finds a half-written flow.
 */
#pragma once

#include "packet.h"

#define TAG_FREE 0
#define TAG_BUSY 2
#define CHOICES 2
#define FLOW_WORDS (sizeof(struct flow) / sizeof(__u64))

typedef __u64 __attribute__((may_alias)) word;

INLINE __u64 hash_of(const struct port *port, const struct flow *flow)
{
	__u64 hash = port->seed;

	for (__u32 i = 0; i < FLOW_WORDS; i++) {
		hash = (hash ^ ((const word *)flow)[i]) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash * 0x9e3779b97f4a7c15;
}

INLINE __u32 tag_of(__u64 hash)
{
	return hash | 1;
}

INLINE struct bucket *bucket_of(void *table, const struct port *port,
				__u64 hash, int choice)
{
	__u32 index = (choice ? hash >> 24 : hash >> 44) & port->bucket_mask;

	return bpf_map_lookup_elem(table, &index);
}

INLINE bool is_same(const struct flow *one, const struct flow *other)
{
	__u64 difference = 0;

	for (__u32 i = 0; i < FLOW_WORDS; i++)
		difference |= ((const word *)one)[i] ^ ((const word *)other)[i];
	return !difference;
}

INLINE bool has_expired(const struct connection *connection, __u32 now_s)
{
	/* Another CPU may have read the clock a moment later. */
	return (__s32)(now_s - connection->seen_s) >=
	       (__s32)connection->lifetime_s;
}

INLINE void forget(struct connection *connection)
{
	connection->lifetime_s = 0;
	connection->seen_s = 0;
}

/* Returns PLACES if the flow is not there. */
SEPARATE int place_in(const struct bucket *bucket, const struct flow *flow,
		      __u32 tag)
{
	if (!bucket || !flow)
		return PLACES;
#pragma unroll
	for (int i = 0; i < PLACES; i++) {
		__u32 found = ONCE(bucket->tags[i]);

		/* Places are taken in order, and never become free again. */
		if (found == TAG_FREE)
			break;
		if (found == tag && is_same(&bucket->places[i].flow, flow))
			return i;
	}
	return PLACES;
}

/* The flow's entry, even if that has expired. */
INLINE struct connection *find(const struct port *port, __u32 slot,
			       const struct flow *flow)
{
	void *table = bpf_map_lookup_elem(&tables2, &slot);
	__u64 hash = hash_of(port, flow);

	if (!table)
		return NULL;
#pragma unroll
	for (int choice = 0; choice < CHOICES; choice++) {
		struct bucket *bucket = bucket_of(table, port, hash, choice);

		if (!bucket)
			break;

		__u64 place = (__u32)place_in(bucket, flow, tag_of(hash));

		barrier_var(place);
		if (place < PLACES)
			return &bucket->places[place];
		if (bucket->tags[PLACES - 1] == TAG_FREE)
			break;
	}
	return NULL;
}

#define SPARE 0x7fffffff

/* How readily a place is given up: from 0, for never, to SPARE. */
SEPARATE int spareness(const struct connection *connection, __u32 tag,
		       __u32 now_s)
{
	if (!connection || tag == TAG_BUSY)
		return 0;
	if (tag == TAG_FREE || has_expired(connection, now_s))
		return SPARE;
	if (connection->flags & KEPT)
		return !!(connection->flags & DOUBTFUL);
	return 3 + now_s - connection->seen_s;
}

struct choice {
	__u32 spareness, bucket, place, tag;
};

SEPARATE int consider(struct choice *best, const struct bucket *bucket,
		      __u32 which, __u64 place, __u32 now_s)
{
	if (!best || !bucket || place >= PLACES)
		return false;

	__u32 tag = ONCE(bucket->tags[place]);
	__u32 found = spareness(&bucket->places[place], tag, now_s);

	if (found > best->spareness)
		*best = (struct choice){ found, which, place, tag };
	return found == SPARE;
}

INLINE bool write_place(struct bucket *bucket, __u64 place, __u32 old_tag,
			__u32 tag, const struct connection *fresh)
{
	barrier_var(place);
	if (place >= PLACES ||
	    __sync_val_compare_and_swap(&bucket->tags[place], old_tag,
					TAG_BUSY) != old_tag)
		return false;
	bucket->places[place] = *fresh;
	__sync_lock_test_and_set(&bucket->tags[place], tag);
	return true;
}

SEPARATE int try_to_insert(const struct port *port, __u32 slot,
			   const struct connection *fresh)
{
	void *table = bpf_map_lookup_elem(&tables2, &slot);
	struct choice best = {};
	struct bucket *bucket;

	if (!port || !fresh || !table)
		return false;

	__u64 hash = hash_of(port, &fresh->flow);

	for (int choice = 0; choice < CHOICES; choice++) {
		bucket = bucket_of(table, port, hash, choice);
		for (int place = 0; place < PLACES; place++)
			if (consider(&best, bucket, choice, place,
				     fresh->seen_s))
				goto chosen;
	}
	if (!best.spareness)
		return false;
chosen:
	bucket = bucket_of(table, port, hash, best.bucket);
	return bucket &&
	       write_place(bucket, best.place, best.tag, tag_of(hash), fresh);
}

/* Stores a connection, over the flow's old entry if it has one. */
INLINE bool store(const struct port *port, __u32 slot,
		  const struct connection *fresh, struct connection *old)
{
	if (old) {
		/* Not the flow: another CPU may be giving the place away. */
		__builtin_memcpy(&old->sender, &fresh->sender,
				 sizeof(*old) - sizeof(old->flow));
		if (is_same(&old->flow, &fresh->flow))
			return true;
		forget(old);
	}
	/* Twice, as another CPU may have taken the chosen place. */
	return try_to_insert(port, slot, fresh) ||
	       try_to_insert(port, slot, fresh);
}
