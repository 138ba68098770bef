#include "runner/sandboxes/job_sandboxes.h"

#include <fmt/format.h>

#include "runner/rewards/test_hooks.h"
#include "runner/sandboxes/artifacts.h"
#include "runner/sandboxes/service_starter.h"
#include "sdk/client/route_caller.h"

namespace dsec::runner {
namespace {

constexpr size_t kMaxConcurrentStops = 16;

// Tests may compare a list that the solution made from a set with one that they made themselves.
// Nothing would read the bytecode of the solution's files again.
Runtime WithVariablesForCalls(const Runtime& runtime) {
  return Runtime{.env = {{"PYTHONHASHSEED", "0"}, {"PYTHONDONTWRITEBYTECODE", "1"}}}.With(runtime);
}

Runtime VerifierRuntime(const Task& task) {
  const Verifier& verifier = task.phase.verifier;
  // The idle timeout is long because the sandbox may wait while other verifiers use the cores.
  const Runtime runtime{
      .idle_timeout = std::min((4 * (verifier.timeout + verifier.build_timeout)), kLongestDuration),
      .qos = Qos::kLatencySensitive};
  return (verifier.inherits_runtime ? task.runtime : Runtime())
      .With(verifier.runtime)
      .With(runtime);
}

// If the agent's sandbox is still running, its group holds the verifier's GPUs anyway.
bool DefersGpus(const RolloutAssignment& assignment) {
  return assignment.task->phase.verifier.holds_gpus_only_to_run &&
         !IsGradedInAgentsGroup(assignment);
}

// The tests' variables may hold secrets, so the solution keeps the agent's, and the agent's user.
Runtime SolutionRuntime(const Task& task) {
  Runtime runtime = VerifierRuntime(task);
  runtime.user = task.runtime.user;
  runtime.env = task.runtime.env;
  return runtime;
}

// The services that a verifier starts if it does not share those of the agent.
std::optional<ServiceStarter> VerifierServices(const RolloutAssignment& assignment) {
  const Task& task = *assignment.task;
  const std::optional<ServiceDefinitions>& services =
      task.phase.separate ? task.phase.separate->services : task.services;
  if (!services) return std::nullopt;
  const TaskExtraLayers& layers = assignment.layers;
  return ServiceStarter(*services,
                        task.phase.separate ? layers.verifier_services : layers.services);
}

// The places that grading takes in the agent's group. Phases are graded one at a time, so they
// share the places that they have in common.
std::vector<Runtime> PlacesForGrading(const RolloutAssignment& first) {
  std::map<std::string, std::vector<Runtime>> by_size;
  for (size_t number = 0; number <= first.task->later_phases.size(); ++number) {
    const RolloutAssignment phase = first.InPhase(number);
    std::vector<Runtime> places(phase.task->phase.verifier.reward->uses_second_sandbox() ? 2 : 1,
                                VerifierRuntime(*phase.task));
    // In shared isolation, only a control starts services of its own.
    if (const std::optional<ServiceStarter> services = VerifierServices(phase)) {
      std::ranges::move(services->Places(), std::back_inserter(places));
    }
    std::map<std::string, size_t> needed;
    for (const Runtime& place : places) {
      const std::string size =
          ToJson(Runtime{.cpus = place.cpus, .memory = place.memory, .gpus = place.gpus});
      if (++needed[size] > by_size[size].size()) by_size[size].push_back(place);
    }
  }
  std::vector<Runtime> all;
  for (const auto& [size, places] : by_size) all.insert(all.end(), places.begin(), places.end());
  return all;
}

using SandboxCreator = std::function<Sandbox(const CreateRequest&)>;

// Creates the sandbox that `services` will run beside.
OwnedSandbox CreateMainSandbox(const std::optional<ServiceStarter>& services, CreateRequest request,
                               const SandboxCreator& create) {
  if (services) {
    services->Prepare(request);
    if (!request.group) std::ranges::move(services->Places(), std::back_inserter(request.reserve));
  }
  return OwnedSandbox(create(request));
}

OwnedSandbox CreateWithServices(const std::optional<ServiceStarter>& services,
                                CreateRequest request, const SandboxCreator& create) {
  OwnedSandbox sandbox = CreateMainSandbox(services, std::move(request), create);
  if (services) services->Start(sandbox, create);
  return sandbox;
}

OwnedSandbox CreateFirstVerifier(const RolloutAssignment& assignment, CreateRequest request,
                                 const SandboxCreator& create) {
  const std::optional<ServiceStarter> services = VerifierServices(assignment);
  const std::optional<SeparateVerifier>& separate = assignment.task->phase.separate;
  if (!separate || (!services && !assignment.layers.verifier_has_entrypoint)) {
    return CreateWithServices(services, std::move(request), create);
  }
  request.runtime.entrypoint = false;
  OwnedSandbox sandbox = CreateMainSandbox(services, std::move(request), create);
  PreserveArtifacts(sandbox, separate->artifacts, [&] {
    if (services) {
      services->Start(sandbox, create);
    } else {
      std::ignore = sandbox.StartEntrypoint({.keep_alive = true});
    }
  });
  return sandbox;
}

void RunSetupCommand(const Sandbox& sandbox, Command command, Duration timeout) {
  command.timeout = timeout;
  command.merge_output = true;
  command.output_limit = KiB(1);
  const ExecResult result = sandbox.Exec(command);
  if (result.ok()) return;
  const std::string said(Trim(result.out.Text() + result.err.Text()));
  throw UnscorableError(fmt::format("the task's setup failed ({}){}{}", result.Describe(),
                                    said.empty() ? "" : ": ", said));
}

}  // namespace

Snapshot InitialTaskLayers(const RolloutAssignment& assignment) {
  const TaskExtraLayers& layers = assignment.layers;
  Snapshot snapshot;
  if (layers.workspace) snapshot.baseline.push_back(*layers.workspace);
  if (layers.solution && assignment.has_solution_files) {
    snapshot.baseline.push_back(*layers.solution);
  }
  return snapshot;
}

bool OutlivesGrading(const Task& task) {
  return task.phase.verifier.isolation == Isolation::kShared || !task.later_phases.empty();
}

bool IsGradedInAgentsGroup(const RolloutAssignment& assignment) {
  return OutlivesGrading(*assignment.task) || assignment.phase_number > 0;
}

OwnedSandbox StartWithServices(const RolloutAssignment& assignment, CreateRequest request,
                               const std::function<Sandbox(const CreateRequest&)>& create) {
  std::optional<ServiceStarter> services;
  if (assignment.task->services) {
    services.emplace(*assignment.task->services, assignment.layers.services);
  }
  return CreateWithServices(services, std::move(request), create);
}

PathFilter GradedPaths(const RolloutAssignment& assignment) {
  const Verifier& verifier = assignment.task->phase.verifier;
  if (verifier.isolation == Isolation::kShared) {
    // The verifier reads the live files, so every change that could be a test hook must be listed.
    return {.exclude = {"/tmp/*", "/var/tmp/*"}};
  }
  return verifier.keep.empty() ? PathFilter{.exclude = {"/"}} : PathFilter{.keep = verifier.keep};
}

bool SetUpTask(const Sandbox& sandbox, const RolloutAssignment& assignment) {
  const TaskSetup& setup = assignment.task->setup;
  PlaceFiles(sandbox, setup.files.Render(assignment.bindings()));
  if (setup.command) {
    Command command = setup.command->Render(assignment.bindings());
    if (setup.command_runs_as_root) command.user = "root";
    RunSetupCommand(sandbox, std::move(command), setup.timeout);
  }
  // A later phase's commands may need the work of the earlier phases, which a control lacks.
  if (assignment.phase_number == 0) {
    for (const Command& command : setup.commands) RunSetupCommand(sandbox, command, setup.timeout);
  }
  return !setup.files.empty() || setup.command || !setup.commands.empty() ||
         assignment.task->services;
}

Holder FinalChangesHolder(const Job& job) { return {job.holder().text + "/final"}; }

void StopSandboxesOf(const Client& client, const Job& job, const std::set<SandboxId>& spared) {
  FiberGroup stopping;
  for (const Sandbox& sandbox : client.List({{"job", job.id.text}})) {
    if (spared.contains(sandbox.id())) continue;
    stopping.Join(kMaxConcurrentStops);
    stopping.Spawn([sandbox] { sandbox.Stop(); });
  }
  stopping.Join();
}

template <class Request>
auto JobSandboxes::RetryWhileFull(const Request& request) {
  WaitReasonRecorder waiting(jobs_.database(), job_.key);
  try {
    return room_.Await([&] {
      try {
        return request();
      } catch (const Error& error) {
        if (error.code() == Code::kBusy) waiting.Set("room for a sandbox: " + error.message());
        throw;
      }
    });
  } catch (const Error& error) {
    if (error.code() == Code::kUnsupported) throw FatalJobError(error);
    if (error.code() == Code::kNotFound) throw LayerUnavailableError(error.message());
    throw;
  }
}

void JobSandboxes::SetCores(int cores) {
  starting_.Resize(std::max(kLeastConcurrentStarts, cores));
}

void JobSandboxes::FollowSupply(const Supply& supply) {
  SetCores(supply.cores);
  renewer_.Evacuate(supply.draining);
}

OwnedSandbox JobSandboxes::ForAgent(const RolloutAssignment& assignment,
                                    const std::optional<Snapshot>& from) {
  const Manifest& manifest = *assignment.manifest;
  const Task& task = *assignment.task;
  CreateRequest request{.image = assignment.image.text,
                        .runtime = task.runtime,
                        .from = from.value_or(InitialTaskLayers(assignment)),
                        .decoys = manifest.audit.decoys,
                        .relay = manifest.agent->traits().program.has_value()};
  if (OutlivesGrading(task)) {
    request.labels = {{"role", "agent"}};
    request.reserve = PlacesForGrading(assignment);
  }
  OwnedSandbox sandbox =
      StartWithServices(assignment, std::move(request),
                        std::bind_front(&JobSandboxes::Create, this, std::cref(assignment)));
  if (!from) SetUpTask(sandbox, assignment);
  return sandbox;
}

OwnedSandbox JobSandboxes::ForVerifier(const RolloutAssignment& assignment,
                                       const std::optional<Snapshot>& from, CreateRequest request,
                                       VerifierSandboxRole which) {
  const Task& task = *assignment.task;
  const bool is_for_solution = which == VerifierSandboxRole::kSolution;
  request.runtime = is_for_solution ? SolutionRuntime(task) : VerifierRuntime(task);
  if (task.phase.verifier.reward->separates_solution()) {
    request.runtime = WithVariablesForCalls(request.runtime);
  }
  request.link = is_for_solution;
  request.defer_gpus = DefersGpus(assignment) && which != VerifierSandboxRole::kSecond;
  request.group = request.share ? request.share->with : GroupToJoin(assignment, which);
  const bool expects_second =
      which == VerifierSandboxRole::kFirst && task.phase.verifier.reward->uses_second_sandbox();
  if (expects_second && !request.group) request.reserve = {request.runtime};
  if (assignment.layers.tests && !is_for_solution) request.above = {*assignment.layers.tests};
  request.image = assignment.layers.verifier_image.value_or(assignment.image).text;
  request.from = from.value_or(InitialTaskLayers(assignment));
  const bool starts_services = which == VerifierSandboxRole::kFirst && !request.share;
  const SandboxCreator create = std::bind_front(&JobSandboxes::Create, this, std::cref(assignment));
  OwnedSandbox sandbox = starts_services
                             ? CreateFirstVerifier(assignment, std::move(request), create)
                             : OwnedSandbox(create(request));
  if (!from) SetUpTask(sandbox, assignment);
  if (expects_second) first_verifiers_[job_.RolloutId(assignment.rollout)] = sandbox.id();
  return sandbox;
}

void JobSandboxes::AcquireDeferredGpus(const RolloutAssignment& assignment,
                                       const std::vector<Sandbox>& sandboxes) {
  if (!DefersGpus(assignment)) return;
  WaitReasonRecorder waiting(jobs_.database(), job_.key);
  // The node holds each request until GPUs are free or some seconds have passed.
  for (;;) {
    try {
      for (const Sandbox& sandbox : sandboxes) sandbox.AcquireGpus();
      return;
    } catch (const Error& error) {
      if (error.code() != Code::kBusy) throw;
      waiting.Set("a GPU for a verifier");
    }
    for (const Sandbox& sandbox : sandboxes) sandbox.Renew();  // Or an idle one would expire.
  }
}

// Returns a sandbox of the rollout's group, if the rollout has one.
std::optional<SandboxId> JobSandboxes::GroupToJoin(const RolloutAssignment& assignment,
                                                   VerifierSandboxRole which) {
  const std::string rollout = job_.RolloutId(assignment.rollout);
  if (const auto first = first_verifiers_.extract(rollout);
      first && which != VerifierSandboxRole::kFirst) {
    return first.mapped();
  }
  if (!IsGradedInAgentsGroup(assignment)) return std::nullopt;
  // A control shares nothing with the agent's sandbox, but needs the places that it has reserved.
  const std::vector<Sandbox> agents = client_.List({{"rollout", rollout}, {"role", "agent"}});
  return agents.empty() ? std::nullopt : std::optional(agents.back().id());
}

// They are read from a new sandbox, so that a regrade and a control get them in the same way.
Snapshot JobSandboxes::ArtifactsOf(const RolloutAssignment& assignment, const AgentOutput& work) {
  const Task& task = *assignment.task;
  const Runtime verifiers = VerifierRuntime(task);
  Runtime runtime = task.runtime.With({.user = "root", .entrypoint = false});
  runtime.cpus = verifiers.cpus;  // It may take the verifier's place in a group.
  runtime.memory = verifiers.memory;
  const OwnedSandbox sandbox(
      Create(assignment, {.image = assignment.image.text,
                          .runtime = runtime,
                          .from = work.files.value_or(InitialTaskLayers(assignment)),
                          .group = GroupToJoin(assignment, VerifierSandboxRole::kFirst)}));
  // Where two artifacts overlap, the main sandbox's wins, as in Harbor.
  Snapshot artifacts{.changes = work.behavior.service_artifacts};
  std::vector<TaskArtifact> saved = task.phase.separate.value().artifacts;
  std::erase_if(saved, [&](const TaskArtifact& artifact) {
    return artifact.service != kMainService ||
           (artifact.overlaps_volume && !artifacts.changes.empty());
  });
  std::ranges::move(SnapshotArtifacts(sandbox, saved, FinalChangesHolder(job_)),
                    std::back_inserter(artifacts.changes));
  return artifacts;
}

void JobSandboxes::StopInBackground(OwnedSandbox sandbox) {
  first_verifiers_.erase(sandbox.info().labels.at("rollout"));
  stopping_.Join(starting_.total() / 2);
  stopping_.Spawn(
      [owned = std::make_shared<OwnedSandbox>(std::move(sandbox))]() mutable { owned.reset(); });
}

Review JobSandboxes::ReviewChanges(const RolloutAssignment& assignment, const Snapshot& snapshot) {
  const ReviewRequest request{assignment.image.text, assignment.task->runtime, snapshot,
                              SharedSettingsFiles(), GradedPaths(assignment)};
  return RetryWhileFull([&] { return client_.ReviewChanges(request); });
}

Sandbox JobSandboxes::Create(const RolloutAssignment& assignment, CreateRequest request) {
  request.labels.insert({{"job", job_.id.text}, {"rollout", job_.RolloutId(assignment.rollout)}});
  // A request whose reply was lost may have created a member of a group. With the same operation
  // id, a retry finds that member. With a new id, it would wait forever for the member's place.
  const OperationId operation = request.group ? NewOperation() : OperationId();
  OwnedSandbox sandbox(RetryWhileFull([&] {
    const auto turn = starting_.Take();
    return client_.Create(request, operation);
  }));
  if (assignment.log != nullptr) assignment.log->RecordNode(sandbox.info().node);
  for (const Capability& lacking : sandbox.info().warnings) {
    const std::string warning = lacking.name + ": " + lacking.detail;
    if (warned_.insert(warning).second) jobs_.AddWarning(job_, warning);
  }
  return sandbox.Disown();
}

}  // namespace dsec::runner
