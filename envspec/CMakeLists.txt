dsec_library(dsec_envspec
  SOURCES builder.cc debian.cc environments.cc file_diff.cc git.cc git_history.cc git_library.cc
          layer_cache.cc overlap.cc review.cc spec.cc
          store/content_reader.cc store/erofs.cc store/layer.cc store/layer_store.cc store/scan.cc
          store/stack.cc store/store.cc store/tar.cc store/tree.cc
  USES dsec_sdk
  PRIVATE LibArchive::LibArchive PkgConfig::git2)

dsec_tests(envspec_test
  SOURCES builder_test.cc debian_test.cc git_test.cc spec_test.cc store/stack_test.cc
          store/store_test.cc
  USES dsec_envspec dsec_test_home)
