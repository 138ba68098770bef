#include "runner/sandboxes/job_image_builder.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/process/child_process.h"
#include "runner/manifest/task_digests.h"

namespace dsec::runner {

JobImageBuilder::JobImageBuilder(Database& database, const Job& job, const Manifest& manifest,
                                 envspec::EnvironmentResolver& environments)
    : tasks_(database, job),
      job_(job),
      manifest_(manifest),
      environments_(environments),
      builders_(std::clamp(UsableCores() / 2, 2, 8)) {
  if (const std::optional<AgentProgram>& program = manifest.agent->traits().installed_program) {
    program_installer_.emplace(*program, environments);
  }
}

void JobImageBuilder::Validate(const std::string& key) {
  const Json row = FirstRow(key);
  const Task task = manifest_.tasks.TaskOf(row);
  ImageCandidates(task.environment, row);
  if (!task.services) return;
  for (const TaskService& service : task.services->others)
    ImageCandidates(service.environment, row);
}

Digest JobImageBuilder::EnsureBuilt(const std::string& key) {
  ImageState& state = images_[key];
  const auto turn = state.turn.Take();
  if (state.image.empty()) state.image = tasks_.ImageOf(key);
  if (!state.image.empty()) return state.image;
  if (!state.failure) {
    try {
      const auto builder = builders_.Take();
      return Build(key);
    } catch (const std::exception& failure) {
      state.failure = AsError(failure);
    }
  }
  throw Error(*state.failure);
}

void JobImageBuilder::RebuildTestLayers(const std::string& key) {
  if (const Digest image = tasks_.ImageOf(key); !image.empty()) BuildTaskLayers(key, image, true);
}

Json JobImageBuilder::FirstRow(const std::string& key) {
  return manifest_.tasks.Decode(ParseJson(tasks_.NextIn(key).value().row));
}

std::vector<envspec::EnvironmentResolver::ImageOrSpec> JobImageBuilder::ImageCandidates(
    const TaskEnvironment& environment, const Json& row) {
  if (const auto* docker = std::get_if<DockerEnvironment>(&environment)) {
    const std::vector<envspec::EnvironmentSpec> specs = docker->Specs();
    return {specs.begin(), specs.end()};
  }
  if (std::holds_alternative<NoEnvironment>(environment)) {
    return {environments_.store().PutImage({})};
  }
  const auto& named = std::get<NamedEnvironment>(environment);
  if (named.inline_spec) {
    const std::vector<std::string> overrides = named.SpecOverrides(row);
    envspec::EnvironmentSpec spec =
        envspec::ParseInlineSpec(named.inline_spec->With(overrides, named.folder));
    if (!overrides.empty()) spec.name = {};  // A variant must not take over the spec's image name.
    return {std::move(spec)};
  }
  return {Within(named.where, [&] {
    return environments_.Find(named.name.Render({.row = row}), named.folder,
                              named.SpecOverrides(row));
  })};
}

Digest JobImageBuilder::BuildFirstCandidate(const TaskEnvironment& environment, const Json& row,
                                            const std::string& title) {
  const std::vector<envspec::EnvironmentResolver::ImageOrSpec> candidates =
      ImageCandidates(environment, row);
  for (size_t i = 0;; ++i) {
    try {
      return environments_.BuildIfNeeded(candidates.at(i));
    } catch (const Error& error) {
      if (i + 1 == candidates.size()) throw;
      environments_.ReportProgress(
          fmt::format("warning: {}: {}; building its Dockerfile instead", title, error.message()));
    }
  }
}

Digest JobImageBuilder::Build(const std::string& key) {
  const Json row = FirstRow(key);
  Digest image = BuildFirstCandidate(manifest_.tasks.TaskOf(row).environment, row, key);
  if (program_installer_) image = program_installer_->AddTo(image);
  Offload([&] { environments_.store().Hold(image, {job_.holder().text + "/images"}); });
  BuildTaskLayers(key, image, false);
  tasks_.SetImage(key, image);
  return image;
}

Digest JobImageBuilder::BuildOtherImage(const TaskEnvironment& environment, const Json& row,
                                        const std::string& title, BuiltSoFar& built) {
  const auto* named = std::get_if<NamedEnvironment>(&environment);
  Digest unshared;
  Digest& image = named != nullptr ? built.images[named->name.Render({.row = row})] : unshared;
  if (!image.empty()) return image;
  image = Within(title, [&] { return BuildFirstCandidate(environment, row, title); });
  Offload([&] { environments_.store().Hold(image, {job_.holder().text + "/images"}); });
  return image;
}

ServiceImages JobImageBuilder::BuildServiceImages(const std::optional<ServiceDefinitions>& services,
                                                  const Json& row, BuiltSoFar& built) {
  ServiceImages images;
  if (!services) return images;
  for (const TaskService& service : services->others) {
    const std::string& name = service.role.name;
    const Digest image =
        BuildOtherImage(service.environment, row, fmt::format("the service '{}'", name), built);
    const Runtime own = environments_.store().GetImage(image).runtime;
    images[name] = {image, Runtime{.cpus = own.cpus, .memory = own.memory}};
  }
  return images;
}

void JobImageBuilder::BuildTaskLayers(const std::string& key, const Digest& image,
                                      bool only_tests) {
  const Task& common = manifest_.tasks.common;
  if (!only_tests && !common.phase.verifier.tests && !common.setup.copy && !common.solution.copy &&
      !common.services) {
    return;
  }
  const Runtime runtime = environments_.store().GetImage(image).runtime;
  BuiltSoFar built;
  for (auto stored = tasks_.NextIn(key); stored; stored = tasks_.NextIn(key, stored->number)) {
    BuildLayersOfTask(*stored, image, runtime, only_tests, built);
  }
}

TaskExtraLayers JobImageBuilder::EnsureLayersOfAddedTask(const RolloutAssignment& assignment) {
  const Task& task = *assignment.task;
  const auto is_complete = [&](const TaskExtraLayers& layers) {
    return !layers.are_unbuilt && (!task.setup.copy || layers.workspace) &&
           (!task.phase.verifier.tests || layers.tests) &&
           (!task.services || !layers.services.empty());
  };
  if (is_complete(assignment.layers)) return assignment.layers;
  const auto turn = adding_.Take();
  StoredTask stored = tasks_.Read(assignment.task_number);
  if (is_complete(stored.layers)) return stored.layers;  // Another rollout has built them.
  BuiltSoFar built;
  const Runtime runtime = environments_.store().GetImage(assignment.image).runtime;
  BuildLayersOfTask(stored, assignment.image, runtime, false, built);
  return stored.layers;
}

// Tasks that copy the same files share a layer.
JobImageBuilder::PackedCopy JobImageBuilder::Pack(const std::optional<FolderTemplate>& folder,
                                                  const Json& row, const Digest& image,
                                                  const std::string& workdir, BuiltSoFar& built) {
  if (!folder) return {};
  const envspec::LayerSpec section = folder->Render({.row = row}, workdir);
  PackedCopy& copy =
      built.copies[Encode(section.copy.back().native(), section.dest, section.exclude, image)];
  if (!copy.layer) {
    copy.layer = environments_.BuildExtraLayer(section, image);
    environments_.store().layers().Hold(*copy.layer, {job_.holder().text + "/tasks"});
    copy.content = Offload([&] { return DigestOfCopy(section); });
  }
  return copy;
}

std::optional<Digest> JobImageBuilder::BuildForVerifier(const Task& task, const Json& row,
                                                        const Digest& image, const Runtime& runtime,
                                                        TaskExtraLayers& layers,
                                                        BuiltSoFar& built) {
  layers.verifier_image.reset();
  if (const std::optional<SeparateVerifier>& separate = task.phase.separate) {
    layers.verifier_image = BuildOtherImage(separate->environment, row, "the verifier", built);
    layers.verifier_has_entrypoint =
        !environments_.store().GetImage(*layers.verifier_image).entrypoint.empty();
    layers.verifier_services = BuildServiceImages(separate->services, row, built);
  }
  const PackedCopy tests =
      Pack(task.phase.verifier.tests, row, layers.verifier_image.value_or(image),
           runtime.With(task.runtime).Workdir(), built);
  layers.tests = tests.layer;
  return tests.content ? tests.content : layers.verifier_image;
}

void JobImageBuilder::BuildLayersOfTask(StoredTask& stored, const Digest& image,
                                        const Runtime& runtime, bool only_tests,
                                        BuiltSoFar& built) {
  const Json row = manifest_.tasks.Decode(ParseJson(stored.row));
  const Task task = manifest_.tasks.TaskOf(row);
  TaskExtraLayers& layers = stored.layers;
  std::optional<Digest> task_digest;
  // A regrade's manifest may have other services than the job had.
  layers.services = BuildServiceImages(task.services, row, built);
  if (!only_tests) {
    layers.are_unbuilt = false;
    const std::string workdir = runtime.With(task.runtime).Workdir();
    const PackedCopy workspace = Pack(task.setup.copy, row, image, workdir, built);
    layers.workspace = workspace.layer;
    task_digest = TaskDigest(manifest_, row, workspace.content);
    const auto pack_solution = [&] {
      layers.solution = Pack(task.solution.copy, row, image, workdir, built).layer;
    };
    // Another agent's job needs the solution only as a control, and can do without.
    if (manifest_.agent->traits().applies_solution) {
      pack_solution();
    } else if (manifest_.tasks.has_tasks_with_own_settings()) {
      BestEffort("pack the solution of the task " + stored.id, pack_solution);
    }
  }
  layers.later_phases.clear();
  std::optional<Digest> tests = BuildForVerifier(task, row, image, runtime, layers, built);
  std::vector<TaskExtraLayers> later_phases;
  for (const Task& later : task.later_phases) {
    const std::optional<Digest> more =
        BuildForVerifier(later, row, image, runtime, later_phases.emplace_back(layers), built);
    tests = DigestOf(Encode(tests, more));
  }
  layers.later_phases = std::move(later_phases);
  tasks_.SetLayers(stored.number, layers, task_digest, VerifyDigest(manifest_, tests));
}

}  // namespace dsec::runner
