/* Which row of the inventory a link uses, and whether it still can. */
#include <arpa/inet.h>
#include <string.h>

#include "common/error.h"
#include "gid/netinfo.h"
#include "transport/rdma/station.h"

#define LID_UNICAST_MAX 0xbfff
#define QP_NUMBER_MAX 0xffffff
#define MTU_MIN 256
#define MTU_MAX 4096
/* The top bit of a P_Key is full membership, and the rest name the partition. */
#define PKEY_PARTITION 0x7fffU
#define SUBNET_PREFIX_SIZE 8

static bool names_an_address(const struct link_site *site)
{
	for (size_t i = 0; i < site->bound_count; i++)
		if (!ip_is_any(&site->bound[i]))
			return true;
	return *site->networks;
}

void path_begin(struct rdma_link *rdma, const struct ip_addr *local)
{
	const struct link_site *site = rdma->link->site;

	rdma->query = site_query(site);
	/* With nothing else to go by, RDMA takes the way that TCP took. */
	if (local && !names_an_address(site) && !rmsg_conf_names_adapter(site->runtime->conf)) {
		rdma->local_address = *local;
		rdma->query.bound = &rdma->local_address;
		rdma->query.bound_count = 1;
	}
}

static bool same_port(const struct gid_row *a, const struct gid_row *b)
{
	return a->port == b->port && !strcmp(a->device, b->device);
}

static bool is_first_of_port(const struct gid_row *ranked, int at)
{
	for (int before = 0; before < at; before++)
		if (same_port(&ranked[before], &ranked[at]))
			return false;
	return true;
}

static int pick(struct rdma_link *rdma, const struct gid_row *ranked, int count,
		struct rdma_choice *choice, struct rmsg_error *error)
{
	choice->ports = 0;
	choice->has_other = false;
	for (int at = 0; at < count; at++) {
		if (is_first_of_port(ranked, at)) {
			if (choice->ports++ == choice->port)
				rdma->row = ranked[at];
		} else if (choice->ports > choice->port && same_port(&ranked[at], &rdma->row)) {
			choice->has_other = true;
			choice->other = ranked[at];
		}
	}
	return choice->port < choice->ports ?
		       0 :
		       error_set(error, -ENODEV, "there is no other port to try");
}

static uint32_t rows_ahead(const struct rdma_link *rdma, const struct gid_query *query)
{
	struct gid_row ranked[RDMA_RANK_MAX];
	int count = host_rank(rdma->device->host, query, ranked, NULL);
	int ahead = 0;

	while (ahead < count && !same_port(&ranked[ahead], &rdma->row))
		ahead++;
	return (uint32_t)ahead;
}

/* Ports that do not reach this end of the link count too: the peer may have one on their network.
 */
static uint32_t standing_of(const struct rdma_link *rdma)
{
	struct gid_query anywhere = rdma->query;

	anywhere.peer = (struct ip_addr){ 0 };
	anywhere.route = 0;
	anywhere.fabrics = 0;
	if (anywhere.bound == &rdma->local_address)
		anywhere.bound_count = 0;
	return rows_ahead(rdma, &rdma->query) * (RDMA_RANK_MAX + 1) + rows_ahead(rdma, &anywhere);
}

static int read_pkey(const struct rdma_link *rdma, unsigned int index, uint16_t *pkey)
{
	__be16 value;
	int code = ibv_query_pkey(rdma->device->verbs, rdma->row.port, (int)index, &value);

	*pkey = code ? 0 : ntohs(value);
	return code;
}

static int find_partition(struct rdma_link *rdma, uint16_t wanted, struct rmsg_error *error)
{
	uint16_t pkey;

	rdma->pkey_index = 0;
	if (rdma->row.fabric != GID_FABRIC_INFINIBAND)
		return 0;
	error_write(error, "%s port %u is not in partition 0x%04x (ms_async_rdma_pkey); it has:",
		    rdma->row.device, rdma->row.port, wanted);
	for (; rdma->pkey_index < rdma->device->attr.max_pkeys; rdma->pkey_index++) {
		if (read_pkey(rdma, rdma->pkey_index, &pkey))
			break;
		if (!(pkey & PKEY_PARTITION))
			continue;
		if (!wanted || !((pkey ^ wanted) & PKEY_PARTITION)) {
			rdma->own.pkey = pkey;
			return 0;
		}
		error_append(error, " 0x%04x", pkey);
	}
	return -ENODEV;
}

static int choose_from(struct rdma_link *rdma, struct rdma_host *host, const struct gid_row *ranked,
		       int count, struct rdma_choice *choice, struct rmsg_error *error)
{
	int code = count < 0 ? count : pick(rdma, ranked, count, choice, error);

	device_release(rdma->device);
	rdma->device = NULL;
	if (code)
		return code;
	if (rdma->row.index > UINT8_MAX)
		return error_set(error, -ERANGE,
				 "the GID is at index %u of %s, and a queue pair can use none "
				 "above 255; give its port fewer addresses",
				 rdma->row.index, rdma->row.device);
	code = device_open(host, rdma->row.device, &rdma->device, error);
	if (code)
		return code == -ENODEV ? -ESTALE : code;
	/* The device has the last word on what is at an index. */
	if (!device_has_gid(rdma->device, &rdma->row) ||
	    (choice->has_other && !device_has_gid(rdma->device, &choice->other)))
		return error_set(error, -ESTALE, "the GID table of %s is changing",
				 rdma->row.device);
	rdma->standing = standing_of(rdma);
	return find_partition(rdma, host->runtime->settings.rdma.pkey, error);
}

int path_choose(struct rdma_link *rdma, struct rdma_host *host, struct rdma_choice *choice,
		struct rmsg_error *error)
{
	struct gid_row ranked[RDMA_RANK_MAX];
	struct rmsg_inventory *inventory;
	int count;
	int code;

	if (!ip_is_any(&choice->peer) && !ip_is_loopback(&choice->peer)) {
		rdma->query.peer = choice->peer;
		if (netinfo_route(&choice->peer, &rdma->query.route))
			rdma->query.route = 0;
	}
	rdma->query.fabrics = choice->fabrics;
	count = host_rank(host, &rdma->query, ranked, error);
	/* The way that TCP took was only a hint, and has no RDMA. */
	if (count == -ENODEV && rdma->query.bound == &rdma->local_address) {
		rdma->query.bound_count = 0;
		count = host_rank(host, &rdma->query, ranked, error);
	}
	code = choose_from(rdma, host, ranked, count, choice, error);
	if (code)
		monitor_nudge(host);
	if (code != -ESTALE || gid_inventory_read_host(&inventory, NULL))
		return code;
	count = gid_rank(inventory, &rdma->query, ranked, RDMA_RANK_MAX, error);
	gid_inventory_free(inventory);
	return choose_from(rdma, host, ranked, count, choice, error);
}

static int agree_on_infiniband(const struct rdma_link *rdma, struct rmsg_error *error)
{
	const struct rdma_endpoint *peer = &rdma->peer;

	if (!peer->lid || peer->lid > LID_UNICAST_MAX)
		return error_set(error, -EPROTO,
				 "the other end's LID, 0x%04x, is not unicast (0x0001 to 0xbfff)",
				 peer->lid);
	if ((peer->pkey ^ rdma->own.pkey) & PKEY_PARTITION)
		return error_set(
			error, -EPROTONOSUPPORT,
			"the ends are in partitions 0x%04x and 0x%04x; set ms_async_rdma_pkey "
			"alike at both",
			rdma->own.pkey, peer->pkey);
	if (!rdma->loop->runtime->settings.rdma.use_cm &&
	    memcmp(peer->gid.bytes, rdma->row.gid.bytes, SUBNET_PREFIX_SIZE) != 0)
		return error_set(
			error, -EPROTONOSUPPORT,
			"the ends are on different InfiniBand subnets, and only rdma_cm can "
			"find the router; set ms_async_rdma_cm = true at both");
	return 0;
}

int path_agree(struct rdma_link *rdma, struct rmsg_error *error)
{
	const struct rdma_endpoint *peer = &rdma->peer;
	char own[IP_TEXT_MAX];
	char other[IP_TEXT_MAX];

	if (ip_is_any(&peer->gid))
		return error_set(error, -EPROTO, "the other end's GID is all zeros");
	if (!peer->qp_number || (peer->qp_number | peer->psn) > QP_NUMBER_MAX ||
	    peer->mtu < MTU_MIN || peer->mtu > MTU_MAX || peer->mtu & (peer->mtu - 1) ||
	    peer->buffer_size < MTU_MAX || peer->credits < RDMA_CREDIT_FLOOR)
		return error_set(
			error, -EPROTO,
			"the other end gave QP %u, PSN %u, MTU %u, %u buffers of %u bytes, "
			"which cannot be",
			peer->qp_number, peer->psn, peer->mtu, peer->credits, peer->buffer_size);
	if (rdma->row.fabric == GID_FABRIC_ROCE_V2 &&
	    ip_is_v4(&peer->gid) != ip_is_v4(&rdma->row.gid))
		return error_set(error, -EPROTONOSUPPORT,
				 "GIDs %s and %s are of different IP versions; set "
				 "ms_async_rdma_local_gid alike at both ends",
				 ip_format(&rdma->row.gid, own), ip_format(&peer->gid, other));
	rdma->mtu = capped_mtu(&rdma->loop->runtime->settings.rdma, MIN(rdma->row.mtu, peer->mtu));
	return rdma->row.fabric == GID_FABRIC_INFINIBAND ? agree_on_infiniband(rdma, error) : 0;
}

void path_fade(struct rdma_link *rdma)
{
	if (!rdma_link_is_live(rdma) || rdma->link->fading)
		return;
	if (rdma->state == RDMA_LINK_UP)
		rdma->connector->notify(rdma, RDMA_NOTICE_FADING);
	link_reconsider(rdma->link, true);
}

static bool is_same_row(const struct gid_row *a, const struct gid_row *b)
{
	return same_port(a, b) && a->index == b->index && a->fabric == b->fabric &&
	       ip_equal(&a->gid, &b->gid);
}

static bool row_stands(const struct rdma_link *rdma)
{
	const struct gid_row *rows;
	bool stands = false;
	uint16_t pkey;
	size_t count;

	rcu_enter();
	count = gid_inventory_rows(rdma->device->host->snapshot->inventory, &rows);
	for (size_t i = 0; i < count && !stands; i++)
		stands = is_same_row(&rows[i], &rdma->row) && rows[i].active &&
			 rows[i].lid == rdma->row.lid && rows[i].mtu >= rdma->mtu;
	rcu_leave();
	if (stands && rdma->row.fabric == GID_FABRIC_INFINIBAND &&
	    !read_pkey(rdma, rdma->pkey_index, &pkey))
		return pkey == rdma->own.pkey;
	return stands;
}

/* A better port's going is news too: it voids the time for which it has been healthy. */
void path_review_standing(struct rdma_link *rdma)
{
	uint32_t before = rdma->standing;

	rdma->standing = standing_of(rdma);
	if (rdma->standing == before)
		return;
	rdma->connector->notify(rdma, RDMA_NOTICE_BETTER);
	link_reconsider(rdma->link, false);
}

void path_review(struct rdma_link *rdma)
{
	if (!rdma_link_is_live(rdma))
		return;
	if (!row_stands(rdma))
		path_fade(rdma);
	else if (rdma->open)
		path_review_standing(rdma);
}
