/* What the transport needs of a configuration beyond <rmsg/conf.h>. */
#ifndef CONF_PID_H
#define CONF_PID_H

#include <rmsg/conf.h>

/* Gives $pid in an option's value this process's number. 0, -EINVAL or -ENOMEM. */
int conf_renew_pid(struct rmsg_conf *conf, const char *name, struct rmsg_error *error);

#endif
