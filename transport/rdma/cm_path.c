/* rdma_cm picks a port and a GID by IP address. This steers it, and checks what it picked. */
#include <arpa/inet.h>
#include <string.h>

#include "common/error.h"
#include "transport/rdma/cm.h"

#define PSN_MASK 0xffffffU
#define PKEY_PARTITION 0x7fffU

static bool is_roce(const struct gid_row *row)
{
	return row->fabric == GID_FABRIC_ROCE_V1 || row->fabric == GID_FABRIC_ROCE_V2;
}

static const char *device_of(const struct rdma_cm_id *id)
{
	return id->verbs ? ibv_get_device_name(id->verbs->device) : "no device";
}

static bool is_on_port(const struct rdma_cm_id *id, const struct gid_row *row)
{
	return id->port_num == row->port && !strcmp(device_of(id), row->device);
}

static int ask(struct cm_link *own, enum ibv_qp_state state, struct ibv_qp_attr *attr, int *mask)
{
	int code;

	*attr = (struct ibv_qp_attr){ .qp_state = state };
	if (!rdma_init_qp_attr(own->socket->id, attr, mask))
		return 0;
	code = verbs_errno(0);
	return error_set(&own->meeting->error, code, "rdma_cm has dropped the connection: %s",
			 strerror(-code));
}

/* The selected GID is no address that can be bound, so the row of one that is takes its place. */
static int choose_by_address(struct cm_link *own)
{
	struct cm_meeting *meeting = own->meeting;
	struct rdma_link *rdma = &own->rdma;
	unsigned int ports = meeting->choice.ports;
	char gid[IP_TEXT_MAX];
	int code;

	rdma->local_address = meeting->local.addr;
	rdma->query.bound = &rdma->local_address;
	rdma->query.bound_count = 1;
	meeting->choice.port = 0;
	code = path_choose(rdma, own->host, &meeting->choice, &meeting->error);
	meeting->choice.ports = ports;
	if (code || ip_equal(&rdma->row.gid, &meeting->local.addr))
		return code;
	return error_set(&meeting->error, -EADDRNOTAVAIL,
			 "rdma_cm connects by IP address, and the selected GID, %s, is not one of "
			 "%s's for the peer's IP version; check ms_async_rdma_local_gid",
			 ip_format(&rdma->row.gid, gid), rdma->row.netdev);
}

int cm_choose_source(struct cm_link *own)
{
	struct cm_meeting *meeting = own->meeting;
	const struct rdma_link *rdma = &own->rdma;
	char peer[IP_TEXT_MAX];
	char gid[IP_TEXT_MAX];
	int code = path_choose(&own->rdma, own->host, &meeting->choice, &meeting->error);

	if (code)
		return code;
	rcu_enter();
	code = gid_row_address(own->host->snapshot->inventory, &rdma->row, &rdma->query,
			       &meeting->remote.addr, &meeting->local.addr);
	rcu_leave();
	/* No RDMA port has the loopback address, so a peer there is reached at our own. */
	if (!code && ip_is_loopback(&meeting->remote.addr))
		meeting->remote.addr = meeting->local.addr;
	if (!code && is_roce(&rdma->row) && !ip_equal(&rdma->row.gid, &meeting->local.addr))
		return choose_by_address(own);
	if (!code)
		return 0;
	return error_set(&meeting->error, code,
			 "rdma_cm connects by IP address, and %s port %u (GID %s) has none of the "
			 "same IP version as %s%s",
			 rdma->row.device, rdma->row.port, ip_format(&rdma->row.gid, gid),
			 ip_format(&meeting->remote.addr, peer),
			 rdma->row.fabric == GID_FABRIC_INFINIBAND ? "; set up IPoIB on it" : "");
}

/* The partition is that of the IPoIB interface. */
static int take_partition(struct cm_link *own)
{
	struct rdma_link *rdma = &own->rdma;
	uint16_t wanted = own->host->runtime->settings.rdma.pkey;
	struct ibv_qp_attr attr;
	__be16 pkey;
	int mask;
	int code;

	/* A repeated request keeps the queue pair of the first. */
	if (rdma->row.fabric != GID_FABRIC_INFINIBAND || rdma->qp)
		return 0;
	code = ask(own, IBV_QPS_INIT, &attr, &mask);
	if (code)
		return code;
	if (ibv_query_pkey(rdma->device->verbs, rdma->row.port, attr.pkey_index, &pkey))
		return error_set(&own->meeting->error, -EIO, "%s does not give its P_Keys",
				 rdma->row.device);
	rdma->pkey_index = attr.pkey_index;
	rdma->own.pkey = ntohs(pkey);
	if (!wanted || !((wanted ^ rdma->own.pkey) & PKEY_PARTITION))
		return 0;
	return error_set(&own->meeting->error, -EPROTONOSUPPORT,
			 "rdma_cm picked partition 0x%04x, not 0x%04x (ms_async_rdma_pkey); use "
			 "addresses of that partition's IPoIB interface",
			 rdma->own.pkey, wanted);
}

static int explain_port(struct cm_link *own, const struct gid_row *selected)
{
	const struct rdma_cm_id *id = own->socket->id;
	char address[IP_TEXT_MAX];

	return error_set(&own->meeting->error, -EPROTONOSUPPORT,
			 "rdma_cm picked %s port %u for %s, but the options select %s port %u",
			 device_of(id), id->port_num, ip_format(&own->meeting->local.addr, address),
			 selected->device, selected->port);
}

int cm_check_source(struct cm_link *own)
{
	return is_on_port(own->socket->id, &own->rdma.row) ? take_partition(own) :
							     explain_port(own, &own->rdma.row);
}

static int explain_version(struct cm_link *own, enum gid_fabric picked, bool dialler)
{
	return error_set(&own->meeting->error, -EPROTONOSUPPORT,
			 "rdma_cm picked %s, which the %s may not use; set default_roce_mode of "
			 "the dialler's port, or ms_async_rdma_roce_ver",
			 gid_fabric_name(picked), dialler ? "dialler" : "listener");
}

/* rdma_cm cannot be told a RoCE version: it takes the dialling port's default. */
static int take_gid(struct cm_link *own, uint32_t index)
{
	const struct rdma_choice *choice = &own->meeting->choice;
	struct gid_row *row = &own->rdma.row;
	struct ip_addr gid = { 0 };
	struct ibv_gid_entry entry;
	enum gid_fabric picked;
	char texts[2][IP_TEXT_MAX];

	if (ibv_query_gid_ex(own->rdma.device->verbs, row->port, index, &entry, 0))
		return error_set(&own->meeting->error, -ESTALE, "the GID table of %s is changing",
				 row->device);
	memcpy(gid.bytes, entry.gid.raw, sizeof(gid.bytes));
	picked = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? GID_FABRIC_ROCE_V2 : GID_FABRIC_ROCE_V1;
	if (choice->has_other && choice->other.fabric == picked)
		*row = choice->other;
	if (row->fabric != picked)
		return explain_version(own, picked, own->rdma.dialled);
	if (!(own->meeting->theirs.fabrics & 1U << picked))
		return explain_version(own, picked, !own->rdma.dialled);
	if (!ip_equal(&gid, &row->gid))
		return error_set(&own->meeting->error, -EPROTONOSUPPORT,
				 "rdma_cm picked GID %s, but the options select %s",
				 ip_format(&gid, texts[0]), ip_format(&row->gid, texts[1]));
	row->index = index;
	return 0;
}

/* A device derives neither the SL nor the class from the other, so the settings hold here too. */
static void mark(const struct cm_link *own, struct ibv_ah_attr *address)
{
	const struct runtime *runtime = own->host->runtime;

	/* On InfiniBand the subnet's routing may depend on the SL of the path record. */
	if (is_roce(&own->rdma.row) || rmsg_conf_is_set(runtime->conf, "ms_async_rdma_sl"))
		address->sl = runtime->settings.rdma.sl;
	if (is_roce(&own->rdma.row) || runtime->settings.rdma.traffic_class)
		address->grh.traffic_class = runtime->settings.rdma.traffic_class;
}

int cm_take_path(struct cm_link *own)
{
	struct rdma_link *rdma = &own->rdma;
	struct ibv_qp_attr attr;
	int mask;
	int code;

	if (rdma->row.fabric == GID_FABRIC_IWARP)
		return 0;
	code = ask(own, IBV_QPS_RTR, &attr, &mask);
	if (code)
		return code;
	own->meeting->address = attr.ah_attr;
	rdma->peer.psn = attr.rq_psn & PSN_MASK;
	if (attr.dest_qp_num != rdma->peer.qp_number)
		return error_set(&own->meeting->error, -EPROTO,
				 "the other end gave QP %u to rdma_cm, and QP %u to us",
				 attr.dest_qp_num, rdma->peer.qp_number);
	mark(own, &own->meeting->address);
	return is_roce(&rdma->row) ? take_gid(own, attr.ah_attr.grh.sgid_index) : 0;
}

static int find_arrival_port(struct cm_link *own)
{
	struct cm_meeting *meeting = own->meeting;
	struct rdma_choice *choice = &meeting->choice;
	int code;

	do {
		code = path_choose(&own->rdma, own->host, choice, &meeting->error);
		if (choice->ports && is_on_port(own->socket->id, &own->rdma.row))
			return code;
	} while (++choice->port < choice->ports);
	return code ? code : explain_port(own, &own->rdma.row);
}

int cm_choose_arrival(struct cm_link *own)
{
	int code = find_arrival_port(own);

	if (!code)
		code = take_partition(own);
	return code ? code : cm_take_path(own);
}

/* An iWARP queue pair has no path. The device starts it when its TCP connection is made. */
static int ready_for_iwarp(struct cm_link *own)
{
	struct ibv_qp_attr attr;
	int mask;
	int code = ask(own, IBV_QPS_RTR, &attr, &mask);

	if (code || !ibv_modify_qp(own->rdma.qp, &attr, mask))
		return code;
	code = verbs_errno(0);
	return error_set(&own->meeting->error, code, "readying a queue pair on %s: %s",
			 own->rdma.row.device, strerror(-code));
}

int cm_connect_qp(struct cm_link *own)
{
	struct rdma_link *rdma = &own->rdma;
	struct ibv_qp_attr attr;
	int mask;
	int code;

	if (rdma->row.fabric == GID_FABRIC_IWARP)
		return rdma->dialled ? 0 : ready_for_iwarp(own);
	code = ask(own, IBV_QPS_RTS, &attr, &mask);
	if (code)
		return code;
	rdma->own.psn = attr.sq_psn & PSN_MASK;
	return qp_connect_to(rdma, &own->meeting->address, &own->meeting->error);
}
