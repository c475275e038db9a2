/* Large data that the receiver reads from the sender's memory, rather than is sent. */
#include "transport/messenger/connection.h"

static uint32_t checksum(const struct channel *channel, const void *bytes, size_t len)
{
	return channel->checks & WIRE_CHECK_DATA ? crc32c(0, bytes, len) : 0;
}

enum wire_exposure remote_expose(struct session *session, struct send *send,
				 struct wire_remote *remote)
{
	struct channel *channel = connection_of_session(session)->active;
	const void *data = send->pieces->iov_base;
	enum wire_exposure exposure =
		channel->link.ops->expose(&channel->link, letters_region(send), data,
					  send->header.len[2], &send->exposure, &remote->key);

	if (exposure == WIRE_EXPOSURE_OPEN) {
		remote->address = (uintptr_t)data;
		remote->crc = checksum(channel, data, send->header.len[2]);
	}
	return exposure;
}

void remote_withdraw(struct session *session, struct send *send)
{
	struct rmsg_link *link = &connection_of_session(session)->active->link;

	link->ops->withdraw(link, send->exposure);
}

/* A read that is complete was not abandoned, so its connection and its link still stand. */
static void on_read(struct link_read *read, bool complete)
{
	struct stored_message *stored = container_of(read, struct stored_message, read);
	struct rmsg_connection *connection = stored->reader;

	if (complete && checksum(connection->active, read->to, read->len) != stored->crc) {
		count_up(&connection->loop->counters, crc_errors, 1);
		link_fail(
			&connection->active->link, RMSG_CAUSE_CORRUPT,
			"data read from the peer failed its CRC32C; suspect memory, an adapter, or "
			"a sender that changed its buffer before the send completed");
		complete = false;
	}
	/* If the session still wants the message, it has a reference too. */
	message_drop(&stored->message);
	if (complete) {
		session_fetched(&connection->session, &stored->message);
		traffic_delivered(connection);
	}
}

void remote_fetch(struct session *session, struct rmsg_message *message,
		  const struct wire_remote *remote)
{
	struct rmsg_connection *connection = connection_of_session(session);
	struct stored_message *stored = stored_of(message);
	struct rmsg_link *link = &connection->active->link;

	message_hold(message);
	stored->reader = connection;
	stored->crc = remote->crc;
	stored->read = (struct link_read){
		.region = stored->region,
		.to = message->data,
		.address = remote->address,
		.key = remote->key,
		.len = message->header.len[2],
		.lane = message->header.lane,
		.done = on_read,
	};
	link->ops->read(link, &stored->read);
}
