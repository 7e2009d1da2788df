/* SPDX-License-Identifier: Apache-2.0 */
/* Judges a packet that has been read, in the order of stock's chains. */
#pragma once

#include "events.h"
#include "options.h"
#include "tracking.h"

/* What is left for the rules to decide, after the verdicts. */
enum { MAY_OPEN = VERDICTS, MAY_REOPEN, OPENS_NOTHING };

/* What no rule and no connection lets a guest send. */
INLINE enum verdict judge_sender(const struct port *port,
				 const struct packet *packet, bool is_checked)
{
	if (packet->direction == TO_GUEST)
		return PASS;
	if (!is_checked &&
	    !may_send(port, &packet->flow, packet->mac, ports_of(packet)))
		return DROP_SPOOFED;
	return is_from_server(packet) ? DROP_SERVER : PASS;
}

INLINE int judge_by_entry(const struct port *port, const struct packet *packet,
			  struct connection *entry)
{
	bool is_live = entry &&
		       is_entry_of(entry, packet->slot, &packet->flow) &&
		       !has_expired(entry, packet->now_s);
	bool is_known = is_live && is_allowed(port, entry, packet);
	__u64 owner = owner_of(packet->slot, packet->mac);
	enum verdict verdict =
		judge_sender(port, packet, is_known && entry->owner == owner);

	if (verdict != PASS)
		return verdict;
	if (!is_live)
		return entry ? MAY_REOPEN : MAY_OPEN;
	if (!is_known) {
		if (packet->flow.protocol != TCP ||
		    packet->segment.type != SEG_SYN) {
			stay_revoked(entry, packet);
			return DROP_NO_RULE;
		}
		/* A new connection may have the same ports. */
		if (!allows(port, &packet->flow, packet->direction,
			    ports_of(packet)))
			return DROP_NO_RULE;
	} else {
		if (packet->direction == FROM_GUEST)
			entry->owner = owner;

		enum outcome outcome = follow(entry, packet);

		if (outcome != REOPENS)
			return outcome == BELONGS ? PASS : OPENS_NOTHING;
	}
	forget(entry);
	return MAY_REOPEN;
}

SEPARATE int judge_by_table(const struct port *port, const struct table *table,
			    const struct packet *packet)
{
	if (!port || !table || !packet)
		return DROP_CLOSED;

	struct connection *entry = NULL;

	if (packet->role == ROLE_OPENS || packet->role == ROLE_FOLLOWS)
		entry = entry_at(key_of(table, &packet->flow));

	bool is_held = entry && take(&entry->lock);
	int found = judge_by_entry(port, packet, entry);

	if (entry)
		release(&entry->lock, is_held);
	return found;
}

INLINE enum verdict judge_packet(struct __sk_buff *skb, const struct port *port,
				 const struct table *table,
				 struct packet *packet)
{
	if (packet->option_bytes && packet->role != ROLE_NONE &&
	    !read_options(skb, &packet->segment, packet->at,
			  packet->option_bytes))
		return DROP_MALFORMED;

	int found = judge_by_table(port, table, packet);

	if (found < VERDICTS)
		return found;
	if (packet->role == ROLE_ERROR && is_related(skb, port, table, packet))
		return PASS;

	__u64 rule = allows(port, &packet->flow, packet->direction,
			    ports_of(packet));

	if (!rule)
		return DROP_NO_RULE;

	bool opens = found != OPENS_NOTHING && packet->role == ROLE_OPENS;

	if (opens && found == MAY_OPEN &&
	    !make_room(table, packet->slot, packet->now_s))
		return DROP_TABLE_FULL;
	if (opens && !open_connection(table, packet, found == MAY_OPEN, rule))
		return DROP_TABLE_FULL;
	/* What picks a connection up midway is also its first segment. */
	if (opens && packet->flow.protocol == TCP &&
	    packet->segment.type == SEG_ACK)
		judge_by_table(port, table, packet);
	if (note_use(port, packet, rule, opens))
		record(skb, packet->direction, PASS, rule & ~LOGGED);
	return PASS;
}
