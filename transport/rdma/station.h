/*
 * The RDMA data path. A station is what one worker has on one device: a completion channel, send
 * buffers and queues. A queue is a CQ with its SRQ and receive buffers. A link is a queue pair on a
 * queue. Only the worker touches any of them.
 *
 * The credit rule: a ring never has more credits `granted` than buffers `posted`, less those in
 * doubt. A credit counts as granted until the frame that spent it has been polled.
 */
#ifndef TRANSPORT_RDMA_STATION_H
#define TRANSPORT_RDMA_STATION_H

#include "transport/rdma/memory.h"

/* Two for frames, and a last one that may only be spent on granting credits back. */
#define RDMA_CREDIT_FLOOR 3
/* The depth of a link's own receive queue, on a device without SRQs. */
#define RDMA_PRIVATE_DEPTH 8
/* The link's header, at the start of every send. */
#define RDMA_HEADER_SIZE 16
#define RDMA_BATCH 32
/* READs in flight on one link, at either end. */
#define RDMA_READS_MAX 8

/* A tag is a link's slot in its queue, under a count that tells it from the slot's earlier links.
 */
#define RDMA_SLOT_BITS 9
#define RDMA_TAG_BITS 26

/* A receive's work request id is its buffer's address, which is even. */
#define RDMA_WR_SEND 1U
#define RDMA_WR_MARKER 2U

/* A receive queue, shared or private. */
struct rdma_ring {
	uint32_t posted;
	uint32_t granted;
	struct buffer_list *unposted;
};

/*
 * A teardown may lose one of an SRQ's buffers, and verbs cannot say whether it did. But a buffer
 * that completes was not lost, so the losses are no more than the buffers still out from before
 * them.
 */
struct rdma_doubt {
	uint32_t round;
	/* Teardowns before this round began, and since. */
	uint32_t earlier;
	uint32_t recent;
	/* Buffers posted before it began that have not completed. */
	uint32_t still_out;
	/* Completions until the next round. */
	uint32_t to_go;
};

struct rdma_queue {
	struct rdma_station *station;
	struct cds_list_head entry;
	struct ibv_cq *cq;
	/* NULL if each link has a receive queue of its own. */
	struct ibv_srq *srq;
	struct poller poller;
	bool armed;
	uint32_t unacked_events;

	struct rdma_pool pool;
	struct rdma_ring ring;
	struct rdma_doubt doubt;
	/* Buffers in chunks that are leaving. */
	uint32_t leaving;
	/* The sum of the links' commitments; never more than the buffers that are surely there. */
	uint32_t committed;
	uint32_t borrowers;
	/* It takes no new links, and its links are being moved. */
	bool retiring;
	/* Sweeps in a row at which nobody was borrowing. */
	uint32_t calm;

	uint32_t link_count;
	uint32_t link_max;
	struct rdma_link *slots[];
};

struct rdma_station {
	struct rdma_device *device;
	struct loop *loop;
	struct cds_list_head entry;
	struct ibv_comp_channel *channel;
	struct watch events;
	struct cds_list_head queues;
	uint32_t tags;
	uint32_t send_queue_len;
	struct rdma_pool send_pool;
	/* Links that are waiting for a send buffer. */
	struct cds_list_head starving;
	/* Since the last sweep. */
	bool sent_from_buffers;
	/* After a pool has failed to grow for speed, when to try again. */
	uint64_t grow_after;
	struct timer sweep;
	struct task tidy;

	/* The sends that one link has committed and not yet posted. */
	uint32_t batched;
	struct ibv_send_wr requests[RDMA_BATCH];
	struct ibv_sge pieces[RDMA_BATCH];
};

enum rdma_link_state {
	/* Choosing a GID, and meeting the peer. */
	RDMA_LINK_SETTING_UP,
	/* The queue pair can send, and the probes are crossing. */
	RDMA_LINK_PROBING,
	RDMA_LINK_UP,
	/* Closed, and waiting for its last frame to be acknowledged. */
	RDMA_LINK_LINGERING,
	/* In the error state, and waiting for the device to let go of its buffers. */
	RDMA_LINK_DRAINING,
};

/* What the other end is told about the path, apart from the queue pair. */
enum rdma_notice {
	RDMA_NOTICE_FADING = 1,
	RDMA_NOTICE_BETTER = 2,
};

/* What each end must know of the other's queue pair. */
struct rdma_endpoint {
	struct ip_addr gid;
	uint32_t qp_number;
	uint32_t psn;
	uint32_t tag;
	uint32_t buffer_size;
	uint16_t credits;
	uint16_t mtu;
	uint16_t lid;
	uint16_t pkey;
};

/* A way to connect. Its own state starts with the struct rdma_link. */
struct rdma_connector {
	/* What carries the meeting, for messages. */
	const char *carrier;
	void (*notify)(struct rdma_link *rdma, enum rdma_notice notice);
	/* The link has sent its last: lets the peer know. May be called again. */
	void (*hang_up)(struct rdma_link *rdma);
	void (*free)(struct rdma_link *rdma);
};

struct read_piece {
	struct link_read *read;
	/* Where it lands to be copied from, or NULL. */
	struct rdma_buffer *bounce;
	uint32_t len;
	/* It has arrived once this many requests have completed. */
	uint32_t number;
};

struct rdma_reads {
	struct cds_list_head waiting;
	struct read_piece pieces[RDMA_READS_MAX];
	uint32_t first;
	uint32_t count;
	struct task issue;
	/* The peer's keys that have been read. Each is invalidated before any later frame is sent.
	 */
	uint32_t spent[WIRE_LANES * WIRE_OFFERS_PER_LANE];
	uint32_t spent_count;
};

struct rdma_link {
	/* NULL once closed. The rest lives on until the queue pair has drained. */
	struct rmsg_link *link;
	const struct rdma_connector *connector;
	struct loop *loop;
	enum rdma_link_state state;
	bool dialled;

	/* How the row was chosen, to choose again when the host changes. */
	struct gid_query query;
	struct ip_addr local_address;
	struct gid_row row;
	/* Changes when a port that is preferred to the row's comes or goes. */
	uint32_t standing;
	struct rdma_device *device;
	struct rdma_endpoint own;
	struct rdma_endpoint peer;
	uint16_t mtu;
	uint16_t pkey_index;
	/* A job is using the link, so its teardown waits. */
	struct job job;
	bool in_job;
	void (*work)(struct job *job);
	/* Jobs that wait on a dead neighbour can pile up, so one that nobody wants is skipped. */
	atomic_bool unwanted;
	void (*after_job)(struct rdma_link *rdma);

	struct rdma_queue *queue;
	struct ibv_qp *qp;
	uint32_t max_inline;
	/* It may have reached the state in which it takes receive buffers; and has carried frames.
	 */
	bool may_receive;
	bool was_up;
	bool open;

	/* Sending: the peer's credits, and work requests counted from 0. */
	uint32_t credits;
	uint32_t posted;
	uint32_t completed;
	uint32_t unsignalled;
	/* By request number, modulo the send queue's length. NULL for an inline send. */
	struct rdma_buffer **in_flight;
	uint32_t buffers_held;
	struct rdma_buffer *lent;
	bool blocked;
	bool starved_of_credits;
	bool probe_due;
	bool giveback_due;
	/* For the next header: a mask of enum rdma_notice. */
	uint8_t notices_due;
	bool is_starving;
	struct cds_list_head starving;
	struct task control;

	/* Receiving: `target` is what the peer should hold; the larger of the two is committed. */
	struct rdma_ring *ring;
	struct rdma_ring private_ring;
	struct buffer_list private_buffers;
	uint32_t granted;
	uint32_t target;
	/* Counted as granted, and about to go in a header. */
	uint32_t unsent_grant;
	uint32_t committed;
	bool borrows;
	uint32_t frames_since_sweep;
	bool recall_due;
	uint64_t recalled_at;

	struct rdma_reads reads;
	struct window *windows;
	/* On Soft-RoCE: a bind must not follow an unfinished send or read, and one is waiting. */
	bool binds_alone;
	bool bind_waits;

	bool linger;
	bool last_wqe;
	bool marker_done;
	uint8_t destroy_attempts;
	struct timer timer;
	struct task finish;
};

static inline uint32_t doubt_count(const struct rdma_doubt *doubt)
{
	return MIN(doubt->earlier, doubt->still_out) + doubt->recent;
}

static inline bool rdma_link_is_live(const struct rdma_link *rdma)
{
	return rdma->link && !rdma->link->ended;
}

#define queue_for_each_link(rdma, queue)                             \
	for (uint32_t slot_ = 0; slot_ < (queue)->link_max; slot_++) \
		if (((rdma) = (queue)->slots[slot_]))

/* station.c */

struct rdma_station *station_find(struct rdma_worker *worker, const struct rdma_device *device);
/* Gives the link a queue, a tag and its floor of credits, with their buffers posted. */
int station_attach(struct rdma_link *rdma, struct rmsg_error *error);
/* The queue pair is gone, and so are its completions. */
void station_detach(struct rdma_link *rdma);
void station_review(struct rdma_station *station);
void station_qp_event(struct rdma_station *station, uint32_t tag, uint32_t qp_number,
		      enum ibv_event_type type);
/* Something has been borrowed or grown, and should be looked at again. */
void station_plan_sweep(struct rdma_station *station);
bool station_grow_for_speed(struct rdma_station *station, struct rdma_pool *pool);

/* queue.c */

int queue_create(struct rdma_station *station, uint32_t links, struct rdma_queue **out,
		 struct rmsg_error *error);
void queue_destroy(struct rdma_queue *queue);
struct rdma_link *queue_link_by_tag(const struct rdma_queue *queue, uint32_t tag);
struct rdma_link *queue_link_by_qp(const struct rdma_queue *queue, uint32_t qp_number);
/* Takes every completion that is waiting. */
void queue_drain(struct rdma_queue *queue);

/* ring.c */

/* Posts the ring's buffers again. `rdma` is needed only for a private ring. */
void ring_refill(struct rdma_queue *queue, struct rdma_link *rdma);
/* A buffer has completed, well or not. First, since dealing with its frame may grant credits. */
void ring_note_completion(struct rdma_queue *queue, const struct rdma_buffer *buffer);
/* It has been dealt with. */
void ring_recycle(struct rdma_queue *queue, struct rdma_buffer *buffer);
/* The buffers that may still be promised. */
uint32_t ring_spare(const struct rdma_queue *queue);
/* Makes `count` buffers spare, if it can. */
int ring_reserve(struct rdma_queue *queue, uint32_t count, bool for_speed,
		 struct rmsg_error *error);
void ring_note_possible_loss(struct rdma_queue *queue);
/* Starts to give back what has been spare for a while. Returns whether there may be more to do. */
bool ring_shrink(struct rdma_queue *queue);

/* credits.c */

int credits_attach(struct rdma_link *rdma, struct rmsg_error *error);
/* The link will grant no more; then, it is gone. */
void credits_freeze(struct rdma_link *rdma);
void credits_detach(struct rdma_link *rdma);
/* The peer has spent or returned some. False if it did not have them. */
bool credits_consume(struct rdma_link *rdma, uint32_t count);
/* Takes as many as can be granted now, for the caller to send. */
uint32_t credits_grant(struct rdma_link *rdma);
/* Whether enough are owed to be worth a send of their own. */
bool credits_are_due(const struct rdma_link *rdma);
void credits_lend_more(struct rdma_link *rdma);
/* Recalls the loans that lie idle, or all of them. Returns whether any is still out. */
bool credits_sweep(struct rdma_queue *queue, bool all);

/* frames.c */

uint8_t *frames_lend(struct rmsg_link *link);
void frames_commit(struct rmsg_link *link, size_t len);
void frames_flush(struct rmsg_link *link);
/* Free places in the send queue. */
uint32_t frames_room(const struct rdma_link *rdma);
/* A send buffer for a READ to land in. NULL until there is one; the link is woken then. */
struct rdma_buffer *frames_take_buffer(struct rdma_link *rdma);
/* Adds a request that is no send to the batch. `buffer`, which may be NULL, is freed after it. */
struct ibv_send_wr *frames_add_request(struct rdma_link *rdma, enum ibv_wr_opcode opcode,
				       struct rdma_buffer *buffer);
void frames_init(struct rdma_link *rdma);
/* For a connector that has no carrier of its own for notices. */
void frames_notify(struct rdma_link *rdma, enum rdma_notice notice);
void frames_sent(struct rdma_link *rdma, uint32_t count);
/* A receive has completed. `bytes` is lent. */
void frames_received(struct rdma_queue *queue, uint8_t *bytes, const struct ibv_wc *completion);
/* The link will send no more; then, the device has let go of its send buffers. */
void frames_stop(struct rdma_link *rdma);
void frames_release(struct rdma_link *rdma);

/* registration.c */

/* NULL until the region has been registered with the link's device, which this then sets going. */
struct ibv_mr *registration_find(struct rdma_link *rdma, struct rmsg_region *region);

/* windows.c */

enum wire_exposure windows_expose(struct rmsg_link *link, struct rmsg_region *region,
				  const void *bytes, uint32_t len, uint32_t *number, uint32_t *key);
void windows_withdraw(struct rmsg_link *link, uint32_t number);
void windows_invalidated(struct rdma_link *rdma, uint32_t key);
void windows_release(struct rdma_link *rdma);

/* reads.c */

void reads_init(struct rdma_link *rdma);
void reads_begin(struct rmsg_link *link, struct link_read *read);
/* This many of the link's requests have completed. */
void reads_completed(struct rdma_link *rdma, uint32_t count);
/* The device has let go of every read. */
void reads_release(struct rdma_link *rdma);

/* The part of struct link_ops that does not depend on the way to connect. */
#define RDMA_DATA_PATH_OPS                                                   \
	.lend = frames_lend, .commit = frames_commit, .flush = frames_flush, \
	.expose = windows_expose, .withdraw = windows_withdraw, .read = reads_begin

/* path.c */

struct rdma_choice {
	/* In: which of the usable ports to take, and the peer if known. */
	unsigned int port;
	struct ip_addr peer;
	unsigned int fabrics;
	/* Out: how many ports there are, and this port's row for another RoCE version. */
	unsigned int ports;
	bool has_other;
	struct gid_row other;
};

/* Sets the link's row, device and partition. It may block, and touches nothing of the worker's. */
int path_choose(struct rdma_link *rdma, struct rdma_host *host, struct rdma_choice *choice,
		struct rmsg_error *error);
/* Sets up `rdma->query`. `local` is the address of this end's socket, or NULL. */
void path_begin(struct rdma_link *rdma, const struct ip_addr *local);
/* Checks what the peer says of itself, and settles the MTU. */
int path_agree(struct rdma_link *rdma, struct rmsg_error *error);
/* After a change of the host: moves the link if its path has gone or been bettered. */
void path_review(struct rdma_link *rdma);
void path_review_standing(struct rdma_link *rdma);
void path_fade(struct rdma_link *rdma);

/* qp.c */

/* Attaches the link to its station, makes its queue pair, and fills in `own`. */
int qp_create(struct rdma_link *rdma, struct rmsg_error *error);
/* Takes it to the sending state. Blocks while the peer's address is resolved. */
int qp_connect(const struct rdma_link *rdma, struct rmsg_error *error);
/* The same, by a path that is already known. */
int qp_connect_to(const struct rdma_link *rdma, const struct ibv_ah_attr *address,
		  struct rmsg_error *error);

/* link.c */

extern const struct link_ops bootstrap_link_ops;
extern const struct link_ops cm_link_ops;

/* For a negative errno from setting up; and for what a listener has given as its reason. */
enum rmsg_cause rdma_cause_of(int code, enum rmsg_cause otherwise);
enum rmsg_cause rdma_cause_of_refusal(enum rmsg_cause refusal);
void rdma_plan_next(struct rmsg_link *link, unsigned int own_ports, unsigned int peer_ports);
void rdma_link_init(struct rdma_link *rdma, struct rmsg_link *link,
		    const struct rdma_connector *connector, bool dialled);
bool rdma_is_available(const struct link_site *site);
/* `done` runs on the loop, unless the link has ended meanwhile. */
void rdma_link_submit(struct rdma_link *rdma, void (*work)(struct job *job),
		      void (*done)(struct rdma_link *rdma));
/* Both queue pairs are, or are about to be, connected. The dialler sends the first probe. */
void rdma_link_probe(struct rdma_link *rdma);
void rdma_link_probed(struct rdma_link *rdma);
void rdma_link_peer_closed(struct rdma_link *rdma);
void rdma_link_opened(struct rmsg_link *link);
/* Fails it with the words for a completion's status. */
void rdma_link_completion_failed(struct rdma_link *rdma, const struct ibv_wc *completion);
void rdma_link_event(struct rdma_link *rdma, enum ibv_event_type type);

/* teardown.c */

void teardown_close(struct rmsg_link *link);
/* Goes on with a closed link's teardown, after anything that it may have been waiting for. */
void teardown_advance(struct rdma_link *rdma);

#endif
