dsec_library(dsec_cluster
  SOURCES node/admission.cc node/api.cc node/change_tracker.cc node/hosted_sandbox.cc
          node/image_holds.cc node/layer_server.cc node/layer_supply.cc node/node.cc
          node/operations.cc node/relay.cc node/sandbox_layers.cc node/scope.cc node/server.cc
          node/unpacked_layers.cc
  USES dsec_backends dsec_envspec
  PRIVATE PkgConfig::fuse)

dsec_tests(cluster_test
  SOURCES node/admission_test.cc node/hosted_sandbox_test.cc node/node_test.cc
  USES dsec_cluster dsec_test_home)
