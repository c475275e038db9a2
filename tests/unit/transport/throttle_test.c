/* The dispatch throttle's bound and its order of service. */
#include "tests/unit/unit.h"

#include "transport/messenger/throttle.h"

struct counted_waiter {
	struct throttle_waiter waiter;
	int wakes;
};

static void wake(struct throttle_waiter *waiter)
{
	((struct counted_waiter *)waiter)->wakes++;
}

static void only_a_message_over_half_the_limit_passes_it(void **state)
{
	struct throttle *throttle = throttle_create(1000);

	(void)state;
	assert_true(throttle_try_take(throttle, 501));
	assert_false(throttle_try_take(throttle, 500) || throttle_try_take(throttle, 5000));
	assert_true(throttle_try_take(throttle, 499));
	assert_false(throttle_try_take(throttle, 1));
	throttle_give(throttle, 500);
	assert_true(throttle_try_take(throttle, 5000));
	throttle_release(throttle);
}

static void small_messages_cannot_starve_a_large_one(void **state)
{
	struct counted_waiter large = { .waiter.wake = wake };
	struct counted_waiter small = { .waiter.wake = wake };
	struct throttle *throttle = throttle_create(1000);

	(void)state;
	throttle_force_take(throttle, 800);
	assert_true(throttle_try_take(throttle, 1));
	throttle_give(throttle, 1);
	throttle_wait(throttle, &large.waiter, 400);
	throttle_wait(throttle, &small.waiter, 1);
	assert_false(throttle_try_take(throttle, 1) || small.wakes);
	throttle_give(throttle, 200);
	assert_true(large.wakes == 1 && !small.wakes);
	assert_int_equal(throttle_collect(throttle, &large.waiter, false), 400);
	throttle_give(throttle, 400);
	assert_int_equal(throttle_collect(throttle, &small.waiter, false), 1000 / 8);
	throttle_release(throttle);
}

static void leaving_the_line_lets_the_next_in(void **state)
{
	struct counted_waiter first = { .waiter.wake = wake };
	struct counted_waiter second = { .waiter.wake = wake };
	struct throttle *throttle = throttle_create(1000);

	(void)state;
	throttle_force_take(throttle, 800);
	throttle_wait(throttle, &first.waiter, 400);
	throttle_wait(throttle, &second.waiter, 1);
	assert_int_equal(throttle_collect(throttle, &first.waiter, true), 0);
	assert_true(!first.wakes && second.wakes == 1);
	throttle_release(throttle);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_message_over_half_the_limit_passes_it),
		cmocka_unit_test(small_messages_cannot_starve_a_large_one),
		cmocka_unit_test(leaving_the_line_lets_the_next_in),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
