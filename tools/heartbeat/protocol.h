/*
 * The harness's messages. Pings are binary; what passes to and from the monitor is JSON. Each is a
 * message's front segment. A decoder returns 0, -EBADMSG or -ENOMEM, and trusts nothing.
 */
#ifndef TOOLS_HEARTBEAT_PROTOCOL_H
#define TOOLS_HEARTBEAT_PROTOCOL_H

#include <jansson.h>

#include "heartbeat/failure.h"
#include "heartbeat/map.h"

enum heartbeat_message {
	/* Between OSDs: a struct ping. */
	MSG_PING = 0x4801,
	MSG_PING_REPLY,
	MSG_YOU_DIED,
	/* To the monitor, first on each link: a struct hello. It answers with the map. */
	MSG_HELLO,
	/* To the monitor, with no body. The tid is the sender's epoch. */
	MSG_BOOT,
	MSG_GOODBYE,
	/* To the monitor: every failure that the sender sees at present. */
	MSG_FAILURES,
	MSG_MAP,
	/* Asks an OSD to echo the tid, which is the nonce of another that claims its id. */
	MSG_PROBE,
	/* To the claimant, once the probe has come back: the holder's struct osd_info. */
	MSG_ID_TAKEN,
};

#define PING_SIZE 24

struct ping {
	int from;
	uint32_t epoch;
	/* The sender's front nonce. */
	uint64_t nonce;
	/* By the clock of whoever sent the ping, in nanoseconds. A reply repeats it. */
	uint64_t stamp;
};

struct hello {
	struct osd_info osd;
	/* The last that it had, from which a restarted monitor rebuilds its own. */
	struct osd_map map;
};

void ping_encode(const struct ping *ping, uint8_t bytes[PING_SIZE]);
int ping_decode(const void *bytes, size_t len, struct ping *ping);

/* Each gives a new reference, or NULL if memory ran out or a string is not UTF-8. */
json_t *osd_encode(const struct osd_info *osd);
json_t *map_encode(const struct osd_map *map);
json_t *hello_encode(const struct osd_info *osd, const struct osd_map *map);
json_t *failure_encode(const struct failure *failure);

/* `json` may be NULL. On success the caller clears the map, or frees `*failures`. */
int osd_decode(json_t *json, struct osd_info *osd);
int map_decode(json_t *json, struct osd_map *map);
int hello_decode(json_t *json, struct hello *hello);
int failures_decode(json_t *json, struct failure **failures, size_t *count);

#endif
