# rmsg_sim: the library's own objects in a simulated world. Link it in place of librmsg.
add_library(rmsg_sim STATIC $<TARGET_OBJECTS:rmsg_core>
  world/addressing.c world/clock.c world/context.c world/cq.c world/device.c world/fd.c
  world/memory.c world/netinfo.c world/network.c world/platform.c world/process.c world/qp.c
  world/receive.c world/regions.c world/send.c world/slots.c world/tcp.c)
target_include_directories(rmsg_sim PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(rmsg_sim PUBLIC PkgConfig::RMSG_CORE Threads::Threads m ${CMAKE_DL_LIBS})
foreach(call malloc calloc realloc reallocarray aligned_alloc posix_memalign strdup free)
  target_link_options(rmsg_sim INTERFACE LINKER:--wrap=${call})
endforeach()
rmsg_strict(rmsg_sim)
