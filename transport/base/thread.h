#ifndef TRANSPORT_BASE_THREAD_H
#define TRANSPORT_BASE_THREAD_H

#include <pthread.h>

/* Starts a named thread that takes no signals: those are the daemon's. 0 or a negative errno. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *arg);

#endif
