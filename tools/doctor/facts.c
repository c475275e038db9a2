/* Looking facts up. */
#include "doctor/facts.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* The kernel's limit on stacked interfaces. It also ends a loop in a damaged tree. */
#define DEPTH_MAX 8

void facts_free(struct facts *facts)
{
	json_decref(facts->texts);
	json_decref(facts->devices);
	json_decref(facts->interfaces);
	rmsg_inventory_destroy(facts->inventory);
}

void fact_set(struct facts *facts, const char *text, const char *path, ...)
{
	char key[FACT_PATH_MAX];
	va_list args;

	va_start(args, path);
	vsnprintf(key, sizeof(key), path, args);
	va_end(args);
	json_object_set_new(facts->texts, key, cli_json_string(text));
}

const char *fact(const struct facts *facts, const char *path, ...)
{
	char key[FACT_PATH_MAX];
	va_list args;

	va_start(args, path);
	vsnprintf(key, sizeof(key), path, args);
	va_end(args);
	return json_string_value(json_object_get(facts->texts, key));
}

double number_in(const char *text)
{
	char *end = NULL;
	double number = text ? strtod(text, &end) : NAN;

	return end == text || !isfinite(number) ? NAN : number;
}

const char *text_after(const char *text, const char *label)
{
	const char *at = text ? strstr(text, label) : NULL;

	if (!at)
		return NULL;
	at += strlen(label);
	return at + strspn(at, " \t");
}

const char *member(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

json_t *interface_named(const struct facts *facts, const char *name)
{
	json_t *interface;
	size_t i;

	json_array_foreach(facts->interfaces, i, interface)
		if (!strcmp(member(interface, "name"), name))
			return interface;
	return NULL;
}

/* The first whose `key` has that value, preferring one that is up. */
static json_t *interface_with(const struct facts *facts, const char *key, const json_t *value)
{
	json_t *interface, *found = NULL;
	size_t i;

	json_array_foreach(facts->interfaces, i, interface) {
		if (!json_equal(json_object_get(interface, key), value))
			continue;
		if (json_is_true(json_object_get(interface, "up")))
			return interface;
		found = found ? found : interface;
	}
	return found;
}

json_t *interface_beneath(const struct facts *facts, const json_t *interface)
{
	if (!strcmp(member(interface, "kind"), "bond"))
		return interface_with(facts, "master", json_object_get(interface, "ifindex"));
	return interface_with(facts, "ifindex", json_object_get(interface, "parent"));
}

/* Goes down to the bottom of a stack, or to a bond, where it forks. */
static json_t *descend(const struct facts *facts, json_t *interface)
{
	for (int depth = 0; depth < DEPTH_MAX && interface_beneath(facts, interface) &&
			    strcmp(member(interface, "kind"), "bond") != 0;
	     depth++)
		interface = interface_beneath(facts, interface);
	return interface;
}

size_t interface_hardware(const struct facts *facts, json_t *interface, json_t *found[MEMBERS_MAX])
{
	json_t *queue[MEMBERS_MAX] = { descend(facts, interface) }, *other;
	size_t queued = 1, count = 0, i;

	for (size_t at = 0; at < queued; at++) {
		const json_t *index = json_object_get(queue[at], "ifindex");
		bool is_bond = !strcmp(member(queue[at], "kind"), "bond");
		size_t before = queued;

		json_array_foreach(facts->interfaces, i, other)
			if (is_bond && queued < MEMBERS_MAX &&
			    json_equal(json_object_get(other, "master"), index))
				queue[queued++] = descend(facts, other);
		if (queued == before)
			found[count++] = queue[at];
	}
	return count;
}

bool kind_is_known(const struct facts *facts, const char *interface)
{
	return !facts->sysfs_only || fact(facts, "sys/class/net/%s/uevent", interface) ||
	       fact(facts, "proc/net/vlan/%s", interface);
}

bool version_is_known(const struct facts *facts, const struct rmsg_gid_info *gid)
{
	return !facts->sysfs_only || !gid->roce_version ||
	       text_after(fact(facts, DEVICES "/%s/ports/%u/gid_attrs/types/%u", gid->device,
			       gid->port, gid->index),
			  "RoCE v");
}
