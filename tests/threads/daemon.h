/* A context with one messenger, on its own workers or on a thread that runs an event_base. */
#ifndef TESTS_THREADS_DAEMON_H
#define TESTS_THREADS_DAEMON_H

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <rmsg/rmsg.h>

#include "tests/contract/harness/check.h"

/* How a whole test runs. */
struct setting {
	bool event_base;
	const char *ms_type;
	/* The daemons take these in turn. */
	const char *hosts[2];
};

/* Peers named osd are lossless peers, mds a lossless client and client a lossy one. */
struct daemon {
	/* Set by the test. The dispatcher's argument is the daemon. */
	const struct setting *setting;
	const char *name;
	unsigned int index;
	const struct rmsg_dispatcher *dispatcher;
	/* Names and values in turn, then NULL. */
	const char *const *options;

	struct rmsg_context *context;
	struct rmsg_messenger *messenger;
	struct event_base *base;
	pthread_t thread;
	sem_t started;
	sem_t unused;
	atomic_bool stopped;
};

void daemon_start(struct daemon *daemon);
/* Any thread. */
void daemon_stop(struct daemon *daemon);
/* Once no other thread can be using its messenger. With own workers it need not have stopped. */
void daemon_destroy(struct daemon *daemon);
uint64_t daemon_counter(const struct daemon *daemon, const char *name);

/* Each thread has a sequence of its own. */
unsigned int random_below(unsigned int limit);

/* Bytes that can be checked from `tid` and their length alone. */
void pattern_fill(uint8_t *bytes, size_t len, uint64_t tid);
void pattern_check(const struct rmsg_message *message);

#define PATIENCE_MS 120000

#define await(condition)                                            \
	do {                                                        \
		for (int naps_ = 0; !(condition); naps_++) {        \
			if (naps_ == PATIENCE_MS)                   \
				fail("never true: %s", #condition); \
			usleep(1000);                               \
		}                                                   \
	} while (0)

void test_stream(const struct setting *setting);
void test_chaos(const struct setting *setting);
void test_keys(const struct setting *setting);
void test_waiting(const struct setting *setting);

#endif
