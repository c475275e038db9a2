/* Bare sockets to the server's door, from the den's host. */
#ifndef TESTS_HOSTILE_RAW_H
#define TESTS_HOSTILE_RAW_H

#include "tests/hostile/rogue.h"
#include "transport/link/door_greeting.h"
#include "transport/rdma/offer.h"

struct raw {
	int fd;
	/* All that the server has said, and whether it has hung up. */
	uint8_t heard[LINK_GREETING_SIZE + OFFER_SIZE];
	size_t len;
	bool ended;
};

void raw_open(struct raw *raw);
void raw_close(struct raw *raw);
void raw_say(struct raw *raw, const void *bytes, size_t len);
/* Asks for the transport under test. */
void raw_greet(struct raw *raw);
/* Each of these two reads what has come. */
bool raw_has_heard(struct raw *raw, size_t len);
bool raw_has_ended(struct raw *raw);

/* After the greeting: a bootstrap request like the neighbour's, for this queue pair or with 0 none.
 */
void raw_request(struct raw *raw, uint32_t qp_number);
struct rdma_offer raw_await_reply(struct raw *raw);

/* How far a caller goes before it falls silent. Over RDMA the last makes the server build a link.
 */
enum stall {
	STALL_AT_ONCE,
	STALL_IN_THE_GREETING,
	STALL_AFTER_THE_GREETING,
	STALL_IN_THE_NEXT_RECORD,
	STALL_LATE,
	STALLS,
};

void raw_stall(struct raw *raw, enum stall how);
unsigned int server_handshakes(void);

#endif
