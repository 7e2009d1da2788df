// SPDX-License-Identifier: Apache-2.0
/*
 * Security groups for a hybrid port:  tap - qbr - qvb
 *
 * Both hooks of qvb judge, so it does not matter how a frame gets there. The
 * rest only saves time: while the agent has a heartbeat, plain unicast frames
 * go straight between tap and qvb.
 *
 * A filter's class id is its port's slot in the maps.
 */
#include "filter.h"

SEC("tc")
int qvb_ingress(struct __sk_buff *skb)
{
	return filter(skb, TO_GUEST);
}

SEC("tc")
int qvb_egress(struct __sk_buff *skb)
{
	return filter(skb, FROM_GUEST);
}

SEC("tc")
int tap_ingress(struct __sk_buff *skb)
{
	const struct port *port = find_shortcut(skb, bpf_ktime_get_coarse_ns());

	return port ? bpf_redirect(port->qvb, 0) : GO_ON;
}

/* What the bridge hands up to the host, or takes from it, meets no qvb. */
SEC("tc")
int qbr_either(struct __sk_buff *skb)
{
	return TC_ACT_SHOT;
}

/* The rest are attached to nothing, and given their arguments as a frame. */
#define GIVEN(skb, arguments) \
	!bpf_skb_load_bytes(skb, ETH_HLEN, &(arguments), sizeof(arguments))

INLINE __u32 clock_s(void)
{
	return bpf_ktime_get_coarse_ns() / NS_PER_S;
}

/* Apart from the search for room, with which it would overflow the stack. */
SEPARATE int store_adopted(const struct table *table,
			   const struct adoption *given, __u32 generation,
			   __u32 has_room)
{
	struct connection fresh = {};

	if (!table || !given)
		return false;
	fresh.flow = given->flow;
	fresh.owner = owner_of(given->slot, NO_MAC);
	/* It has yet to face the rules. */
	fresh.judged = allowed_by(generation - 1);
	fresh.born_s = clock_s();
	fresh.expires_s = fresh.born_s + given->left_s;
	fresh.flags = given->flags | ADOPTED;
	fresh.state = given->state;
	if (fresh.flow.protocol == TCP)
		trust_windows(&fresh);
	return store(table, &fresh, fresh.born_s, has_room);
}

/* Enters a connection of conntrack's, or of an older table. */
SEC("tc")
int adopt(struct __sk_buff *skb)
{
	struct adoption given;

	if (!GIVEN(skb, given))
		return DROP_MALFORMED;

	struct port *port = bpf_map_lookup_elem(&ports2, &given.slot);
	struct table *table = table_of(given.slot);

	if (!port || !table)
		return DROP_CLOSED;

	struct connection *old = entry_at(key_of(table, &given.flow));

	/* One that has been answered here knows better. */
	if (old && take(&old->lock)) {
		if (is_entry_of(old, given.slot, &given.flow) &&
		    !(old->flags & REPLIED))
			forget(old);
		release(&old->lock, true);
	}
	if (!old && !make_room(table, given.slot, clock_s()))
		return DROP_TABLE_FULL;
	return store_adopted(table, &given, port->generation, !old)
		       ? PASS
		       : DROP_TABLE_FULL;
}

/* Ends a connection, if it is there. The entry stays, so that no packet can
 * pick it up again.
 */
SEC("tc")
int end(struct __sk_buff *skb)
{
	struct adoption given;

	if (!GIVEN(skb, given))
		return false;

	struct table *table = table_of(given.slot);
	struct connection *entry =
		table ? entry_at(key_of(table, &given.flow)) : NULL;
	__u32 now_s = clock_s();

	if (!entry)
		return false;
	if (!take(&entry->lock))
		return -EAGAIN;

	bool is_live = is_entry_of(entry, given.slot, &given.flow) &&
		       !has_expired(entry, now_s);

	if (is_live) {
		entry->flags |= ENDED;
		entry->judged |= REVOKED;
		if (entry->expires_s < now_s + BRIEF_S)
			entry->expires_s = now_s + BRIEF_S;
	}
	release(&entry->lock, true);
	return is_live;
}

/* Says how a first packet would fare, and keeps no note. */
SEC("tc")
int ask(struct __sk_buff *skb)
{
	struct packet packet = {};
	struct question given;

	if (!GIVEN(skb, given))
		return DROP_MALFORMED;

	struct port *port = bpf_map_lookup_elem(&ports2, &given.slot);

	packet.flow = given.flow;
	packet.mac = given.mac;
	packet.direction = given.direction;
	packet.source_port = given.source_port;
	packet.destination_port = given.destination_port;
	if (!port || port->mode == MODE_CLOSED)
		return DROP_CLOSED;
	if (port->mode == MODE_OPEN)
		return PASS;

	enum verdict verdict = judge_sender(port, &packet, false);

	if (verdict == PASS &&
	    !allows(port, &packet.flow, packet.direction, ports_of(&packet)))
		return DROP_NO_RULE;
	return verdict;
}

/* Sweeps a port, or empties a closed one. Says whether there is more to do. */
SEC("tc")
int sweep(struct __sk_buff *skb)
{
	__u32 slot, now_s = clock_s();

	if (!GIVEN(skb, slot))
		return false;

	struct table *table = table_of(slot);
	struct usage *usage = usage_of(slot);

	if (!table || !usage)
		return false;
	usage->attended_s = now_s + ATTENDED_S;

	enum urge urge = table->per_port ? TIDY : PURGE;

	for (int i = 0; i < AGENT_STEPS; i++)
		if (sweep_each(usage, now_s, urge) == NOTHING_DUE)
			return false;
	return true;
}
