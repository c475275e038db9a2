/* A short conversation on loopback, between two ends that use only the public API. */
#ifndef TESTS_COMPAT_CONVERSATION_H
#define TESTS_COMPAT_CONVERSATION_H

#include <semaphore.h>

#include <rmsg/rmsg.h>

#include "tests/compat/recording.h"

/* Only there to end a test that has failed. */
#define PATIENCE_S 60

struct conversation {
	/* Its files are NAME-dialler.bin and NAME-listener.bin: all that each end wrote. */
	const char *name;
	enum rmsg_policy dialler;
	enum rmsg_policy listener;
	/* Optional. */
	const char *key_file;
	/* ms_secure. Such a conversation is never recorded: each has keys of its own. */
	bool secure;
};

struct end {
	struct rmsg_context *context;
	struct rmsg_messenger *messenger;
	sem_t closed;
	enum rmsg_cause cause;
	/* The messages that came as the script has them, and those that did not. */
	size_t right;
	size_t wrong;
};

void listener_begin(struct end *listener, const struct conversation *conversation);
/* Returns a new socket that is connected to it. */
int listener_dial(const struct end *listener);
/* Waits for the dialler's goodbye, and checks that the whole script came before it. */
void listener_await_script(struct end *listener);
void end_finish(struct end *end);

/* Runs both ends through a relay, which saves what each wrote. */
void conversation_record(const struct conversation *conversation);
/* `side` is "dialler" or "listener". */
void conversation_load(const struct conversation *conversation, const char *side,
		       struct recording *recording);

#endif
