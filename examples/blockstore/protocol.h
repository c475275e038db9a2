/* What the plugin, the primary and the replicas agree on. */
#ifndef BLOCKSTORE_PROTOCOL_H
#define BLOCKSTORE_PROTOCOL_H

#include <endian.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include <rmsg/rmsg.h>

#define PRIMARY "osd.0"
#define REPLICAS 2
/* NBD's usual limit on one read or write. */
#define IO_MAX (32 << 20)

/* A request's type. A reply's type is 0 or an errno. */
enum operation {
	/* The front of a request, and of the reply to OP_SIZE, is a struct extent. */
	OP_READ = 1,
	OP_WRITE,
	OP_FLUSH,
	OP_SIZE,
	OP_PING,
};

/* Little-endian. */
struct extent {
	uint64_t offset;
	uint64_t length;
};

/* Zeros if the message has none. */
struct extent extent_of(const struct rmsg_message *message);

/* An option that is a time, in nanoseconds. */
uint64_t option_ns(const struct rmsg_conf *conf, const char *option);

/* Connects to `name`, at the address that `option` gives in its section of the same file. */
int connect_to(struct rmsg_messenger *messenger, const struct rmsg_conf *conf, const char *name,
	       const char *option, struct rmsg_connection **connection, struct rmsg_error *error);

/* For threads that may block. Call room_changed() from `writable` and `closed`. */
struct room {
	pthread_mutex_t lock;
	pthread_cond_t changed;
};

#define ROOM_INITIALIZER                                            \
	{                                                           \
		PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER \
	}

void room_changed(struct room *room);
/* As rmsg_request(), but waits while the queue is full. */
int room_request(struct room *room, struct rmsg_connection *connection,
		 const struct rmsg_outgoing *message, uint64_t timeout_ns, rmsg_reply_fn done,
		 void *arg);

#endif
