rmsg(1)

# NAME

rmsg - run, measure and diagnose a Ceph-style messenger over RDMA

# SYNOPSIS

*rmsg* _SUBCOMMAND_ [_FLAGS_]

# DESCRIPTION

*rmsg* shows which RDMA device and GID a configuration selects, checks a host,
measures a connection, and runs a cluster of heartbeat daemons. It is built on
*librmsg*(7), and reads Ceph's configuration files.

Results go to standard output; logs and progress go to standard error. With
*--json* the result is one JSON document, and a daemon prints one event a line.
SIGINT and SIGTERM end a server or a daemon cleanly. An address is _HOST_:_PORT_
or [_V6_]:_PORT_.

# COMMON FLAGS

@flags@

# SUBCOMMANDS

@subcommands@

# EXIT STATUS

*0*
	Success.

*1*
	The job or the check failed.

*2*
	Bad usage or configuration.

# ENVIRONMENT

*CEPH_CONF*
	The configuration file, unless *-c* names one.

*CEPH_ARGS*
	Flags that beat the file, and that the command line beats.

# SEE ALSO

*rmsg.conf*(5), *librmsg*(7), *rdma*(8), *ibv_devinfo*(1)
