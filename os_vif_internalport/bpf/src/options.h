/* SPDX-License-Identifier: Apache-2.0 */
/* Reads those of TCP's options that bear on its windows. */
#pragma once

#include "packet.h"

#define MAX_OPTION_BYTES 40
#define MAX_SCALE 14
#define SACK_BLOCK 8
/* Two bytes of padding and a timestamp: all that most segments have. */
#define TIMESTAMP_START 0x0101080a
#define TIMESTAMP_BYTES 12
#define COMMON_SYN_BYTES 20

enum option { LAST_OPTION, NO_OPTION, WINDOW_SCALE = 3, SACK_PERMITTED, SACK };

/* With room to spare, as the verifier cannot tell that an option fits. */
struct options {
	union {
		__u8 bytes[2 * MAX_OPTION_BYTES];
		__be32 words[COMMON_SYN_BYTES / sizeof(__be32)];
	};
};

INLINE void take_scale(struct segment *segment, __u8 scale)
{
	segment->offers |= OFFERS_SCALE;
	segment->scale = scale < MAX_SCALE ? scale : MAX_SCALE;
}

/* Linux's: the segment size, SACK, a timestamp, padding and the scale. */
INLINE bool take_common_syn(struct segment *segment, const __be32 *words,
			    __u32 length)
{
	if (length != COMMON_SYN_BYTES || bpf_ntohl(words[0]) >> 16 != 0x0204 ||
	    words[1] != bpf_htonl(0x0402080a) ||
	    bpf_ntohl(words[4]) >> 8 != 0x010303)
		return false;
	segment->offers = OFFERS_SACK;
	take_scale(segment, bpf_ntohl(words[4]));
	return true;
}

INLINE void take_sack(struct segment *segment, const __u8 *option, __u32 size)
{
	for (__u32 end = 2 + SACK_BLOCK; end <= MAX_OPTION_BYTES && end <= size;
	     end += SACK_BLOCK) {
		const __u8 *right = option + end - sizeof(__u32);
		__u32 edge = (__u32)right[0] << 24 | right[1] << 16 |
			     right[2] << 8 | right[3];

		if ((__s32)(segment->sack - edge) < 0)
			segment->sack = edge;
	}
}

/* Returns where the next one starts, or 0 if none does. */
SEPARATE int take_option(struct segment *segment, const struct options *options,
			 __u64 at, __u32 length)
{
	if (!segment || !options || at >= MAX_OPTION_BYTES)
		return 0;

	const __u8 *option = options->bytes + at;
	__u32 kind = option[0], size = option[1];

	if (kind == NO_OPTION)
		return at + 1;
	if (kind == LAST_OPTION || size < 2 || at + size > length)
		return 0;
	if (kind == SACK_PERMITTED && size == 2) {
		segment->offers |= OFFERS_SACK;
	} else if (kind == WINDOW_SCALE && size == 3) {
		take_scale(segment, option[2]);
	} else if (kind == SACK && size % SACK_BLOCK == 2) {
		take_sack(segment, option, size);
	}
	return at + size;
}

SEPARATE int read_options(struct __sk_buff *skb, struct segment *segment,
			  __u32 start, __u32 length)
{
	struct options options __attribute__((aligned(8))) = {};
	__u64 last = length - 1;
	__u32 at = 0;

	/* Linux 5.15 learns nothing of a number from its not being 0. */
	barrier_var(last);
	if (!segment || last >= MAX_OPTION_BYTES ||
	    bpf_skb_load_bytes(skb, start, &options, last + 1))
		return false;
	if (take_common_syn(segment, options.words, length))
		return true;
	for (int i = 0; i < MAX_OPTION_BYTES; i++) {
		at = take_option(segment, &options, at, length);
		if (!at || at >= length)
			break;
	}
	return true;
}

/* The same, but the usual ones are read in place. */
INLINE bool read_options_at(struct __sk_buff *skb, struct packet *packet,
			    const __be32 *words, const void *end)
{
	__u32 length = packet->option_bytes;

	if (length == TIMESTAMP_BYTES && (void *)(words + 1) <= end &&
	    *words == bpf_htonl(TIMESTAMP_START))
		return true;
	if (!length || ((void *)words + COMMON_SYN_BYTES <= end &&
			take_common_syn(&packet->segment, words, length)))
		return true;

	/* A copy, so that the fast path's packet stays in registers. */
	struct segment segment = packet->segment;

	if (!read_options(skb, &segment, packet->at, length))
		return false;
	packet->segment = segment;
	return true;
}
