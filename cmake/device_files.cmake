# Compiles the files that follow into the library, as the table NAMEs of NAME_count entries.
function(embed_files name root header)
  set(table ${PROJECT_BINARY_DIR}/generated/${name}s.c)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/scripts/embed.cmake)
  add_custom_command(
    OUTPUT ${table}
    COMMAND ${CMAKE_COMMAND} -DNAME=${name} -DROOT=${root} -DHEADER=${header} "-DFILES=${ARGN}"
            -DOUTPUT=${table} -P ${script}
    DEPENDS ${ARGN} ${script}
    VERBATIM)
  target_sources(tilewright_core PRIVATE ${table})
endfunction()

# The library carries everything under device/, so that it can build programs wherever it is.
file(GLOB_RECURSE device_files CONFIGURE_DEPENDS device/*.h device/*.c device/libc/c*)
embed_files(tw_device_file ${PROJECT_SOURCE_DIR}/device toolchain/toolchain.h ${device_files})
