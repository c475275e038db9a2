/*
 * The OSD's `dump_osd_network`. The main thread publishes a table of round trips, so that the
 * admin socket's thread never waits for it, nor it for a client.
 */
#ifndef TOOLS_HEARTBEAT_PINGS_H
#define TOOLS_HEARTBEAT_PINGS_H

#include <pthread.h>

#include <rmsg/conf.h>

struct osd;
struct ping_row;

/* Start it with PTHREAD_MUTEX_INITIALIZER. */
struct pings {
	bool wanted;
	double next_publication;
	pthread_mutex_t lock;
	struct ping_row *rows;
	size_t count;
};

/* Adds the command, once the context exists. Returns an exit status. */
int pings_offer(struct osd *osd, const struct rmsg_conf *conf);
/* Brings the table up to date, if that is due. */
void pings_publish(struct osd *osd, double now);
/* Once the context has been destroyed. */
void pings_clear(struct pings *pings);

#endif
