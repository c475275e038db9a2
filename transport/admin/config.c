/* Reading and changing the options of a running context. */
#include "common/error.h"
#include "transport/admin/command.h"
#include "transport/messenger/connection.h"

/* Under the lock. */
static const struct rmsg_conf *in_force(const struct rmsg_context *context)
{
	return context->admin.conf ? context->admin.conf : context->runtime.conf;
}

/* Sets `*name` to the option's own spelling. */
static int find(const char **name, struct rmsg_error *error)
{
	struct rmsg_conf_option option = { .size = sizeof(option) };
	int code = rmsg_conf_describe(*name, &option, error);

	if (!code)
		*name = option.name;
	return code;
}

static int check_live(const char *name, struct rmsg_error *error)
{
	for (const char *const *live = settings_live; *live; live++)
		if (!strcmp(*live, name))
			return 0;
	error_write(error,
		    "%s needs a restart: set it in the configuration file. These can change while "
		    "running",
		    name);
	for (const char *const *live = settings_live; *live; live++)
		error_append(error, "%s %s", live == settings_live ? ":" : ",", *live);
	return -EPERM;
}

static int change(struct rmsg_context *context, const char *name, const char *value,
		  struct rmsg_error *error)
{
	struct rmsg_conf *changed;
	int64_t debug = 0;
	int code;

	if (rmsg_conf_copy(in_force(context), &changed))
		return error_set(error, -ENOMEM, "out of memory");
	code = rmsg_conf_set(changed, name, value, error);
	if (!code)
		code = rmsg_conf_check(changed, NULL, NULL, error);
	if (code) {
		rmsg_conf_destroy(changed);
		return code;
	}
	rmsg_conf_destroy(context->admin.conf);
	context->admin.conf = changed;
	settings_update(&context->runtime.settings, changed);
	rmsg_conf_get_integer(changed, "debug_ms", &debug);
	context->runtime.log.debug = debug > 0;
	return 0;
}

static void retime(void *arg, struct rmsg_connection *connection)
{
	(void)arg;
	connection_try_signal(connection, SIGNAL_RETIME);
}

int rmsg_context_set_option(struct rmsg_context *context, const char *option, const char *value,
			    struct rmsg_error *error)
{
	int code = context_check_fork(context, error);

	if (!code)
		code = find(&option, error);
	if (!code)
		code = check_live(option, error);
	if (code)
		return code;
	pthread_mutex_lock(&context->admin.lock);
	code = change(context, option, value, error);
	pthread_mutex_unlock(&context->admin.lock);
	if (code)
		return code;
	rmsg_log(context, RMSG_LOG_NOTICE, "%s is now %s", option, value);
	for (struct rmsg_messenger *at = context->messengers; at; at = at->next)
		peers_each(&at->peers, retime, NULL);
	return 0;
}

/* As in Ceph, every value is a string. `only` may be NULL. */
static json_t *values(struct rmsg_context *context, const char *only)
{
	json_t *all = json_object();
	const char *name;

	pthread_mutex_lock(&context->admin.lock);
	for (size_t i = 0; (name = rmsg_conf_option_name(i)); i++)
		if (!only || !strcmp(only, name))
			all = admin_with(all, name,
					 admin_string(rmsg_conf_get(in_force(context), name)));
	pthread_mutex_unlock(&context->admin.lock);
	return all;
}

int admin_config_show(void *arg, const char *const *args, FILE *reply, struct rmsg_error *error)
{
	const struct rmsg_context *context = arg;
	json_t *name = admin_string(rmsg_conf_entity(context->runtime.conf));

	(void)args;
	return admin_reply(reply, admin_with(values(arg, NULL), "name", name), error);
}

int admin_config_get(void *arg, const char *const *args, FILE *reply, struct rmsg_error *error)
{
	const char *name = args[0];
	int code = find(&name, error);

	return code ? code : admin_reply(reply, values(arg, name), error);
}

int admin_config_set(void *arg, const char *const *args, FILE *reply, struct rmsg_error *error)
{
	const char *name = args[0];
	int code = find(&name, error);

	if (!code)
		code = rmsg_context_set_option(arg, name, args[1], error);
	if (code)
		return code;
	return admin_reply(reply, admin_with(values(arg, name), "success", json_string("")), error);
}
