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

json_t *interface_physical(const struct facts *facts, json_t *interface)
{
	for (int depth = 0; depth < DEPTH_MAX && interface_beneath(facts, interface); depth++)
		interface = interface_beneath(facts, interface);
	return interface;
}
