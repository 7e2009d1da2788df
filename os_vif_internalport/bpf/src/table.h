/* SPDX-License-Identifier: Apache-2.0 */
/* Adds a connection to the table, within the port's and the host's limits. */
#pragma once

#include <linux/errno.h>

#include "sweep.h"

/* The last quarter of the host's room is for ports that have fewer. */
#define MODEST_CONNECTIONS 32768
#define RESERVED_PART 4
/* The steps of sweeping that one new connection may cost. */
#define TIDYING_STEPS 3
#define SEARCHING_STEPS 32
/* Each of these that frees nothing takes an entry out of the way for good. */
#define EVICTING_STEPS 1024
#define STORE_TRIES 3

/* Counts it first, so that two CPUs cannot both take the last room. */
SEPARATE int reserve(const struct table *table, struct usage *usage,
		     struct total *total)
{
	if (!table || !usage || !total)
		return false;

	__u32 held = __sync_fetch_and_add(&usage->count, 1);
	__u32 all = __sync_fetch_and_add(&total->count, 1);
	__u32 per_host = table->per_host;

	if (held >= MODEST_CONNECTIONS)
		per_host -= per_host / RESERVED_PART;
	if (held < table->per_port && all < per_host)
		return true;
	add_to_counts(usage, total, -1);
	return false;
}

/* An idle port's expired entries would keep their room for good. */
INLINE void tidy_another_port(struct total *total, __u32 now_s)
{
	__u32 slot = ONCE(total->cursor);
	struct usage *usage = usage_of(slot);

	for (int i = 0; i < SEARCHING_STEPS; i++) {
		int swept = sweep_both(usage, now_s, TIDY);

		if (swept == FREED_ONE)
			return;
		if (swept == NOTHING_DUE)
			break;
	}
	total->cursor = slot + 1 < total->slots ? slot + 1 : 0;
}

INLINE bool take_over(struct usage *usage, enum queue_name name, int steps,
		      __u32 now_s)
{
	for (int i = 0; i < steps; i++) {
		int swept = sweep_one(usage, name, now_s, EVICT);

		if (swept != KEPT_ONE)
			return swept == FREED_ONE;
	}
	return false;
}

/* Reserves room for one more entry. */
SEPARATE int make_room(const struct table *table, __u32 slot, __u32 now_s)
{
	struct usage *usage = usage_of(slot);
	struct total *total = host_total();

	if (!table || !table->per_port || !usage || !total)
		return false;

	bool is_host_filling = total->count > table->per_host / 2;

	if (now_s > usage->attended_s) {
		for (int i = 0; i < TIDYING_STEPS; i++)
			if (sweep_both(usage, now_s, TIDY) == NOTHING_DUE)
				break;
		if (is_host_filling)
			tidy_another_port(total, now_s);
	}
	if (reserve(table, usage, total)) {
		/* Those that are established must not be in the way by then. */
		if (is_host_filling || usage->count > table->per_port / 2)
			for (int i = 0; i < TIDYING_STEPS; i++)
				sweep_one(usage, TRANSIENT, now_s, SORT);
		return true;
	}
	/* If many of the settled have closed, they go before any handshake. */
	return take_over(usage, SETTLED, 1, now_s) ||
	       take_over(usage, TRANSIENT, EVICTING_STEPS, now_s) ||
	       take_over(usage, SETTLED, SEARCHING_STEPS, now_s);
}

/* Into room that has been reserved. Returns 0, or a negative errno. */
INLINE int insert(const struct table *table, const struct connection *fresh,
		  __u64 key)
{
	__u32 slot = slot_of(fresh);
	struct usage *usage = usage_of(slot);
	struct total *total = host_total();

	if (!usage || !total)
		return -EINVAL;

	int error =
		bpf_map_update_elem(&connections2, &key, fresh, BPF_NOEXIST);

	if (error) {
		add_to_counts(usage, total, -1);
		return error;
	}
	if (slot >= total->slots)
		total->slots = slot + 1;
	add_witness(table, &fresh->flow, key, LATEST);
	push(&usage->queues[TRANSIENT], key);
	return 0;
}

/* Uses the flow's expired entry again. One that is alive stays as it is. */
SEPARATE int renew(const struct table *table, const struct connection *fresh,
		   __u64 key, __u32 now_s)
{
	struct connection *old = entry_at(key);

	if (!fresh || !old || !take(&old->lock))
		return false;

	bool is_usable = is_entry_of(old, slot_of(fresh), &fresh->flow) &&
			 !(old->flags & GONE);

	if (is_usable && has_expired(old, now_s)) {
		__builtin_memcpy(&old->owner, &fresh->owner,
				 offsetof(struct connection, lock) -
					 offsetof(struct connection, owner));
		add_witness(table, &fresh->flow, key, LATEST);
	}
	release(&old->lock, true);
	return is_usable;
}

/*
 * A flow that has no entry must be given room first: sweeping from here would
 * take too much stack. Another CPU may be adding or deleting that entry.
 */
INLINE bool store(const struct table *table, const struct connection *fresh,
		  __u32 now_s, bool has_room)
{
	__u64 key = key_of(table, &fresh->flow);

	for (int i = 0; i < STORE_TRIES; i++) {
		if (!has_room && renew(table, fresh, key, now_s))
			return true;
		if (!has_room &&
		    !reserve(table, usage_of(slot_of(fresh)), host_total()))
			break;

		int error = insert(table, fresh, key);

		if (error != -EEXIST)
			return !error;
		has_room = false;
	}
	return false;
}
