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
#define EVICTING_STEPS (256 * SEARCHING_STEPS)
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
		int swept = sweep_each(usage, now_s, TIDY);

		if (swept == FREED_ONE)
			return;
		if (swept < KEPT_ONE)
			break;
	}
	total->cursor = slot + 1 < total->slots ? slot + 1 : 0;
}

SEPARATE int search(struct usage *usage, __u32 name, __u32 now_s)
{
	int swept = KEPT_ONE;

	for (int i = 0; i < SEARCHING_STEPS && swept == KEPT_ONE; i++)
		swept = sweep_one(usage, name, now_s, EVICT);
	return swept;
}

/* In two loops, as the verifier would follow every step of one. */
INLINE bool evict(struct usage *usage, enum queue_name name, __u32 now_s)
{
	int swept = KEPT_ONE;

	for (int i = 0; i < EVICTING_STEPS && swept == KEPT_ONE;
	     i += SEARCHING_STEPS)
		swept = search(usage, name, now_s);
	return swept == FREED_ONE;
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
			if (sweep_each(usage, now_s, TIDY) < KEPT_ONE)
				break;
		if (is_host_filling)
			tidy_another_port(total, now_s);
	}
	/* Those that are established must be out of the way before it is full.
	 */
	if (is_host_filling || usage->count > table->per_port / 2)
		for (int i = 0; i < TIDYING_STEPS; i++)
			if (sweep_one(usage, FRESH, now_s, TIDY) < KEPT_ONE)
				break;
	if (reserve(table, usage, total))
		return true;
	/* If many of the settled have closed, they go before any handshake. */
	return sweep_one(usage, SETTLED, now_s, EVICT) == FREED_ONE ||
	       evict(usage, TRANSIENT, now_s) || evict(usage, FRESH, now_s) ||
	       search(usage, SETTLED, now_s) == FREED_ONE;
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
		old->rule = fresh->rule;
		old->born_s = fresh->born_s;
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
		/* Also after ENOMEM, as the kernel refills its cache at once.
		 */
		if (!insert(table, fresh, key))
			return true;
		has_room = false;
	}
	return false;
}
