#include "sdk/serve.h"

#include <fmt/format.h>

namespace dsec {

HttpResponse FailureResponse(const Error& error) {
  HttpResponse response = ReplyWith(api::Failure{error});
  response.status = api::StatusOf(error.code());
  return response;
}

HttpResponse Caught(const std::function<HttpResponse()>& answer) {
  try {
    return answer();
  } catch (const std::exception& failure) {
    return FailureResponse(AsError(failure));
  }
}

std::optional<HttpResponse> DemandToken(const HttpRequest& request, const std::string& token) {
  const std::string header = request.Header("authorization");
  const std::vector<std::string_view> words = Words(header);
  std::string given(words.size() == 2 ? words[1] : "");
  if (words.size() == 2 && Lower(words[0]) == "basic") {
    BestEffort([&] { given = DecodeBase64(given); });
    given.erase(0, given.find(':') + 1);
  }
  // By their digests, so that the time which this takes tells nothing of the token.
  if (!given.empty() && DigestOf(given) == DigestOf(token)) return std::nullopt;
  HttpResponse refusal = FailureResponse(
      {Code::kForbidden, given.empty() ? "the request has no token" : "the token is wrong",
       "send the server's DSEC_TOKEN, as in: Authorization: Bearer TOKEN"});
  refusal.status = 401;
  refusal.headers["www-authenticate"] = "Bearer";
  return refusal;
}

Routing::Routing(const HttpRequest& request, std::string_view collection)
    : request_(request), pattern_(request.target) {
  if (!pattern_.starts_with(collection)) return;
  id_ =
      pattern_.substr(collection.size(), pattern_.find('/', collection.size()) - collection.size());
  pattern_.replace(collection.size(), id_.size(), "{id}");
}

HttpResponse Routing::Finish() {
  if (response_) return std::move(*response_);
  throw Error(Code::kNotFound,
              fmt::format("there is no route {:.16} {:.200}", request_.method, request_.target));
}

}  // namespace dsec
