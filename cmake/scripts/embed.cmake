# Writes OUTPUT, a C table of FILES by their names under ROOT. HEADER declares it.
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
file(WRITE ${OUTPUT} "#include \"${HEADER}\"\n${arrays}"
     "const tw_build_file ${NAME}s[] = {\n${rows}};\n"
     "const int ${NAME}_count = ${count};\n")
