#include "sdk/client/http_routing.h"

#include <fmt/format.h>

#include "base/log.h"

namespace dsec {
namespace {

LogLevel LevelOfFailure(const HttpRequest& request, Code code) {
  if (code == Code::kInternal) return LogLevel::kError;
  // Asking for a file is the usual way to learn whether it exists.
  const auto is_route = [&](std::string_view path) {
    return request.path().ends_with(path.substr(path.rfind('/')));
  };
  if (code == Code::kNotFound &&
      (is_route(api::kGet.path) || is_route(api::kStat.path) || is_route(api::kListFiles.path))) {
    return LogLevel::kDebug;
  }
  return IsRequestError(code) ? LogLevel::kInfo : LogLevel::kWarning;
}

}  // namespace

HttpResponse FailureResponse(const Error& error) {
  HttpResponse response = ReplyWith(api::Failure{error});
  response.status = api::StatusOf(error.code());
  return response;
}

Error ErrorFromResponse(const HttpResponse& response) {
  // The response may come from a proxy, whose body is not in dsec's format.
  api::Failure failure{
      Error(Code::kUnavailable, fmt::format("the server answered with HTTP {}", response.status))};
  Succeeds([&] { failure = FromJson<api::Failure>(response.body); });
  return failure.error;
}

void LogIfFailed(const HttpRequest& request, const HttpResponse& response,
                 std::string_view project) {
  if (response.status == 200 || response.body.empty()) return;
  const Error error = ErrorFromResponse(response);
  Log(LevelOfFailure(request, error.code()),
      fmt::format("answered {:.16} {:.200}{}{} with {} {}: {}", request.method, request.path(),
                  project.empty() ? "" : " of project ", project, response.status,
                  NameOf(error.code()), error.message()));
}

HttpResponse ResponseOrFailure(const std::function<HttpResponse()>& answer) {
  try {
    return answer();
  } catch (const std::exception& failure) {
    return FailureResponse(AsError(failure));
  }
}

RoutedRequest::RoutedRequest(const HttpRequest& request,
                             std::initializer_list<std::string_view> collections)
    : request_(request), pattern_(request.path()) {
  for (const std::string_view collection : collections) {
    if (!pattern_.starts_with(collection)) continue;
    const size_t start = collection.size();
    id_ = pattern_.substr(start, pattern_.find('/', start) - start);
    pattern_.replace(start, id_.size(), "{id}");
  }
}

HttpResponse RoutedRequest::Finish() {
  if (response_) return std::move(*response_);
  throw Error(Code::kNotFound,
              fmt::format("there is no route {:.16} {:.200}", request_.method, request_.path()));
}

}  // namespace dsec
