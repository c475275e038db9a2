cmake_minimum_required(VERSION 3.21)
project(rmsg VERSION 1.0.0 LANGUAGES C)

option(RMSG_TOOLS "Build the rmsg command" ${PROJECT_IS_TOP_LEVEL})
option(RMSG_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RMSG_WERROR "Treat warnings as errors" OFF)
set(RMSG_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(cmake/Flags.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(RMSG_CORE REQUIRED IMPORTED_TARGET
  libevent_core liburcu-bp liburcu-cds libisal jansson)
pkg_check_modules(RMSG_HOST REQUIRED IMPORTED_TARGET libibverbs librdmacm libmnl)

# The library is two sets of objects. rmsg_core is all of the logic. rmsg_host is the few files that
# call the operating system; the simulator links rmsg_core with its own in their place.
add_library(rmsg_core OBJECT)
add_library(rmsg_host OBJECT)
foreach(part rmsg_core rmsg_host)
  set_target_properties(${part} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(${part} PUBLIC include .)
  target_compile_definitions(${part} PRIVATE RMSG_VERSION_TEXT="${PROJECT_VERSION}")
  target_link_libraries(${part} PUBLIC PkgConfig::RMSG_CORE Threads::Threads m)
  rmsg_strict(${part})
endforeach()
add_subdirectory(common)
add_subdirectory(conf)
add_subdirectory(gid)
add_subdirectory(transport)

add_library(rmsg_shared SHARED $<TARGET_OBJECTS:rmsg_core> $<TARGET_OBJECTS:rmsg_host>)
add_library(rmsg_static STATIC $<TARGET_OBJECTS:rmsg_core> $<TARGET_OBJECTS:rmsg_host>)
foreach(library rmsg_shared rmsg_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME rmsg)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library}
    PRIVATE PkgConfig::RMSG_CORE PkgConfig::RMSG_HOST Threads::Threads m)
endforeach()
set_target_properties(rmsg_shared PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/librmsg.map)
target_link_options(rmsg_shared
  PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/librmsg.map)
add_library(rmsg::rmsg ALIAS rmsg_shared)

if(RMSG_TOOLS)
  add_subdirectory(tools)
endif()
if(RMSG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
