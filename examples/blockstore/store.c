/*
 * The one thread that touches the file, so that no worker waits for the disk. It passes each write
 * to the replicas in the order in which it makes them, and a lossless connection keeps that order.
 */
#include <unistd.h>

#include "osd.h"

void store_degrade(struct osd *osd, const char *who, const char *why)
{
	if (!atomic_exchange(&osd->degraded, true))
		rmsg_log(osd->context, RMSG_LOG_ERROR,
			 "%s: %s. The copies may now differ, so writes are refused. Stop the "
			 "daemons, copy a good file over the others, and start them again",
			 who, why);
}

static int outcome(ssize_t done, size_t wanted)
{
	if (done < 0)
		return errno;
	return (size_t)done == wanted ? 0 : EIO;
}

static int serve_read(struct op *op, struct extent extent)
{
	const struct osd *osd = op->osd;
	int code = rmsg_region_alloc(osd->context, extent.length, &op->region);

	if (code)
		return -code;
	return outcome(pread(osd->fd, rmsg_region_bytes(op->region, NULL), extent.length,
			     (off_t)extent.offset),
		       extent.length);
}

static int serve_change(struct op *op, struct extent extent)
{
	struct osd *osd = op->osd;
	size_t len;
	const void *data = rmsg_message_data(op->request, &len);
	int error;

	if (len != extent.length)
		return EINVAL;
	if (osd->degraded)
		return EIO;
	replicas_forward(op);
	if (rmsg_message_type(op->request) == OP_FLUSH)
		error = outcome(fdatasync(osd->fd), 0);
	else
		error = outcome(pwrite(osd->fd, data, len, (off_t)extent.offset), len);
	if (error)
		store_degrade(osd, "writing the file", strerror(error));
	return error;
}

static int serve(struct op *op)
{
	const struct extent extent = extent_of(op->request);
	const uint64_t size = op->osd->size;

	if (extent.length > IO_MAX || extent.offset > size || extent.length > size - extent.offset)
		return EINVAL;
	switch (rmsg_message_type(op->request)) {
	case OP_READ:
		return serve_read(op, extent);
	case OP_WRITE:
	case OP_FLUSH:
		return serve_change(op, extent);
	case OP_SIZE:
		return 0;
	default:
		return EOPNOTSUPP;
	}
}

static struct op *take(struct osd *osd)
{
	struct op *op;

	pthread_mutex_lock(&osd->lock);
	while (!(op = STAILQ_FIRST(&osd->queue)) && !osd->stopped)
		pthread_cond_wait(&osd->changed, &osd->lock);
	if (op)
		STAILQ_REMOVE_HEAD(&osd->queue, entry);
	pthread_mutex_unlock(&osd->lock);
	return op;
}

void *store_run(void *arg)
{
	for (struct op *op; (op = take(arg));)
		op_finish(op, serve(op));
	return NULL;
}

void store_submit(struct op *op)
{
	struct osd *osd = op->osd;

	pthread_mutex_lock(&osd->lock);
	STAILQ_INSERT_TAIL(&osd->queue, op, entry);
	pthread_cond_signal(&osd->changed);
	pthread_mutex_unlock(&osd->lock);
}

void store_stop(void *arg)
{
	struct osd *osd = arg;

	pthread_mutex_lock(&osd->lock);
	osd->stopped = true;
	pthread_cond_signal(&osd->changed);
	pthread_mutex_unlock(&osd->lock);
}
