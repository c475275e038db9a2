/* What decides the priority of RoCE traffic that leaves by one piece of hardware. */
#ifndef TOOLS_DOCTOR_LANE_H
#define TOOLS_DOCTOR_LANE_H

#include "doctor/checks.h"
#include "doctor/wire.h"

struct lane {
	struct wire_setup setup;
	/* The first VLAN at or beneath the GID's interface, what it is on, and the hardware. */
	const char *vlan;
	const char *real;
	const char *physical;
	/* Masks of priorities, or -1: what the driver says, and what we go by. */
	int reported;
	int lossless;
	/* What the driver says that it classifies by, else --trust. */
	enum trust trust;
};

void describe_lane(const struct exam *exam, const struct path *path, const json_t *hardware,
		   struct lane *lane);
bool is_lossless(const struct lane *lane, int priority);
/* Where trust is unread, the lane is taken as PCP, and this is the other possibility. */
struct lane other_way(const struct lane *lane);
/* The priority, if it is the same both ways. */
int sure_priority(const struct lane *lane, bool through_cm);

/* Says how to move `wire` to a lossless priority, of which the lane has at least one. */
void advise_mending(const struct exam *exam, const struct path *path, const struct lane *lane,
		    const struct wire *wire);

#endif
