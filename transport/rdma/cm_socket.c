/* librdmacm's ids and channels. */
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
