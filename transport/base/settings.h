/* The options that the transport uses, as plain values. Times are nanoseconds. */
#ifndef TRANSPORT_BASE_SETTINGS_H
#define TRANSPORT_BASE_SETTINGS_H

#include <stdatomic.h>

#include <rmsg/conf.h>

#define MICROSECONDS UINT64_C(1000)
#define MILLISECONDS UINT64_C(1000000)
#define SECONDS UINT64_C(1000000000)

/* Any thread may change the atomic ones at any time, so two of them need not agree. */
struct settings {
	_Atomic uint64_t initial_backoff;
	_Atomic uint64_t max_backoff;
	uint64_t ready_timeout;
	/* 0 is never. */
	_Atomic uint64_t idle_timeout;
	_Atomic uint64_t keepalive_interval;
	_Atomic uint64_t keepalive_timeout;
	_Atomic uint64_t tcp_polling;
	uint64_t session_timeout;
	uint64_t failback_interval;
	uint64_t send_queue_bytes;
	uint64_t window_bytes;
	uint64_t throttle_bytes;
	uint32_t max_message_size;
	_Atomic uint32_t max_connections;
	_Atomic uint32_t max_handshakes;
	_Atomic uint32_t inject_failures;
	uint32_t op_threads;
	bool pack_messages;
	bool crc_header;
	bool crc_data;
	bool bind_ipv4;
	bool bind_ipv6;
	uint16_t port_min;
	uint16_t port_max;
	struct rdma_settings {
		_Atomic uint64_t polling;
		uint64_t memory_limit;
		uint32_t buffer_size;
		uint32_t send_buffers;
		/* 0 is no cap. */
		uint32_t receive_buffers;
		uint32_t receive_queue_len;
		uint32_t send_queue_len;
		/* 0 is never. */
		uint32_t zero_copy_bytes;
		uint16_t pkey;
		/* 0 is no cap. */
		uint16_t mtu;
		uint8_t sl;
		uint8_t traffic_class;
		bool use_srq;
		bool use_cm;
		bool huge_pages;
		bool numa;
	} rdma;
};

void settings_read(struct settings *settings, const struct rmsg_conf *conf);

/* The options that may change while a context runs, and then NULL. */
extern const char *const settings_live[];
/* Reads those again. */
void settings_update(struct settings *settings, const struct rmsg_conf *conf);

/* For the path of a message: a load that orders nothing costs no more than a plain one. */
#define settings_peek(setting) atomic_load_explicit(&(setting), memory_order_relaxed)

/* The RDMA MTU to offer on a port that has `port_mtu`. */
static inline uint16_t capped_mtu(const struct rdma_settings *settings, uint16_t port_mtu)
{
	return settings->mtu && settings->mtu < port_mtu ? settings->mtu : port_mtu;
}

/* For messages. */
static inline double in_seconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / 1e9;
}

#endif
