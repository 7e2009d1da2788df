/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Deletes a port's expired entries, and makes room when it is full.
 *
 * Each entry waits in one of its port's queues, at first in the fresh one. A
 * sweep takes a queue's first, and deletes it or puts it at the back: of the
 * settled queue if it is established, or else of the transient one. So a flood
 * finds its own oldest entries at once, however many connections the port has.
 *
 * The agent sweeps, and so does each new connection while the agent does not.
 * Timers would not do: the kernel cancels them when the agent dies.
 */
#pragma once

#include "pairs.h"

/* How often a queue is gone through, unless room is needed. */
#define FRESH_LAP_S 1
#define TRANSIENT_LAP_S 10
#define SETTLED_LAP_S 30
/* The steps in one run of the agent's, and how soon it is missed. */
#define AGENT_STEPS 256
#define ATTENDED_S 10

enum urge {
	/* Delete what has expired, if a lap is due. */
	TIDY,
	/* Also delete what is not established. Its room goes to the caller. */
	EVICT,
	PURGE,
};

enum swept { NOTHING_DUE, LOCKED, KEPT_ONE, FREED_ONE };

INLINE struct usage *usage_of(__u32 slot)
{
	return bpf_map_lookup_elem(&usage2, &slot);
}

INLINE struct total *host_total(void)
{
	__u32 first = 0;

	return bpf_map_lookup_elem(&total2, &first);
}

INLINE void add_to_counts(struct usage *usage, struct total *total, int change)
{
	__sync_fetch_and_add(&usage->count, change);
	__sync_fetch_and_add(&total->count, change);
}

/* It needs no lock. The entry's "next" must be 0. */
INLINE void push(struct queue *queue, __u64 key)
{
	__u64 last = __sync_lock_test_and_set(&queue->tail, key);
	struct connection *ahead = last ? entry_at(last) : NULL;

	if (ahead)
		ONCE(ahead->next) = key;
	else
		ONCE(queue->head) = key;
}

/* Takes the entry at the head, which is the caller's until it is pushed. */
INLINE struct connection *pop(struct queue *queue, __u64 key)
{
	struct connection *entry = entry_at(key);

	if (!entry)
		return NULL;

	__u64 next = ONCE(entry->next);

	ONCE(queue->head) = next;
	if (!next && __sync_val_compare_and_swap(&queue->tail, key, 0) != key) {
		/* Another CPU is about to link an entry to this one. */
		ONCE(queue->head) = key;
		return NULL;
	}
	entry->next = 0;
	return entry;
}

INLINE bool is_due(const struct queue *queue, __u32 now_s)
{
	return queue->lap_end || now_s >= queue->next_lap_s;
}

/* Marks it, under its lock, so that no packet revives it meanwhile. */
INLINE bool condemn(struct connection *entry, __u32 now_s, enum urge urge)
{
	if (!take(&entry->lock))
		return false;

	bool is_over = urge == PURGE || has_expired(entry, now_s) ||
		       (urge == EVICT && !is_established(entry));

	if (is_over) {
		entry->flags |= GONE;
		forget(entry);
	}
	release(&entry->lock, true);
	return is_over;
}

SEPARATE int sweep_entry(struct usage *usage, struct connection *entry,
			 __u64 key, __u32 now_s, __u32 urge)
{
	if (!usage || !entry)
		return NOTHING_DUE;

	struct table *table = table_of(slot_of(entry));
	struct total *total = host_total();

	if (!table || !total)
		return NOTHING_DUE;
	if (condemn(entry, now_s, urge)) {
		remove_witness(pair_key_of(table, &entry->flow), key);
		if (!bpf_map_delete_elem(&connections2, &key)) {
			if (urge != EVICT)
				add_to_counts(usage, total, -1);
			return FREED_ONE;
		}
	}
	if (!is_established(entry)) {
		push(&usage->queues[TRANSIENT], key);
		return KEPT_ONE;
	}
	if (urge == TIDY)
		add_witness(table, &entry->flow, key, LASTING);
	push(&usage->queues[SETTLED], key);
	return KEPT_ONE;
}

INLINE __u32 lap_s(enum queue_name name)
{
	if (name == FRESH)
		return FRESH_LAP_S;
	return name == SETTLED ? SETTLED_LAP_S : TRANSIENT_LAP_S;
}

SEPARATE int sweep_one(struct usage *usage, __u64 name, __u32 now_s, __u32 urge)
{
	if (!usage || name >= QUEUES)
		return NOTHING_DUE;

	struct queue *queue = &usage->queues[name];

	if (!ONCE(queue->head) || (urge == TIDY && !is_due(queue, now_s)))
		return NOTHING_DUE;
	if (!take(&queue->lock))
		return LOCKED;
	if (urge == EVICT && name == TRANSIENT) {
		/* A lap would bring the youngest to the head for a while. */
		queue->lap_end = 0;
		queue->next_lap_s = now_s + TRANSIENT_LAP_S;
	} else if (!queue->lap_end) {
		queue->lap_end = ONCE(queue->tail);
		queue->next_lap_s = now_s + lap_s(name);
	}

	__u64 key = ONCE(queue->head);
	struct connection *entry = key ? pop(queue, key) : NULL;

	if (entry && key == queue->lap_end)
		queue->lap_end = 0;
	release(&queue->lock, true);
	return entry ? sweep_entry(usage, entry, key, now_s, urge) : KEPT_ONE;
}

/* One step in each queue. Returns the most that came of them. */
SEPARATE int sweep_each(struct usage *usage, __u32 now_s, __u32 urge)
{
	int settled = sweep_one(usage, SETTLED, now_s, urge);
	int other = sweep_one(usage, TRANSIENT, now_s, urge);

	/* Not amid that one's lap, or they would get ahead of older ones. */
	if (other == NOTHING_DUE)
		other = sweep_one(usage, FRESH, now_s, urge);
	return settled > other ? settled : other;
}
