/* Rounds, failure detection and the means of round trips. */
#include <math.h>

#include "heartbeat/health.h"
#include "heartbeat/means.h"
#include "tests/unit/unit.h"

#define assert_near(value, expected) assert_true(fabs((value) - (expected)) < 1e-9)

static const struct health_rules rules = { .interval = 6, .grace = 20, .fast_fail = true };

static void begin_round(struct health *health, double now)
{
	track_begin_round(&health->on[FRONT], now);
	track_begin_round(&health->on[BACK], now);
}

static struct failure judge(const struct health *health, double now)
{
	struct failure failure;

	health_judge(health, &rules, 0, now, &failure);
	return failure;
}

static void wait_is_cephs_and_never_over_the_interval(void **state __attribute__((unused)))
{
	assert_near(round_wait(6, 0), 0.5);
	assert_near(round_wait(6, 9), 5.9);
	assert_near(round_wait(0.2, 0), 0.02);
	assert_near(round_wait(0.2, 9), 0.2);
}

static void oldest_open_round_sets_the_deadline(void **state __attribute__((unused)))
{
	struct health health = { 0 };
	struct failure failure;

	assert_true(isinf(health_judge(&health, &rules, 0, 1000, &failure)));
	begin_round(&health, 100);
	begin_round(&health, 104);
	assert_near(health_judge(&health, &rules, 0, 119.9, &failure), 120);
	assert_int_equal(failure.cause, FAILURE_NONE);
	assert_int_equal(judge(&health, 120).cause, FAILURE_NO_ANSWER);
	assert_int_equal(judge(&health, 120).networks, BOTH_NETWORKS);
	assert_false(judge(&health, 120).immediate);
	track_reply(&health.on[FRONT], 100);
	track_reply(&health.on[BACK], 100);
	assert_near(health_judge(&health, &rules, 0, 120, &failure), 124);
}

static void a_round_needs_both_networks_and_a_later_ping_answers_it(void **state
								    __attribute__((unused)))
{
	struct health health = { 0 };

	for (int round = 0; round < 3 * OPEN_ROUNDS_MAX; round++)
		begin_round(&health, 100 + round * 0.1);
	track_reply(&health.on[FRONT], 120);
	assert_int_equal(judge(&health, 120).networks, 1U << BACK);
	track_reply(&health.on[BACK], 120);
	assert_int_equal(judge(&health, 500).cause, FAILURE_NONE);
}

static void a_fault_explains_a_failure_but_makes_none(void **state __attribute__((unused)))
{
	struct health health = { 0 };

	begin_round(&health, 100);
	track_reply(&health.on[FRONT], 100);
	track_fault(&health.on[BACK], RMSG_CAUSE_LINK_FAILED, 101);
	assert_int_equal(judge(&health, 119).cause, FAILURE_NONE);
	assert_int_equal(judge(&health, 120).cause, FAILURE_NO_ANSWER);
	track_fault(&health.on[BACK], RMSG_CAUSE_RDMA_BROKEN, 102);
	assert_int_equal(judge(&health, 119).cause, FAILURE_NONE);
	assert_int_equal(judge(&health, 120).cause, FAILURE_RDMA_BROKEN);
	assert_int_equal(judge(&health, 120).networks, 1U << BACK);
}

static void a_refusal_is_immediate_unless_that_is_off(void **state __attribute__((unused)))
{
	struct health_rules slow = { .interval = 6, .grace = 20 };
	struct health health = { 0 };
	struct failure failure;

	begin_round(&health, 100);
	track_fault(&health.on[BACK], RMSG_CAUSE_REFUSED, 100);
	track_fault(&health.on[BACK], RMSG_CAUSE_LINK_FAILED, 100);
	assert_true(judge(&health, 100).immediate);
	assert_int_equal(judge(&health, 100).cause, FAILURE_PEER_GONE);
	assert_int_equal(judge(&health, 100).networks, 1U << BACK);
	assert_near(health_judge(&health, &slow, 0, 100, &failure), 120);
	health_judge(&health, &slow, 0, 120, &failure);
	assert_int_equal(failure.cause, FAILURE_PEER_GONE);
	assert_false(failure.immediate);
	track_fault(&health.on[BACK], RMSG_CAUSE_NONE, 101);
	assert_int_equal(judge(&health, 101).cause, FAILURE_NONE);
}

static void our_own_troubles_are_not_the_peers(void **state __attribute__((unused)))
{
	struct health health = { 0 };
	struct failure failure;

	track_begin_round(&health.on[BACK], 100);
	track_excuse(&health.on[BACK], 60, 161);
	assert_near(health_judge(&health, &rules, 0, 161, &failure), 180);
	assert_near(health_judge(&health, &rules, 1U << BACK, 181, &failure), 187);
	track_fault(&health.on[BACK], RMSG_CAUSE_NO_PATH, 162);
	assert_int_equal(judge(&health, 500).cause, FAILURE_NONE);
	track_fault(&health.on[BACK], RMSG_CAUSE_UNREACHABLE, 500);
	assert_near(health_judge(&health, &rules, 0, 500, &failure), 520);
}

static void booting_again_takes_fresh_replies_from_enough_peers(void **state
								__attribute__((unused)))
{
	struct health health = { 0 };

	track_reply(&health.on[FRONT], 101);
	track_reply(&health.on[BACK], 99);
	assert_false(health_proven(&health, &rules, 100, 102));
	track_reply(&health.on[BACK], 101);
	assert_true(health_proven(&health, &rules, 100, 102));
	begin_round(&health, 103);
	assert_false(health_proven(&health, &rules, 100, 113));

	assert_true(health_may_boot(0, 0, false));
	assert_false(health_may_boot(1, 2, false));
	assert_true(health_may_boot(2, 3, false));
	assert_true(health_may_boot(1, 3, true));
	assert_false(health_may_boot(1, 4, true));
}

static void means_cover_their_own_windows(void **state __attribute__((unused)))
{
	struct means means = { 0 };

	assert_true(isnan(means_over(&means, 5, 1)));
	means_add(&means, 1000, 9);
	means_add(&means, 1600, 4);
	means_add(&means, 1790, 1);
	means_add(&means, 1800, 2);
	assert_near(means_over(&means, 1800, 1), 1.5);
	assert_near(means_over(&means, 1800, 5), 7.0 / 3);
	assert_near(means_over(&means, 1800, 15), 4);
	means_add(&means, 1900, 5);
	assert_near(means_over(&means, 1900, 15), 3);
	assert_true(isnan(means_over(&means, 2800, 15)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wait_is_cephs_and_never_over_the_interval),
		cmocka_unit_test(oldest_open_round_sets_the_deadline),
		cmocka_unit_test(a_round_needs_both_networks_and_a_later_ping_answers_it),
		cmocka_unit_test(a_fault_explains_a_failure_but_makes_none),
		cmocka_unit_test(a_refusal_is_immediate_unless_that_is_off),
		cmocka_unit_test(our_own_troubles_are_not_the_peers),
		cmocka_unit_test(booting_again_takes_fresh_replies_from_enough_peers),
		cmocka_unit_test(means_cover_their_own_windows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
