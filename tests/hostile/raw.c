#include "tests/hostile/raw.h"

#include "transport/link/socket.h"

/* No device here has so many. */
#define UNUSED_QP 0xfabcde

static bool is_connected(const struct raw *raw)
{
	int code;

	as(scene.den, code = platform_connect_result(raw->fd));
	check(!code || code == -EINPROGRESS);
	return !code;
}

void raw_open(struct raw *raw)
{
	struct ip_endpoint source = { 0 };

	check_ok(ip_parse(backend->address[SIDE_B], &source.addr));
	*raw = (struct raw){ 0 };
	as(scene.den,
	   raw->fd = platform_connect(&scene.server->messenger->listeners[0]->address, &source));
	check_at_least(raw->fd, 0);
	await(is_connected(raw));
}

void raw_close(struct raw *raw)
{
	as(scene.den, platform_close(raw->fd));
}

void raw_say(struct raw *raw, const void *bytes, size_t len)
{
	as(scene.den, check_ok(socket_write_all(raw->fd, bytes, len)));
}

void raw_greet(struct raw *raw)
{
	as(scene.den, check_ok(door_greet(raw->fd, is_rdma() ? DOOR_RDMA : DOOR_TCP, 0)));
}

bool raw_has_heard(struct raw *raw, size_t len)
{
	uint8_t surplus[64];
	bool is_full = raw->len == sizeof(raw->heard);
	ssize_t got;

	as(scene.den, got = is_full ? platform_receive(raw->fd, surplus, sizeof(surplus)) :
				      platform_receive(raw->fd, raw->heard + raw->len,
						       sizeof(raw->heard) - raw->len));
	raw->ended |= got <= 0 && got != -EAGAIN;
	raw->len += got > 0 && !is_full ? (size_t)got : 0;
	return raw->len >= len;
}

bool raw_has_ended(struct raw *raw)
{
	raw_has_heard(raw, 0);
	return raw->ended;
}

void raw_request(struct raw *raw, uint32_t qp_number)
{
	const struct rdma_link *model = rdma_of(scene.neighbour.out->connection);
	struct rdma_offer request = { .fabric = model->row.fabric, .endpoint = model->own };
	uint8_t bytes[OFFER_SIZE];

	request.endpoint.qp_number = qp_number ? qp_number : UNUSED_QP;
	offer_write(bytes, &request);
	raw_say(raw, bytes, sizeof(bytes));
}

struct rdma_offer raw_await_reply(struct raw *raw)
{
	struct rdma_offer reply;

	await(raw_has_heard(raw, sizeof(raw->heard)));
	check_ok(offer_read(&reply, raw->heard + LINK_GREETING_SIZE));
	return reply;
}

void raw_stall(struct raw *raw, enum stall how)
{
	uint8_t start[100] = { 0 };

	raw_open(raw);
	if (how == STALL_IN_THE_GREETING)
		raw_say(raw, "\x89rms", 4);
	if (how >= STALL_AFTER_THE_GREETING)
		raw_greet(raw);
	put32(start, 60000);
	put32(start + 4, ~UINT32_C(60000));
	if (how == STALL_LATE && is_rdma())
		raw_request(raw, 0);
	else if (how >= STALL_IN_THE_NEXT_RECORD)
		raw_say(raw, start, how == STALL_LATE ? sizeof(start) : 5);
}

unsigned int server_handshakes(void)
{
	return scene.server->messenger->site.handshakes;
}
