# cli.fabric preloads this, and looks for it here.
if(TARGET rmsg_command)
  pkg_check_modules(STAND_IN REQUIRED IMPORTED_TARGET libibmad libibumad)
  add_library(umad_stand_in MODULE umad_stand_in.c)
  target_link_libraries(umad_stand_in PRIVATE PkgConfig::STAND_IN)
  target_compile_options(umad_stand_in PRIVATE -Wall)
endif()
