/* SPDX-License-Identifier: Apache-2.0 */
/* Follows an SCTP association by its verification tags: RFC 9260, 8.5. */
#pragma once

#include "transport.h"

/* An ABORT or a SHUTDOWN COMPLETE from an end that has forgotten its peer. */
#define TAG_IS_REFLECTED 1

INLINE bool ends_association(const struct packet *packet)
{
	return packet->chunk.type == SCTP_ABORT ||
	       packet->chunk.type == SCTP_SHUTDOWN_COMPLETE;
}

INLINE bool has_right_tag(struct sctp_tags *tags, const struct packet *packet,
			  __u8 direction)
{
	__u32 tag = packet->chunk.tag;

	if (packet->chunk.type == SCTP_INIT)
		return true;
	if (!tag)
		return false;
	if (ends_association(packet) && packet->chunk.flags & TAG_IS_REFLECTED)
		return tag == tags->used[!direction];
	/* A path that a heartbeat has opened learns them from its packets. */
	if (tag == tags->offered[direction] ||
	    !(tags->used[direction] | tags->offered[direction]))
		tags->used[direction] = tag;
	return tag == tags->used[direction];
}

INLINE bool take_tags(struct sctp_tags *tags, const struct packet *packet,
		      __u8 direction)
{
	if (!has_right_tag(tags, packet, direction))
		return false;
	if (packet->chunk.offered_tag)
		tags->offered[!direction] = packet->chunk.offered_tag;
	return true;
}

SEPARATE int follow_tags(struct sctp_tags *tags, const struct packet *packet)
{
	if (!tags || !packet)
		return false;
	return packet->direction == TO_GUEST
		       ? take_tags(tags, packet, TO_GUEST)
		       : take_tags(tags, packet, FROM_GUEST);
}
