// Containers that are started before anyone asks for them.

#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "backends/container/container.h"

namespace dsec::backend {

// Whoever starts two sandboxes of a kind in quick succession is likely to start a third. A spare
// has never been used, so it is as private as one made on request.
class Spares {
 public:
  using Make = std::function<std::unique_ptr<Container>(const Plan&)>;

  explicit Spares(Make make) : make_(std::move(make)) {}

  // `kind` is equal for plans that `make` treats alike.
  std::unique_ptr<Container> Take(const std::string& kind, const Plan& plan);
  // Removes those of the kinds that nobody has asked for in this long.
  void Trim(Duration unused);

  [[nodiscard]] size_t CountDescriptors() const;

 private:
  struct Spare {
    std::shared_ptr<const void> image_hold;
    std::unique_ptr<Container> container;  // Stays null on a failure.
    bool is_made = false;
  };

  struct Line {
    std::deque<std::shared_ptr<Spare>> spares;
    Deadline last_asked;
  };

  void Order(Line& line, const Plan& plan);

  Make make_;
  std::map<std::string, Line> lines_;
  Condition made_;
  FiberGroup making_;
};

}  // namespace dsec::backend
