/*
 * A rogue is an ordinary peer whose link the test takes over, once it is open. So one misdeed can
 * be done over any transport. Each is done to a server that has a healthy neighbour.
 */
#ifndef TESTS_HOSTILE_ROGUE_H
#define TESTS_HOSTILE_ROGUE_H

#include "transport/messenger/connection.h"
#include "transport/rdma/station.h"

/* The stage has its own, of the same value. */
#undef SECONDS

#include "tests/contract/scenarios/scenario.h"
#include "tests/hostile/host.h"

/* No stream uses it, so its first message is number 0. */
#define QUIET_LANE 0

#define ON_RDMA(function)                                                 \
	{                                                                 \
		.name = #function, .run = (function), .transport = "rdma" \
	}

#define COMMON_GROUPS                                                                   \
	frame_scenarios, remote_key_scenarios, handshake_scenarios, shortage_scenarios, \
		leftover_scenarios

extern const struct scenario frame_scenarios[], handshake_scenarios[], leftover_scenarios[],
	remote_key_scenarios[], shortage_scenarios[];
/* Only the kernel can stage these. */
extern const struct scenario descriptor_scenarios[], write_scenarios[];

extern struct scene {
	struct node *server;
	struct pair neighbour;
	/* The context of every rogue, and of every raw socket. */
	struct node *den;
} scene;

struct rogue {
	struct stream *out;
	/* The server's end. */
	struct rmsg_connection *victim;
};

/* `options` are the server's. */
void scene_begin(const char *options);
/* Starts some traffic each way between the neighbour and the server. */
void neighbour_send(void);
/* All of it arrives, and more, on the link that the two began with. */
void check_neighbour(void);

bool is_rdma(void);
struct rdma_link *rdma_of(const struct rmsg_connection *connection);

/* A new peer starts to dial the server. */
struct stream *newcomer_dial(void);
struct rogue rogue_join(void);
/* Gives a frame to fill in, which rogue_send() ends. Nothing may run between the two. */
struct wire_writer *rogue_begin(const struct rogue *rogue);
void rogue_send(const struct rogue *rogue);
/* Likewise, with other checks than those agreed. */
void rogue_send_checked(const struct rogue *rogue, unsigned int checks);
/* Sends the first `here` bytes of message 0 of the quiet lane. */
void rogue_start_message(const struct rogue *rogue, uint32_t total, uint32_t here);
void rogue_send_record(const struct rogue *rogue, enum wire_kind kind, uint32_t arg,
		       uint64_t value);
/* The server ends the rogue's link for that reason, and the neighbour is none the worse. */
void check_expelled(const struct rogue *rogue, enum rmsg_cause cause, const char *words);

#endif
