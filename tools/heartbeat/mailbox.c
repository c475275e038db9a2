#include "heartbeat/mailbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Past this the main thread is stuck, and what will come again anyway is dropped. */
#define BACKLOG_MAX 65536

static void note_free(struct note *note)
{
	rmsg_connection_release(note->connection);
	free(note);
}

static bool recurs(const struct note *note)
{
	return note->kind == NOTE_FAULT || note->kind == NOTE_REFUSED ||
	       (note->kind == NOTE_MESSAGE && note->type != MSG_MAP && note->type != MSG_HELLO);
}

static void post(struct mailbox_slot *slot, struct rmsg_connection *connection,
		 const struct note *head, const void *body)
{
	struct note *note = calloc(1, sizeof(*note) + head->len + 1);
	struct mailbox *mailbox = slot->mailbox;
	bool first, dropped;

	if (!note)
		return;
	*note = *head;
	note->stamp = monotonic_ns();
	note->network = slot->network;
	note->connection = rmsg_connection_retain(connection);
	memcpy(note->body, body, head->len);

	pthread_mutex_lock(&mailbox->lock);
	first = !mailbox->count;
	dropped = mailbox->count >= BACKLOG_MAX && recurs(note);
	if (!dropped) {
		STAILQ_INSERT_TAIL(&mailbox->notes, note, queue);
		mailbox->count++;
	}
	pthread_mutex_unlock(&mailbox->lock);

	if (dropped)
		note_free(note);
	if (first)
		eventfd_write(event_get_fd(mailbox->wake), 1);
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	struct note head = { .kind = NOTE_MESSAGE,
			     .type = rmsg_message_type(message),
			     .tid = rmsg_message_tid(message) };
	const void *front = rmsg_message_front(message, &head.len);

	post(arg, connection, &head, front);
}

static void on_open(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	(void)firsts;
	post(arg, connection, &(struct note){ .kind = NOTE_OPEN }, "");
}

static void on_fault(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause,
		     const char *detail)
{
	struct note head = { .kind = NOTE_FAULT, .cause = cause, .len = strlen(detail) };

	post(arg, connection, &head, detail);
}

static void on_refused(void *arg, struct rmsg_connection *connection)
{
	post(arg, connection, &(struct note){ .kind = NOTE_REFUSED }, "");
}

/* A link closed in order, as when idle, gives no fault and is not dialled again unasked. */
static void on_reset(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct rmsg_connection_status status;

	status_read(connection, &status);
	if (status.state != RMSG_STATE_STANDBY)
		return;
	on_fault(arg, connection, cause, "the session ended");
	rmsg_connection_redial(connection);
}

static void on_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	post(arg, connection, &(struct note){ .kind = NOTE_CLOSED, .cause = cause }, "");
}

const struct rmsg_dispatcher mailbox_dispatcher = {
	.size = sizeof(mailbox_dispatcher),
	.message = on_message,
	.connect = on_open,
	.accept = on_open,
	.fault = on_fault,
	.refused = on_refused,
	.reset = on_reset,
	.closed = on_closed,
};

static struct note *take_all(struct mailbox *mailbox)
{
	struct note *first;

	pthread_mutex_lock(&mailbox->lock);
	first = STAILQ_FIRST(&mailbox->notes);
	STAILQ_INIT(&mailbox->notes);
	mailbox->count = 0;
	pthread_mutex_unlock(&mailbox->lock);
	return first;
}

static void on_wake(evutil_socket_t fd, short what, void *arg)
{
	struct mailbox *mailbox = arg;
	eventfd_t wakes;

	(void)what;
	eventfd_read(fd, &wakes);
	for (struct note *note = take_all(mailbox), *next; note; note = next) {
		next = STAILQ_NEXT(note, queue);
		mailbox->take(mailbox->arg, note);
		note_free(note);
	}
	mailbox->drained(mailbox->arg);
}

int mailbox_open(struct mailbox *mailbox, struct event_base *base)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (fd < 0)
		return daemon_out_of_memory();
	mailbox->wake = event_new(base, fd, EV_READ | EV_PERSIST, on_wake, mailbox);
	if (!mailbox->wake) {
		close(fd);
		return daemon_out_of_memory();
	}
	for (enum network network = FRONT; network < NETWORKS; network++)
		mailbox->slots[network] = (struct mailbox_slot){ mailbox, network };
	pthread_mutex_init(&mailbox->lock, NULL);
	STAILQ_INIT(&mailbox->notes);
	return event_add(mailbox->wake, NULL) ? daemon_out_of_memory() : 0;
}

void mailbox_close(struct mailbox *mailbox)
{
	int fd;

	if (!mailbox->wake)
		return;
	for (struct note *note = take_all(mailbox), *next; note; note = next) {
		next = STAILQ_NEXT(note, queue);
		note_free(note);
	}
	fd = event_get_fd(mailbox->wake);
	event_free(mailbox->wake);
	close(fd);
	pthread_mutex_destroy(&mailbox->lock);
}

json_t *note_json(const struct note *note)
{
	return json_loadb(note->body, note->len, 0, NULL);
}

int control_send(struct rmsg_connection *connection, enum heartbeat_message type, uint64_t tid,
		 const json_t *body)
{
	char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
	struct rmsg_outgoing message = {
		.size = sizeof(message),
		.type = (uint16_t)type,
		.flags = RMSG_SEND_COPY,
		.tid = tid,
		.front = text,
		.front_len = text ? strlen(text) : 0,
	};
	int err = body && !text ? -ENOMEM : rmsg_send(connection, &message);

	free(text);
	return err;
}
