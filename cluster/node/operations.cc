#include "cluster/node/operations.h"

#include <algorithm>

#include "base/defer.h"

namespace dsec {
namespace {

constexpr size_t kMostOutcomes = 1024;
constexpr size_t kMostOutcomeBytes = MiB(64).count;
constexpr size_t kMostAcknowledged = 1024;

}  // namespace

HttpResponse Operations::RunOnce(const OperationId& id, const std::string& target,
                                 const std::function<HttpResponse()>& run) {
  if (const auto known = operations_.find(id); known != operations_.end()) {
    const std::shared_ptr<Operation> first = known->second;
    if (first->target != target) {
      throw Error(Code::kConflict, "the operation '" + id.text + "' was a request of another kind");
    }
    first->done.Await([&] { return first->finished; });
    if (first->outcome) return *first->outcome;
    throw Error(Code::kConflict,
                "the operation '" + id.text + "' has run, and its outcome is no longer kept");
  }
  const auto operation = operations_[id] = std::make_shared<Operation>(Operation{.target = target});
  const Defer finish([&] {
    operation->finished = true;
    operation->done.NotifyAll();
  });
  HttpResponse outcome = run();
  operation->outcome = outcome;
  kept_bytes_ += outcome.body.size();
  unacknowledged_.push_back(id);
  Trim();
  return outcome;
}

void Operations::Acknowledge(const OperationId& id) {
  const auto place = std::ranges::find(unacknowledged_, id);
  if (place == unacknowledged_.end()) return;
  kept_bytes_ -=
      std::exchange(operations_.at(id)->outcome, std::nullopt).value_or(HttpResponse()).body.size();
  acknowledged_.splice(acknowledged_.end(), unacknowledged_, place);
  if (acknowledged_.size() <= kMostAcknowledged) return;
  operations_.erase(acknowledged_.front());
  acknowledged_.pop_front();
}

void Operations::Trim() {
  while (unacknowledged_.size() > kMostOutcomes ||
         (unacknowledged_.size() > 1 && kept_bytes_ > kMostOutcomeBytes)) {
    Acknowledge(OperationId(unacknowledged_.front()));
  }
}

}  // namespace dsec
