foreach(side client server)
  add_executable(echo_${side} ${side}.c)
  target_link_libraries(echo_${side} PRIVATE rmsg::rmsg Threads::Threads)
endforeach()
