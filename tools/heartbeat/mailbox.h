/*
 * Carries a messenger's callbacks from the workers to the main thread, as notes. So a daemon's
 * state needs no lock, and a worker never waits for its output.
 */
#ifndef TOOLS_HEARTBEAT_MAILBOX_H
#define TOOLS_HEARTBEAT_MAILBOX_H

#include <pthread.h>
#include <sys/queue.h>

#include "daemon.h"
#include "heartbeat/protocol.h"

enum note_kind {
	NOTE_MESSAGE,
	NOTE_OPEN,
	NOTE_FAULT,
	NOTE_REFUSED,
	NOTE_CLOSED,
};

struct note {
	STAILQ_ENTRY(note) queue;
	enum note_kind kind;
	enum network network;
	struct rmsg_connection *connection;
	/* When the callback ran, by monotonic_ns(). */
	uint64_t stamp;
	enum rmsg_cause cause;
	uint16_t type;
	uint64_t tid;
	/* A message's front segment or a fault's detail, followed by a NUL. */
	size_t len;
	char body[];
};

STAILQ_HEAD(note_list, note);

struct mailbox {
	/* The dispatcher argument of each network's messenger. */
	struct mailbox_slot {
		struct mailbox *mailbox;
		enum network network;
	} slots[NETWORKS];
	pthread_mutex_t lock;
	struct note_list notes;
	size_t count;
	struct event *wake;
	/* `take` is lent each note in turn; `drained` follows each batch. */
	void (*take)(void *arg, const struct note *note);
	void (*drained)(void *arg);
	void *arg;
};

extern const struct rmsg_dispatcher mailbox_dispatcher;

/* Set `take`, `drained` and `arg` first. Returns an exit status. */
int mailbox_open(struct mailbox *mailbox, struct event_base *base);
/* Once the context has stopped. Harmless on a zeroed mailbox. */
void mailbox_close(struct mailbox *mailbox);

/* The body as JSON, which the caller releases, or NULL. */
json_t *note_json(const struct note *note);

/* Sends `body`, which may be NULL and stays the caller's. Errors: those of rmsg_send(). */
int control_send(struct rmsg_connection *connection, enum heartbeat_message type, uint64_t tid,
		 const json_t *body);

#endif
