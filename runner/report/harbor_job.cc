#include "runner/report/harbor_job.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/fiber/fiber.h"
#include "runner/report/atif.h"
#include "runner/report/harbor_export_config.h"
#include "runner/report/harbor_statistics.h"
#include "runner/report/harbor_trial.h"

namespace dsec::runner {

HarborJobCounts WriteHarborJob(JobDatabase& jobs, const Job& job, const std::string& folder) {
  const Manifest manifest = ParseManifest(job.manifest);
  const OutputFolder output = OutputFolder::Create(folder);
  const HarborExportConfig config(job, manifest, output.path());
  output.AddFile("config.json", DumpAsAscii(config.JobConfig()));

  const HarborTrialWriter writer(jobs.database(), job, manifest, config);
  HarborStatistics statistics;
  HarborJobCounts counts;
  double updated = job.created;
  ForEachTranscript(jobs.database(), job, manifest, PromptTokenIdInclusion::kInclude,
                    [&](Transcript& transcript) {
                      Yield();  // So that Ctrl-C can stop a long export.
                      if (transcript.result.status == RolloutStatus::kPending) {
                        ++counts.pending;
                        return;
                      }
                      // These folders are made to be uploaded, and a parameter may be private.
                      transcript.result.agent.params = {};
                      const WrittenHarborTrial trial = writer.Write(transcript, output);
                      statistics.Add(trial.name, transcript.result);
                      updated = std::max(updated, trial.finished);
                      ++counts.trials;
                    });

  const bool is_finished = counts.pending == 0 && jobs.StateOf(job) != StoredJobState::kHosted;
  const Json result = {{"id", config.JobUuid()},
                       {"started_at", IsoTime(job.created)},
                       {"updated_at", IsoTime(updated)},
                       {"finished_at", is_finished ? Json(IsoTime(updated)) : Json()},
                       {"n_total_trials", counts.trials + counts.pending},
                       {"stats", statistics.JobStats(config.EvalsKey(), counts.pending)}};
  output.AddFile("result.json", DumpAsAscii(result));
  return counts;
}

}  // namespace dsec::runner
