/* What a connection tells the world: its status, its lines in the log, and news of its links. */
#include <stdio.h>

#include "common/text.h"
#include "transport/messenger/connection.h"

/* A fault that keeps recurring is logged this often. */
#define REPEAT_INTERVAL (60 * SECONDS)
/* A connection has at most this many lines in that time, and one more to say so. */
#define LINES_MAX 20

static void write_line(struct rmsg_connection *connection, enum rmsg_log_level level,
		       const char *text)
{
	char where[RMSG_ADDRESSES_MAX];

	connection_address(connection, where);
	log_write(&connection->loop->runtime->log, level, "%s%s%s%s: %s",
		  connection->messenger->site.prefix, connection->status.peer_name,
		  *where ? " at " : "", where, text);
}

void report_catch_up(struct rmsg_connection *connection)
{
	uint64_t now = loop_now(connection->loop);
	char text[80];

	if (!connection->lines ||
	    (now - connection->lines_since < REPEAT_INTERVAL && !connection->ended))
		return;
	if (connection->lines > LINES_MAX) {
		snprintf(text, sizeof(text), "%u changes were left out of the log; it is now %s",
			 connection->lines - LINES_MAX, connection->active ? "open" : "down");
		write_line(connection, RMSG_LOG_NOTICE, text);
	}
	connection->lines = 0;
}

static bool may_write(struct rmsg_connection *connection)
{
	report_catch_up(connection);
	if (!connection->lines++)
		connection->lines_since = loop_now(connection->loop);
	if (connection->lines == LINES_MAX + 1)
		write_line(connection, RMSG_LOG_WARNING,
			   "it keeps changing, so the rest of this minute is left out of the log");
	return connection->lines <= LINES_MAX;
}

void report_line(struct rmsg_connection *connection, enum rmsg_log_level level, const char *format,
		 ...)
{
	char text[RMSG_ERROR_MAX];
	va_list args;

	if (!connection->loop->runtime->log.debug &&
	    (level == RMSG_LOG_DEBUG || !may_write(connection)))
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	write_line(connection, level, text);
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
	text_copy(status->key_id, sizeof(status->key_id), connection->active->key_id);
	status->reconnects += connection->ever_open;
	pthread_mutex_unlock(&connection->lock);
}

void report_open(struct rmsg_connection *connection, const struct wire_hello *peer,
		 unsigned int firsts)
{
	const struct rmsg_connection_status *status = &connection->status;
	const struct channel *channel = connection->active;
	const struct link_path *path = &channel->link.path;
	bool moved =
		connection->ever_open &&
		(strcmp(status->transport, channel->link.ops->name) != 0 ||
		 strcmp(status->device, path->device) != 0 || status->gid_index != path->gid_index);
	bool news = moved || connection->logged_at || status->state != RMSG_STATE_OPEN;
	enum rmsg_log_level level = news ? RMSG_LOG_NOTICE : RMSG_LOG_DEBUG;
	char security[48] = "";

	if (*channel->key_id)
		snprintf(security, sizeof(security), ", %s with key %s",
			 rmsg_security_name(channel_security(channel)), channel->key_id);
	record_link(connection, peer);
	connection->ever_open = true;
	connection->logged_at = 0;
	if (*path->device)
		report_line(connection, level, "open over RDMA: %s port %u, GID %s at index %u%s",
			    path->device, path->port, status->gid, path->gid_index, security);
	else
		report_line(connection, level, "open over %s%s", status->transport, security);
	if (connection->flags & FLAG_DOWN)
		return;
	if (channel->dialled)
		dispatch(connection->messenger, connect, connection, firsts);
	else
		dispatch(connection->messenger, accept, connection, firsts);
}

void report_quietly(struct rmsg_connection *connection, const char *what, enum rmsg_cause cause,
		    const char *detail)
{
	uint64_t now = loop_now(connection->loop);
	bool repeat = connection->logged_at && cause == connection->logged_cause &&
		      now - connection->logged_at < REPEAT_INTERVAL;
	/* Clients come and go, and a failure that was asked for is no surprise. */
	bool routine = cause == RMSG_CAUSE_INJECTED ||
		       (cause == RMSG_CAUSE_LINK_FAILED && connection->key.role == ROLE_SERVER);
	/* A lossy server's connection ends with its link, and that has a line. */
	bool ends = routine && connection->key.role == ROLE_SERVER && !connection->lossless;
	enum rmsg_log_level level = routine ? RMSG_LOG_NOTICE : RMSG_LOG_WARNING;

	pthread_mutex_lock(&connection->lock);
	connection->status.state = state_of(connection);
	connection->status.last_cause = cause;
	text_copy(connection->status.last_error, sizeof(connection->status.last_error), detail);
	pthread_mutex_unlock(&connection->lock);
	report_line(connection, repeat || ends ? RMSG_LOG_DEBUG : level, "%s: %s", what, detail);
	if (repeat || ends)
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
