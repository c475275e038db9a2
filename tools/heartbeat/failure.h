/* What an OSD says of a peer that has failed. */
#ifndef TOOLS_HEARTBEAT_FAILURE_H
#define TOOLS_HEARTBEAT_FAILURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In rising order of how much each explains. */
enum failure_cause {
	FAILURE_NONE,
	FAILURE_NO_ANSWER,
	FAILURE_RDMA_BROKEN,
	FAILURE_PEER_GONE,
};

struct failure {
	int osd;
	/* The front nonce of the instance. */
	uint64_t nonce;
	enum failure_cause cause;
	/* A mask of enum network. */
	unsigned int networks;
	/* Refused, rather than late: one such report is enough. */
	bool immediate;
};

#define FAILURE_TEXT_MAX 80

/* "no_answer", "rdma_broken" or "peer_gone". */
const char *failure_cause_name(enum failure_cause cause);
/* Such as "RDMA broken on the back network". Returns `text`. */
char *failure_describe(const struct failure *failure, char text[FAILURE_TEXT_MAX]);

#endif
