/* The OSD daemon: start-up, the clock that drives it, and shutdown. */
#include "heartbeat/osd.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "heartbeat/address.h"
#include "heartbeat/harness.h"

#define GOODBYE_SECONDS 1.0
#define MIN_REPORT_INTERVAL 0.1

/* The loop wakes at least this often, so a longer gap means that the process did not run. */
static double tick_seconds(const struct osd *osd)
{
	return fmin(0.25, osd->rules.grace / 8);
}

static double wake_up(struct osd *osd)
{
	double now = monotonic_seconds(), lost = now - osd->awake_at - tick_seconds(osd);

	osd->awake_at = now;
	if (lost > tick_seconds(osd))
		peers_excuse(osd, lost, now);
	if (lost > osd->rules.grace / 2) {
		osd->stalled = true;
		osd_event(osd, "stalled", json_pack("{so}", "seconds", figure_json(lost)));
	}
	return now;
}

static unsigned int random_tenths(void)
{
	unsigned int value;

	return getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value) ? value % 10 : 5;
}

static json_t *status_json(const struct osd *osd, double now)
{
	return json_pack("{sb sI so}", "up", osd->self.up, "epoch", (json_int_t)osd->map.epoch,
			 "peers", peers_status(osd, now));
}

static void step(void *arg)
{
	struct osd *osd = arg;
	double now, next;

	if (osd->leaving)
		return;
	now = wake_up(osd);
	if (now >= osd->next_round) {
		peers_begin_round(osd, now);
		osd->next_round = now + round_wait(osd->rules.interval, random_tenths());
	}
	if (now >= osd->next_status) {
		osd_event(osd, "status", status_json(osd, now));
		osd->next_status = now + osd->status_interval;
	}
	pings_publish(osd, now);
	next = peers_judge(osd, now);
	next = fmin(next, mon_step(osd, now));
	next = fmin(next, fmin(osd->next_round, osd->next_status));
	timer_set(osd->timer, fmin(next - now, tick_seconds(osd)));
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
	struct osd *osd = arg;

	(void)fd, (void)what;
	if (osd->leaving)
		event_base_loopbreak(osd->daemon.base);
	step(osd);
}

static void take_note(void *arg, const struct note *note)
{
	struct osd *osd = arg;
	double now = wake_up(osd);

	if (note->connection == osd->mon.connection)
		mon_take_note(osd, note, now);
	else if (!osd->leaving)
		peers_take_note(osd, note, now);
}

static int read_identity(struct osd *osd, const struct rmsg_conf *conf)
{
	const char *list = rmsg_conf_get(conf, "mon_host"), *host = rmsg_conf_get(conf, "host");
	char address[RMSG_ADDRESSES_MAX];
	json_t *text;
	size_t len = 0;

	while (len < sizeof(osd->mon_addresses) && address_next_monitor(&list, address))
		len += (size_t)snprintf(osd->mon_addresses + len, sizeof(osd->mon_addresses) - len,
					"%s%s", len ? "," : "", address);
	if (len >= sizeof(osd->mon_addresses))
		return cli_fail(CLI_USAGE, "mon_host is over %d bytes long; list fewer addresses",
				RMSG_ADDRESSES_MAX - 1);
	if (host[0] || gethostname(osd->self.host, sizeof(osd->self.host) - 1))
		snprintf(osd->self.host, sizeof(osd->self.host), "%s", host);
	text = json_string(osd->self.host);
	json_decref(text);
	if (text && osd->self.host[0])
		return 0;
	return cli_fail(CLI_USAGE, "host is empty or not UTF-8; set it to this machine's name");
}

static int read_options(struct osd *osd, const struct rmsg_conf *conf)
{
	int64_t size = option_integer(conf, "osd_heartbeat_min_size");
	int64_t limit = option_integer(conf, "ms_max_message_size");

	if (size > limit)
		return cli_fail(CLI_USAGE,
				"osd_heartbeat_min_size is %lld, over ms_max_message_size of %lld; "
				"lower the first or raise the second",
				(long long)size, (long long)limit);
	osd->rules.interval = option_real(conf, "osd_heartbeat_interval");
	osd->rules.grace = option_real(conf, "osd_heartbeat_grace");
	rmsg_conf_get_bool(conf, "osd_fast_fail_on_connection_refused", &osd->rules.fast_fail);
	osd->min_peers = (size_t)option_integer(conf, "osd_heartbeat_min_peers");
	osd->min_reporters = (size_t)option_integer(conf, "mon_osd_min_down_reporters");
	osd->report_interval =
		fmax(option_real(conf, "osd_mon_report_interval"), MIN_REPORT_INTERVAL);
	/* Ceph gives this one in milliseconds. */
	osd->slow_after = option_real(conf, "mon_warn_on_slow_ping_time") / 1000;
	if (osd->slow_after <= 0)
		osd->slow_after =
			option_real(conf, "mon_warn_on_slow_ping_ratio") * osd->rules.grace;
	osd->padding_len = size > PING_SIZE ? (size_t)size - PING_SIZE : 0;
	osd->padding = calloc(1, osd->padding_len + 1);
	return osd->padding ? read_identity(osd, conf) : daemon_out_of_memory();
}

static int start_messenger(struct osd *osd, enum network network, const char *address)
{
	struct rmsg_dispatcher dispatcher = mailbox_dispatcher;
	struct rmsg_messenger_attr attr = {
		.size = sizeof(attr),
		.label = network_name(network),
		.network = network == FRONT ? RMSG_NETWORK_PUBLIC : RMSG_NETWORK_CLUSTER,
		.dispatcher = &dispatcher,
		.dispatcher_arg = &osd->mailbox.slots[network],
	};
	struct rmsg_messenger **messenger = &osd->messengers[network];
	struct rmsg_error error = { "" };
	int err;

	dispatcher.message = peers_on_message;
	err = rmsg_messenger_create(osd->daemon.context, &attr, messenger, &error);
	if (!err)
		err = rmsg_messenger_bind(*messenger, address, &error);
	if (!err)
		err = rmsg_messenger_start(*messenger, &error);
	if (err)
		return daemon_status(err, &error);
	osd->self.nonce[network] = rmsg_messenger_nonce(*messenger);
	snprintf(osd->self.addresses[network], RMSG_ADDRESSES_MAX, "%s",
		 rmsg_messenger_addresses(*messenger));
	return 0;
}

static int start_messengers(struct osd *osd, const struct rmsg_conf *conf)
{
	const char *front = osd->self.addresses[FRONT];
	char host[RMSG_ADDRESSES_MAX];
	int status = start_messenger(osd, FRONT, NULL);

	if (status)
		return status;
	/* As in Ceph, with no cluster network the public one serves twice. */
	if (option_empty(conf, "cluster_addr") && option_empty(conf, "cluster_network") &&
	    !address_is_wildcard(front))
		return start_messenger(osd, BACK, address_host(front, host));
	return start_messenger(osd, BACK, NULL);
}

static json_t *network_summary(const struct osd *osd, enum network network)
{
	return json_pack("{sI sI sI}", "pings", (json_int_t)osd->pings[network], "replies",
			 (json_int_t)osd->replies[network], "answered",
			 (json_int_t)osd->answered[network]);
}

static void run(struct osd *osd)
{
	osd_event(osd, "started",
		  json_pack("{si ss ss ss}", "pid", osd->self.pid, "host", osd->self.host, "front",
			    osd->self.addresses[FRONT], "back", osd->self.addresses[BACK]));
	osd->awake_at = monotonic_seconds();
	osd->next_status = osd->status_interval > 0 ? osd->awake_at : INFINITY;
	step(osd);
	event_base_dispatch(osd->daemon.base);
	osd_event(osd, "summary",
		  object_with(json_pack("{so so so}", "front", network_summary(osd, FRONT), "back",
					network_summary(osd, BACK), "counters",
					counters_json(osd->daemon.context)),
			      status_json(osd, monotonic_seconds())));
	if (mon_say_goodbye(osd)) {
		timer_set(osd->timer, GOODBYE_SECONDS);
		event_base_dispatch(osd->daemon.base);
	}
}

static int start(struct osd *osd, struct rmsg_conf *conf)
{
	int status = read_options(osd, conf);

	osd->timer = evtimer_new(osd->daemon.base, on_timer, osd);
	if (!status && !osd->timer)
		status = daemon_out_of_memory();
	/* A long backoff would eat the grace of a peer whose network is back. */
	if (!status && option_real(conf, "ms_initial_backoff") <= 1)
		status = option_default(conf, "ms_max_backoff", "1");
	if (!status)
		status = mailbox_open(&osd->mailbox, osd->daemon.base);
	if (!status)
		status = daemon_start_context(&osd->daemon, conf);
	if (!status)
		status = pings_offer(osd, conf);
	return status ? status : start_messengers(osd, conf);
}

int osd_run(struct rmsg_conf *conf, bool json, int id, double status_interval)
{
	struct osd osd = {
		.mailbox = { .take = take_note, .drained = step, .arg = &osd },
		.self = { .id = id, .pid = getpid() },
		.status_interval = status_interval,
		.ping_table.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	int status = daemon_open(&osd.daemon, json);

	if (!status)
		status = start(&osd, conf);
	if (!status)
		run(&osd);
	peers_clear(&osd);
	link_drop(&osd.mon);
	daemon_stop_context(&osd.daemon);
	pings_clear(&osd.ping_table);
	mailbox_close(&osd.mailbox);
	event_dispose(osd.timer);
	map_clear(&osd.map);
	free(osd.padding);
	daemon_close(&osd.daemon);
	return status ? status : osd.exit_status;
}
