# What a release promised to later ones. scripts/baseline writes the files that these tests read.
add_executable(compat_records records_test.c)
add_executable(compat_replay replay_test.c conversation.c keyed.c)
foreach(target compat_records compat_replay)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -Wall)
  target_link_libraries(${target} PRIVATE rmsg_internal PkgConfig::RMSG_CORE PkgConfig::CMOCKA)
endforeach()

function(compat_test name folder)
  add_test(NAME compat.${name} COMMAND ${ARGN} WORKING_DIRECTORY ${folder})
  set_tests_properties(compat.${name} PROPERTIES LABELS compat TIMEOUT 300 SKIP_RETURN_CODE 77)
endfunction()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB releases CONFIGURE_DEPENDS releases/*)
foreach(folder ${releases})
  get_filename_component(release ${folder} NAME)
  compat_test(${release}.records ${folder} compat_records)
  compat_test(${release}.replay ${folder} compat_replay)
  if(RMSG_TOOLS AND NOT RMSG_SANITIZE)
    compat_test(${release}.stored ${folder}
      env RMSG=$<TARGET_FILE:rmsg_command> bash ${here}/stored_test.sh)
  endif()
endforeach()
if(RMSG_TOOLS AND NOT RMSG_SANITIZE)
  compat_test(abi ${here}
    env RMSG=$<TARGET_FILE:rmsg_command> LIBRARY=$<TARGET_FILE:rmsg_shared> bash abi_test.sh)
endif()
