/* The effects come from `scripts/bench profiles`. After a change, regenerate docs/profiles.md. */
#include "conf/profiles.h"

#include <errno.h>
#include <string.h>

#include "common/sized.h"
#include "common/util.h"

static const struct profile profiles[] = {
	{ .about = {
		.name = "balanced",
		.workload = "A mix of small and large messages, with up to several hundred peers.",
		.example = "An OSD that carries client I/O, replication and heartbeats. Start here.",
		.effect = "It is the baseline for the others.",
		.fabrics = "A frame of 8 KiB is two packets at an RDMA MTU of 4096 (InfiniBand, or "
			   "RoCE with jumbo frames), and eight on RoCE with an interface MTU of "
			   "1500.",
	} },
	{ .about = {
		.name = "low-latency",
		.workload = "Small requests with pauses between them, where each worker may have a "
			    "core to itself. It hurts on a host with fewer free cores than workers.",
		.example = "A metadata or lock server that gets a request every few milliseconds.",
		.effect = "Requests 5 ms apart cause 0x the wake-ups: none, where "
			  "balanced has one for each. The price is a busy core until 100 "
			  "ms after the last message.",
		.fabrics = "The same on InfiniBand and RoCE. Jumbo frames make no difference to a "
			   "message that fits in one packet. It spins as long on TCP.",
	  },
	  /* Longer than the pauses. */
	  .settings = { { "ms_async_rdma_polling_us", "100000" }, { "ms_tcp_polling_us", "100000" } } },
	{ .about = {
		.name = "throughput",
		.workload = "Large messages between few peers. Both ends need it, since a link uses "
			    "the smaller of their buffer sizes.",
		.example = "Backfill or backup: objects of 4 MiB between a dozen hosts.",
		.effect = "A stream takes 0.13x the RDMA sends, and its receiver pins "
			  "6.5x the memory. 500 quiet peers pin 7.8x the memory.",
		.fabrics = "A frame of 64 KiB is 16 packets at an RDMA MTU of 4096 (InfiniBand, or "
			   "RoCE with jumbo frames), and 64 on RoCE with an interface MTU of 1500. "
			   "So use jumbo frames as well. Its bursts are longer, so RoCE should "
			   "have PFC or ECN.",
	  },
	  /* 4 MiB in flight on a link. Only a sixth of the memory limit is lent for speed. */
	  .settings = { { "ms_async_rdma_buffer_size", "65536" },
			{ "ms_async_rdma_send_queue_len", "64" },
			{ "ms_async_rdma_memory_limit", "268435456" },
			{ "ms_window_bytes", "33554432" },
			{ "ms_send_queue_bytes", "67108864" } } },
	{ .about = {
		.name = "many-peers",
		.workload = "Thousands of connections that are mostly quiet. A silent peer is "
			    "noticed later, and large messages cost more.",
		.example = "A monitor with 10,000 clients, or dozens of OSDs on one host.",
		.effect = "500 quiet peers pin 0.52x the memory, and send 0.39x the "
			  "frames. A stream takes 2.0x the RDMA sends.",
		.fabrics = "A frame of 4 KiB is one packet at an RDMA MTU of 4096 (InfiniBand, or "
			   "RoCE with jumbo frames), and four on RoCE with an interface MTU of "
			   "1500. Jumbo frames need no larger buffers.",
	  },
	  /* Each peer pins three buffers, and is owed a keepalive. */
	  .settings = { { "ms_async_rdma_buffer_size", "4096" },
			{ "ms_async_rdma_receive_buffers", "65536" },
			{ "ms_async_rdma_memory_limit", "268435456" },
			{ "ms_async_rdma_polling_us", "0" },
			{ "ms_tcp_polling_us", "0" },
			{ "ms_keepalive_interval", "5" },
			{ "ms_max_handshakes", "4096" },
			{ "ms_window_bytes", "1048576" },
			{ "ms_send_queue_bytes", "4194304" } } },
};

const struct profile *profile_find(const char *name)
{
	for (size_t i = 1; i < ARRAY_SIZE(profiles); i++)
		if (!strcmp(profiles[i].about.name, name))
			return &profiles[i];
	return profiles;
}

int rmsg_conf_describe_profile(size_t index, struct rmsg_conf_profile *profile)
{
	if (index >= ARRAY_SIZE(profiles))
		return -ENOENT;
	return sized_write(profile, &profiles[index].about, sizeof(*profile),
			   SIZED_THROUGH(struct rmsg_conf_profile, fabrics));
}
