# The library carries the processor's sources, so that the engine "rtl" can build it wherever it is.
file(GLOB_RECURSE rtl_files CONFIGURE_DEPENDS rtl/*.sv rtl/*.f rtl/sim/*)
list(FILTER rtl_files EXCLUDE REGEX "/rtl/synth/")
embed_files(tw_rtl_file ${PROJECT_SOURCE_DIR}/rtl runtime/rtl_build.h ${rtl_files})
target_include_directories(tilewright_core PUBLIC rtl/sim)
target_link_libraries(tilewright_core PUBLIC ${CMAKE_DL_LIBS})

# These are not among c_tests, which need no Verilator.
if(TW_BUILD_TESTS)
  add_executable(write_isa_package EXCLUDE_FROM_ALL tests/rtl/write_isa_package.c)
  target_link_libraries(write_isa_package tilewright_core)
  add_executable(lockstep EXCLUDE_FROM_ALL tests/rtl/lockstep.c tests/rtl/random_program.c)
  target_link_libraries(lockstep tilewright_core)
  set_target_properties(write_isa_package lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endif()
