// What the server of `dsec view` answers, and whom it refuses.

#include <fmt/format.h>

#include "base/net/tcp.h"
#include "base/net/url.h"
#include "cli/testing/page_fixture.h"

namespace dsec::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class ViewServerTest : public JobTest {
 protected:
  // Returns the job's id.
  std::string RunOneTask() {
    home().folder().Write("tasks.jsonl", R"({"id": "private-task", "completion": "yes"})");
    home().folder().Write("eval.toml", R"(tasks.file = "tasks.jsonl"
        agent = {kind = "samples", file = "tasks.jsonl"}
        verify = {reward = "match", match.answer = "yes"})");
    return RunJob().at("job");
  }

  static uint16_t PortOf(const RunningView& view) { return WebUrl::Parse(view.url()).value().port; }
  static std::string TokenOf(const RunningView& view) {
    return view.url().substr(view.url().find("token=") + 6, 32);
  }

  static HttpResponse Send(const RunningView& view, HttpRequest request) {
    const std::string address = fmt::format("127.0.0.1:{}", PortOf(view));
    request.headers.try_emplace("host", address);
    return HttpConnection(ConnectTcp(ResolveEndpoint(address).front(), After(1min)).value())
        .Exchange(request);
  }

  static HttpResponse GetWithToken(const RunningView& view, const std::string& target) {
    return Send(view, {"GET", target, {{"authorization", "Bearer " + TokenOf(view)}}});
  }
};

TEST_F(ViewServerTest, EveryRequestNeedsTheTokenAndALoopbackHost) {
  const std::string job = RunOneTask();
  RunningView view(home(), {job.substr(0, 4)});
  EXPECT_THAT(view.url(),
              testing::MatchesRegex(R"(http://127\.0\.0\.1:[0-9]+/\?token=[0-9a-f]{32}#)" + job));
  const RunningView other(home(), {});
  const std::string token = TokenOf(view);

  for (const std::string& target :
       {std::string("/?"), std::string("/api/jobs?"), "/api/index?job=" + job,
        "/api/transcript?rollout=1&job=" + job, fmt::format("/api/comparison?a={0}&b={0}", job)}) {
    SCOPED_TRACE(target);
    EXPECT_EQ(GetWithToken(view, target).status, 200);
    EXPECT_EQ(Send(view, {"GET", target}).status, 401);
    for (const std::string& wrong :
         {std::string(), token.substr(0, 31), TokenOf(other), std::string("%zz")}) {
      const HttpResponse refusal = Send(view, {"GET",
                                               fmt::format("{}&token={}", target, wrong),
                                               {{"authorization", "Bearer " + wrong}}});
      EXPECT_EQ(refusal.status, 401);
      EXPECT_THAT(refusal.body, HasSubstr("Open the whole URL"));
    }
    const std::string with_token = fmt::format("{}&token={}", target, token);
    for (const char* host : {"localhost:9000", "127.0.0.1", "[::1]:9000"}) {
      EXPECT_EQ(Send(view, {"GET", with_token, {{"host", host}}}).status, 200) << host;
    }
    for (const char* host : {"example.test", "127.0.0.1.example.test", "localhost.example.test",
                             "example.test@localhost", ""}) {
      EXPECT_EQ(Send(view, {"GET", with_token, {{"host", host}}}).status, 403) << host;
    }
    EXPECT_EQ(Send(view, {"POST", with_token}).status, 405);
  }

  const HttpResponse page = GetWithToken(view, "/");
  EXPECT_THAT(page.Header("content-security-policy"),
              AllOf(HasSubstr("default-src 'none'"), HasSubstr("script-src 'sha256-"),
                    HasSubstr("frame-ancestors 'none'"), Not(HasSubstr("unsafe"))));
  EXPECT_EQ(page.Header("referrer-policy"), "no-referrer");
  EXPECT_EQ(page.Header("set-cookie"), "");
  // In the kernel's table, 0A is the state of a listening socket.
  EXPECT_THAT(ReadFile("/proc/net/tcp"),
              HasSubstr(fmt::format("0100007F:{:04X} 00000000:0000 0A", PortOf(view))));
  EXPECT_EQ(view.Stop().code, 130);
}

TEST_F(ViewServerTest, ItNeitherCreatesNorChangesTheDatabase) {
  const Path file = home().home().database();
  {
    const RunningView view(home(), {});
    EXPECT_THAT(GetWithToken(view, "/api/jobs").body, HasSubstr(R"("value":[])"));
    EXPECT_FALSE(exists(file));
  }
  const std::string job = RunOneTask();
  const std::string before = ReadFile(file);
  RunningView view(home(), {});
  EXPECT_THAT(GetWithToken(view, "/api/index?job=" + job).body, HasSubstr("private-task"));
  EXPECT_THAT(GetWithToken(view, "/api/transcript?rollout=1&job=" + job).body,
              HasSubstr("private-task"));
  view.Stop();
  EXPECT_TRUE(ReadFile(file) == before);
  EXPECT_EQ(ReadFileIfPresent(file.native() + "-wal").value_or(""), "");
}

TEST_F(ViewServerTest, WrongArgumentsAndRequestsAreExplained) {
  const auto failure_of = [&](const std::vector<std::string>& arguments) {
    const DsecResult result = home().Run(arguments);
    EXPECT_EQ(result.code, 2);
    EXPECT_EQ(result.out, "");
    return result.err;
  };
  EXPECT_THAT(failure_of({"view", "4f2a"}), HasSubstr("there are no jobs yet"));
  const std::string job = RunOneTask();
  EXPECT_THAT(failure_of({"view", "absent"}), HasSubstr("there is no job 'absent'"));
  EXPECT_THAT(failure_of({"view", job, job, job}), HasSubstr("at most two jobs"));
  EXPECT_THAT(failure_of({"view", job, "--by", "absent"}), HasSubstr("absent"));
  EXPECT_THAT(failure_of({"view", "--port", "65536"}), HasSubstr("--port must be"));

  RunningView view(home(), {});
  const std::string port = std::to_string(PortOf(view));
  EXPECT_THAT(failure_of({"view", "--port", port}),
              AllOf(HasSubstr("--port"), HasSubstr("in use")));
  for (const std::string& target :
       {std::string("/api/index?job=absent"), "/api/transcript?rollout=2&job=" + job,
        "/api/transcript?rollout=x&job=" + job, std::string("/jobs.db")}) {
    EXPECT_EQ(GetWithToken(view, target).status, 404) << target;
  }
  view.Stop();
  EXPECT_THAT(RunningView(home(), {"--port", port}).url(), HasSubstr(":" + port + "/"));
}

}  // namespace
}  // namespace dsec::cli
