/* Every option. After a change, regenerate the reference: see docs/configuration.md. */
#include "conf/options.h"

#include "common/util.h"

#define KIB 1024.0
#define MIB (1024 * KIB)
#define TIB (MIB * MIB)
#define YEAR (365 * 86400.0)
#define CEPHX_HELP "There is no cephx. Asking for it without ms_psk_file brings a warning."

#define OPTION(name_, type_, fallback_, ...)                                               \
	{                                                                                  \
		.name = (name_), .group = GROUP, .type = (type_), .fallback = (fallback_), \
		__VA_ARGS__                                                                \
	}
#define PLAIN(name, type, fallback, help_) OPTION(name, type, fallback, .help = (help_))
#define NUMBER(name, type, fallback, min_, max_, help_) \
	OPTION(name, type, fallback, .min = (min_), .max = (max_), .help = (help_))
#define BOOL(name, fallback, help) PLAIN(name, OPTION_BOOL, fallback, help)
#define COUNT(name, ...) NUMBER(name, OPTION_COUNT, __VA_ARGS__)
#define SIZE(name, ...) NUMBER(name, OPTION_SIZE, __VA_ARGS__)
#define SECONDS(name, fallback, min, help) NUMBER(name, OPTION_SECONDS, fallback, min, YEAR, help)
#define CHOICE(name, fallback, words_, help_) \
	OPTION(name, OPTION_CHOICE, fallback, .words = (words_), .help = (help_))

static const struct option_word transports[] = {
	{ .word = "auto" },
	{ .word = "async+rdma" },
	{ .word = "async+posix" },
	/* Resolved with ms_async_transport_type, so never an effective value. */
	{ .word = "async", .means = "async" },
	{ .word = "rdma", .means = "async+rdma" },
	{ .word = "posix", .means = "async+posix" },
	{ .word = "tcp", .means = "async+posix" },
	{ 0 },
};

static const struct option_word stacks[] = { { .word = "rdma" }, { .word = "posix" }, { 0 } };
static const struct option_word rdma_types[] = { { .word = "ib" }, { .word = "iwarp" }, { 0 } };

static const struct option_word profiles[] = {
	{ .word = "balanced" },
	{ .word = "low-latency" },
	{ .word = "low_latency", .means = "low-latency" },
	{ .word = "throughput" },
	{ .word = "many-peers" },
	{ .word = "many_peers", .means = "many-peers" },
	{ 0 },
};

static const struct option_word roce_versions[] = {
	{ .word = "auto" },
	{ .word = "v1" },
	{ .word = "v2" },
	{ .word = "0", .means = "v1" },
	{ .word = "1",
	  .means = "v2",
	  .notice = "1 is read as RoCE v2, as Ceph numbers it; write v1 or v2 to leave no doubt" },
	{ .word = "2", .means = "v2" },
	{ 0 },
};

static const struct option_word ecn_words[] = {
	{ .word = "true", .means = "2" },
	{ .word = "yes", .means = "2" },
	{ .word = "on", .means = "2" },
	{ .word = "false", .means = "0" },
	{ .word = "no", .means = "0" },
	{ .word = "off", .means = "0" },
	{ 0 },
};

const struct option option_table[] = {
#define GROUP "Transport"
	CHOICE("ms_type", "auto", transports,
	       "The transport. auto is RDMA where both ends can, else TCP. async+rdma never falls "
	       "back. async+posix is TCP. A named device or GID that matches nothing is an error, "
	       "even under auto."),
	CHOICE("ms_public_type", "", transports,
	       "The transport on the public network. Unset, it follows ms_type."),
	CHOICE("ms_cluster_type", "", transports,
	       "The transport on the cluster network. Unset, it follows ms_type."),
	CHOICE("ms_async_transport_type", "", stacks,
	       "For old files: completes ms_type = async, or stands for an unset ms_type."),
	CHOICE("ms_profile", "balanced", profiles,
	       "A set of defaults for one kind of workload. An option that is set anywhere beats "
	       "it."),
	COUNT("ms_async_op_threads", "3", 1, 64, "Worker threads, when the library runs its own."),
#undef GROUP
#define GROUP "Addresses"
	PLAIN("public_addr", OPTION_ADDRESS, "", "The address to bind on the public network."),
	PLAIN("cluster_addr", OPTION_ADDRESS, "", "The address to bind on the cluster network."),
	PLAIN("public_network", OPTION_SUBNETS, "",
	      "Without public_addr, bind this host's address within these subnets."),
	PLAIN("cluster_network", OPTION_SUBNETS, "",
	      "Without cluster_addr, bind this host's address within these subnets."),
	PLAIN("mon_host", OPTION_ADDRESSES, "",
	      "The monitor's addresses. Of a group such as [v2:IP:PORT/0,v1:IP:PORT/0], the first "
	      "counts."),
	BOOL("ms_bind_ipv4", "true", "Whether to bind IPv4 addresses."),
	BOOL("ms_bind_ipv6", "false",
	     "Whether to bind IPv6 addresses. Unset, a host with no IPv4 address does."),
	COUNT("ms_bind_port_min", "6800", 1, 65535,
	      "The first port to try when an address names none."),
	COUNT("ms_bind_port_max", "7568", 1, 65535,
	      "The last port to try when an address names none."),
#undef GROUP
#define GROUP "RDMA device and GID"
	PLAIN("ms_async_rdma_device_name", OPTION_NAMES, "",
	      "Devices in order of preference: each a device name, network interface, node GUID or "
	      "PCI address, with an optional :port. Empty allows any."),
	COUNT("ms_async_rdma_port_num", "0", 0, 255, "The device's port. 0 allows any."),
	PLAIN("ms_async_rdma_local_gid", OPTION_GIDS, "",
	      "The GID to use, by what it is. A subnet lets one file serve every host. Unset, the "
	      "bound address or its network decides."),
	CHOICE("ms_async_rdma_roce_ver", "auto", roce_versions,
	       "The RoCE version; auto prefers v2. 0 means v1, and both 1 and 2 mean v2. It does "
	       "not apply to InfiniBand or iWARP."),
	COUNT("ms_async_rdma_gid_idx", "-1", -1, 65535,
	      "The GID by its index, which moves when addresses or VLANs change; "
	      "ms_async_rdma_local_gid is stable and beats it. -1 is unset."),
	COUNT("ms_async_rdma_pkey", "0", 0, 65535,
	      "The partition key, such as 0x8001. 0 is the port's first partition."),
	SIZE("ms_async_rdma_mtu", "0", 0, 4 * KIB,
	     "A cap on the RDMA MTU, for a path that carries less than the port: 256, 512, 1024, "
	     "2048 or 4096. 0 is the port's. The smaller end wins, so one end suffices."),
	BOOL("ms_async_rdma_cm", "false",
	     "Connect through rdma_cm instead of a TCP bootstrap. iWARP needs it, and "
	     "ms_async_rdma_type = iwarp sets it."),
	CHOICE("ms_async_rdma_type", "ib", rdma_types, "ib for InfiniBand and RoCE, or iwarp."),
#undef GROUP
#define GROUP "RDMA priority"
	COUNT("ms_async_rdma_sl", "3", 0, 15,
	      "The service level. On Ethernet its low three bits are the VLAN priority."),
	COUNT("ms_async_rdma_traffic_class", "96", 0, 255,
	      "The whole traffic-class byte: four times the DSCP, plus the ECN bits."),
	COUNT("ms_async_rdma_dscp", "96", 0, 255,
	      "Ceph's name for ms_async_rdma_traffic_class. It is the whole byte: 96 is DSCP 24."),
	COUNT("ms_async_rdma_dscp_value", "24", 0, 63,
	      "The DSCP alone: the upper six bits of the traffic class."),
	OPTION("ms_async_rdma_ecn", OPTION_COUNT, "0", .max = 3, .words = ecn_words,
	       .help = "The lower two bits of the traffic class. 2, or true, is ECT(0)."),
#undef GROUP
#define GROUP "RDMA buffers and polling"
	SIZE("ms_async_rdma_buffer_size", "8192", 4 * KIB, MIB,
	     "The size of one send or receive buffer, and so of the largest frame."),
	COUNT("ms_async_rdma_send_buffers", "256", 4, 1 << 24,
	      "The most send buffers for each worker and device."),
	COUNT("ms_async_rdma_receive_buffers", "32768", 0, INT32_MAX,
	      "The most receive buffers in the whole context. 0 is no cap."),
	COUNT("ms_async_rdma_receive_queue_len", "4096", 16, 1 << 24,
	      "The greatest depth of one shared receive queue."),
	COUNT("ms_async_rdma_send_queue_len", "32", 8, 1024,
	      "The most frames in flight on one link, and the most credits that one link may "
	      "hold. It is rounded down to a power of two."),
	SIZE("ms_async_rdma_zero_copy_bytes", "65536", 0, INT32_MAX,
	     "Data of this size or more that lies in a registered region is read by the peer "
	     "rather than copied. 0 means never."),
	SIZE("ms_async_rdma_memory_limit", "67108864", MIB, 16 * TIB,
	     "The most memory that the library pins."),
	BOOL("ms_async_rdma_support_srq", "true",
	     "Share receive queues between links, where the device can."),
	BOOL("ms_async_rdma_enable_hugepage", "false", "Put the buffers in huge pages."),
	BOOL("ms_async_rdma_numa", "true",
	     "Keep buffers, completion vectors and workers on the device's NUMA node. A CPU "
	     "affinity or memory policy that is already set stands."),
	COUNT("ms_async_rdma_polling_us", "1000", 0, INT32_MAX,
	      "Microseconds that a worker spins for more work before it sleeps. 0 never spins."),
#undef GROUP
#define GROUP "Connections"
	COUNT("ms_tcp_polling_us", "100", 0, INT32_MAX,
	      "Microseconds that one of the library's own workers spins after a message on TCP, "
	      "before it sleeps. 0 never spins."),
	SECONDS("ms_initial_backoff", "0.2", 0.001,
		"The wait before the second attempt to reconnect; the first is immediate. It "
		"doubles from there."),
	SECONDS("ms_max_backoff", "15", 0.001, "The longest wait between attempts to reconnect."),
	SECONDS("ms_connection_ready_timeout", "10", 0.001,
		"How long a new link may take to open."),
	SECONDS("ms_connection_idle_timeout", "900", 0,
		"How long a link may carry no message before it is closed; a lossless client's "
		"never is. 0 is for ever."),
	SECONDS("ms_keepalive_interval", "2", 0.001,
		"How often a quiet link is probed. Unset, it is at most a fifth of "
		"ms_keepalive_timeout."),
	SECONDS("ms_keepalive_timeout", "10", 0.005,
		"How long a peer may be silent before its link fails. It must exceed "
		"ms_keepalive_interval; unset, it is at least five times that."),
	SECONDS("ms_session_timeout", "900", 0.001,
		"How long a lossless session may be without a link before its sends complete as "
		"expired."),
	SECONDS("ms_failback_interval", "10", 0.001,
		"How long a better path must stay healthy before a connection moves back to it, "
		"and the wait before it is first retried."),
	COUNT("ms_max_connections", "65536", 1, 1 << 24, "The most connections on one messenger."),
	COUNT("ms_max_handshakes", "1024", 1, 1 << 24,
	      "The most unfinished incoming handshakes on one messenger."),
#undef GROUP
#define GROUP "Messages"
	SIZE("ms_max_message_size", "134217728", 1, INT32_MAX,
	     "The largest message, as the sum of its three segments. Larger ones are refused, at "
	     "either end."),
	SIZE("ms_send_queue_bytes", "33554432", 1, TIB,
	     "The most bytes queued for each connection and priority. An empty queue takes any one "
	     "message."),
	SIZE("ms_window_bytes", "8388608", 64 * KIB, INT32_MAX,
	     "The most bytes sent and not yet acknowledged, for each connection and priority."),
	SIZE("ms_dispatch_throttle_bytes", "104857600", 0, 16 * TIB,
	     "The most bytes of received messages that the application may hold. 0 is no limit."),
	BOOL("ms_pack_messages", "true",
	     "Let queued messages share a frame. A lone message never waits either way."),
	BOOL("ms_crc_header", "true", "Protect headers with CRC32C."),
	BOOL("ms_crc_data", "true", "Protect data with CRC32C."),
#undef GROUP
#define GROUP "Security"
	PLAIN("ms_psk_file", OPTION_TEXT, "",
	      "The cluster's key file, from 'rmsg keygen'. Both ends of a link must prove that "
	      "they "
	      "hold a key in it. It is read again each second. Empty leaves links open to anyone."),
	BOOL("ms_secure", "false",
	     "Also encrypt and authenticate every frame, in place of the CRCs. It needs "
	     "ms_psk_file, and both ends must agree."),
	PLAIN("ms_cluster_mode", OPTION_MODES, "crc secure", "secure alone means ms_secure."),
	PLAIN("ms_service_mode", OPTION_MODES, "crc secure", "secure alone means ms_secure."),
	PLAIN("ms_client_mode", OPTION_MODES, "crc secure", "secure alone means ms_secure."),
	PLAIN("auth_cluster_required", OPTION_TEXT, "", CEPHX_HELP),
	PLAIN("auth_service_required", OPTION_TEXT, "", CEPHX_HELP),
	PLAIN("auth_client_required", OPTION_TEXT, "", CEPHX_HELP),
	PLAIN("auth_supported", OPTION_TEXT, "", CEPHX_HELP),
#undef GROUP
#define GROUP "The daemon"
	OPTION("host", OPTION_TEXT, "", .variable = true,
	       .help = "The host that this entity runs on, and the value of $host. Unset, $host is "
		       "the machine's short name."),
	OPTION("run_dir", OPTION_TEXT, "/var/run/ceph", .variable = true,
	       .help = "The value of $run_dir."),
	PLAIN("admin_socket", OPTION_TEXT, "", "The path of the daemon's admin socket."),
	PLAIN("log_file", OPTION_TEXT, "", "The file to log to. Empty is stderr."),
	NUMBER("debug_ms", OPTION_LEVEL, "0", 0, 99,
	       "Above 0, debugging lines are logged too. Of N/M, only N counts."),
	COUNT("ms_inject_socket_failures", "0", 0, INT32_MAX,
	      "For tests: fail one link operation in this many. 0 fails none."),
#undef GROUP
#define GROUP "Heartbeats"
	SECONDS("osd_heartbeat_interval", "6", 0.001, "The longest wait between rounds of pings."),
	SECONDS("osd_heartbeat_grace", "20", 0.001,
		"How long a ping may go unanswered before the peer is reported."),
	COUNT("osd_heartbeat_min_peers", "10", 0, 1 << 24,
	      "The fewest peers that an OSD pings, if there are that many."),
	SIZE("osd_heartbeat_min_size", "2000", 0, 128 * MIB,
	     "Pings are padded to this size, to expose a broken MTU."),
	SECONDS("osd_mon_report_interval", "5", 0,
		"The wait between an OSD's failure reports to the monitor."),
	BOOL("osd_fast_fail_on_connection_refused", "true",
	     "Mark an OSD down at once when it refuses a connection."),
	COUNT("mon_osd_min_down_reporters", "2", 1, 1 << 24,
	      "How many reporters, in distinct subtrees, must agree that an OSD is down."),
	PLAIN("mon_osd_reporter_subtree_level", OPTION_TEXT, "host",
	      "What makes reporters distinct: their host, or with osd, their id."),
	NUMBER("mon_warn_on_slow_ping_ratio", OPTION_REAL, "0.05", 0, 1,
	       "A ping is slow when it takes this share of the grace."),
	NUMBER("mon_warn_on_slow_ping_time", OPTION_REAL, "0", 0, 1e9,
	       "A ping is slow when it takes this many milliseconds, as in Ceph. 0 uses the "
	       "ratio."),
#undef GROUP
};

const size_t option_count = ARRAY_SIZE(option_table);
