add_executable(epoll_daemon daemon.c)
target_link_libraries(epoll_daemon PRIVATE rmsg::rmsg)
