/* A relay on loopback between a test's own client and server, which records what crosses it. */
#ifndef TESTS_UNIT_SECURE_TAP_H
#define TESTS_UNIT_SECURE_TAP_H

#include "tests/unit/admin/fixture.h"
#include "transport/wire/hello.h"

#define DOOR_SIZE 16
/* Before each frame on TCP. */
#define PREFIX_SIZE 8

enum tap_end {
	TAP_CLIENT,
	TAP_SERVER
};

struct tap {
	int door;
	char address[32];
	const char *target;
	/* The one link that it carries, or -1. */
	int fd[2];
	/* What each end has sent on that link, as far as it fits. */
	uint8_t tape[2][1 << 18];
	size_t len[2];
	/* Flips a bit in the byte that the client sends at this offset, unless it is 0. */
	size_t flip_at;
};

struct tap *tap_open(const char *target);
void tap_close(struct tap *tap);
/* Relays for a moment. */
void tap_relay(struct tap *tap);
void tap_cut(struct tap *tap);

#define relay_until(tap, condition)                                    \
	do {                                                           \
		for (int turns = 0; !(condition); turns++) {           \
			if (turns == 8000)                             \
				fail_msg("gave up on %s", #condition); \
			tap_relay(tap);                                \
		}                                                      \
	} while (0)

int loopback_dial(const char *address);
/* Reads until the other end closes, and closes too. */
void await_close(int fd);
/* A frame of the handshake, as TCP carries it. */
void send_record(int fd, enum wire_kind kind, const uint8_t *payload, size_t len);

#endif
