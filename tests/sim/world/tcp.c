/*
 * TCP. A connection has two ends, and each buffers the bytes that the other wrote. One event per
 * end delivers its SYN, data, FIN or RST, and retries while the path is blocked.
 */
#include <errno.h>
#include <search.h>
#include <string.h>

#include "tests/sim/world/world.h"
#include "transport/base/platform.h"

#define RETRY_FIRST (200 * SIM_MS)
#define RETRY_SHIFT_MAX 5
#define RETRIES_MAX 20

struct listener {
	struct fd fd;
	struct sim_host *host;
	struct ip_endpoint address;
	bool bound;
	struct cds_list_head backlog;
};

struct socket {
	struct fd fd;
	struct sim_host *host;
	struct cds_list_head in_host;
	struct cds_list_head in_backlog;
	struct ip_endpoint local;
	struct ip_endpoint remote;
	/* NULL until the SYN arrives, and after the other end has been destroyed. */
	struct socket *peer;
	struct event transmit;
	unsigned int retries;
	bool connecting;
	/* The program has closed the socket, which lingers to send its remaining data. */
	bool closed;
	bool resetting;
	bool fin_received;
	int error;
	/*
	 * Bytes written but not delivered, and bytes delivered but not read. Each buffer holds up
	 * to `window`.
	 */
	struct stream {
		uint8_t *bytes;
		size_t start;
		size_t len;
		size_t capacity;
	} out, in;
	size_t window;
};

static void stream_append(struct stream *stream, const void *bytes, size_t len)
{
	if (!len)
		return;
	if (stream->start + stream->len + len > stream->capacity) {
		if (stream->start)
			memmove(stream->bytes, stream->bytes + stream->start, stream->len);
		stream->start = 0;
		stream->capacity = MAX(stream->capacity, 2 * (stream->len + len));
		stream->bytes = world_resize(stream->bytes, stream->capacity);
	}
	memcpy(stream->bytes + stream->start + stream->len, bytes, len);
	stream->len += len;
}

static uint8_t *stream_take(struct stream *stream, size_t len)
{
	uint8_t *bytes = stream->bytes + stream->start;

	stream->len -= len;
	stream->start = stream->len ? stream->start + len : 0;
	return bytes;
}

static void tcp_update_ready(struct socket *socket)
{
	bool readable = socket->in.len || socket->fin_received || socket->error;
	bool writable = socket->error || (!socket->connecting && socket->out.len < socket->window);

	fd_set_ready(&socket->fd, (readable ? RMSG_READABLE : 0) | (writable ? RMSG_WRITABLE : 0));
}

static const struct sim_host *far_host(const struct socket *socket)
{
	const struct sim_nic *nic = network_find(&socket->remote.addr);

	return nic ? nic->host : socket->host;
}

static void transmit_soon(struct socket *socket)
{
	if (!socket->transmit.place && !socket->error)
		event_after(&socket->transmit, network_latency(socket->host, far_host(socket)));
}

static void tcp_detach(struct socket *socket)
{
	struct socket *peer = socket->peer;

	event_cancel(&socket->transmit);
	socket->peer = NULL;
	if (!peer)
		return;
	peer->peer = NULL;
	/* The peer may have been waiting for room in this end's buffer. */
	if (peer->out.len || peer->closed)
		transmit_soon(peer);
}

static void tcp_destroy(struct socket *socket)
{
	tcp_detach(socket);
	cds_list_del(&socket->in_host);
	world_free(socket->in.bytes);
	world_free(socket->out.bytes);
	world_free(socket);
}

/* What has arrived stays readable, as on Linux. */
static void tcp_fail(struct socket *socket, int error)
{
	if (socket->closed) {
		tcp_destroy(socket);
		return;
	}
	tcp_detach(socket);
	if (!socket->error)
		socket->error = error;
	tcp_update_ready(socket);
}

static bool tcp_path_is_open(const struct socket *socket, bool outward)
{
	const struct sim_nic *near = network_find(&socket->local.addr);
	const struct sim_nic *far = network_find(&socket->remote.addr);

	if (ip_is_loopback(&socket->remote.addr) || (far && far->host == socket->host))
		return true;
	return outward ? network_passes(near, far, SIM_TCP) : network_passes(far, near, SIM_TCP);
}

/* A wildcard equals any address of its family, so the tree finds both matches and conflicts. */
static int compare_listeners(const void *a, const void *b)
{
	const struct listener *left = a;
	const struct listener *right = b;
	const struct ip_addr *x = &left->address.addr;
	const struct ip_addr *y = &right->address.addr;

	if (left->host != right->host)
		return left->host->number < right->host->number ? -1 : 1;
	if (left->address.port != right->address.port)
		return left->address.port - right->address.port;
	if (ip_is_v4(x) != ip_is_v4(y))
		return ip_is_v4(x) - ip_is_v4(y);
	return ip_is_any(x) || ip_is_any(y) ? 0 : memcmp(x->bytes, y->bytes, sizeof(x->bytes));
}

static struct listener *find_listener(const struct sim_host *host,
				      const struct ip_endpoint *address)
{
	struct listener key = { .host = (struct sim_host *)host, .address = *address };
	struct listener **found = tfind(&key, &world.listeners, compare_listeners);

	return found ? *found : NULL;
}

static void tcp_transmit(struct event *event);

/* Each end sees an IPv6 link-local address with the scope of its own interface. */
static void set_scopes(struct socket *socket)
{
	const struct sim_nic *nic = network_find(&socket->local.addr);

	if (nic && ip_is_link_local(&socket->local.addr) && !ip_is_v4(&socket->local.addr))
		socket->local.addr.scope = socket->remote.addr.scope = nic->index;
}

static struct socket *tcp_create(struct sim_host *host, const struct ip_endpoint *local,
				 const struct ip_endpoint *remote)
{
	struct socket *socket = sim_alloc(sizeof(*socket));

	socket->host = host;
	socket->local = *local;
	socket->remote = *remote;
	set_scopes(socket);
	socket->transmit.fire = tcp_transmit;
	socket->window =
		world.socket_buffer ? world.socket_buffer : (size_t)4096 << sim_between(0, 6);
	cds_list_add_tail(&socket->in_host, &host->sockets);
	return socket;
}

static void deliver_syn(struct socket *socket)
{
	struct listener *listener = find_listener(far_host(socket), &socket->remote);
	const struct path *path = network_path(socket->host, far_host(socket));

	if (!listener || (path && path->rejects_tcp)) {
		tcp_fail(socket, ECONNREFUSED);
		return;
	}
	socket->peer = tcp_create(listener->host, &socket->remote, &socket->local);
	socket->peer->peer = socket;
	socket->connecting = false;
	cds_list_add_tail(&socket->peer->in_backlog, &listener->backlog);
	fd_set_ready(&listener->fd, RMSG_READABLE);
	tcp_update_ready(socket);
}

static void deliver_data(struct socket *socket)
{
	struct socket *peer = socket->peer;
	size_t len = MIN(socket->out.len, peer->window - peer->in.len);
	uint8_t *bytes;

	if (!len)
		return;
	if (sim_one_in(4))
		len = sim_between(1, len);
	bytes = stream_take(&socket->out, len);
	network_maybe_corrupt(socket->host, peer->host, SIM_TCP, bytes, len);
	stream_append(&peer->in, bytes, len);
	world.stats.tcp_bytes += len;
	tcp_update_ready(peer);
	tcp_update_ready(socket);
	if (socket->out.len || socket->closed)
		transmit_soon(socket);
}

static void tcp_retry(struct socket *socket)
{
	if (socket->resetting || socket->retries == RETRIES_MAX) {
		tcp_fail(socket, ETIMEDOUT);
		return;
	}
	event_after(&socket->transmit, RETRY_FIRST << MIN(socket->retries, RETRY_SHIFT_MAX));
	socket->retries++;
}

static void tcp_transmit(struct event *event)
{
	struct socket *socket = container_of(event, struct socket, transmit);
	struct socket *peer = socket->peer;
	bool needs_answer = socket->connecting || !peer || peer->closed;

	if (!tcp_path_is_open(socket, true) || (needs_answer && !tcp_path_is_open(socket, false))) {
		tcp_retry(socket);
		return;
	}
	socket->retries = 0;
	if (socket->connecting) {
		deliver_syn(socket);
	} else if (needs_answer) {
		tcp_fail(socket, ECONNRESET);
	} else if (socket->resetting) {
		tcp_destroy(socket);
		tcp_fail(peer, ECONNRESET);
	} else if (socket->out.len) {
		deliver_data(socket);
	} else if (socket->closed) {
		peer->fin_received = true;
		tcp_update_ready(peer);
		tcp_destroy(socket);
	}
}

/* Closing with unread data resets the connection, and drops what was not yet sent. */
static void tcp_linger(struct socket *socket)
{
	socket->closed = true;
	socket->resetting = socket->in.len;
	if (socket->peer)
		transmit_soon(socket);
	else
		tcp_destroy(socket);
}

static void tcp_unbind(struct listener *listener, bool silently)
{
	struct socket *socket;
	struct socket *next;

	if (listener->bound)
		tdelete(listener, &world.listeners, compare_listeners);
	listener->bound = false;
	cds_list_for_each_entry_safe(socket, next, &listener->backlog, in_backlog) {
		if (silently || !socket->peer) {
			tcp_destroy(socket);
			continue;
		}
		socket->closed = socket->resetting = true;
		transmit_soon(socket);
	}
	CDS_INIT_LIST_HEAD(&listener->backlog);
	fd_set_ready(&listener->fd, 0);
}

void tcp_close(struct fd *fd)
{
	fd_close(fd);
	if (fd->kind == FD_SOCKET) {
		tcp_linger(container_of(fd, struct socket, fd));
		return;
	}
	tcp_unbind(container_of(fd, struct listener, fd), false);
	world_free(fd);
}

void tcp_sever(struct fd *fd, bool silently)
{
	struct socket *socket = container_of(fd, struct socket, fd);
	struct socket *orphan;

	if (fd->kind == FD_LISTENER) {
		tcp_unbind(container_of(fd, struct listener, fd), silently);
		return;
	}
	if (!silently && socket->peer) {
		/*
		 * The kernel keeps an orphaned socket to send the remaining data and the FIN or
		 * RST.
		 */
		orphan = tcp_create(socket->host, &socket->local, &socket->remote);
		orphan->peer = socket->peer;
		orphan->peer->peer = orphan;
		orphan->out = socket->out;
		orphan->closed = true;
		orphan->resetting = socket->in.len;
		socket->out = (struct stream){ 0 };
		socket->peer = NULL;
		transmit_soon(orphan);
	}
	socket->in.len = 0;
	tcp_fail(socket, ECONNABORTED);
}

void tcp_cut(struct sim_host *from, const struct sim_host *to)
{
	struct socket *socket;
	struct socket *next;

	cds_list_for_each_entry_safe(socket, next, &from->sockets, in_host)
		if (far_host(socket) == to)
			tcp_fail(socket, ECONNRESET);
}

void tcp_free(struct sim_host *host)
{
	struct socket *socket;
	struct socket *next;

	cds_list_for_each_entry_safe(socket, next, &host->sockets, in_host) {
		/* The error keeps the peer from scheduling an event or looking up an address. */
		if (socket->peer)
			socket->peer->error = ECONNRESET;
		tcp_destroy(socket);
	}
}

static bool is_local(const struct sim_host *host, const struct ip_addr *addr)
{
	const struct sim_nic *nic = network_find(addr);

	return ip_is_any(addr) || ip_is_loopback(addr) || (nic && nic->host == host);
}

static uint16_t next_port(struct sim_host *host)
{
	host->last_port = (uint16_t)((host->last_port + 1) | 0x8000);
	return host->last_port;
}

int platform_listen(const struct ip_endpoint *address)
{
	struct sim_process *process = process_current();
	struct ip_endpoint chosen = *address;
	struct listener *listener;

	if (process->killed || process_call_fails(SIM_CALL_SYSTEM, "listen"))
		return -EMFILE;
	if (!is_local(process->host, &address->addr))
		return -EADDRNOTAVAIL;
	if (!chosen.port)
		chosen.port = next_port(process->host);
	if (find_listener(process->host, &chosen))
		return -EADDRINUSE;
	listener = sim_alloc(sizeof(*listener));
	*listener = (struct listener){ .host = process->host, .address = chosen, .bound = true };
	CDS_INIT_LIST_HEAD(&listener->backlog);
	tsearch(listener, &world.listeners, compare_listeners);
	return fd_open(&listener->fd, FD_LISTENER);
}

int platform_accept(int listener, struct ip_endpoint *peer)
{
	struct listener *own = container_of(fd_expect(listener, FD_LISTENER), struct listener, fd);
	struct socket *socket;

	if (cds_list_empty(&own->backlog))
		return -EAGAIN;
	if (process_call_fails(SIM_CALL_SYSTEM, "accept"))
		return -EMFILE;
	socket = cds_list_first_entry(&own->backlog, struct socket, in_backlog);
	cds_list_del(&socket->in_backlog);
	if (cds_list_empty(&own->backlog))
		fd_set_ready(&own->fd, 0);
	*peer = socket->remote;
	fd_open(&socket->fd, FD_SOCKET);
	tcp_update_ready(socket);
	return socket->fd.number;
}

int platform_connect(const struct ip_endpoint *peer, const struct ip_endpoint *source)
{
	struct sim_process *process = process_current();
	const struct sim_nic *nic = network_route(process->host, &peer->addr);
	struct ip_endpoint local = { .addr = peer->addr };
	struct socket *socket;

	if (process_call_fails(SIM_CALL_SYSTEM, "connect"))
		return -EMFILE;
	if (source && ip_is_v4(&source->addr) != ip_is_v4(&peer->addr))
		return -EAFNOSUPPORT;
	if (source && !is_local(process->host, &source->addr))
		return -EADDRNOTAVAIL;
	if (process->killed || (!nic && !ip_is_loopback(&peer->addr)))
		return -ENETUNREACH;
	if (source && !ip_is_any(&source->addr))
		local.addr = source->addr;
	else if (nic)
		local.addr = *network_source(nic, &peer->addr);
	local.port = source && source->port ? source->port : next_port(process->host);
	socket = tcp_create(process->host, &local, peer);
	socket->connecting = true;
	transmit_soon(socket);
	return fd_open(&socket->fd, FD_SOCKET);
}

static struct socket *socket_of(int number)
{
	return container_of(fd_expect(number, FD_SOCKET), struct socket, fd);
}

int platform_connect_result(int fd)
{
	const struct socket *socket = socket_of(fd);

	if (socket->error)
		return -socket->error;
	return socket->connecting ? -EINPROGRESS : 0;
}

int platform_local_address(int fd, struct ip_endpoint *address)
{
	struct fd *own = fd_find(fd);

	*address = own->kind == FD_LISTENER ? container_of(own, struct listener, fd)->address :
					      socket_of(fd)->local;
	return 0;
}

ssize_t platform_send(int fd, const void *bytes, size_t len)
{
	struct socket *socket = socket_of(fd);
	struct iovec sent[2];
	size_t replaced;

	/* As in Linux, only the first call reports a reset. Receives then report an orderly end. */
	if (socket->error == ECONNRESET) {
		socket->error = EPIPE;
		return -ECONNRESET;
	}
	if (socket->error)
		return -socket->error;
	if (socket->connecting || socket->out.len >= socket->window)
		return -EAGAIN;
	if (process_call_fails(SIM_CALL_SYSTEM, "send"))
		return -ENOBUFS;
	replaced = frame_faults_tcp(socket->host, far_host(socket), bytes, len, sent);
	len = replaced ? replaced : MIN(len, socket->window - socket->out.len);
	if (!replaced)
		stream_append(&socket->out, bytes, len);
	for (size_t i = 0; replaced && i < ARRAY_SIZE(sent); i++)
		stream_append(&socket->out, sent[i].iov_base, sent[i].iov_len);
	transmit_soon(socket);
	tcp_update_ready(socket);
	return (ssize_t)len;
}

ssize_t platform_receive(int fd, void *bytes, size_t len)
{
	struct socket *socket = socket_of(fd);

	if (!len)
		fatal("a receive of 0 bytes would look like the end of the stream");
	if (!socket->in.len && (socket->fin_received || socket->error == EPIPE))
		return 0;
	if (!socket->in.len)
		return socket->error ? -socket->error : -EAGAIN;
	if (process_call_fails(SIM_CALL_SYSTEM, "recv"))
		return -ENOMEM;
	len = MIN(len, socket->in.len);
	memcpy(bytes, stream_take(&socket->in, len), len);
	if (socket->peer && socket->peer->out.len)
		transmit_soon(socket->peer);
	tcp_update_ready(socket);
	return (ssize_t)len;
}

/* The bytes are joined first, so that the faults of frames apply to them too. */
ssize_t platform_send_iov(int fd, const struct iovec *iov, size_t count)
{
	static uint8_t joined[1 << 20];
	size_t len = 0;

	for (size_t i = 0; i < count; len += iov[i++].iov_len) {
		if (iov[i].iov_len > sizeof(joined) - len)
			fatal("one send has more than %zu bytes", sizeof(joined));
		memcpy(joined + len, iov[i].iov_base, iov[i].iov_len);
	}
	return platform_send(fd, joined, len);
}

ssize_t platform_receive_iov(int fd, const struct iovec *iov, size_t count)
{
	ssize_t total = 0;

	for (size_t i = 0; i < count; i++) {
		ssize_t got = platform_receive(fd, iov[i].iov_base, iov[i].iov_len);

		if (got <= 0)
			return total ? total : got;
		total += got;
		if ((size_t)got < iov[i].iov_len)
			break;
	}
	return total;
}

void sim_set_socket_buffer(size_t size)
{
	world.socket_buffer = size;
}
