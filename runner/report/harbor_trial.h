// Writes one finished rollout as the folder of a Harbor trial. The phases of a task become Harbor's
// steps.

#pragma once

#include <string>

#include "runner/database/results/transcript.h"
#include "runner/report/harbor_export_config.h"
#include "runner/report/output_folder.h"

namespace dsec::runner {

struct WrittenHarborTrial {
  std::string name;
  double finished = 0;  // Seconds since 1970.
};

class HarborTrialWriter {
 public:
  HarborTrialWriter(Database& database, const Job& job, const Manifest& manifest,
                    const HarborExportConfig& config)
      : database_(database), job_(job), manifest_(manifest), config_(config) {}

  [[nodiscard]] WrittenHarborTrial Write(const Transcript& transcript,
                                         const OutputFolder& job_folder) const;

 private:
  // Writes the folder `steps`, and returns the trial's `step_results`: null if it has no steps.
  [[nodiscard]] Json WriteSteps(const Transcript& transcript, const OutputFolder& trial) const;
  void WriteTrajectory(const Transcript& transcript, const OutputFolder& parent) const;

  Database& database_;
  const Job& job_;
  const Manifest& manifest_;
  const HarborExportConfig& config_;
};

}  // namespace dsec::runner
