#include <unistd.h>

#include "cli/commands.h"
#include "cli/job_output.h"
#include "cli/terminal.h"

namespace dsec {
namespace {

struct ResultsOptions {
  std::string job;
  std::string format = "table";
  bool json = false;

  void Declare(CommandLine command) {
    command.JobArgument(job);
    command.Choice("--format", format, {"table", "jsonl"},
                   "A table (default), or a JSON object on each line");
    command.Flag("--json", json, "Print one JSON array");
  }
};

void PrintJsonArray(Database& database, const Job& job) {
  std::string separator;
  PrintRaw(STDOUT_FILENO, "[");
  ForEachResult(database, job, [&](const RolloutResult& result) {
    PrintRaw(STDOUT_FILENO, std::exchange(separator, ",\n") + ToJson(result));
    return true;
  });
  PrintRaw(STDOUT_FILENO, "]\n");
}

int ShowResults(const ResultsOptions& options) {
  Jobs jobs(Home::FromEnvironment());
  const Job job = jobs.Find(options.job);
  if (options.format == "jsonl") {
    ForEachResult(jobs.database(), job, [](const RolloutResult& result) {
      PrintJson(result);
      return true;
    });
  } else if (options.json) {
    PrintJsonArray(jobs.database(), job);
  } else {
    PrintAllResults(jobs.database(), job);
  }
  return kExitDone;
}

}  // namespace

void AddResults(CommandLine dsec) {
  dsec.Add("results", "List a job's rollouts and their rewards",
           "dsec results --format jsonl > results.jsonl", ShowResults);
}

}  // namespace dsec
