librmsg(7)

# NAME

librmsg - asynchronous messages between named peers, over RDMA or TCP

# SYNOPSIS

```
#include <rmsg/rmsg.h>

cc daemon.c $(pkg-config --cflags --libs rmsg)
```

For the static library, ask pkg-config for *rmsg-static*. With CMake, use
*find_package(rmsg)* and the target *rmsg::rmsg*.

# DESCRIPTION

librmsg gives a storage daemon Ceph's messenger model. It reads Ceph's options,
and does not speak Ceph's wire protocol.

A *context* owns the workers, devices and memory. It holds *messengers*, one for
each network that the daemon uses. A messenger has *connections* to named peers,
and a *dispatcher*, which is the daemon's callbacks. A connection outlives the
links beneath it. If its *policy* is lossless, it delivers each *message* once,
and in order within its priority, for as long as its session lives. Every
accepted send gets exactly one completion.

A program calls, in this order:

. *rmsg_conf_load_argv*()
. *rmsg_context_create*(), after which it may still fork
. *rmsg_context_start*()
. *rmsg_messenger_create*() and *rmsg_messenger_set_policy*()
. *rmsg_messenger_bind*(), if it accepts connections
. *rmsg_messenger_start*()
. *rmsg_connect*() and *rmsg_send*()
. *rmsg_context_destroy*()

# THREADS

A context runs on its own threads, in the caller's libevent base, or in any
other loop of the caller's. Callbacks run on a worker, never inside the call
that caused them, and must not block. Sending is safe from any thread and never
blocks: a full queue gives -EAGAIN, and later a *writable* callback.

The library installs no signal handler and never writes to standard output.

# ERRORS

A call that can fail returns 0 or a negative errno. One that can fail for many
reasons also explains itself in a *struct rmsg_error*. Nothing that a peer, the
network, a device or a file does will end the process.

# HEADERS

The comment on each call gives its thread, who owns its buffers, and its errors.

@headers@

# COMPATIBILITY

A program built against one release runs with every later one of that soname.
Zero each struct that starts with *size*, and set that field to its sizeof.
Peers of any two releases talk to each other.

# SEE ALSO

*rmsg*(1), *rmsg.conf*(5)

The manual and the examples are in _share/doc/rmsg_, under the installation's
prefix.
