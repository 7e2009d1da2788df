/* SPDX-License-Identifier: Apache-2.0 */
/* Reads IPv4 and IPv6, and refuses what br_netfilter refuses. */
#pragma once

#include "packet.h"

#define MAX_EXTENSIONS 8
#define MAX_HOP_OPTIONS 16
#define OPTION_PAD1 0
#define OPTION_JUMBO 0xc2

struct ipv4 {
	__u8 version_and_words, service;
	__be16 length, id, fragment;
	__u8 ttl, protocol;
	__be16 checksum;
	__u32 source, destination;
};

typedef __u32 __attribute__((may_alias)) ipv4_word;

struct ipv6 {
	__u8 version, label[3];
	__be16 length;
	__u8 next, hops;
	__u32 source[4], destination[4];
};

struct extension {
	__u8 next, length;
	__be16 fragment;
	__u32 id;
};

SEPARATE int sum_of_options(struct __sk_buff *skb, __u32 at, __u32 words)
{
	__u32 sum = 0;

	for (__u32 i = 5; i < 15 && i < words; i++) {
		__u16 halves[2] = {};

		bpf_skb_load_bytes(skb, at + 4 * i, halves, sizeof(halves));
		sum += halves[0] + halves[1];
	}
	return sum;
}

INLINE bool take_ipv4(struct __sk_buff *skb, struct packet *packet,
		      const struct ipv4 *ip)
{
	__u32 words = ip->version_and_words & 15;

	if (ip->version_and_words >> 4 != 4 || words < 5)
		return false;
	if (!packet->is_quoted) {
		__u32 length = bpf_ntohs(ip->length);
		__u64 sum = 0;

		/* The length of a segment of over 64 KiB does not fit. */
		if (!length && skb->gso_size)
			length = packet->end - packet->at;
		if (length < 4 * words || packet->at + length > packet->end)
			return false;
		packet->end = packet->at + length;
		for (int i = 0; i < 5; i++)
			sum += ((const ipv4_word *)ip)[i];
		if (words > 5)
			sum += (__u32)sum_of_options(skb, packet->at, words);
		if (sum % 0xffff)
			return false;
	}
	packet->at += 4 * words;
	packet->flow.version = 4;
	packet->flow.protocol = ip->protocol;
	if (packet->direction == FROM_GUEST) {
		packet->flow.local[0] = ip->source;
		packet->flow.remote[0] = ip->destination;
	} else {
		packet->flow.local[0] = ip->destination;
		packet->flow.remote[0] = ip->source;
	}
	if (ip->fragment & bpf_htons(0x3fff)) {
		packet->is_fragment = true;
		packet->datagram_id = ip->id | ip->protocol << 16;
		packet->fragment_at = packet->at;
		packet->fragment_offset =
			8 * (bpf_ntohs(ip->fragment) & 0x1fff);
	}
	return packet->at <= packet->end;
}

SEPARATE int read_ipv4(struct __sk_buff *skb, struct packet *packet)
{
	struct ipv4 ip;

	return packet && READ(skb, packet, ip) && take_ipv4(skb, packet, &ip);
}

/* The options have to fill their header exactly. */
SEPARATE int has_sound_hop_options(struct __sk_buff *skb, __u32 at, __u32 end)
{
	__u8 option[2];

	if (bpf_skb_load_bytes(skb, at, option, sizeof(option)))
		return false;

	__u32 stop = at + 8 * (option[1] + 1);

	if (stop > end)
		return false;
	at += 2;
	for (int i = 0; i < MAX_HOP_OPTIONS && at < stop; i++) {
		if (bpf_skb_load_bytes(skb, at, option, 1))
			return false;
		if (option[0] == OPTION_PAD1) {
			at++;
			continue;
		}
		if (bpf_skb_load_bytes(skb, at, option, sizeof(option)) ||
		    (option[0] == OPTION_JUMBO && !skb->gso_size))
			return false;
		at += 2 + option[1];
	}
	return at == stop;
}

INLINE bool take_ipv6(struct __sk_buff *skb, struct packet *packet,
		      const struct ipv6 *ip)
{
	if (ip->version >> 4 != 6)
		return false;
	packet->at += sizeof(*ip);
	if (!packet->is_quoted) {
		__u32 length = bpf_ntohs(ip->length);

		if (packet->at + length > packet->end)
			return false;
		if (length || !skb->gso_size)
			packet->end = packet->at + length;
		if (ip->next == HOP_BY_HOP &&
		    !has_sound_hop_options(skb, packet->at, packet->end))
			return false;
	}
	packet->flow.version = 6;
	packet->flow.protocol = ip->next;
	if (packet->direction == FROM_GUEST) {
		__builtin_memcpy(packet->flow.local, ip->source, 16);
		__builtin_memcpy(packet->flow.remote, ip->destination, 16);
	} else {
		__builtin_memcpy(packet->flow.local, ip->destination, 16);
		__builtin_memcpy(packet->flow.remote, ip->source, 16);
	}
	return true;
}

SEPARATE int read_ipv6(struct __sk_buff *skb, struct packet *packet)
{
	struct ipv6 ip;

	return packet && READ(skb, packet, ip) && take_ipv6(skb, packet, &ip);
}

INLINE bool is_extension(__u8 protocol)
{
	return protocol == HOP_BY_HOP || protocol == ROUTING ||
	       protocol == FRAGMENT || protocol == AUTHENTICATION ||
	       protocol == DESTINATION_OPTIONS;
}

SEPARATE int skip_extension(struct __sk_buff *skb, struct packet *packet)
{
	struct extension header;

	if (!packet || !READ(skb, packet, header))
		return false;
	if (packet->flow.protocol == FRAGMENT) {
		if (packet->fragment_at)
			return false;
		packet->at += sizeof(header);
		packet->is_fragment = !!(header.fragment & bpf_htons(0xfff9));
		packet->datagram_id = header.id;
		packet->fragment_at = packet->at;
		packet->fragment_offset = bpf_ntohs(header.fragment) & 0xfff8;
	} else if (packet->flow.protocol == AUTHENTICATION) {
		packet->at += 4 * (header.length + 2);
		packet->flow.has_ah = true;
	} else {
		packet->at += 8 * (header.length + 1);
	}
	packet->flow.protocol = header.next;
	return packet->at <= packet->end;
}

INLINE bool skip_extensions(struct __sk_buff *skb, struct packet *packet)
{
	if (packet->flow.version == 4)
		return true;
	for (int skipped = 0; skipped <= MAX_EXTENSIONS; skipped++) {
		if (!is_extension(packet->flow.protocol) ||
		    packet->fragment_offset)
			return true;
		if (!skip_extension(skb, packet))
			break;
	}
	return false;
}
