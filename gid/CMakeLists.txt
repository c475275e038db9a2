target_sources(rmsg_core PRIVATE
  compare.c criteria.c explain.c host.c inventory.c outlook.c rank.c topology.c)
target_sources(rmsg_host PRIVATE netinfo.c)
