#include "base/http.h"

#include <sys/socket.h>

#include <array>

#include "base/testing/scratch.h"

namespace dsec {
namespace {

// How many requests are answered to a peer that sends `bytes`, and then only stays connected.
int AnswersTo(std::string_view bytes, Deadline pass_by) {
  std::array<int, 2> ends{};
  Check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "create sockets");
  Stream peer{Fd(ends[0])};
  HttpConnection server{Stream(Fd(ends[1]))};
  peer.Write(bytes);
  int answers = 0;
  server.Serve(
      [&](const HttpRequest& /*request*/) {
        ++answers;
        return HttpResponse();
      },
      [](const Error& /*error*/) { return HttpResponse(); },
      [](const HttpRequest& /*head*/) { return std::optional<HttpResponse>(); }, pass_by);
  return answers;
}

TEST(HttpTest, APeerThatHasNotPassedTheScreenInTimeIsDropped) {
  EXPECT_EQ(AnswersTo("", After(10ms)), 0);
  EXPECT_EQ(AnswersTo("GET / HTTP/1.1\r\nunfinished: ", After(10ms)), 0);
  EXPECT_EQ(AnswersTo("GET / HTTP/1.1\r\nconnection: close\r\n\r\n", After(10ms)), 1);
}

}  // namespace
}  // namespace dsec
