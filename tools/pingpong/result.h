/* A client's result, as JSON or for people. */
#ifndef TOOLS_PINGPONG_RESULT_H
#define TOOLS_PINGPONG_RESULT_H

#include "pingpong/client.h"

/* What the main thread knows of a run that has ended. */
struct result {
	struct rmsg_connection_status status;
	json_t *counters;
	uint64_t stopped;
	/* Why it ended early, or "". */
	char error[1024];
};

/* Returns the exit status. */
int result_print(const struct result *result, const struct client *client, bool json);

#endif
