/* The daemon. A replica is a primary with no replicas, that serves the back network. */
#ifndef BLOCKSTORE_OSD_H
#define BLOCKSTORE_OSD_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "protocol.h"

/* A request, from its arrival to its reply. */
struct op {
	STAILQ_ENTRY(op) entry;
	struct osd *osd;
	struct rmsg_connection *connection;
	/* It counts against ms_dispatch_throttle_bytes, which is what slows a client. */
	struct rmsg_message *request;
	/* The copies that have yet to finish it. */
	atomic_uint pending;
	_Atomic uint16_t error;
	/* What a read has read. */
	struct rmsg_region *region;
};

struct replica {
	struct osd *osd;
	struct rmsg_connection *connection;
	struct rmsg_timer *heartbeat;
};

struct osd {
	struct rmsg_conf *conf;
	struct rmsg_context *context;
	int fd;
	uint64_t size;
	/* The copies may differ, so no more is written. */
	atomic_bool degraded;

	struct replica replicas[REPLICAS];
	size_t replica_count;
	struct room room;

	/* The store's queue. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	STAILQ_HEAD(, op) queue;
	bool stopped;
};

/* service.c: takes requests, and answers them. */
extern const struct rmsg_dispatcher service_dispatcher;
/* One copy has finished, with 0 or an errno. The last sends the reply. Any thread. */
void op_finish(struct op *op, int error);

/* store.c: the one thread that touches the file, and so gives the writes their order. */
void *store_run(void *arg);
void store_submit(struct op *op);
/* The thread ends once its queue is empty. */
void store_stop(void *arg);
void store_degrade(struct osd *osd, const char *who, const char *why);

/* replicas.c: the primary's side of the back network. */
extern const struct rmsg_dispatcher replicas_dispatcher;
int replicas_connect(struct osd *osd, struct rmsg_messenger *back, struct rmsg_error *error);
/* Blocks while a replica's queue is full. */
void replicas_forward(struct op *op);
void replicas_release(struct osd *osd);

#endif
