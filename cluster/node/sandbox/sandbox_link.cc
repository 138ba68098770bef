#include "cluster/node/sandbox/sandbox_link.h"

#include <algorithm>

#include "base/defer.h"
#include "base/net/tcp.h"

namespace dsec::cluster {

void SandboxLink::Serve(End end, Stream connection) {
  if (is_closed_) return;
  auto& own_end = waiting_.at(end == End::kFirst ? 0 : 1);
  auto& other_end = waiting_.at(end == End::kFirst ? 1 : 0);
  if (other_end.empty()) {
    std::optional<Stream> offered(std::move(connection));
    own_end.push_back(&offered);
    const Defer withdraw([&] { own_end.remove(&offered); });
    changed_.Await([&] { return !offered || is_closed_; });
    return;
  }
  std::optional<Stream>& offered = *other_end.front();
  other_end.pop_front();
  Stream partner = std::exchange(offered, std::nullopt).value();
  changed_.NotifyAll();
  CopyBothWays(connection, partner, [this] { last_transfer_ = Clock::now(); });
}

backend::LinkPipes SandboxLink::OpenPipes(End end) {
  constexpr size_t kMostOffered = 2;  // Each holds two of the node's file descriptors.
  auto& own_end = offered_pipes_.at(end == End::kFirst ? 0 : 1);
  auto& other_end = offered_pipes_.at(end == End::kFirst ? 1 : 0);
  if (!own_end.empty()) {
    backend::LinkPipes pipes = std::move(own_end.front());
    own_end.pop_front();
    return pipes;
  }
  if (other_end.size() == kMostOffered) return {.failure = EAGAIN};
  Pipe inward = MakePipe();
  Pipe outward = MakePipe();
  if (!is_closed_) other_end.push_back({std::move(outward.read), std::move(inward.write)});
  return {std::move(inward.read), std::move(outward.write)};
}

void SandboxLink::Close() {
  offered_pipes_ = {};
  is_closed_ = true;
  changed_.NotifyAll();
}

void SandboxLink::AddToSamples(backend::CpuSamplingConfig& monitor,
                               const backend::CpuSamplingConfig& others_monitor,
                               std::weak_ptr<const void> other) {
  using TakeSample = std::function<backend::CpuSample()>;
  monitor.prepare_sample = [link = shared_from_this(), other = std::move(other),
                            prepare_own = monitor.prepare_sample,
                            prepare_other = others_monitor.prepare_sample]() -> TakeSample {
    TakeSample own = prepare_own();
    const TakeSample others = link->is_closed_ || other.expired() ? nullptr : prepare_other();
    if (!own || !others) return own;
    // If data has just crossed and no thread is ready, both sandboxes are waiting for the node.
    const bool is_busy = Clock::now() - link->last_transfer_ < 10ms;
    return [own, others, is_busy] {
      backend::CpuSample sum = own();
      const backend::CpuSample more = others();
      sum.used += more.used;
      sum.threads += more.threads;
      sum.ready_threads = std::max(sum.ready_threads + more.ready_threads, is_busy ? 1 : 0);
      return sum;
    };
  };
}

}  // namespace dsec::cluster
