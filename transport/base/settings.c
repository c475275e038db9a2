#include "transport/base/settings.h"

#include "common/util.h"

/* Far enough to mean never, and small enough to add to the clock or double. */
#define TIME_MAX_SECONDS 1e9

static uint64_t integer(const struct rmsg_conf *conf, const char *option)
{
	int64_t value = 0;

	rmsg_conf_get_integer(conf, option, &value);
	return (uint64_t)value;
}

static uint32_t count(const struct rmsg_conf *conf, const char *option)
{
	uint64_t value = integer(conf, option);

	return (uint32_t)MIN(value, UINT32_MAX);
}

static uint64_t duration(const struct rmsg_conf *conf, const char *option)
{
	double seconds = 0;

	rmsg_conf_get_real(conf, option, &seconds);
	return (uint64_t)(MIN(seconds, TIME_MAX_SECONDS) * 1e9);
}

static bool flag(const struct rmsg_conf *conf, const char *option)
{
	bool value = false;

	rmsg_conf_get_bool(conf, option, &value);
	return value;
}

static struct rdma_settings read_rdma(const struct rmsg_conf *conf)
{
	return (struct rdma_settings){
		.memory_limit = integer(conf, "ms_async_rdma_memory_limit"),
		.buffer_size = count(conf, "ms_async_rdma_buffer_size"),
		.send_buffers = count(conf, "ms_async_rdma_send_buffers"),
		.receive_buffers = count(conf, "ms_async_rdma_receive_buffers"),
		.receive_queue_len = count(conf, "ms_async_rdma_receive_queue_len"),
		.send_queue_len = count(conf, "ms_async_rdma_send_queue_len"),
		.zero_copy_bytes = count(conf, "ms_async_rdma_zero_copy_bytes"),
		.pkey = (uint16_t)integer(conf, "ms_async_rdma_pkey"),
		.mtu = (uint16_t)integer(conf, "ms_async_rdma_mtu"),
		.sl = (uint8_t)integer(conf, "ms_async_rdma_sl"),
		.traffic_class = (uint8_t)integer(conf, "ms_async_rdma_traffic_class"),
		.use_srq = flag(conf, "ms_async_rdma_support_srq"),
		.use_cm = flag(conf, "ms_async_rdma_cm"),
		.numa = flag(conf, "ms_async_rdma_numa"),
		.huge_pages = flag(conf, "ms_async_rdma_enable_hugepage"),
	};
}

const char *const settings_live[] = {
	"debug_ms",
	"ms_async_rdma_polling_us",
	"ms_connection_idle_timeout",
	"ms_initial_backoff",
	"ms_inject_socket_failures",
	"ms_keepalive_interval",
	"ms_keepalive_timeout",
	"ms_max_backoff",
	"ms_max_connections",
	"ms_max_handshakes",
	"ms_tcp_polling_us",
	NULL,
};

void settings_update(struct settings *settings, const struct rmsg_conf *conf)
{
	settings->initial_backoff = duration(conf, "ms_initial_backoff");
	settings->max_backoff = duration(conf, "ms_max_backoff");
	settings->idle_timeout = duration(conf, "ms_connection_idle_timeout");
	settings->keepalive_interval = duration(conf, "ms_keepalive_interval");
	settings->keepalive_timeout = duration(conf, "ms_keepalive_timeout");
	settings->max_connections = count(conf, "ms_max_connections");
	settings->max_handshakes = count(conf, "ms_max_handshakes");
	settings->inject_failures = count(conf, "ms_inject_socket_failures");
	settings->tcp_polling = integer(conf, "ms_tcp_polling_us") * MICROSECONDS;
	settings->rdma.polling = integer(conf, "ms_async_rdma_polling_us") * MICROSECONDS;
}

void settings_read(struct settings *settings, const struct rmsg_conf *conf)
{
	*settings = (struct settings){
		.ready_timeout = duration(conf, "ms_connection_ready_timeout"),
		.session_timeout = duration(conf, "ms_session_timeout"),
		.failback_interval = duration(conf, "ms_failback_interval"),
		.send_queue_bytes = integer(conf, "ms_send_queue_bytes"),
		.window_bytes = integer(conf, "ms_window_bytes"),
		.throttle_bytes = integer(conf, "ms_dispatch_throttle_bytes"),
		.max_message_size = count(conf, "ms_max_message_size"),
		.op_threads = count(conf, "ms_async_op_threads"),
		.pack_messages = flag(conf, "ms_pack_messages"),
		.crc_header = flag(conf, "ms_crc_header"),
		.crc_data = flag(conf, "ms_crc_data"),
		.bind_ipv4 = flag(conf, "ms_bind_ipv4"),
		.bind_ipv6 = flag(conf, "ms_bind_ipv6"),
		.port_min = (uint16_t)integer(conf, "ms_bind_port_min"),
		.port_max = (uint16_t)integer(conf, "ms_bind_port_max"),
		.rdma = read_rdma(conf),
	};
	settings_update(settings, conf);
}
