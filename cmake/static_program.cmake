# The target dsec-static: the same objects as dsec, linked into a program that needs no library of
# the host. It needs the libraries that scripts/static-libraries builds, so it is not built by default.

add_executable(dsec-static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:dsec> cmake/static_name_service.cc)
add_dependencies(dsec-static dsec)
foreach(library runner cluster envspec backends sdk base live_view base_core)
  target_link_libraries(dsec-static PRIVATE $<TARGET_FILE:dsec_${library}>)
endforeach()
target_link_directories(dsec-static PRIVATE ${PROJECT_SOURCE_DIR}/build/static/lib)
set_target_properties(dsec-static PROPERTIES SKIP_BUILD_RPATH ON) # It would crash a static PIE.

# Each of the first four lines has a library, and then what that library needs.
target_link_libraries(dsec-static PRIVATE -Wl,--start-group
  -larchive -lacl -lbz2 -llz4 -llzma -lnettle -lzstd
  -lcurl -lnghttp2 -lssl -lcrypto -lz
  -lgit2 -lhttp_parser -lpcre2-8
  -lspdlog -lfmt
  -lboost_context -lboost_json -lboost_url -lcsv -lfuse3 -lpugixml -lre2 -lseccomp -lsqlite3
  -ltomlplusplus -lyaml-cpp
  -Wl,--end-group)

# The linker warns that name lookups may load libraries. static_name_service.cc prevents that.
target_link_options(dsec-static PRIVATE -static-pie -s)
