/* One try at a connection, made by the library just as a daemon's would be. */
#ifndef TOOLS_DOCTOR_TRIAL_H
#define TOOLS_DOCTOR_TRIAL_H

#include <rmsg/rmsg.h>

struct trial {
	/* "public" or "cluster". */
	const char *network;
	/* Pairs of option and value that beat the configuration, then NULL. */
	const char *const *options;
	/* The pingpong to dial; or else an address for a listener of our own, sent one message. */
	const char *peer;
	const char *listen;
};

struct outcome {
	bool worked;
	/* RMSG_CAUSE_NONE if it failed before dialling. */
	enum rmsg_cause cause;
	uint32_t mtu;
	struct rmsg_error why;
};

/* Blocks until it works, or first fails. Returns outcome->worked. */
bool trial_run(const struct rmsg_conf *conf, const struct trial *trial, struct outcome *outcome);
/* How long each step may take, in seconds. */
double trial_patience(const struct rmsg_conf *conf);

#endif
