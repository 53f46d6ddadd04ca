# Writes OUTPUT, a C table of FILES by their names under ROOT.
set(arrays "")
set(rows "")
set(count 0)
foreach(path IN LISTS FILES)
  file(RELATIVE_PATH name ${ROOT} ${path})
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const unsigned char file${count}[] = {${bytes}0};\n")
  string(APPEND rows "    {\"${name}\", file${count}, sizeof file${count} - 1},\n")
  math(EXPR count "${count} + 1")
endforeach()
file(WRITE ${OUTPUT} "#include \"toolchain/toolchain.h\"\n${arrays}"
     "const tw_build_file tw_device_files[] = {\n${rows}};\n"
     "const int tw_device_file_count = ${count};\n")
