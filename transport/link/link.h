/*
 * The link interface as the built-in transports see it. It differs from the public one in that the
 * transport lends the buffer, so that frames are built in place.
 */
#ifndef TRANSPORT_LINK_LINK_H
#define TRANSPORT_LINK_LINK_H

#include <rmsg/transport.h>

#include "transport/link/patience.h"
#include "transport/link/region.h"
#include "transport/link/site.h"
#include "transport/wire/frame.h"

#define LINK_DETAIL_MAX 512
#define LINK_GREETING_SIZE 16

/* Which of a transport's ways to reach an address to try. The best is all zeros. */
struct link_choice {
	uint8_t local;
	uint8_t remote;
};

/* Two links take the same path if these are equal, byte for byte. */
struct link_path {
	char device[64];
	struct ip_addr gid;
	struct ip_addr peer_gid;
	uint32_t port;
	uint32_t gid_index;
	uint32_t roce_version;
	uint32_t mtu;
};

/* Data to read from the peer. The link has it until `done`, which may come after the link's end. */
struct link_read {
	struct rmsg_region *region;
	uint8_t *to;
	uint64_t address;
	uint32_t key;
	uint32_t len;
	uint8_t lane;
	/* The owner sets this when it no longer wants the data. */
	bool abandoned;
	void (*done)(struct link_read *read, bool complete);
	/* The link's own. */
	struct cds_list_head entry;
	uint32_t issued;
	uint32_t arrived;
};

struct link_ops {
	const char *name;
	/* Its number at the door, or 0 if it does not come in that way. */
	uint8_t door;
	/* Optional: whether it is worth trying at all, when there is another transport. */
	bool (*is_available)(const struct link_site *site);
	/*
	 * Optional, on the first loop: listens beside a door, and calls listener_watch() when it
	 * has tried. It is called again after each change of the host. 0 or -ENOMEM.
	 */
	int (*listen)(struct rmsg_listener *door);
	/* Once, if that has set the door's `state`. */
	void (*unlisten)(struct rmsg_listener *door);
	/* Each ends in rmsg_link_up() or link_fail(). */
	void (*dial)(struct rmsg_link *link);
	void (*accept)(struct rmsg_link *link);
	/* Optional: the handshake is done, so the peer may be given more than the minimum. */
	void (*opened)(struct rmsg_link *link);
	/* Room for a frame; the same again until it is committed. NULL until rmsg_link_writable().
	 */
	uint8_t *(*lend)(struct rmsg_link *link);
	void (*commit)(struct rmsg_link *link, size_t len);
	/* Ends every run of lend and commit, before any other link's begins. */
	void (*flush)(struct rmsg_link *link);
	/* Optional: whether closing now would lose a frame that has been flushed. */
	bool (*holds_frames)(const struct rmsg_link *link);
	/*
	 * One-sided reads, for a link that has set `can_read`. `expose` opens data to the peer,
	 * between a lend and its commit; `number` is 0 the first time. `withdraw` works on an ended
	 * link too.
	 */
	enum wire_exposure (*expose)(struct rmsg_link *link, struct rmsg_region *region,
				     const void *bytes, uint32_t len, uint32_t *number,
				     uint32_t *key);
	void (*withdraw)(struct rmsg_link *link, uint32_t number);
	void (*read)(struct rmsg_link *link, struct link_read *read);
	/* Called once, outside any other operation, if `state` is set. */
	void (*close)(struct rmsg_link *link);
};

struct link_events {
	void (*up)(struct rmsg_link *link);
	void (*received)(struct rmsg_link *link, uint8_t *frame, size_t len);
	void (*writable)(struct rmsg_link *link);
	/* `fading` has been set, or else a better path may have appeared. */
	void (*reconsider)(struct rmsg_link *link);
	/* From a task of its own. The owner must close the link. */
	void (*failed)(struct rmsg_link *link);
	void (*free)(struct rmsg_link *link);
};

struct rmsg_link {
	const struct link_ops *ops;
	void *state;
	const struct link_events *events;
	struct link_site *site;
	struct loop *loop;
	size_t max_frame;
	bool can_read;

	/* Failed or closed: no more events but `failed` and `free`. */
	bool ended;
	bool closed;
	/* Its path is going or gone, so its end will be no surprise. */
	bool fading;
	/* Set before the flush of a last frame, which should arrive although the link closes. */
	bool linger;
	struct task ending;

	struct ip_endpoint peer;
	uint32_t affinity;
	struct link_choice choice;
	/* It is being dialled, and not even the peer's host has answered yet. */
	bool unanswered;
	/* It goes to a port that the door named, which may have changed hands since. */
	bool referred;
	/* What to try if this dial fails. */
	bool has_next;
	struct link_choice next;
	struct link_path path;
	/* Where the transport counts its credits, if it has any. Valid until the link is closed. */
	const uint32_t *send_credits;
	const uint32_t *receive_credits;

	/* Why it failed. Until it is up: what to say if the deadline passes now. */
	enum rmsg_cause cause;
	char detail[LINK_DETAIL_MAX];
	/* Runs while it is an incoming link that has yet to open. */
	struct patience patience;

	/* The link's own socket, or -1. */
	int fd;
	struct watch watch;
	rmsg_ready_fn ready;
	void *ready_arg;
	/* Armed while the TCP connection has yet to be answered. */
	struct timer knock;
	/* The exchange at the door, and what follows it. */
	uint8_t greeting[LINK_GREETING_SIZE];
	size_t greeting_len;
	void (*admitted)(struct rmsg_link *link);
};

/* Any thread. The link holds the runtime until it has been freed. */
void link_init(struct rmsg_link *link, const struct link_ops *ops, const struct link_events *events,
	       struct link_site *site, struct loop *loop);
/* The transport's `close` and the owner's `free` follow, in a task. */
void link_close(struct rmsg_link *link);
void link_fail(struct rmsg_link *link, enum rmsg_cause cause, const char *format, ...) PRINTF(3, 4);
/* The same, for a cause that the peer gave: its shortages are not ours. */
void link_turned_away(struct rmsg_link *link, enum rmsg_cause cause, const char *format, ...)
	PRINTF(3, 4);
/* Fails it for a negative errno from `doing`, as out of resources if that is what the errno says.
 */
void link_fail_errno(struct rmsg_link *link, enum rmsg_cause cause, const char *doing, int code);
enum rmsg_cause link_cause_of(int code, enum rmsg_cause otherwise);
/* Says what the handshake is waiting for, in case it never comes. */
void link_expect(struct rmsg_link *link, enum rmsg_cause cause, const char *text);
/* For an incoming link: fails it if its handshake stalls while others are short of room. */
void link_be_patient(struct rmsg_link *link);
void link_reconsider(struct rmsg_link *link, bool fading);

/* Watches the link's own socket, and fails the link if it cannot. */
void link_watch_socket(struct rmsg_link *link, unsigned int events, rmsg_ready_fn ready);

#endif
