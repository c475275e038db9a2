/*
 * Connecting queue pairs through rdma_cm. librdmacm has verbs contexts of its own, so the queue
 * pair is made on ours and only its number is given to rdma_cm.
 *
 * Almost any call of librdmacm can wait, for the subnet administrator, a port mapper or a TCP
 * connection, so they are made in jobs. Each id has a channel of its own, which is not watched
 * during a job: one thread at a time has the id, and events wait their turn.
 */
#ifndef TRANSPORT_RDMA_CM_H
#define TRANSPORT_RDMA_CM_H

#include <rdma/rdma_cma.h>

#include "transport/link/door.h"
#include "transport/rdma/station.h"

/* All the private data that InfiniBand's request and rejection have room for. */
#define CM_OFFER_SIZE 56
#define CM_REFUSAL_SIZE 148

/* A request, or the reply that accepts it. */
struct cm_offer {
	uint32_t affinity;
	/* What the sender's port may use, as a mask of 1 << enum gid_fabric. */
	unsigned int fabrics;
	/* But for the PSN, which is rdma_cm's. */
	struct rdma_endpoint endpoint;
};

struct cm_refusal {
	enum rmsg_cause cause;
	char text[4 * CM_REFUSAL_SIZE];
};

/* An id with its channel. It outlives its link, until a job has destroyed it. */
struct cm_socket {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	/* Of a request that has not been accepted: what to reject it with. */
	bool refuses;
	uint8_t refusal[CM_REFUSAL_SIZE];
	struct job job;
};

/* A copy, since an event must be acknowledged before its id can be destroyed or moved. */
struct cm_event {
	enum rdma_cm_event_type type;
	int status;
	struct rdma_cm_id *id;
	size_t len;
	uint8_t data[CM_REFUSAL_SIZE];
};

enum cm_step {
	/* A dialler has no id, and is choosing its port or waiting for the door. */
	CM_STEP_IDLE,
	CM_STEP_ADDRESS,
	CM_STEP_ROUTE,
	CM_STEP_REQUESTED,
	/* Each end has had the other's offer. */
	CM_STEP_MET,
};

/* Needed only until the link is set up. */
struct cm_meeting {
	struct rdma_choice choice;
	struct cm_offer theirs;
	struct ip_endpoint local;
	struct ip_endpoint remote;
	/* The way to the peer, as rdma_cm gives it. */
	struct ibv_ah_attr address;
	uint8_t offer[CM_OFFER_SIZE];
	/* What the last job came to, or why the last request did. */
	int code;
	struct rmsg_error error;

	/* The rest is the dialler's. */
	struct door_question question;
	struct timer timer;
	/* Nothing of ours has been found at the port, so far. */
	bool vacant;
	/* The last question at the door was refused. */
	bool door_refused;
	/* What the door has answered, or 0. */
	uint16_t door_port;
	bool redirected;
	uint8_t repeats;
};

struct cm_link {
	struct rdma_link rdma;
	struct rdma_host *host;
	struct cm_socket *socket;
	struct cm_meeting *meeting;
	enum cm_step step;
	bool established;
	void (*after_job)(struct cm_link *own);
	/* Among the requests that the listener's job has taken. */
	struct cm_link *next;
};

static inline struct cm_link *cm_of_job(struct job *job)
{
	return container_of(job, struct cm_link, rdma.job);
}

/* cm_data.c. docs/protocol.md has the layouts. */

void cm_offer_write(uint8_t bytes[CM_OFFER_SIZE], const struct cm_offer *offer);
/* 0; -EPROTO if it is not rmsg's; -EPROTONOSUPPORT for another version; or -EBADMSG. */
int cm_offer_read(struct cm_offer *offer, const uint8_t *bytes, size_t len);
void cm_refusal_write(uint8_t bytes[CM_REFUSAL_SIZE], enum rmsg_cause cause, const char *text);
bool cm_refusal_read(struct cm_refusal *refusal, const uint8_t *bytes, size_t len);

/* cm_socket.c. All but the last two belong in a job. */

/* Makes an id, or with `request` takes one over from its listener unless it fails. */
int cm_socket_open(struct cm_socket **out, struct rdma_cm_id *request);
/* NULL is allowed. */
void cm_socket_close(struct cm_socket *socket);
int cm_socket_set_class(struct cm_socket *socket, const struct runtime *runtime);
void cm_socket_close_later(struct cm_socket *socket, struct loop *loop);
/* 0, -EAGAIN or another negative errno. */
int cm_socket_read(struct cm_socket *socket, struct cm_event *event);

/* cm_path.c, in jobs. Each fills in the meeting's error. */

/* The dialler's row, and the address to dial from. */
int cm_choose_source(struct cm_link *own);
/* Checks the port that rdma_cm has taken against the dialler's row. */
int cm_check_source(struct cm_link *own);
/* The listener's row: the one by which the request came, if the options allow it. */
int cm_choose_arrival(struct cm_link *own);
/* Takes the path from the other end's offer, and checks its GID. Never blocks. */
int cm_take_path(struct cm_link *own);
/* Readies the queue pair to send. */
int cm_connect_qp(struct cm_link *own);

/* cm.c */

/* NULL if out of memory. Any thread. */
struct cm_link *cm_link_create(struct rdma_host *host);
/* For one that has no queue pair or device. */
void cm_link_discard(struct cm_link *own, struct loop *loop);
void cm_begin(struct cm_link *own, struct rmsg_link *link, bool dialled);
/* `done` runs unless the link has ended, and then the channel is watched again. */
void cm_submit(struct cm_link *own, void (*work)(struct job *job),
	       void (*done)(struct cm_link *own));
void cm_drop_socket(struct cm_link *own);
void cm_write_offer(struct cm_link *own);
/* What carries that offer. */
struct rdma_conn_param cm_parameters(const struct cm_link *own);
/* After the last job of the meeting. */
void cm_joined(struct cm_link *own);
/* In a job, after a call of librdmacm has failed. */
void cm_note_errno(struct cm_link *own, const char *doing);
/* Fails the link with the meeting's error. A listener tells the dialler. */
void cm_give_up(struct cm_link *own, int code, enum rmsg_cause otherwise);

/* cm_dial.c */

void cm_dial(struct rmsg_link *link);
/* An event before the ends have met. */
void cm_dial_event(struct cm_link *own, const struct cm_event *event);
/* Stops asking the door. */
void cm_dial_settle(struct cm_link *own);

/* cm_listen.c */

int cm_listen(struct rmsg_listener *door);
void cm_unlisten(struct rmsg_listener *door);

#endif
