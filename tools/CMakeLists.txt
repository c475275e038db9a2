# Linked to the shared library, so that only the public API is in reach.
add_executable(rmsg_command
  cli.c
  cli_help.c
  cli_output.c
  conf_command.c
  conf_help.c
  daemon_command.c
  gid_command.c
  keygen_command.c
  main.c
  profile_help.c
)
pkg_check_modules(RMSG_COMMAND REQUIRED IMPORTED_TARGET jansson libevent_core)
target_link_libraries(rmsg_command PRIVATE rmsg_shared PkgConfig::RMSG_COMMAND Threads::Threads m)
target_sources(rmsg_command PRIVATE
  daemon.c
  heartbeat/address.c
  heartbeat/child.c
  heartbeat/cluster.c
  heartbeat/commands.c
  heartbeat/failure.c
  heartbeat/health.c
  heartbeat/launch.c
  heartbeat/link.c
  heartbeat/mailbox.c
  heartbeat/map.c
  heartbeat/means.c
  heartbeat/mon.c
  heartbeat/monitor.c
  heartbeat/osd.c
  heartbeat/osd_mon.c
  heartbeat/peers.c
  heartbeat/pings.c
  heartbeat/protocol.c
  heartbeat/view.c
  pingpong/client.c
  pingpong/command.c
  pingpong/drive.c
  pingpong/histogram.c
  pingpong/pattern.c
  pingpong/protocol.c
  pingpong/result.c
  pingpong/server.c
  pingpong/tally.c
)
target_sources(rmsg_command PRIVATE
  doctor/basics.c
  doctor/command.c
  doctor/counters.c
  doctor/facts.c
  doctor/host.c
  doctor/lane.c
  doctor/mending.c
  doctor/key.c
  doctor/network.c
  doctor/pcie.c
  doctor/priority.c
  doctor/report.c
  doctor/sysfs.c
  doctor/traffic.c
  doctor/tree.c
  doctor/trial.c
  doctor/wire.c
  fabric/command.c
  fabric/ports.c
  fabric/query.c
)
pkg_check_modules(RMSG_DIAGNOSIS REQUIRED IMPORTED_TARGET libmnl libibmad libibumad)
target_link_libraries(rmsg_command PRIVATE PkgConfig::RMSG_DIAGNOSIS)
target_include_directories(rmsg_command PRIVATE .)
set_target_properties(rmsg_command PROPERTIES
  OUTPUT_NAME rmsg
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
rmsg_strict(rmsg_command)
