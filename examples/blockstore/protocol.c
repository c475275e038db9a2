#include "protocol.h"

struct extent extent_of(const struct rmsg_message *message)
{
	struct extent extent = { 0 };
	size_t len;
	const void *front = rmsg_message_front(message, &len);

	if (len == sizeof(extent))
		memcpy(&extent, front, len);
	return (struct extent){ le64toh(extent.offset), le64toh(extent.length) };
}

uint64_t option_ns(const struct rmsg_conf *conf, const char *option)
{
	double seconds = 0;

	rmsg_conf_get_real(conf, option, &seconds);
	return (uint64_t)(seconds * 1e9);
}

int connect_to(struct rmsg_messenger *messenger, const struct rmsg_conf *conf, const char *name,
	       const char *option, struct rmsg_connection **connection, struct rmsg_error *error)
{
	struct rmsg_peer peer = { .size = sizeof(peer), .name = name };
	struct rmsg_conf *theirs = NULL;
	int code = rmsg_conf_create(name, &theirs, error);

	if (!code)
		code = rmsg_conf_read_file(theirs, rmsg_conf_path(conf), error);
	if (!code) {
		peer.addresses = rmsg_conf_get(theirs, option);
		code = rmsg_connect(messenger, &peer, connection, error);
		if (code == -EINVAL)
			snprintf(error->text, sizeof(error->text),
				 "%s of %s is \"%s\"; in ceph.conf, set it to HOST:PORT under [%s]",
				 option, name, peer.addresses, name);
	}
	rmsg_conf_destroy(theirs);
	return code;
}

void room_changed(struct room *room)
{
	pthread_mutex_lock(&room->lock);
	pthread_cond_broadcast(&room->changed);
	pthread_mutex_unlock(&room->lock);
}

/* The lock spans the attempt and the wait, so `writable` cannot slip between them. */
int room_request(struct room *room, struct rmsg_connection *connection,
		 const struct rmsg_outgoing *message, uint64_t timeout_ns, rmsg_reply_fn done,
		 void *arg)
{
	int code;

	pthread_mutex_lock(&room->lock);
	while ((code = rmsg_request(connection, message, timeout_ns, done, arg)) == -EAGAIN)
		pthread_cond_wait(&room->changed, &room->lock);
	pthread_mutex_unlock(&room->lock);
	return code;
}
