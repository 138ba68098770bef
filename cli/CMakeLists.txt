dsec_find_sources(.)
add_executable(dsec ${sources})
target_link_libraries(dsec PRIVATE dsec_runner dsec_cluster CLI11::CLI11)
dsec_embed_text(dsec FOLDER assets HEADER cli/commands/setup/assets.h FUNCTION dsec::cli::Assets)

if(DSEC_TESTS)
  dsec_library(dsec_cli_testing
    SOURCES testing/chaos_jobs.cc testing/fake_model.cc testing/job_fixture.cc testing/local_server.cc
            testing/measure.cc testing/oci_layout.cc testing/web_server.cc
            testing/cluster_fixture.cc testing/slurm_cluster.cc
            testing/browser.cc testing/small_disk.cc testing/node_leaks.cc testing/page_fixture.cc
    USES dsec_runner dsec_test_home)
  target_compile_options(dsec_cli_testing PRIVATE -O0)
  add_executable(dsec_bench
    bench/density_bench.cc bench/dsec_bench.cc bench/images_bench.cc bench/machines_bench.cc bench/rollouts_bench.cc bench/speed_bench.cc
    testing/baselines.cc testing/speed_chart.cc
    bench/workloads_bench.cc bench/cluster_bench.cc bench/serial_cpu_bench.cc testing/simulated_node.cc)
  target_link_libraries(dsec_bench PRIVATE dsec_cli_testing benchmark::benchmark)

  add_test(NAME example_without_root COMMAND ${PROJECT_SOURCE_DIR}/scripts/as-user --one-id
    $<TARGET_FILE:dsec> run testdata/examples/quickstart/eval.toml --set env=python
    --set gate.min_reward=0.5)
endif()

dsec_find_sources(tests/grading tests/images tests/jobs tests/results tests/sandboxes)
dsec_tests(cli_test SHARDS 4 SOURCES ${tests} USES dsec_cli_testing)

dsec_find_sources(tests/cluster)
dsec_tests(cli_cluster_test SHARDS 2 SOURCES ${tests} USES dsec_cli_testing dsec_cluster)

dsec_find_sources(tests/faults)
dsec_tests(cli_fault_test SHARDS 2 SOURCES ${tests} USES dsec_cli_testing)

file(GLOB_RECURSE python_tests CONFIGURE_DEPENDS tests/*_test.py)
foreach(file IN LISTS python_tests)
  get_filename_component(name ${file} NAME_WE)
  dsec_python_tests(${name} ${file})
  # These need the packages of fetch_e2b, in scripts/lib.sh, ahead of Debian's older ones.
  if(DSEC_TESTS AND name MATCHES "^(e2b_|ports_)")
    set_property(TEST ${name} PROPERTY ENVIRONMENT_MODIFICATION
      PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/build/e2b/python)
  endif()
endforeach()

# On a small machine the node and the runner have one thread each. These tests give them several.
if(DSEC_TESTS)
  set_property(TEST cli_cluster_test_2 cli_fault_test_1 cli_fault_test_2 cli_test_4 gpus_test ports_test
    services_test APPEND PROPERTY ENVIRONMENT_MODIFICATION
    DSEC_NODE_THREADS=set:3 DSEC_RUNNER_THREADS=set:3)
endif()
