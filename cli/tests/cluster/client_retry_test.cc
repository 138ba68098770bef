// How the C++ client repeats a request, seen from a scripted gateway.

#include <gmock/gmock.h>

#include "base/testing/scratch.h"
#include "sdk/client.h"
#include "sdk/client/http_routing.h"

namespace dsec::cli {
namespace {

// A gateway may restart after a node has created the sandbox, and then find that it lacks a layer.
// A new operation id would make a second sandbox, or wait forever for the first one's place in a
// group.
TEST(ClientRetryTest, ACreationKeepsItsOperationIdAfterUploadingAnImage) {
  const TestFolder folder;
  const Path socket = folder.path() / "gateway.sock";
  std::vector<HttpRequest> requests;
  const auto answer = [&](const HttpRequest& request) {
    requests.push_back(request);
    if (requests.size() == 1) return FailureResponse({Code::kNotFound, "there is no such layer"});
    return ReplyWith(SandboxInfo{.id = {"a-1"}});
  };
  RunFibers([&] {
    Stream listener = ListenUnix(socket);
    FiberGroup serving;
    serving.Spawn([&] { HttpConnection(Accept(listener)).Serve(answer, FailureResponse); });
    const Client client(
        {.url = "unix:" + socket.native(),
         .publish = [](const std::string& /*image*/, const auto& /*layers*/) { return true; }});
    EXPECT_EQ(client.Create({.image = "python"}).id().text, "a-1");
  });
  ASSERT_EQ(requests.size(), 2);
  EXPECT_EQ(requests[1].Header(api::kOperationHeader), requests[0].Header(api::kOperationHeader));
  EXPECT_NE(requests[0].Header(api::kFirstTryHeader), "");
  EXPECT_EQ(requests[1].Header(api::kFirstTryHeader), "");
}

}  // namespace
}  // namespace dsec::cli
