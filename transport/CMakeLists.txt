target_sources(rmsg_host PRIVATE base/platform_jobs.c base/platform_process.c base/platform_sockets.c)
target_sources(rmsg_core PRIVATE base/thread.c)
