// SPDX-License-Identifier: Apache-2.0
/*
 * Security groups for a hybrid port:  tap - qbr - qvb
 *
 * Both hooks of qvb judge, so it does not matter how a frame gets there. The
 * rest only saves time: while the agent renews its lease, plain unicast frames
 * go straight between tap and qvb.
 *
 * A filter's class id is its port's slot in the maps.
 */
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include "usual.h"

/* No helper that is reserved for the GPL is called. */
char licence[] SEC("license") = "Apache-2.0";

#define NS_PER_S 1000000000
#define VLAN_ID 0xfff
#define GO_ON TC_ACT_UNSPEC

struct ethernet {
	/* The first bit on the wire, of either address, says multicast. */
	__u64 destination, source;
	__be16 type;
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

/* In the order of stock's chains. */
SEPARATE int judge_packet(struct __sk_buff *skb, const struct port *port,
			  const struct packet *packet)
{
	if (!port || !packet)
		return DROP_CLOSED;

	bool is_stateful = port->mode == MODE_STATEFUL;
	struct connection *entry = NULL;

	if (is_stateful &&
	    (packet->role == ROLE_OPENS || packet->role == ROLE_FOLLOWS))
		entry = find(port, packet->slot, &packet->flow);

	bool is_known = is_valid(port, entry, packet);

	if (packet->way == FROM_GUEST) {
		if (!is_known || entry->sender != sender_of(packet)) {
			if (!may_send(port, &packet->flow, packet->mac,
				      ports_of(packet)))
				return DROP_SPOOFED;
			if (is_known)
				entry->sender = sender_of(packet);
		}
		if (is_from_server(packet))
			return DROP_SERVER;
	}
	if (is_known) {
		enum outcome outcome = follow(entry, packet);

		if (outcome == BELONGS)
			return PASS;
		if (outcome == REOPENS) {
			forget(entry);
			is_known = false;
		}
	}
	if (is_stateful && packet->role == ROLE_ERROR &&
	    is_related(skb, port, packet))
		return PASS;
	if (!allows(port, &packet->flow, packet->way, ports_of(packet)))
		return DROP_NO_RULE;
	if (is_stateful && !is_known && packet->role == ROLE_OPENS &&
	    !open_connection(port, packet, entry))
		return DROP_TABLE_FULL;
	return PASS;
}

INLINE enum verdict judge_frame(struct __sk_buff *skb,
				const struct ethernet *ethernet,
				const struct port *port, struct packet *packet)
{
	__u16 type = bpf_ntohs(ethernet->type);
	__u8 mode = ONCE(port->mode);
	/* Open vSwitch takes a tag of VLAN 0 for none, so it hides nothing. */
	bool is_tagged = skb->vlan_present && skb->vlan_tci & VLAN_ID;

	/* As under the guard, ARP is left to the agent's flows. */
	if (mode == MODE_CLOSED && (is_tagged || type != ETH_P_ARP))
		return DROP_CLOSED;
	if (is_tagged)
		return PASS;
	if (!is_ip(ethernet))
		return mode != MODE_OPEN && (type == ETH_P_8021Q ||
					     type == ETH_P_8021AD)
			       ? DROP_MALFORMED
			       : PASS;
	if (!(type == ETH_P_IP ? read_ipv4(skb, packet)
			       : read_ipv6(skb, packet)))
		return DROP_MALFORMED;
	if (mode == MODE_OPEN)
		return PASS;
	if (!read_transport(skb, packet))
		return DROP_MALFORMED;
	if (packet->role == ROLE_LATER_FRAGMENT)
		return is_expected_fragment(port, packet) ? PASS
							  : DROP_FRAGMENT;

	enum verdict verdict = judge_packet(skb, port, packet);

	if (verdict == PASS && packet->is_fragment &&
	    !expect_fragments(port, packet))
		return DROP_TABLE_FULL;
	return verdict;
}

INLINE int drop(__u32 slot, __u64 verdict)
{
	struct drops *drops = bpf_map_lookup_elem(&drops2, &slot);

	barrier_var(verdict);
	if (drops && verdict < VERDICTS)
		__sync_fetch_and_add(&drops->by_verdict[verdict], 1);
	return TC_ACT_SHOT;
}

INLINE int filter(struct __sk_buff *skb, enum way way)
{
	__u32 first = 0, slot = skb->tc_classid;
	struct host *host = bpf_map_lookup_elem(&host2, &first);
	struct port *port = bpf_map_lookup_elem(&ports2, &slot);
	struct ethernet ethernet;

	/* The slot may have gone to another device. */
	if (!host || !port || port->qvb != skb->ifindex)
		return TC_ACT_SHOT;
	if (!read_ethernet(skb, &ethernet))
		return drop(slot, DROP_MALFORMED);

	__u64 now_ns = bpf_ktime_get_coarse_ns();
	/* The generation is read before the rules, and written after them. */
	struct packet packet = {
		.mac = ethernet.source,
		.at = ETH_HLEN,
		.end = skb->len,
		.way = way,
		.slot = slot,
		.now_s = now_ns / NS_PER_S,
		.generation = ONCE(port->generation),
	};
	bool has_passed =
		way == TO_GUEST
			? is_usual_to_guest(skb, port, &packet, ethernet.type)
			: is_usual_from_guest(skb, port, &packet,
					      ethernet.type);

	if (!has_passed) {
		enum verdict verdict =
			judge_frame(skb, &ethernet, port, &packet);

		if (verdict != PASS)
			return drop(slot, verdict);
	}
	if (way == TO_GUEST && port->tap && now_ns < host->lease_ns &&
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
	    bpf_ktime_get_coarse_ns() < host->lease_ns)
		return bpf_redirect(port->qvb, 0);
	return GO_ON;
}

/* What the bridge hands up to the host, or takes from it, meets no qvb. */
SEC("tc")
int qbr_either(struct __sk_buff *skb)
{
	return TC_ACT_SHOT;
}

/* Attached to nothing: the agent runs it on each connection of conntrack's. */
SEC("tc")
int adopt(struct __sk_buff *skb)
{
	struct {
		struct connection connection;
		__u32 slot;
	} given;

	if (bpf_skb_load_bytes(skb, ETH_HLEN, &given, sizeof(given)))
		return DROP_MALFORMED;

	struct port *port = bpf_map_lookup_elem(&ports2, &given.slot);

	if (!port)
		return DROP_CLOSED;

	struct connection *old = find(port, given.slot, &given.connection.flow);

	if (old && old->flags & REPLIED && !old->has_ended &&
	    !has_expired(old, given.connection.seen_s))
		return PASS;
	return store(port, given.slot, &given.connection, old)
		       ? PASS
		       : DROP_TABLE_FULL;
}

/* Attached to nothing: says how a first packet would fare, and keeps no note.
 */
SEC("tc")
int ask(struct __sk_buff *skb)
{
	struct packet packet = { .role = ROLE_NONE };
	/* After the flow, which is read in place: the stack has no more room.
	 */
	struct {
		__u64 mac;
		__u32 slot, way;
		__u16 source_port, destination_port;
	} given;

	if (bpf_skb_load_bytes(skb, ETH_HLEN, &packet.flow,
			       sizeof(packet.flow)) ||
	    bpf_skb_load_bytes(skb, ETH_HLEN + sizeof(packet.flow), &given,
			       sizeof(given)))
		return DROP_MALFORMED;

	struct port *port = bpf_map_lookup_elem(&ports2, &given.slot);

	packet.mac = given.mac;
	packet.way = given.way;
	packet.source_port = given.source_port;
	packet.destination_port = given.destination_port;
	if (!port || port->mode == MODE_CLOSED)
		return DROP_CLOSED;
	return port->mode == MODE_OPEN ? PASS
				       : judge_packet(skb, port, &packet);
}
