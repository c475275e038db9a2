/* What changed between two inventories, in words. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/util.h"
#include "gid/model.h"

struct changes {
	const struct rmsg_inventory *before;
	const struct rmsg_inventory *after;
	rmsg_log_fn report;
	void *arg;
	size_t count;
};

PRINTF(2, 3) static void tell(struct changes *changes, const char *format, ...)
{
	char line[2 * GID_ROW_TEXT_MAX];
	va_list args;

	changes->count++;
	if (!changes->report)
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	changes->report(changes->arg, RMSG_LOG_NOTICE, line);
}

/* The same GID on the port; at the same index if it is there more than once. */
static const struct gid_row *find_same(const struct rmsg_inventory *inventory,
				       const struct gid_port *port, const struct gid_row *row)
{
	const struct gid_row *found = NULL;

	for (size_t i = 0; i < port->row_count; i++) {
		const struct gid_row *other = &inventory->rows[port->first_row + i];

		if (ip_equal(&other->gid, &row->gid) && other->fabric == row->fabric &&
		    other->interface == row->interface && (!found || other->index == row->index))
			found = other;
	}
	return found;
}

static void compare_rows(struct changes *changes, const struct gid_port *was,
			 const struct gid_port *is)
{
	char text[GID_ROW_TEXT_MAX];

	for (size_t i = 0; i < was->row_count; i++) {
		const struct gid_row *row = &changes->before->rows[was->first_row + i];
		const struct gid_row *now = find_same(changes->after, is, row);

		if (!now)
			tell(changes, "GID removed: %s", gid_format_row(row, text));
		else if (now->index != row->index)
			tell(changes, "GID moved from index %u: %s", row->index,
			     gid_format_row(now, text));
	}
	for (size_t i = 0; i < is->row_count; i++) {
		const struct gid_row *row = &changes->after->rows[is->first_row + i];

		if (!find_same(changes->before, was, row))
			tell(changes, "GID added: %s", gid_format_row(row, text));
	}
}

static void compare_port(struct changes *changes, const struct gid_port *is)
{
	const char *device = changes->after->devices[is->device].name;
	const struct gid_port *was = gid_find_port(changes->before, device, is->number);

	/* Ports come and go only with their device, which has its own line. */
	if (!was)
		return;
	if (was->state != is->state)
		tell(changes, "port %s:%u is now %s (was %s)", device, is->number,
		     gid_state_name(is->state), gid_state_name(was->state));
	if (was->lid != is->lid)
		tell(changes, "port %s:%u now has LID 0x%04x (was 0x%04x)", device, is->number,
		     is->lid, was->lid);
	if (was->mtu != is->mtu)
		tell(changes, "port %s:%u now has MTU %u (was %u)", device, is->number, is->mtu,
		     was->mtu);
	compare_rows(changes, was, is);
}

static void compare_device(struct changes *changes, const struct gid_device *is)
{
	const struct gid_device *was = gid_find_device(changes->before, is->name);

	if (!was)
		tell(changes, "device %s was added", is->name);
	else if (was->guid != is->guid)
		tell(changes, "device %s has a new node GUID", is->name);
	if (is->error && (!was || was->error != is->error))
		tell(changes, "device %s cannot be opened: %s", is->name, strerror(-is->error));
	else if (!is->error && was && was->error)
		tell(changes, "device %s can be opened again", is->name);
}

size_t gid_inventory_compare(const struct rmsg_inventory *before,
			     const struct rmsg_inventory *after, rmsg_log_fn report, void *arg)
{
	struct changes changes = { before, after, report, arg, 0 };

	for (size_t i = 0; i < before->device_count; i++)
		if (!gid_find_device(after, before->devices[i].name))
			tell(&changes, "device %s was removed", before->devices[i].name);
	for (size_t i = 0; i < after->device_count; i++)
		compare_device(&changes, &after->devices[i]);
	for (size_t i = 0; i < after->port_count; i++)
		compare_port(&changes, &after->ports[i]);
	return changes.count;
}
