/* The steps of a selection: read the options, judge each row, explain the outcome. */
#ifndef GID_SELECT_H
#define GID_SELECT_H

#include "gid/model.h"

#define GID_LIST_MAX 64
/* A place in a list, for what is not in it. */
#define GID_UNLISTED GID_LIST_MAX

/* One entry of ms_async_rdma_device_name. */
struct gid_name {
	char text[GID_DEVICE_MAX];
	/* 0 is any. */
	uint8_t port;
	/* Set if the text names an interface; `has_port` if some port is built right on it. */
	uint32_t interface;
	bool has_port;
};

/* An address or subnet that rows are held against. */
struct gid_net {
	struct ip_subnet subnet;
	/* If `scoped`, only on this interface, which is 0 if there is none of that name. */
	bool scoped;
	uint32_t interface;
};

struct gid_criteria {
	const struct rmsg_inventory *inventory;
	const struct gid_query *query;
	struct gid_name names[GID_LIST_MAX];
	size_t name_count;
	struct gid_net nets[GID_LIST_MAX];
	size_t net_count;
	/* The nets are the bound addresses or networks, rather than ms_async_rdma_local_gid. */
	bool implied;
	uint8_t port;
	/* Masks of 1 << enum gid_fabric. */
	unsigned int by_type;
	unsigned int by_version;
	unsigned int by_peer;
	/* -1 if unset. It filters only without ms_async_rdma_local_gid. */
	int64_t index;
	bool by_index;
	uint32_t route;
};

/* Why a row cannot be used. The tests are made in this order. */
enum gid_verdict {
	GID_USABLE,
	GID_OTHER_DEVICE,
	GID_OTHER_PORT,
	GID_OTHER_TYPE,
	GID_OTHER_ADDRESS,
	GID_NOT_BOUND,
	GID_OTHER_INDEX,
	GID_OTHER_VERSION,
	GID_PEER_LACKS_FABRIC,
	GID_PORT_DOWN,
	GID_BAD_LID,
};

/* What orders the usable rows, weightiest first. Lower is better. */
enum gid_key {
	GID_KEY_PORT_REACHES,
	GID_KEY_DEVICE_ORDER,
	GID_KEY_BOUND,
	GID_KEY_FAMILY,
	GID_KEY_REACHES,
	GID_KEY_ADDRESS_ORDER,
	GID_KEY_ROUTE,
	GID_KEY_SCOPE,
	GID_KEY_SUBNET,
	GID_KEY_NAMED_INTERFACE,
	GID_KEY_VERSION,
	GID_KEY_IPV4,
	GID_KEY_OVERLAY,
	GID_KEY_INDEX,
	GID_KEY_POSITION,
	GID_KEY_COUNT,
};

struct gid_score {
	const struct gid_row *row;
	enum gid_verdict verdict;
	uint32_t keys[GID_KEY_COUNT];
};

/* criteria.c. Gives 0, or -ENODEV for options that nothing can match. */
int gid_criteria_read(struct gid_criteria *criteria, const struct rmsg_inventory *inventory,
		      const struct gid_query *query, struct rmsg_error *error);
bool gid_name_is_device(const struct gid_name *name, const struct gid_device *device);
/* The first entry that selects the row, or with a NULL row the port; else GID_UNLISTED. */
uint32_t gid_name_order(const struct gid_criteria *criteria, const struct gid_port *port,
			const struct gid_row *row, bool any_port);
/* The first net that holds the address, or GID_UNLISTED. */
uint32_t gid_net_order(const struct gid_criteria *criteria, const struct ip_addr *addr,
		       uint32_t interface);

/* rank.c */
typedef void (*gid_score_fn)(void *arg, const struct gid_score *score);
void gid_score_all(const struct gid_criteria *criteria, gid_score_fn take, void *arg);
/* Whether rows of the port must match the nets. */
bool gid_nets_filter(const struct gid_criteria *criteria, const struct gid_port *port);

/* explain.c. Why `score` lost to `best`, which is NULL if nothing won. The text is static. */
const char *gid_reason(const struct gid_score *score, const struct gid_score *best);
/* Writes the error for a selection that found nothing, and gives its code. */
int gid_explain_failure(const struct gid_criteria *criteria, struct rmsg_error *error);
void gid_report_index(const struct gid_criteria *criteria, const struct gid_row *chosen);

/* outlook.c. A port that may yet come to match, or NULL; likewise a device that is closed to us. */
const struct gid_port *gid_awaited_port(const struct gid_criteria *criteria);
const struct gid_device *gid_closed_device(const struct gid_criteria *criteria);

/* As gid_rank(), for the best row's position alone. `reasons` is NULL, or has one place a row. */
int gid_choose(const struct rmsg_inventory *inventory, const struct gid_query *query,
	       size_t *chosen, const char **reasons, struct rmsg_error *error);

#endif
