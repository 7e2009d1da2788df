/* SPDX-License-Identifier: Apache-2.0 */
/* Reads as much of a frame as tells its route. The firewall checks the rest. */
#pragma once

#include "../filter.h"
#include "route.h"

#define MAC_MASK ((1ULL << MAC_BITS) - 1)
#define HAS_VLAN (1 << 16)
#define VXLAN_BYTES 50
#define VXLAN_HAS_VNI 0x08000000
#define DONT_FRAGMENT 0x4000
/* Of a frame's third word: IPv4's length and id, or IPv6's length. */
#define VARYING_4 0x00000000ffffffffULL
#define VARYING_6 0x00000000ffff0000ULL

/* What differs from one packet of a route to the next. */
struct sample {
	/* What the head leaves out, and the two bytes that follow it. */
	__u32 varying;
	__u16 checksum;
	/* Neither SYN, FIN nor RST. */
	bool is_plain;
	bool is_gso;
	/* Of the frame, or of each segment that it will be cut into. */
	__u32 size;
	/* Ethernet's, which a router would cut off. */
	__u32 padding;
	/* Set once it may take a route. */
	__u32 now_s, unused;
};

struct sight {
	struct tuple tuple;
	struct head head;
	struct sample sample;
};

/* Left to itself, clang keeps these as numbers, which the verifier refuses. */
#define POINTER(skb, field)                                                  \
	({                                                                   \
		const void *pointer;                                         \
		asm volatile("%0 = *(u32 *)(%1 + %2)"                        \
			     : "=r"(pointer)                                 \
			     : "r"(skb), "i"(__builtin_offsetof(             \
						 struct __sk_buff, field))); \
		pointer;                                                     \
	})

/* Returns the frame, with so many bytes in one piece. A card may split it. */
INLINE const void *reach(struct __sk_buff *skb, __u32 bytes)
{
	const void *frame = POINTER(skb, data);

	if (__builtin_expect(frame + bytes <= POINTER(skb, data_end), true))
		return frame;
	if (bpf_skb_pull_data(skb, bytes))
		return NULL;
	frame = POINTER(skb, data);
	return frame + bytes <= POINTER(skb, data_end) ? frame : NULL;
}

INLINE __u32 transport_at(__u8 version)
{
	return ETH_HLEN +
	       (version == 4 ? sizeof(struct ipv4) : sizeof(struct ipv6));
}

INLINE bool see_tuple_in(struct __sk_buff *skb, __u32 at, struct tuple *tuple,
			 __u8 version)
{
	__u32 start = transport_at(version);
	const void *frame = reach(skb, at + start + sizeof(struct udp));

	if (!frame)
		return false;
	frame += at;

	const struct ipv4 *ip = frame + ETH_HLEN;
	const struct ipv6 *ip6 = frame + ETH_HLEN;
	const word *addresses =
		version == 4 ? (void *)&ip->source : (void *)ip6->source;

	if (version == 4 && (ip->version_and_words != 0x45 ||
			     ip->fragment & ~bpf_htons(DONT_FRAGMENT)))
		return false;
	for (int i = 0; i < 4; i++)
		tuple->addresses[i] = version == 6 || !i ? addresses[i] : 0;
	tuple->ports = *(const ipv4_word *)(frame + start);
	tuple->protocol = version == 4 ? ip->protocol : ip6->next;
	tuple->version = version;
	tuple->unused = 0;
	return tuple->protocol == UDP || tuple->protocol == TCP;
}

INLINE __u32 frame_at(enum door door)
{
	return door == WRAPPED ? VXLAN_BYTES : 0;
}

/* Takes whole TCP or UDP, straight after IP. */
INLINE bool see_tuple(struct __sk_buff *skb, enum door door,
		      struct tuple *tuple)
{
	__u32 at = frame_at(door);
	const void *frame = reach(skb, at + ETH_HLEN);

	if (!frame)
		return false;

	__be16 type = *(const __be16 *)(frame + at + 2 * ETH_ALEN);

	if (type == bpf_htons(ETH_P_IP))
		return see_tuple_in(skb, at, tuple, 4);
	return type == bpf_htons(ETH_P_IPV6) && see_tuple_in(skb, at, tuple, 6);
}

INLINE bool see_rest_in(struct __sk_buff *skb, __u32 at, struct sight *sight,
			__u8 version, __u8 protocol)
{
	__u32 start = transport_at(version);
	__u32 headers = start + (protocol == TCP ? sizeof(struct tcp)
						 : sizeof(struct udp));
	const void *frame = reach(skb, at + headers);

	if (!frame)
		return false;
	frame += at;

	const word *words = frame;
	const struct ipv4 *ip = frame + ETH_HLEN;
	const struct ipv6 *ip6 = frame + ETH_HLEN;
	const struct tcp *tcp = frame + start;
	__u64 varying = version == 4 ? VARYING_4 : VARYING_6;
	__u32 length = skb->len - at, segment = skb->gso_size;

	sight->head =
		(struct head){ { words[0], words[1], words[2] & ~varying } };
	sight->sample.varying = words[2] & varying;
	sight->sample.checksum = ip->checksum;
	sight->sample.padding =
		length - (version == 4 ? ETH_HLEN + bpf_ntohs(ip->length)
				       : start + bpf_ntohs(ip6->length));
	sight->sample.is_plain =
		protocol == UDP || !(tcp->flags & (SYN | FIN | RST));
	if (protocol == TCP)
		headers = start + 4 * (tcp->words >> 4);
	sight->sample.is_gso = segment;
	sight->sample.size = segment ? headers + segment : length;
	return true;
}

/* All but the tuple. Each of the four cases is compiled for itself. */
INLINE bool see_rest(struct __sk_buff *skb, enum door door, struct sight *sight)
{
	__u32 at = frame_at(door);
	bool is_tcp = sight->tuple.protocol == TCP;

	if (sight->tuple.version == 4)
		return is_tcp ? see_rest_in(skb, at, sight, 4, TCP)
			      : see_rest_in(skb, at, sight, 4, UDP);
	return is_tcp ? see_rest_in(skb, at, sight, 6, TCP)
		      : see_rest_in(skb, at, sight, 6, UDP);
}

struct vxlan {
	struct ipv4 ip;
	struct udp udp;
	__be32 flags, vni;
};

INLINE __u64 sum_of_ipv4(const struct ipv4 *ip)
{
	__u64 sum = 0;

	for (int i = 0; i < 5; i++)
		sum += ((const ipv4_word *)ip)[i];
	return sum;
}

/* Whole, over IPv4, and without a checksum that we would have to keep. */
INLINE const word *as_vxlan(struct __sk_buff *skb)
{
	const void *frame = reach(skb, ETH_HLEN + sizeof(struct ipv4));
	const struct vxlan *outer = frame + ETH_HLEN;

	if (!frame || skb->protocol != bpf_htons(ETH_P_IP) ||
	    outer->ip.protocol != UDP ||
	    !(frame = reach(skb, sizeof(struct wrapper))))
		return NULL;
	outer = frame + ETH_HLEN;

	__u32 length = skb->len - ETH_HLEN;

	if (outer->flags != bpf_htonl(VXLAN_HAS_VNI) || outer->udp.checksum ||
	    outer->ip.version_and_words != 0x45 ||
	    outer->ip.fragment != bpf_htons(DONT_FRAGMENT) ||
	    bpf_ntohs(outer->ip.length) != length ||
	    bpf_ntohs(outer->udp.length) != length - sizeof(struct ipv4))
		return NULL;
	return frame;
}

/* Less IP's length, id and checksum, and UDP's length. */
INLINE __u64 wrapper_word(const word *frame, int i)
{
	return frame[i] & ~(i == 2   ? VARYING_4
			    : i == 3 ? 0xffffULL
			    : i == 4 ? 0xffffULL << 48
				     : 0);
}

INLINE __u32 vlan_of(struct __sk_buff *skb)
{
	return skb->vlan_present ? skb->vlan_tci | HAS_VLAN : 0;
}

INLINE bool has_foreign_tag(struct __sk_buff *skb)
{
	return skb->vlan_present && skb->vlan_proto != bpf_htons(ETH_P_8021Q);
}

INLINE __u64 destination_mac(const struct head *head)
{
	return head->words[0] & MAC_MASK;
}

INLINE __u64 source_mac(const struct head *head)
{
	return (head->words[0] >> MAC_BITS | head->words[1] << 16) & MAC_MASK;
}

INLINE __be16 type_of(const struct head *head)
{
	return head->words[1] >> 32;
}

INLINE __u8 hops_of(const struct head *head, __u8 version)
{
	return head->words[2] >> (version == 4 ? 48 : 40);
}

INLINE bool are_same(const void *one, const void *other, __u32 bytes)
{
	return !difference(one, other, bytes);
}

/* Returns that connection's route, locked. */
INLINE struct route *take_route(__u32 origin, const struct tuple *tuple)
{
	__u32 hash = hash_tuple(tuple), key = route_key(origin, hash);
	const __u16 *digest = digest_at(origin, hash);

	if (!digest || *digest != (__u16)hash)
		return NULL;

	struct route *route = bpf_map_lookup_elem(&routes, &key);

	if (!route || !take(&route->lock))
		return NULL;
	if (are_same(&route->tuple, tuple, sizeof(*tuple)))
		return route;
	release(&route->lock, true);
	return NULL;
}

/* A sum of 16-bit words with the carries added in, as IP's checksum has it. */
INLINE __u16 fold(__u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}
