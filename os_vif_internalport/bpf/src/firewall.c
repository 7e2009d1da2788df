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
#include <linux/pkt_cls.h>

#include "fast_path.h"
#include "fragments.h"
#include "judge.h"
#include "trunk.h"

/* No helper that is reserved for the GPL is called. */
char licence[] SEC("license") = "Apache-2.0";

#define NS_PER_S 1000000000
#define LOOPBACK 1
#define GO_ON TC_ACT_UNSPEC

struct ethernet {
	/* The first bit on the wire, of either address, says multicast. */
	__u64 destination, source;
	__u64 type;
};

INLINE bool read_ethernet(struct __sk_buff *skb, struct ethernet *ethernet)
{
	const __u16 *frame = (void *)(long)skb->data;

	if ((void *)frame + ETH_HLEN > (void *)(long)skb->data_end)
		return false;
	ethernet->destination = frame[0];
	ethernet->source =
		frame[3] | (__u64)frame[4] << 16 | (__u64)frame[5] << 32;
	ethernet->type = frame[6];
	return ethernet->source && !(ethernet->source & 1);
}

INLINE bool is_ip(const struct ethernet *ethernet)
{
	return ethernet->type == bpf_htons(ETH_P_IP) ||
	       ethernet->type == bpf_htons(ETH_P_IPV6);
}

/* The bridge has rules of its own for everything else. */
INLINE bool may_skip_bridge(struct __sk_buff *skb,
			    const struct ethernet *ethernet,
			    const struct port *port)
{
	return is_ip(ethernet) && !(ethernet->destination & 1) &&
	       !skb->vlan_present &&
	       (skb->len <= port->max_frame || skb->gso_size);
}

/* The full path, for whatever the fast one does not pass. */
SEPARATE int judge_frame(struct __sk_buff *skb, const struct port *port,
			 __u32 now_s, __u32 direction, __u32 finding)
{
	struct ethernet ethernet;

	if (!port || !read_ethernet(skb, &ethernet))
		return DROP_MALFORMED;

	struct packet packet =
		begin_packet(skb, port, ethernet.source, now_s, direction);
	__u16 type = bpf_ntohs(ethernet.type);
	__u8 mode = ONCE(port->mode);

	/* As under the guard, ARP is left to the agent's flows. */
	if (mode == MODE_CLOSED && type != ETH_P_ARP)
		return DROP_CLOSED;
	if (!is_ip(&ethernet))
		return mode != MODE_OPEN && is_tag(ethernet.type)
			       ? DROP_MALFORMED
			       : PASS;
	if (!(type == ETH_P_IP ? read_ipv4(skb, &packet)
			       : read_ipv6(skb, &packet)))
		return DROP_MALFORMED;
	if (mode == MODE_OPEN)
		return PASS;
	if (!read_transport(skb, &packet))
		return DROP_MALFORMED;

	struct table *table = table_of(packet.slot);

	if (!table)
		return DROP_CLOSED;
	if (packet.role == ROLE_LATER_FRAGMENT)
		return judge_later_fragment(port, table, &packet);
	if (mode != MODE_STATEFUL || finding == IS_INVALID)
		packet.role = ROLE_NONE;

	enum verdict verdict = judge_packet(skb, port, table, &packet);

	return packet.is_fragment ? note_first_fragment(table, &packet, verdict)
				  : verdict;
}

INLINE int drop(struct __sk_buff *skb, enum direction direction, __u32 now_s,
		__u64 verdict)
{
	__u32 slot = skb->tc_classid;
	struct drops *drops = bpf_map_lookup_elem(&drops2, &slot);

	barrier_var(verdict);
	if (drops && verdict < VERDICTS)
		__sync_fetch_and_add(&drops->by_verdict[verdict], 1);
	if (is_followed(slot * EVENT_KINDS + EVENT_DROP, now_s))
		record(skb, direction, verdict, 0);
	return TC_ACT_SHOT;
}

/*
 * A frame that a tool gives to an attached program seems to come from the
 * loopback device. It has the slot in the last two bytes of its destination.
 * It is judged as a first packet, leaves no trace, and gets the verdict.
 */
INLINE int probe(struct __sk_buff *skb, enum direction direction)
{
	__u16 given;

	if (bpf_skb_load_bytes(skb, ETH_ALEN - sizeof(given), &given,
			       sizeof(given)))
		return DROP_MALFORMED;

	__u32 slot = given;

	skb->tc_classid = slot;
	return judge_frame(skb, bpf_map_lookup_elem(&ports2, &slot), PROBE_S,
			   direction, IS_INVALID);
}

INLINE int filter(struct __sk_buff *skb, enum direction direction)
{
	__u32 first = 0, slot = skb->tc_classid;
	struct host *host = bpf_map_lookup_elem(&host2, &first);
	struct port *port = bpf_map_lookup_elem(&ports2, &slot);
	struct ethernet ethernet;

	/* The slot may have gone to another device. */
	if (!host || !port || port->qvb != skb->ifindex)
		return skb->ifindex == LOOPBACK ? probe(skb, direction)
						: TC_ACT_SHOT;

	__u64 now_ns = bpf_ktime_get_coarse_ns();
	__u32 now_s = now_ns / NS_PER_S;

	if (!read_ethernet(skb, &ethernet))
		return drop(skb, direction, now_s, DROP_MALFORMED);
	if (skb->vlan_present) {
		slot = slot_by_tag(skb, port, ethernet.type);
		port = bpf_map_lookup_elem(&ports2, &slot);
		if (!port)
			return drop(skb, direction, now_s, DROP_VLAN);
		skb->tc_classid = slot;
	}

	enum finding finding =
		direction == TO_GUEST
			? try_to_guest(skb, port, ethernet.type, now_s)
			: try_from_guest(skb, port, ethernet.source,
					 ethernet.type, now_s);

	if (finding != PASSES) {
		enum verdict verdict =
			judge_frame(skb, port, now_s, direction, finding);

		/* What came in by no device is the host's own. */
		if (verdict != PASS)
			return drop(skb, direction, now_s,
				    direction == FROM_GUEST &&
						    !skb->ingress_ifindex
					    ? DROP_HOST
					    : verdict);
	}
	if (direction == TO_GUEST && port->tap && now_ns < host->heartbeat_ns &&
	    may_skip_bridge(skb, &ethernet, port))
		return bpf_redirect(port->tap, 0);
	return GO_ON;
}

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
	__u32 first = 0, slot = skb->tc_classid;
	struct host *host = bpf_map_lookup_elem(&host2, &first);
	struct port *port = bpf_map_lookup_elem(&ports2, &slot);
	struct ethernet ethernet;

	if (host && port && port->tap == skb->ifindex &&
	    read_ethernet(skb, &ethernet) &&
	    may_skip_bridge(skb, &ethernet, port) &&
	    bpf_ktime_get_coarse_ns() < host->heartbeat_ns)
		return bpf_redirect(port->qvb, 0);
	return GO_ON;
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
