/*
 * Registered memory, for large messages that are never copied.
 *
 * A region belongs to the context. It is registered with each device when it is first used there,
 * off the workers, so it survives a failover. Until then, past ms_async_rdma_memory_limit, and on
 * links that cannot read (TCP, iWARP, no memory windows), its messages are copied like any other.
 */
#ifndef RMSG_REGION_H
#define RMSG_REGION_H

#include <rmsg/context.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_region;

/*
 * Takes a buffer of at least `len` bytes from the context's pool. It starts on a 4 KiB boundary,
 * and holds whatever was last there. The caller releases it. Any thread. Errors: -EINVAL (0, or
 * over 2 GiB), -ENOTCONN (context not started), -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_region_alloc(struct rmsg_context *context, size_t len,
			       struct rmsg_region **region);

/*
 * Makes a region of the caller's own memory, which must stay mapped until `released` is called.
 * That happens after rmsg_region_release(), once no send or message uses the region and no device
 * has it: on a worker, or, if the context has stopped, within the last release. `released` may be
 * NULL. Any thread. Errors: -EINVAL, -ENOTCONN (context not started), -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_region_register(struct rmsg_context *context, void *bytes, size_t len,
				  rmsg_call_fn released, void *arg, struct rmsg_region **region);

/* Its memory; `len` may be NULL. Any thread. */
RMSG_API void *rmsg_region_bytes(const struct rmsg_region *region, size_t *len);

/*
 * Drops the caller's reference. Sends and messages that use the region have their own. Any thread,
 * even after the context has been destroyed. NULL is allowed.
 */
RMSG_API void rmsg_region_release(struct rmsg_region *region);

#ifdef __cplusplus
}
#endif

#endif
