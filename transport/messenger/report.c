/* What a connection tells the world: its status, its lines in the log, and news of its links. */
#include <stdio.h>

#include "common/text.h"
#include "transport/messenger/connection.h"

/* A fault that keeps recurring is logged this often. */
#define REPEAT_INTERVAL (60 * SECONDS)

void report_line(struct rmsg_connection *connection, enum rmsg_log_level level, const char *format,
		 ...)
{
	struct log *log = &connection->loop->runtime->log;
	char where[RMSG_ADDRESSES_MAX];
	char text[RMSG_ERROR_MAX];
	va_list args;

	if (level == RMSG_LOG_DEBUG && !log->debug)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	connection_address(connection, where);
	log_write(log, level, "%s%s%s%s: %s", connection->messenger->site.prefix,
		  connection->status.peer_name, *where ? " at " : "", where, text);
}

static enum rmsg_state state_of(const struct rmsg_connection *connection)
{
	if (connection->ended)
		return RMSG_STATE_CLOSED;
	if (connection->active)
		return RMSG_STATE_OPEN;
	return connection->standby ? RMSG_STATE_STANDBY : RMSG_STATE_CONNECTING;
}

void report_state(struct rmsg_connection *connection)
{
	if (connection->status.state == state_of(connection))
		return;
	pthread_mutex_lock(&connection->lock);
	connection->status.state = state_of(connection);
	pthread_mutex_unlock(&connection->lock);
}

/* A GID keeps the form that ibv_devinfo shows. */
static void format_gid(char *text, size_t size, const struct link_path *path)
{
	char address[IP_TEXT_MAX];

	if (*path->device)
		snprintf(text, size, "%s%.39s", ip_is_v4(&path->gid) ? "::ffff:" : "",
			 ip_format(&path->gid, address));
	else
		*text = '\0';
}

static void record_link(struct rmsg_connection *connection, const struct wire_hello *peer)
{
	struct rmsg_connection_status *status = &connection->status;
	const struct rmsg_link *link = &connection->active->link;

	pthread_mutex_lock(&connection->lock);
	status->state = RMSG_STATE_OPEN;
	text_copy(status->peer_name, sizeof(status->peer_name), peer->name);
	status->peer_nonce = peer->nonce;
	if (link->peer.port)
		ip_format_endpoint(&link->peer, status->peer_address);
	text_copy(status->transport, sizeof(status->transport), link->ops->name);
	text_copy(status->device, sizeof(status->device), link->path.device);
	format_gid(status->gid, sizeof(status->gid), &link->path);
	status->port = link->path.port;
	status->gid_index = link->path.gid_index;
	status->roce_version = link->path.roce_version;
	status->mtu = link->path.mtu;
	status->reconnects += connection->ever_open;
	pthread_mutex_unlock(&connection->lock);
}

void report_open(struct rmsg_connection *connection, const struct wire_hello *peer)
{
	const struct rmsg_connection_status *status = &connection->status;
	const struct channel *channel = connection->active;
	const struct link_path *path = &channel->link.path;
	bool moved =
		connection->ever_open &&
		(strcmp(status->transport, channel->link.ops->name) != 0 ||
		 strcmp(status->device, path->device) != 0 || status->gid_index != path->gid_index);
	/* The end of a fault is logged if its beginning was. */
	enum rmsg_log_level level =
		moved || connection->logged_at ? RMSG_LOG_NOTICE : RMSG_LOG_DEBUG;

	record_link(connection, peer);
	connection->ever_open = true;
	connection->logged_at = 0;
	if (*path->device)
		report_line(connection, level, "open over RDMA: %s port %u, GID %s at index %u",
			    path->device, path->port, status->gid, path->gid_index);
	else
		report_line(connection, level, "open over %s", status->transport);
	if (connection->flags & FLAG_DOWN)
		return;
	if (channel->dialled)
		dispatch(connection->messenger, connect, connection);
	else
		dispatch(connection->messenger, accept, connection);
}

void report_quietly(struct rmsg_connection *connection, const char *what, enum rmsg_cause cause,
		    const char *detail)
{
	uint64_t now = loop_now(connection->loop);
	bool repeat = connection->logged_at && cause == connection->logged_cause &&
		      now - connection->logged_at < REPEAT_INTERVAL;
	/* Clients come and go, and a failure that was asked for is no news. */
	bool routine = cause == RMSG_CAUSE_INJECTED ||
		       (cause == RMSG_CAUSE_LINK_FAILED && connection->key.role == ROLE_SERVER);

	pthread_mutex_lock(&connection->lock);
	connection->status.state = state_of(connection);
	connection->status.last_cause = cause;
	text_copy(connection->status.last_error, sizeof(connection->status.last_error), detail);
	pthread_mutex_unlock(&connection->lock);
	report_line(connection, repeat || routine ? RMSG_LOG_DEBUG : RMSG_LOG_WARNING, "%s: %s",
		    what, detail);
	if (repeat || routine)
		return;
	connection->logged_cause = cause;
	connection->logged_at = now;
}

void report_fault(struct rmsg_connection *connection, const char *what, enum rmsg_cause cause,
		  const char *detail)
{
	report_quietly(connection, what, cause, detail);
	if (!(connection->flags & FLAG_DOWN))
		dispatch(connection->messenger, fault, connection, cause, detail);
}
