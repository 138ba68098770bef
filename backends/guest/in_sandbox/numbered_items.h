// A limited table of the folder watchers, or of the port connections, that the node has opened in a
// sandbox. The guest's request loop (guest_server.cc) has one of each.

#pragma once

#include <poll.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"

namespace dsec::guest {

// An Item has the methods Close, Watch and Pump.
template <class Item>
class NumberedItems {
 public:
  NumberedItems(const char* noun, size_t most) : noun_(noun), most_(most) {}

  int64_t Add(auto&&... arguments) {
    if (items_.size() >= most_) {
      throw Error(Code::kTooLarge,
                  "a sandbox has at most " + std::to_string(most_) + " " + noun_ + "s");
    }
    auto item = std::make_shared<Item>(arguments...);
    items_[++last_number_] = std::move(item);
    return last_number_;
  }

  [[nodiscard]] std::shared_ptr<Item> Find(int64_t number) const {
    if (const auto found = items_.find(number); found != items_.end()) return found->second;
    throw Error(Code::kNotFound, "there is no " + noun_ + " " + std::to_string(number));
  }

  void Remove(int64_t number) {
    Find(number)->Close();  // A request that waits for it still holds it.
    items_.erase(number);
  }

  void Clear() { items_.clear(); }

  void Watch(std::vector<pollfd>& fds) const {
    for (const auto& [number, item] : items_) item->Watch(fds);
  }

  void Pump() {
    for (const auto& [number, item] : items_) item->Pump();
  }

 private:
  std::string noun_;
  size_t most_;
  int64_t last_number_ = 0;
  std::map<int64_t, std::shared_ptr<Item>> items_;
};

}  // namespace dsec::guest
