/* librdmacm's ids and channels, and its hold on the devices. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/rdma/cm.h"

static int attach_id(struct cm_socket *socket, struct rdma_cm_id *request)
{
	int code = platform_set_nonblocking(socket->channel->fd);

	if (code)
		return code;
	if (request ? rdma_migrate_id(request, socket->channel) :
		      rdma_create_id(socket->channel, &request, NULL, RDMA_PS_TCP))
		return verbs_errno(0);
	socket->id = request;
	return 0;
}

int cm_socket_open(struct cm_socket **out, struct rdma_cm_id *request)
{
	struct cm_socket *socket = calloc(1, sizeof(*socket));
	int code;

	if (!socket)
		return -ENOMEM;
	socket->channel = rdma_create_event_channel();
	code = socket->channel ? attach_id(socket, request) : verbs_errno(0);
	if (code)
		cm_socket_close(socket);
	else
		*out = socket;
	return code;
}

/* Destroying an id tells the peer, in whichever way suits the state that it is in. */
static void destroy(struct cm_socket *socket)
{
	if (socket->refuses)
		rdma_reject(socket->id, socket->refusal, sizeof(socket->refusal));
	if (socket->id)
		rdma_destroy_id(socket->id);
	if (socket->channel)
		rdma_destroy_event_channel(socket->channel);
}

void cm_socket_close(struct cm_socket *socket)
{
	if (socket)
		destroy(socket);
	free(socket);
}

static void close_in_job(struct job *job)
{
	destroy(container_of(job, struct cm_socket, job));
}

static void closed(struct job *job)
{
	free(container_of(job, struct cm_socket, job));
}

void cm_socket_close_later(struct cm_socket *socket, struct loop *loop)
{
	if (!socket)
		return;
	socket->job = (struct job){ .work = close_in_job, .done = closed };
	loop_submit(loop, &socket->job);
}

int cm_socket_set_class(struct cm_socket *socket, const struct runtime *runtime)
{
	uint8_t tos = runtime->settings.rdma.traffic_class;

	return rdma_set_option(socket->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)) ?
		       verbs_errno(0) :
		       0;
}

int cm_socket_read(struct cm_socket *socket, struct cm_event *event)
{
	struct rdma_cm_event *raised;

	if (rdma_get_cm_event(socket->channel, &raised))
		return errno == EINTR ? -EAGAIN : verbs_errno(0);
	*event = (struct cm_event){ .type = raised->event,
				    .status = raised->status,
				    .id = raised->id };
	if (raised->param.conn.private_data) {
		event->len = MIN(raised->param.conn.private_data_len, sizeof(event->data));
		memcpy(event->data, raised->param.conn.private_data, event->len);
	}
	rdma_ack_cm_event(raised);
	return 0;
}

int cm_check(struct rmsg_error *error)
{
	struct cm_socket *socket = NULL;
	int code = cm_socket_open(&socket, NULL);

	cm_socket_close(socket);
	if (!code)
		return 0;
	return error_set(error, code,
			 "ms_async_rdma_cm is set, but rdma_cm does not open: %s. It needs the "
			 "rdma_ucm module, and access to /dev/infiniband/rdma_cm",
			 strerror(-code));
}

static bool is_among(const struct ibv_context *context, struct ibv_device *const *present)
{
	while (*present && *present != context->device)
		present++;
	return *present;
}

/*
 * Returns whether it holds exactly those that are present. The others go to the end, because
 * rdma_free_devices() looks at a device again after closing it, if any more follow.
 */
static bool sort_held(struct ibv_context **held, struct ibv_device *const *present)
{
	size_t kept = 0;
	size_t count = 0;

	for (; held[count]; count++) {
		struct ibv_context *context = held[count];

		if (!is_among(context, present))
			continue;
		held[count] = held[kept];
		held[kept++] = context;
	}
	return kept == count && !present[count];
}

void cm_forget_devices(struct rdma_host *host)
{
	if (host->cm_devices)
		rdma_free_devices(host->cm_devices);
	host->cm_devices = NULL;
}

/* One that does not answer may be. */
static bool has_software_device(struct ibv_context **held)
{
	struct ibv_device_attr attr;

	for (; held && *held; held++)
		if (ibv_query_device(*held, &attr) || attr.vendor_id == RXE_VENDOR ||
		    attr.vendor_id == SIW_VENDOR)
			return true;
	return false;
}

/*
 * A software device's removal waits for every context to close, and librdmacm closes one only when
 * rdma_get_devices() finds it missing from a list that is not empty. The last device's files are
 * therefore closed behind its back, which is what the kernel does for hardware.
 */
static int review(struct rdma_host *host, struct ibv_device *const *present)
{
	struct ibv_context **held = host->cm_devices;
	struct ibv_context **fresh = NULL;

	if (held && sort_held(held, present))
		return 0;
	for (size_t i = 0; !present[0] && host->cm_holds_software && held && held[i]; i++) {
		platform_revoke(held[i]->cmd_fd);
		platform_revoke(held[i]->async_fd);
	}
	/* First, so that the next scan closes the missing ones, and rdma_free_devices() does not.
	 */
	cm_forget_devices(host);
	if (present[0] && !(fresh = rdma_get_devices(NULL)) && link_cause_of(verbs_errno(0), 0))
		return verbs_errno(0);
	host->cm_devices = fresh;
	host->cm_holds_software = has_software_device(fresh);
	return 0;
}

int cm_review_devices(struct rdma_host *host)
{
	struct ibv_device **present;
	int code;

	if (!host->runtime->settings.rdma.use_cm)
		return 0;
	present = ibv_get_device_list(NULL);
	if (!present)
		return link_cause_of(verbs_errno(0), 0) ? verbs_errno(0) : 0;
	code = review(host, present);
	ibv_free_device_list(present);
	return code;
}
