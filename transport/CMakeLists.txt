target_sources(rmsg_host PRIVATE base/platform_jobs.c base/platform_process.c base/platform_sockets.c)
target_sources(rmsg_core PRIVATE
  base/cause.c base/driver.c base/log.c base/loop.c base/settings.c base/thread.c base/timer_heap.c
  wire/frame.c wire/hello.c
  session/greeting.c session/inbound.c session/outbound.c session/session.c session/timing.c
  link/custom.c link/door.c link/door_dial.c link/link.c link/self.c
  tcp/tcp.c
  rdma/bootstrap.c rdma/credits.c rdma/device.c rdma/frames.c rdma/host.c rdma/link.c rdma/memory.c
  rdma/monitor.c rdma/offer.c rdma/path.c rdma/qp.c rdma/queue.c rdma/ring.c rdma/station.c
  rdma/needs.c rdma/teardown.c
  rdma/cm.c rdma/cm_data.c rdma/cm_dial.c rdma/cm_listen.c rdma/cm_path.c rdma/cm_socket.c
  messenger/accept.c messenger/bind.c messenger/channel.c messenger/connection.c
  messenger/context.c messenger/counters.c messenger/delivery.c messenger/dial.c messenger/greet.c
  messenger/handle.c messenger/message.c messenger/messenger.c messenger/peers.c messenger/report.c
  messenger/send.c messenger/throttle.c messenger/traffic.c)
target_sources(rmsg_core PRIVATE
  messenger/review.c rdma/status.c
  admin/config.c admin/connections.c admin/metrics.c admin/perf.c admin/registry.c admin/reply.c
  admin/request.c admin/server.c admin/socket.c)
target_sources(rmsg_host PRIVATE base/platform_numa.c)
target_sources(rmsg_core PRIVATE rdma/numa.c)
