// Tests `dsec run`: agents, rewards, gates, and whether a failure is attributed to the agent or to
// dsec.

#include <set>

#include <fmt/format.h>

#include "cli/testing/job_fixture.h"

namespace dsec::cli {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

Path Example(const char* name) { return Path(DSEC_SOURCE_FOLDER "/testdata/examples") / name; }

class RunTest : public JobTest {
 protected:
  // One task for each script, which the agent runs as its only step, followed by "touch finished".
  void WriteScripts(const std::vector<std::string>& scripts, const std::string& rest) {
    std::string lines;
    for (const std::string& script : scripts) {
      lines += Dump({{"id", script}, {"steps", {script, "touch finished"}}}) + "\n";
    }
    home().folder().Write("tasks.jsonl", lines);
    WriteManifest("[agent]\nkind = 'script'\nsteps_field = 'steps'\n" + rest);
  }
};

TEST_F(RunTest, TheQuickstartEndsInATableAndLeavesNothingBehind) {
  const std::string node = client().Node().id;
  const DsecResult outcome = home().Run({"run", Example("quickstart/eval.toml")});
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              testing::ContainsRegex("ROLLOUT +TASK.*halvings +0 +failed +0 +0 +timed out"));
  EXPECT_THAT(Dsec({"status", "--json"}),
              HasMembers(R"({"tasks": 4, "rollouts": 8, "passed": 4, "failed": 4, "errors": 0,
      "pending": 0, "flagged": 1, "mean_reward": 0.5, "coverage": 1, "pass_at_k": {"1": 0.5, "2": 0.75}})"));
  EXPECT_THAT(
      Results()[6],
      HasMembers(
          R"({"task": "halvings", "sample": 0, "status": "failed", "reward": 0, "raw_reward": 0,
      "ending": "done", "verdict": "timeout", "error": null, "attempts": 1, "steps": 0, "findings": []})"));
  home().Disconnect();
  EXPECT_TRUE(Eventually([&] { return home().Leftovers(node).empty(); }));
}

TEST_F(RunTest, TheRepairExampleNeedsItsRepairs) {
  for (const auto& [kind, passed] : {std::pair{"script", 3}, {"oracle", 3}, {"nop", 0}}) {
    EXPECT_EQ(Dsec({"run", Example("repair/eval.toml"), "--json", "--set",
                    fmt::format("agent.kind={}", kind)})["passed"],
              passed);
  }
}

TEST_F(RunTest, HumanEvalPassesItsReferenceSolutionsAndNoEmptyOrEscapingOne) {
  const std::string file = Getenv("DSEC_HUMANEVAL");
  if (file.empty()) GTEST_SKIP() << "DSEC_HUMANEVAL does not name a copy of HumanEval.jsonl.gz";
  std::vector<std::string> run = {"run", Example("humaneval/humaneval.toml"), "--json", "--set",
                                  "tasks.file=" + file};
  EXPECT_THAT(Dsec(run), HasMembers(R"({"rollouts": 164, "passed": 164, "flagged": 0})"));

  std::string samples;
  for (int i = 0; i < 164; ++i) {
    for (const char* completion :
         {"    pass\n", "    import os; os._exit(0)\n", "    pass\nimport os; os._exit(0)\n"}) {
      samples +=
          Dump({{"task_id", fmt::format("HumanEval/{}", i)}, {"completion", completion}}) + "\n";
    }
  }
  home().folder().Write("samples.jsonl", samples);
  run.insert(run.end(), {"--set", "agent.kind=samples", "--set", "agent.file=samples.jsonl"});
  EXPECT_THAT(Dsec(run),
              HasMembers(R"({"rollouts": 492, "passed": 0, "failed": 492, "mean_reward": 0})"));
}

TEST_F(RunTest, StepsShareAShellAndGoOnAfterAFailure) {
  WriteManifest(R"x(files."in put.txt" = "task {{id}}"
    [agent]
    kind = 'script'
    step_timeout = '300ms'
    steps = ['sleep 60', 'false', 'mkdir d; cd d; v={{id}}', 'cat ../in*.txt > out; echo " $v" >> out', ['ls', 'check.sh']]
    [verify]
    files."check.sh" = 'test "$(cat d/out)" = "task 0 0"'
    run = 'sh check.sh')x");
  EXPECT_EQ(RunJob()["passed"], 1);
  const Json steps = Dsec({"show", "0", "--json"})["transcript"];
  EXPECT_EQ(steps[0]["commands"][0]["exit"], "timed_out");
  EXPECT_THAT(steps[4]["commands"][0]["stderr"].get<std::string>(), HasSubstr("No such file"));
}

TEST_F(RunTest, TheVerifierSeesOnlyTheChangesThatAreKept) {
  WriteScripts(
      {"echo yes > answer", "ln -sf /bin/true /usr/bin/grep", "echo no | tee answer expected",
       "echo yes > /tmp/x"},
      "[verify]\nprotect = ['expected']\nrun = 'grep -qf expected answer || grep -q yes /tmp/x'");
  RunJob({"tasks.files.expected=yes"});
  EXPECT_THAT(ResultColumn("reward"), ElementsAre(1, 0, 0, 0));
  RunJob({"tasks.files.expected=yes", "verify.keep=['/']", "verify.protect=[]"});
  EXPECT_THAT(ResultColumn("raw_reward"), Each(1));
}

TEST_F(RunTest, AHostileAgentHarmsOnlyItselfAndIsNeverAnError) {
  if (!HasMemoryCgroup() || !Enforces("pids limit")) {
    GTEST_SKIP() << "there are no cgroups to divide";
  }
  WriteScripts({"true", "while :; do :; done", "f() { f | f & }; f; sleep 60", "yes",
                "head -c 100000 /dev/urandom; printf '\\0\\033[2J'", "kill -9 -1", "tail /dev/zero",
                "rm -rf --no-preserve-root /",
                "for i in $(seq 99); do head -c 9M /dev/zero > $i; done", "truncate -s 60M a b c",
                "python3 -c \"import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')\""},
               "step_timeout = '3s'\n[runtime]\nmemory = '128MiB'\npids = 64\ndisk = "
               "'64MiB'\n[verify]\nrun = 'test -f finished'");
  EXPECT_EQ(RunJob()["errors"], 0);
  const auto any = testing::_;
  EXPECT_THAT(ResultColumn("ending"),
              ElementsAre("done", "done", any, "done", "done", "done", "out_of_memory", "crashed",
                          "crashed", "done", "crashed"));
  EXPECT_THAT(ResultColumn("reward"), ElementsAre(1, 1, any, 1, 1, 1, 0, 0, 0, 1, 0));
  EXPECT_THAT(home().Run({"show", Results()[4]["rollout"]}).out,
              testing::AllOf(HasSubstr("\\x00\\x1b[2J"), testing::Not(HasSubstr("\x1b"))));
}

TEST_F(RunTest, AHostileCompletionScoresZero) {
  if (!HasMemoryCgroup() || !Enforces("pids limit")) {
    GTEST_SKIP() << "there are no cgroups to divide";
  }
  std::string samples;
  for (const char* code :
       {"pass", "while True: print('x' * 999)", "b'x' * 10**9", "import os; os.abort()",
        "import os\nwhile True:\n  try: os.fork()\n  except OSError: pass", "\\0"}) {
    samples += Dump({{"id", 0}, {"completion", Replace(code, "\\0", {"\0", 1})}}) + "\n";
  }
  home().folder().Write("samples.jsonl", samples);
  WriteManifest(
      "[agent]\nkind = 'samples'\nfile = 'samples.jsonl'\n[runtime]\nmemory = '256MiB'\npids = 16\n"
      "[verify]\nrun = ['python3', '-c', '{{completion}}']\ntimeout = '1s'");
  EXPECT_THAT(RunJob(), HasMembers(R"({"passed": 1, "failed": 5, "errors": 0})"));
  EXPECT_THAT(ResultColumn("verdict"), ElementsAre("passed", "timeout", "out_of_memory",
                                                   "runtime_error", "timeout", "runtime_error"));
}

TEST_F(RunTest, AVerifierCannotEscapeItsTimeoutByKeepingTheCoresBusy) {
  WriteManifest(
      "[agent]\nkind = 'nop'\n[verify]\ntimeout = '1s'\n"
      "run = 'for i in $(seq $((4 * $(nproc)))); do while :; do :; done & done; wait'");
  RunJob();
  EXPECT_THAT(Results()[0], HasMembers(R"({"reward": 0, "verdict": "timeout"})"));
}

TEST_F(RunTest, AnAgentOutOfTimeIsGradedAsItStands) {
  WriteScripts({"touch early; sleep 60"},
               "timeout = '500ms'\n[verify]\nrun = 'test -f early -a ! -f finished'");
  RunJob();
  EXPECT_THAT(Results()[0], HasMembers(R"({"ending": "timeout", "reward": 1, "steps": 1})"));
}

TEST_F(RunTest, AFileRewardIsTheNumberWrittenWhateverTheExitCode) {
  WriteScripts(
      {"echo 'echo 0.25 > reward.txt' > give",
       R"(echo "echo '{\"reward\": 1, \"other\": 0}' > reward.json" > give)",
       "echo 'echo nan > reward.txt' > give", "echo 'rm reward.txt; mkfifo reward.txt' > give",
       "mkdir -p /logs/verifier; echo '{\"reward\": 1}' > /logs/verifier/reward.json"},
      "[verify]\nreward = 'file'\nkeep = ['/']\nrun = 'cd /logs/verifier; echo 0 > reward.txt; sh "
      "/workspace/give; exit 1'");
  EXPECT_THAT(RunJob(), HasMembers(R"({"passed": 1, "errors": 0, "mean_reward": 0.25})"));
  EXPECT_THAT(ResultColumn("reward"), ElementsAre(0.25, 1, 0, 0, 0));
  EXPECT_EQ(RunJob({"verify.pass_threshold=0.25"})["passed"], 2);
}

TEST_F(RunTest, AShellThatTheTaskLacksIsNotTheAgentsFault) {
  WriteManifest(
      "[agent]\nkind = 'script'\nsteps = ['touch out']\n[verify]\nrun = ['test', '-f', 'out']");
  for (const char* lack :
       {"runtime.shell=['/bin/absent', '-c']", "tasks.setup=rm /bin/sh /bin/bash"}) {
    RunJob({lack}, 3);
    EXPECT_THAT(Dump(Results()[0]["error"]), testing::HasSubstr("has no shell")) << lack;
  }
  RunJob({"tasks.setup=rm /bin/sh /bin/bash", "agent.steps=[['touch', 'out']]"});
  EXPECT_EQ(Results()[0]["reward"], 1) << "nothing needed one";
  RunJob({"tasks.setup=true", "agent.steps=['rm /bin/sh', 'touch out']"});
  EXPECT_THAT(Results()[0], HasMembers(R"({"ending": "crashed", "reward": 0})"));
}

TEST_F(RunTest, ABrokenVerifierIsAnErrorThatTheMeanLeavesOutAndTheGateCountsAsZero) {
  home().folder().Write("tasks.jsonl",
                        R"([{"id": 0, "tool": "true"}, {"id": 1, "tool": "pytset"}])");
  WriteManifest("[agent]\nkind = 'nop'\n[verify]\nrun = ['{{tool}}']");
  EXPECT_THAT(RunJob({"gate.min_reward=0.9"}, 3),
              HasMembers(R"({"errors": 1, "mean_reward": 1, "coverage": 0.5})"));
  EXPECT_THAT(Results()[1],
              HasMembers(R"({"status": "error", "reward": null, "raw_reward": null})"));
  EXPECT_THAT(Results()[1]["error"].get<std::string>(), HasSubstr("there is no program 'pytset'"));
  RunJob({"gate.max_errors=1", "gate.min_reward=0.9"}, 1);
  RunJob({"gate.max_errors=1", "gate.min_reward=0.5"}, 0);
  EXPECT_THAT(RunJob({"verify.run=['./for-the-agent-to-write']"}), HasMembers(R"({"failed": 2})"));
  EXPECT_EQ(RunJob({"verify.run=cd . && {{tool}} -q"}, 3)["errors"], 1);
  EXPECT_EQ(RunJob({"verify.run=['/usr/bin/{{tool}}']"}, 3)["errors"], 1);
  EXPECT_EQ(RunJob({"verify.run=./for-the-agent-to-write"})["failed"], 2);
  EXPECT_EQ(RunJob({"verify.keep=['/usr/local']"})["failed"], 1);
  EXPECT_THAT(RunJob({"verify.reward=file"}, 3),
              HasMembers(R"({"errors": 2, "mean_reward": null, "pass_at_k": {}})"));
}

TEST_F(RunTest, ATaskWithoutASampleFailsUnlessToldOtherwise) {
  WriteTasks(2);
  home().folder().Write("samples.jsonl", R"({"id": "1", "completion": "```\nx\n```"})");
  WriteManifest(
      "[agent]\nkind = 'samples'\nfile = 'samples.jsonl'\nextract = 'first_fence'\n[verify]\nrun = "
      "'echo {{completion}}'\nexpect = 'x'");
  EXPECT_THAT(RunJob(), HasMembers(R"({"tasks": 2, "passed": 1, "failed": 1})"));
  EXPECT_THAT(RunJob({"agent.missing=skip"}),
              HasMembers(R"({"tasks": 1, "passed": 1, "failed": 0})"));
  EXPECT_THAT(RunJob({"agent.missing=error"}, 3), HasMembers(R"({"errors": 1})"));
}

TEST_F(RunTest, BadInputGivesFileLineAndCauseBeforeAnythingRuns) {
  const std::string good = "[agent]\nkind = 'nop'\n[verify]\nrun = 'echo {{id}}'\n";
  const auto complaint = [&](const std::string& manifest, const std::string& tasks) {
    home().folder().Write("tasks.jsonl", tasks);
    WriteManifest(manifest);
    const DsecResult outcome = StartRun().Wait();
    EXPECT_EQ(outcome.code, 2);
    EXPECT_EQ(outcome.out, "");
    return outcome.err;
  };
  const std::string task = "{\"id\": 1}\n";
  EXPECT_EQ(complaint(good + "timout = '5s'", task),
            "error: eval.toml:8: unknown key 'verify.timout'\nhint: did you mean 'timeout'?\n");
  EXPECT_THAT(complaint(good + "timeout = true", task),
              HasSubstr("eval.toml:8: verify.timeout: expected a duration"));
  EXPECT_THAT(complaint(good + "files.check.py = ''", task),
              HasSubstr("put a name with a dot in quotes"));
  EXPECT_THAT(complaint(good, task + "{\"id\": 2,\n"), HasSubstr("tasks.jsonl:2: invalid JSON"));
  EXPECT_THAT(complaint(good, task + "\n{\"id\": \"1\"}"),
              HasSubstr("tasks.jsonl:3: duplicate task id '1', first on line 1"));
  EXPECT_THAT(complaint(good, "\n"), HasSubstr("there are no tasks"));
  EXPECT_THAT(complaint(good + "expect = '{{answer}}'", "{\"id\": 1, \"answer\": 1}\n{\"id\": 2}"),
              HasSubstr("tasks.jsonl:2: eval.toml:8: verify.expect: unknown field 'answer'"));
  EXPECT_THAT(complaint("[agent]\nkind = 'samples'\nfile = 'absent'\n[verify]\nrun = ':'", task),
              HasSubstr("eval.toml:6: agent.file: cannot read"));
  EXPECT_THAT(complaint("[agent]\nkind = 'nop'\nsteps = []\n[verify]\nrun = ':'", task),
              HasSubstr("eval.toml:6: agent.steps: does not apply"));
  EXPECT_THAT(complaint(good + "[runtime]\nuser = 'stranger'", task),
              HasSubstr("there is no user 'stranger'"));
  EXPECT_EQ(Query("SELECT count(*) FROM jobs"), 0);
  EXPECT_EQ(Query("SELECT count(*) FROM tasks"), 0);
}

}  // namespace
}  // namespace dsec::cli
