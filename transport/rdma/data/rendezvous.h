/*
 * Zero-copy transfer of large messages. No memory region is open to peers. The sender binds a type
 * 2 memory window to each extent of the message's data, which opens only that extent, and only to
 * this QP. The receiver fetches the data with RDMA READs (reads.h), and then invalidates the
 * windows. If it has not done so when the message completes, the sender destroys them.
 *
 * Without windows at this end, or without READ at the peer, the data goes in frames. The device
 * then gathers it from the message's own memory.
 */
#pragma once

#include "transport/rdma/data/qp.h"

/*
 * Starts the registration that a message waits for. Returns NULL if copying is the better choice.
 *
 * A region keeps its registration, so a message that takes up most of one waits for that. Any other
 * message is registered alone, for as long as it is in flight. `exact` demands the latter.
 */
struct rc_mr *rc_rendezvous_register(struct rc_qp *qp, struct rmsg_region *region,
				     const struct wire_extent *extents, uint32_t count, bool exact);

/* These two implement `bind_window` and `invalidate_window` of struct link_ops. */
enum wire_bind_result rc_window_bind(struct rmsg_link *link, struct rmsg_region *region,
				     struct wire_remote *remote, uint32_t *number);
void rc_window_invalidate(struct rmsg_link *link, uint32_t number, bool answered);

/* These three implement `begin_gather`, `commit_gathered` and `has_gathered`. */
enum wire_bind_result rc_gather_begin(struct rmsg_link *link, struct rmsg_region *region,
				      const struct wire_remote *remote, uint32_t *number);
void rc_gather_commit(struct rmsg_link *link, size_t len, const struct wire_writer *frame);
bool rc_gather_has_finished(struct rmsg_link *link, uint32_t number);

/* A send from the peer has invalidated this key. */
void rc_window_note_invalidated(struct rc_qp *qp, uint32_t key);
/* Releases the registrations of the windows. Call this after destroying the verbs QP. */
void rc_windows_destroy(struct rc_qp *qp);
/* Disowns the job that is allocating windows, because the link has closed. */
void rc_windows_stop(struct rc_qp *qp);
/* Deallocates the windows of a closed QP. It belongs in a job, before rc_windows_destroy(). */
void rc_windows_dealloc(struct rc_qp *qp);
/* Whether a window is bound, or a READ has been posted and has not completed. */
bool rc_rendezvous_in_flight(const struct rc_qp *qp);
