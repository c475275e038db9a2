/* Timers, and calls on the context's worker. */
#include "tests/contract/scenarios/scenario.h"

/* Far longer than any wait that is not in a hurry. */
#define DELAY (100 * SECONDS)

struct alarm {
	struct node *node;
	struct rmsg_connection *connection;
	struct rmsg_timer *timer;
	unsigned int fires, releases;
	uint64_t fired_at;
	bool destroys_itself;
};

static void on_released(void *arg)
{
	check_equal(((struct alarm *)arg)->releases++, 0);
}

static void on_fire(void *arg)
{
	struct alarm *alarm = arg;

	callback_begin(alarm->connection);
	check(!alarm->releases && !alarm->node->stopped);
	alarm->fires++;
	alarm->fired_at = stage_now();
	if (alarm->destroys_itself)
		rmsg_timer_destroy(alarm->timer, on_released);
	check(!alarm->releases);
	callback_end();
}

static void make(struct alarm *alarm, struct node *node, struct rmsg_connection *connection)
{
	*alarm = (struct alarm){ .node = node, .connection = connection };
	node_enter(node);
	if (connection)
		check_ok(rmsg_timer_create_on(connection, on_fire, alarm, &alarm->timer));
	else
		check_ok(rmsg_timer_create(node->context, on_fire, alarm, &alarm->timer));
	node_leave();
}

static uint64_t start(struct alarm *alarm, uint64_t delay, uint64_t period)
{
	as(alarm->node, check_ok(rmsg_timer_start(alarm->timer, delay, period)));
	return stage_now();
}

static void destroy(struct alarm *alarm)
{
	as(alarm->node, rmsg_timer_destroy(alarm->timer, on_released));
	await(alarm->releases);
}

static void timers_fire_once_and_never_early(void)
{
	struct alarm alarm;
	uint64_t started;

	make(&alarm, start_client(LOSSY, NULL), NULL);
	check(!rmsg_timer_cancel(alarm.timer));
	start(&alarm, DELAY, 0);
	linger();
	started = start(&alarm, 2 * DELAY, 0);
	await_timeout(2 * DELAY, alarm.fires);
	check_at_least(alarm.fired_at - started, 2 * DELAY);
	check(!rmsg_timer_cancel(alarm.timer));
	start(&alarm, UINT64_MAX, UINT64_MAX);
	pass_time(3 * DELAY);
	check_equal(alarm.fires, 1);
	start(&alarm, 0, 0);
	await(alarm.fires == 2);
	destroy(&alarm);
}

static void timers_repeat_and_skip_what_they_missed(void)
{
	struct alarm alarm;
	uint64_t started;

	make(&alarm, start_client(LOSSY, NULL), NULL);
	started = start(&alarm, 0, DELAY);
	await_timeout(3 * DELAY, alarm.fires == 4);
	check_at_least(alarm.fired_at - started, 3 * DELAY);
	node_hold(alarm.node);
	pass_time(10 * DELAY);
	node_release(alarm.node);
	await(alarm.fires > 4);
	linger();
	check_equal(alarm.fires, 5);
	alarm.destroys_itself = true;
	pass_time(3 * DELAY);
	check(alarm.fires == 6 && alarm.releases);
}

/* Once before the worker has seen the start, and once when the timer is overdue. */
static void timers_that_are_cancelled_do_not_fire(void)
{
	struct alarm alarm;

	make(&alarm, start_client(LOSSY, NULL), NULL);
	start(&alarm, 0, 0);
	check(rmsg_timer_cancel(alarm.timer));
	linger();
	start(&alarm, DELAY, DELAY);
	linger();
	node_hold(alarm.node);
	pass_time(2 * DELAY);
	check(rmsg_timer_cancel(alarm.timer));
	check(!rmsg_timer_cancel(alarm.timer));
	node_release(alarm.node);
	pass_time(2 * DELAY);
	start(&alarm, 0, 0);
	destroy(&alarm);
	linger();
	check_equal(alarm.fires, 0);
}

static void timers_on_a_connection_end_with_it(void)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct rmsg_timer *other;
	struct alarm alarm;

	check(!strcmp(rmsg_connection_peer_name(pair.out->connection), "osd.0"));
	check(!strcmp(rmsg_connection_peer_name(pair.back->connection), "client.1"));
	make(&alarm, pair.client, pair.out->connection);
	start(&alarm, 0, MS);
	await(alarm.fires > 2);
	stream_call(pair.out, rmsg_connection_close);
	await(pair.client->closes);
	linger();
	check_equal(rmsg_timer_start(alarm.timer, 0, 0), -ENOTCONN);
	check_equal(rmsg_timer_create_on(alarm.connection, on_fire, NULL, &other), -ENOTCONN);
	destroy(&alarm);
}

static void timers_outlive_their_context(void)
{
	const struct pair pair = start_pair(LOSSY, NULL);
	struct alarm alarms[3];

	for (size_t i = 0; i < ARRAY_SIZE(alarms); i++) {
		make(&alarms[i], pair.client, i == 2 ? pair.out->connection : NULL);
		start(&alarms[i], i ? DELAY : 0, MS);
	}
	await(alarms[0].fires);
	node_stop(pair.client);
	for (size_t i = 0; i < ARRAY_SIZE(alarms); i++) {
		check_equal(rmsg_timer_start(alarms[i].timer, 0, 0),
			    i == 2 ? -ENOTCONN : -ESHUTDOWN);
		check(rmsg_timer_cancel(alarms[i].timer));
		as(pair.client, rmsg_timer_destroy(alarms[i].timer, on_released));
		check_equal(alarms[i].releases, 1);
	}
}

static int refusal;

static void call_again(void *arg)
{
	struct alarm *alarm = arg;

	on_fire(alarm);
	refusal = rmsg_context_call(alarm->node->context, call_again, alarm);
}

static void calls_run_until_the_context_stops(void)
{
	struct alarm alarm = { .node = start_client(LOSSY, NULL) };
	unsigned int fires;

	check_equal(rmsg_context_call(alarm.node->context, NULL, NULL), -EINVAL);
	as(alarm.node, check_ok(rmsg_context_call(alarm.node->context, call_again, &alarm)));
	await(alarm.fires > 2);
	fires = alarm.fires;
	node_stop(alarm.node);
	check_equal(alarm.fires, fires + 1);
	check_equal(refusal, -ESHUTDOWN);
}

const struct scenario timer_scenarios[] = {
	SCENARIO(timers_fire_once_and_never_early),
	SCENARIO(timers_repeat_and_skip_what_they_missed),
	SCENARIO(timers_that_are_cancelled_do_not_fire),
	SCENARIO(timers_on_a_connection_end_with_it),
	SCENARIO(timers_outlive_their_context),
	SCENARIO(calls_run_until_the_context_stops),
	{ 0 },
};
