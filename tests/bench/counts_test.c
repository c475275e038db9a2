/* The performance guarantees that are counts, and therefore the same on any machine. */
#include "tests/unit/unit.h"

#include <infiniband/verbs.h>
#include <pthread.h>

#include "tests/bench/rig.h"

/* These count only this thread's calls, because liburcu runs a thread of its own. */
static _Thread_local uint64_t locks;
static _Thread_local uint64_t system_calls;
static _Thread_local uint64_t cq_events;

/* The linker sends each call here first. */
#define COUNTED(counter, type, name, parameters, ...)         \
	type real_##name parameters __asm__("__real_" #name); \
	type wrap_##name parameters __asm__("__wrap_" #name); \
	type wrap_##name parameters                           \
	{                                                     \
		return (counter)++, real_##name(__VA_ARGS__); \
	}

COUNTED(locks, int, pthread_mutex_lock, (pthread_mutex_t * lock), lock)
COUNTED(locks, int, pthread_mutex_trylock, (pthread_mutex_t * lock), lock)
COUNTED(locks, int, pthread_rwlock_rdlock, (pthread_rwlock_t * lock), lock)
COUNTED(locks, int, pthread_rwlock_wrlock, (pthread_rwlock_t * lock), lock)
COUNTED(locks, int, pthread_spin_lock, (pthread_spinlock_t * lock), lock)
COUNTED(system_calls, void, platform_waker_signal, (int fd), fd)
COUNTED(system_calls, void, platform_waker_clear, (int fd), fd)
COUNTED(cq_events, int, ibv_get_cq_event,
	(struct ibv_comp_channel * channel, struct ibv_cq **cq, void **context), channel, cq,
	context)

/* TCP uses these two calls only for bytes that it does not copy, and a few that frame them. */
static uint64_t gathered_bytes;
static uint64_t placed_bytes;

#define SUMMED(sum, name)                                                  \
	ssize_t real_##name(int fd, const struct iovec *iov,               \
			    size_t count) __asm__("__real_" #name);        \
	ssize_t wrap_##name(int fd, const struct iovec *iov,               \
			    size_t count) __asm__("__wrap_" #name);        \
	ssize_t wrap_##name(int fd, const struct iovec *iov, size_t count) \
	{                                                                  \
		ssize_t len = real_##name(fd, iov, count);                 \
                                                                           \
		(sum) += (uint64_t)MAX(len, 0);                            \
		return len;                                                \
	}

SUMMED(gathered_bytes, platform_send_iov)
SUMMED(placed_bytes, platform_receive_iov)

static void run_traffic(struct rig *rig, size_t size, uint64_t count, size_t depth, bool echo)
{
	rig_start(rig, size, count, depth, echo);
	rig_finish(rig);
}

static void fail_rig_calls(struct rig *rig, unsigned int calls)
{
	sim_process_fail(rig->hub, calls, calls ? 1 : 0);
	sim_process_fail(rig->peer, calls, calls ? 1 : 0);
}

/* Allocations are set to fail, so any allocation shows in failed_calls. */
static void assert_steady(const char *const *options, size_t size, size_t depth, bool echo)
{
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1, options });
	/* Jobs grow the pools, so the warm-up has to give them time as well as traffic. */
	for (int i = 0; i < 5; i++) {
		run_traffic(&rig, size, 10000, depth, echo);
		sim_run_for(SIM_MS);
	}
	fail_rig_calls(&rig, SIM_CALL_ALLOC);
	locks = 0;
	run_traffic(&rig, size, 5000, depth, echo);
	assert_int_equal(locks, 0);
	assert_int_equal(sim_stats()->failed_calls, 0);
	fail_rig_calls(&rig, 0);
	rig_end(&rig);
}

TEST(a_message_takes_no_allocation_and_no_lock)
{
	const char *const secure[] = { "ms_psk_file", sim_key_file(), "ms_secure", "true", NULL };

	assert_steady(NULL, 64, 1, true);
	assert_steady(NULL, 64, 2048, false);
	assert_steady(NULL, 4096, 256, false);
	assert_steady(secure, 4096, 256, false);
}

static unsigned int requests_left;

static void request_again(void *connection, const struct rmsg_message *reply,
			  enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	const struct rmsg_outgoing message = { .size = sizeof(message) };

	(void)reply;
	assert_true(!cause && outcome == RMSG_ACKNOWLEDGED);
	if (--requests_left)
		assert_int_equal(
			rmsg_request(connection, &message, SIM_S, request_again, connection), 0);
}

static bool no_request_is_left(void *arg)
{
	(void)arg;
	return !requests_left;
}

/* The first request comes from outside the worker, and the others from its callbacks. */
static void run_requests(struct rig *rig, unsigned int count)
{
	requests_left = count + 1;
	sim_enter(rig->hub);
	request_again(rig->connections[0], NULL, RMSG_ACKNOWLEDGED, RMSG_CAUSE_NONE);
	sim_leave();
	assert_true(sim_run_until(no_request_is_left, NULL, 10 * SIM_S));
}

TEST(a_request_with_a_timeout_takes_no_allocation_and_no_lock)
{
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1 });
	run_requests(&rig, 1000);
	fail_rig_calls(&rig, SIM_CALL_ALLOC);
	locks = 0;
	run_requests(&rig, 1000);
	assert_int_equal(locks, 0);
	assert_int_equal(sim_stats()->failed_calls, 0);
	fail_rig_calls(&rig, 0);
	rig_end(&rig);
}

TEST(a_large_registered_message_is_not_copied)
{
	static const char *const names[] = { "rdma_bytes_read", "rdma_bytes_bounced",
					     "bytes_received" };
	uint64_t rise[ARRAY_SIZE(names)];
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1 });
	rig_use_region(&rig);
	run_traffic(&rig, MIB, 100, 4, false);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		rise[i] = test_counter(rig.peer_context, names[i]);
	locks = 0;
	fail_rig_calls(&rig, SIM_CALL_ALLOC);
	run_traffic(&rig, MIB, 20, 4, false);
	assert_int_equal(locks + sim_stats()->failed_calls, 0);
	fail_rig_calls(&rig, 0);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		rise[i] = test_counter(rig.peer_context, names[i]) - rise[i];
	assert_int_equal(rise[0], 20 * MIB);
	assert_int_equal(rise[1], 0);
	assert_in_range(rise[2], 1, 20 * KIB);
	rig_end(&rig);
}

TEST(a_large_tcp_message_is_not_copied)
{
	struct rig rig;

	rig_create(&rig, &(struct rig_plan){ SIM_NO_RDMA, 1 });
	sim_set_socket_buffer(8 * MIB);
	rig_connect(&rig);
	run_traffic(&rig, 4 * MIB, 2, 1, false);
	gathered_bytes = placed_bytes = 0;
	run_traffic(&rig, 4 * MIB, 5, 1, false);
	assert_in_range(gathered_bytes, 19 * MIB, 21 * MIB);
	assert_in_range(placed_bytes, 19 * MIB, 21 * MIB);
	rig_end(&rig);
}

static uint64_t system_calls_for_1000_echoes(const char *polling_us)
{
	const char *const options[] = { "ms_async_rdma_polling_us", polling_us, NULL };
	struct rig rig;
	uint64_t calls;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1, options });
	run_traffic(&rig, 64, 100, 1, true);
	fail_rig_calls(&rig, SIM_CALL_SYSTEM);
	system_calls = cq_events = 0;
	run_traffic(&rig, 64, 1000, 1, true);
	calls = system_calls + cq_events + sim_stats()->failed_calls;
	fail_rig_calls(&rig, 0);
	rig_end(&rig);
	return calls;
}

TEST(a_spinning_worker_makes_no_system_call)
{
	assert_true(system_calls_for_1000_echoes("0") >= 1000);
	assert_int_equal(system_calls_for_1000_echoes("1000"), 0);
}

/* The peer answers after the sender has gone to sleep, and after its send has completed. */
TEST(a_send_completion_wakes_nobody)
{
	const char *const options[] = { "ms_async_rdma_polling_us", "0", NULL };
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1, options });
	rig.echoes_later = true;
	for (int i = -100; i < 1000; i++) {
		if (!i)
			cq_events = 0;
		rig_start(&rig, 4096, 1, 1, true);
		sim_run_for(200 * SIM_US);
		rig_echo_now(&rig);
		rig_finish(&rig);
		sim_run_for(200 * SIM_US);
	}
	assert_in_range(cq_events, 1900, 2200);
	rig_end(&rig);
}

/* A completion that woke nobody would be found only by a timer, after up to 100 ms. */
TEST(an_awaited_completion_wakes_the_worker)
{
	const char *const options[] = { "ms_async_rdma_polling_us", "0",
					"ms_async_rdma_send_queue_len", "8", NULL };
	struct rig rig;
	uint64_t start;

	rig_begin(&rig, &(struct rig_plan){ SIM_RXE_6_1, 1, options });
	rig_use_region(&rig);
	run_traffic(&rig, MIB, 5, 1, false);
	start = sim_now();
	run_traffic(&rig, MIB, 20, 1, false);
	run_traffic(&rig, 6000, 200, 100, false);
	assert_in_range(sim_now() - start, 1, 80 * SIM_MS);
	rig_end(&rig);
}

/* Returns how often either end was woken from its sleep. */
static uint64_t wakes_for_500_slow_echoes(struct rig *rig, bool shared)
{
	sim_process_share_core(rig->hub, shared);
	sim_process_share_core(rig->peer, shared);
	cq_events = 0;
	for (int i = 0; i < 500; i++) {
		run_traffic(rig, 64, 1, 1, true);
		sim_run_for(SIM_MS / 2);
	}
	return cq_events;
}

TEST(a_worker_does_not_spin_on_a_shared_core)
{
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1 });
	assert_in_range(wakes_for_500_slow_echoes(&rig, false), 0, 10);
	assert_in_range(wakes_for_500_slow_echoes(&rig, true), 950, 2000);
	/* The longest pause of the polling is about half as long as these echoes take. */
	assert_in_range(wakes_for_500_slow_echoes(&rig, false), 0, 600);
	assert_in_range(wakes_for_500_slow_echoes(&rig, false), 0, 10);
	rig_end(&rig);
}

/* Returns the RDMA sends of 1,000 exchanges, in which each end takes `pause` to send again. */
static uint64_t sends_for_1000_exchanges(const char *ack_delay, uint64_t pause, size_t size)
{
	const char *const options[] = { "ms_ack_delay", ack_delay, NULL };
	uint64_t before = 0;
	struct rig rig;
	uint64_t sends;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1, options });
	rig.echoes_later = true;
	for (int i = -100; i < 1000; i++) {
		if (!i)
			before = sim_stats()->rdma_frames;
		rig_start(&rig, size, 1, 1, true);
		sim_run_for(pause);
		rig_echo_now(&rig);
		rig_finish(&rig);
		sim_run_for(pause);
	}
	sends = sim_stats()->rdma_frames - before;
	rig_end(&rig);
	return sends;
}

TEST(credits_and_acks_travel_with_the_messages)
{
	assert_in_range(sends_for_1000_exchanges("1ms", SIM_MS / 2, 64), 2000, 2010);
	assert_in_range(sends_for_1000_exchanges("100ms", 5 * SIM_MS, 64), 2000, 2010);
	/* A message of two frames uses all the minimum credits that a frame may use. */
	assert_in_range(sends_for_1000_exchanges("1ms", SIM_MS / 2, 9000), 4000, 4020);
	/* The acks cannot wait for this long, but the credits still need no sends of their own. */
	assert_in_range(sends_for_1000_exchanges("1ms", 5 * SIM_MS, 64), 4000, 4020);
}

static void assert_credits_follow_demand(enum sim_model model)
{
	uint64_t pinned;
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ model, 1 });
	pinned = test_counter(rig.peer_context, "rdma_pinned_bytes");
	sim_delay(rig.hub_host, rig.peer_host, SIM_MS);
	sim_delay(rig.peer_host, rig.hub_host, SIM_MS);
	run_traffic(&rig, 6000, 10, 1, true);
	assert_in_range(test_counter(rig.peer_context, "rdma_credits_committed"), 3, 12);
	run_traffic(&rig, 6000, 1000, 500, false);
	assert_int_equal(test_counter(rig.peer_context, "rdma_credits_committed"), 128);
	sim_run_for(5 * SIM_S);
	assert_int_equal(test_counter(rig.peer_context, "rdma_credits_committed"), 3);
	/* An SRQ gives its buffers back only as the keepalives use them. */
	sim_run_for(model == SIM_NO_SRQ ? 20 * SIM_S : 600 * SIM_S);
	assert_int_equal(test_counter(rig.peer_context, "rdma_pinned_bytes"), pinned);
	assert_int_equal(test_counter(rig.peer_context, "links_opened"), 1);
	rig_end(&rig);
}

TEST(credits_grow_on_a_long_path_and_shrink_afterwards)
{
	assert_credits_follow_demand(SIM_MLX5);
	assert_credits_follow_demand(SIM_NO_SRQ);
}

TEST(a_light_bursty_load_keeps_its_credits)
{
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1 });
	for (int second = 0; second < 10; second++) {
		run_traffic(&rig, 6000, 40, 6, false);
		sim_run_for(SIM_S - 100 * SIM_MS);
		assert_in_range(test_counter(rig.peer_context, "rdma_credits_committed"), 48, 128);
	}
	rig_end(&rig);
}

static bool urgent_arrived(void *arg)
{
	return ((const struct rig *)arg)->urgent_delivered;
}

/* Returns how many bytes of 4 MiB messages arrive while an urgent message is in flight. */
static uint64_t bytes_ahead_of_urgent(enum sim_model model, size_t queued, bool registered)
{
	const char *const options[] = { "ms_send_queue_bytes", "1Gi", NULL };
	struct rig rig;
	uint64_t whole;
	uint64_t bytes;

	rig_begin(&rig, &(struct rig_plan){ model, 1, options });
	if (registered)
		rig_use_region(&rig);
	rig_start(&rig, RIG_MESSAGE_MAX, queued + 6, queued, false);
	while (rig.delivered < 6)
		assert_true(sim_step());
	whole = rig.delivered;
	bytes = test_counter(rig.peer_context, "bytes_received");
	rig_send_urgent(&rig);
	assert_true(sim_run_until(urgent_arrived, &rig, SIM_S));
	bytes = test_counter(rig.peer_context, "bytes_received") - bytes;
	whole = rig.delivered - whole;
	rig_finish(&rig);
	rig_end(&rig);
	/* Bytes that the receiver fetches by RDMA READ are not counted in bytes_received. */
	return MAX(bytes, whole * RIG_MESSAGE_MAX);
}

TEST(an_urgent_message_waits_one_window_at_most)
{
	for (size_t queued = 4; queued <= 32; queued *= 8) {
		assert_in_range(bytes_ahead_of_urgent(SIM_MLX5, queued, false), 1, 8 * MIB);
		assert_in_range(bytes_ahead_of_urgent(SIM_MLX5, queued, true), 1, 8 * MIB);
		assert_in_range(bytes_ahead_of_urgent(SIM_NO_RDMA, queued, false), 1, 8 * MIB);
	}
}

static uint64_t pinned_bytes(const struct rmsg_context *context)
{
	return test_counter(context, "rdma_pinned_bytes");
}

TEST(idle_peers_pin_little_and_do_not_spin)
{
	struct rig rig;
	uint64_t steps;
	uint64_t frames;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1000 });
	sim_run_for(5 * SIM_S);
	steps = sim_stats()->steps;
	frames = sim_stats()->rdma_frames;
	sim_run_for(10 * SIM_S);
	frames = sim_stats()->rdma_frames - frames;
	/* About every 2 s, one end sends a keepalive and the other answers it. */
	assert_in_range(frames, 9000, 11000);
	assert_in_range(sim_stats()->steps - steps, frames, 5 * frames);
	assert_in_range(pinned_bytes(rig.hub_context), 1000 * KIB, 32 * KIB * 1000);
	rig_end(&rig);
}

TEST(pools_follow_demand_within_the_limit)
{
	const char *const options[] = { "ms_async_rdma_memory_limit", "8Mi", NULL };
	const struct rmsg_context *contexts[2];
	uint64_t most[2] = { 0 };
	uint64_t idle[2];
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 50, options });
	contexts[0] = rig.hub_context;
	contexts[1] = rig.peer_context;
	for (size_t i = 0; i < 2; i++)
		idle[i] = pinned_bytes(contexts[i]);
	rig_start(&rig, 6000, 20000, 5000, false);
	while (rig.unfinished && sim_step())
		for (size_t i = 0; i < 2; i++)
			most[i] = MAX(most[i], pinned_bytes(contexts[i]));
	sim_run_for(60 * SIM_S);
	for (size_t i = 0; i < 2; i++) {
		assert_in_range(most[i], idle[i] + 512 * KIB, 8 * MIB);
		assert_in_range(pinned_bytes(contexts[i]), 1, idle[i] + 256 * KIB);
	}
	rig_end(&rig);
}

int main(void)
{
	return RUN_TESTS();
}
