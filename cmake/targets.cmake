# How every target is compiled, and the kinds that folders declare.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Designated initializers leave fields at their defaults on purpose. GCC 12 wrongly finds
# overlapping copies in std::string's operator+.
add_compile_options(
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
  -fstack-protector-strong -fstack-clash-protection -ffunction-sections -fdata-sections)
add_compile_definitions(_GLIBCXX_ASSERTIONS DSEC_VERSION="${PROJECT_VERSION}")
add_link_options(-Wl,--gc-sections -Wl,--as-needed -Wl,-z,relro,-z,now,-z,noexecstack)
include_directories(${PROJECT_SOURCE_DIR})

# The gold linker cannot make a static position-independent program, as the guest and dsec-static are.
if(CMAKE_EXE_LINKER_FLAGS MATCHES "-fuse-ld=gold")
  add_link_options("$<$<IN_LIST:$<TARGET_PROPERTY:NAME>,dsec-guest;dsec-static>:-fuse-ld=bfd>")
endif()

if(DSEC_FUZZERS)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -DNDEBUG")
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
else()
  # Some distributions set another level themselves. Without optimisation it has no effect.
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -Werror=format-security -fPIE)
  # This only marks the code. Whether a process gets a shadow stack is up to the loader, which gives
  # none while a library lacks the mark, as Boost.Context does where it could not switch stacks.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_compile_options(-fcf-protection)
  endif()
  add_link_options("$<$<NOT:$<IN_LIST:$<TARGET_PROPERTY:NAME>,dsec-guest;dsec-static>>:-pie>")
endif()

# Sets `sources` and `tests` to the .cc files beneath the given folders, so that a new file needs no
# change to the build. Benchmarks, fuzzers and testing/ folders are in neither list.
function(dsec_find_sources)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER sources EXCLUDE REGEX "_(test|bench|fuzz)\\.cc$|(^|/)(testing|bench)/")
  set(sources ${sources} PARENT_SCOPE)
  set(tests ${tests} PARENT_SCOPE)
endfunction()

function(dsec_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;PRIVATE")
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()

# Builds the text files beneath FOLDER, except tests, into `target`. HEADER must declare FUNCTION,
# which returns each file's content by its path within FOLDER:
#   const std::map<std::string, std::string>& FUNCTION();
function(dsec_embed_text target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FOLDER;HEADER;FUNCTION" "")
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${arg_FOLDER})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*)
  list(FILTER files EXCLUDE REGEX "_test\\.py$|__pycache__")
  foreach(file IN LISTS files)
    file(READ ${folder}/${file} text)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
    string(APPEND entries "      {\"${file}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  string(MAKE_C_IDENTIFIER ${arg_FOLDER} name)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_${name}.cc)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded_text.cc.in ${source} @ONLY)
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${source})
endfunction()

# One program for all the tests of a folder. They are not worth optimising. ctest runs it as
# SHARDS parts, side by side.
function(dsec_tests name)
  if(NOT DSEC_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SHARDS" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES} dsec_testing GTest::gmock_main)
  target_compile_options(${name} PRIVATE -O0)
  if(NOT arg_SHARDS)
    set(arg_SHARDS 1)
  endif()
  foreach(shard RANGE 1 ${arg_SHARDS})
    math(EXPR index "${shard} - 1")
    add_test(NAME ${name}_${shard} COMMAND ${name})
    set_tests_properties(${name}_${shard} PROPERTIES TIMEOUT 1200 COST ${arg_SHARDS}
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${arg_SHARDS};GTEST_SHARD_INDEX=${index}")
  endforeach()
endfunction()

# Tests in Python, with the fixtures of sdk/testing/homes.py. They need Debian's own interpreter,
# for its packages.
function(dsec_python_tests name)
  if(NOT DSEC_TESTS)
    return()
  endif()
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND /usr/bin/python3 -m pytest -p homes -p no:cacheprovider -rs --tb=short ${ARGN})
  set(sdk ${PROJECT_SOURCE_DIR}/sdk)
  set_property(TEST ${name} PROPERTY TIMEOUT 1200)
  set_property(TEST ${name} PROPERTY ENVIRONMENT PYTHONDONTWRITEBYTECODE=1
    PYTHONPATH=${sdk}/python:${sdk}/testing:${CMAKE_CURRENT_SOURCE_DIR}/testing
    DSEC_BUILD_FOLDER=${PROJECT_BINARY_DIR})
endfunction()

# Calls `function`, of base/testing/fuzz.h, in the file `source`. The other arguments are the files
# outside base/ that it needs, which saves building whole libraries. FILE_fuzz.dict has its words.
function(dsec_fuzzer source function)
  if(NOT DSEC_FUZZERS)
    return()
  endif()
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source} ${ARGN} ${PROJECT_SOURCE_DIR}/base/testing/fuzz_main.cc)
  target_compile_definitions(${name} PRIVATE DSEC_FUZZED=${function})
  target_link_libraries(${name} PRIVATE dsec_base ZLIB::ZLIB PkgConfig::zstd -fsanitize=fuzzer,address,undefined)
  string(REPLACE .cc .dict words ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  if(EXISTS ${words})
    configure_file(${words} ${PROJECT_BINARY_DIR} COPYONLY)
  endif()
endfunction()
