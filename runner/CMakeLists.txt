dsec_library(dsec_runner
  SOURCES agents/agent.cc agents/chat.cc agents/chat_protocol.cc agents/completion.cc
          agents/model_server.cc agents/nop.cc agents/oracle.cc agents/samples.cc agents/script.cc
          database/jobs.cc database/results.cc database/rollout_log.cc database/schema.cc
          grading/cases_reward.cc grading/exit_reward.cc grading/file_reward.cc grading/grader.cc
          grading/junit_reward.cc grading/missing_tool.cc grading/reward.cc grading/test_report.cc
          grading/verification.cc grading/verifier.cc
          manifest/manifest.cc manifest/rows.cc manifest/shell_context.cc manifest/template.cc
          rollout/agent_sandbox.cc rollout/rollout.cc rollout/sandboxes.cc rollout/trajectory.cc
          loader.cc replay.cc runner.cc transcript.cc
  USES dsec_envspec
  PRIVATE pugixml::pugixml ZLIB::ZLIB)

dsec_tests(runner_test
  SOURCES agents/chat_protocol_test.cc agents/completion_test.cc database/results_test.cc
          grading/test_report_test.cc manifest/rows_test.cc manifest/template_test.cc
  USES dsec_runner)
