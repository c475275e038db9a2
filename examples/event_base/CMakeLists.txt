pkg_check_modules(LIBEVENT REQUIRED IMPORTED_TARGET libevent_core)
add_executable(event_base_daemon daemon.c)
target_link_libraries(event_base_daemon PRIVATE rmsg::rmsg PkgConfig::LIBEVENT)
