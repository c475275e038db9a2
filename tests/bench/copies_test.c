/* How many bytes of large messages are copied, and how much memory that pins or allocates. */
#include "tests/unit/unit.h"

#include "tests/bench/rig.h"

#define SIZE RIG_MESSAGE_MAX
#define PARTS 16
#define REGIONS 32
#define KEPT ((size_t)256)

static uint8_t memory[SIZE + PARTS];

static void note_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	assert_int_equal(outcome, RMSG_ACKNOWLEDGED);
	assert_int_equal(cause, RMSG_CAUSE_NONE);
	((struct rig *)arg)->unfinished--;
}

/* The message goes to each peer in turn. */
static void send_one(struct rig *rig, struct rmsg_outgoing message)
{
	message.size = sizeof(message);
	message.sent = note_sent;
	message.sent_arg = rig;
	rig->unfinished++;
	sim_enter(rig->hub);
	assert_int_equal(rmsg_send(rig->connections[rig->turn++ % rig->accepted], &message), 0);
	rmsg_region_release(message.region);
	sim_leave();
}

/* Every byte of a frame is copied by its sender, and every bounced byte by its receiver. */
static uint64_t copied_bytes(const struct rig *rig)
{
	return test_counter(rig->hub_context, "bytes_sent") +
	       test_counter(rig->peer_context, "rdma_bytes_bounced");
}

static uint64_t pinned_bytes(const struct rig *rig)
{
	return test_counter(rig->hub_context, "rdma_pinned_bytes") +
	       test_counter(rig->peer_context, "rdma_pinned_bytes");
}

/* Sends the message four times. Soft-RoCE copies the first message of a link. */
static void assert_read(struct rmsg_outgoing message, uint64_t sends_for_each)
{
	static const enum sim_model models[] = { SIM_MLX5, SIM_RXE_6_12 };

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		uint64_t copied, sends;
		struct rig rig;

		rig_begin(&rig, &(struct rig_plan){ models[i], 1 });
		if (models[i] != SIM_MLX5)
			send_one(&rig, message);
		rig_finish(&rig);
		copied = copied_bytes(&rig);
		sends = sim_stats()->rdma_frames;
		for (int count = 0; count < 4; count++)
			send_one(&rig, message);
		rig_finish(&rig);
		assert_in_range(copied_bytes(&rig) - copied, 1, 4 * KIB);
		assert_in_range(sim_stats()->rdma_frames - sends, 4, 4 * sends_for_each);
		rig_end(&rig);
	}
}

TEST(malloc_memory_is_not_copied)
{
	assert_read((struct rmsg_outgoing){ .data = memory + 1, .data_len = SIZE }, 4);
}

static struct rmsg_outgoing message_of_separate_buffers(void)
{
	static struct iovec parts[PARTS];

	for (size_t i = 0; i < PARTS; i++)
		parts[i] = (struct iovec){ memory + i * (SIZE / PARTS + 1), SIZE / PARTS };
	return (struct rmsg_outgoing){ .data_iov = parts, .data_iovcnt = PARTS };
}

/* Each buffer has a key, and each key takes one send to invalidate. */
TEST(an_iovec_is_not_copied)
{
	assert_read(message_of_separate_buffers(), PARTS + 8);
}

/* Only a completion makes room for another READ, so sharing one would let the queue run empty. */
TEST(each_read_of_an_adapter_has_its_own_completion)
{
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1 });
	send_one(&rig, message_of_separate_buffers());
	rig_finish(&rig);
	assert_int_equal(sim_stats()->reads, PARTS);
	assert_int_equal(sim_stats()->signalled_reads, PARTS);
	rig_end(&rig);
}

TEST(adjacent_buffers_count_as_one)
{
	static struct iovec pages[SIZE / (4 * KIB)];

	for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
		pages[i] = (struct iovec){ memory + i * 4 * KIB, 4 * KIB };
	assert_read((struct rmsg_outgoing){ .data_iov = pages, .data_iovcnt = ARRAY_SIZE(pages) },
		    4);
}

TEST(a_copied_message_is_copied_only_once)
{
	assert_read((struct rmsg_outgoing){ .flags = RMSG_SEND_COPY,
					    .data = memory,
					    .data_len = SIZE - 1 },
		    4);
}

static void send_new_regions(struct rig *rig)
{
	for (size_t i = 0; i < REGIONS; i++) {
		struct rmsg_outgoing message = { .data_len = SIZE };

		sim_enter(rig->hub);
		assert_int_equal(rmsg_region_alloc(rig->hub_context, SIZE, &message.region), 0);
		sim_leave();
		message.data = rmsg_region_bytes(message.region, NULL);
		send_one(rig, message);
	}
}

/* Each region is used for one message. */
TEST(many_regions_in_flight_are_not_copied_and_are_then_unpinned)
{
	uint64_t idle, most = 0;
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 8 });
	idle = pinned_bytes(&rig);
	send_new_regions(&rig);
	while (rig.unfinished && sim_step())
		most = MAX(most, pinned_bytes(&rig));
	assert_in_range(copied_bytes(&rig), 1, REGIONS * KIB);
	assert_in_range(most, REGIONS * SIZE, idle + (2 * REGIONS + 1) * SIZE);
	sim_run_for(13 * SIM_S);
	assert_in_range(pinned_bytes(&rig), 1, idle + MIB);
	rig_end(&rig);
}

static void assert_pins_at_most(const char *option, uint64_t memlock, uint64_t limit)
{
	const char *const options[] = { "ms_async_rdma_memory_limit", option, NULL };
	uint64_t most = 0;
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 8, options, memlock });
	send_new_regions(&rig);
	while (rig.unfinished && sim_step())
		most = MAX(most, test_counter(rig.hub_context, "rdma_pinned_bytes"));
	assert_int_equal(rig.delivered, REGIONS);
	assert_in_range(most, limit / 2, limit / 4 * 3);
	rig_end(&rig);
}

TEST(either_limit_bounds_the_pinned_memory)
{
	assert_pins_at_most("32M", 0, 32 * MIB);
	assert_pins_at_most("0", 32 * MIB, 32 * MIB);
}

TEST(regions_and_rings_leave_a_quarter_of_the_memlock_for_new_links)
{
	const char *const options[] = { "ms_async_rdma_send_queue_len", "1024", NULL };
	uint64_t most = 0;
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 8, options, 64 * MIB });
	send_new_regions(&rig);
	while (rig.unfinished && sim_step())
		most = MAX(most, sim_process_pinned(rig.hub));
	assert_int_equal(rig.delivered, REGIONS);
	assert_in_range(most, 32 * MIB, 48 * MIB);
	rig_end(&rig);
}

/* Returns how many of the message's bytes the peer could not read into their final buffer. */
static uint64_t bytes_bounced_for(struct rig *rig, size_t len)
{
	uint64_t before = test_counter(rig->peer_context, "rdma_bytes_bounced");

	send_one(rig, (struct rmsg_outgoing){ .data = memory, .data_len = len });
	rig_finish(rig);
	return test_counter(rig->peer_context, "rdma_bytes_bounced") - before;
}

TEST(a_cached_buffer_stays_registered_until_another_needs_its_room)
{
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1, .memlock = 8 * MIB });
	assert_int_equal(bytes_bounced_for(&rig, SIZE), 0);
	sim_run_for(7 * SIM_S);
	assert_true(test_counter(rig.peer_context, "rdma_pinned_bytes") > SIZE);
	assert_int_equal(bytes_bounced_for(&rig, 3 * MIB), 3 * MIB);
	sim_run_for(4 * SIM_S);
	assert_int_equal(bytes_bounced_for(&rig, 3 * MIB), 0);
	rig_end(&rig);
}

/* There is room for only one message, so each has to wait until the last has been deregistered. */
TEST(one_message_at_a_time_is_not_copied_under_the_usual_memlock)
{
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1, .memlock = 8 * MIB });
	for (int i = 0; i < 20; i++) {
		send_one(&rig, (struct rmsg_outgoing){ .data = memory, .data_len = SIZE });
		rig_finish(&rig);
	}
	assert_in_range(copied_bytes(&rig), 1, 20 * KIB);
	rig_end(&rig);
}

static struct rmsg_message *kept[KEPT];
static size_t kept_count;

static void release_kept(void)
{
	while (kept_count)
		rmsg_message_release(kept[--kept_count]);
}

static void keep_aligned(const struct rmsg_message *message)
{
	assert_int_equal(rmsg_message_retain(message, &kept[kept_count]), 0);
	assert_int_equal((uintptr_t)rmsg_message_data(kept[kept_count], NULL) % (4 * KIB), 0);
	if (++kept_count == KEPT)
		release_kept();
}

/* Allocations are set to fail, so any allocation shows in failed_calls. */
TEST(a_retained_write_is_aligned_and_takes_no_allocation)
{
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1 });
	rig.on_message = keep_aligned;
	rig_start(&rig, 4 * KIB, 16 * KEPT, 32, false);
	rig_finish(&rig);
	sim_process_fail(rig.peer, SIM_CALL_ALLOC, 1);
	rig_start(&rig, 4 * KIB, 16 * KEPT, 32, false);
	rig_finish(&rig);
	assert_int_equal(sim_stats()->failed_calls, 0);
	sim_process_fail(rig.peer, 0, 0);
	rig_end(&rig);
}

TEST(fork_safe_verbs_registers_no_borrowed_memory)
{
	struct rig rig;

	rig_begin(&rig, &(struct rig_plan){ SIM_MLX5, 1, .fork_safe = true });
	send_one(&rig, (struct rmsg_outgoing){ .data = memory, .data_len = SIZE });
	rig_finish(&rig);
	assert_true(copied_bytes(&rig) > SIZE);
	rig_end(&rig);
}

int main(void)
{
	return RUN_TESTS();
}
