add_executable(dsec
  attach.cc build.cc cancel.cc command_line.cc doctor.cc drive.cc images.cc job_output.cc jobs.cc
  local.cc main.cc node.cc progress.cc regrade.cc replay.cc results.cc resume.cc run.cc sandbox.cc
  sandbox_copy.cc sandbox_exec.cc sandbox_state.cc shell.cc show.cc status.cc terminal.cc)
target_link_libraries(dsec PRIVATE dsec_runner dsec_cluster CLI11::CLI11)
