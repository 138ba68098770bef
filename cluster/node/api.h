#pragma once

#include <functional>

#include "base/http.h"
#include "cluster/node/node.h"

namespace dsec {

// Answers one request of sdk/routes.h. `leave` is called when a client stops the node.
HttpResponse AnswerRequest(Node& node, const HttpRequest& request,
                           const std::function<void()>& leave);

}  // namespace dsec
