/* The two ends of `rmsg pingpong`. Each returns an exit status. */
#ifndef TOOLS_PINGPONG_PINGPONG_H
#define TOOLS_PINGPONG_PINGPONG_H

#include <rmsg/conf.h>

#include "pingpong/pattern.h"

struct plan {
	const char *address;
	struct size_range sizes;
	/* With `seconds`, `count` is UINT64_MAX. */
	uint64_t count;
	double seconds;
	uint64_t warmup;
	uint64_t depth;
	/* 0 for the defaults. */
	double timeout;
	bool stream;
	bool lossless;
	bool verify;
};

int pingpong_serve(const struct rmsg_conf *conf, bool json, const char *address);
int pingpong_drive(const struct rmsg_conf *conf, bool json, const struct plan *plan);

#endif
