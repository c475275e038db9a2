/* What is said at the door; docs/protocol.md has the layout. */
#ifndef TRANSPORT_LINK_DOOR_GREETING_H
#define TRANSPORT_LINK_DOOR_GREETING_H

#include "transport/link/door.h"

#define DOOR_VERSION 1
#define AT_VERSION 8
/* The dialler's transport, or the listener's answer. */
#define AT_WORD 9
#define AT_AFFINITY 12

enum door_answer {
	DOOR_ADMITTED = 0,
	DOOR_NOT_OFFERED = 1,
	DOOR_BUSY = 2,
	DOOR_BAD_VERSION = 3,
};

int door_greet(int fd, uint8_t word, uint32_t affinity);
/* Whether a greeting is rmsg's, as far as it has come. */
bool door_is_ours(const uint8_t *greeting, size_t len);

#endif
