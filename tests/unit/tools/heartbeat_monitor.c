/* The monitor's decisions, and the choice of peers from its map. */
#include <stdio.h>

#include "heartbeat/monitor.h"
#include "tests/unit/unit.h"

#define OSDS_MAX 64

static struct osd_info osd_on(int id, int host)
{
	struct osd_info osd = { .id = id, .nonce = { 1000U + (unsigned int)id } };

	snprintf(osd.host, sizeof(osd.host), "host%d", host);
	return osd;
}

/* One OSD for each letter, which is its host. */
static struct monitor boot(const char *hosts)
{
	struct monitor monitor = { .map.origin = 1, .min_reporters = 2, .by_host = true };

	for (int id = 0; hosts[id]; id++) {
		struct osd_info osd = osd_on(id, hosts[id]);

		assert_int_equal(monitor_mark_up(&monitor, &osd), 0);
	}
	return monitor;
}

static struct failure silence(int target)
{
	return (struct failure){ target, 1000U + (unsigned int)target, FAILURE_NO_ANSWER,
				 1U << FRONT, false };
}

static enum ruling report(struct monitor *monitor, int by, struct failure failure)
{
	struct verdict verdict;

	assert_int_equal(monitor_set_reports(monitor, map_find(&monitor->map, by), &failure, 1), 0);
	return monitor_rule(monitor, failure.osd, &verdict);
}

static void reporters_must_be_on_distinct_hosts(void **state __attribute__((unused)))
{
	struct monitor monitor = boot("abbc");
	struct failure broken = silence(0);
	struct verdict verdict;

	assert_int_equal(report(&monitor, 1, silence(0)), RULING_NONE);
	assert_int_equal(report(&monitor, 1, silence(0)), RULING_NONE);
	assert_int_equal(report(&monitor, 2, silence(0)), RULING_NONE);
	monitor.by_host = false;
	assert_int_equal(monitor_rule(&monitor, 0, &verdict), RULING_DOWN);
	monitor.by_host = true;
	broken.cause = FAILURE_RDMA_BROKEN;
	broken.networks = 1U << BACK;
	assert_int_equal(report(&monitor, 3, broken), RULING_DOWN);
	monitor_rule(&monitor, 0, &verdict);
	assert_int_equal(verdict.reporter_count, 2);
	assert_int_equal(verdict.reporters[1], 3);
	assert_int_equal(verdict.failure.cause, FAILURE_RDMA_BROKEN);
	assert_int_equal(verdict.failure.networks, BOTH_NETWORKS);
	monitor_clear(&monitor);
}

static void stale_reports_do_not_count(void **state __attribute__((unused)))
{
	struct monitor monitor = boot("abcde");
	struct failure earlier = silence(0);

	report(&monitor, 1, silence(0));
	monitor_set_reports(&monitor, map_find(&monitor.map, 1), NULL, 0);
	assert_int_equal(report(&monitor, 2, silence(0)), RULING_NONE);
	monitor_mark_down(&monitor, 2);
	assert_int_equal(report(&monitor, 3, silence(0)), RULING_NONE);
	assert_int_equal(report(&monitor, 2, silence(0)), RULING_NONE);
	earlier.nonce = 5;
	earlier.immediate = true;
	assert_int_equal(report(&monitor, 4, earlier), RULING_NONE);
	assert_int_equal(report(&monitor, 4, silence(0)), RULING_DOWN);
	monitor_clear(&monitor);
}

static void one_refusal_is_enough_while_30_percent_stay_up(void **state __attribute__((unused)))
{
	struct monitor monitor = boot("abcdefghij");

	for (int id = 9; id >= 2; id--) {
		struct failure refusal = silence(id);

		refusal.immediate = true;
		assert_int_equal(report(&monitor, 0, refusal),
				 id > 2 ? RULING_DOWN : RULING_SPARED);
		monitor_mark_down(&monitor, id);
	}
	monitor_clear(&monitor);
}

static void boots_are_admitted_by_instance_and_epoch(void **state __attribute__((unused)))
{
	struct monitor monitor = boot("ab");
	struct osd_info same = osd_on(1, 'b'), other = same, fresh = osd_on(7, 'c');

	other.nonce[FRONT] = 5;
	assert_int_equal(monitor_admit(&monitor, &fresh, 0), ADMIT);
	assert_int_equal(monitor_admit(&monitor, &same, 2), ADMIT_ALREADY);
	assert_int_equal(monitor_admit(&monitor, &other, 2), ADMIT_TAKEN);
	monitor_mark_down(&monitor, 1);
	assert_int_equal(monitor.map.epoch, 3);
	assert_int_equal(monitor_admit(&monitor, &same, 2), ADMIT_STALE);
	assert_int_equal(monitor_admit(&monitor, &same, 3), ADMIT);
	assert_int_equal(monitor_admit(&monitor, &other, 0), ADMIT);
	monitor_clear(&monitor);
}

static void a_new_monitor_adopts_only_what_it_lacks(void **state __attribute__((unused)))
{
	struct monitor old = boot("abc"), monitor = boot("z");

	monitor_mark_down(&old, 2);
	assert_int_equal(monitor_adopt(&monitor, &old.map), 0);
	assert_int_equal(monitor.map.count, 1);
	monitor.map.origin = 2;
	assert_int_equal(monitor_adopt(&monitor, &old.map), 0);
	assert_int_equal(monitor.map.epoch, 5);
	assert_string_equal(map_find(&monitor.map, 0)->host, "host122");
	assert_true(map_find(&monitor.map, 1)->up);
	assert_false(map_find(&monitor.map, 2)->up);
	monitor_clear(&old);
	monitor_clear(&monitor);
}

static void possible_reporters_are_those_of_the_worst_placed(void **state __attribute__((unused)))
{
	static const struct {
		const char *hosts;
		size_t possible;
	} cases[] = { { "a", 0 },   { "ab", 1 },   { "aaa", 1 },
		      { "aab", 1 }, { "aabb", 2 }, { "abc", 2 } };

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct monitor monitor = boot(cases[i].hosts);

		assert_int_equal(monitor_possible_reporters(&monitor), cases[i].possible);
		monitor_clear(&monitor);
	}
}

static void assert_peers(const struct osd_map *map, int id, size_t min_peers, const char *expected)
{
	bool chosen[OSDS_MAX];
	char picture[OSDS_MAX] = "";

	map_choose_peers(map, map_find(map, id), min_peers, 0, chosen);
	for (size_t i = 0; i < map->count; i++)
		picture[i] = chosen[i] ? 'x' : '.';
	assert_string_equal(picture, expected);
}

static void peers_are_neighbours_then_other_hosts(void **state __attribute__((unused)))
{
	struct monitor monitor = boot("aaaabbbb");

	assert_peers(&monitor.map, 0, 0, ".x.....x");
	assert_peers(&monitor.map, 1, 4, "x.x.xx..");
	assert_peers(&monitor.map, 1, 100, "x.xxxxxx");
	monitor_mark_down(&monitor, 2);
	assert_peers(&monitor.map, 1, 0, "x..x....");
	assert_peers(&monitor.map, 2, 0, ".x.x....");
	monitor_clear(&monitor);
}

static void every_osd_is_watched_from_two_other_hosts(void **state __attribute__((unused)))
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		uint64_t random = seed;
		size_t count = 3 + unit_random(&random) % 50;
		unsigned int watchers[OSDS_MAX] = { 0 };
		char hosts[OSDS_MAX] = "abc";
		struct monitor monitor;

		for (size_t i = 3; i < count; i++)
			hosts[i] =
				(char)(unit_random(&random) % 5 ? hosts[i - 1] :
								  'a' + unit_random(&random) % 8);
		monitor = boot(hosts);
		for (size_t id = 0; id < count; id++) {
			bool chosen[OSDS_MAX];

			map_choose_peers(&monitor.map, &monitor.map.osds[id], 2, 2, chosen);
			assert_false(chosen[id]);
			for (size_t peer = 0; peer < count; peer++)
				if (chosen[peer] && hosts[peer] != hosts[id])
					watchers[peer] |= 1U << (hosts[id] - 'a');
		}
		for (size_t id = 0; id < count; id++)
			assert_true(__builtin_popcount(watchers[id]) >= 2);
		monitor_clear(&monitor);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reporters_must_be_on_distinct_hosts),
		cmocka_unit_test(stale_reports_do_not_count),
		cmocka_unit_test(one_refusal_is_enough_while_30_percent_stay_up),
		cmocka_unit_test(boots_are_admitted_by_instance_and_epoch),
		cmocka_unit_test(a_new_monitor_adopts_only_what_it_lacks),
		cmocka_unit_test(possible_reporters_are_those_of_the_worst_placed),
		cmocka_unit_test(peers_are_neighbours_then_other_hosts),
		cmocka_unit_test(every_osd_is_watched_from_two_other_hosts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
