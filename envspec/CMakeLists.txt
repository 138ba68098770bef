dsec_find_sources(.)
dsec_library(dsec_envspec
  SOURCES ${sources}
  USES dsec_sdk
  PRIVATE LibArchive::LibArchive PkgConfig::git2 PkgConfig::zstd pugixml::pugixml ZLIB::ZLIB)

dsec_tests(envspec_test
  SOURCES ${tests}
  USES dsec_envspec dsec_property_testing dsec_test_home)

dsec_fuzzer(spec/dockerfile_fuzz.cc FuzzDockerfile
  spec/dockerfile_parser.cc spec/dockerfile_words.cc)
dsec_fuzzer(layer/layer_fuzz.cc FuzzLayer layer/layer_format.cc layer/layer_stack.cc layer/file_tree.cc
  remote/chunk_cache.cc layer/content_reader.cc layer/erofs.cc layer/remote_layer.cc
  remote/shared_store.cc layer/sparse_layout.cc
  remote/compressed_chunks.cc)
dsec_fuzzer(oci/registry_fuzz.cc FuzzRegistry oci/registry_session.cc remote/aws_settings.cc)
