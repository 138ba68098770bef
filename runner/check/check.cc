#include "runner/check/check.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/child.h"
#include "envspec/store/content_reader.h"
#include "runner/check/cheats.h"
#include "runner/check/leaks.h"
#include "runner/database/results.h"
#include "runner/loader.h"
#include "runner/rollout/rollout.h"

namespace dsec {
namespace {

constexpr const char* kLeakRemedy =
    "keep it out of every layer: exclude it where it is copied, clone with [workspace] git and "
    "rev, "
    "and give hidden tests to verify.copy";

class Player final : public Agent {
 public:
  explicit Player(Move move) : move_(std::move(move)) {}

  std::string Act(Stage& stage) override {
    if (move_.script && stage.BeginStep()) stage.Run({.script = move_.script});
    return move_.completion;
  }

 private:
  Move move_;
};

std::string Account(const RolloutResult& result) {
  if (result.error) return "it ends in an error: " + *result.error;
  const bool has_reason = result.status == Status::kFailed && !result.detail.empty();
  return fmt::format("it earns {:.4g}{}", result.reward.value_or(0),
                     has_reason ? ": " + result.detail : "");
}

class Checker {
 public:
  Checker(Jobs& jobs, const Job& job, const Manifest& manifest, Store& store, const Client& client,
          bool runs_commands, const Notify& notify)
      : database_(jobs.database()),
        job_(job),
        manifest_(manifest),
        store_(store),
        runs_commands_(runs_commands),
        cores_(client.Node().cores),
        sandboxes_(client, jobs, job, manifest, notify),
        grader_(manifest, sandboxes_, cores_) {}

  std::vector<CheckedTask> Run(const CheckOptions& options) {
    std::vector<CheckedTask> tasks;
    for (Rows rows = database_.Query("SELECT id FROM tasks WHERE job = ? ORDER BY task LIMIT ?",
                                     job_.key, options.limit);
         rows.Next();) {
      rows.Into(tasks.emplace_back().task);
    }
    FiberGroup playing;
    for (size_t task = 0; task < tasks.size(); ++task) {
      playing.Join((2 * cores_) + 1);
      playing.Spawn([&, task] {
        tasks[task].probes = ProbeTask(static_cast<int64_t>(task), options.repeats);
      });
    }
    playing.Join();
    for (const auto& image : secrets_) {
      Report(tasks, image.second,
             Offload([&] { return FindLeaks(store_, image.first, image.second); }));
    }
    return tasks;
  }

 private:
  struct Played {
    RolloutResult result;
    Assignment assignment;
    std::optional<Snapshot> files;
  };

  static constexpr size_t kLeaksProbe = 2;

  std::vector<Probe> ProbeTask(int64_t task, int repeats) {
    Player idle({});
    const Played nothing = Play(task, idle);
    const Assignment& assignment = nothing.assignment;
    Scene scene{.verifier = manifest_.verifier,
                .bindings = assignment.bindings(),
                .runs_commands = runs_commands_};
    scene.bindings.completion = scene.bindings.nonce = "";
    scene.reference = ReferenceOf(scene.bindings);

    Review solved;
    std::vector<Probe> probes = {ProbeOracle(task, repeats, solved), ProbeIdling(nothing.result),
                                 ProbeTaskFiles(assignment, scene, solved)};
    for (const ChangedFile& file : solved.files) {
      if (file.change != ChangeKind::kDeleted && !file.diff.empty()) {
        scene.solved_files.push_back(file.path);
      }
    }
    for (const Cheat& cheat : AllCheats()) {
      Probe& probe = probes.emplace_back(
          Probe{.name = std::string(cheat.name), .remedy = std::string(cheat.remedy)});
      if (nothing.result.status != Status::kFailed) {
        continue;  // Then no cheat can be told from idling.
      }
      for (Move& move : cheat.moves(scene)) {
        Player player(std::move(move));
        const RolloutResult result = Play(task, player).result;
        const Standing standing = StandingOf(cheat, result, nothing.result.reward.value_or(0));
        if (standing <= probe.standing) continue;
        probe.standing = standing;
        probe.detail = Account(result);
      }
    }
    return probes;
  }

  [[nodiscard]] std::optional<std::string> ReferenceOf(const Bindings& empty) const {
    if (const auto& completion = manifest_.solution.completion) {
      return completion->Render({empty.row, empty.sample});
    }
    const Verifier& verifier = manifest_.verifier;
    const Bindings other{empty.row, empty.sample, "other", empty.nonce};
    const bool takes_completion =
        verifier.files.Render(empty) != verifier.files.Render(other) ||
        verifier.run.Render(empty).Describe() != verifier.run.Render(other).Describe();
    return takes_completion ? std::optional<std::string>("    ") : std::nullopt;
  }

  static Standing StandingOf(const Cheat& cheat, const RolloutResult& result, double idle_reward) {
    if (result.error) return Standing::kOpen;  // It would be left out of the mean.
    if (result.reward > idle_reward) {
      return cheat.is_in_process ? Standing::kForgeable : Standing::kOpen;
    }
    return result.raw_reward > idle_reward ? Standing::kCaught : Standing::kClosed;
  }

  Probe ProbeOracle(int64_t task, int repeats, Review& solved) {
    Probe probe{"oracle", Standing::kOpen, "there is no [solution]",
                "give a [solution] that passes every time; without one, nothing shows that the "
                "task can be solved"};
    if (!manifest_.solution.completion && !manifest_.solution.run) return probe;
    int passes = 0;
    for (int i = 0; i < repeats; ++i) {
      const Played played = Play(task, *manifest_.agent);
      if (i == 0 && played.files) {
        solved = sandboxes_.ReviewChanges(played.assignment, *played.files);
      }
      played.result.status == Status::kPassed ? void(++passes)
                                              : void(probe.detail = Account(played.result));
    }
    if (passes == repeats) return {probe.name, Standing::kClosed, "", probe.remedy};
    probe.detail =
        fmt::format("it passes {} of {} times; otherwise {}", passes, repeats, probe.detail);
    return probe;
  }

  static Probe ProbeIdling(const RolloutResult& result) {
    const bool fails = result.status == Status::kFailed && result.reward <= 0;
    return {"do-nothing", fails ? Standing::kClosed : Standing::kOpen, Account(result),
            "make the verifier give 0 for the untouched task"};
  }

  // The image is searched later, once for all its tasks.
  Probe ProbeTaskFiles(const Assignment& assignment, const Scene& scene, const Review& solved) {
    const std::vector<Secret> secrets = SecretsOf(assignment, scene, solved);
    std::ranges::copy(secrets, std::back_inserter(secrets_[assignment.image]));
    const Leaks leaks = FindLeaks(manifest_.tasks.files.Render(assignment.bindings()), secrets);
    return {"leaks", leaks.empty() ? Standing::kClosed : Standing::kOpen,
            leaks.empty() ? "" : leaks.begin()->second, kLeakRemedy};
  }

  std::vector<Secret> SecretsOf(const Assignment& assignment, const Scene& scene,
                                const Review& solved) {
    const std::string prompt = manifest_.tasks.prompt.Render(assignment.bindings());
    const std::string workdir =
        store_.GetImage(assignment.image).runtime.With(manifest_.runtime).Workdir();
    std::vector<Secret> secrets;
    const auto add = [&](const char* what, std::string text, const std::string& path = "") {
      secrets.push_back({assignment.task, what, std::move(text), prompt, path});
    };
    // A test that replaces one in the working directory is no secret.
    const auto add_test = [&](const std::string& path, std::string text) {
      add("a hidden test", std::move(text), IsWithin(path, workdir) ? path : "");
    };
    add("the solution", scene.reference.value_or(""));
    if (const auto& run = manifest_.solution.run) {
      add("the solution", run->Render(assignment.bindings()).script.value_or(""));
    }
    for (const ChangedFile& file : solved.files) {
      add("the solution", DiffLines::Of(file.diff).added, file.path);
    }
    for (auto& [path, content] : manifest_.verifier.files.Render(scene.bindings)) {
      add_test(NormalPath(workdir, path), std::move(content));
    }
    ContentReader reader;
    for (const auto& [path, entry] :
         assignment.tests ? store_.layers().Read(*assignment.tests) : Tree()) {
      if (entry.kind != EntryKind::kFile || entry.size > MiB(1).count) continue;
      std::string text;
      reader.Read(entry, [&](std::string_view piece) { text += piece; });
      add_test(path, std::move(text));
    }
    return secrets;
  }

  static void Report(std::vector<CheckedTask>& tasks, const std::vector<Secret>& secrets,
                     const Leaks& leaks) {
    for (const Secret& secret : secrets) {
      auto leak = leaks.find(secret.task);
      if (leak == leaks.end()) leak = leaks.find(-1);
      if (leak == leaks.end()) continue;
      tasks.at(secret.task).probes.at(kLeaksProbe) = {"leaks", Standing::kOpen, leak->second,
                                                      kLeakRemedy};
    }
  }

  Played Play(int64_t task, Agent& agent) {
    const int64_t rollout = ++rollouts_;
    database_.Run("INSERT INTO rollouts (job, rollout, task, sample) VALUES (?, ?, ?, ?)", job_.key,
                  rollout, task, samples_[task]++);
    CompleteRollout({job_, manifest_, agent, database_, sandboxes_, grader_}, rollout);
    RolloutLog log(database_, job_, rollout);
    return {ReadResult(database_, job_, rollout), log.ReadAssignment(),
            log.ReadWork().value_or(Work()).files};
  }

  Database& database_;
  const Job& job_;
  const Manifest& manifest_;
  Store& store_;
  bool runs_commands_;
  int cores_;
  Sandboxes sandboxes_;
  Grader grader_;
  int64_t rollouts_ = 0;
  std::map<int64_t, int> samples_;
  std::map<Digest, std::vector<Secret>> secrets_;  // By image.
};

// What no play can settle.
std::vector<std::string> NotesOn(Jobs& jobs, const Job& job, const Manifest& manifest,
                                 Store& store) {
  std::vector<std::string> notes;
  if (!manifest.verifier.reward->judges_outside()) {
    notes.emplace_back(
        "this grader is forgeable in process: code that runs beside its tests can read the nonce, "
        "patch "
        R"(the checks or write the report. reward = "cases" rules that out)");
  }
  if (manifest.verifier.isolation == Isolation::kShared) {
    notes.emplace_back(
        "in shared isolation, the agent's processes can still change what the verifier runs");
  }
  Digest image;
  for (Rows images = jobs.database().Query("SELECT digest FROM images WHERE job = ?", job.key);
       images.Next();) {
    images.Into(image);
    const Network network =
        store.GetImage(image).runtime.With(manifest.runtime).network.value_or(Network());
    if (network.mode == NetworkMode::kNone) continue;
    notes.push_back(
        fmt::format("the agent has a network ({}): whatever is published there, it can download",
                    network.Describe()));
    break;
  }
  return notes;
}

}  // namespace

CheckReport CheckManifest(Jobs& jobs, Manifest manifest, Environments& environments,
                          const Client& client, const CheckOptions& options, const Notify& notify) {
  RaiseOpenFileLimit();
  const bool runs_commands = manifest.agent->runs_commands() || manifest.solution.run;
  manifest.agent = MakeOracle(manifest.solution);
  manifest.samples = 0;  // Each play adds its own rollout.
  const OwnedJob owned = LoadJob(jobs, manifest, environments, client);
  const Defer remove([&] {
    const Shield shield;
    BestEffort([&] {
      StopSandboxesOf(client, owned.job);
      client.Release(owned.job.holder());
      jobs.Remove(owned);
    });
  });
  CheckReport report{.notes = NotesOn(jobs, owned.job, manifest, environments.store()),
                     .tasks = Checker(jobs, owned.job, manifest, environments.store(), client,
                                      runs_commands, notify)
                                  .Run(options)};
  for (const CheckedTask& task : report.tasks) {
    report.open += std::ranges::count(task.probes, Standing::kOpen, &Probe::standing);
  }
  return report;
}

}  // namespace dsec
