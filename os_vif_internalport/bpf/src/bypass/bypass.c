// SPDX-License-Identifier: Apache-2.0
/*
 * Lets established connections skip Open vSwitch.
 *
 * Once a period, a packet of each goes the slow way as a probe. If it comes out
 * exactly once, the period's other packets get the same treatment at once. Both
 * ports' firewalls judge each of them. So nothing is configured, and nothing is
 * believed for longer than a period.
 *
 * These programs work on the maps of firewall.c, and the first two take the
 * place of their namesakes there.
 */
#include "leaving.h"

INLINE int unless_slow(int action)
{
	return action == SLOW ? GO_ON : action;
}

SEC("tc")
int tap_ingress(struct __sk_buff *skb)
{
	__u64 now_ns = bpf_ktime_get_coarse_ns();
	const struct port *port = find_shortcut(skb, now_ns);

	/* A container could forge a tag. */
	skb->tc_index = 0;
	if (!port)
		return GO_ON;

	int action =
		enter(skb, TAP, 2 * skb->tc_classid + FROM_GUEST, port, now_ns);

	return action == SLOW ? bpf_redirect(port->qvb, 0) : action;
}

/* Inlined, its stack would be beneath the firewall's deepest calls. */
static SEPARATE int leave_for_tap(struct __sk_buff *skb)
{
	leave(skb, TAP);
	return 0;
}

SEC("tc")
int qvb_ingress(struct __sk_buff *skb)
{
	if (is_tagged(skb))
		leave_for_tap(skb);
	return filter(skb, TO_GUEST);
}

/* On a port of a provider's bridge. */
SEC("tc")
int card_ingress(struct __sk_buff *skb)
{
	const word *frame = reach(skb, ETH_HLEN);

	if (!frame || has_foreign_tag(skb))
		return GO_ON;
	return unless_slow(
		enter_for(skb, CARD, *frame, vlan_of(skb) & VLAN_ID));
}

SEC("tc")
int card_egress(struct __sk_buff *skb)
{
	if (is_tagged(skb))
		leave(skb, CARD);
	return GO_ON;
}

/* On the device that has the tunnels' address. */
SEC("tc")
int vtep_ingress(struct __sk_buff *skb)
{
	const void *frame = as_vxlan(skb);
	const struct vxlan *outer = frame + ETH_HLEN;

	if (!frame || skb->vlan_present || sum_of_ipv4(&outer->ip) % 0xffff)
		return GO_ON;
	return unless_slow(enter_for(skb, WRAPPED, *(const word *)(outer + 1),
				     bpf_ntohl(outer->vni) >> 8));
}

SEC("tc")
int vtep_egress(struct __sk_buff *skb)
{
	if (is_tagged(skb))
		leave(skb, WRAPPED);
	return GO_ON;
}

/*
 * On the kernel's VXLAN device. A segment of GSO that a program has unwrapped
 * stays marked as a tunnel's, and would be cut up in software.
 */
SEC("tc")
int tunnel_ingress(struct __sk_buff *skb)
{
	__u32 tag = skb->tc_index;

	if (!is_tagged(skb) || !(tag & VOUCHED))
		return GO_ON;
	skb->tc_index = 0;
	return unless_slow(enter(skb, TUNNEL, tag & ORIGIN_MASK, NULL, 0));
}
