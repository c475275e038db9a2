/* An OSD's outgoing connections, and the events that follow their links. */
#include "heartbeat/osd.h"

void osd_event(const struct osd *osd, const char *name, json_t *fields)
{
	daemon_event(&osd->daemon, name,
		     object_with(json_pack("{si}", "osd", osd->self.id), fields));
}

static json_t *link_json(struct link_label label, const struct rmsg_connection_status *status)
{
	json_t *fields = label.peer < 0 ? json_object() :
					  json_pack("{si ss}", "peer", label.peer, "network",
						    network_name(label.network));

	return object_with(fields, path_json(status));
}

void link_opened(const struct osd *osd, struct link *link, struct link_label label)
{
	struct rmsg_connection_status status;

	status_read(link->connection, &status);
	if (link->up && link->reconnects == status.reconnects)
		return;
	link->up = true;
	link->reconnects = status.reconnects;
	link->said = RMSG_CAUSE_NONE;
	osd_event(osd, label.peer < 0 ? "mon_link_up" : "link_up", link_json(label, &status));
}

bool link_failed(const struct osd *osd, struct link *link, struct link_label label,
		 enum rmsg_cause cause, const char *detail)
{
	struct rmsg_connection_status status;
	bool open;

	status_read(link->connection, &status);
	open = status.state == RMSG_STATE_OPEN;
	/* What failed was an attempt at a better path, beside the link in use. */
	if (open && link->up && link->reconnects == status.reconnects)
		return false;
	if (link->up || link->said != cause)
		osd_event(osd, label.peer < 0 ? "mon_link_down" : "link_down",
			  object_with(link_json(label, &status),
				      json_pack("{ss so sb}", "cause", rmsg_cause_name(cause),
						"detail", cli_json_string(detail), "was_up",
						link->up)));
	link->up = false;
	link->said = cause;
	return !open;
}

void link_dial(const struct osd *osd, struct link *link, enum network network,
	       struct rmsg_peer *target)
{
	struct rmsg_error error = { "" };

	target->size = sizeof(*target);
	if (!rmsg_connect(osd->messengers[network], target, &link->connection, &error))
		return;
	link->connection = NULL;
	if (link->said != RMSG_CAUSE_NO_RESOURCES)
		rmsg_log(osd->daemon.context, RMSG_LOG_ERROR, "cannot dial %s: %s", target->name,
			 error.text);
	link->said = RMSG_CAUSE_NO_RESOURCES;
}

bool link_is_open(const struct link *link)
{
	struct rmsg_connection_status status;

	if (!link->connection)
		return false;
	status_read(link->connection, &status);
	return status.state == RMSG_STATE_OPEN;
}

void link_drop(struct link *link)
{
	if (link->connection)
		rmsg_connection_mark_down(link->connection);
	rmsg_connection_release(link->connection);
	*link = (struct link){ 0 };
}
