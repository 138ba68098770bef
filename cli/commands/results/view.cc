// `dsec view`: serves the report's page on loopback, for all jobs and with live updates.

#include <cstdint>

#include "cli/commands/commands.h"
#include "cli/output/terminal.h"
#include "runner/report/breakdown.h"
#include "runner/report/web/view_server.h"

namespace dsec::cli {
namespace {

struct ViewOptions {
  std::vector<std::string> jobs;
  std::optional<int> port;
  std::vector<std::string> fields;

  void Declare(CommandLine command) {
    command.Optional("jobs", jobs,
                     "A job or a group to open, or two jobs to show side by side, the baseline "
                     "first (default: the list of jobs)");
    command.Optional("--port", port, "The port on 127.0.0.1 (default: a free port)");
    command.Repeated("--by", fields, "Also break the results down by this field of the tasks");
  }

  void Validate() const {
    if (jobs.size() > 2) {
      throw Error(Code::kInvalid, "dsec view shows at most two jobs side by side",
                  "rank more jobs with: dsec compare");
    }
    if (port.value_or(0) < 0 || port.value_or(0) > UINT16_MAX) {
      throw Error(Code::kInvalid, "--port must be a number from 0 to 65535");
    }
  }
};

// Returns the end of the URL that opens the named jobs, in the form that page/address.js describes.
// `jobs` is null if there is no job database.
std::string UrlFragmentFor(runner::JobDatabase* jobs, const ViewOptions& options) {
  if (options.jobs.empty()) return "";
  if (jobs == nullptr) {
    throw Error(Code::kNotFound, "there are no jobs yet", "start one with: dsec run MANIFEST");
  }
  if (options.jobs.size() == 1 && runner::IsJobGroupPrefix(options.jobs.front())) {
    return "#?q=" + jobs->FindJobOrGroup(options.jobs.front()).front().group.value().text;
  }
  std::string fragment;
  for (const std::string& name : options.jobs) {
    const runner::Job job = jobs->Find(name);
    runner::BreakDown(jobs->database(), job, options.fields);  // Throws for a misspelt field.
    fragment += (fragment.empty() ? "#" : "..") + job.id.text;
  }
  return fragment;
}

int ServeView(const ViewOptions& options) {
  options.Validate();
  const Home home = Home::FromEnvironment();
  // The server only reads, so this upgrades a database that an older release wrote.
  if (exists(home.database())) std::ignore = runner::JobDatabase(home);
  runner::ViewService service(home, options.fields);
  const std::string fragment = UrlFragmentFor(service.OpenDatabase(), options);
  runner::ViewServer server(service, static_cast<uint16_t>(options.port.value_or(0)));
  Print(server.url() + fragment);
  PrintMessage("open this URL in a browser; Ctrl-C stops the server");
  server.Serve();
}

}  // namespace

void AddViewCommand(CommandLine dsec) {
  dsec.Add("view", "Browse and compare jobs in a web page that updates while they run",
           "dsec view 4f2a 9c1e --port 8800", ServeView);
}

}  // namespace dsec::cli
