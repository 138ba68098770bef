#include "runner/rollout/sandboxes.h"

#include "base/backoff.h"

namespace dsec {

bool WriteTaskFiles(const Sandbox& sandbox, const Manifest& manifest,
                    const Assignment& assignment) {
  for (const auto& [path, content] : manifest.tasks.files.Render(assignment.bindings())) {
    sandbox.WriteFile(path, content);
  }
  return !manifest.tasks.files.empty();
}

void StopSandboxesOf(const Client& client, const Job& job, const std::set<SandboxId>& spared) {
  constexpr size_t kAtOnce = 16;
  FiberGroup stopping;
  for (const Sandbox& sandbox : client.List()) {
    const auto label = sandbox.info().labels.find("job");
    if (label == sandbox.info().labels.end() || label->second != job.id.text ||
        spared.contains(sandbox.id())) {
      continue;
    }
    stopping.Join(kAtOnce);
    stopping.Spawn([sandbox] { sandbox.Stop(); });
  }
  stopping.Join();
}

OwnedSandbox Sandboxes::ForAgent(const Assignment& assignment,
                                 const std::optional<Snapshot>& from) {
  return Start(assignment, from,
               {.runtime = manifest_.runtime,
                .decoys = manifest_.audit.decoys,
                .relay = manifest_.agent->is_program()});
}

OwnedSandbox Sandboxes::ForVerifier(const Assignment& assignment,
                                    const std::optional<Snapshot>& from, CreateRequest request) {
  const Verifier& verifier = manifest_.verifier;
  // It may idle while a few others have the cores.
  const Runtime runtime{
      .idle_timeout = std::min((4 * (verifier.timeout + verifier.build_timeout)), kLongestDuration),
      .qos = Qos::kLatencySensitive,
      .network = verifier.network};
  request.runtime = manifest_.runtime.With(runtime);
  if (assignment.tests) request.above = {*assignment.tests};
  return Start(assignment, from, std::move(request));
}

Review Sandboxes::ReviewChanges(const Assignment& assignment, const Snapshot& snapshot) const {
  return client_.ReviewChanges({assignment.image.text, manifest_.runtime, snapshot});
}

OwnedSandbox Sandboxes::Start(const Assignment& assignment, const std::optional<Snapshot>& from,
                              CreateRequest request) {
  request.image = assignment.image.text;
  request.from = from.value_or(Snapshot());
  request.labels = {{"job", job_.id.text}, {"rollout", job_.RolloutId(assignment.rollout)}};
  OwnedSandbox sandbox(CreateWhenThereIsRoom(request));
  RolloutLog(jobs_.database(), job_, assignment.rollout).NoteNode(sandbox.info().node);
  for (const Capability& lacking : sandbox.info().warnings) {
    const std::string warning = lacking.name + ": " + lacking.detail;
    if (warned_.insert(warning).second) jobs_.AddWarning(job_, warning);
  }
  if (!from) WriteTaskFiles(sandbox, manifest_, assignment);
  return sandbox;
}

Sandbox Sandboxes::CreateWhenThereIsRoom(const CreateRequest& request) {
  for (Backoff backoff(20ms, 2s);; backoff.Sleep()) {
    try {
      return client_.Create(request);
    } catch (const Error& error) {
      if (error.code() == Code::kUnsupported) throw Halt(error);
      if (error.code() == Code::kNotFound) throw Unscorable(error.message());
      if (error.code() != Code::kBusy) throw;
      if (told_of_wait_ != Deadline() && Clock::now() < told_of_wait_ + 1min) continue;
      told_of_wait_ = Clock::now();
      notify_("waiting, as " + error.message());
    }
  }
}

}  // namespace dsec
