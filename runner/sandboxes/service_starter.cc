#include "runner/sandboxes/service_starter.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include "runner/outcome/outcome.h"
#include "sdk/api/network_rule.h"

namespace dsec::runner {
namespace {

constexpr Duration kHealthCheckPause = 200ms;
constexpr Duration kLongestOneTimeService = 10min;

struct RunningService {
  const ServiceMembershipSettings* role;
  Sandbox sandbox;
};

NetworkMembership MembershipOf(const ServiceMembershipSettings& role) {
  NetworkMembership membership{
      .names = {Lower(role.name)}, .segments = role.segments, .host_name = role.host_name};
  for (const std::string& alias : role.aliases) {
    if (IsHostName(Lower(alias))) membership.names.push_back(Lower(alias));
  }
  return membership;
}

struct VolumeUse {
  const RunningService* service;
  const VolumeMount* mount;

  [[nodiscard]] const std::string& files_in_image() const {
    return mount->stored_at.empty() ? mount->path : mount->stored_at;
  }

  void CreateMountPoint() const {
    const Sandbox& sandbox = service->sandbox;
    if (!mount->is_file) {
      sandbox.Put({.path = mount->path, .kind = FileKind::kFolder, .mode = 0777, .user = "root"});
    } else if (!Succeeds([&] { (void)sandbox.Stat(mount->path); })) {
      sandbox.Put({.path = mount->path, .user = "root"});
    }
  }
};

// As under Docker, a volume starts with what an image has at its path. Its files are kept in that
// sandbox, or else in the first, so that they are saved with the agent's changes where possible.
void MountVolume(std::vector<VolumeUse> uses) {
  const auto has_files = [](const VolumeUse& use) {
    if (use.mount->starts_empty) return false;
    FileInfo folder;
    Succeeds([&] { folder = use.service->sandbox.Stat(use.files_in_image() + "/."); });
    return !folder.names.empty();
  };
  const auto filled = std::ranges::find_if(uses, has_files);
  if (filled != uses.end()) std::iter_swap(uses.begin(), filled);
  const VolumeUse& owner = uses.front();
  for (const VolumeUse& use : uses) use.CreateMountPoint();
  // The owner's own mount comes last, since a read-only mount would pass that on to the others.
  for (const VolumeUse& use : std::views::reverse(uses)) {
    if (&use == &owner && !use.mount->read_only && use.mount->stored_at.empty()) continue;
    use.service->sandbox.Mount({.from = owner.service->sandbox.id(),
                                .source = owner.files_in_image(),
                                .target = use.mount->path,
                                .read_only = use.mount->read_only});
  }
}

void MountVolumes(const std::vector<RunningService>& running) {
  std::map<std::string, std::vector<VolumeUse>> by_volume;
  for (const RunningService& service : running) {
    for (const VolumeMount& mount : service.role->volumes) {
      by_volume[mount.volume].push_back({&service, &mount});
    }
  }
  // One volume may be mounted inside another, which must then come first.
  std::multimap<size_t, std::vector<VolumeUse>> by_depth;
  for (auto& [name, uses] : by_volume) {
    size_t depth = 0;
    for (const VolumeUse& use : uses)
      depth = std::max(depth, NestingDepth(*use.mount, use.service->role->volumes));
    by_depth.emplace(depth, std::move(uses));
  }
  for (auto& [depth, uses] : by_depth) MountVolume(std::move(uses));
}

// Starts one entry point, and waits until the service is ready.
class ServiceLaunch {
 public:
  explicit ServiceLaunch(const RunningService& service)
      : role_(*service.role), sandbox_(service.sandbox) {}

  void Run() {
    if (!role_.extra_hosts.empty()) {
      sandbox_.Put({.path = "/etc/hosts",
                    .data = sandbox_.ReadFile("/etc/hosts") + role_.extra_hosts,
                    .user = "root"});
    }
    if (role_.host_name) {
      sandbox_.Put({.path = "/etc/hostname", .data = *role_.host_name + "\n", .user = "root"});
    }
    EntrypointRequest request = role_.start;
    request.await_idle = !role_.runs_to_completion && !role_.health_check;
    if (role_.runs_to_completion) request.restart = RestartPolicy::kNever;
    const EntrypointStarted started = sandbox_.StartEntrypoint(request);
    process_ = started.process;
    if (process_ == 0 && role_.name != kMainService) Fail("has no command to run");
    Note(started.so_far);

    HealthCheck check = role_.uses_image_health_check ? started.health_check.value_or(HealthCheck())
                                                      : HealthCheck();
    if (role_.health_check) {
      std::vector<std::string> inherited = std::exchange(check, *role_.health_check).argv;
      if (check.argv.empty()) check.argv = std::move(inherited);
    }
    if (role_.runs_to_completion) {
      AwaitExit();
    } else if (!check.argv.empty()) {
      AwaitHealth(check);
    }
  }

 private:
  void Note(const Received& received) {
    constexpr size_t kOutputKept = 600;
    output_ += received.result.out.Text();
    output_.erase(0, output_.size() - std::min(output_.size(), kOutputKept));
    if (!received.ended) return;
    process_ = 0;
    if (!received.result.ok()) Fail("has exited (" + received.result.Describe() + ")");
  }

  void AwaitExit() {
    for (const Deadline give_up = After(kLongestOneTimeService); process_ != 0;) {
      if (Clock::now() > give_up) Fail("has not finished after " + Format(kLongestOneTimeService));
      Note(sandbox_.Receive({.process = process_}));
    }
  }

  // It allows as much time as Docker would, but checks more often, since nothing is gained by
  // waiting. Time in which the host was too busy to run the check does not count.
  void AwaitHealth(const HealthCheck& check) {
    Duration left = check.start_period + (check.retries * check.interval);
    for (int failures = 0;; ++failures) {
      const ExecResult result = sandbox_.Exec({.argv = check.argv,
                                               .timeout = check.timeout,
                                               .output_limit = KiB(1),
                                               .kill_children = true,
                                               .merge_output = true});
      if (result.ok()) return;
      if (process_ != 0) Note(sandbox_.Receive({.process = process_, .wait = 0s}));
      left -= result.usage.wall + kHealthCheckPause;
      if (left < 0s && failures >= check.retries) {
        Fail(fmt::format("does not pass its health check ({}): {:.300}", result.Describe(),
                         Trim(result.out.Text() + result.err.Text())));
      }
      SleepFor(kHealthCheckPause);
    }
  }

  [[noreturn]] void Fail(const std::string& problem) const {
    const std::string_view said = Trim(output_);
    throw UnscorableError(fmt::format("the service '{}' {}{}{}", role_.name, problem,
                                      said.empty() ? "" : "; its output ends with: ", said));
  }

  const ServiceMembershipSettings& role_;
  const Sandbox& sandbox_;
  int64_t process_ = 0;
  std::string output_;
};

void LaunchInOrder(const std::vector<RunningService>& running) {
  std::set<std::string> ready;
  FiberCondition changed;
  FiberGroup launching;
  for (const RunningService& service : running) {
    launching.Spawn([&] {
      const auto is_ready = [&](const std::string& name) { return ready.contains(name); };
      changed.Await([&] { return std::ranges::all_of(service.role->depends_on, is_ready); });
      ServiceLaunch(service).Run();
      ready.insert(service.role->name);
      changed.NotifyAll();
    });
  }
  launching.Join();
}

}  // namespace

// The limits are stated, because a place would otherwise get those of the main sandbox's image.
Runtime ServiceStarter::RuntimeOf(const TaskService& service) const {
  const ResourceLimits defaults;
  return Runtime{.cpus = defaults.cpus, .memory = defaults.memory}
      .With(images_.at(service.role.name).limits)
      .With(service.runtime)
      .With({.backend = BackendKind::kContainer, .entrypoint = false});
}

std::vector<Runtime> ServiceStarter::Places() const {
  std::vector<Runtime> places;
  places.reserve(services_.others.size());
  for (const TaskService& service : services_.others) places.push_back(RuntimeOf(service));
  return places;
}

void ServiceStarter::Prepare(CreateRequest& main) const {
  main.private_network = MembershipOf(services_.main);
  main.runtime.entrypoint = false;
  main.labels[kHasServicesLabel] = "yes";
}

void ServiceStarter::Start(const Sandbox& main,
                           const std::function<Sandbox(const CreateRequest&)>& create) const {
  std::vector<RunningService> running = {{&services_.main, main}};
  for (const TaskService& service : services_.others) {
    CreateRequest request{.image = images_.at(service.role.name).image.text,
                          .runtime = RuntimeOf(service),
                          .labels = main.info().labels,
                          .group = main.id(),
                          .private_network = MembershipOf(service.role)};
    request.private_network->service_of = main.id();
    request.labels.erase("role");
    request.labels.erase(kHasServicesLabel);
    request.labels.insert({{kServiceLabel, service.role.name}, {kServiceOfLabel, main.id().text}});
    running.push_back({&service.role, create(request)});
  }
  MountVolumes(running);
  LaunchInOrder(running);
}

Sandbox FindService(const Client& client, const Sandbox& main, const std::string& name) {
  if (name == kMainService) return main;
  std::vector<Sandbox> found =
      client.List({{kServiceOfLabel, main.id().text}, {kServiceLabel, name}});
  if (found.empty()) throw Error(Code::kLost, fmt::format("the service '{}' is gone", name));
  return std::move(found.front());
}

}  // namespace dsec::runner
