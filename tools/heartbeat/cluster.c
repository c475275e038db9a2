/* Supervises a local cluster: follows its daemons' events and exits, and judges the run. */
#include "heartbeat/cluster.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define TICK_SECONDS 0.25
/* A killed process closes its sockets, and so can be marked down, before it can be reaped. */
#define SUSPECT_SECONDS 2.0
/* How long the daemons get to end on SIGTERM. */
#define STOP_SECONDS 10.0

static const char *text_at(const json_t *event, const char *key)
{
	const char *text = json_string_value(json_object_get(event, key));

	return text ? text : "";
}

static json_int_t number_at(const json_t *event, const char *key)
{
	return json_integer_value(json_object_get(event, key));
}

int cluster_count_up(const struct cluster *cluster)
{
	int up = 0;

	for (int id = 0; id < cluster->plan->osds; id++)
		up += cluster->members[id].up;
	return up;
}

const char *cluster_transport(const struct cluster *cluster)
{
	if (cluster->transport[0])
		return cluster->transport;
	return cluster->mon_transport[0] ? cluster->mon_transport : NULL;
}

static void abandon(struct cluster *cluster, int status)
{
	if (status > cluster->exit_status)
		cluster->exit_status = status;
	if (status && !cluster->stopping)
		event_base_loopbreak(cluster->daemon.base);
}

static void count_false_down(struct member *member)
{
	member->suspect_until = 0;
	member->cluster->false_downs++;
	view_say(member->cluster, false, "%s was marked down while it was running", member->name);
}

static void take_down(struct member *member, const json_t *event)
{
	struct cluster *cluster = member->cluster;
	double now = monotonic_seconds();
	bool was_stopped = member->stopped || (member->continued_at > 0 &&
					       now - member->continued_at < cluster->grace);

	member->up = false;
	view_say(cluster, false, "%s down: %s", member->name, text_at(event, "reason"));
	if (number_at(event, "pid") != member->child.pid || was_stopped ||
	    !strcmp(text_at(event, "cause"), "shutdown"))
		return;
	if (member->suspect_until > 0)
		count_false_down(member);
	member->suspect_until = now + SUSPECT_SECONDS;
}

static void take_mon_event(struct cluster *cluster, const char *name, const json_t *event)
{
	json_int_t id = number_at(event, "osd");
	struct member *osd = id >= 0 && id < cluster->plan->osds ? &cluster->members[id] : NULL;

	if (!strcmp(name, "started") && !cluster->mon_addresses[0]) {
		snprintf(cluster->mon_addresses, sizeof(cluster->mon_addresses), "%s",
			 text_at(event, "addresses"));
		view_say(cluster, false, "%s listens on %s", cluster->mon->name,
			 cluster->mon_addresses);
		for (int i = 0; i < cluster->plan->osds && !cluster->exit_status; i++)
			abandon(cluster, launch(cluster, &cluster->members[i]));
	} else if (osd && !strcmp(name, "osd_up")) {
		if (osd->suspect_until > 0 && number_at(event, "pid") == osd->child.pid)
			count_false_down(osd);
		osd->up = osd->was_up = true;
		view_say(cluster, false, "%s up: %s; front %s, back %s", osd->name,
			 text_at(event, "reason"), text_at(event, "front"), text_at(event, "back"));
	} else if (osd && !strcmp(name, "osd_down")) {
		take_down(osd, event);
	}
}

static void note_transport(char seen[32], const char *transport)
{
	if (transport[0])
		snprintf(seen, 32, "%s",
			 seen[0] && strcmp(seen, transport) != 0 ? "mixed" : transport);
}

static void take_osd_event(struct member *member, const char *name, const json_t *event)
{
	struct cluster *cluster = member->cluster;
	long long peer = number_at(event, "peer");

	if (!strcmp(name, "status")) {
		json_decref(member->peers);
		member->peers = json_incref(json_object_get(event, "peers"));
	} else if (!strcmp(name, "link_up")) {
		note_transport(cluster->transport, text_at(event, "transport"));
	} else if (!strcmp(name, "mon_link_up")) {
		note_transport(cluster->mon_transport, text_at(event, "transport"));
	} else if (!strcmp(name, "failure_reported")) {
		view_say(cluster, false, "%s reports osd.%lld: %s", member->name, peer,
			 text_at(event, "reason"));
	} else if (!strcmp(name, "failure_withdrawn")) {
		view_say(cluster, false, "%s withdraws its report of osd.%lld", member->name, peer);
	}
}

static void relay_log(struct member *member, const char *line)
{
	/* As the daemons leave, each warns that it has lost its links to the others. */
	if (member->cluster->stopping &&
	    (strstr(line, "link failed") || strstr(line, "cannot connect")))
		return;
	/* The view shows the links, whose number grows with the square of the OSDs'. */
	if (strstr(line, " notice: ") && (strstr(line, ": open over ") || strstr(line, "closed: ")))
		return;
	/* The daemons share a configuration, so the monitor speaks for all. */
	if (strstr(line, " notice: links are ") && strncmp(member->name, "mon", 3) != 0)
		return;
	view_say(member->cluster, true, "%s: %s", member->name, line);
}

static void on_line(struct child *child, bool is_stderr, const char *line)
{
	struct member *member = (struct member *)child;
	struct cluster *cluster = member->cluster;
	json_t *event = is_stderr ? NULL : json_loads(line, 0, NULL);

	if (!event) {
		relay_log(member, line);
		return;
	}
	if (cluster->events) {
		fprintf(cluster->events, "%s\n", line);
		fflush(cluster->events);
	}
	if (!cluster->stopping && member == cluster->mon)
		take_mon_event(cluster, text_at(event, "event"), event);
	else if (!cluster->stopping)
		take_osd_event(member, text_at(event, "event"), event);
	json_decref(event);
}

static bool ended_by_request(int status)
{
	int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

	return !status || number == SIGKILL || number == SIGTERM || number == SIGINT ||
	       number == SIGHUP;
}

static void take_exit(struct member *member, int status)
{
	struct cluster *cluster = member->cluster;
	bool requested = ended_by_request(status);

	child_finish(&member->child);
	member->stopped = false;
	member->continued_at = member->suspect_until = 0;
	json_decref(member->peers);
	member->peers = NULL;
	if (cluster->stopping && requested)
		return;
	if (WIFSIGNALED(status))
		view_say(cluster, false, "%s ended on signal %d (%s)", member->name,
			 WTERMSIG(status), strsignal(WTERMSIG(status)));
	else
		view_say(cluster, false, "%s exited with status %d", member->name,
			 WEXITSTATUS(status));
	if (!requested)
		abandon(cluster, WIFEXITED(status) && WEXITSTATUS(status) == CLI_USAGE ?
					 CLI_USAGE :
					 CLI_FAILED);
	else if (cluster->plan->restart_after >= 0)
		member->restart_at = monotonic_seconds() + cluster->plan->restart_after;
	else if (member == cluster->mon)
		abandon(cluster, CLI_FAILED);
}

static void reap(struct cluster *cluster)
{
	for (struct member *member = cluster->members; member <= cluster->mon; member++) {
		int status;

		if (!member->child.pid ||
		    waitpid(member->child.pid, &status, WNOHANG | WUNTRACED | WCONTINUED) <= 0)
			continue;
		if (!WIFSTOPPED(status) && !WIFCONTINUED(status)) {
			take_exit(member, status);
			continue;
		}
		member->stopped = WIFSTOPPED(status);
		member->continued_at = monotonic_seconds();
		if (!cluster->stopping)
			view_say(cluster, false, "%s %s", member->name,
				 member->stopped ? "stopped" : "continued");
	}
}

static void on_child_signal(evutil_socket_t number, short what, void *arg)
{
	(void)number, (void)what;
	reap(arg);
}

static void on_tick(evutil_socket_t fd, short what, void *arg)
{
	struct cluster *cluster = arg;
	double now = monotonic_seconds(), seconds = cluster->plan->seconds;
	double left = seconds > 0 ? cluster->began + seconds - now : INFINITY;
	bool undecided = false;

	(void)fd, (void)what;
	if (cluster->stopping)
		return;
	reap(cluster);
	for (struct member *member = cluster->members; member <= cluster->mon; member++) {
		if (member->suspect_until > 0 && now >= member->suspect_until)
			count_false_down(member);
		undecided |= member->suspect_until > 0;
		if (member->restart_at > 0 && now >= member->restart_at) {
			member->restart_at = 0;
			abandon(cluster, launch(cluster, member));
		}
	}
	view_draw(cluster, now);
	if (left <= 0 && (!undecided || left < -SUSPECT_SECONDS))
		event_base_loopbreak(cluster->daemon.base);
	timer_set(cluster->tick, left > 0 ? fmin(left, TICK_SECONDS) : TICK_SECONDS);
}

static bool signal_members(struct member *first, const struct member *last, int number)
{
	bool any = false;

	for (; first <= last; first++)
		if (first->child.pid) {
			kill(first->child.pid, number);
			any = true;
		}
	return any;
}

static void stop_members(struct cluster *cluster, struct member *first, struct member *last)
{
	double deadline = monotonic_seconds() + STOP_SECONDS;

	/* A SIGCONT that came second could undo the stop that a leak checker awaits at exit. */
	signal_members(first, last, SIGCONT);
	signal_members(first, last, SIGTERM);
	while (signal_members(first, last, 0)) {
		if (monotonic_seconds() > deadline) {
			abandon(cluster,
				cli_fail(CLI_FAILED, "killing daemons that outlived SIGTERM"));
			signal_members(first, last, SIGKILL);
			deadline = INFINITY;
		}
		timer_set(cluster->tick, TICK_SECONDS);
		event_base_loop(cluster->daemon.base, EVLOOP_ONCE);
		reap(cluster);
	}
}

static void conclude(struct cluster *cluster)
{
	const char *transport = cluster_transport(cluster);
	int osds = cluster->plan->osds, up = cluster_count_up(cluster);
	bool explained = cluster->exit_status;

	for (int id = 0; id < osds && !explained; id++)
		if (!cluster->members[id].was_up)
			abandon(cluster, cli_fail(CLI_FAILED, "osd.%d never came up", id));
	if (cluster->false_downs)
		abandon(cluster, CLI_FAILED);
	if (cluster->daemon.json)
		abandon(cluster, cli_print_json(json_pack("{si si si ss?}", "osds", osds, "up", up,
							  "false_downs", cluster->false_downs,
							  "transport", transport)));
	else
		printf("%d of %d OSDs up, %d false downs, transport %s\n", up, osds,
		       cluster->false_downs, transport ? transport : "none");
}

static void run(struct cluster *cluster)
{
	cluster->began = monotonic_seconds();
	view_open(cluster);
	cluster->exit_status = launch(cluster, cluster->mon);
	timer_set(cluster->tick, 0);
	if (!cluster->exit_status)
		event_base_dispatch(cluster->daemon.base);
	cluster->stopping = true;
	reap(cluster);
	for (struct member *member = cluster->members; member < cluster->mon; member++)
		if (member->suspect_until > 0)
			count_false_down(member);
	view_close(cluster);
	/* The monitor goes first, so that it marks nobody down for leaving. */
	stop_members(cluster, cluster->mon, cluster->mon);
	stop_members(cluster, cluster->members, cluster->mon);
	conclude(cluster);
}

static int name_members(struct cluster *cluster)
{
	for (int id = 0; id <= cluster->plan->osds; id++) {
		struct member *member = &cluster->members[id];
		struct rmsg_conf *conf;
		int status;

		*member = (struct member){ .child.line = on_line,
					   .cluster = cluster,
					   .name = "mon.a",
					   .id = member == cluster->mon ? -1 : id };
		if (member != cluster->mon)
			snprintf(member->name, sizeof(member->name), "osd.%d", id);
		status = launch_conf(cluster, member, &conf);
		if (status)
			return status;
		if (member != cluster->mon)
			cluster->grace =
				fmax(cluster->grace, option_real(conf, "osd_heartbeat_grace"));
		rmsg_conf_destroy(conf);
	}
	return CLI_OK;
}

static int prepare(struct cluster *cluster)
{
	const char *path = cluster->plan->events_path;
	struct event_base *base = cluster->daemon.base;

	cluster->members = calloc((size_t)cluster->plan->osds + 1, sizeof(*cluster->members));
	cluster->tick = evtimer_new(base, on_tick, cluster);
	cluster->child_signal = evsignal_new(base, SIGCHLD, on_child_signal, cluster);
	if (!cluster->members || !cluster->tick || !cluster->child_signal ||
	    event_add(cluster->child_signal, NULL))
		return daemon_out_of_memory();
	cluster->mon = &cluster->members[cluster->plan->osds];
	cluster->events = path ? fopen(path, "ae") : NULL;
	if (path && !cluster->events)
		return cli_fail(CLI_USAGE, "cannot open --events %s: %s", path, strerror(errno));
	return name_members(cluster);
}

int cluster_run(const struct cli *cli, const struct cluster_plan *plan)
{
	struct cluster cluster = { .cli = cli, .plan = plan };
	int status = daemon_open(&cluster.daemon, cli->json);

	if (!status)
		status = prepare(&cluster);
	if (!status) {
		run(&cluster);
		status = cluster.exit_status;
	}
	if (cluster.events && (ferror(cluster.events) | fclose(cluster.events)))
		status = cli_fail(CLI_FAILED, "cannot write --events %s", plan->events_path);
	event_dispose(cluster.tick);
	event_dispose(cluster.child_signal);
	free(cluster.members);
	daemon_close(&cluster.daemon);
	return status;
}
